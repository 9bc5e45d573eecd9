/* From a running program, through captures and a batch, to a deployment that tunes nothing. */
#include <unistd.h>

#include "support.h"

/* The program runs with a store of its own, which the deployment never sees. */
static void begin_capturing(void) {
  use_store("development");
  set("capture", place("captures"));
  set("first_config", "on");
}

static tritune_status tune_captures(const char *filter, tally *result) {
  tritune_settings_free(rig.settings);
  OK(tritune_settings_create(&rig.settings, &rig.error));
  use_store("store");
  tritune_batch *batch = new_batch();
  OK(tritune_batch_add_captures(batch, place("captures"), 0, &rig.error));
  tritune_status status = finish_batch(batch, filter, result);
  set("require_stored", "on");
  return status;
}

static void check_deployment(void) {
  const tritune_report *report = run_on(quartet("quartet", N), N, 3);
  STORED(report);
  WINNER(report, "3"); /* which is fastest only on the program's own data */
  STORED(run_on(pair("pair", 2 * N), 2 * N, 1));
  assert_int_equal(RUN(CALL(N, {"lone", "twice", .source = edition(1)}))->compiled, 0);
  assert_int_equal(rig.warning_count, 0);
}

static void the_program_then_starts_with_no_compiling_and_no_measuring(void **state) {
  begin_capturing();
  for (int again = 0; again < 2; again++) {
    CHOICE(run_on(quartet("quartet", N), N, 3), "first");
    run_on(pair("pair", 2 * N), 2 * N, 1);
    RUN(CALL(N, {"lone", "twice", .source = edition(1)}));
  }
  assert_int_equal(count_files(place("captures"), ".capture"), 3);
  tally result;
  OK(tune_captures(NULL, &result));
  assert_int_equal(result.reports, 3);
  assert_int_equal(result.tuned, 2);
  check_deployment();

  /* On another machine the compiler is another file, of the same version. */
  const char *copy = use_store("image/opt/store");
  copy_files(place("store"), copy);
  set("cc", write_script("cc", "[ \"$1\" = --version ] && exec cc --version; exit 1"));
  pid_t child = start_child();
  if (!child) lose_write_access(copy), check_deployment(), _exit(0);
  int ending = ending_of(child);
  make_writable(copy, true);
  assert_int_equal(ending, 0);

  OK(tune_captures(NULL, &result));
  assert_int_equal(result.stored, 2);
  assert_int_equal(result.compiled + result.timed_launches, 0);
}

/* x is the odd elements of one allocation and y the even ones after it. */
static const char picky[] =
    "void picky(const tritune_program *p, const float *x, float *y, int32_t n, int32_t tile,\n"
    "           int32_t us, int32_t knob) {\n"
    "  if (y - x != 1 || (uintptr_t)x % 16 != 4) __builtin_trap();\n"
    "  for (int i = 0; i < n; i++)\n"
    "    if (x[2 * i] == 1 + (2 * i + 1) % 251) y[2 * i] = 2 * x[2 * i]; else __builtin_trap();\n"
    "}\n";

static void overlapping_and_strided_buffers_keep_their_places_and_data(void **state) {
  float *all = upload_ramp(2 * N + 2, 1, 0).data;
  const int64_t shape[] = {N}, strides[] = {2};
  const tritune_buffer views[] = {{all + 1, 0, TRITUNE_F32, TRITUNE_READ, 1, shape, strides},
                                  {all + 2, 0, TRITUNE_F32, TRITUNE_WRITE, 1, shape, strides}};
  const variant configs[] = {{"a", "picky", .programs = 1, .source = picky},
                             {"b", "picky", .programs = 2, .source = picky}};
  begin_capturing();
  launch(call_of("views", N, configs, 2), views, 2);
  tally result;
  OK(tune_captures(NULL, &result));
  const tritune_report *report = launch(call_of("views", N, configs, 2), views, 2);
  STORED(report);
  VERDICT(report, "a", PASSED, "");
  VERDICT(report, "b", PASSED, "");
  SAYS(report->json, "f32[1000 strides 2] at buffer 0+4");
}

