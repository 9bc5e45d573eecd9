/* Running ptxas: scripts stand in for it, except where a test asks for the real one. */
#include <unistd.h>

#include "common.h"

/* It notes its arguments, runs `body`, and then writes a cubin of probe.ptx. */
static const char *fake_ptxas(const char *body) {
  static int serial;
  setenv("NOTES", rig.directory, 1);
  return write_script(format("ptxas%d", serial++),
                      format("[ \"$1\" = --version ] && echo release 1.0 && exit\n"
                             "echo \"$@\" >>\"$NOTES/runs\"\n%s\n"
                             "cat tests/data/cubins/sm_90a.cubin >/dev/fd/4",
                             body));
}

/* A line for each run since the last use. */
static const char *runs(void) {
  const char *path = format("%s/runs", rig.directory);
  const char *lines = access(path, F_OK) ? "" : read_file(path, NULL);
  unlink(path);
  return lines;
}

/* A config for each source. */
static tritune_call *probes(const char *const *sources, size_t count) {
  const tritune_descriptor d = {NULL, 0, 0, 0, 1, {64}, {1}, {16}};
  tritune_call *call = cuda_call((tritune_call_spec){0});
  for (size_t i = 0; i < count; i++) {
    tritune_kernel_spec spec = probe_spec();
    spec.source = sources[i];
    spec.compute_capability = 90;
    OK(try_add(call, make_kernel(spec, 0),
               ARGS({TRITUNE_POINTER}, {TRITUNE_BOOL}, {TRITUNE_F16}, {TRITUNE_F32},
                    {TRITUNE_DESCRIPTOR, {.descriptor = &d}})));
  }
  return call;
}
#define PROBES(...) probes((const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})))

static tritune_call *compiled;

static tritune_status compile(const tritune_call *call, const char *arch) {
  tritune_status status = tritune_call_compile(call, arch, &compiled, &rig.error);
  if (!status) keep_call(compiled);
  return status;
}

static const tritune_kernel_spec *result(size_t config) {
  return tritune_kernel_describe(tritune_call_config(compiled, config)->kernel);
}

static void check_flags(const char *arch, const char *extra, const char *debug,
                        const char *wanted) {
  setenv("JAX_TRITON_PTXAS_EXTRA_FLAGS", extra, 1);
  setenv("JAX_TRITON_PTXAS_DEVICE_DEBUG", debug, 1);
  compile(PROBES("ptx"), arch);
  clear_variables();
  assert_string_equal(runs(), format("%s -v /dev/fd/3 -o /dev/fd/4\n", wanted));
}

static void flags_come_from_the_target_and_the_variables(void **state) {
  set("cache", "off");
  set("ptxas", fake_ptxas(""));
  check_flags("sm_89", "", "", "-arch=sm_89");
  check_flags(NULL, "", "0", "-arch=sm_90a");
  check_flags("sm_100a", "  -O1   $(x);y ", "1", "-arch=sm_100a -O1 $(x);y --device-debug");
  check_flags(NULL, "-gx", "true", "-arch=sm_90a -gx --device-debug");
  check_flags(NULL, "-g", "true", "-arch=sm_90a -g");
  check_flags(NULL, "--device-debug", "1", "-arch=sm_90a --device-debug");
  set("ptxas_flags", "-g -O2");
  check_flags(NULL, "-O1", "1", "-arch=sm_90a -O1 -g -O2");
  const char *wrong[] = {"90", "sm_", "sm_9x", "sm_90a; x", "sm_99999999999999999999", ""};
  for (size_t i = 0; i < COUNT(wrong); i++)
    FAILS(compile(PROBES("ptx"), wrong[i]), TRITUNE_INVALID, "but must be like sm_90");
}

static void the_setting_comes_before_tritons_variable(void **state) {
  setenv("TRITON_PTXAS_PATH", fake_ptxas("echo by the variable; exit 1"), 1);
  FAILS(compile(PROBES("ptx"), NULL), TRITUNE_COMPILE_FAILED, "by the variable");
  setenv("TRITON_PTXAS_PATH", rig.directory, 1);
  FAILS(compile(PROBES("ptx"), NULL), TRITUNE_UNAVAILABLE,
        format("TRITON_PTXAS_PATH is %s, which is not a program", rig.directory));
  set("ptxas", fake_ptxas(""));
  OK(compile(PROBES("ptx"), NULL));
  clear_variables();
  set("ptxas", "none");
  FAILS(compile(PROBES("ptx"), NULL), TRITUNE_UNAVAILABLE, "compiling ahead of time needs ptxas");
}

static void an_image_is_made_once_for_its_source_and_flags(void **state) {
  const char *one_run = "-arch=sm_90a -v /dev/fd/3 -o /dev/fd/4\n";
  set("ptxas",
      fake_ptxas("echo '16 bytes stack frame, 24 bytes spill stores, 8 bytes spill loads'"));
  for (int stored = 0; stored < 2; stored++) {
    OK(compile(PROBES("equal", "equal", "equal"), NULL));
    assert_string_equal(runs(), stored ? "" : one_run);
    assert_true(result(2)->registers == 8 && result(2)->spill_bytes == 24);
    assert_same_bytes((bytes){(char *)result(2)->image, result(2)->image_size}, cubin("sm_90a"));
  }
  set("ptxas_flags", "-O1");
  OK(compile(compiled, NULL));
  assert_string_equal(runs(), "");
  OK(compile(PROBES("equal"), NULL));
  SAYS(runs(), "-O1");
}

