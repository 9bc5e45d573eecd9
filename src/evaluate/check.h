/* Checking runs the candidates, holds the vote on what they did, and tells the ledger. Where the
 * caller's values leave a doubt, it holds the vote again on other values. */
#ifndef TT_EVALUATE_CHECK_H
#define TT_EVALUATE_CHECK_H

#include "evaluate/evaluator.h"
#include "evaluate/runner.h"

typedef enum tt_conclusion {
  TT_CONCLUDED,
  TT_NEEDS_ALL_VOTERS,  /* nothing was decided: those that were stored or left out must vote too */
  TT_NEEDS_WHOLE_COPIES /* nothing was decided: what folded memory showed is no evidence */
} tt_conclusion;

typedef struct tt_checked {
  tt_conclusion conclusion;
  bool has_dissent;       /* the voters differed, and no reference judged them */
  bool *disputed;         /* for each candidate: it lost a tie, and is to be timed all the same */
  size_t disputed_buffer; /* of the first of those, or TT_NONE */
} tt_checked;

/* Passes or rejects the candidates that are ready and have no rank, as far as the time budget goes.
 * The leader runs too, and votes for all that have a rank. Adds to the evaluator's evidence. */
tritune_status tt_check(tt_evaluator *evaluator, tt_runner *runner, tt_checked *checked,
                        tritune_error *error);

#endif
