/* What a bundle takes and refuses, from a caller and from a file. It needs no device. */
#include "support.h"

static int teardown(void **state) {
  free_bundles();
  return rig_teardown(state);
}

static tritune_kernel *image_with(uint32_t warps) {
  return make_kernel(SPEC(PARAMS({TRITUNE_POINTER}, {TRITUNE_I32}), .num_warps = warps), 2);
}

static size_t row_count(const tritune_bundle *bundle) {
  size_t count = 0;
  while (tritune_bundle_row(bundle, count)) count++;
  return count;
}

static void rows_are_kept_by_kernel_and_equal_images_once(void **state) {
  tritune_bundle *made = new_bundle();
  const char *names[] = {"b", "c", "a", "b"};
  for (uint32_t i = 0; i < COUNT(names); i++)
    OK(try_row(made, ROW(.name = names[i], .guards = format("n == %u", i), .args = "x, n",
                         .kernel = image_with(1 + i % 2), .device = "one", .description = "é")));
  bytes file = save_bundle(made);
  tritune_bundle *bundle = load_bundle(file);
  const char *wanted[] = {"a n == 2", "b n == 0", "b n == 3", "c n == 1"};
  const tritune_row *rows[COUNT(wanted)];
  for (size_t i = 0; i < COUNT(wanted); i++) {
    rows[i] = tritune_bundle_row(bundle, i);
    assert_string_equal(format("%s %s", rows[i]->name, rows[i]->guards), wanted[i]);
    assert_string_equal(format("%s %s", rows[i]->device, rows[i]->description), "one é");
  }
  assert_true(rows[0]->kernel == rows[1]->kernel && rows[2]->kernel == rows[3]->kernel);
  assert_ptr_not_equal(rows[0]->kernel, rows[2]->kernel);
  for (size_t i = 0; i < COUNT(rows); i++) OK(tritune_bundle_add(made, rows[i], &rig.error));
  assert_same_bytes(save_bundle(made), file);
}

static void a_pointers_access_is_that_of_all_rows(void **state) {
  tritune_bundle *bundle = new_bundle();
  const tritune_access given[] = {TRITUNE_READ, TRITUNE_WRITE, TRITUNE_ACCESS_UNKNOWN,
                                  TRITUNE_READ};
  const tritune_access wanted[] = {TRITUNE_READ, TRITUNE_READ_WRITE, TRITUNE_ACCESS_UNKNOWN,
                                   TRITUNE_ACCESS_UNKNOWN};
  for (size_t i = 0; i < COUNT(given); i++) {
    OK(try_row(bundle, ROW(SIGNATURE({"x", TRITUNE_POINTER, TRITUNE_F32, given[i]}),
                           .device = format("%zu", i), .kernel = image_with(1), .args = "x, 1")));
    assert_int_equal(tritune_bundle_row(bundle, 0)->params[0].access, wanted[i]);
  }
}

static void a_bad_row_is_refused_by_its_cause_and_changes_nothing(void **state) {
  tritune_bundle *bundle = new_bundle();
  tritune_kernel *image = image_with(1);
  tritune_kernel *host = make_kernel(SPEC(.driver = "host", .source = "void k() {}"), 0);
  tritune_kernel *no_layout = make_kernel(SPEC(PARAMS({TRITUNE_DESCRIPTOR})), 0);
  OK(try_row(bundle, ROW(.guards = "n == 1", .kernel = image, .args = "x, n")));
  bytes before = save_bundle(bundle);
  const struct {
    const char *message;
    tritune_row row;
  } cases[] = {
      {"name \"k();\" is not a C identifier", {.name = "k();"}},
      {"of at most 255 bytes", {.name = repeat((bytes){"k", 1}, 256).data}},
      {"name \"*/\" is not a C identifier", {.name = "j", SIGNATURE({"*/", TRITUNE_I32})}},
      {"two parameters are named n", {.name = "j", SIGNATURE({"n", 1}, {"n", 1})}},
      {"n is descriptor, not a scalar", {.name = "j", SIGNATURE({"n", TRITUNE_DESCRIPTOR})}},
      {"unknown element type", {.name = "j", SIGNATURE({"x", TRITUNE_POINTER, 99})}},
      {"earlier rows have 3", {SIGNATURE({"x", TRITUNE_POINTER})}},
      {"parameter 1 differs from y",
       {SIGNATURE({"x", TRITUNE_POINTER}, {"y", TRITUNE_POINTER, TRITUNE_F16},
                  {"n", TRITUNE_I32})}},
      {"for the host driver, and the bundle's others for cuda", {.kernel = host}},
      {"the same guards, \"n == 1\", and another launch", {.guards = "n == 1", .grid = "2"}},
      {"its guards: expected a comparison at the end", {.guards = "n"}},
      {"its guards: expected a parameter's name at \"m < 2\"", {.guards = "n > 0, m < 2"}},
      {"expected a parameter's name at the end", {.guards = "n > 0,"}},
      {"expected \",\" at \"< 3\"", {.guards = "1 < n < 3"}},
      {"a range must end with a number", {.guards = "1 <= n <= n"}},
      {"a number that fits in 64 bits", {.guards = "n < 9223372036854775808"}},
      {"its grid: expected a parameter's name at the end", {.grid = ""}},
      {"the end of one to three axes at \", 4\"", {.grid = "1, 2, 3, 4"}},
      {"the end of one to three axes at \"/ 2\"", {.grid = "n / 2"}},
      {"expected \")\" at the end", {.grid = "cdiv(n, 2"}},
      {"nests deeper than the limit of 64", {.grid = repeat((bytes){"(", 1}, 9000).data}},
      {"limit of 64 values", {.grid = format("%s1", repeat((bytes){"1+", 2}, 40).data)}},
      {"longer than the limit of 16384", {.description = repeat((bytes){"a", 1}, 16385).data}},
      {"its args: argument 0: n is i32, not pointer", {.args = "n, n"}},
      {"argument 1: expected \",\" at the end", {.args = "x"}},
      {"the image takes only 2", {.args = "x, n, n"}},
      {"f is f32, and an expression takes only integers",
       {.name = "j", SIGNATURE({"f", TRITUNE_F32}), .grid = "f"}},
      {"does not state its layout", {.kernel = no_layout, .args = "descriptor(x, n, 1)"}},
      {"it needs max_programs", {.kernel = make_kernel(SPEC(.scratch_bytes = 8), 2), .args = ""}},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    tritune_row row = cases[i].row;
    if (!row.kernel) row.kernel = image;
    if (!row.args) row.args = "x, n";
    FAILS(try_row(bundle, row), TRITUNE_INVALID, cases[i].message);
  }
  assert_same_bytes(save_bundle(bundle), before);
}

