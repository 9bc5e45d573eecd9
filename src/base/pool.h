/* Allocations that end together. */
#ifndef TT_BASE_POOL_H
#define TT_BASE_POOL_H

#include "base/error.h"

/* Starts zeroed. Running out of memory returns NULL and sets `failed`. Not for several threads. */
typedef struct tt_pool {
  struct tt_block *blocks;
  bool failed;
} tt_pool;

/* Zeroed, and followed by a zero byte. */
void *tt_pool_alloc(tt_pool *pool, size_t count, size_t size);
#define TT_NEW(pool, type, count) ((type *)tt_pool_alloc(pool, count, sizeof(type)))
void *tt_pool_copy(tt_pool *pool, const void *bytes, size_t size);
/* NULL stays NULL. */
char *tt_pool_string(tt_pool *pool, const char *string);
/* Valid UTF-8, and "" in place of NULL when memory runs out. */
const char *tt_pool_format(tt_pool *pool, const char *format, ...) TT_PRINTF(2);
/* Returns an array of `count` items that has room for one more. It must have started as NULL. */
void *tt_pool_grow(tt_pool *pool, void *items, size_t count, size_t size);
void tt_pool_free(tt_pool *pool);

#endif
