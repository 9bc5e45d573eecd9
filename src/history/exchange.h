/* Talking to other processes about one problem, through the caller's key-value store. A topic is
 * "winner" or "done". A failure costs a note and ends the talk. The tuning's thread uses it. */
#ifndef TT_HISTORY_EXCHANGE_H
#define TT_HISTORY_EXCHANGE_H

#include "problem/progress.h"

typedef struct tt_exchange {
  tritune_exchange with; /* its callbacks are NULL if there is nobody to talk to */
  tt_hash identity;      /* of the problem and its candidates */
  tt_progress *progress;
} tt_exchange;

void tt_exchange_put(tt_exchange *exchange, const char *topic, const char *value,
                     tritune_error *error);
/* Returns the text to free, or NULL. */
char *tt_exchange_get(tt_exchange *exchange, const char *topic, double seconds,
                      tritune_error *error);

#endif
