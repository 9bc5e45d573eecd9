/* The order of choice: a stored or shared result, the default or first config, or else a tuning's
 * rounds. The winner becomes a plan, in a row of its call's table. */
#ifndef TT_TUNING_CHOOSE_H
#define TT_TUNING_CHOOSE_H

#include "launch/table.h"
#include "tuning/tuning.h"

/* Gives the call a row for the tuning's problem, unless it has one. `shared` is an equal problem's
 * record, or NULL. The report is set on failure too, where there is memory for it. */
tritune_status tt_choose(tt_tuning *tuning, const char *shared, const tritune_report **report,
                         tritune_error *error);
/* Starts compiling what tt_choose will need. */
void tt_choose_look_ahead(tt_tuning *tuning, tritune_error *error);

#endif
