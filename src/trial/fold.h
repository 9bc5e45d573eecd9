/* Two uses of folded memory, whose addresses repeat and end at unmapped memory.
 *
 * A kernel may touch a few rows of a huge buffer. Such a region is folded: its copy has all of its
 * addresses, and the memory of only its first part. What a trial reads there are real values from
 * other rows, the same for every candidate.
 *
 * A buffer may end where the caller's mapped memory does, so that a read past its end would fault.
 * A guard zone hides that, so the winner also runs with such buffers at the edge of a fold. */
#ifndef TT_TRIAL_FOLD_H
#define TT_TRIAL_FOLD_H

#include "trial/memory.h"

/* Folds the regions that are huge, or that leave no room for copies, in `views` and in the regions'
 * extents. Returns whether there was one. */
bool tt_fold_choose(tt_trial_memory *m, tt_view *views);
/* Gives a folded region its copy. */
tritune_status tt_fold_place(tt_trial_memory *m, tt_trial_region *region, tritune_error *error);
/* Moves the buffers that end near unmapped memory to an edge as near, and sets `labels` to their
 * names, or to NULL if there is none. After this, trials show only whether they fault. */
tritune_status tt_fold_move_to_edges(tt_trial_memory *m, const char **labels, tritune_error *error);

#endif
