/* The searcher joins a search to a tuning. It tells the search the ledger's results, admits the
 * points that the search asks for, and keeps the trail. The tuning's thread uses it.
 *
 * A search crowds around fast configs, so a fast and wrong family could outvote the rest. The
 * search therefore hears of no time until the answer is fixed, by a reference or by a vote among
 * its opening points, which are chosen without regard to speed. Later candidates cannot outvote
 * those.
 *
 * While the search goes on, races are short. When it has ended, the best few meet in a final. */
#ifndef TT_TUNING_SEARCHER_H
#define TT_TUNING_SEARCHER_H

#include "history/neighbours.h"
#include "search/search.h"

/* The tuning fills in the first part and zeroes the rest. */
typedef struct tt_searcher {
  const tt_problem *problem;
  tt_space *space;
  tt_ledger *ledger;
  tt_trail *trail; /* it may hold the steps of a stored search, which this one goes on from */

  tt_search *search; /* NULL until it is first needed */
  tt_neighbours neighbours;
  size_t *step_of; /* for each candidate: 1 plus its step's index, or 0 */
  double began;    /* on the monotonic clock, less the stored steps' time */
  bool answer_is_fixed;
  bool wants_more; /* as far as is known */
  bool is_in_final;
  tt_pool pool;
} tt_searcher;

/* For a stored search that has had its effort. Admits what has been good for its neighbours since,
 * and sets `has_more` if there is any. It then asks for nothing else. */
tritune_status tt_searcher_revisit(tt_searcher *searcher, bool *has_more, tritune_error *error);
/* Admits up to that many more points, whatever has been measured. */
tritune_status tt_searcher_admit(tt_searcher *searcher, size_t count, tritune_error *error);
/* Tells the search what is new and, if it may ask, admits enough points to keep the compile threads
 * busy. `compiling` builds are pending. */
tritune_status tt_searcher_advance(tt_searcher *searcher, size_t compiling, bool may_ask,
                                   tritune_error *error);
/* After a round's vote: fixes the answer, if enough have passed. */
void tt_searcher_weigh_vote(tt_searcher *searcher, bool has_dissent);
/* Sends the best few back to be timed again. */
void tt_searcher_begin_final(tt_searcher *searcher);
/* Copies the few entries that a stored record holds beside the trail, and returns how many there
 * are. It renumbers the winner to match. */
size_t tt_searcher_select(const tt_searcher *searcher, tt_entry *selected, size_t *winner);
void tt_searcher_destroy(tt_searcher *searcher);

#endif
