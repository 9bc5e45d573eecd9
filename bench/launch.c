/* The host time of a warm launch, beside cuLaunchKernel of the same cubin, in alternating bursts.
 * Run in the repository's root, on a GPU of compute capability 9.0. */
#include <pthread.h>

#include "cuda.h"
#include "rig.h"

enum {
  BURST = 500,
  BURSTS = 401,
  WAYS = 3,
  MOST_THREADS = 8
}; /* a burst fits the stream's queue */

typedef struct lane {
  tritune_call *call;
  const tritune_launcher *launcher;
  void *context, *function;
  pthread_barrier_t *together;
  double times[WAYS][BURSTS];
} lane;

static void must(bool failed, const char *what) {
  if (failed) fprintf(stderr, "%s failed: %s\n", what, rig.error.message), exit(1);
}

static void *run_lane(void *argument) {
  lane *l = argument;
  const tritune_config *config = tritune_call_config(l->call, 0);
  const tritune_kernel_spec *kernel = tritune_kernel_describe(config->kernel);
  const uint32_t *grid = config->grid;
  tritune_device *device = NULL;
  void *data = NULL, *null = NULL,
       *params[8] = {&null, &null, &null, &null, &null, &null, &null, &null};
  must(CUDA(cuCtxSetCurrent, l->context) || tritune_device_open("cuda", 0, &device, &rig.error) ||
           tritune_device_alloc(device, 1 << 16, &data, &rig.error),
       "opening the device");
  void *stream = tritune_device_stream(device);
  tritune_buffer buffers[] = {{data}, {data}, {data}};
  tritune_arg args[4];
  for (size_t i = 0; i < COUNT(args); i++) {
    args[i] = config->args[i];
    if (args[i].type == TRITUNE_POINTER) args[i].value.pointer = data;
    params[i] = &args[i].value;
  }
  cuda_function bare = cuda_find("cuLaunchKernel");
  for (int turn = 0; turn < WAYS * BURSTS; turn++) {
    int way = (turn + turn / WAYS) % WAYS, failed = 0;
    pthread_barrier_wait(l->together);
    double start = seconds_now();
    for (int i = 0; way == 0 && i < BURST; i++)
      failed |= bare(l->function, grid[0], grid[1], grid[2], kernel->num_warps * 32, 1, 1,
                     kernel->shared_bytes, stream, params, NULL);
    for (int i = 0; way == 1 && i < BURST; i++)
      failed |=
          (int)tritune_launcher_launch(l->launcher, stream, grid, args, COUNT(args), &rig.error);
    for (int i = 0; way == 2 && i < BURST; i++)
      failed |= (int)tritune_call_launch(l->call, stream, buffers, COUNT(buffers), &rig.error);
    l->times[way][turn / WAYS] = (seconds_now() - start) / BURST * 1e6;
    must(failed || tritune_device_wait(device, &rig.error), "a launch");
  }
  tritune_device_dealloc(device, data);
  tritune_device_free(device);
  return NULL;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(lane model, unsigned threads) {
  static lane lanes[MOST_THREADS];
  pthread_t ids[MOST_THREADS];
  pthread_barrier_t together;
  pthread_barrier_init(&together, NULL, threads);
  model.together = &together;
  for (unsigned i = 0; i < threads; i++)
    lanes[i] = model, pthread_create(&ids[i], NULL, run_lane, &lanes[i]);
  double medians[WAYS] = {0};
  for (unsigned i = 0; i < threads; i++) {
    pthread_join(ids[i], NULL);
    for (int way = 0; way < WAYS; way++) {
      qsort(lanes[i].times[way], BURSTS, sizeof(double), ascending);
      medians[way] += lanes[i].times[way][BURSTS / 2] / threads;
    }
  }
  printf("%u threads: cuLaunchKernel %.3f us, bound kernel %.3f us (%.3fx), call %.3f us (%.3fx)\n",
         threads, medians[0], medians[1], medians[1] / medians[0], medians[2],
         medians[2] / medians[0]);
}

int main(void) {
  rig_start(2, (char *[]){"", "cuda"});
  size_t size;
  const char *bytes = read_test_file("data/calls/add.call", &size);
  tritune_call *source = NULL;
  static lane model;
  void *module = NULL;
  must(tritune_call_load(bytes, size, &source, &rig.error) ||
           tritune_call_compile(source, NULL, &model.call, &rig.error),
       "compiling");
  tritune_kernel *kernel = tritune_call_config(model.call, 0)->kernel;
  const tritune_kernel_spec *spec = tritune_kernel_describe(kernel);
  must(tritune_kernel_bind(kernel, NULL, rig.stream, &model.launcher, &rig.error) ||
           CUDA(cuDevicePrimaryCtxRetain, &model.context, 0) ||
           CUDA(cuCtxSetCurrent, model.context) || CUDA(cuModuleLoadData, &module, spec->image) ||
           CUDA(cuModuleGetFunction, &model.function, module, spec->name),
       "loading");
  printf("%s, the median of %d bursts of %d launches\n", tritune_device_describe(rig.device)->name,
         BURSTS, BURST);
  report(model, 1);
  report(model, MOST_THREADS);
  return 0;
}
