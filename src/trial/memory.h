/* A trial is one run of a candidate, and trial memory is what it runs in. Usually that is a copy of
 * the caller's buffers between guard zones, and the buffers themselves are only read. In place, it
 * is the caller's buffers, with backups of what may be written. A buffer's origin holds the values
 * that each trial starts from. One thread uses it, with the context current. */
#ifndef TT_TRIAL_MEMORY_H
#define TT_TRIAL_MEMORY_H

#include "driver/scan_jobs.h"
#include "problem/problem.h"

/* One for each buffer in use. */
typedef struct tt_argument {
  tt_view view;
  tritune_access promise;
  tt_use use;    /* by any candidate's code */
  bool watched;  /* it has an origin to be compared with and restored from, and no earlier twin */
  bool is_input; /* a candidate that changes it is wrong, unless they all do */
  bool poisoned; /* a pure output */
  bool under_poison; /* it shares an extent with a poisoned one, and keeps its own values */
  bool dirty, ever_changed;
  /* Trials find it disturbed, and that is undone before it is observed. This shows what they write,
   * whatever it held, and takes no memory. */
  bool flipped;
  bool was_still;      /* a kept trial left it within the tolerance of how it started */
  char *work, *origin; /* its low end in trials, and where its starting values lie */
  tt_memory backup;    /* holds the origin, if that is not the caller's memory */
  tt_memory disturbed; /* holds the origin while that is not the caller's values */
  tt_memory kept;      /* the output that others are compared with */
  bool is_kept;
  double typical; /* of what it is compared with; negative until sampled */
} tt_argument;

typedef struct tt_guard_zone {
  char *start;
  size_t size;
  const char *pattern;
} tt_guard_zone;

/* The owner fills in the first part and zeroes the rest. */
typedef struct tt_trial_memory {
  const tt_problem *problem;
  const tt_arguments *inputs;
  void *stream;
  const tt_code *codes; /* those that are ready say how each buffer is used */
  size_t code_count;
  tt_progress *progress;

  bool in_place;
  bool compares; /* outputs can and should be compared */
  tt_argument *arguments;
  size_t count;
  tritune_buffer *buffers; /* as trials see them */

  tt_memory trial;    /* regions and scratch, between guards */
  tt_region *regions; /* of the caller's memory */
  size_t region_count, *region_of;
  char **region_copies;
  char *scratch;
  uint64_t scratch_bytes;
  tt_guard_zone *guards; /* before and after each region, then the scratch */
  size_t guard_count;
  bool needs_rebuild; /* anything in it may have been overwritten */

  tt_memory
      workspace; /* scans' results and samples, and the guards' pattern; out of trials' reach */
  tt_scan_result *results, *read_results; /* on the device, and their copy here */
  uint64_t *samples, *read_samples;       /* likewise */
  uint64_t device_room, host_room;        /* left under the caps */
  tt_pool pool;
} tt_trial_memory;

/* room.c. Sets the room that is left on the device and on the host. */
tritune_status tt_trial_measure_room(tt_trial_memory *m, tritune_error *error);
/* The device memory that an allocation takes. */
uint64_t tt_trial_footprint(const tt_trial_memory *m, uint64_t size);
/* TRITUNE_NO_MEMORY past the cap. */
tritune_status tt_trial_alloc_on_device(tt_trial_memory *m, tt_memory_kind kind, size_t size,
                                        tt_memory *memory, tritune_error *error);
/* Device memory if the cap allows, else host memory that the device can reach. */
tritune_status tt_trial_alloc(tt_trial_memory *m, size_t size, tt_memory *memory,
                              tritune_error *error);
void tt_trial_release(tt_trial_memory *m, tt_memory *memory);

/* layout.c. Places the copies or the backups. A failure with `unprotected` set means that trials
 * could harm the caller's data, and that nothing has run. */
tritune_status tt_trial_open(tt_trial_memory *m, uint64_t scratch_bytes, bool *unprotected,
                             tritune_error *error);
/* Restores the caller's buffers if it worked in place, and frees everything. */
tritune_status tt_trial_close(tt_trial_memory *m, tritune_error *error);
/* access.c. Works out what may be assumed of each argument, and why copies would not do. */
tritune_status tt_trial_classify(tt_trial_memory *m, tritune_error *error);
tritune_status tt_trial_find_table(tt_trial_memory *m, size_t *table, tritune_error *error);
/* "buffer 2 (out)" */
tt_param_label tt_trial_label(const tt_trial_memory *m, size_t index);

/* reset.c. Gives the next trial its starting bytes, and waits. */
tritune_status tt_trial_reset(tt_trial_memory *m, uint64_t scratch_bytes, tritune_error *error);
/* Only floats that overlap nothing can be flipped or disturbed. */
bool tt_trial_can_disturb(const tt_trial_memory *m, const tt_argument *argument);
tritune_status tt_trial_flip(tt_trial_memory *m, tritune_error *error);
/* Gives an argument other starting values. */
tritune_status tt_trial_disturb(tt_trial_memory *m, tt_argument *argument, tritune_error *error);
/* Gives it the caller's values again. */
void tt_trial_undisturb(tt_trial_memory *m, tt_argument *argument);
tritune_status tt_trial_queue(tt_trial_memory *m, tt_scan_job job, tritune_error *error);
tritune_status tt_trial_restore(tt_trial_memory *m, const tt_argument *argument,
                                tritune_error *error);

#endif
