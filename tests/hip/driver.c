/* The hip driver's plumbing, through the forwarding libamdhip64 on the stand-in libcuda. */
#include <dlfcn.h>

#include "driver/hip.h"
#include "hsaco.h"
#include "standin.h"
#include "trial/tolerance.h"

enum { N = 300 };
static standin_state *gpu;
static tt_context *context;
static standin_live at_rest;

static int setup(void **state) {
  *gpu = (standin_state){.capability = 90, .max_threads = 1024, .live = gpu->live};
  at_rest = gpu->live;
  rig_setup(state);
  set("isolate", "off");
  set("cache", "off");
  return 0;
}

static int teardown(void **state) {
  gpu->fail.call = 0;
  int failed = rig_teardown(state);
  if (*gpu->misuse) print_error("misuse: %s\n", gpu->misuse);
  return failed || *gpu->misuse || memcmp(&at_rest, &gpu->live, sizeof at_rest) != 0;
}

static void the_device_describes_itself(void **state) {
  const tritune_device_info *info = tritune_device_describe(rig.device);
  assert_string_equal(info->arch, "gfx942");
  assert_string_equal(info->features, "sramecc+:xnack-");
  assert_int_equal(info->warp_size, 64);
  SAYS(context->library, "/forward/libamdhip64.so.7");
  tt_context *partition = NULL;
  OK(tt_hip_driver.open(1, &partition, &rig.error));
  assert_string_not_equal(partition->identity, context->identity);
}

static tritune_status launch_add(tritune_kernel_spec spec, void *stream, uint32_t programs) {
  const tritune_launcher *launcher;
  TT_TRY(tritune_kernel_bind(kernel_of(spec), rig.settings, stream, &launcher, &rig.error));
  return tritune_launcher_launch(
      launcher, stream, (uint32_t[]){programs, 2, 1},
      ARGS({TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32}), &rig.error);
}

static void a_launch_has_amds_block_and_limits(void **state) {
  tritune_kernel_spec spec = with_hsaco("add_gfx942", SPEC(ADD_PARAMS, .shared_bytes = 512));
  OK(launch_add(spec, rig.stream, (1 << 24) - 1));
  assert_int_equal(gpu->launch.block[0], 256);
  assert_int_equal(gpu->launch.shared_bytes, 512);
  assert_false(gpu->launch.cooperative);
  FAILS(launch_add(spec, rig.stream, 1 << 24), TRITUNE_DOES_NOT_FIT,
        "needs 16777216 blocks on grid axis 0; the limit is 16777215");
  spec.options = TRITUNE_COOPERATIVE;
  OK(launch_add(spec, NULL, 3));
  assert_true(gpu->launch.cooperative);
  FAILS(launch_add(with_hsaco("add_gfx1100", SPEC(ADD_PARAMS)), rig.stream, 1),
        TRITUNE_DOES_NOT_FIT, "holds an hsaco for gfx1100, but the target is gfx942");
}

static void the_stream_selects_the_device_and_the_threads_own_stays(void **state) {
  tritune_device *second = NULL;
  int current = -1;
  OK(tritune_device_open("hip", 1, &second, &rig.error));
  OK(launch_add(with_hsaco("add_gfx942", SPEC(ADD_PARAMS)), tritune_device_stream(second), 1));
  tritune_device_free(second);
  assert_int_equal(gpu->launch.function.device, 1);
  assert_int_equal(tt_hip.hipGetDevice(&current) + current, 0);
}

static void our_errors_are_not_left_for_the_program_to_find(void **state) {
  assert_false(tt_hip_driver.is_pointer(12345));
  assert_int_equal(tt_hip.hipGetLastError(), 0);
  assert_true(tt_hip_driver.is_pointer((uintptr_t)upload_ramp(N, 1, 0).data));
}

/* c += a + b on every second element; the config of 2 warps leaves out the last. */
static void add_into(const standin_launch *l) {
  float *a = *(float **)l->params[0], *b = *(float **)l->params[1], *c = *(float **)l->params[2];
  for (size_t i = 0; i < N - (l->block[0] == 128); i++) c[2 * i] += a[i] + b[i];
}

static bytes candidates(void) {
  tritune_call *call = new_call("add");
  for (uint32_t warps = 2; warps <= 8; warps *= 2) {
    tritune_config config = {
        sizeof config,
        format("%u", warps),
        kernel_of(
            with_hsaco("add_gfx942", SPEC(ADD_PARAMS, .num_warps = warps, .scratch_bytes = 16))),
        {1, 1, 1},
        false,
        ARGS({TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32})};
    OK(tritune_call_add(call, &config, &rig.error));
  }
  gpu->on_launch = add_into;
  return save_call(call, TRITUNE_FORMAT_CALL);
}

static tritune_status try_tuning(bytes file, const tritune_buffer *buffers) {
  tritune_call *call = NULL;
  OK(tritune_call_load(file.data, file.size, &call, &rig.error));
  OK(tritune_call_configure(call, rig.settings, &rig.error));
  tritune_status status = tritune_call_launch(call, rig.stream, buffers, 3, &rig.error);
  tritune_call_free(call);
  return status;
}

static tritune_buffer *add_buffers(void) {
  static const int64_t shape = N, stride = 2;
  tritune_buffer *buffers = scrap(3 * sizeof *buffers);
  for (int i = 0; i < 3; i++) buffers[i] = upload_ramp(2 * (size_t)N, i < 2 ? 1 : 0, 0);
  buffers[2].rank = 1, buffers[2].shape = &shape, buffers[2].strides = &stride;
  return buffers;
}

static void check_added(const tritune_buffer *buffers, float times) {
  const float *a = buffers[0].data, *c = buffers[2].data;
  for (size_t i = 0; i < N; i++) assert_true(c[2 * i] == times * 2 * a[i] && c[2 * i + 1] == 0);
}

