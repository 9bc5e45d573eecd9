/* Checking runs the candidates, holds the vote on what they did, and tells the ledger. */
#ifndef TT_EVALUATE_CHECK_H
#define TT_EVALUATE_CHECK_H

#include "evaluate/evaluator.h"
#include "evaluate/runner.h"

/* Passes or rejects the untried candidates that are ready, as far as the time budget goes.
 * `delegate`, unless it is TT_NONE, has passed before and votes for all that have.
 * `inconclusive` is set if the vote must be held again among more candidates. */
tritune_status tt_check(tt_evaluator *evaluator, tt_runner *runner, size_t delegate,
                        bool *inconclusive, tritune_error *error);

#endif
