/* Bundles: one file that holds tuned kernels for ranges of sizes.
 *
 * Each kernel of a bundle has a name, parameters, and a table of rows. A row has guards, which are
 * conditions on the arguments, and the image to launch if they hold. A launch takes the first row
 * whose guards hold. The rules at the top of tritune.h apply here too. */
#ifndef TRITUNE_BUNDLE_H
#define TRITUNE_BUNDLE_H

#include <tritune/tritune.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Kernels that are launched by name, each with its table of rows. */
typedef struct tritune_bundle tritune_bundle;

/* ---- Launching ------------------------------------------------------------------------------- */

/* Device memory for the kernels that need scratch, aligned to 256 bytes. Launches that may run at
 * the same time need one each. */
typedef struct tritune_workspace {
  void *data;
  size_t bytes;
} tritune_workspace;

/* Reads the bytes of a bundle's file. Bind the bundle before the first launch. */
tritune_status tritune_bundle_load(const void *bytes, size_t size, tritune_bundle **bundle,
                                   tritune_error *error);
/* Loads the images for the stream's device into its context. This ends the bundle's set-up. A
 * bundle serves one context, so load it once for each. */
tritune_status tritune_bundle_bind(tritune_bundle *bundle, void *stream, tritune_error *error);
/* The size of a workspace that serves every row; 0 if none needs scratch. */
size_t tritune_bundle_workspace_bytes(const tritune_bundle *bundle);
/* Launches on any stream of the bound context, also one that is capturing a graph. It takes no lock
 * and allocates nothing, unless the row needs scratch and `workspace` is NULL. If no row fits, it
 * returns TRITUNE_NOT_FOUND and names a guard. */
tritune_status tritune_bundle_launch(const tritune_bundle *bundle, const char *name, void *stream,
                                     const tritune_workspace *workspace, const tritune_arg *args,
                                     size_t arg_count, tritune_error *error);
/* Keep the bundle while a graph that captured it may run, and free it before its context. */
void tritune_bundle_free(tritune_bundle *bundle);

/* ---- Making and reading ---------------------------------------------------------------------- */

/* One parameter of a kernel in a bundle. */
typedef struct tritune_bundle_param {
  const char *name;      /* a C identifier */
  tritune_type type;     /* TRITUNE_POINTER or a scalar's */
  tritune_type element;  /* what a pointer points to; TRITUNE_BYTES if unknown */
  tritune_access access; /* what the row does through a pointer */
} tritune_bundle_param;

/* `guards`, `grid` and `args` are lists of expressions of the parameters, with commas between them.
 * The manual's page on formats has the grammar. */
typedef struct tritune_row {
  size_t size;
  const char *name; /* the kernel's in the bundle: a C identifier */
  const tritune_bundle_param *params;
  size_t param_count;
  const char *guards;     /* optional: "1 <= M <= 64, M % 16 == 0" */
  const char *grid;       /* "cdiv(M, 64), 32" */
  tritune_kernel *kernel; /* the image */
  const char *args;       /* one for each of its parameters: "x, zeroed(y, 4 * M), M" */
  /* The most programs in a grid that the guards allow. Needed if the image takes scratch. */
  uint32_t max_programs;
  const char *device;      /* optional: the model that it was tuned on, where it comes first */
  const char *description; /* optional */
} tritune_row;

/* Makes a bundle that has no rows yet. */
tritune_status tritune_bundle_create(tritune_bundle **bundle, tritune_error *error);
/* Adds a row after the kernel's others, which must have the same parameters. Equal images and equal
 * rows are kept once, so adding each row of another bundle merges the two. All images of a bundle
 * are for one driver. */
tritune_status tritune_bundle_add(tritune_bundle *bundle, const tritune_row *row,
                                  tritune_error *error);
/* The rows, with each kernel's together and in order; NULL past the last. */
const tritune_row *tritune_bundle_row(const tritune_bundle *bundle, size_t index);
/* Writes the bytes of a bundle's file, which tritune_bundle_load reads. */
tritune_status tritune_bundle_save(const tritune_bundle *bundle, void **bytes, size_t *size,
                                   tritune_error *error);

#ifdef __cplusplus
}
#endif

#endif
