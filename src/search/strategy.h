/* The strategy says which candidates to try, when to try them, and how a time budget is shared out.
 * It tries all candidates; search.h says which points of a config space become candidates. Pure: it
 * reads only the space and the ledger. */
#ifndef TT_SEARCH_STRATEGY_H
#define TT_SEARCH_STRATEGY_H

#include "evaluate/evaluator.h"

/* Writes the candidates of the next round, in the order in which to compile them, and returns how
 * many there are. They are the untried, the untimed, and those that these are measured against. */
size_t tt_strategy_propose(const tt_space *space, const tt_ledger *ledger,
                           const tritune_settings *settings, size_t *indices);
/* Writes all candidates in the order in which to look for a few that agree: the default, a middling
 * one, and then the rest from the quickest to compile. */
void tt_strategy_order_for_interim(const tt_space *space, size_t *indices);
/* The candidates that wait to be checked while others compile. Times are in seconds. */
typedef struct tt_backlog {
  size_t ready;                   /* all that have code and have not failed */
  double oldest, newest;          /* how long they have waited */
  double last_round, since_round; /* how long that took, and how long ago it ended */
  bool is_searching;
  bool delays_a_cut; /* a compile may be cut once they have been timed */
} tt_backlog;

/* Whether to check and time them without waiting for the others. */
bool tt_strategy_round_is_due(tt_backlog backlog);
/* Whether a time budget may end the compiles, of which `made` have given code. */
bool tt_strategy_may_stop_compiling(const tt_ledger *ledger, size_t made);
/* Whether another round is needed. */
bool tt_strategy_continues(const tt_ledger *ledger, bool has_time);
/* The default config of the first backend that has one, or TT_NONE. */
size_t tt_strategy_default(const tt_space *space);
/* For a tuning that began at `start`. */
tt_deadlines tt_strategy_deadlines(const tritune_settings *settings, bool is_searching,
                                   double start);

#endif
