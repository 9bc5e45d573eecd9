/* Many problems in one process. */
#include <unistd.h>

#include "support.h"

static void equal_problems_are_tuned_once_even_with_no_store(void **state) {
  for (int cache = 0; cache < 2; cache++) {
    set("cache", cache ? "on" : "off");
    tritune_batch *batch = new_batch();
    tritune_call *calls[3];
    for (int i = 0; i < 3; i++) add_to_batch(batch, calls[i] = quartet("same", N), N, (float)i + 2);
    add_to_batch(batch, quartet("same", 2 * N), 2 * N, 1);
    tally result;
    OK(finish_batch(batch, NULL, &result));
    assert_int_equal(result.reports, 2);
    assert_int_equal(result.tuned, 2);
    for (int i = 0; i < 3; i++) {
      const tritune_report *report = RUN(calls[i]);
      WINNER(report, "2");
      assert_int_equal(report->timed_launches > 0, i == 0);
    }
    assert_int_equal(store_totals().records, 2 * cache);
  }
}

static void a_filter_selects_by_name(void **state) {
  const char *const names[] = {"matmul", "softmax", "matmul_bwd"};
  tritune_batch *batch = new_batch();
  for (size_t i = 0; i < COUNT(names); i++) add_to_batch(batch, pair(names[i], N), N, 1);
  tally result = {0};
  OK(tritune_batch_tune(batch, "none", count_report, &result, &rig.error));
  OK(tritune_batch_tune(batch, "matmul*", count_report, &result, &rig.error));
  assert_int_equal(result.reports, 2);
  assert_null(strstr(result.names, "softmax"));
  assert_int_equal(store_totals().records, 2);
  OK(finish_batch(batch, NULL, &result));
  assert_int_equal(store_totals().records, 3);
}

static void one_call_on_two_shapes_is_two_problems(void **state) {
  tritune_call *call = pair("pair", N);
  tritune_batch *batch = new_batch();
  add_to_batch(batch, call, N, 1);
  add_to_batch(batch, call, 2 * N, 1);
  tally result;
  OK(finish_batch(batch, NULL, &result));
  assert_int_equal(store_totals().records, 2);
}

static void one_failure_does_not_stop_the_others(void **state) {
  tritune_batch *batch = new_batch();
  const variant broken[] = {{"a", "twice", .source = "not C"},
                            {"b", "twice", 1, .source = "not C"}};
  add_to_batch(batch, call_of("broken", N, broken, 2), N, 1);
  add_to_batch(batch, new_call("empty"), N, 1);
  for (int i = 0; i < 3; i++) add_to_batch(batch, pair(format("%d", i), N), N, 1);
  tally result;
  FAILS(finish_batch(batch, NULL, &result), TRITUNE_INVALID, "empty: the call has no configs");
  SAYS(result.failure, "broken: none of the 2 candidates passed");
  assert_int_equal(result.tuned, 3);
}

static bool cancel_the_third(void *user, const tritune_progress *progress) {
  *(size_t *)user = progress->problems_total;
  return progress->problems_done < 2;
}

static void progress_counts_problems_and_a_cancelled_batch_resumes(void **state) {
  size_t total = 0;
  for (int cancel = 1; cancel >= 0; cancel--) {
    tritune_settings_set_progress(rig.settings, cancel ? cancel_the_third : NULL, &total);
    tritune_batch *batch = new_batch();
    for (int i = 0; i < 6; i++) add_to_batch(batch, pair(format("%d", i % 5), N), N, 1);
    tally result;
    assert_int_equal(finish_batch(batch, NULL, &result), cancel ? TRITUNE_CANCELLED : TRITUNE_OK);
    assert_int_equal(result.tuned, cancel ? 2 : 3);
    assert_int_equal(result.stored, cancel ? 0 : 2);
  }
  assert_int_equal(total, 5);
}

enum { PROBLEMS = 5, LOOK_AHEAD = 2 };

typedef struct watch {
  front_end backends[PROBLEMS];
  int compiled_when_timed[PROBLEMS]; /* problems, by the time that each was being timed */
} watch;

static int count_compiled(const watch *w) {
  int count = 0;
  for (int i = 0; i < PROBLEMS; i++) count += w->backends[i].asked == 2;
  return count;
}

/* Holds up the measuring, so that only work in the background can move the count. */
static bool await_the_next(void *user, const tritune_progress *progress) {
  watch *w = user;
  int at = (int)progress->problems_done, wanted = at + 1 + LOOK_AHEAD;
  if (strcmp(progress->phase, "timing") != 0 || w->compiled_when_timed[at]) return true;
  for (int i = 0; i < 2000 && count_compiled(w) < wanted && count_compiled(w) < PROBLEMS; i++)
    usleep(5000);
  w->compiled_when_timed[at] = count_compiled(w);
  return true;
}

static void the_next_problems_compile_while_one_is_measured(void **state) {
  watch w = {0};
  tritune_settings_set_progress(rig.settings, await_the_next, &w);
  tritune_batch *batch = new_batch();
  for (int i = 0; i < PROBLEMS; i++) {
    w.backends[i].configs = pair("", N);
    add_to_batch(batch, call_through(&w.backends[i], format("%d", i), "key"), N, 1);
  }
  tally result;
  OK(finish_batch(batch, NULL, &result));
  assert_memory_equal(w.compiled_when_timed, ((int[]){3, 4, 5, 5, 5}),
                      sizeof w.compiled_when_timed);
  assert_int_equal(count_compiled(&w), PROBLEMS); /* none of them twice */
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(equal_problems_are_tuned_once_even_with_no_store),
      TEST(a_filter_selects_by_name),
      TEST(one_call_on_two_shapes_is_two_problems),
      TEST(one_failure_does_not_stop_the_others),
      TEST(progress_counts_problems_and_a_cancelled_batch_resumes),
      TEST(the_next_problems_compile_while_one_is_measured),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
