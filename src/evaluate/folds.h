/* The trials that concern folded memory, which trial/fold.h describes. */
#ifndef TT_EVALUATE_FOLDS_H
#define TT_EVALUATE_FOLDS_H

#include "evaluate/runner.h"

enum { TT_FIRST_FOLD_BYTES = 64 << 20 };

/* What a round has learnt of its folds. */
typedef struct tt_folding {
  uint64_t bytes;   /* of each fold in the next layout; 0 for none */
  bool was_tried;   /* in an earlier layout, with folds of another size */
  uint64_t written; /* the elements that a trial wrote in those */
} tt_folding;

/* Finds out with one candidate whether the folds serve. They must be larger than what it touches,
 * and it must write as many elements in folds of two sizes: otherwise its rows land on each other.
 * Sets `again` to ask for another layout. */
tritune_status tt_folding_try(tt_folding *folding, tt_runner *runner, bool *again,
                              tritune_error *error);
/* Rejects the fastest candidates if they read past a buffer into what is unmapped in the caller's
 * process, and a slower one does not. No trial can follow this. */
tritune_status tt_check_edges(tt_ledger *ledger, tt_runner *runner, tritune_error *error);

#endif
