#include "backends/cublaslt/product.h"

#include <stdio.h>
#include <string.h>

typedef struct descriptors {
  void *operation, *of[TT_OPERANDS], *preference;
} descriptors;

#define SET(kind, object, attribute, type, value)                                                  \
  TT_LT(cublasLt##kind##SetAttribute, object, attribute, &(type){(type)(value)}, sizeof(type))

static tritune_status describe_layout(const struct tt_layout *l, int64_t count, void **layout,
                                      tritune_error *error) {
  int type = l->type == TRITUNE_F16    ? TT_CUDA_R_16F
             : l->type == TRITUNE_BF16 ? TT_CUDA_R_16BF
                                       : TT_CUDA_R_32F;
  TT_TRY(TT_LT(cublasLtMatrixLayoutCreate, layout, type, (uint64_t)l->rows, (uint64_t)l->columns,
               l->leading));
  if (count == 1) return TRITUNE_OK;
  TT_TRY(SET(MatrixLayout, *layout, TT_CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, count));
  return SET(MatrixLayout, *layout, TT_CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
             l->step);
}

static tritune_status describe(const tt_product *product, descriptors *d, tritune_error *error) {
  const struct tt_layout *of = product->geometry.of;
  bool tf32 = product->formula->tf32 && of[TT_A].type == TRITUNE_F32;
  TT_TRY(TT_LT(cublasLtMatmulDescCreate, &d->operation,
               tf32 ? TT_CUBLAS_COMPUTE_32F_FAST_TF32 : TT_CUBLAS_COMPUTE_32F, TT_CUDA_R_32F));
  TT_TRY(SET(MatmulDesc, d->operation, TT_CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
             of[TT_A].transposed ? TT_CUBLAS_OP_T : TT_CUBLAS_OP_N));
  TT_TRY(SET(MatmulDesc, d->operation, TT_CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
             of[TT_B].transposed ? TT_CUBLAS_OP_T : TT_CUBLAS_OP_N));
  for (int i = 0; i < TT_OPERANDS; i++)
    TT_TRY(describe_layout(&of[i], product->geometry.count, &d->of[i], error));
  return TRITUNE_OK;
}

static tritune_status prefer(const struct tt_layout *of, uint64_t workspace, void **preference,
                             tritune_error *error) {
#define PREFER(name, type, value)                                                                  \
  SET(MatmulPreference, *preference, TT_CUBLASLT_MATMUL_PREF_##name, type, value)
  TT_TRY(TT_LT(cublasLtMatmulPreferenceCreate, preference));
  TT_TRY(PREFER(MAX_WORKSPACE_BYTES, uint64_t, workspace));
  TT_TRY(PREFER(REDUCTION_SCHEME_MASK, uint32_t, TT_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
  TT_TRY(PREFER(MIN_ALIGNMENT_A_BYTES, uint32_t, of[TT_A].alignment));
  TT_TRY(PREFER(MIN_ALIGNMENT_B_BYTES, uint32_t, of[TT_B].alignment));
  TT_TRY(PREFER(MIN_ALIGNMENT_C_BYTES, uint32_t, of[TT_C].alignment));
  return PREFER(MIN_ALIGNMENT_D_BYTES, uint32_t, of[TT_C].alignment);
}

static void destroy(const descriptors *d) {
  if (d->preference) tt_lt.cublasLtMatmulPreferenceDestroy(d->preference);
  for (int i = 0; i < TT_OPERANDS; i++)
    if (d->of[i]) tt_lt.cublasLtMatrixLayoutDestroy(d->of[i]);
  if (d->operation) tt_lt.cublasLtMatmulDescDestroy(d->operation);
}

/* By its settings, since nothing says that its bytes are the same in every process. */
static void name(tt_algorithm *a) {
  static const struct {
    const char *label;
    int attribute;
    uint32_t size, usual;
  } settings[] = {{"algo", TT_CUBLASLT_ALGO_CONFIG_ID, 4, UINT32_MAX},
                  {"tile", TT_CUBLASLT_ALGO_CONFIG_TILE_ID, 4},
                  {"stages", TT_CUBLASLT_ALGO_CONFIG_STAGES_ID, 4},
                  {"cluster", TT_CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2},
                  {"inner", TT_CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2},
                  {"split_k", TT_CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4, 1},
                  {"reduction", TT_CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4},
                  {"swizzle", TT_CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4},
                  {"option", TT_CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4}};
  char *short_end = a->name.text, *long_end = stpcpy(a->description, "cuBLASLt");
  for (size_t i = 0; i < TT_COUNT(settings); i++) {
    uint32_t value = 0; /* which stands where an older library lacks the setting */
    size_t written;
    tt_lt.cublasLtMatmulAlgoConfigGetAttribute(&a->algo, settings[i].attribute, &value,
                                               settings[i].size, &written);
    short_end += sprintf(short_end, i ? ".%u" : "%u", value);
    if (value != settings[i].usual)
      long_end += sprintf(long_end, " %s=%d", settings[i].label, (int)value);
  }
}

tritune_status tt_product_propose(const tt_product *product, uint64_t workspace,
                                  tt_algorithm *algorithms, size_t *count, tritune_error *error) {
  descriptors d = {0};
  tt_lt_proposal proposals[TT_MOST_ALGORITHMS] = {0};
  int proposed = 0;
  tritune_status status = describe(product, &d, error);
  if (!status) status = prefer(product->geometry.of, workspace, &d.preference, error);
  if (!status)
    status =
        TT_LT(cublasLtMatmulAlgoGetHeuristic, product->handle, d.operation, d.of[TT_A], d.of[TT_B],
              d.of[TT_C], d.of[TT_C], d.preference, TT_MOST_ALGORITHMS, proposals, &proposed);
  destroy(&d);
  if (status) return status;
  *count = 0;
  for (const tt_lt_proposal *one = proposals; one < proposals + proposed; one++) {
    if (one->state || one->workspace > workspace) continue;
    tt_algorithm *next = &algorithms[*count], *twin = algorithms;
    *next = (tt_algorithm){one->algo, one->workspace};
    name(next);
    while (strcmp(twin->name.text, next->name.text) != 0) twin++;
    *count += twin == next;
  }
  return *count ? TRITUNE_OK
                : tt_fail(error, TRITUNE_UNAVAILABLE, "it has no algorithm for these buffers");
}

tritune_status tt_product_run(const tt_product *product, const tt_lt_algo *algo, void *workspace,
                              uint64_t workspace_bytes, void *stream, tritune_error *error) {
  descriptors d = {0};
  void *const *data = product->data;
  const float alpha = 1, beta = product->formula->accumulates;
  tritune_status status = describe(product, &d, error);
  if (!status)
    status = TT_LT(cublasLtMatmul, product->handle, d.operation, &alpha, data[TT_A], d.of[TT_A],
                   data[TT_B], d.of[TT_B], &beta, data[TT_C], d.of[TT_C], data[TT_C], d.of[TT_C],
                   algo, workspace_bytes ? workspace : NULL, workspace_bytes, stream);
  destroy(&d);
  return status;
}
