/* The host's time for a bundle's launch, beside that of cuLaunchKernel for the same code:
 *
 *   bench-bundle [BURSTS]
 *
 * The kernel does nothing, and has a matmul's twelve parameters. The bundle has 8 kernels of 16
 * rows with 9 guards each, and the launches go through all sizes from 1 to 512. Bursts go by turns
 * through the two, and each figure is the median burst of all threads. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tritune/bundle.h>

enum { KERNELS = 8, ROWS = 16, SIZES = 512, PARAMS = 12, POINTERS = 3, MAX_THREADS = 4 };
enum { BARE, BUNDLE, WAYS };

static const char source[] =
    ".version 8.0\n.target sm_70\n.address_size 64\n.visible .entry k("
    ".param .u64 a, .param .u64 b, .param .u64 c, .param .u32 m, .param .u32 n, .param .u32 d,"
    ".param .u32 s0, .param .u32 s1, .param .u32 s2, .param .u32 s3, .param .u32 s4, .param .u32 "
    "s5)"
    "{ ret; }";
static const char *const names[PARAMS] = {"a",  "b",  "c",  "M",  "N",  "K",
                                          "s0", "s1", "s2", "s3", "s4", "s5"};

/* Every argument is an integer or a pointer, so no prototypes are needed. */
typedef int (*cuda_function)();
#define CUDA(name) ((cuda_function)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

static void must(bool failed, const char *what, const char *cause) {
  if (!failed) return;
  fprintf(stderr, "%s failed: %s\n", what, cause);
  exit(1);
}

#define MUST_CUDA(name, ...) must(CUDA(name)(__VA_ARGS__), #name, "the driver refused")
#define MUST(function, ...) must(function(__VA_ARGS__, &error), #function, error.message)

static tritune_bundle *bundle;
static void *context, *function;
static unsigned bursts = 101;
static pthread_barrier_t together;

static tritune_type type_of(size_t param) {
  return param < POINTERS ? TRITUNE_POINTER : TRITUNE_I32;
}

