/* A whole tuning as the CUDA driver sees it, and every call of it failing in turn. */
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <unistd.h>

#include "fixture.h"

enum { N = 256 };

/* What the kernels stand for: their first buffer gains 1. */
static void increment(const standin_launch *l) {
  float *x = *(float **)l->params[0];
  for (size_t i = 0; i < N; i++) x[i] += 1;
}

/* Three modules, of which the second is the fastest, with zeroing, a descriptor, large shared
 * memory and scratch. */
static bytes candidates(void) {
  const uint32_t warps[] = {8, 2, 4};
  const tritune_descriptor d = {NULL, 7, 0, 0, 1, {N}, {1}, {16}};
  tritune_call *call = cuda_call((tritune_call_spec){.name = "three", .key = "key"});
  for (int i = 0; i < 3; i++) {
    const char *source = ptx_of(".param .u64 x, .param .u64 y, .param .b8 map[128], .param .u64 s",
                                format("// %d", i));
    tritune_kernel_spec spec = {
        PARAMS({TRITUNE_POINTER, TRITUNE_READ_WRITE}, {TRITUNE_POINTER, TRITUNE_READ_WRITE},
               {TRITUNE_DESCRIPTOR, TRITUNE_READ}),
        .source = source, .num_warps = warps[i], .shared_bytes = 64 << 10, .scratch_bytes = 32};
    OK(try_add(call, make_kernel(spec, 0),
               ARGS({TRITUNE_POINTER}, {TRITUNE_POINTER, {.bytes_to_zero = 16}},
                    {TRITUNE_DESCRIPTOR, {.descriptor = &d}})));
  }
  gpu->on_launch = increment;
  return save_call(call, TRITUNE_FORMAT_CALL);
}

static tritune_buffer *three_buffers(void) {
  tritune_buffer *buffers = scrap(3 * sizeof *buffers);
  for (int i = 0; i < 3; i++) buffers[i] = upload_ramp(N, 1, 0);
  return buffers;
}

/* The stand-in notes any loading or allocating behind a closed gate as a misuse. */
static void a_gated_tuning_leaves_only_the_winners_module(void **state) {
  tritune_buffer *buffers = three_buffers();
  const tritune_report *report = launch(load_call(candidates()), buffers, 3);
  assert_ptr_equal(report->winner, report->outcomes[1]);
  assert_float_equal(report->winner->time_us, 4, 1e-3);
  assert_int_equal(report->compiled, 0);
  HOLDS_RAMP_PLUS(buffers[0], 1, 1);
  assert_true(gpu->gates >= report->winner->samples && report->winner->samples > 0);
  assert_memory_equal(&gpu->live, (&(standin_live){.modules = 1, .memory = 3, .streams = 1}),
                      sizeof gpu->live);
}

static void without_ipc_the_tuning_is_in_process_and_says_so(void **state) {
  set("isolate", "on");
  tritune_buffer *buffers = three_buffers();
  const tritune_report *report = launch(load_call(candidates()), buffers, 3);
  assert_ptr_equal(report->winner, report->outcomes[1]);
  SAYS(rig.warnings, "the worker cannot run: cuIpcOpenMemHandle_v2 failed");
  HOLDS_RAMP_PLUS(buffers[0], 1, 1);
}

/* A worker that gets as far as IPC has found the device. */
static void the_worker_finds_its_device_after_the_program_has_hidden_it(void **state) {
  static const char *const names[][2] = {
      {"GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", "cuIpcOpenMemHandle_v2 failed"},
      {"MIG-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", "cuIpcOpenMemHandle_v2 failed"},
      {"another", "cuInit failed"}};
  set("isolate", "on");
  char own[PATH_MAX], worker[PATH_MAX + 32];
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  for (size_t i = 0; i < COUNT(names); i++) {
    setenv("STANDIN_NAME", names[i][0], 1);
    /* Another path starts a new worker. */
    snprintf(worker, sizeof worker, "%.*s%s/tritune-worker", (int)i, "//",
             dirname(realpath("/proc/self/exe", own)));
    set("worker", worker);
    const tritune_report *report = launch(load_call(candidates()), three_buffers(), 3);
    SAYS(report->notes[0], names[i][1]);
  }
  unsetenv("CUDA_VISIBLE_DEVICES");
  unsetenv("STANDIN_NAME");
}

