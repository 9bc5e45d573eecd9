/* The caller's data: whatever shape it has, a call leaves it as if the winner had run once. */
#include "rig.h"

enum { N = 4000, SLOW = 200 };
#define PAIR(kernel, count)                                                                        \
  {"slow", kernel, SLOW, .buffers = (count)}, {                                                    \
    "fast", kernel, .tile = 128, .buffers = (count)                                                \
  }

static void all_passed(const tritune_report *report) {
  WINNER(report, "fast");
  VERDICT(report, "slow", PASSED, "");
  assert_true(report->timed_launches > 2);
}

static void an_undeclared_update_is_applied_once(void **state) {
  const char *const modes[][2] = {
      {"l2", "cold"}, {"l2", "warm"}, {"isolate", "off"}, {"in_place", "on"}};
  for (size_t i = 0; i < COUNT(modes); i++) {
    set(modes[i][0], modes[i][1]);
    forget_verdicts();
    tritune_buffer x = upload_ramp(N, 1, TRITUNE_ACCESS_UNKNOWN);
    all_passed(launch(CALL(N, PAIR("increment", 1)), BUFFERS(x)));
    HOLDS_RAMP_PLUS(x, 1, 1);
  }
  assert_string_equal(rig.warnings, "");
}

static void tuning_alone_changes_nothing(void **state) {
  for (int in_place = 0; in_place < 2; in_place++) {
    set("in_place", in_place ? "on" : "off");
    forget_verdicts();
    tritune_buffer x = upload_ramp(N, 1, TRITUNE_READ), y = upload_ramp(N, 5, TRITUNE_WRITE);
    OK(try_tune(CALL(N, PAIR("twice", 2)), BUFFERS(x, y), NULL));
    HOLDS_RAMP(y, 5);
  }
}

static void an_atomic_sum_is_added_once(void **state) {
  tritune_buffer total = upload(&(float){1000}, sizeof(float), TRITUNE_F32, TRITUNE_ACCESS_UNKNOWN);
  const float *values = ramp(N, 1);
  float sum = 1000;
  for (size_t i = 0; i < N; i++) sum += values[i];
  all_passed(launch(CALL(N, {"slow", "sum_into", SLOW, 1}, {"fast", "sum_into"}),
                    BUFFERS(upload_ramp(N, 1, 0), total)));
  assert_true(*(float *)download(total) == sum);
}

static void every_timed_launch_starts_from_the_callers_bytes(void **state) {
  int32_t *ones = scrap(N * sizeof *ones);
  for (size_t i = 0; i < N; i++) ones[i] = 1;
  set("l2", "warm");
  tritune_buffer left = upload(ones, N * sizeof *ones, TRITUNE_I32, TRITUNE_ACCESS_UNKNOWN);
  all_passed(launch(CALL(N, PAIR("count_down", 1)), BUFFERS(left)));
  assert_memory_equal(download(left), scrap(left.bytes), left.bytes);
}

static void an_output_that_is_an_input_is_not_poisoned(void **state) {
  tritune_buffer x = upload_ramp(N, 1, TRITUNE_READ), y = upload_ramp(N, 3, TRITUNE_READ),
                 result = y;
  result.access = TRITUNE_WRITE;
  all_passed(launch(CALL(N, PAIR("add_into", 2)), BUFFERS(x, y, result)));
  HOLDS_RAMP(y, 4);
  all_passed(launch(CALL(N, PAIR("add", 3)), BUFFERS(x, y, result)));
  HOLDS_RAMP(y, 5);
}

static void a_gather_sees_the_real_indices(void **state) {
  int64_t *index = scrap(N * sizeof *index);
  for (int64_t i = 0; i < N; i++) index[i] = i % 251 + 251 * (i % 7);
  tritune_buffer y = upload_ramp(N, 0, 0);
  all_passed(
      launch(CALL(N, PAIR("gather", 3)),
             BUFFERS(upload_ramp(N, 3, 0), upload(index, N * sizeof *index, TRITUNE_I64, 0), y)));
  HOLDS_RAMP(y, 3);
  assert_string_equal(rig.warnings, "");
}

