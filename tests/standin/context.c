/* Which context a launch lands in, and how images get there. */
#include <pthread.h>

#include "fixture.h"

static tritune_call *plain_call(tritune_kernel_spec spec) {
  tritune_call *call = cuda_call((tritune_call_spec){0});
  spec.params = &(tritune_param){TRITUNE_POINTER};
  spec.param_count = 1;
  OK(try_add(call, make_kernel(spec, 2), ARGS({TRITUNE_POINTER})));
  return call;
}

static int device_launched_on(tritune_call *call, void *stream, void *data) {
  size_t before = gpu->launches;
  OK(tritune_call_launch(call, stream, BUFFERS({data}), &rig.error));
  assert_int_equal(gpu->launches, before + 1);
  return gpu->launch.function.device;
}

static void the_stream_selects_the_context_whichever_is_current(void **state) {
  for (uint32_t scratch = 0; scratch <= 8; scratch += 8) {
    tritune_call *call = plain_call((tritune_kernel_spec){.scratch_bytes = scratch});
    for (int current = -1; current < 2; current++) {
      if (current >= 0) push_context(current);
      for (int device = 0; device < 2; device++)
        assert_int_equal(device_launched_on(call, &(standin_stream){device}, NULL), device);
      assert_int_equal(gpu->live.pushed, current >= 0);
      if (current >= 0) pop_context();
    }
  }
  assert_int_equal(gpu->loads, 2);
}

static void a_default_stream_means_the_current_context_or_the_buffers(void **state) {
  tritune_call *call = plain_call((tritune_kernel_spec){0});
  void *on_second = NULL;
  push_context(1);
  assert_int_equal(CUDA(cuMemAlloc_v2, &on_second, (size_t)16), 0);
  for (uintptr_t stream = 0; stream <= 2; stream++)
    assert_int_equal(device_launched_on(call, (void *)stream, NULL), 1);
  pop_context();
  assert_int_equal(device_launched_on(call, NULL, on_second), 1);
  assert_int_equal(device_launched_on(call, NULL, NULL), 0);
  push_context(1);
  CUDA(cuMemFree_v2, on_second);
  pop_context();
}

static void a_launcher_refuses_another_contexts_stream(void **state) {
  FAILS(tritune_launcher_launch(bound(make_kernel((tritune_kernel_spec){0}, 0), rig.stream),
                                &(standin_stream){1}, GRID(1, 1, 1), NULL, 0, &rig.error),
        TRITUNE_DRIVER, "kernel k: the launch failed");
}

static void a_new_context_under_an_old_handle_gets_its_own_module(void **state) {
  tritune_call *call = plain_call((tritune_kernel_spec){0});
  device_launched_on(call, rig.stream, NULL);
  gpu->generation++;
  device_launched_on(call, rig.stream, NULL);
  assert_int_equal(gpu->loads, 2);
}

static void a_first_launch_under_capture_leaves_the_capture_valid(void **state) {
  standin_stream stream = {1, .capturing = true};
  tritune_buffer in = device_buffer(1 << 16), out = device_buffer(1 << 16);
  const char *names[] = {"device_tma", "host_tma", "zeroed_histogram"};
  gpu->generation++;
  push_context(1);
  gpu->captures = 1;
  for (size_t i = 0; i < COUNT(names); i++)
    OK(tritune_call_launch(load_call(real_call(names[i])), &stream, BUFFERS(in, out), &rig.error));
  gpu->captures = 0;
  const char *calls = calls_made();
  assert_true(!strstr(calls, "cuStreamGetId") && !strstr(calls, "cuStreamGetCtx"));
  pop_context();
  assert_int_equal(gpu->launches, 3);
  assert_true(gpu->user_object.graph == &stream && gpu->fill.stream == &stream);
  assert_int_equal(device_launched_on(plain_call((tritune_kernel_spec){0}), &stream, NULL), 1);
}

typedef struct racer {
  pthread_t thread;
  pthread_barrier_t *start;
  tritune_kernel *kernel;
  const tritune_launcher *launcher;
  tritune_status status;
} racer;