static void a_tuning_checks_times_and_restores(void **state) {
  for (int in_place = 0; in_place < 2; in_place++) {
    set("in_place", in_place ? "on" : "off");
    tritune_buffer *buffers = add_buffers();
    const tritune_report *report = launch(load_call(candidates()), buffers, 3);
    VERDICT(report, "2", WRONG_RESULT, "buffer 2 at [299]");
    WINNER(report, "4");
    assert_true(gpu->gates >= report->winner->samples && report->winner->samples > 0);
    check_added(buffers, 1);
  }
}

/* The forwarder's own pushing and popping, and the timer's many events, are left out. */
static void a_failing_call_gives_an_error_or_the_right_result(void **state) {
  tritune_buffer *buffers = add_buffers();
  bytes file = candidates();
  set("compile_threads", "1");
  gpu->calls = 0;
  OK(try_tuning(file, buffers));
  const char **names = memcpy(scrap(sizeof gpu->trace), gpu->trace, sizeof gpu->trace);
  size_t total = TT_MIN(gpu->calls, STANDIN_TRACE), errors = 0;
  for (size_t call = 0; call < total; call++) {
    bool repeats = call >= 9 && names[call - 3] == names[call] && names[call - 9] == names[call];
    if (repeats || !strncmp(names[call], "cuCtxP", 6)) continue;
    memset(buffers[2].data, 0, buffers[2].bytes);
    gpu->calls = 0;
    gpu->fail.call = call + 1, gpu->fail.result = STANDIN_UNKNOWN;
    tritune_status status = try_tuning(file, buffers);
    gpu->fail.call = 0;
    errors += status != TRITUNE_OK;
    check_added(buffers, status ? 0 : 1);
  }
  assert_in_range(errors, 50, total);
}

static tt_scan_job random_job(bool large, size_t *extent) {
  static const tritune_type types[] = {TRITUNE_U8, TRITUNE_F16, TRITUNE_F32, TRITUNE_F64};
  tt_scan_job job = {.count = 1,
                     .poison = UINT64_MAX,
                     .seed = 5,
                     .tolerance = 0.01,
                     .op = random_below(TT_SCAN_DISTURB + 1),
                     .rank = random_below(4)};
  bool needs_floats = job.op == TT_SCAN_DISTURB || job.op == TT_SCAN_RANDOM;
  job.format = tt_format_of(types[large ? 3 : needs_floats ? 2 : random_below(4)]);
  *extent = job.format.width;
  for (uint32_t axis = TT_MAX(job.rank, 1); axis--;) {
    job.shape[axis] = 1 + random_below(40);
    if (large && !axis) job.shape[axis] = (int64_t)(300000 / job.count + 1); /* over one batch */
    job.strides[axis] = (int64_t)(*extent + (job.rank ? random_below(2) * job.format.width : 0));
    *extent = (size_t)(job.strides[axis] * job.shape[axis]);
    job.count *= (uint64_t)job.shape[axis];
  }
  *extent = TT_MAX(*extent, TT_SCAN_SAMPLES * sizeof(uint64_t));
  return job;
}

static void a_scan_through_the_host_equals_one_in_place(void **state) {
  for (int round = 0; round < 300; round++) {
    size_t extent;
    tt_scan_job job = random_job(round % 10 == 0, &extent);
    char *memory = malloc(4 * extent), *a = memory, *direct_a = a + extent, *b = direct_a + extent;
    for (size_t i = 0; i < extent; i++) b[i] = b[extent + i] = a[i] = (char)(i * 37 % 61);
    for (int change = 0; change < 3; change++)
      memset(a + random_below((uint32_t)extent / 8) * 8ul, 0xff, 8);
    memcpy(direct_a, a, extent);
    tt_scan_result staged = {0}, direct = {0};
    job.a = a;
    job.b = job.op == TT_SCAN_PATTERN ? NULL : b;
    job.start = job.op == TT_SCAN_COMPARE && round % 2 ? b + extent : NULL;
    job.result = job.op <= TT_SCAN_COMPARE ? &staged : NULL;
    OK(tt_hip_driver.scan(context, &job, rig.stream, &rig.error));
    job.a = direct_a;
    for (uint64_t run = 0; run < tt_scan_runs(&job); run++) tt_scan_run(&job, run, &direct);
    bool same = !memcmp(a, direct_a, extent) && !memcmp(&staged, &direct, sizeof direct);
    free(memory);
    if (!same) fail_msg("round %d: operation %u, rank %u", round, job.op, job.rank);
  }
}

int main(int argc, char **argv) {
  clear_variables();
  setenv("FORWARD_WARP_SIZE", "64", 1);
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library || !(gpu = dlsym(library, "standin")))
    return fputs("this test needs LD_LIBRARY_PATH=BUILD/forward:BUILD/standin\n", stderr), 1;
  rig_start(argc > 1 ? 3 : 2, (char *[]){argv[0], "hip", argv[1]});
  /* The first scan takes host memory for good. */
  if (tt_hip_driver.open(0, &context, NULL) ||
      tt_hip_scan(context, &(tt_scan_job){.format = {1}}, NULL, NULL))
    return 1;
#define ON_HIP(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
  const struct CMUnitTest tests[] = {
      ON_HIP(the_device_describes_itself),
      ON_HIP(a_launch_has_amds_block_and_limits),
      ON_HIP(the_stream_selects_the_device_and_the_threads_own_stays),
      ON_HIP(our_errors_are_not_left_for_the_program_to_find),
      ON_HIP(a_tuning_checks_times_and_restores),
      ON_HIP(a_failing_call_gives_an_error_or_the_right_result),
      ON_HIP(a_scan_through_the_host_equals_one_in_place)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
