/* The pace holds a tuning in the background to its share of the device. After each trial and each
 * round of a race, it pauses in proportion to the time that this took. If another tuning wants the
 * device, it ends the round, which is then begun again. The tuning's thread uses it. */
#ifndef TT_EVALUATE_PACE_H
#define TT_EVALUATE_PACE_H

#include <stdatomic.h>

#include "problem/progress.h"

/* Starts zeroed, which never pauses. The tuning fills in the first part. */
typedef struct tt_pace {
  double share;
  const atomic_uint *waiters; /* while there is one, the tuning uses all of the device */

  const tt_lock *device; /* held during a round */
  double resumed;        /* when it last began to use the device */
  double paused;         /* for so long in all */
  bool has_yielded;
} tt_pace;

void tt_pace_begin_round(tt_pace *pace, const tt_lock *device);
/* Leaves out so many seconds, in which the device was not used. */
static inline void tt_pace_excuse(tt_pace *pace, double seconds) {
  pace->resumed += seconds;
}
/* Reports a step as tt_progress_step does, and pauses. TRITUNE_CANCELLED if it has yielded. */
tritune_status tt_pace_step(tt_pace *pace, tt_progress *progress, const char *phase, size_t done,
                            size_t total, tritune_error *error);
/* After the device's lock is released: whether it has yielded, and so must begin the round again.
 */
bool tt_pace_end_round(tt_pace *pace);
/* The monotonic clock, less the pauses. */
double tt_pace_now(const tt_pace *pace);

#endif
