/* What a tuning tells its caller while it works: its progress, and notes on what was not done as
 * usual. Only the thread that drives the tuning uses it. */
#ifndef TT_PROBLEM_PROGRESS_H
#define TT_PROBLEM_PROGRESS_H

#include "base/lock.h"
#include "base/pool.h"

typedef struct tt_progress {
  tritune_progress now;
  tritune_progress_fn report; /* the caller's; optional */
  void *report_user;
  void (*on_step)(void *user); /* the tuning's, to write checkpoints; optional */
  void *step_user;
  size_t tried, goal; /* while there is a goal, every step is reported as part of a search */
  const char **notes;
  size_t note_count;
  tt_pool pool;
} tt_progress;

/* Warns, once, and keeps the text for the report. */
void tt_progress_note(tt_progress *progress, const char *format, ...) TT_PRINTF(2);
/* Reports a step; `phase` is NULL to repeat the last. Fails if the caller cancels. */
tritune_status tt_progress_step(tt_progress *progress, const char *phase, size_t done, size_t total,
                                tritune_error *error);
/* Takes a lock, reporting progress while it waits. The result is never TT_BUSY. */
tritune_status tt_progress_lock(tt_progress *progress, tt_lock *lock, tt_lock_result *result,
                                tritune_error *error);

#endif
