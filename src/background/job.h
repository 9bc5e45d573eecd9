/* A job is one tuning in the background: its snapshot, and the front end's functions that make its
 * call and take its result. The launching thread creates it, and the queue's thread runs it. */
#ifndef TT_BACKGROUND_JOB_H
#define TT_BACKGROUND_JOB_H

#include <stdatomic.h>

#include "background/block.h"
#include "background/snapshot.h"
#include "base/settings.h"

typedef struct tt_background_job {
  struct tt_background_job *next; /* these four are the queue's to set */
  bool is_waiting;
  tt_block *block;
  uint64_t offset;     /* of the snapshot, in the block */
  tritune_later later; /* without its pointers to the caller's text and settings */
  const void *owner;   /* what its functions depend on, or NULL */
  tt_context *context;
  tt_snapshot snapshot;
  uint64_t snapshot_room; /* for all the snapshots on its device together */
  atomic_bool stop;
  tritune_error error;
} tt_background_job;

/* Measures the snapshot. It fails as tritune_tune_later does. */
tritune_status tt_job_create(const tritune_later *later, void *stream,
                             const tritune_buffer *buffers, size_t count, tt_background_job **job,
                             tritune_error *error);
/* The first job of a block allocates that. */
tritune_status tt_job_take_snapshot(tt_background_job *job, void *stream, tritune_error *error);
/* Tunes, unless it is stopped, and calls `done`. It pauses unless there are `waiters`. */
void tt_job_run(tt_background_job *job, const atomic_uint *waiters);
/* Gives back what it holds on the device, and its block's memory if it is the last to need that. */
void tt_job_release(tt_background_job *job, bool is_last);
void tt_job_free(tt_background_job *job);

#endif