static void past_the_limit_indices_are_kept_and_floats_are_made_up(void **state) {
  enum { BIG = 1 << 18 };
  int32_t count = N / 2;
  const tritune_buffer buffers[] = {upload_ramp(BIG, 1, TRITUNE_READ),
                                    upload(&count, sizeof count, TRITUNE_I32, TRITUNE_READ),
                                    upload_ramp(N, 0, 0)};
  /* The config with one program is wrong only if the count is the program's own. */
  const variant configs[] = {{"a", "twice_counted", .buffers = 3},
                             {"b", "twice_counted", 1, .buffers = 3},
                             {"short", "twice_counted", .buffers = 3, .programs = 1}};
  begin_capturing();
  set("capture_limit", "64K");
  launch(call_of("big", N, configs, 3), buffers, 3);
  size_t size = 0;
  read_file(*files_under(place("captures"), ""), &size);
  assert_in_range(size, 1, 64 << 10);
  tally result;
  OK(tune_captures(NULL, &result));
  SAYS(rig.warnings, "buffer 0 was past the capture_limit");
  assert_null(strstr(rig.warnings, "buffer 1 was"));
  VERDICT(launch(call_of("big", N, configs, 3), buffers, 3), "short", WRONG_RESULT, "");
}

static void a_backends_configs_and_code_reach_the_deployment(void **state) {
  const char *const keys[] = {"M=1", NULL};
  front_end backend = {quartet("", N), "1", TRITUNE_COMPILE_FAILED};
  add_variant(backend.configs, N, (variant){"bad C", "twice", .source = "not C"});
  tritune_buffer x = upload_ramp(N, 3, TRITUNE_READ), y = upload_ramp(N, 0, TRITUNE_WRITE);
  tritune_buffer surplus = upload_ramp(8, 0, 0);
  begin_capturing();
  for (size_t i = 0; i < COUNT(keys); i++)
    WINNER(launch(call_through(&backend, "front", keys[i]), BUFFERS(x, y, surplus)), "2");
  tally result;
  OK(tune_captures(NULL, &result));
  assert_int_equal(result.tuned, 2);
  assert_int_equal(rig.warning_count, 0);
  set("require_stored", "off");
  for (size_t i = 0; i < COUNT(keys); i++) {
    const tritune_report *report =
        launch(call_through(&backend, "front", keys[i]), BUFFERS(x, y, surplus));
    STORED(report);
    WINNER(report, "3");
    VERDICT(report, "1", COMPILE_FAILED, "out of luck");
    VERDICT(report, "bad C", COMPILE_FAILED, "the C compiler");
    assert_int_equal(backend.asked, 1);
    assert_int_equal(backend.built, 0);
  }
}

static void a_config_that_does_not_compile_can_be_added_to_a_captured_problem(void **state) {
  front_end backend = {pair("", N), "more", TRITUNE_COMPILE_FAILED};
  tally result;
  for (int more = 0; more < 2; more++) {
    if (more)
      set("require_stored", "off"), add_variant(backend.configs, N, (variant){"more", "twice"});
    begin_capturing();
    RUN(call_through(&backend, "front", "key"));
    OK(tune_captures(NULL, &result));
    STORED(RUN(call_through(&backend, "front", "key")));
  }
  assert_int_equal(result.timed_launches, 0);
}

static void set_unusual_key(void) {
  set("l2", "warm");
  set("tolerance", "0.25");
  set("cc_flags", "-O1");
}

static void the_batch_tunes_under_the_programs_settings_and_flags(void **state) {
  begin_capturing();
  set_unusual_key();
  RUN(pair("pair", N));
  tally result;
  OK(tune_captures(NULL, &result));
  set_unusual_key();
  STORED(RUN(pair("pair", N)));
}

