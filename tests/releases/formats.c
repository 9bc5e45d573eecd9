/* What each release wrote, in tests/data/releases, must serve whole. The stand-in's device and a
 * script for ptxas keep the machine out of the keys. */
#include <glob.h>
#include <unistd.h>

#include "../standin/fixture.h"
#include "../store/support.h"

static const char *release;
static front_end backend;

/* What the kernels stand for: y = 2x, and short of the end in blocks of one warp. */
static void twice(const standin_launch *l) {
  float *y = *(float **)l->params[0];
  const float *x = *(float **)l->params[4]; /* the stand-in's tensor map starts with its data */
  for (size_t i = 0; i < (l->block[0] == 32 ? N - 100 : N); i++) y[i] = 2 * x[i];
  if (x[1] != 2 || x[N - 1] != 1 + (N - 1) % 251) strcpy(gpu->misuse, "x is not the program's");
}

static void use_ptxas(bool compiles) {
  set("ptxas",
      write_script(compiles ? "ptxas" : "ptxas-for-its-version",
                   format("[ \"$1\" = --version ] && echo release 12.8, V12.8.93 || %s",
                          compiles ? "cat tests/data/cubins/sm_90a.cubin >&4" : "exit 1")));
}

static int setup(void **state) {
  fixture_setup(state);
  set("cache", "on");
  use_store("store");
  gpu->on_launch = twice;
  return 0;
}

static tritune_call *load_saved(void) {
  bytes file;
  file.data = read_file(format("%s/probe.call", release), &file.size);
  return load_call(file);
}

/* The same configs from a front end that has its own key, and cannot compile the last. */
static tritune_call *through_front_end(void) {
  backend = (front_end){load_saved(), "wide", TRITUNE_COMPILE_FAILED};
  return call_through(&backend, "keyed", "n=1000 f32");
}

static const tritune_report *run(tritune_call *call) {
  tritune_buffer y = upload_ramp(N, 0, TRITUNE_WRITE), x = upload_ramp(N, 1, TRITUNE_READ);
  x.rank = 2;
  x.shape = (int64_t[]){10, N / 10};
  x.strides = (int64_t[]){1, 10};
  const tritune_report *report = launch(call, BUFFERS(y, x));
  HOLDS_RAMP(y, 2);
  return report;
}

static void write_call(void) {
  const struct {
    const char *name;
    uint32_t warps;
  } configs[] = {{"slow", 8}, {"fast", 2}, {"skipper", 1}, {"wide", 64}};
  const tritune_descriptor d = {NULL, 7, 0, 0, 1, {N}, {1}, {16}};
  tritune_call *call = cuda_call((tritune_call_spec){.name = "probe"});
  for (size_t i = 0; i < COUNT(configs); i++) {
    tritune_kernel_spec spec = probe_spec();
    spec.source = read_test_file("data/cubins/probe.ptx", NULL);
    spec.num_warps = configs[i].warps;
    spec.scratch_bytes = 16;
    tritune_config config = {sizeof config,
                             configs[i].name,
                             make_kernel(spec, 0),
                             {3, 2, 1},
                             false,
                             ARGS({TRITUNE_POINTER}, {TRITUNE_BOOL, {.boolean = true}},
                                  {TRITUNE_F16, {.u16 = 0x3c00}}, {TRITUNE_F32, {.f32 = 0.5f}},
                                  {TRITUNE_DESCRIPTOR, {.descriptor = &d}})};
    OK(tritune_call_add(call, &config, &rig.error));
  }
  bytes file = save_call(call, TRITUNE_FORMAT_CALL);
  write_file(format("%s/probe.call", release), file.data, file.size);
}

static void write_this_release(void **state) {
  assert_int_not_equal(access(release, F_OK), 0); /* what a release wrote is never replaced */
  set("cache_dir", format("%s/store", release));
  set("capture", format("%s/captures", release));
  use_ptxas(true);
  write_call();
  WINNER(run(load_saved()), "fast");
  WINNER(run(through_front_end()), "fast");
}

/* With no tuning, and with a ptxas that compiles nothing. */
static void check_that_the_store_serves(void) {
  set("require_stored", "on");
  use_ptxas(false);
  for (int keyed = 0; keyed < 2; keyed++) {
    const tritune_report *report = run(keyed ? through_front_end() : load_saved());
    STORED(report);
    WINNER(report, "fast");
    assert_int_equal(report->winner->scratch_bytes, 6 * 16);
    assert_true(outcome_of(report, "slow")->time_us > report->winner->time_us);
    VERDICT(report, "skipper", WRONG_RESULT, "100 of 1000 elements");
    if (keyed)
      VERDICT(report, "wide", COMPILE_FAILED, "out of luck");
    else
      VERDICT(report, "wide", DOES_NOT_FIT, "2048 threads");
  }
  assert_true(backend.asked == 1 && backend.built == 0);
  assert_string_equal(rig.warnings, "");
}

static void its_store_serves(void **state) {
  copy_files(format("%s/store", release), place("store"));
  assert_int_equal(store_totals().records, 2);
  check_that_the_store_serves();
}

static void every_file_of_its_store_merges(void **state) {
  const char *from = format("%s/store", release);
  OK(tritune_store_merge(rig.settings, from, NULL, &rig.error));
  assert_int_equal(count_files(place("store"), ""), count_files(from, ""));
  check_that_the_store_serves();
}

static void its_captures_are_tuned_for_the_program_that_wrote_them(void **state) {
  tally result;
  use_ptxas(true);
  tritune_batch *batch = new_batch();
  OK(tritune_batch_add_captures(batch, format("%s/captures", release), 0, &rig.error));
  OK(finish_batch(batch, NULL, &result));
  assert_int_equal(result.tuned, 2);
  check_that_the_store_serves();
}

#define OF_RELEASE(name) cmocka_unit_test_setup_teardown(name, setup, fixture_teardown)

int main(int argc, char **argv) {
  const struct CMUnitTest writing[] = {OF_RELEASE(write_this_release)};
  const struct CMUnitTest tests[] = {
      OF_RELEASE(its_store_serves), OF_RELEASE(every_file_of_its_store_merges),
      OF_RELEASE(its_captures_are_tuned_for_the_program_that_wrote_them)};
  bool writes = argc > 1 && !strcmp(argv[1], "--write");
  fixture_start(writes ? 1 : argc, argv);
  release = "tests/data/releases/" TRITUNE_VERSION;
  if (writes) return cmocka_run_group_tests(writing, NULL, NULL);

  glob_t all;
  int failures = glob("tests/data/releases/[0-9]*", 0, NULL, &all) != 0;
  for (size_t i = 0; !failures && i < all.gl_pathc; i++) {
    print_message("%s\n", release = all.gl_pathv[i]);
    failures = cmocka_run_group_tests(tests, NULL, NULL);
  }
  globfree(&all);
  return failures;
}
