/* Trials on the caller's own memory. Another stream may be writing other elements of the same
 * buffers, so only elements that a trial is known to write are ever restored. Those are marked.
 *
 * A change cannot be traced to its writer, so a launch that changes unmarked elements is repeated,
 * and what changes both times is marked. Between the two the changes are undone, unless the buffer
 * is seen to change while nothing of ours runs. */
#ifndef TT_TRIAL_IN_PLACE_H
#define TT_TRIAL_IN_PLACE_H

#include "trial/memory.h"

/* Backs up what may be written. `unprotected` is as for tt_trial_open. */
tritune_status tt_in_place_open(tt_trial_memory *m, bool *unprotected, tritune_error *error);
/* Takes what others have written since the last trial into the backups. */
tritune_status tt_in_place_adopt(tt_trial_memory *m, tritune_error *error);
/* After a trial's launch. If it sets `again`, the caller launches again and calls the next. */
tritune_status tt_in_place_after_launch(tt_trial_memory *m, bool *again, tritune_error *error);
/* After that second launch, or after any that failed. */
tritune_status tt_in_place_mark(tt_trial_memory *m, tritune_error *error);
/* Leaves the caller's buffers as they would be with no trials. */
tritune_status tt_in_place_restore(tt_trial_memory *m, tritune_error *error);

#endif