static void an_early_exit_sees_the_real_count(void **state) {
  tritune_buffer y = upload_ramp(N, 7, 0), head = y, tail = y;
  tritune_buffer count = upload(&(int32_t){502}, sizeof(int32_t), TRITUNE_I32, 0);
  all_passed(
      launch(CALL(4 * N, PAIR("twice_counted", 3)), BUFFERS(upload_ramp(N, 1, 0), count, y)));
  head.bytes = 502 * sizeof(float);
  tail.data = (char *)y.data + head.bytes;
  tail.bytes -= head.bytes;
  HOLDS_RAMP(head, 2);
  HOLDS_RAMP(tail, 7);
  assert_string_equal(rig.warnings, "");
}

static void a_lock_is_always_found_open_even_if_it_is_a_float(void **state) {
  set("in_place", "on");
  tritune_buffer y = upload_ramp(N, 0, 0), lock = upload_ramp(1, 0, TRITUNE_READ_WRITE);
  all_passed(launch(CALL(N, PAIR("twice_if_open", 3)), BUFFERS(upload_ramp(N, 1, 0), lock, y)));
  HOLDS_RAMP(y, 2);
}

static tritune_buffer slice(tritune_buffer whole, size_t from, size_t count,
                            tritune_access access) {
  return (tritune_buffer){(float *)whole.data + from, count * sizeof(float), TRITUNE_F32, access};
}

static void overlapping_slices_keep_their_offsets(void **state) {
  /* The sum goes to the second half of a slice whose first half is the end of an input. */
  tritune_buffer whole = upload_ramp(4 * N, 1, 0);
  tritune_buffer a = slice(whole, 1, 2 * N, 0), b = slice(whole, 252, 2 * N + 100, 0),
                 c = slice(whole, 2 * N + 33, N + 50, 0);
  const tritune_report *report = launch(CALL(N, PAIR("add", 3)), BUFFERS(a, b, c));
  all_passed(report);
  const float *before = ramp(4 * N, 1), *after = download(whole);
  for (size_t i = 0; i < 4 * N; i++) {
    size_t at = i - (2 * N + 33);
    assert_true(after[i] == (at < N ? before[1 + at] + before[252 + at] : before[i]));
  }
}

static tritune_buffer every_third(tritune_buffer whole, size_t from, tritune_access access) {
  static const int64_t shape[] = {N / 8, 8}, strides[] = {24, 3};
  return (tritune_buffer){(float *)whole.data + from, 0, TRITUNE_F32, access, 2, shape, strides};
}

static void strided_views_keep_what_lies_between(void **state) {
  tritune_buffer whole = upload_ramp(3 * N, 1, 0);
  const tritune_report *report =
      launch(CALL(N, {"dense", "twice", 0}, {"short", "twice_strided", 0, 3, .programs = 15},
                  {"slow", "twice_strided", 2 * SLOW, 3}, {"fast", "twice_strided", SLOW, 3, 128}),
             BUFFERS(every_third(whole, 0, TRITUNE_READ), every_third(whole, 1, TRITUNE_WRITE)));
  all_passed(report);
  VERDICT(report, "dense", OUT_OF_BOUNDS, "between the elements of buffer");
  VERDICT(report, "short", WRONG_RESULT, "buffer 1 at [480, 0] is unwritten");
  const float *before = ramp(3 * N, 1), *after = download(whole);
  for (size_t i = 0; i < 3 * N; i++)
    assert_true(after[i] == (i % 3 == 1 ? 2 * before[i - 1] : before[i]));
}

static void a_view_may_run_backwards_or_be_empty(void **state) {
  tritune_buffer whole = upload_ramp(N, 1, 0), y = upload_ramp(N, 0, 0);
  tritune_buffer
      x = {(float *)whole.data + N - 1, 0, TRITUNE_F32, 0, 1, (int64_t[]){N}, (int64_t[]){-1}},
      out = x;
  out.data = (float *)y.data + N - 1;
  all_passed(launch(CALL(N, {"slow", "twice_strided", SLOW, -1}, {"fast", "twice_strided", 0, -1}),
                    BUFFERS(x, out)));
  HOLDS_RAMP(y, 2);
  tritune_buffer empty = {NULL, 0, TRITUNE_F32, TRITUNE_READ, 1, (int64_t[]){0}};
  assert_string_equal(launch(CALL(0, PAIR("twice", 2)), BUFFERS(empty, empty))->choice, "tuned");
  assert_string_equal(rig.warnings, "");
}

