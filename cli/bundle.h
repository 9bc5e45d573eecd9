/* What the bundle commands share. */
#ifndef CLI_BUNDLE_H
#define CLI_BUNDLE_H

#include "options.h"

#include <tritune/bundle.h>

/* Loads the files that the operands name, and merges them in that order. */
int input_bundles(const Arguments *arguments, tritune_bundle **bundle);
/* The index of the first row after those of the kernel that has this row. */
size_t bundle_kernel_end(const tritune_bundle *bundle, size_t row);

#endif
