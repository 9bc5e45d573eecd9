/* An interim config runs while its problem is tuned in the background. It is the faster of the
 * first two or three candidates that have compiled and agreed. Nothing of this is stored: the
 * tuning that follows checks them again among all. */
#ifndef TT_TUNING_INTERIM_H
#define TT_TUNING_INTERIM_H

#include "tuning/tuning.h"

/* Why nothing is tuned in the background under these settings, or NULL. */
const char *tt_settings_need_foreground(const tritune_settings *settings);
/* The same for a problem, as far as can be told without running it. */
const char *tt_tuning_needs_foreground(const tt_tuning *tuning);
/* Sets `found` if the ledger's leader is to serve. Otherwise the tuning can go on as usual. The
 * context is current. */
tritune_status tt_interim_find(tt_tuning *tuning, bool *found, tritune_error *error);

#endif