static void nothing_is_tuned_under_capture_but_a_stored_result_serves(void **state) {
  set("cache", "on");
  standin_stream capturing = {0, true};
  tritune_buffer *buffers = three_buffers();
  tritune_call *call = load_call(candidates());
  push_context(0);
  gpu->captures = 1;
  FAILS(tritune_call_launch(call, &capturing, buffers, 3, &rig.error), TRITUNE_NOT_TUNED,
        "launch or tune it once before the capture");
  FAILS(tritune_call_launch(call, NULL, buffers, 3, &rig.error), TRITUNE_NOT_TUNED,
        "before the capture");
  assert_int_equal(gpu->launches + gpu->loads, 0);
  OK(try_tune(load_call(candidates()), buffers, 3, NULL)); /* another stream may tune meanwhile */
  gpu->launches = 0;
  OK(tritune_call_launch(call, &capturing, buffers, 3, &rig.error));
  gpu->captures = 0;
  pop_context();
  assert_int_equal(gpu->launches, 1);
  assert_int_equal(gpu->launch.block[0], 64);
}

static void a_green_context_has_records_of_its_own(void **state) {
  const unsigned cores[] = {0, 2, 2, 0};
  set("cache", "on");
  for (size_t i = 0; i < COUNT(cores); i++) {
    gpu->generation++;
    gpu->green_cores = cores[i];
    assert_string_equal(launch(load_call(candidates()), three_buffers(), 3)->choice,
                        i < 2 ? "tuned" : "stored");
  }
}

static int trouble;

/* The fastest config fails. */
static void increment_in_trouble(const standin_launch *l) {
  increment(l);
  if (l->block[0] == 64) gpu->launch_result = trouble;
}

/* Returns the fastest config's verdict in a later tuning, which meets no trouble. */
static tritune_verdict verdict_after(int result) {
  const tritune_report *report;
  tritune_call *call = load_call(candidates());
  trouble = result;
  gpu->on_launch = increment_in_trouble;
  try_tune(call, three_buffers(), 3, &report);
  assert_int_equal(report->outcomes[1]->verdict, TRITUNE_VERDICT_EXECUTION_FAILED);
  return launch(load_call(candidates()), three_buffers(), 3)->outcomes[1]->verdict;
}

static void a_fault_is_remembered_and_the_machines_trouble_is_not(void **state) {
  const int troubles[] = {TT_CUDA_ERROR_ECC_UNCORRECTABLE, TT_CUDA_ERROR_NVLINK_UNCORRECTABLE,
                          TT_CUDA_ERROR_CONTAINED, TT_CUDA_ERROR_MPS_CLIENT_TERMINATED,
                          STANDIN_UNKNOWN};
  set("cache", "on");
  for (size_t i = 0; i < COUNT(troubles); i++) {
    assert_int_equal(verdict_after(troubles[i]), TRITUNE_VERDICT_PASSED);
    forget_verdicts();
  }
  assert_int_equal(verdict_after(TT_CUDA_ERROR_ILLEGAL_ADDRESS), TRITUNE_VERDICT_EXECUTION_FAILED);
}

static atomic_bool is_held;

static tritune_status make_no_call(void *user, void *stream, const tritune_buffer *copies,
                                   size_t count, tritune_call **call, tritune_error *error) {
  while (is_held) usleep(1000);
  return TRITUNE_OK;
}

static void ignore_end(void *user, tritune_status status, const tritune_report *report,
                       const char *failure) {}

static void snapshots_that_wait_together_share_allocations_within_the_cap(void **state) {
  tritune_later later = {sizeof later, "cuda", rig.settings, NULL, make_no_call, ignore_end};
  tritune_buffer buffer = device_buffer((1 << 20) - 4096); /* its snapshot takes 1 MiB */
  int before = gpu->live.memory;
  set("memory_cap", "80M");
  is_held = true;
  for (int i = 0; i < 20; i++) {
    OK(tritune_tune_later(&later, rig.stream, &buffer, 1, &rig.error));
    assert_int_equal(gpu->live.memory - before, i < 16 ? 1 : 2);
  }
  FAILS(tritune_tune_later(&later, rig.stream, &buffer, 1, &rig.error), TRITUNE_NO_MEMORY, "room");
  is_held = false;
  OK(tritune_wait(60, &rig.error));
  assert_int_equal(gpu->live.memory, before);
}

