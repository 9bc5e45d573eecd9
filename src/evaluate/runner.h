/* The runner runs candidates on trial memory, in the worker where it can, and finds out whose fault
 * a failure is. A candidate's own failure is a result. A status other than success ends the whole
 * tuning. A session is the time in which the worker has the memory mapped. One thread uses a
 * runner, and holds the device's lock if it has a worker. */
#ifndef TT_EVALUATE_RUNNER_H
#define TT_EVALUATE_RUNNER_H

#include "evaluate/pace.h"
#include "trial/memory.h"
#include "worker/executor.h"
#include "worker/worker.h"

typedef struct tt_runner {
  const tt_problem *problem;
  tt_trial_memory *memory;
  const tt_entry *entries; /* the ledger's */
  tt_pace *pace;
  tt_executor here;  /* in this process; its slots are the candidates */
  tt_worker *worker; /* NULL to run in this process */
  bool in_session;
  bool worker_is_suspect; /* a candidate wrote out of bounds in it */
  double give_up_at; /* on a run in the worker that lasts until then, by the pace; 0 for never */
  bool gave_up;      /* on the last run, which then has no result */
  bool saw_other_writer;     /* it gave up because the caller's memory changed meanwhile */
  double started, next_look; /* of the run under way, and at the caller's memory */
  bool times_alone; /* a round failed, so each is timed alone to find out whose fault it is */
  bool *loaded;     /* in the worker */
  double *seconds;  /* that each one's first run took */
  uint32_t timed_launches;
  tt_memory pristine; /* what the worker restores from between samples */
  /* Where the worker has mapped the copies, the pristine values, and each fold; NULL if not. */
  char *there[2 + TT_MAX_FOLDS];
} tt_runner;

tritune_status tt_runner_open(tt_runner *runner, tt_trial_memory *memory, const tt_entry *entries,
                              bool isolate, tt_pace *pace, tritune_error *error);
void tt_runner_close(tt_runner *runner);
/* Resets the memory and launches a candidate once. `failure` starts zeroed. It is also set where a
 * fault has cost this process its context. */
tritune_status tt_runner_run(tt_runner *runner, size_t slot, tt_failure *failure,
                             tritune_error *error);
/* The same for the caller's reference, whose failure ends the tuning. */
tritune_status tt_runner_run_reference(tt_runner *runner, tritune_error *error);
/* Launches once in the worker after the memory's buffers have moved. With no worker it does not. */
tritune_status tt_runner_run_at_new_addresses(tt_runner *runner, size_t slot, tt_failure *failure,
                                              tritune_error *error);
/* Readies the restoring of arguments and the flushing of the cache. */
tritune_status tt_runner_begin_timing(tt_runner *runner, bool in_process, tritune_error *error);
void tt_runner_end_timing(tt_runner *runner);
/* Gives each sample a time or a failure. The failures start zeroed. */
tritune_status tt_runner_time(tt_runner *runner, const tt_sample *samples, size_t count,
                              double *microseconds, tt_failure *failures, tritune_error *error);

#endif