static void a_compiler_is_asked_its_version_once_until_it_changes(void **state) {
  set("cache", "off");
  setenv("NOTES", rig.directory, 1);
  for (int edition = 0; edition < 2; edition++) {
    set("ptxas",
        write_script("ptxas", format("[ $1 = --version ] && echo asked >>\"$NOTES/runs\"%s",
                                     edition ? " # changed" : "")));
    for (int i = 0; i < 3; i++)
      FAILS(compile(PROBES("ptx"), NULL), TRITUNE_COMPILE_FAILED, "exited with status 1");
    assert_string_equal(runs(), "asked\n");
  }
}

static void candidates_compile_at_the_same_time(void **state) {
  set("cache", "off");
  set("compile_threads", "3");
  set("compile_timeout", "20");
  set("ptxas", fake_ptxas("until [ $(wc -l <\"$NOTES/runs\") = 3 ]; do sleep 0.01; done"));
  OK(compile(PROBES("a", "b", "c"), NULL));
  assert_true(result(0)->image && result(1)->image && result(2)->image);
}

static void a_failure_costs_only_its_candidate(void **state) {
  set("cache", "off");
  set("ptxas", fake_ptxas("ulimit -c 0; . /dev/fd/3"));
  OK(compile(PROBES("echo 'ptxas /dev/fd/3, line 7; error : no'; exit 255", "kill -SEGV $$", "exit",
                    "head -c 99 tests/data/cubins/sm_90a.cubin >/dev/fd/4; exit", "true"),
             NULL));
  assert_true(!result(0)->image && !result(3)->image && result(4)->image);
  assert_int_equal(rig.warning_count, 4);
  SAYS(rig.warnings, "kernel probe: ptxas exited with status 255: line 7; error : no");
  SAYS(rig.warnings, "ptxas was killed by SIGSEGV");
  SAYS(rig.warnings, "ptxas wrote nothing");
  SAYS(rig.warnings, "ELF of 99 bytes, is cut short");
  FAILS(compile(PROBES("echo No space left on device; exit 1"), NULL), TRITUNE_SYSTEM, "No space");
}

static bool cancel(void *user, const tritune_progress *progress) {
  return false;
}

static void a_compiler_that_hangs_is_stopped(void **state) {
  set("ptxas", fake_ptxas("sleep 1000"));
  set("compile_timeout", "50ms");
  FAILS(compile(PROBES("hangs"), NULL), TRITUNE_TIMED_OUT,
        "ptxas ran past the compile_timeout of 0.05 s");
  set("compile_timeout", "0");
  tritune_settings_set_progress(rig.settings, cancel, NULL);
  FAILS(compile(PROBES("hangs"), NULL), TRITUNE_CANCELLED, "cancelled");
}

static void the_real_ptxas_compiles_reports_spills_and_refuses(void **state) {
  need_ptxas();
  const tritune_call *call = load_call(real_call("matmul_cluster"));
  OK(compile(call, NULL));
  assert_true(result(0)->registers > 32 && !result(0)->spill_bytes);
  bytes ahead = save_call(compiled, TRITUNE_FORMAT_STATE);
  assert_same_bytes(save_call(load_call(ahead), TRITUNE_FORMAT_STATE), ahead);
  FAILS(compile(call, "sm_80"), TRITUNE_COMPILE_FAILED, "kernel matmul: ptxas exited");

  const char *loads = "", *stores = "";
  for (int i = 0; i < 64; i++) {
    loads = format("%sld.volatile.global.b32 %%r%d, [%%a+%d];\n", loads, i, 4 * i);
    stores = format("%sst.volatile.global.b32 [%%a], %%r%d;\n", stores, i);
  }
  const char *bodies[] = {
      format(".reg .b32 %%r<64>; .reg .b64 %%a; ld.param.u64 %%a, [p];\n%s%s", loads, stores),
      "frobnicate;"};
  set("ptxas_flags", "-maxrregcount=32");
  tritune_call *two = cuda_call((tritune_call_spec){0});
  for (size_t i = 0; i < 2; i++)
    OK(try_add(two, make_kernel(SPEC(.source = ptx_of(".param .u64 p", bodies[i])), 0), NULL, 0));
  OK(compile(two, "sm_80"));
  assert_true(result(0)->registers == 32 && result(0)->spill_bytes >= 4 * (64 - 32));
  SAYS(rig.warnings, "line 6");
  SAYS(rig.warnings, "frobnicate");
}

int main(int argc, char **argv) {
  clear_variables();
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(flags_come_from_the_target_and_the_variables),
      TEST(the_setting_comes_before_tritons_variable),
      TEST(an_image_is_made_once_for_its_source_and_flags),
      TEST(a_compiler_is_asked_its_version_once_until_it_changes),
      TEST(candidates_compile_at_the_same_time),
      TEST(a_failure_costs_only_its_candidate),
      TEST(a_compiler_that_hangs_is_stopped),
      TEST(the_real_ptxas_compiles_reports_spills_and_refuses),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