static void *bind_and_launch(void *argument) {
  racer *r = argument;
  standin_stream own = {0};
  pthread_barrier_wait(r->start);
  r->status = tritune_kernel_bind(r->kernel, rig.settings, &own, &r->launcher, NULL);
  if (!r->status) r->status = tritune_launcher_launch(r->launcher, &own, GRID(1, 1, 1), 0, 0, NULL);
  return NULL;
}

static void an_image_loads_once_however_many_threads_race(void **state) {
  racer racers[8];
  pthread_barrier_t start;
  pthread_barrier_init(&start, NULL, COUNT(racers));
  gpu->generation++;
  gpu->load_microseconds = 20000;
  for (size_t i = 0; i < COUNT(racers); i++) { /* pairs share a kernel, and all share its code */
    racers[i].start = &start;
    racers[i].kernel = i % 2 ? racers[i - 1].kernel : make_kernel((tritune_kernel_spec){0}, 0);
    pthread_create(&racers[i].thread, NULL, bind_and_launch, &racers[i]);
  }
  for (size_t i = 0; i < COUNT(racers); i++) pthread_join(racers[i].thread, NULL);
  for (size_t i = 0; i < COUNT(racers); i++) {
    assert_int_equal(racers[i].status, TRITUNE_OK);
    assert_ptr_equal(racers[i].launcher, racers[i ^ 1].launcher);
  }
  assert_int_equal(gpu->loads, 1);
  assert_int_equal(gpu->launches, COUNT(racers));
}

static tritune_kernel *probe(const char *arch, const char *source) {
  tritune_kernel_spec spec = probe_spec();
  bytes image = cubin(arch);
  spec.image = image.data;
  spec.image_size = image.size;
  spec.source = source;
  return make_kernel(spec, 0);
}

static bool runs_from_ptx(tritune_kernel *kernel) {
  tritune_descriptor d = {NULL, 0, 0, 0, 1, {64}, {1}, {16}};
  OK(tritune_launcher_launch(bound(kernel, rig.stream), rig.stream, GRID(1, 1, 1),
                             ARGS({TRITUNE_POINTER}, {TRITUNE_BOOL}, {TRITUNE_F16}, {TRITUNE_F32},
                                  {TRITUNE_DESCRIPTOR, {.descriptor = &d}}),
                             &rig.error));
  return gpu->launch.function.from_ptx;
}

static void an_image_that_suits_is_used_and_the_jit_serves_otherwise(void **state) {
  const char *ptx = read_test_file("data/cubins/probe.ptx", NULL);
  assert_true(runs_from_ptx(probe("sm_80", ptx)));
  assert_true(runs_from_ptx(probe("sm_100a", ptx)));
  set("ptxas", "/no/ptxas");
  assert_false(runs_from_ptx(probe("sm_90a", ptx)));
  FAILS(try_bind(probe("sm_80", NULL), rig.stream), TRITUNE_DOES_NOT_FIT,
        "kernel probe holds a cubin for sm_80 and no PTX, but the target is sm_90");
  gpu->generation++;
  gpu->capability = 86;
  assert_false(runs_from_ptx(probe("sm_80", ptx)));
  FAILS(try_bind(make_kernel((tritune_kernel_spec){.num_ctas = 2}, 0), rig.stream),
        TRITUNE_DOES_NOT_FIT, "needs 2 blocks in a cluster; the limit is 1");
  gpu->generation++;
}

static void another_gpus_cubin_gives_way_to_ptxas(void **state) {
  need_ptxas();
  set("ptxas", "");
  const char *source = ptx_of(".param .u64 a, .param .u8 b, .param .b16 c, .param .f32 d, "
                              ".param .align 64 .b8 e[128]",
                              "ret;");
  const char *entry = strstr(source, "k(");
  source = format("%.*sprobe%s", (int)(entry - source), source, entry + 1);
  assert_false(runs_from_ptx(probe("sm_80", source)));
  FAILS(try_bind(probe("sm_100a", "nonsense"), rig.stream), TRITUNE_COMPILE_FAILED,
        "its cubin is for sm_100, not sm_90, and its PTX does not serve: ptxas exited");
}

