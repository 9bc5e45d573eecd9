#include "problem/sizes.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buckets.h"

#define SEPARATORS ",; "

static bool is_for_kernel(const tt_bucket_rule *rule, const char *kernel) {
  char pattern[256];
  snprintf(pattern, sizeof pattern, "%.*s", (int)rule->kernel_length, rule->kernel);
  return !*pattern || !fnmatch(pattern, kernel, 0);
}

/* The item is "NAME=SIZE". The last rule for that name holds. */
static bool find_bucket(const char *item, size_t length, const char *rules, const char *kernel,
                        tt_bucket *bucket) {
  size_t name = strcspn(item, "=");
  if (name + 1 >= length || name + 1 + strspn(item + name + 1, "0123456789") != length)
    return false;
  int64_t size = strtoll(item + name + 1, NULL, 10);
  bool found = false;
  for (tt_bucket_rule rule; size <= TT_MAX_BUCKETED && tt_bucket_rule_read(&rules, &rule);) {
    if (rule.name_length != name || strncmp(rule.name, item, name) != 0 ||
        !is_for_kernel(&rule, kernel))
      continue;
    *bucket = tt_bucket_of(size, rule.bounds, rule.count);
    found = true;
  }
  return found;
}

bool tt_sizes_round(const char *key, const char *rules, const char *kernel, tt_text *rounded,
                    tt_text *family) {
  bool any = false;
  for (size_t length; *key; key += length) {
    tt_bucket bucket;
    length = TT_MAX(strcspn(key, SEPARATORS), 1);
    bool is_bucketed = find_bucket(key, length, rules, kernel, &bucket);
    size_t kept = is_bucketed ? strcspn(key, "=") + 1 : length;
    tt_text_add_bytes(rounded, key, kept);
    tt_text_add_bytes(family, key, kept);
    if (is_bucketed) tt_text_add(rounded, "%" PRId64 "..%" PRId64, bucket.least, bucket.most);
    any |= is_bucketed;
  }
  return any;
}

static double read_size(const char **text) {
  char *rest;
  double size = (double)strtoull(*text, &rest, 10);
  if (!strncmp(rest, "..", 2) && isdigit((unsigned char)rest[2]))
    size = (double)strtoull(rest + 2, &rest, 10);
  *text = rest;
  return size;
}

tt_distance tt_sizes_distance(const char *a, const char *b) {
  tt_distance distance = {0};
  while (*a && *b) {
    if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b))
      distance.doublings += fabs(log2((read_size(&a) + 1) / (read_size(&b) + 1)));
    else if (*a++ != *b++)
      return distance;
  }
  distance.is_alike = *a == *b;
  return distance;
}
