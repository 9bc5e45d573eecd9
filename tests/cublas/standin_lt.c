#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "floats.h"
#include "standin.h"
#include "standin_lt.h"

enum { INVALID_VALUE = 7, INTERNAL_ERROR = 14, ALL_SCHEMES = 7, OUTPUT_TYPE = 4 };

standin_lt_state standin_lt = {.version = 130000, .microseconds = 1};

#define DECLARE(result, name, parameters) result name parameters;
TT_LT_FUNCTIONS(DECLARE)

#define CALL()                                                                                     \
  if (++standin_lt.calls == standin_lt.failing_call) return INTERNAL_ERROR

typedef struct descriptor {
  int64_t attributes[9];
  int64_t type, rows, columns, leading;
} descriptor;

static void *from_driver(const char *name) {
  return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

static void *current_context(void) {
  void *context = NULL;
  ((int (*)(void **))from_driver("cuCtxGetCurrent"))(&context);
  return context;
}

static int misused(const char *what) {
  if (!standin_lt.misuse) standin_lt.misuse = what;
  return INVALID_VALUE;
}

static int create(void **made, descriptor start) {
  CALL();
  standin_lt.descriptors++;
  *made = malloc(sizeof start);
  return *made ? (*(descriptor *)*made = start, 0) : TT_CUBLAS_STATUS_ALLOC_FAILED;
}

static int set(descriptor *d, int attribute, const void *value, size_t size, bool wide) {
  CALL();
  if (size != (wide ? 8 : 4)) return misused("an attribute has the wrong size");
  d->attributes[attribute] = wide ? *(const int64_t *)value : *(const int32_t *)value;
  return 0;
}

static int destroy(void *d) {
  standin_lt.descriptors--;
  return free(d), 0;
}

size_t cublasLtGetVersion(void) {
  return standin_lt.version;
}

const char *cublasLtGetStatusName(int status) {
  return "STANDIN_STATUS";
}

int cublasLtCreate(void **handle) {
  CALL();
  const char *microseconds = getenv("STANDIN_LT_MICROSECONDS");
  if (microseconds) standin_lt.microseconds = strtod(microseconds, NULL);
  standin_lt.handles++;
  return (*handle = current_context()) ? 0 : misused("there is no current context");
}

int cublasLtMatmulDescCreate(void **made, int compute, int scale) {
  return create(made, (descriptor){.type = compute});
}

int cublasLtMatrixLayoutCreate(void **made, int type, uint64_t rows, uint64_t columns,
                               int64_t leading) {
  if (leading < (int64_t)rows) return misused("a leading dimension is too small");
  int64_t own = type == TT_CUDA_R_16F    ? TRITUNE_F16
                : type == TT_CUDA_R_16BF ? TRITUNE_BF16
                                         : TRITUNE_F32;
  return create(made, (descriptor){{[TT_CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT] = 1},
                                   own,
                                   (int64_t)rows,
                                   (int64_t)columns,
                                   leading});
}

int cublasLtMatmulPreferenceCreate(void **made) {
  return create(made, (descriptor){{0, 0, 0, ALL_SCHEMES, 0, 256, 256, 256, 256}});
}

int cublasLtMatmulDescSetAttribute(void *d, int attribute, const void *value, size_t size) {
  return set(d, attribute, value, size, false);
}

int cublasLtMatrixLayoutSetAttribute(void *d, int attribute, const void *value, size_t size) {
  return set(d, attribute, value, size, attribute != TT_CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
}

int cublasLtMatmulPreferenceSetAttribute(void *d, int attribute, const void *value, size_t size) {
  return set(d, attribute, value, size, attribute == TT_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

int cublasLtMatmulDescDestroy(void *d) {
  return destroy(d);
}

int cublasLtMatrixLayoutDestroy(void *d) {
  return destroy(d);
}

int cublasLtMatmulPreferenceDestroy(void *d) {
  return destroy(d);
}

static uint64_t fingerprint(void *handle, void *const *descriptors) {
  uint64_t hash = (uintptr_t)handle;
  for (size_t i = 0; i < 4; i++)
    for (size_t word = 0; word < sizeof(descriptor) / 8; word++)
      hash = hash * 1000003 + ((const uint64_t *)descriptors[i])[word];
  return hash;
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c,
                                   void *d, void *preference, int room, tt_lt_proposal *proposals,
                                   int *count) {
  CALL();
  const int64_t *wish = ((descriptor *)preference)->attributes;
  bool allowed[] = {false, true,
                    wish[TT_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES] >= STANDIN_LT_WORKSPACE,
                    wish[TT_CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK] & OUTPUT_TYPE};
  for (int i = 0; i < 4; i++)
    allowed[2] &= wish[TT_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i] >= 16;
  uint64_t made_for = fingerprint(handle, (void *[]){operation, a, b, c});
  *count = 0;
  standin_lt.searches++;
  const uint64_t order[] = {3, 1, 2, 1};
  for (size_t i = 0; i < TT_COUNT(order) && *count < room; i++)
    if (allowed[order[i]])
      proposals[(*count)++] = (tt_lt_proposal){{{order[i], made_for, getpid(), standin_lt.calls}},
                                               order[i] == 2 ? STANDIN_LT_WORKSPACE : 0};
  return 0;
}

int cublasLtMatmulAlgoConfigGetAttribute(const tt_lt_algo *algo, int attribute, void *value,
                                         size_t size, size_t *written) {
  if (size != (attribute >= TT_CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? 2 : 4))
    return misused("an algorithm's setting has the wrong size");
  uint64_t setting = attribute == TT_CUBLASLT_ALGO_CONFIG_ID
                         ? algo->data[0]
                         : attribute == TT_CUBLASLT_ALGO_CONFIG_SPLITK_NUM;
  return memcpy(value, &setting, *written = size), 0;
}

static int64_t place(const descriptor *d, int64_t batch, int64_t row, int64_t column, bool turned) {
  return batch * d->attributes[TT_CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET] +
         (turned ? column + row * d->leading : row + column * d->leading);
}

int cublasLtMatmul(void *handle, void *operation, const void *alpha, const void *a, void *a_layout,
                   const void *b, void *b_layout, const void *beta, const void *c, void *c_layout,
                   void *d, void *d_layout, const tt_lt_algo *algo, void *workspace,
                   size_t workspace_bytes, void *stream) {
  CALL();
  const descriptor *op = operation, *la = a_layout, *lb = b_layout, *lc = c_layout;
  bool ta = op->attributes[TT_CUBLASLT_MATMUL_DESC_TRANSA],
       tb = op->attributes[TT_CUBLASLT_MATMUL_DESC_TRANSB];
  int64_t depth = ta ? la->rows : la->columns;
  int id = (int)algo->data[0];
  if (handle != current_context()) return misused("the handle is another context's");
  if (algo->data[1] != fingerprint(handle, (void *[]){operation, a_layout, b_layout, c_layout}))
    return misused("the algorithm was proposed for another product");
  if (lc->rows != (ta ? la->columns : la->rows) || depth != (tb ? lb->columns : lb->rows) ||
      lc->columns != (tb ? lb->rows : lb->columns))
    return misused("the shapes disagree");
  if (id == 2 && (((uintptr_t)a | (uintptr_t)b | (uintptr_t)d) % 16 || (uintptr_t)workspace % 256 ||
                  workspace_bytes < STANDIN_LT_WORKSPACE))
    return misused("an address is misaligned, or the workspace is too small");
  standin_lt.launches++;
  standin_lt.algorithm = id;
  standin_lt.compute = (int)op->type;
  ((standin_state *)from_driver("standin"))->library_microseconds +=
      standin_lt.microseconds + (2 - id) * (id == 3 ? 0.5 : 1);
  if ((uintptr_t)stream > 2 && ((standin_stream *)stream)->capturing) return 0;
  if (id == 2) memset(workspace, 1, STANDIN_LT_WORKSPACE);
  for (int64_t batch = 0; batch < lc->attributes[TT_CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT]; batch++)
    for (int64_t i = 0; i < lc->rows * lc->columns; i++) {
      int64_t row = i % lc->rows, column = i / lc->rows, at = place(lc, batch, row, column, false);
      float sum = 0;
      for (int64_t k = 0; k < depth; k++)
        sum += float_load(la->type, a, place(la, batch, row, k, ta)) *
               float_load(lb->type, b, place(lb, batch, k, column, tb));
      sum *= *(const float *)alpha;
      if (*(const float *)beta) sum += *(const float *)beta * float_load(lc->type, c, at);
      float_store(lc->type, d, at, sum);
    }
  return 0;
}
