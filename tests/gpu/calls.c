/* jaxlib's own calls on a real GPU, and what only CUDA has: graphs, contexts and device memory. */
#include <malloc.h>
#include <math.h>
#include <pthread.h>

#include "cuda.h"
#include "rig.h"

#define CU(...) assert_int_equal(CUDA(__VA_ARGS__), 0)

static const struct sample {
  const char *name;
  size_t inputs;
  tritune_type input_type, output_type;
  int in_place; /* the input that is also the output, counting from 1 */
  double tolerance;
} samples[] = {{"add", 2, TRITUNE_F32, TRITUNE_F32},
               {"scalars", 0, 0, TRITUNE_F32},
               {"zeroed_histogram", 1, TRITUNE_I32, TRITUNE_I32},
               {"matmul_large_smem", 2, TRITUNE_F16, TRITUNE_F16},
               {"matmul_cluster", 2, TRITUNE_F16, TRITUNE_F16},
               {"device_tma", 1, TRITUNE_F32, TRITUNE_F32},
               {"host_tma", 1, TRITUNE_F32, TRITUNE_F32},
               {"matmul_autotuned", 2, TRITUNE_F16, TRITUNE_F16, 0, 2e-2},
               {"in_place_first", 2, TRITUNE_F32, TRITUNE_F32, 1},
               {"in_place_second", 2, TRITUNE_F32, TRITUNE_F32, 2}};
static const struct sample *const matmul = &samples[7], *const with_scratch = &samples[5];

typedef struct job {
  const struct sample *sample;
  tritune_call *call;
  tritune_buffer buffers[3], output;
  const char *start, *wanted; /* the output's bytes before and after */
} job;

static const char *read_array(const struct sample *sample, const char *part, size_t *size) {
  const unsigned char *file =
      (void *)read_test_file(format("data/calls/%s.%s.npy", sample->name, part), size);
  size_t header = 10 + file[8] + 256 * file[9];
  *size -= header;
  return (const char *)file + header;
}

static tritune_call *load(const struct sample *sample) {
  size_t size;
  const char *bytes = read_test_file(format("data/calls/%s.call", sample->name), &size);
  tritune_call *call = NULL;
  OK(tritune_call_load(bytes, size, &call, &rig.error));
  OK(tritune_call_configure(call, rig.settings, &rig.error));
  return call;
}

static job job_of(const struct sample *sample) {
  if (strcmp(tritune_device_describe(rig.device)->arch, "sm_90") != 0)
    print_message("the sample calls are for sm_90\n"), skip();
  job j = {sample, keep_call(load(sample))};
  size_t size;
  for (size_t i = 0; i < sample->inputs; i++) {
    const char *bytes = read_array(sample, format("in%zu", i), &size);
    j.buffers[i] = upload(bytes, size, sample->input_type, TRITUNE_ACCESS_UNKNOWN);
    if ((int)i + 1 == sample->in_place) j.start = bytes, j.output = j.buffers[i];
  }
  j.wanted = read_array(sample, "out", &size);
  if (!sample->in_place) {
    j.start = memset(scrap(size), 0x55, size);
    j.output = upload(j.start, size, sample->output_type, TRITUNE_ACCESS_UNKNOWN);
  }
  j.buffers[sample->inputs] = j.output;
  return j;
}

static tritune_status run(const job *j, void *stream) {
  return tritune_call_launch(j->call, stream, j->buffers, j->sample->inputs + 1, &rig.error);
}

