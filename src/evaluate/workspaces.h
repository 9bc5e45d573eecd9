/* A workspace is a buffer that a kernel writes and reads back on the way to its result: locks,
 * counters, or the partial products of split-K. A flag for each block counts too. What is left in
 * it may differ between right configs, so the vote passes it over where it can compare the result.
 */
#ifndef TT_EVALUATE_WORKSPACES_H
#define TT_EVALUATE_WORKSPACES_H

#include "evaluate/runner.h"
#include "evaluate/vote.h"

/* Sets `is_workspace` of those buffers on which the vote's groups differ. It may run trials, which
 * replace the kept outputs. */
tritune_status tt_find_workspaces(tt_runner *runner, const tt_vote *vote, tritune_error *error);

#endif
