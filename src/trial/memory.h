/* A trial is one run of a candidate, and trial memory is what it runs in. It has three forms.
 *
 *   copies    The usual one: the caller's buffers are copied between guard zones, and only read.
 *   folded    As copies, but a huge buffer's addresses all lead into a copy of its first part.
 *   in place  The caller's own buffers, with backups of what may be written.
 *
 * A region is a set of buffers that overlap. An origin holds the values that each trial starts
 * from. One thread uses trial memory, with the context current. */
#ifndef TT_TRIAL_MEMORY_H
#define TT_TRIAL_MEMORY_H

#include "driver/scan_jobs.h"
#include "problem/problem.h"

/* One for each buffer in use. */
typedef struct tt_argument {
  tt_view view;     /* of a folded one, the part that is copied */
  const char *name; /* the kernel's, or NULL */
  tritune_access promise;
  tt_use use;          /* by any candidate's code */
  bool is_read_back;   /* some candidate's code is known both to write it and to read it */
  bool is_accumulator; /* some candidates read it and others do not, so its start must be neutral */
  bool watched;  /* it has an origin to be compared with and restored from, and no earlier twin */
  bool is_input; /* a candidate that changes it is wrong, unless they all do */
  bool is_named_output;
  bool excluded;     /* from comparisons, by a setting */
  bool overwritable; /* a setting lets a candidate use it as scratch */
  bool poisoned; /* a pure output, which trials find filled with a value that marks it unwritten */
  bool under_poison; /* it shares an extent with a poisoned one, and keeps its own values */
  bool is_workspace; /* see evaluate/workspaces.h */
  bool folded;
  bool collides;       /* it is folded, and what a trial writes to two places may land in one */
  char *work, *origin; /* its low end in trials, and in the origin */

  uint64_t written, kept_written; /* elements, by the last trial and by the kept one */
  bool dirty, ever_changed;
  bool lacks_room; /* for a kept output, and so is excluded */
  tt_memory kept;  /* the output that others are compared with */
  bool is_kept;
  bool kept_is_blank;                   /* it holds nothing that is finite and not zero */
  bool kept_is_constant, kept_is_still; /* the latter: it is within the tolerance of its origin */
  double typical;                       /* of what it is compared with; negative until sampled */
  bool told_when_altered; /* on altered values, it was compared and was not constant */
  double altered_typical;

  /* In place. */
  tt_memory backup; /* the origin */
  tt_memory marks;  /* the elements that trials are known to write; none if that may be all */
  uint64_t marked_count;
  tt_memory after; /* its values after a launch that wrote unmarked elements */
  bool is_undone;  /* those changes were undone before the launch was repeated */
} tt_argument;

typedef struct tt_trial_region {
  char *low;     /* in the caller's memory */
  size_t extent; /* of a folded one, the part that is copied */
  size_t whole_extent;
  char *copy, *origin;
  uint64_t hash;      /* of the caller's bytes, when trials began */
  tt_memory snapshot; /* the origin, once something else has written the caller's memory */
  tt_memory altered;  /* the origin, while trials start from other values than the caller's */
} tt_trial_region;

typedef struct tt_guard_zone {
  char *start;
  size_t size;
  const char *pattern;
} tt_guard_zone;

/* The worker has room for these besides the copies and what it restores them from. */
enum { TT_MAX_FOLDS = 62 };

/* The owner fills in the first part and zeroes the rest. */
typedef struct tt_trial_memory {
  const tt_problem *problem;
  const tt_arguments *inputs;
  void *stream;
  const tt_code *codes; /* those that are ready say how each buffer is used */
  size_t code_count;
  tt_progress *progress;
  bool needs_copies;          /* it is not to work in place */
  uint64_t fold_bytes;        /* about how much of a huge buffer to copy; 0 to copy all */
  const char *in_place_cause; /* set if copies are known not to serve */

  bool in_place;
  bool compares;         /* outputs can and should be compared */
  bool is_altered;       /* trials start from other values than the caller's */
  bool is_lenient;       /* differences within the tolerance have been judged on such values */
  bool inputs_are_weak;  /* much of the caller's floats is constant */
  bool has_other_writer; /* and trials are not shielded from it, so no difference is a config's */
  bool rounds_floats;    /* it has a float argument, so its integers may be rounded from floats */
  bool has_unmarked_writes; /* in place, a launch has run and its changes may not all be marked */
  bool is_repeating;        /* in place, that launch is being repeated */
  uint64_t room_needed;     /* the device memory that full copies would take */
  bool is_short_of_room;    /* that has cost a check */
  double operand_tolerance; /* the most that any of the codes adds to the floats' tolerances */
  tt_argument *arguments;
  size_t count;
  tritune_buffer *buffers; /* as trials see them */
  bool *unused;            /* for each code and buffer: the code never touches it */

  tt_memory trial; /* regions and scratch, between guards */
  tt_trial_region *regions;
  size_t region_count, *region_of;
  tt_memory *folds;
  size_t fold_count;
  char *scratch;
  uint64_t scratch_bytes;
  tt_guard_zone *guards; /* before and after each region, then the scratch */
  size_t guard_count;
  tt_memory surroundings; /* the patterns of the guards that stand for parts of a storage */
  bool needs_rebuild;     /* anything in it may have been overwritten */

  /* Scans' results and samples, and the guards' pattern. It is out of trials' reach. */
  tt_memory workspace;
  tt_scan_result *results, *read_results; /* on the device, and their copy here */
  uint64_t *samples, *read_samples;       /* likewise */
  uint64_t first_device_room;
  uint64_t device_room, host_room; /* left under the caps */
  tt_pool pool;
} tt_trial_memory;

