/* A snapshot is a copy of a launch's buffers, taken in the order of the launch's stream, so that
 * the caller may overwrite or free them at once. The copies overlap and are aligned as the
 * originals were. One thread uses it at a time. */
#ifndef TT_BACKGROUND_SNAPSHOT_H
#define TT_BACKGROUND_SNAPSHOT_H

#include "driver/driver.h"
#include "problem/arguments.h"

/* Starts zeroed. */
typedef struct tt_snapshot {
  tt_arguments originals;
  tt_region *regions; /* in the caller's memory, with some of their storages on each side */
  size_t region_count, *region_of;
  uint64_t bytes;

  tritune_buffer *copies; /* the arguments', and then the storages' */
  size_t count;
  void *event; /* NULL where copying has ended */
  tt_pool pool;
} tt_snapshot;

/* Sets the first part. TRITUNE_UNAVAILABLE if the buffers cannot be copied. */
tritune_status tt_snapshot_measure(tt_snapshot *snapshot, const tritune_buffer *buffers,
                                   size_t count, tritune_error *error);

/* For the rest, the context is current. */

/* Queues the copies into the memory, which has room for `bytes`, and does not wait. */
tritune_status tt_snapshot_take(tt_snapshot *snapshot, const tt_context *context, char *memory,
                                void *stream, tritune_error *error);
tritune_status tt_snapshot_is_ready(const tt_snapshot *snapshot, const tt_context *context,
                                    bool *is_ready, tritune_error *error);
void tt_snapshot_release(tt_snapshot *snapshot, const tt_context *context);

#endif
