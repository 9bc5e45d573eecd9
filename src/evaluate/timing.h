/* Timing takes the samples that the race asks for, and tells the ledger the times. */
#ifndef TT_EVALUATE_TIMING_H
#define TT_EVALUATE_TIMING_H

#include "evaluate/evaluator.h"
#include "evaluate/runner.h"

/* Times the candidates that have passed and have no rank, beside the leader, and ranks all. Those
 * that are `disputed` get a time and no rank. Identical code is timed once. All that tie for the
 * lead, also from earlier rounds, may then run again with a warm cache. */
tritune_status tt_time_candidates(tt_evaluator *evaluator, tt_runner *runner, const bool *disputed,
                                  tritune_error *error);

#endif
