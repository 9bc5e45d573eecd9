/* A block is device memory that several snapshots share. Allocating would be most of what a launch
 * with a new key costs, and freeing makes the whole program wait for the device. New keys come in
 * bursts, so the first snapshot takes a block with room for the next ones. No part of it is used
 * twice, and it is freed with its last snapshot.
 *
 * The queue's mutex guards the first part. The thread that creates a block allocates its memory. */
#ifndef TT_BACKGROUND_BLOCK_H
#define TT_BACKGROUND_BLOCK_H

#include "driver/driver.h"

/* The background takes at most this share of the memory that is free. */
enum { TT_FREE_OVER_TAKEN = 2 };

typedef struct tt_block {
  uint64_t bytes, used;
  size_t jobs;      /* in the queue */
  size_t snapshots; /* of those, that still need it */
  bool is_open;     /* to further snapshots */

  tt_memory memory;
} tt_block;

/* For a first snapshot of that size, within the room. NULL if host memory ran out. */
tt_block *tt_block_create(uint64_t first_bytes, uint64_t room);
/* It takes less than `bytes` if little is free. The context is current. */
tritune_status tt_block_allocate(tt_block *block, const tt_context *context, tritune_error *error);

#endif
