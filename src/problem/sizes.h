/* The sizes in a key's text, such as "M=100, N=4096": their buckets, and how far apart two keys
 * are. Pure. */
#ifndef TT_PROBLEM_SIZES_H
#define TT_PROBLEM_SIZES_H

#include "base/text.h"

/* Writes the key with each bucketed size as its range, as in "M=65..128", and to `family` with none
 * of them. Returns whether there was one. */
bool tt_sizes_round(const char *key, const char *rules, const char *kernel, tt_text *rounded,
                    tt_text *family);

typedef struct tt_distance {
  double doublings; /* of all the sizes together, as far as the texts are alike */
  bool is_alike;    /* they differ in nothing but numbers */
} tt_distance;

/* A range counts as its upper end. */
tt_distance tt_sizes_distance(const char *a, const char *b);

#endif
