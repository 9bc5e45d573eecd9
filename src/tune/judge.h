/* Running candidates once each, and deciding which of them are right. */
#ifndef TT_TUNE_JUDGE_H
#define TT_TUNE_JUDGE_H

#include "tune/runner.h"

/* Passes or rejects the undecided candidates that are ready, as far as the time budget goes.
 * `witness`, if there is one, has passed before and speaks for all that have.
 * `undecided` is set if the stored verdicts must be reopened for a vote among all. */
tritune_status tt_judge(tt_runner *runner, tt_candidate *witness, bool *undecided,
                        tritune_error *error);

#endif