static void make_bundle(void) {
  tritune_error error;
  tritune_param image_params[PARAMS];
  tritune_bundle_param params[PARAMS];
  for (size_t i = 0; i < PARAMS; i++) {
    image_params[i] = (tritune_param){.type = type_of(i), .divisibility = i == POINTERS ? 0 : 16};
    params[i] = (tritune_bundle_param){.name = names[i], .type = type_of(i)};
  }
  tritune_kernel_spec spec = {.size = sizeof spec,
                              .driver = "cuda",
                              .name = "k",
                              .source = source,
                              .params = image_params,
                              .param_count = PARAMS,
                              .num_warps = 4};
  char name[16], guards[256];
  tritune_row row = {.size = sizeof row,
                     .name = name,
                     .params = params,
                     .param_count = PARAMS,
                     .guards = guards,
                     .grid = "cdiv(M, 64) * 2",
                     .args = "a, b, c, M, N, K, s0, s1, s2, s3, s4, s5"};
  MUST(tritune_kernel_create, &spec, &row.kernel);
  MUST(tritune_bundle_create, &bundle);
  for (int i = 0; i < KERNELS * ROWS; i++) {
    int most = (i % ROWS + 1) * SIZES / ROWS;
    snprintf(name, sizeof name, "matmul_%d", i / ROWS);
    snprintf(guards, sizeof guards,
             "%d <= M <= %d, N == 64, K == 64, s0 == 64, s1 == 64, s2 == 64, s3 == 64, s4 == 64, "
             "s5 == 64",
             most - SIZES / ROWS + 1, most);
    MUST(tritune_bundle_add, bundle, &row);
  }
  MUST(tritune_bundle_bind, bundle, NULL);
  tritune_kernel_free(row.kernel);
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Fills times[bursts][WAYS] with each burst's microseconds for a launch. */
static void *run_bursts(void *user) {
  double *times = user;
  tritune_error error = {""};
  tritune_device *device = NULL;
  cuda_function launch_kernel = CUDA(cuLaunchKernel);
  MUST_CUDA(cuCtxPushCurrent_v2, context);
  MUST(tritune_device_open, "cuda", 0, &device);
  void *stream = tritune_device_stream(device), *addresses[PARAMS];
  tritune_arg args[PARAMS];
  for (size_t i = 0; i < PARAMS; i++) {
    args[i] = (tritune_arg){type_of(i), {.u64 = 64}};
    addresses[i] = &args[i].value;
  }
  int32_t *size = &args[POINTERS].value.i32;
  for (unsigned turn = 0; turn < WAYS * bursts; turn++) {
    unsigned burst = turn / WAYS, way = (turn + burst) % WAYS;
    int failed = 0;
    pthread_barrier_wait(&together);
    double start = microseconds();
    for (*size = 1; *size <= SIZES; ++*size)
      failed |= way == BARE ? launch_kernel(function, (*size + 63) / 64 * 2, 1, 1, 128, 1, 1, 0,
                                            stream, addresses, NULL)
                            : (int)tritune_bundle_launch(bundle, "matmul_5", stream, NULL, args,
                                                         PARAMS, &error);
    times[burst * WAYS + way] = (microseconds() - start) / SIZES;
    must(failed, "a launch", error.message);
    MUST(tritune_device_wait, device);
  }
  tritune_device_free(device);
  MUST_CUDA(cuCtxPopCurrent_v2, &(void *){NULL});
  return NULL;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(unsigned threads) {
  size_t count = (size_t)threads * bursts;
  double *times = calloc(count * (WAYS + 1), sizeof *times), medians[WAYS];
  pthread_t ids[MAX_THREADS];
  must(!times || pthread_barrier_init(&together, NULL, threads), "starting", "out of memory");
  for (size_t i = 0; i < threads; i++)
    must(pthread_create(&ids[i], NULL, run_bursts, times + i * bursts * WAYS), "starting",
         "too many threads");
  for (size_t i = 0; i < threads; i++) pthread_join(ids[i], NULL);
  pthread_barrier_destroy(&together);
  double *sorted = times + count * WAYS;
  for (size_t way = 0; way < WAYS; way++) {
    for (size_t i = 0; i < count; i++) sorted[i] = times[i * WAYS + way];
    qsort(sorted, count, sizeof *sorted, compare);
    medians[way] = sorted[count / 2];
  }
  free(times);
  printf("| %u | %.3f | %.3f | %.3f | %.3f |\n", threads, medians[BARE], medians[BUNDLE],
         medians[BUNDLE] - medians[BARE], medians[BUNDLE] / medians[BARE]);
}

int main(int argc, char **argv) {
  tritune_error error;
  tritune_device *device = NULL;
  void *module = NULL;
  if (argc > 1) bursts = (unsigned)strtoul(argv[1], NULL, 10);
  must(argc > 2 || bursts < 1 || bursts > 100000, "starting", "give 1 to 100000 bursts");
  MUST(tritune_device_open, "cuda", 0, &device);
  MUST_CUDA(cuDevicePrimaryCtxRetain, &context, 0);
  MUST_CUDA(cuCtxPushCurrent_v2, context);
  MUST_CUDA(cuModuleLoadDataEx, &module, source, 0, NULL, NULL);
  MUST_CUDA(cuModuleGetFunction, &function, module, "k");
  make_bundle();
  printf("%s, microseconds for a launch\n\n"
         "| threads | cuLaunchKernel | tritune_bundle_launch | difference | ratio |\n"
         "| --- | --- | --- | --- | --- |\n",
         tritune_device_describe(device)->name);
  measure(1);
  measure(MAX_THREADS);
  tritune_bundle_free(bundle);
  MUST_CUDA(cuModuleUnload, module);
  MUST_CUDA(cuCtxPopCurrent_v2, &context);
  tritune_device_free(device);
  return 0;
}
