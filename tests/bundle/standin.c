/* What a bundle asks of the CUDA driver, as the stand-in records it. */
#include <glob.h>

#include "../standin/counted.h"
#include "../standin/fixture.h"
#include "support.h"

static int setup(void **state) {
  fixture_setup(state);
  return setenv("TRITUNE_PTXAS", "none", 1) || setenv("TRITUNE_CACHE", "off", 1);
}

static int teardown(void **state) {
  free_bundles();
  return fixture_teardown(state);
}

/* The first parameters of the last launch, which must have 8 bytes or more each. */
static int64_t got[3];

static void read_params(const standin_launch *l) {
  for (size_t i = 0; i < COUNT(got); i++) memcpy(&got[i], l->params[i], sizeof *got);
}

static tritune_bundle *bound_with(tritune_row row) {
  tritune_bundle *bundle = new_bundle();
  OK(try_row(bundle, row));
  OK(tritune_bundle_bind(bundle, rig.stream, &rig.error));
  gpu->on_launch = read_params;
  return bundle;
}

static tritune_kernel *taking(tritune_type type) {
  return make_kernel(SPEC(PARAMS({type})), 2);
}

static void expressions_follow_pythons_rules(void **state) {
  const struct {
    const char *text;
    int64_t at_minus_seven;
  } cases[] = {{"n", -7},
               {"2 + 3 * n - 1 - 1", -21},
               {"(2 + 3) * -n", 35},
               {"n // 2", -4},
               {"n % 4", 1},
               {"100 // 7 // 2 * 3 % 8", 5},
               {"cdiv(n, 2)", -3},
               {"min(n, 3) * max (n, 3)", -21},
               {"-9223372036854775808", INT64_MIN}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    tritune_bundle *bundle = bound_with(ROW(.kernel = taking(TRITUNE_I64), .args = cases[i].text));
    OK(launch_k(bundle, NULL, NULL, -7, NULL));
    assert_int_equal(got[0], cases[i].at_minus_seven);
  }
}