static void a_table_of_pointers_is_tuned_in_place(void **state) {
  const tritune_type types[] = {TRITUNE_I64, TRITUNE_POINTER};
  for (size_t i = 0; i < COUNT(types); i++) {
    tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 0, 0);
    void *table[] = {x.data, y.data};
    const tritune_report *report = launch(CALL(N, PAIR("twice_by_table", 1)),
                                          BUFFERS(upload(table, sizeof table, types[i], 0)));
    all_passed(report);
    HOLDS_RAMP(y, 2);
    assert_int_equal(report->note_count, 1);
    SAYS(report->notes[0],
         "buffer 0 holds pointers; the memory behind them is neither restored nor checked");
  }
}

static void with_no_sizes_the_declared_aliases_are_restored(void **state) {
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 3, 0);
  tritune_alias alias = {1, 0, y.bytes}; /* as jax-triton counts: the first of the results */
  tritune_call *call = NULL;
  OK(tritune_call_create(&(tritune_call_spec){sizeof(tritune_call_spec), rig.driver,
                                              .aliases = &alias, .alias_count = 1},
                         &call, &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  add_variant(call, N, (variant){"slow", "add_into", SLOW});
  add_variant(call, N, (variant){"fast", "add_into"});
  all_passed(launch(call, BUFFERS({x.data}, {y.data}, {y.data})));
  HOLDS_RAMP(y, 4);
  SAYS(rig.warnings, "buffer 0 has no size");
}

static void an_update_that_cannot_be_undone_gets_the_default_config(void **state) {
  tritune_buffer x = upload_ramp(N, 1, 0);
  const tritune_report *report =
      launch(CALL(N, PAIR("increment", 1)), BUFFERS({x.data, .access = TRITUNE_READ_WRITE}));
  assert_string_equal(report->choice, "default");
  HOLDS_RAMP_PLUS(x, 1, 1);
  SAYS(rig.warnings, "could not be restored");
}

static void a_huge_buffer_is_updated_in_place_under_a_small_cap(void **state) {
  skip_under_memcheck("it takes too long");
  const int32_t large = rig.is_gpu ? 1 << 28 : 1 << 25; /* the host is slow at scans */
  set("memory_cap", "64M");
  set("backup_cap", "3G");
  set("candidate_timeout", "0");
  tritune_buffer x = upload_ramp((size_t)large, 1, 0);
  const tritune_report *report = launch(CALL(large,
                                             {"skipper", "increment", .tile = 1 << 16, .buffers = 1,
                                              .programs = (uint32_t)(large >> 16) - 1},
                                             {"good", "increment", .tile = 1 << 16, .buffers = 1}),
                                        BUFFERS(x));
  HOLDS_RAMP_PLUS(x, 1, 1);
  WINNER(report, "good");
  VERDICT(report, "skipper", WRONG_RESULT, format("at [%d]", large - (1 << 16)));
  SAYS(rig.warnings, "tuning in place and in process, with no guards or isolation");
  SAYS(rig.warnings, "the memory_cap leaves 64 MiB");
}

static void with_no_room_for_a_backup_the_default_config_runs(void **state) {
  enum { LARGE = 1 << 20 };
  set("memory_cap", "1M");
  set("backup_cap", "1M");
  tritune_buffer x = upload_ramp(LARGE, 1, 0);
  const tritune_report *report = launch(CALL(LARGE, PAIR("increment", 1)), BUFFERS(x));
  HOLDS_RAMP_PLUS(x, 1, 1);
  assert_string_equal(report->choice, "default");
  SAYS(rig.warnings, "using the default config");
  set("memory_cap", "0");
  assert_string_equal(launch(CALL(LARGE, PAIR("increment", 1)), BUFFERS(x))->choice, "tuned");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(an_undeclared_update_is_applied_once),
      TEST(tuning_alone_changes_nothing),
      TEST(an_atomic_sum_is_added_once),
      TEST(every_timed_launch_starts_from_the_callers_bytes),
      TEST(an_output_that_is_an_input_is_not_poisoned),
      TEST(a_gather_sees_the_real_indices),
      TEST(an_early_exit_sees_the_real_count),
      TEST(a_lock_is_always_found_open_even_if_it_is_a_float),
      TEST(overlapping_slices_keep_their_offsets),
      TEST(strided_views_keep_what_lies_between),
      TEST(a_view_may_run_backwards_or_be_empty),
      TEST(a_table_of_pointers_is_tuned_in_place),
      TEST(with_no_sizes_the_declared_aliases_are_restored),
      TEST(an_update_that_cannot_be_undone_gets_the_default_config),
      TEST(a_huge_buffer_is_updated_in_place_under_a_small_cap),
      TEST(with_no_room_for_a_backup_the_default_config_runs),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