static void the_batch_warns_if_its_compiler_is_not_the_programs(void **state) {
  begin_capturing();
  set("cc", write_script("cc", "[ \"$1\" = --version ] && echo release 99 || exec cc \"$@\""));
  RUN(pair("pair", N));
  tally result;
  OK(tune_captures(NULL, &result));
  SAYS(rig.warnings, "it was captured under the compiler");
}

static void a_name_cannot_lead_out_of_the_directory_and_still_filters(void **state) {
  begin_capturing();
  RUN(pair("../mat mul\n", N));
  RUN(pair("softmax", N));
  assert_int_equal(count_files(place("captures"), "/captures/___mat_mul_-"), 1);
  tally result;
  OK(tune_captures("*mul*", &result));
  assert_string_equal(result.names, "../mat mul\n\n");
}

static void damaged_captures_fail_by_name_and_the_others_are_tuned(void **state) {
  begin_capturing();
  RUN(pair("pair", N));
  size_t size = 0;
  char *bytes = read_file(*files_under(place("captures"), ""), &size);
  write_file(place("captures/a copy.capture"), bytes, size);
  write_file(place("captures/notes.txt"), "", 0);
  write_file(place("captures/empty.capture"), "", 0);
  write_file(place("captures/short.capture"), bytes, size - 1);
  bytes[size - 1] ^= 1;
  write_file(place("captures/altered.capture"), bytes, size);
  bytes[strlen("tritune capture ")] = '2';
  write_file(place("captures/later.capture"), bytes, size);
  tally result;
  FAILS(tune_captures(NULL, &result), TRITUNE_INVALID, "altered.capture is truncated or altered");
  SAYS(result.failure, "empty.capture is truncated");
  SAYS(result.failure, "short.capture is truncated");
  SAYS(result.failure, "later.capture is in a later tritune's format");
  assert_int_equal(result.failures, 4);
  assert_int_equal(result.reports, 5);
  STORED(RUN(pair("pair", N)));

  tritune_batch *batch = new_batch();
  FAILS(tritune_batch_add_captures(batch, place("store"), 0, &rig.error), TRITUNE_NOT_FOUND,
        "holds no .capture files");
  tritune_batch_free(batch);
}

static tritune_status do_nothing(void *user, void *stream, const tritune_buffer *buffers,
                                 size_t count, tritune_error *error) {
  return TRITUNE_OK;
}

static void what_cannot_be_captured_costs_a_warning_and_still_launches(void **state) {
  begin_capturing();
  tritune_call *call = pair("pair", N);
  tritune_call_set_reference(call, do_nothing, NULL);
  RUN(call);
  SAYS(rig.warnings, "not captured: its reference");
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 0, 0);
  launch(pair("pair", N), BUFFERS({x.data}, y));
  SAYS(rig.warnings, "not captured: buffer 0 has no size");
  void *table[] = {x.data, y.data};
  launch(CALL(N, {"a", "twice_by_table", .buffers = 1}, {"b", "twice_by_table", 1, .buffers = 1}),
         BUFFERS(upload(table, sizeof table, TRITUNE_POINTER, 0)));
  SAYS(rig.warnings, "not captured: buffer 0 holds pointers");
  assert_int_equal(count_files(place("captures"), ""), 0);
  write_file(place("captures"), "", 0);
  RUN(pair("pair", N));
  SAYS(rig.warnings, "not captured: cannot write");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(the_program_then_starts_with_no_compiling_and_no_measuring),
      TEST(overlapping_and_strided_buffers_keep_their_places_and_data),
      TEST(past_the_limit_indices_are_kept_and_floats_are_made_up),
      TEST(a_backends_configs_and_code_reach_the_deployment),
      TEST(a_config_that_does_not_compile_can_be_added_to_a_captured_problem),
      TEST(the_batch_tunes_under_the_programs_settings_and_flags),
      TEST(the_batch_warns_if_its_compiler_is_not_the_programs),
      TEST(a_name_cannot_lead_out_of_the_directory_and_still_filters),
      TEST(damaged_captures_fail_by_name_and_the_others_are_tuned),
      TEST(what_cannot_be_captured_costs_a_warning_and_still_launches),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