static double half(uint16_t bits) {
  int exponent = bits >> 10 & 31;
  return (bits >> 15 ? -1 : 1) *
         ldexp((bits & 1023) + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
}

/* Checks the output, and puts back what it started as. */
static void check_and_rewind(const job *j) {
  const uint16_t *got = download(j->output), *wanted = (const void *)j->wanted;
  for (size_t i = 0; i < j->output.bytes / 2; i++)
    if (got[i] != wanted[i] && !(fabs(half(got[i]) - half(wanted[i])) <
                                 j->sample->tolerance * (1 + fabs(half(wanted[i])))))
      fail_msg("%s differs from jaxlib's result at byte %zu", j->sample->name, 2 * i);
  OK(tritune_device_copy(rig.device, j->output.data, j->start, j->output.bytes, &rig.error));
}

static void begin_capture(void) {
  CU(cuStreamBeginCapture_v2, rig.stream, 0); /* the strictest mode */
}

static void end_capture_and_replay(const job *j) {
  void *graph = NULL, *executable = NULL;
  CU(cuStreamEndCapture, rig.stream, &graph);
  CU(cuGraphInstantiateWithFlags, &executable, graph, 0ull);
  assert_memory_equal(download(j->output), j->start, j->output.bytes);
  for (int replay = 0; replay < 3; replay++) {
    CU(cuGraphLaunch, executable, rig.stream);
    check_and_rewind(j);
  }
  CU(cuGraphExecDestroy, executable);
  CU(cuGraphDestroy, graph);
}

static void all_ten_match_jaxlib_directly_and_from_a_graph(void **state) {
  for (const struct sample *sample = samples; sample < samples + COUNT(samples); sample++) {
    job j = job_of(sample);
    for (int i = 0; i < 2; i++) {
      OK(run(&j, rig.stream));
      check_and_rewind(&j);
    }
    begin_capture();
    OK(run(&j, rig.stream));
    end_capture_and_replay(&j);
  }
  assert_string_equal(rig.warnings, "");
}

static void so_they_do_through_the_drivers_jit(void **state) {
  set("ptxas", "none");
  for (const struct sample *sample = samples; sample < samples + COUNT(samples); sample++) {
    job j = job_of(sample);
    OK(run(&j, rig.stream));
    check_and_rewind(&j);
  }
}

static void the_config_that_needs_too_much_shared_memory_is_skipped(void **state) {
  job j = job_of(matmul);
  const tritune_report *report = launch(j.call, j.buffers, 3);
  for (size_t i = 0; i < 4; i++)
    assert_true(report->outcomes[i]->samples && report->outcomes[i]->time_us > 0);
  VERDICT(report, report->outcomes[4]->description, DOES_NOT_FIT, "327680 bytes of shared memory");
}

static void a_first_launch_can_be_captured_unless_it_needs_tuning(void **state) {
  job plain = job_of(with_scratch), cold = job_of(matmul), stored = job_of(matmul);
  begin_capture();
  FAILS(run(&cold, rig.stream), TRITUNE_NOT_TUNED, "launch or tune it once before the capture");
  OK(run(&plain, rig.stream));
  end_capture_and_replay(&plain);
  OK(run(&cold, rig.stream));
  begin_capture();
  OK(run(&stored, rig.stream));
  end_capture_and_replay(&stored);
}

static void *run_on_null_stream(void *argument) {
  void *current = &current;
  bool fine = !run(argument, NULL) && !CUDA(cuCtxGetCurrent, &current) && !current;
  return fine ? argument : NULL;
}

static void a_thread_needs_no_context_and_is_left_with_none(void **state) {
  for (const struct sample *sample = samples; sample < samples + COUNT(samples); sample++) {
    job j = job_of(sample);
    pthread_t thread;
    void *result = NULL;
    pthread_create(&thread, NULL, run_on_null_stream, &j);
    pthread_join(thread, &result);
    if (!result) fail_msg("%s: %s", sample->name, rig.error.message);
    CU(cuStreamSynchronize, NULL);
    check_and_rewind(&j);
  }
}

static void *tune_on_own_stream(void *argument) {
  tritune_device *device;
  if (tritune_device_open("cuda", 0, &device, &rig.error)) return NULL;
  bool fine =
      !run(argument, tritune_device_stream(device)) && !tritune_device_wait(device, &rig.error);
  tritune_device_free(device);
  return fine ? argument : NULL;
}

static void tuning_leaves_another_threads_capture_valid(void **state) {
  job captured = job_of(samples), tuned = job_of(matmul);
  pthread_t thread;
  void *result = NULL;
  begin_capture();
  OK(run(&captured, rig.stream));
  pthread_create(&thread, NULL, tune_on_own_stream, &tuned);
  pthread_join(thread, &result);
  end_capture_and_replay(&captured);
  if (!result) fail_msg("%s", rig.error.message);
  check_and_rewind(&tuned);
}

static void one_call_serves_two_contexts(void **state) {
  job here = job_of(matmul), there = here;
  here.call = there.call = load(matmul);
  void *context = NULL, *stream = NULL, *popped;
  CU(cuCtxCreate_v2, &context, 0, 0);
  CU(cuStreamCreate, &stream, 1);
  for (size_t i = 0; i < 3; i++) {
    CU(cuMemAlloc_v2, &there.buffers[i].data, here.buffers[i].bytes);
    CU(cuMemcpyHtoD_v2, there.buffers[i].data, download(here.buffers[i]), here.buffers[i].bytes);
  }
  CU(cuCtxSynchronize, 0);
  CU(cuCtxPopCurrent_v2, &popped);
  OK(run(&here, rig.stream));
  check_and_rewind(&here);
  set("cache", "off");
  OK(tritune_call_configure(there.call, rig.settings, &rig.error));
  OK(run(&there, stream));
  CU(cuStreamSynchronize, stream);
  OK(tritune_device_copy(rig.device, here.output.data, there.buffers[2].data, here.output.bytes,
                         &rig.error));
  check_and_rewind(&here);
  tritune_call_free(here.call);
  CU(cuCtxDestroy_v2, context);
}

static void a_call_can_be_freed_while_it_runs(void **state) {
  tritune_buffer x = upload_ramp(4000, 1, 0), y = upload_ramp(4000, 0, 0);
  tritune_call *call = NULL;
  OK(tritune_call_create(&(tritune_call_spec){sizeof(tritune_call_spec), "cuda"}, &call,
                         &rig.error));
  OK(tritune_call_configure(call, rig.settings, &rig.error));
  add_variant(call, 4000, (variant){"", "twice", 200000});
  OK(tritune_call_launch(call, rig.stream, BUFFERS(x, y), &rig.error));
  tritune_call_free(call);
  HOLDS_RAMP(y, 2);
}

static void cooperative_dependent_and_clustered_launches_run(void **state) {
  const tritune_kernel_spec kinds[] = {{.options = TRITUNE_COOPERATIVE},
                                       {.options = TRITUNE_DEPENDENT},
                                       {.num_ctas = 2},
                                       {.num_ctas = 16}};
  job_of(samples);
  for (size_t i = 0; i < COUNT(kinds); i++) {
    tritune_kernel_spec spec = {sizeof spec,
                                "cuda",
                                "visit_grid",
                                kernel_source(),
                                .params = &(tritune_param){TRITUNE_POINTER},
                                .param_count = 1,
                                .num_warps = 2,
                                .num_ctas = kinds[i].num_ctas,
                                .options = kinds[i].options};
    tritune_kernel *kernel = NULL;
    const tritune_launcher *launcher = NULL;
    tritune_buffer out = upload(scrap(256), 256, TRITUNE_U32, 0);
    tritune_arg arg = {TRITUNE_POINTER, {.pointer = out.data}};
    OK(tritune_kernel_create(&spec, &kernel, &rig.error));
    OK(tritune_kernel_bind(keep_kernel(kernel), rig.settings, rig.stream, &launcher, &rig.error));
    OK(tritune_launcher_launch(launcher, rig.stream, (uint32_t[]){3, 1, 1}, &arg, 1, &rig.error));
    const uint32_t *visits = download(out), blocks = 3 * tritune_kernel_describe(kernel)->num_ctas;
    for (uint32_t block = 0; block < 64; block++)
      assert_int_equal(visits[block], block < blocks ? 2 : 0);
    if (spec.options == TRITUNE_COOPERATIVE)
      FAILS(tritune_launcher_launch(launcher, rig.stream, (uint32_t[]){1 << 20, 1, 1}, &arg, 1,
                                    &rig.error),
            TRITUNE_DOES_NOT_FIT, "visit_grid");
  }
}

static size_t device_bytes_used(void) {
  size_t available = 0, total = 0;
  CU(cuMemGetInfo_v2, &available, &total);
  return total - available;
}

static void two_hundred_tunings_leave_memory_flat(void **state) {
  skip_under_memcheck("it takes too long");
  job j = job_of(matmul);
  size_t host[2], device[2];
  for (int i = 0; i < 220; i++) {
    forget_verdicts();
    j.call = load(matmul);
    OK(run(&j, rig.stream));
    tritune_call_free(j.call);
    OK(tritune_device_wait(rig.device, &rig.error));
    if (i != 19 && i != 219) continue;
    host[i > 19] = mallinfo2().uordblks + mallinfo2().hblkhd - scrap_bytes();
    device[i > 19] = device_bytes_used();
  }
  check_and_rewind(&j);
  print_message("over 200 tunings the heap grew by %zd bytes and the device's use by %zd\n",
                host[1] - host[0], device[1] - device[0]);
  assert_true(host[1] < host[0] + (256 << 10));
  assert_true(device[1] <= device[0]);
}

static bool watch_memory(void *peak, const tritune_progress *progress) {
  size_t used = device_bytes_used();
  if (used > *(size_t *)peak) *(size_t *)peak = used;
  return true;
}

/* The device's own count, which takes in the worker's allocations too. */
static size_t extra_bytes_to_tune(tritune_call *call, const tritune_buffer *buffers, size_t count) {
  size_t before = device_bytes_used(), peak = before;
  tritune_settings_set_progress(rig.settings, watch_memory, &peak);
  OK(tritune_call_configure(call, rig.settings, &rig.error));
  OK(try_tune(call, buffers, count, NULL));
  tritune_settings_set_progress(rig.settings, NULL, NULL);
  print_message("tuning took %zu MiB of device memory\n", (peak - before) >> 20);
  return peak - before;
}

static void extra_device_memory_stays_within_the_stated_bound_and_the_cap(void **state) {
  skip_under_memcheck("it needs the device to itself");
  enum { N = 1 << 26, MIB = 1 << 20 };
#define MANY                                                                                       \
  {"a", "add_into", .tile = 4096}, {"b", "add_into", .tile = 8192}, {"c", "add_into", .tile = 16384}
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 1, 0);
  OK(try_tune(CALL(4096, MANY), BUFFERS(x, y), NULL)); /* starts the worker */
  size_t fixed = 24 * MIB + 2 * tritune_device_describe(rig.device)->l2_bytes;
  assert_true(extra_bytes_to_tune(CALL(N, MANY), BUFFERS(x, y)) <= x.bytes + 2 * y.bytes + fixed);
  forget_verdicts();
  set("memory_cap", "64M");
  assert_true(extra_bytes_to_tune(CALL(N, MANY), BUFFERS(x, y)) <= 64 * MIB);
  HOLDS_RAMP(y, 1);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  void *context = NULL;
  if (CUDA(cuDevicePrimaryCtxRetain, &context, 0) || CUDA(cuCtxSetCurrent, context)) return 1;
  const struct CMUnitTest tests[] = {
      TEST(all_ten_match_jaxlib_directly_and_from_a_graph),
      TEST(so_they_do_through_the_drivers_jit),
      TEST(the_config_that_needs_too_much_shared_memory_is_skipped),
      TEST(a_first_launch_can_be_captured_unless_it_needs_tuning),
      TEST(a_thread_needs_no_context_and_is_left_with_none),
      TEST(tuning_leaves_another_threads_capture_valid),
      TEST(one_call_serves_two_contexts),
      TEST(a_call_can_be_freed_while_it_runs),
      TEST(cooperative_dependent_and_clustered_launches_run),
      TEST(two_hundred_tunings_leave_memory_flat),
      TEST(extra_device_memory_stays_within_the_stated_bound_and_the_cap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
