/* 128-bit content hashes. They name files in the store, so their recipe is part of its format. */
#ifndef TT_BASE_HASH_H
#define TT_BASE_HASH_H

#include <string.h>

#include "base/text.h"

/* Starts zeroed. */
typedef struct tt_hash {
  uint64_t high, low;
} tt_hash;

/* Each part is hashed alone before it is folded in, so parts cannot run into each other. */
void tt_hash_add(tt_hash *hash, const void *bytes, size_t size);
void tt_hash_add_string(tt_hash *hash, const char *string);
void tt_hash_add_number(tt_hash *hash, uint64_t number);
tt_hash tt_hash_of(const void *bytes, size_t size);
tt_label tt_hash_hex(tt_hash hash);
/* From text that starts with 32 hexadecimal digits. */
bool tt_hash_read(const char *hex, tt_hash *hash);

static inline bool tt_hash_equal(tt_hash a, tt_hash b) {
  return a.high == b.high && a.low == b.low;
}

#endif
