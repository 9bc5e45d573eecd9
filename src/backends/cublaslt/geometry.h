/* From a formula's buffers, with any strides, to the column-major product that cuBLASLt takes.
 * TRITUNE_INVALID says that the buffers contradict the formula, and TRITUNE_UNAVAILABLE that they
 * are beyond the library. */
#ifndef TT_BACKENDS_CUBLASLT_GEOMETRY_H
#define TT_BACKENDS_CUBLASLT_GEOMETRY_H

#include "backends/cublaslt/formula.h"

/* A batch of matrices, as the formula uses them. Steps are in elements. */
typedef struct tt_matrix {
  int64_t type, rows, columns, row_step, column_step, count, step;
} tt_matrix;

/* All that decides which algorithms can run. It has no padding, so memcmp compares it. */
typedef struct tt_geometry {
  struct tt_layout {
    int64_t type, rows, columns, leading, step; /* as it lies in memory */
    int64_t transposed, alignment;
  } of[TT_OPERANDS];
  int64_t count;
} tt_geometry;

/* A buffer that has no shape is taken to be like its matrix in `usual`, which may be NULL. */
tritune_status tt_matrices_read(const tt_formula *formula, const tritune_buffer *buffers,
                                size_t count, const tt_matrix *usual, tt_matrix *matrices,
                                tritune_error *error);
/* `data` gets the addresses in the geometry's order, in which A and B may have changed places. */
tritune_status tt_geometry_of(const tt_formula *formula, const tt_matrix *matrices,
                              const tritune_buffer *buffers, tt_geometry *geometry, void **data,
                              tritune_error *error);

#endif
