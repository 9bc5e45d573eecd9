/* The real library, as far as it goes with no GPU: it has our functions, and it takes the
 * descriptors and the attribute sizes that we give it. */
#include <dlfcn.h>

#include "backends/cublaslt/product.h"
#include "rig.h"

static void *library;

/* The one step that needs a device. */
static int propose(void *handle, void *operation, void *a, void *b, void *c, void *d,
                   void *preference, int room, tt_lt_proposal *proposals, int *count) {
  return *count = 1, 0;
}

static int (*real_get)(const tt_lt_algo *, int, void *, size_t, size_t *);

static int checked_get(const tt_lt_algo *algo, int attribute, void *value, size_t size,
                       size_t *written) {
  assert_int_equal(real_get(algo, attribute, value, size, written), 0);
  assert_int_equal(*written, size);
  return 0;
}

static void it_takes_our_descriptors(void **state) {
#define FIND(result, name, parameters)                                                             \
  if (!(*(void **)&tt_lt.name = dlsym(library, #name))) fail_msg("there is no " #name);
  TT_LT_FUNCTIONS(FIND)
  real_get = tt_lt.cublasLtMatmulAlgoConfigGetAttribute;
  tt_lt.cublasLtMatmulAlgoConfigGetAttribute = checked_get;
  tt_lt.cublasLtMatmulAlgoGetHeuristic = propose;
  struct tt_layout layout = {TRITUNE_BF16, 8, 8, 16, 128, true, 16};
  tt_product product = {&(tt_formula){.tf32 = false}, .geometry = {{layout, layout, layout}, 3}};
  tt_algorithm algorithms[TT_MOST_ALGORITHMS];
  size_t count = 0;
  OK(tt_product_propose(&product, 1 << 20, algorithms, &count, &rig.error));
  assert_int_equal(count, 1);
  SAYS(tt_lt.cublasLtGetStatusName(TT_CUBLAS_STATUS_NOT_SUPPORTED), "NOT_SUPPORTED");
}

int main(void) {
  if (!(library = dlopen("libcublasLt.so.13", RTLD_NOW)))
    return printf("skipped: %s\n", dlerror()), SKIPPED;
  const struct CMUnitTest tests[] = {cmocka_unit_test(it_takes_our_descriptors)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