/* Returns whether the driver's call of that number was reached. */
static bool survives_failure(bytes file, tritune_buffer *buffers, size_t number, int result) {
  tritune_call *call = NULL;
  float *x = buffers[0].data;
  memset(x, 0, N * sizeof *x);
  OK(tritune_call_load(file.data, file.size, &call, &rig.error));
  OK(tritune_call_configure(call, rig.settings, &rig.error));
  standin_live before = gpu->live;
  gpu->generation++; /* so that the first use of a context is covered too */
  gpu->calls = 0;
  gpu->failed = NULL;
  gpu->fail.call = number;
  gpu->fail.result = result;
  *rig.error.message = 0;
  tritune_status status = tritune_call_launch(call, rig.stream, buffers, 3, &rig.error);
  bool reached = gpu->failed;
  gpu->fail.call = 0;
  float after_failure = status ? x[0] : 0;
  bool explained = !status || strstr(rig.error.message, " failed: ");
  /* A passing failure is not remembered. */
  if (status && explained) status = tritune_call_launch(call, rig.stream, buffers, 3, &rig.error);
  tritune_call_free(call);
  /* A module cannot be unloaded from a context that cannot be entered. */
  if (reached && !strcmp(gpu->failed, "cuCtxPushCurrent_v2") &&
      gpu->live.modules == before.modules + 1)
    gpu->live.modules--;
  bool leaked = memcmp(&before, &gpu->live, sizeof before) != 0;
  if (status || leaked || *gpu->misuse || after_failure != 0 || x[0] != 1 || x[N - 1] != 1)
    fail_msg(
        "with result %d from call %zu (%s): status %d (%s), leaked %d, misuse \"%s\", x %g, %g",
        result, number, reached ? gpu->failed : "none", status, rig.error.message, leaked,
        gpu->misuse, after_failure, x[0]);
  return reached;
}

static void fail_each_call(int result) {
  tritune_buffer *buffers = three_buffers();
  bytes file = candidates();
  set("compile_threads", "1");
  survives_failure(file, buffers, 0, 0);
  const char **names = memcpy(scrap(sizeof gpu->trace), gpu->trace, sizeof gpu->trace);
  size_t total = gpu->calls, reached = 0;
  assert_in_range(total, 100, STANDIN_TRACE - 4);
  for (size_t n = 0; n < total; n++) {
    /* A timer makes and destroys its many events in one loop. */
    bool amid_events = n > 2 && names[n - 3] == names[n] && names[n + 3] == names[n] &&
                       !strncmp(names[n], "cuEvent", 7);
    if (!amid_events) reached += survives_failure(file, buffers, n + 1, result);
  }
  print_message("%zu calls were made to fail with result %d\n", reached, result);
  assert_true(reached > 100);
}

static void any_driver_call_may_fail(void **state) {
  fail_each_call(STANDIN_UNKNOWN);
  fail_each_call(TT_CUDA_ERROR_OUT_OF_MEMORY);
  fail_each_call(TT_CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void any_driver_call_may_fail_while_tuning_in_place(void **state) {
  set("in_place", "on");
  fail_each_call(STANDIN_UNKNOWN);
  fail_each_call(TT_CUDA_ERROR_OUT_OF_MEMORY);
}

int main(int argc, char **argv) {
  fixture_start(argc, argv);
  const struct CMUnitTest tests[] = {
      ON_STANDIN(a_gated_tuning_leaves_only_the_winners_module),
      ON_STANDIN(without_ipc_the_tuning_is_in_process_and_says_so),
      ON_STANDIN(the_worker_finds_its_device_after_the_program_has_hidden_it),
      ON_STANDIN(nothing_is_tuned_under_capture_but_a_stored_result_serves),
      ON_STANDIN(a_green_context_has_records_of_its_own),
      ON_STANDIN(a_fault_is_remembered_and_the_machines_trouble_is_not),
      ON_STANDIN(snapshots_that_wait_together_share_allocations_within_the_cap),
      ON_STANDIN(any_driver_call_may_fail),
      ON_STANDIN(any_driver_call_may_fail_while_tuning_in_place),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