static void each_guard_admits_what_it_says(void **state) {
  const char *cases[][2] = {{"n < 2", "yynnn"},
                            {"n <= 2", "yyynn"},
                            {"n > 2", "nnnyy"},
                            {"n >= 2", "nnyyy"},
                            {"n == 1", "nynnn"},
                            {"n != 1", "ynyyy"},
                            {"2 <= n", "nnyyy"},
                            {"1 <= n + 1 <= 3", "yyynn"},
                            {"n * n > 2 * n", "nnnyy"},
                            {"4 % n != 0", "nnnyn"},
                            {"n > 0, n % 2 == 0", "nnyny"},
                            {"", "yyyyy"},
                            {"3 <= n <= 1", "nnnnn"},
                            {"n % 4 != 0", "nyyyn"},
                            {"n > 9223372036854775807", "nnnnn"},
                            {"n % 3 == 1", "nynny"},
                            {"n % 1 == 0", "yyyyy"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    tritune_bundle *bundle =
        bound_with(ROW(.guards = cases[i][0], .kernel = taking(TRITUNE_POINTER), .args = "x"));
    for (int32_t n = 0; n < 5; n++)
      assert_int_equal(launch_k(bundle, NULL, NULL, n, NULL),
                       cases[i][1][n] == 'y' ? TRITUNE_OK : TRITUNE_NOT_FOUND);
  }
}

static void a_refused_launch_names_its_cause_and_calls_no_driver(void **state) {
  tritune_bundle *bundle = new_bundle();
  tritune_kernel *image = make_kernel(
      SPEC(PARAMS({TRITUNE_POINTER, .divisibility = 16}, {TRITUNE_I8}), .scratch_bytes = 100), 2);
  const char *guards[] = {"0 <= n <= 9", "20 <= n <= 70000, n % 2 == 0"};
  for (size_t i = 0; i < COUNT(guards); i++)
    OK(try_row(bundle, ROW(.guards = guards[i], .grid = "1, n - 1", .kernel = image,
                           .args = "zeroed(x, n - 2), n % 1000", .max_programs = 69999)));
  char *x = device_buffer(1024).data;
  FAILS(launch_k(bundle, x, x, 5, NULL), TRITUNE_INVALID, "call tritune_bundle_bind");
  OK(tritune_bundle_bind(bundle, rig.stream, &rig.error));
  calls_made();
  FAILS(launch_k(bundle, x, x, 12, NULL), TRITUNE_NOT_FOUND,
        "k: no row takes these arguments: the nearest needs 0 <= n <= 9, but n is 12");
  FAILS(launch_k(bundle, x, x, 21, NULL), TRITUNE_NOT_FOUND, "needs n % 2 == 0, but n is 21");
  FAILS(launch_k(bundle, x, x, 80000, NULL), TRITUNE_NOT_FOUND, "needs 20 <= n <= 70000, but");
  FAILS(launch_k(bundle, x, x, 0, NULL), TRITUNE_INVALID, "the grid (1, n - 1) is out of range");
  FAILS(launch_k(bundle, x, x, 1, NULL), TRITUNE_INVALID, "for argument 0 is out of range");
  FAILS(launch_k(bundle, x, x, 128, NULL), TRITUNE_INVALID, "for argument 1 is out of range");
  FAILS(launch_k(bundle, x, x, 70000, NULL), TRITUNE_DOES_NOT_FIT, "blocks on grid axis 1");
  FAILS(launch_k(bundle, x + 4, x, 5, NULL), TRITUNE_INVALID, "is not aligned to 16 bytes");
  FAILS(launch_k(bundle, x, x, 5, &(tritune_workspace){x, 399}), TRITUNE_INVALID,
        "needs a workspace of 400 bytes, and is given 399");
  FAILS(launch_k(bundle, x, x, 5, &(tritune_workspace){x + 16, 400}), TRITUNE_INVALID,
        "is not aligned to 256 bytes");
  FAILS(tritune_bundle_launch(bundle, "j", NULL, NULL, NULL, 0, &rig.error), TRITUNE_NOT_FOUND,
        "no kernel \"j\"; it has k");
  FAILS(tritune_bundle_launch(bundle, "k", NULL, NULL, NULL, 0, &rig.error), TRITUNE_INVALID,
        "takes 3 arguments, but 0 are given");
  FAILS(tritune_bundle_launch(bundle, "k", NULL, NULL,
                              ARGS({TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I64}),
                              &rig.error),
        TRITUNE_INVALID, "argument 2 (n) is i64, but the kernel takes i32");
  FAILS(try_row(bundle, ROW(.kernel = image)), TRITUNE_INVALID, "the bundle is bound");
  assert_string_equal(calls_made(), "");
}

static void a_launch_is_one_driver_call_with_no_lock_or_allocation(void **state) {
  tritune_bundle *bundle = bound_with(ROW(.guards = "n > 0", .grid = "cdiv(n, 64), 3",
                                          .kernel = taking(TRITUNE_POINTER), .args = "y"));
  push_context(0);
  calls_made();
  size_t before = allocations_and_locks;
  tritune_status status = launch_k(bundle, NULL, got, 65, NULL);
  assert_int_equal(allocations_and_locks, before);
  OK(status);
  assert_string_equal(calls_made(), "cuLaunchKernel");
  pop_context();
  HOLDS(gpu->launch.grid, 2, 3, 1);
  assert_int_equal(got[0], (intptr_t)got);
}

static void a_copied_argument_must_have_the_images_divisibility(void **state) {
  tritune_kernel *of_16 = make_kernel(SPEC(PARAMS({TRITUNE_I32, .divisibility = 16})), 2);
  const char *too_weak[] = {"n == 8", "n % 8 == 0", "0 <= n <= 16", "x == 0"};
  for (size_t i = 0; i < COUNT(too_weak); i++)
    FAILS(launch_k(bound_with(ROW(.guards = too_weak[i], .kernel = of_16, .args = "n")), NULL, NULL,
                   8, NULL),
          TRITUNE_INVALID, "compiled for a multiple of 16");
  for (int32_t divisor = 15; divisor <= 16; divisor++) {
    tritune_kernel *image = make_kernel(SPEC(PARAMS({TRITUNE_I32, .divisibility = divisor})), 2);
    tritune_bundle *bundle = bound_with(ROW(.kernel = image, .args = "n"));
    for (int32_t n = -40; n <= 40; n++)
      assert_int_equal(launch_k(bundle, NULL, NULL, n, NULL),
                       n % divisor ? TRITUNE_INVALID : TRITUNE_OK);
  }
}

static void with_a_workspace_a_captured_launch_allocates_nothing(void **state) {
  tritune_kernel *image = make_kernel(
      SPEC(PARAMS({TRITUNE_POINTER}), .num_ctas = 2, .scratch_bytes = 100, .scratch_align = 1024),
      2);
  tritune_bundle *bundle =
      bound_with(ROW(.grid = "n", .kernel = image, .args = "zeroed(x, 8 * n)", .max_programs = 10));
  size_t size = tritune_bundle_workspace_bytes(bundle);
  assert_int_equal(size, 10 * 2 * 100 + 1024);
  char *x = device_buffer(80).data, *memory = device_buffer(size).data;
  standin_stream *stream = rig.stream;
  gpu->captures = stream->capturing = true;
  calls_made();
  tritune_status status = launch_k(bundle, x, NULL, 10, &(tritune_workspace){memory, size});
  gpu->captures = stream->capturing = false;
  OK(status);
  assert_null(strstr(calls_made(), "Alloc"));
  assert_true(gpu->fill.data == x && gpu->fill.size == 80 && gpu->fill.stream == stream);
  assert_int_equal(got[1] % 1024, 0);
  assert_in_range(got[1], (uintptr_t)memory, (uintptr_t)memory + 1024);
  OK(launch_k(bundle, x, NULL, 10, NULL));
  SAYS(calls_made(), "cuMemAllocFromPoolAsync");
}

/* The cubin of tests/data/cubins, with a descriptor and every other kind of argument. */
static void add_probe(tritune_bundle *bundle, const char *arch, const char *device,
                      const char *grid) {
  static const tritune_descriptor layout = {NULL, 7, 1, 1, 2, {1, 1}, {1, 1}, {4, 8}};
  tritune_kernel_spec spec = probe_spec();
  tritune_param *params =
      memcpy(scrap(8 * sizeof *params), spec.params, spec.param_count * sizeof *params);
  params[4].layout = &layout;
  spec.params = params;
  spec.image = cubin(arch).data;
  spec.image_size = cubin(arch).size;
  OK(try_row(bundle,
             ROW(SIGNATURE({"x", TRITUNE_POINTER, TRITUNE_F32, TRITUNE_READ},
                           {"y", TRITUNE_POINTER, TRITUNE_F32}, {"n", TRITUNE_I32},
                           {"half", TRITUNE_F16}, {"by", TRITUNE_F32}),
                 .guards = "1 <= n <= 512, n % 2 == 0", .grid = grid, .device = device,
                 .kernel = make_kernel(spec, 0),
                 .args = "zeroed(y, 4 * n), min(n, 1), half, by, descriptor(x, n, 8, 16, 1)")));
}

static tritune_status launch_probe(const tritune_bundle *bundle, void *stream, char *x) {
  return tritune_bundle_launch(bundle, "k", stream, NULL,
                               ARGS({TRITUNE_POINTER, {.pointer = x}},
                                    {TRITUNE_POINTER, {.pointer = x + 512}},
                                    {TRITUNE_I32, {.i32 = 100}}, {TRITUNE_F16}, {TRITUNE_F32}),
                               &rig.error);
}

static bytes probe_for_each_device(void) {
  tritune_bundle *bundle = new_bundle();
  add_probe(bundle, "sm_80", "", "80");
  add_probe(bundle, "sm_90a", "another model", "91");
  add_probe(bundle, "sm_90a", tritune_device_describe(rig.device)->name, "cdiv(n, 64), 45");
  return save_bundle(bundle);
}

static void check_probe(bytes file) {
  tritune_bundle *bundle = load_bundle(file);
  char *x = device_buffer(1024).data;
  OK(tritune_bundle_bind(bundle, rig.stream, &rig.error));
  OK(launch_probe(bundle, rig.stream, x));
  HOLDS(gpu->launch.grid, 2, 45, 1);
  assert_true(gpu->fill.data == x + 512 && gpu->fill.size == 400);
  assert_true(gpu->map.data == x && gpu->map.element == 7 && gpu->map.swizzle == 1);
  assert_int_equal(gpu->map.fill, 1);
  HOLDS(gpu->map.shape, 8, 100);
  HOLDS(gpu->map.strides, 64);
  HOLDS(gpu->map.block, 8, 4);
}

static void a_device_takes_the_rows_of_its_model_or_else_of_the_nearest_target(void **state) {
  bytes file = probe_for_each_device();
  check_probe(file);
  assert_int_equal(gpu->loads, 1);
  standin_stream other = {.device = 1};
  tritune_bundle *bundle = load_bundle(file);
  gpu->capability = 86;
  OK(tritune_bundle_bind(bundle, &other, &rig.error));
  OK(tritune_bundle_bind(bundle, &other, &rig.error));
  FAILS(tritune_bundle_bind(bundle, rig.stream, &rig.error), TRITUNE_INVALID, "another context");
  push_context(1);
  void *x = NULL;
  assert_int_equal(CUDA(cuMemAlloc_v2, &x, (size_t)1024), 0);
  OK(launch_probe(bundle, &other, x));
  assert_int_equal(CUDA(cuMemFree_v2, x), 0);
  pop_context();
  HOLDS(gpu->launch.grid, 80, 1, 1);

  tritune_bundle *newer = new_bundle();
  add_probe(newer, "sm_90a", "", "1");
  add_probe(newer, "sm_100a", "", "1");
  FAILS(tritune_bundle_bind(newer, &other, &rig.error), TRITUNE_DOES_NOT_FIT,
        "cannot bind k: it has no image for sm_86, only for sm_90, sm_100");
}

static void the_bundle_of_each_format_version_launches(void **state) {
  glob_t all;
  assert_int_equal(glob("tests/data/releases/bundles/*.bundle", 0, NULL, &all), 0);
  for (size_t i = 0; i < all.gl_pathc; i++) {
    bytes file;
    file.data = read_file(all.gl_pathv[i], &file.size);
    check_probe(file);
  }
  globfree(&all);
}

static void write_this_version(void **state) {
  bytes file = probe_for_each_device();
  FILE *to = fopen("probe.bundle", "wx");
  assert_true(to && fwrite(file.data, file.size, 1, to) && !fclose(to));
}

#define OF_BUNDLES(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(int argc, char **argv) {
  const struct CMUnitTest writing[] = {OF_BUNDLES(write_this_version)};
  const struct CMUnitTest tests[] = {
      OF_BUNDLES(expressions_follow_pythons_rules),
      OF_BUNDLES(each_guard_admits_what_it_says),
      OF_BUNDLES(a_refused_launch_names_its_cause_and_calls_no_driver),
      OF_BUNDLES(a_launch_is_one_driver_call_with_no_lock_or_allocation),
      OF_BUNDLES(a_copied_argument_must_have_the_images_divisibility),
      OF_BUNDLES(with_a_workspace_a_captured_launch_allocates_nothing),
      OF_BUNDLES(a_device_takes_the_rows_of_its_model_or_else_of_the_nearest_target),
      OF_BUNDLES(the_bundle_of_each_format_version_launches)};
  bool writes = argc > 1 && !strcmp(argv[1], "--write");
  fixture_start(writes ? 1 : argc, argv);
  return writes ? cmocka_run_group_tests(writing, NULL, NULL)
                : cmocka_run_group_tests(tests, NULL, NULL);
}
