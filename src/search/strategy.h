/* The strategy says which candidates to try, and how a time budget is shared out. Today's one
 * strategy tries the whole list. Pure: it reads only the space and the ledger. */
#ifndef TT_SEARCH_STRATEGY_H
#define TT_SEARCH_STRATEGY_H

#include "evaluate/evaluator.h"

/* Writes the candidates of the next round, in the order in which to compile them, and returns how
 * many there are. They are the untried, the untimed, and those that these are measured against. */
size_t tt_strategy_propose(const tt_space *space, const tt_ledger *ledger,
                           const tritune_settings *settings, size_t *indices);
/* Whether another round is needed. */
bool tt_strategy_continues(const tt_ledger *ledger);
/* The default config of the first backend that has one, or TT_NONE. */
size_t tt_strategy_default(const tt_space *space);
/* For a tuning that began at `start`. */
tt_deadlines tt_strategy_deadlines(const tritune_settings *settings, double start);

#endif
