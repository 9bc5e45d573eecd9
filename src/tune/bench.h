/* Runs and times candidates in this process, whether that is the worker or the caller's. */
#ifndef TT_TUNE_BENCH_H
#define TT_TUNE_BENCH_H

#include "launch/launch.h"

/* One sample: so many launches of a slot, back to back. */
typedef struct tt_shot {
  uint32_t slot, repeats;
} tt_shot;

typedef struct tt_slot {
  const tritune_config *config;
  const tritune_backend *backend; /* launches the config if it has no kernel */
  tritune_launcher *launcher;
  void *graph; /* so many launches of it */
  uint32_t graph_repeats;
} tt_slot;

/* The user fills in the first part, and may change it between calls. */
typedef struct tt_bench {
  tt_context *context;
  void *stream;
  tt_slot *slots;
  size_t slot_count;
  const tritune_buffer *buffers;
  size_t buffer_count;
  char *scratch;
  const tt_scan_job *restores; /* copies that undo a launch */
  size_t restore_count;
  uint64_t flush_bytes; /* written before each sample to empty the cache; 0 to leave it warm */
  /* No other thread uses the device. One that waited for it would fail while a graph is recorded.
   */
  bool is_alone;

  tt_timer *timer;
  tt_memory flush;
  bool gate_is_useless; /* launches block, so work cannot be queued behind it */
  bool graphs_fail;
} tt_bench;

tritune_status tt_bench_load(tt_bench *bench, tt_slot *slot, tritune_error *error);
/* Launches once and waits. */
tritune_status tt_bench_run(tt_bench *bench, const tt_slot *slot, tritune_error *error);
/* Gives each shot's time for one launch. */
tritune_status tt_bench_time(tt_bench *bench, const tt_shot *shots, size_t count,
                             double *microseconds, tritune_error *error);
/* Unloads the slots and frees the flush buffer. The timer stays for the next problem. */
void tt_bench_clear(tt_bench *bench);
void tt_bench_destroy(tt_bench *bench);

/* Queues a scan, as a plain copy or fill where that does the same. */
tritune_status tt_scan_queue(tt_context *context, const tt_scan_job *job, void *stream,
                             tritune_error *error);

#endif
