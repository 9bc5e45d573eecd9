/* The memory that trials run in. Usually it is a guarded copy of the caller's buffers, which are
 * then only read. In place, it is the caller's buffers, with backups of what may be written. */
#ifndef TT_TUNE_ARENA_H
#define TT_TUNE_ARENA_H

#include "tune/problem.h"

/* One for each buffer in use. */
typedef struct tt_argument {
  tt_view view;
  tritune_access promise;
  tt_use use;    /* by any candidate's code */
  bool watched;  /* it has an origin to be compared with and restored from, and no earlier twin */
  bool is_input; /* a candidate that changes it is wrong, unless they all do */
  bool poisoned; /* a pure output */
  bool shielded; /* it shares an extent with a poisoned one, and keeps its own values */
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

typedef struct tt_guard {
  char *start;
  size_t size;
  const char *pattern;
} tt_guard;

typedef struct tt_arena {
  tt_problem *problem;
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
  tt_guard *guards; /* before and after each region, then the scratch */
  size_t guard_count;
  bool spoiled; /* anything in it may have been overwritten */

  tt_memory
      notebook; /* scans' results and samples, and the guards' pattern; out of trials' reach */
  tt_scan_result *results, *read_results; /* on the device, and their copy here */
  uint64_t *samples;
  uint64_t device_room, host_room; /* left under the caps */
  tt_pool pool;
} tt_arena;

/* layout.c. TRITUNE_NOT_TUNED means that the buffers cannot be protected. */
tritune_status tt_arena_open(tt_arena *arena, tt_problem *problem, tritune_error *error);
/* Restores the caller's buffers if it worked in place, and frees everything. */
tritune_status tt_arena_close(tt_arena *arena, tritune_error *error);
/* TRITUNE_NO_MEMORY past the cap. */
tritune_status tt_arena_alloc_on_device(tt_arena *arena, tt_memory_kind kind, size_t size,
                                        tt_memory *memory, tritune_error *error);
/* Device memory if the cap allows, else host memory that the device can reach. */
tritune_status tt_arena_alloc(tt_arena *arena, size_t size, tt_memory *memory,
                              tritune_error *error);
void tt_arena_release(tt_arena *arena, tt_memory *memory);

/* arguments.c. Works out what may be assumed of each argument, and why copies would not do. */
tritune_status tt_arena_classify(tt_arena *arena, tritune_error *error);
tritune_status tt_arena_find_table(tt_arena *arena, size_t *table, tritune_error *error);
/* "buffer 2 (out)" */
tt_param_label tt_arena_label(const tt_arena *arena, size_t index);

/* arena.c. Gives the next trial its starting bytes, and waits. */
tritune_status tt_arena_reset(tt_arena *arena, uint64_t scratch_bytes, tritune_error *error);
/* Only floats that overlap nothing can be flipped or disturbed. */
bool tt_arena_can_disturb(const tt_arena *arena, const tt_argument *argument);
tritune_status tt_arena_flip(tt_arena *arena, tritune_error *error);
/* Gives an argument other starting values. */
tritune_status tt_arena_disturb(tt_arena *arena, tt_argument *argument, tritune_error *error);
/* Gives it the caller's values again. */
void tt_arena_settle(tt_arena *arena, tt_argument *argument);
tritune_status tt_arena_queue(tt_arena *arena, tt_scan_job job, tritune_error *error);
tritune_status tt_arena_restore(tt_arena *arena, const tt_argument *argument, tritune_error *error);

/* observe.c. What a trial left behind. The messages are NULL where all is well. */
typedef struct tt_sighting {
  uint64_t *changed; /* elements, for each argument */
  const char *trespass, *clobber;
  const char *mismatch; /* with the kept output */
  const char *stray;    /* a change to a buffer that the kept trial left alone */
  /* The mismatch is only in what one side did not write: it is this one, or the kept one. */
  bool wrote_less, wrote_more;
  bool owed;            /* and those buffers were promised to be written whole */
  bool changed_nothing; /* beyond the tolerance; set when keeping */
} tt_sighting;

typedef enum tt_purpose { TT_WATCH, TT_KEEP, TT_KEEP_REFERENCE, TT_COMPARE } tt_purpose;

/* `kept_name` says in messages whose output is kept. */
tritune_status tt_arena_observe(tt_arena *arena, tt_purpose purpose, const char *kept_name,
                                tt_sighting *sighting, tritune_error *error);

#endif
