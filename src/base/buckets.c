#include "base/buckets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool read_bounds(const char **at, tt_bucket_rule *rule) {
  rule->count = 0;
  if (!strncmp(*at, "pow2", 4)) {
    *at += 4;
    return true;
  }
  for (;; ++*at) {
    if (!isdigit((unsigned char)**at) || rule->count == TT_MAX_BOUNDS) return false;
    int64_t bound = strtoll(*at, (char **)at, 10);
    if (bound <= (rule->count ? rule->bounds[rule->count - 1] : 0) || bound > TT_MAX_BUCKETED)
      return false;
    rule->bounds[rule->count++] = bound;
    if (**at != '/') return true;
  }
}

bool tt_bucket_rule_read(const char **text, tt_bucket_rule *rule) {
  const char *start = *text += strspn(*text, ", ");
  const char *at = start + strcspn(start, ", =");
  const char *colon = memrchr(start, ':', (size_t)(at - start));
  rule->kernel = start;
  rule->kernel_length = colon ? (size_t)(colon - start) : 0;
  rule->name = colon ? colon + 1 : start;
  rule->name_length = (size_t)(at - rule->name);
  if (!rule->name_length || *at++ != '=' || !read_bounds(&at, rule) || !strchr(", ", *at))
    return false;
  *text = at;
  return true;
}
