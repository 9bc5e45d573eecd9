#include "background/block.h"

#include <stdlib.h>

enum { MOST_SNAPSHOTS = 16, MOST_SPARE_BYTES = 1 << 30, FREE_OVER_SPARE = 16 };

tt_block *tt_block_create(uint64_t first_bytes, uint64_t room) {
  uint64_t spare = TT_MIN((MOST_SNAPSHOTS - 1) * first_bytes, (uint64_t)MOST_SPARE_BYTES);
  tt_block *block = calloc(1, sizeof *block);
  if (block) block->bytes = TT_MIN(first_bytes + spare, room);
  return block;
}

tritune_status tt_block_allocate(tt_block *block, const tt_context *context, tritune_error *error) {
  uint64_t free_bytes = context->driver->free_bytes();
  if (block->used > free_bytes / TT_FREE_OVER_TAKEN)
    return tt_fail(error, TRITUNE_NO_MEMORY,
                   "the device has too little memory free for a snapshot");
  uint64_t bytes = TT_MIN(block->bytes, TT_MAX(block->used, free_bytes / FREE_OVER_SPARE));
  return tt_memory_alloc(context, TT_DEVICE_MEMORY, bytes, &block->memory, error);
}
