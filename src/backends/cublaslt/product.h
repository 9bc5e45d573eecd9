/* One product in cuBLASLt's own terms: what it proposes for it, and running that. */
#ifndef TT_BACKENDS_CUBLASLT_PRODUCT_H
#define TT_BACKENDS_CUBLASLT_PRODUCT_H

#include "backends/cublaslt/api.h"
#include "backends/cublaslt/geometry.h"

enum { TT_MOST_ALGORITHMS = 8 };

typedef struct tt_product {
  const tt_formula *formula;
  void *handle;
  tt_geometry geometry;
  void *data[TT_OPERANDS];
} tt_product;

typedef struct tt_algorithm {
  tt_lt_algo algo;
  uint64_t workspace;
  tt_algorithm_name name;
  char description[192];
} tt_algorithm;

/* From one to TT_MOST_ALGORITHMS, the most promising first. None keeps a partial sum in less than
 * f32, or needs more than `workspace` bytes. */
tritune_status tt_product_propose(const tt_product *product, uint64_t workspace,
                                  tt_algorithm *algorithms, size_t *count, tritune_error *error);
tritune_status tt_product_run(const tt_product *product, const tt_lt_algo *algo, void *workspace,
                              uint64_t workspace_bytes, void *stream, tritune_error *error);

#endif
