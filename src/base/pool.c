#include "base/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

struct tt_block {
  struct tt_block *next;
  max_align_t data[];
};

void *tt_pool_alloc(tt_pool *pool, size_t count, size_t size) {
  struct tt_block *block = NULL;
  if (!size || count <= SIZE_MAX / 4 / size) block = calloc(1, sizeof *block + count * size + 1);
  if (!block) {
    pool->failed = true;
    return NULL;
  }
  block->next = pool->blocks;
  pool->blocks = block;
  return block->data;
}

void *tt_pool_copy(tt_pool *pool, const void *bytes, size_t size) {
  void *copy = tt_pool_alloc(pool, size, 1);
  if (copy && size) memcpy(copy, bytes, size);
  return copy;
}

char *tt_pool_string(tt_pool *pool, const char *string) {
  return string ? tt_pool_copy(pool, string, strlen(string)) : NULL;
}

const char *tt_pool_format(tt_pool *pool, const char *format, ...) {
  va_list list;
  va_start(list, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, list);
  va_end(list);
  char *string = tt_pool_alloc(pool, size, 1);
  if (!string) return "";
  va_start(list, format);
  vsnprintf(string, size + 1, format, list);
  va_end(list);
  tt_text_scrub(string);
  return string;
}

void *tt_pool_grow(tt_pool *pool, void *items, size_t count, size_t size) {
  if (count & (count - 1)) return items; /* the capacity is the next power of two */
  void *larger = tt_pool_alloc(pool, count ? count * 2 : 1, size);
  if (larger && count) memcpy(larger, items, count * size);
  return larger;
}

void tt_pool_free(tt_pool *pool) {
  struct tt_block *block = pool->blocks;
  *pool = (tt_pool){0}; /* first, since a pool may live in one of its own blocks */
  while (block) {
    struct tt_block *next = block->next;
    free(block);
    block = next;
  }
}
