/* Runs candidates on an arena, in the worker where it can, and blames those that fail. A status
 * other than success ends the whole tuning. */
#ifndef TT_TUNE_RUNNER_H
#define TT_TUNE_RUNNER_H

#include "tune/arena.h"
#include "tune/bench.h"
#include "tune/worker.h"

typedef struct tt_runner {
  tt_problem *problem;
  tt_arena *arena;
  tt_bench here;     /* in this process; its slots are the candidates */
  tt_worker *worker; /* NULL to run in this process */
  bool in_session;
  bool tainted;       /* a candidate wrote out of bounds in this worker */
  bool may_give_up;   /* on a candidate that outlasts the time budget */
  bool solo;          /* a round failed, so each is timed alone to find out whose fault it is */
  bool *loaded;       /* in the worker */
  double *seconds;    /* that each one's first run took */
  tt_memory pristine; /* what the worker restores from between samples */
  char *trial_there;  /* the arena's address in the worker */
} tt_runner;

tritune_status tt_runner_open(tt_runner *runner, tt_arena *arena, bool isolate,
                              tritune_error *error);
void tt_runner_close(tt_runner *runner);
/* Resets the arena and launches once. `ran` is false if the candidate was rejected or given up. */
tritune_status tt_runner_run(tt_runner *runner, tt_candidate *c, bool *ran, tritune_error *error);
/* Readies the restoring of arguments and the flushing of the cache. */
tritune_status tt_runner_begin_timing(tt_runner *runner, bool in_process, tritune_error *error);
/* A shot whose candidate is rejected on the way has no time. */
tritune_status tt_runner_time(tt_runner *runner, const tt_shot *shots, size_t count,
                              double *microseconds, tritune_error *error);

#endif
