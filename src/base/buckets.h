/* A bucket is a range of sizes that share one tuning. The `buckets` setting gives rules such as
 * "M=pow2, attention:T=128/512/2048": a size is rounded up to the first bound that holds it, and
 * past the last bound to a power of two. Pure. */
#ifndef TT_BASE_BUCKETS_H
#define TT_BASE_BUCKETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TT_MAX_BOUNDS = 256 };
#define TT_MAX_BUCKETED ((int64_t)1 << 62)

typedef struct tt_bucket {
  int64_t least, most;
} tt_bucket;

/* The bounds rise. A size below 1 or above TT_MAX_BUCKETED is a bucket of its own. */
static inline tt_bucket tt_bucket_of(int64_t size, const int64_t *bounds, size_t count) {
  int64_t below = 0;
  if (size < 1 || size > TT_MAX_BUCKETED) return (tt_bucket){size, size};
  for (size_t i = 0; i < count; below = bounds[i++])
    if (size <= bounds[i]) return (tt_bucket){below + 1, bounds[i]};
  int64_t most = size == 1 ? 1 : (int64_t)1 << (64 - __builtin_clzll((uint64_t)size - 1));
  return (tt_bucket){(most / 2 > below ? most / 2 : below) + 1, most};
}

typedef struct tt_bucket_rule {
  const char *kernel, *name; /* not terminated; the first is a shell pattern, and may be empty */
  size_t kernel_length, name_length;
  int64_t bounds[TT_MAX_BOUNDS];
  size_t count;
} tt_bucket_rule;

/* Reads the next rule, and moves past it. False at the end of the text, or where it is no rule. */
bool tt_bucket_rule_read(const char **text, tt_bucket_rule *rule);

#endif
