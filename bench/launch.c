/* The benchmark's loops in C, which tritune.bench loads as a shared library. The kernel is
 * `out[i] += x[i] + y[i]` on N integers in one program, so the result counts the launches. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tritune/tritune.h>

enum { N = 1024, BURST = 500 }; /* a burst fits the stream's queue */
enum { BARE, BOUND, CALL, WAYS };

/* Every argument is an integer or a pointer, so no prototypes are needed. */
typedef int (*cuda_function)();
#define CUDA(name) ((cuda_function)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

/* The benchmark runs this in a process of its own, and reports what that prints. */
static void must(bool failed, const char *what, const char *cause) {
  if (failed) fprintf(stderr, "%s failed: %s\n", what, cause), exit(1);
}

#define MUST_CUDA(name, ...) must(CUDA(name)(__VA_ARGS__), #name, "the driver refused")
#define MUST(function, ...) must(function(__VA_ARGS__, &error), #function, error.message)

static cuda_function launch_kernel;

__attribute__((constructor)) static void find_launch_kernel(void) {
  launch_kernel = CUDA(cuLaunchKernel);
}

/* Returns 0 if every launch was accepted. */
int bare_burst(void *function, unsigned threads, void *stream, void *x, void *y, void *out,
               int count) {
  int n = N, failed = 0;
  void *hidden = NULL, *params[] = {&x, &y, &out, &n, &hidden, &hidden};
  while (count--)
    failed |= launch_kernel(function, 1, 1, 1, threads, 1, 1, 0, stream, params, NULL);
  return failed;
}

typedef struct lane {
  tritune_call *call;
  const tritune_launcher *launcher;
  void *context, *function;
  unsigned threads, bursts;
  pthread_barrier_t *together;
  pthread_t id;
  double *times; /* [WAYS][bursts] */
  int counted;
} lane;

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void *run_lane(void *argument) {
  lane *l = argument;
  tritune_error error = {""};
  tritune_device *device = NULL;
  int32_t host[3][N] = {{1}}, (*data)[N] = NULL;
  MUST_CUDA(cuCtxPushCurrent_v2, l->context);
  MUST(tritune_device_open, "cuda", 0, &device);
  MUST(tritune_device_alloc, device, sizeof host, (void **)&data);
  MUST(tritune_device_copy, device, data, host, sizeof host);
  void *stream = tritune_device_stream(device);
  const uint32_t grid[3] = {1, 1, 1};
  tritune_buffer buffers[] = {{data[0]}, {data[1]}, {data[2]}};
  tritune_arg args[] = {{TRITUNE_POINTER, {.pointer = data[0]}},
                        {TRITUNE_POINTER, {.pointer = data[1]}},
                        {TRITUNE_POINTER, {.pointer = data[2]}},
                        {TRITUNE_I32, {.i32 = N}}};
  for (unsigned turn = 0; turn < WAYS * l->bursts; turn++) {
    unsigned way = (turn + turn / WAYS) % WAYS;
    int failed = 0;
    pthread_barrier_wait(l->together);
    double start = microseconds();
    if (way == BARE)
      failed = bare_burst(l->function, l->threads, stream, data[0], data[1], data[2], BURST);
    for (int i = 0; way == BOUND && i < BURST; i++)
      failed |= (int)tritune_launcher_launch(l->launcher, stream, grid, args, 4, &error);
    for (int i = 0; way == CALL && i < BURST; i++)
      failed |= (int)tritune_call_launch(l->call, stream, buffers, 3, &error);
    l->times[way * l->bursts + turn / WAYS] = (microseconds() - start) / BURST;
    must(failed, way == BARE ? "cuLaunchKernel" : "a launch", error.message);
    MUST(tritune_device_wait, device);
  }
  MUST(tritune_device_copy, device, &l->counted, data[2], sizeof l->counted);
  tritune_device_dealloc(device, data);
  tritune_device_free(device);
  MUST_CUDA(cuCtxPopCurrent_v2, &(void *){NULL});
  return NULL;
}

/* Launches a kernel file from `count` threads, each on its own stream, in the three ways by turns.
 * Fills times[count][WAYS][bursts] with each burst's microseconds for a launch. Returns the number
 * of threads whose result is wrong. */
int time_launches(const void *file, size_t size, unsigned count, unsigned bursts, double *times) {
  tritune_error error;
  tritune_kernel *kernel = NULL;
  pthread_barrier_t together;
  lane model = {.bursts = bursts, .together = &together};
  void *module = NULL;
  MUST_CUDA(cuDevicePrimaryCtxRetain, &model.context, 0);
  MUST_CUDA(cuCtxPushCurrent_v2, model.context);
  MUST(tritune_kernel_load, file, size, &kernel);
  MUST(tritune_kernel_bind, kernel, NULL, NULL, &model.launcher);
  const tritune_kernel_spec *spec = tritune_kernel_describe(kernel);
  model.threads = spec->num_warps * 32;
  MUST_CUDA(cuModuleLoadDataEx, &module, spec->image, 0, NULL, NULL);
  MUST_CUDA(cuModuleGetFunction, &model.function, module, spec->name);
  tritune_arg args[] = {
      {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32, {.i32 = N}}};
  tritune_call_spec call = {.size = sizeof call, .driver = "cuda", .name = spec->name};
  tritune_config config = {
      .size = sizeof config, .kernel = kernel, .grid = {1, 1, 1}, .args = args, .arg_count = 4};
  MUST(tritune_call_create, &call, &model.call);
  MUST(tritune_call_add, model.call, &config);

  lane *lanes = calloc(count, sizeof *lanes);
  must(!lanes || pthread_barrier_init(&together, NULL, count), "starting", "out of memory");
  for (size_t i = 0; i < count; i++) {
    lanes[i] = model;
    lanes[i].times = times + i * WAYS * bursts;
    must(pthread_create(&lanes[i].id, NULL, run_lane, &lanes[i]), "starting", "too many threads");
  }
  int wrong = 0;
  for (size_t i = 0; i < count; i++) {
    pthread_join(lanes[i].id, NULL);
    wrong += lanes[i].counted != WAYS * BURST * (int)bursts;
  }
  free(lanes);
  pthread_barrier_destroy(&together);
  tritune_call_free(model.call);
  tritune_kernel_free(kernel);
  MUST_CUDA(cuModuleUnload, module);
  MUST_CUDA(cuCtxPopCurrent_v2, &model.context);
  return wrong;
}
