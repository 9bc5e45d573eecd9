/* The evaluator takes compiled candidates, checks and times them on the caller's inputs, and tells
 * the ledger the results. It never sees the store. It lasts as long as its tuning, but it holds the
 * device's lock, trial memory and the worker only during a round. The tuning's thread uses it.
 *
 * A later round checks and times only the new candidates, beside the leader. That stands for a vote
 * of all only while all agree. So once any differ, each round holds the whole vote again,
 * unless a search has fixed the answer. */
#ifndef TT_EVALUATE_EVALUATOR_H
#define TT_EVALUATE_EVALUATOR_H

#include "evaluate/pace.h"
#include "problem/evidence.h"
#include "problem/problem.h"

/* Times on the pace's clock, after which work is cut short where that is safe. */
typedef struct tt_deadlines {
  double compiles, checks, end;
} tt_deadlines;

/* The tuning fills in the first part and zeroes the rest. */
typedef struct tt_evaluator {
  const tt_problem *problem;
  tt_arguments inputs; /* borrowed: the memory stays the caller's */
  void *stream;
  tt_ledger *ledger;
  tt_progress *progress;
  tt_deadlines deadlines;
  tt_pace pace;
  bool needs_copies;    /* a round that would work in place fails as TRITUNE_UNAVAILABLE */
  tt_evidence evidence; /* it adds to what the stored verdicts rest on */
  bool is_early;        /* set before each round: more candidates are compiling */
  bool is_rough;        /* likewise: the best few will be timed again, so a short race will do */

  bool unprotected; /* a round failed because trials lack the room, or could harm the inputs */
  bool all_failed_on_copies;
  bool cut_short; /* a race ended at the deadline */
  size_t postponed_votes;
  bool has_voted, has_dissent; /* the ledger has this tuning's verdicts; their voters differed */
  bool was_early;              /* the last round */
  bool was_crowded;         /* an early race was unsure, for which the compiles may be to blame */
  bool needs_whole_copies;  /* folds have not served */
  char in_place_cause[256]; /* why copies have not, or empty */
  uint32_t timed_launches;
  double seconds;
} tt_evaluator;

/* Whether the ledger has verdicts that the candidates still to come could change. */
static inline bool tt_evaluator_is_provisional(const tt_evaluator *evaluator) {
  return evaluator->is_early && evaluator->has_dissent &&
         !tt_ledger_has_fixed_answer(evaluator->ledger);
}

/* One round: checks the untried candidates that have code, times those that pass beside the leader,
 * and ranks all. `codes` has one for each candidate. The context is current. */
tritune_status tt_evaluate(tt_evaluator *evaluator, const tt_code *codes, tritune_error *error);

#endif
