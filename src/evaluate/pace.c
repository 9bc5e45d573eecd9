#include "evaluate/pace.h"

#include "base/clock.h"

#define SECONDS_BETWEEN_LOOKS 0.002
/* The thread that has waited for the device gets so long to take it. */
#define SECONDS_AFTER_YIELDING 0.02

void tt_pace_begin_round(tt_pace *pace, const tt_lock *device) {
  pace->device = device;
  pace->resumed = tt_now();
}

tritune_status tt_pace_step(tt_pace *pace, tt_progress *progress, const char *phase, size_t done,
                            size_t total, tritune_error *error) {
  TT_TRY(tt_progress_step(progress, phase, done, total, error));
  if (!pace->share) return TRITUNE_OK;
  double start = tt_now(), end = pace->resumed + (start - pace->resumed) / pace->share;
  while (tt_now() < end && !*pace->waiters && !pace->device->is_wanted) {
    tt_sleep(TT_MIN(end - tt_now(), SECONDS_BETWEEN_LOOKS));
    TT_TRY(tt_progress_step(progress, NULL, 0, 0, error));
  }
  pace->resumed = tt_now();
  pace->paused += pace->resumed - start;
  pace->has_yielded = pace->device->is_wanted;
  return pace->has_yielded ? tt_fail(error, TRITUNE_CANCELLED, "another tuning wants the device")
                           : TRITUNE_OK;
}

bool tt_pace_end_round(tt_pace *pace) {
  bool has_yielded = pace->has_yielded;
  if (has_yielded) tt_sleep(SECONDS_AFTER_YIELDING);
  pace->has_yielded = false;
  return has_yielded;
}

double tt_pace_now(const tt_pace *pace) {
  return tt_now() - pace->paused;
}
