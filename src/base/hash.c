#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

tt_hash tt_hash_of(const void *bytes, size_t size) {
  XXH128_hash_t hash = XXH3_128bits(bytes, size);
  return (tt_hash){hash.high64, hash.low64};
}

void tt_hash_add(tt_hash *hash, const void *bytes, size_t size) {
  tt_hash pair[] = {*hash, tt_hash_of(bytes, size)};
  *hash = tt_hash_of(pair, sizeof pair);
}

void tt_hash_add_string(tt_hash *hash, const char *string) {
  tt_hash_add(hash, string, string ? strlen(string) : 0);
}

void tt_hash_add_number(tt_hash *hash, uint64_t number) {
  tt_hash_add(hash, &number, sizeof number);
}

tt_label tt_hash_hex(tt_hash hash) {
  tt_label label;
  snprintf(label.text, sizeof label.text, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
  return label;
}

bool tt_hash_read(const char *hex, tt_hash *hash) {
  if (strspn(hex, "0123456789abcdef") != 32) return false;
  char high[17] = "";
  memcpy(high, hex, 16);
  *hash = (tt_hash){strtoull(high, NULL, 16), strtoull(hex + 16, NULL, 16)};
  return true;
}