#define TT_EACH_ARGUMENT(a, m)                                                                     \
  for (tt_argument * (a) = (m)->arguments; (a) < (m)->arguments + (m)->count; (a)++)

/* room.c. The device memory that a tuning may use now. */
uint64_t tt_device_room(const tt_problem *problem);
/* Sets the room that is left on the device and on the host. */
void tt_trial_measure_room(tt_trial_memory *m);
/* The device memory that an allocation takes. */
uint64_t tt_trial_footprint(const tt_trial_memory *m, uint64_t size);
/* TRITUNE_NO_MEMORY past the cap. */
tritune_status tt_trial_alloc_on_device(tt_trial_memory *m, tt_memory_kind kind, size_t size,
                                        tt_memory *memory, tritune_error *error);
/* Device memory if the cap allows, else host memory that the device can reach. */
tritune_status tt_trial_alloc(tt_trial_memory *m, size_t size, tt_memory *memory,
                              tritune_error *error);
/* Adds to the folds one of that size, which spans at least so many bytes. */
tritune_status tt_trial_add_fold(tt_trial_memory *m, size_t size, size_t least_span,
                                 tt_memory **fold, tritune_error *error);
void tt_trial_release(tt_trial_memory *m, tt_memory *memory);

/* scans.c */
tritune_status tt_trial_open_workspace(tt_trial_memory *m, size_t pattern_bytes,
                                       tritune_error *error);
tritune_status tt_trial_queue(tt_trial_memory *m, tt_scan_job job, tritune_error *error);
tritune_status tt_trial_copy(tt_trial_memory *m, void *to, const void *from, size_t size,
                             tritune_error *error);
/* A batch of scans, whose results are then in `read_results`. There is a slot for each argument,
 * and after those for each guard. */
tritune_status tt_trial_begin_scans(tt_trial_memory *m, tritune_error *error);
tritune_status tt_trial_scan_into(tt_trial_memory *m, size_t slot, tt_scan_job job,
                                  tritune_error *error);
tritune_status tt_trial_end_scans(tt_trial_memory *m, tritune_error *error);
/* One scan, which leaves a batch's results alone. */
tritune_status tt_trial_scan_now(tt_trial_memory *m, tt_scan_job job, tt_scan_result *result,
                                 tritune_error *error);

/* access.c. Works out what may be assumed of each argument, given these views of the buffers. */
tritune_status tt_trial_classify(tt_trial_memory *m, const tt_view *views, tritune_error *error);
bool tt_argument_may_be_written(const tt_argument *a);
/* "argument 'out'", or "buffer 2" if the kernel has no name for it. */
tt_param_label tt_trial_label(const tt_trial_memory *m, size_t index);
/* "out" or "2", as the settings take it. */
tt_param_label tt_trial_name(const tt_trial_memory *m, size_t index);

/* addresses.c. Sets `cause` if the arguments lead to memory that none of them names. Small scalars
 * are often sizes, so they count as distances to such memory only under `on_suspicion`. */
tritune_status tt_trial_find_addresses(tt_trial_memory *m, bool on_suspicion, const char **cause,
                                       tritune_error *error);

/* layout.c. Places the copies or the backups. A failure with `unprotected` set means that trials
 * lack the room, or could harm the caller's data, and that nothing has run. */
tritune_status tt_trial_open(tt_trial_memory *m, uint64_t scratch_bytes, bool *unprotected,
                             tritune_error *error);
/* Restores the caller's buffers if it worked in place, and frees everything. */
tritune_status tt_trial_close(tt_trial_memory *m, tritune_error *error);

/* reset.c. Gives the next trial its starting bytes, and waits. */
tritune_status tt_trial_reset(tt_trial_memory *m, uint64_t scratch_bytes, tritune_error *error);
/* The scan that undoes a trial's changes to an argument. */
tt_scan_job tt_trial_restoring_scan(const tt_argument *a);

#endif