static void the_limits_hold_and_a_bundle_at_them_loads(void **state) {
  tritune_bundle *bundle = new_bundle(), *wordy = new_bundle();
  tritune_row row = {.kernel = image_with(1), .args = "x, n"};
  char name[16], guards[16000];
  row.name = name;
  row.guards = guards;
  for (int i = 0; i <= 8192; i++) {
    sprintf(name, "k%d", i % 1024);
    sprintf(guards, "n == %d", i);
    if (i < 8192) OK(try_row(bundle, row));
    if (i != 1024) continue;
    strcpy(name, "another");
    FAILS(try_row(bundle, row), TRITUNE_INVALID, "the limit of 1024 kernels");
  }
  FAILS(try_row(bundle, row), TRITUNE_INVALID, "the limit of 8192 rows");
  assert_int_equal(row_count(load_bundle(save_bundle(bundle))), 8192);
  tritune_status status = TRITUNE_OK;
  for (int i = 0; !status && i < 300; i++) {
    sprintf(guards, "n == %15000d", i);
    status = try_row(wordy, row);
  }
  FAILS(status, TRITUNE_INVALID, "the limit of 4194304 bytes of expressions");
}

static bytes contained(bytes bundle) {
  return JOIN({"\x89TRITUNE\1\0\0", 12}, deflated(field(3, bundle)));
}

static tritune_status try_load(bytes file) {
  tritune_bundle *bundle = NULL;
  tritune_status status = tritune_bundle_load(file.data, file.size, &bundle, &rig.error);
  tritune_bundle_free(bundle);
  return status;
}

static bytes kernel_field(bytes name, bytes rows) {
  return field(3, JOIN(field(1, name), rows));
}

static void a_file_is_refused_by_its_cause(void **state) {
  bytes image = field(2, JOIN(text_field(1, "k"), number(2, 1), text_field(4, ptx_of("", "ret;")),
                              text_field(100, "cuda")));
  bytes row = field(3, text_field(3, "1")), k = {"k", 1}, start = JOIN(number(1, 1), image);
  bytes good = contained(JOIN(start, kernel_field(k, row)));
  OK(try_load(good));
  const struct {
    const char *message;
    bytes file;
  } cases[] = {
      {"it has version 2, and this tritune reads version 1", contained(number(1, 2))},
      {"it has no rows", contained(start)},
      {"it is not a bundle", real_call("add")},
      {"has no rows",
       contained(JOIN(start, kernel_field(k, row), kernel_field(k, (bytes){"", 0})))},
      {"it has no image", contained(JOIN(number(1, 1), kernel_field(k, row)))},
      {"holds a zero byte", contained(JOIN(start, kernel_field((bytes){"k\0k", 3}, row)))},
      {"image 1: ", contained(JOIN(start, field(2, text_field(1, "k")), kernel_field(k, row)))},
      {"8193 rows; the limits are", contained(JOIN(start, kernel_field(k, repeat(row, 8193))))},
      {"4098 images", contained(JOIN(start, repeat(image, 4097), kernel_field(k, row)))},
  };
  for (size_t i = 0; i < COUNT(cases); i++)
    FAILS(try_load(cases[i].file), TRITUNE_INVALID, cases[i].message);
  for (size_t size = 0; size < good.size; size++)
    FAILS(try_load((bytes){good.data, size}), TRITUNE_INVALID, "cannot load the bundle");
  tritune_call *call;
  FAILS(tritune_call_load(good.data, good.size, &call, &rig.error), TRITUNE_INVALID,
        "it holds a bundle, not a call");
}

#define OF_BUNDLES(name) cmocka_unit_test_setup_teardown(name, rig_setup, teardown)

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      OF_BUNDLES(rows_are_kept_by_kernel_and_equal_images_once),
      OF_BUNDLES(a_pointers_access_is_that_of_all_rows),
      OF_BUNDLES(a_bad_row_is_refused_by_its_cause_and_changes_nothing),
      OF_BUNDLES(the_limits_hold_and_a_bundle_at_them_loads),
      OF_BUNDLES(a_file_is_refused_by_its_cause)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
