/* Making bundles in a test. */
#ifndef TESTS_BUNDLE_SUPPORT_H
#define TESTS_BUNDLE_SUPPORT_H

#include <tritune/bundle.h>

#include "common.h"

/* An empty bundle. The test ends with `free_bundles`. */
tritune_bundle *new_bundle(void);
tritune_bundle *load_bundle(bytes file);
bytes save_bundle(const tritune_bundle *bundle);
void free_bundles(void);

/* Unless the row says otherwise, it is of k(x, y, n), with two pointers and an i32, and its grid is
 * one program. */
tritune_status try_row(tritune_bundle *bundle, tritune_row row);
#define ROW(...) ((tritune_row){__VA_ARGS__})
#define SIGNATURE(...)                                                                             \
  .params = (tritune_bundle_param[]){__VA_ARGS__},                                                 \
  .param_count = COUNT(((tritune_bundle_param[]){__VA_ARGS__}))
/* Launches k on the rig's stream. */
tritune_status launch_k(const tritune_bundle *bundle, void *x, void *y, int32_t n,
                        const tritune_workspace *workspace);

#endif
