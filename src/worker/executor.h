/* Runs and times candidates in this process, whether that is the worker or the caller's.
 * One thread uses an executor at a time. */
#ifndef TT_WORKER_EXECUTOR_H
#define TT_WORKER_EXECUTOR_H

#include "driver/scan_jobs.h"
#include "launch/launch.h"

/* One sample: so many launches of a slot, back to back. */
typedef struct tt_sample {
  uint32_t slot, repeats;
  uint32_t keeps_cache; /* unless it is 0, the cache is not emptied first */
} tt_sample;

typedef struct tt_slot {
  const tritune_config *config;
  const tritune_backend *backend; /* launches the config if it has no kernel */
  tritune_launcher *launcher;
  void *graph; /* so many launches of it */
  uint32_t graph_repeats;
} tt_slot;

/* The user fills in the first part, and may change it between calls. */
typedef struct tt_executor {
  tt_context *context;
  void *stream;
  tt_slot *slots;
  size_t slot_count;
  const tritune_buffer *buffers;
  size_t buffer_count;
  char *scratch;
  const tt_scan_job *restores; /* copies that undo a launch */
  size_t restore_count;
  uint64_t flush_bytes; /* written before a sample to empty the cache; 0 to leave it warm */
  /* No other thread uses the device. One that waited for it would fail while a graph is recorded.
   */
  bool is_alone;

  tt_timer *timer;
  tt_memory flush;
  bool gate_is_useless; /* launches block, so work cannot be queued behind it */
  bool graphs_fail;
} tt_executor;

tritune_status tt_executor_load(tt_executor *executor, tt_slot *slot, tritune_error *error);
/* Launches once and waits. */
tritune_status tt_executor_run(tt_executor *executor, const tt_slot *slot, tritune_error *error);
/* Gives each sample's time for one launch. */
tritune_status tt_executor_time(tt_executor *executor, const tt_sample *samples, size_t count,
                                double *microseconds, tritune_error *error);
/* Unloads the slots and frees the flush buffer. The timer stays for the next problem. */
void tt_executor_clear(tt_executor *executor);
void tt_executor_destroy(tt_executor *executor);

#endif
