#include "fixture.h"

standin_state *gpu;

void fixture_start(int argc, char **argv) {
  clear_variables();
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library || !(gpu = dlsym(library, "standin"))) {
    fputs("this test needs LD_LIBRARY_PATH=BUILD/standin\n", stderr);
    exit(1);
  }
  rig_start(argc > 1 ? 3 : 2, (char *[]){argv[0], "cuda", argv[1]});
}

int fixture_setup(void **state) {
  *gpu = (standin_state){
      .capability = 90, .generation = gpu->generation, .max_threads = 1024, .live = gpu->live};
  rig_setup(state);
  set("ptxas", "none");
  set("isolate", "off");
  set("cache", "off");
  return 0;
}

int fixture_teardown(void **state) {
  gpu->fail.function = NULL;
  gpu->fail.call = 0;
  int failed = rig_teardown(state);
  standin_live *live = &gpu->live, only_the_rig = {.streams = 1};
  if (!*gpu->misuse && !memcmp(live, &only_the_rig, sizeof *live)) return failed;
  print_error("misuse: \"%s\"; live: %d modules, %d + %d + %d allocations, %d events, %d streams, "
              "%d pushed contexts, %d relaxed threads\n",
              gpu->misuse, live->modules, live->memory, live->host_memory, live->scratch,
              live->events, live->streams, live->pushed, live->relaxed);
  *live = only_the_rig;
  return 1;
}

tritune_status try_bind(tritune_kernel *kernel, void *stream) {
  const tritune_launcher *launcher;
  return tritune_kernel_bind(kernel, rig.settings, stream, &launcher, &rig.error);
}

const tritune_launcher *bound(tritune_kernel *kernel, void *stream) {
  const tritune_launcher *launcher = NULL;
  OK(tritune_kernel_bind(kernel, rig.settings, stream, &launcher, &rig.error));
  return launcher;
}

tritune_buffer device_buffer(size_t size) {
  return upload(scrap(size), size, TRITUNE_BYTES, TRITUNE_ACCESS_UNKNOWN);
}

const char *calls_made(void) {
  char *names = scrap(40 * (size_t)STANDIN_TRACE), *end = names;
  for (size_t i = 0; i < TT_MIN(gpu->calls, STANDIN_TRACE); i++)
    end += sprintf(end, "%s%s", i ? " " : "", gpu->trace[i]);
  gpu->calls = 0;
  return names;
}

void push_context(int device) {
  void *context = NULL;
  assert_int_equal(CUDA(cuDevicePrimaryCtxRetain, &context, device), 0);
  assert_int_equal(CUDA(cuCtxPushCurrent_v2, context), 0);
}

void pop_context(void) {
  void *context;
  assert_int_equal(CUDA(cuCtxPopCurrent_v2, &context), 0);
}
