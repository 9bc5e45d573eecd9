/* The part of cuBLASLt that tritune uses, declared here so that building needs no toolkit. A test
 * holds these declarations against cublasLt.h. */
#ifndef TT_BACKENDS_CUBLASLT_API_H
#define TT_BACKENDS_CUBLASLT_API_H

#include "base/error.h"

/* clang-format off */
#define TT_LT_CONSTANTS(X) \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3) \
  X(CUBLAS_STATUS_NOT_SUPPORTED, 15) \
  X(CUBLAS_OP_N, 0) \
  X(CUBLAS_OP_T, 1) \
  X(CUBLAS_COMPUTE_32F, 68) \
  X(CUBLAS_COMPUTE_32F_FAST_TF32, 77) \
  X(CUDA_R_32F, 0) \
  X(CUDA_R_16F, 2) \
  X(CUDA_R_16BF, 14) \
  X(CUBLASLT_MATMUL_DESC_TRANSA, 3) \
  X(CUBLASLT_MATMUL_DESC_TRANSB, 4) \
  X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5) \
  X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1) \
  X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5) \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6) \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7) \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8) \
  X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2) \
  X(CUBLASLT_ALGO_CONFIG_ID, 0) \
  X(CUBLASLT_ALGO_CONFIG_TILE_ID, 1) \
  X(CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 2) \
  X(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 3) \
  X(CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4) \
  X(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 5) \
  X(CUBLASLT_ALGO_CONFIG_STAGES_ID, 6) \
  X(CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 7) \
  X(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 8)

#define TT_LT_FUNCTIONS(X) \
  X(size_t, cublasLtGetVersion, (void)) \
  X(const char *, cublasLtGetStatusName, (int)) \
  X(int, cublasLtCreate, (void **)) \
  X(int, cublasLtMatmulDescCreate, (void **, int, int)) \
  X(int, cublasLtMatmulDescSetAttribute, (void *, int, const void *, size_t)) \
  X(int, cublasLtMatmulDescDestroy, (void *)) \
  X(int, cublasLtMatrixLayoutCreate, (void **, int, uint64_t, uint64_t, int64_t)) \
  X(int, cublasLtMatrixLayoutSetAttribute, (void *, int, const void *, size_t)) \
  X(int, cublasLtMatrixLayoutDestroy, (void *)) \
  X(int, cublasLtMatmulPreferenceCreate, (void **)) \
  X(int, cublasLtMatmulPreferenceSetAttribute, (void *, int, const void *, size_t)) \
  X(int, cublasLtMatmulPreferenceDestroy, (void *)) \
  X(int, cublasLtMatmulAlgoGetHeuristic, (void *, void *, void *, void *, void *, void *, void *, \
                                          int, tt_lt_proposal *, int *)) \
  X(int, cublasLtMatmulAlgoConfigGetAttribute, (const tt_lt_algo *, int, void *, size_t, size_t *)) \
  X(int, cublasLtMatmul, (void *, void *, const void *, const void *, void *, const void *, void *, \
                          const void *, const void *, void *, void *, void *, const tt_lt_algo *, \
                          void *, size_t, void *))
/* clang-format on */

#define TT_LT_CONSTANT(name, value) TT_##name = (value),
enum { TT_LT_CONSTANTS(TT_LT_CONSTANT) };

typedef struct tt_lt_algo {
  uint64_t data[8];
} tt_lt_algo;

typedef struct tt_lt_proposal {
  tt_lt_algo algo;
  size_t workspace;
  int state;
  float waves;
  int reserved[4];
} tt_lt_proposal;

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define TT_LT_POINTER(result, name, parameters) result(*name) parameters;
extern struct tt_lt { TT_LT_FUNCTIONS(TT_LT_POINTER) } tt_lt;

/* Loads the library if need be, and gives the current context's handle, which is never freed. */
tritune_status tt_lt_handle(void **handle, tritune_error *error);
tritune_status tt_lt_check(int result, const char *function, tritune_error *error);

/* Calls a function of the library, with `error` in scope. */
#define TT_LT(function, ...) tt_lt_check(tt_lt.function(__VA_ARGS__), #function, error)

#endif
