/* A bundle as validated data. One thread adds its rows and binds it. After that it never changes,
 * so any number of threads may launch it. */
#ifndef TT_BUNDLE_BUNDLE_H
#define TT_BUNDLE_BUNDLE_H

#include "bundle/row.h"

enum {
  TT_MAX_BUNDLE_KERNELS = 1024,
  TT_MAX_BUNDLE_IMAGES = 4096,
  TT_MAX_BUNDLE_ROWS = 8192,
  TT_MAX_BUNDLE_PARAMS = 256
};

/* A row with a copy of its first test, so that a launch passes over most rows without reading them.
 * A test of all zeros always passes. */
typedef struct tt_bound_row {
  tt_bit_test first_test;
  const tt_bundle_row *row;
} tt_bound_row;

static inline tt_bound_row tt_bound_row_of(const tt_bundle_row *row) {
  return (tt_bound_row){row->guard_tests.count ? row->guard_tests.items[0] : (tt_bit_test){0}, row};
}

/* The kernel of one name. */
typedef struct tt_bundle_kernel {
  const char *name;
  tritune_bundle_param *params; /* with the access of all rows together */
  size_t param_count;
  tt_bundle_row **rows;
  size_t row_count;
  /* The rows for the bound device, in the order in which a launch tries them. */
  tt_bound_row *bound;
  size_t bound_count;
} tt_bundle_kernel;

typedef struct tt_bundle_image {
  tritune_kernel *kernel;
  tt_hash hash;
} tt_bundle_image;

struct tritune_bundle {
  tt_bundle_kernel *kernels; /* in the order of their names */
  size_t kernel_count;
  tt_bundle_image *images;
  size_t image_count;
  size_t row_count, text_bytes;
  const struct tt_context *context; /* NULL until it is bound */
  tt_pool pool;
};

/* The kernel of that name, or NULL. `place` is set to the index that it has or would have. */
static inline tt_bundle_kernel *tt_bundle_find(const tritune_bundle *bundle, const char *name,
                                               size_t *place) {
  size_t low = 0, high = bundle->kernel_count;
  while (low < high) {
    *place = low + (high - low) / 2;
    int order = strcmp(name, bundle->kernels[*place].name);
    if (!order) return &bundle->kernels[*place];
    if (order < 0)
      high = *place;
    else
      low = *place + 1;
  }
  *place = low;
  return NULL;
}

#endif