static void a_failed_load_describes_the_image(void **state) {
  FAILS(
      try_bind(make_kernel((tritune_kernel_spec){.source = ".target sm_80\n\"\t"}, 0), rig.stream),
      TRITUNE_COMPILE_FAILED,
      "cannot load kernel k, built for sm_80, on sm_90; its image is text, 16 bytes, starting "
      "\".target sm_80\\x0a\\x22\\x09\": cuModuleLoadDataEx failed");
  SAYS(rig.error.message, "the JIT found no .version");

  tritune_kernel *kernel = probe("sm_90a", NULL);
  gpu->fail.function = "cuModuleLoadDataEx";
  gpu->fail.result = TT_CUDA_ERROR_OUT_OF_MEMORY;
  FAILS(try_bind(kernel, rig.stream), TRITUNE_NO_MEMORY,
        format("cannot load kernel probe, built for sm_90, on sm_90; its image is ELF, %zu bytes, "
               "starting \"\\x7fELF\\x02",
               cubin("sm_90a").size));
  gpu->fail.function = NULL;
  OK(try_bind(kernel, rig.stream));
}

static void a_fault_is_told_from_a_refusal(void **state) {
  const int faults[] = {214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  gpu->fail.function = "cuStreamSynchronize";
  for (size_t i = 0; i < COUNT(faults); i++) {
    gpu->fail.result = faults[i];
    FAILS(tritune_device_wait(rig.device, &rig.error), TRITUNE_CONTEXT_LOST,
          format("%d", faults[i]));
  }
  gpu->fail.result = STANDIN_INVALID_VALUE;
  FAILS(tritune_device_wait(rig.device, &rig.error), TRITUNE_DRIVER, "cuStreamSynchronize failed");
}

static void devices_are_counted_and_described(void **state) {
  tritune_device *device = NULL;
  void *memory;
  FAILS(tritune_device_open("cuda", 2, &device, &rig.error), TRITUNE_UNAVAILABLE,
        "there is no cuda device 2; the last is 1");
  FAILS(tritune_device_open("rocm", 0, &device, &rig.error), TRITUNE_INVALID, "\"rocm\"");
  FAILS(tritune_device_alloc(rig.device, 3ull << 30, &memory, &rig.error), TRITUNE_NO_MEMORY,
        "cannot allocate 3 GiB");
  OK(tritune_device_open("cuda", 1, &device, &rig.error));
  tritune_device_info info = *tritune_device_describe(device);
  assert_int_equal(((standin_stream *)tritune_device_stream(device))->device, 1);
  tritune_device_free(device);
  assert_string_equal(format("%s:%d %s %s", info.driver, info.index, info.arch, info.name),
                      "cuda:1 sm_90 Stand-in GPU");
  HOLDS(((uint64_t[]){info.memory_bytes, info.l2_bytes, info.cores, info.warp_size,
                      info.max_threads, info.max_shared_bytes}),
        1 << 30, 16 << 10, 4, 32, 1024, STANDIN_MAX_SHARED);
  HOLDS(info.max_grid, INT32_MAX, 65535, 65535);
}

int main(int argc, char **argv) {
  fixture_start(argc, argv);
  const struct CMUnitTest tests[] = {
      ON_STANDIN(the_stream_selects_the_context_whichever_is_current),
      ON_STANDIN(a_default_stream_means_the_current_context_or_the_buffers),
      ON_STANDIN(a_launcher_refuses_another_contexts_stream),
      ON_STANDIN(a_new_context_under_an_old_handle_gets_its_own_module),
      ON_STANDIN(a_first_launch_under_capture_leaves_the_capture_valid),
      ON_STANDIN(an_image_loads_once_however_many_threads_race),
      ON_STANDIN(an_image_that_suits_is_used_and_the_jit_serves_otherwise),
      ON_STANDIN(another_gpus_cubin_gives_way_to_ptxas),
      ON_STANDIN(a_failed_load_describes_the_image),
      ON_STANDIN(a_fault_is_told_from_a_refusal),
      ON_STANDIN(devices_are_counted_and_described),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
