/* A backend's space is searched. The kernel is fastest at A=11, B=4, and slows with the distance.
 */
#include <math.h>

#include "rig.h"

enum { N = 4000, SIDE = 16, BEST_A = 11, BEST_B = 4, STEP_US = 25 };
#define BEST "A=11, B=4"

static const char *const values[SIDE] = {"0", "1", "2",  "3",  "4",  "5",  "6",  "7",
                                         "8", "9", "10", "11", "12", "13", "14", "15"};
static const tritune_parameter parameters[] = {{"A", values, SIDE}, {"B", values, SIDE}};

typedef struct family {
  int32_t n;
  const char *kernel;
  void (*alter)(int32_t a, int32_t b, variant *one);
  tritune_space space;
  int listed;
} family;

static tritune_status list_point(void *user, const uint32_t *point, tritune_call *configs,
                                 tritune_error *error) {
  family *f = user;
  int32_t a = (int32_t)point[0], b = (int32_t)point[1];
  variant one = {"", f->kernel, STEP_US * (1 + abs(a - BEST_A) + abs(b - BEST_B))};
  f->listed++;
  if (f->alter) f->alter(a, b, &one);
  if (!one.kernel)
    return snprintf(error->message, sizeof error->message, "too odd"), TRITUNE_DOES_NOT_FIT;
  add_variant(configs, f->n, one);
  return TRITUNE_OK;
}

static family *new_family(void) {
  family *f = scrap(sizeof *f);
  *f = (family){N, "twice", .space = {sizeof f->space, parameters, COUNT(parameters)}};
  return f;
}

static tritune_call *call_with(family *f) {
  tritune_call *call = new_call("test");
  tritune_backend backend = {sizeof backend, "family", .user = f, .space = &f->space,
                             .list_point = list_point};
  f->listed = 0;
  OK(tritune_call_add_backend(call, &backend, &rig.error));
  return call;
}

#define BUFFERS_OF(f) BUFFERS(upload_ramp((size_t)(f)->n, 1, 0), upload_ramp((size_t)(f)->n, 0, 0))

static const tritune_report *run(family *f) {
  return launch(call_with(f), BUFFERS_OF(f));
}

static void the_best_is_found_among_a_part_of_the_space_and_stored(void **state) {
  family *f = new_family();
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 0, 0);
  const tritune_report *report = launch(call_with(f), BUFFERS(x, y));
  WINNER(report, BEST);
  HOLDS_RAMP(y, 2);
  assert_in_range(report->outcome_count, 64, SIDE * SIDE * 3 / 4);
  assert_int_equal(count_steps(report), report->outcome_count);
  assert_false(report->partial);
  assert_string_equal(rig.warnings, "");

  const tritune_report *again = run(f);
  assert_string_equal(again->choice, "stored");
  WINNER(again, BEST);
  assert_in_range(f->listed, 2, 9);
  assert_int_equal(count_steps(again), report->outcome_count);
}

static void a_record_answers_less_effort_and_more_goes_on_from_it(void **state) {
  family *f = new_family();
  set("effort", "quick");
  assert_int_equal(run(f)->outcome_count, 64);
  assert_string_equal(run(f)->choice, "stored");
  set("effort", "exhaustive");
  const tritune_report *report = run(f);
  assert_int_equal(count_steps(report), SIDE * SIDE);
  assert_int_equal(report->outcome_count, SIDE * SIDE - 64 + 8);
  WINNER(report, BEST);
  set("effort", "full");
  assert_string_equal(run(f)->choice, "stored");
}

static bool stop_when_far(void *user, const tritune_progress *progress) {
  if (strcmp(progress->phase, "searching") != 0 || progress->done < 24) return true;
  assert_true(progress->best_us > 0 && progress->total == 64);
  double *since = user;
  *since = *since ? *since : seconds_now();
  while (seconds_now() < *since + 0.3) continue; /* until a checkpoint is due */
  return progress->done < 40;
}

static void a_search_that_was_stopped_resumes(void **state) {
  family *f = new_family();
  set("effort", "quick");
  set("compile_threads", "2");
  tritune_settings_set_progress(rig.settings, stop_when_far, &(double){0});
  FAILS(try_tune(call_with(f), BUFFERS_OF(f), NULL), TRITUNE_CANCELLED, "");
  tritune_settings_set_progress(rig.settings, NULL, NULL);
  const tritune_report *report = run(f);
  assert_int_equal(count_steps(report), 64);
  assert_true(report->outcome_count <= 64 - 24 + 8);
}

static void wrong_near_the_best(int32_t a, int32_t b, variant *one) {
  if (abs(a - BEST_A) + abs(b - BEST_B) > 3) return;
  one->kernel = "twice_and_more";
  one->knob = 50;
}

static void a_fast_and_wrong_family_does_not_outvote_the_rest(void **state) {
  family *f = new_family();
  f->alter = wrong_near_the_best;
  set("effort", "exhaustive");
  const tritune_report *report = run(f);
  size_t wrong = 0;
  for (size_t i = 0; i < report->outcome_count; i++)
    wrong += report->outcomes[i]->verdict == TRITUNE_VERDICT_WRONG_RESULT;
  assert_int_equal(wrong, 25);
  VERDICT(report, BEST, WRONG_RESULT, "buffer 1");
}

static void right_only_on_the_diagonal(int32_t a, int32_t b, variant *one) {
  if (a != b) one->kernel = "twice_and_more", one->knob = 50;
}

static void the_starts_fix_the_answer_against_any_number_of_others(void **state) {
  family *f = new_family();
  f->alter = right_only_on_the_diagonal;
  f->space.starts = (uint32_t[]){0, 0, 7, 7};
  f->space.start_count = 2;
  set("effort", "quick");
  const tritune_report *report = run(f);
  assert_string_equal(report->outcomes[0]->description, "A=0, B=0");
  for (size_t i = 0; i < report->outcome_count; i++) {
    const char *description = report->outcomes[i]->description;
    bool is_right =
        strtol(description + 2, NULL, 10) == strtol(strchr(description, 'B') + 2, NULL, 10);
    assert_int_equal(report->outcomes[i]->verdict == TRITUNE_VERDICT_PASSED, is_right);
  }
}

static void one_sum_for_each_tile(int32_t a, int32_t b, variant *one) {
  one->tile = 64 << a % 3;
}

static void outputs_that_differ_by_design_all_compete(void **state) {
  family *f = new_family();
  f->kernel = "sum_of_tile";
  f->alter = one_sum_for_each_tile;
  set("effort", "quick");
  const tritune_report *report = run(f);
  for (size_t i = 0; i < report->outcome_count; i++)
    VERDICT(report, report->outcomes[i]->description, PASSED, "");
}

static tritune_status allows_small_sums(void *user, const uint32_t *point, bool *allowed,
                                        tritune_error *error) {
  *allowed = point[0] + point[1] < *(uint32_t *)user;
  return TRITUNE_OK;
}

static void refuse_odd(int32_t a, int32_t b, variant *one) {
  if (b % 2) one->kernel = NULL;
}

static void the_condition_and_the_backend_leave_points_out(void **state) {
  family *f = new_family();
  f->space.allows = allows_small_sums;
  f->space.user = &(uint32_t){4};
  f->alter = refuse_odd;
  const tritune_report *report = run(f);
  assert_int_equal(report->outcome_count, 10);
  VERDICT(report, "A=2, B=1", DOES_NOT_FIT, "too odd");
  VERDICT(report, "A=3, B=0", PASSED, "");
  forget_verdicts();
  f->space.user = &(uint32_t){0};
  FAILS(try_tune(call_with(f), BUFFERS_OF(f), NULL), TRITUNE_INVALID, "the space is empty");
}

static void where_no_point_passes_the_search_ends_with_the_reasons(void **state) {
  family *f = new_family();
  f->kernel = NULL;
  FAILS(try_tune(call_with(f), BUFFERS_OF(f), NULL), TRITUNE_NO_CANDIDATE, "too odd");
  assert_true(f->listed < SIDE * SIDE);
}

static void a_record_of_other_code_does_not_answer(void **state) {
  family *f = new_family();
  set("effort", "quick");
  run(f);
  f->kernel = "twice_from";
  assert_string_equal(run(f)->choice, "tuned");
  assert_string_equal(run(f)->choice, "stored");
}

static void another_shapes_best_is_tried_right_after_the_opening(void **state) {
  family *f = new_family();
  tritune_call *list = CALL(N, {"A=1, B=2", "twice", 100}, {"A=15, B=14", "twice"});
  launch(list, BUFFERS_OF(f));
  f->n = 2 * N;
  set("effort", "quick");
  set("compile_threads", "2");
  const tritune_report *report = run(f);
  size_t at = 0;
  while (at < 64 && strcmp(report->outcomes[at]->description, "A=15, B=14") != 0) at++;
  assert_in_range(at, 0, 40);
  assert_string_equal(report->outcomes[at + 1]->description, "A=1, B=2");
}

static void a_space_has_a_default_and_a_first_config(void **state) {
  family *f = new_family();
  f->space.starts = (uint32_t[]){3, 1};
  f->space.start_count = 1;
  set("default_config", "on");
  assert_string_equal(run(f)->winner->description, "A=3, B=1");
  set("default_config", "off");
  set("first_config", "on");
  f->alter = refuse_odd;
  const tritune_report *report = run(f);
  assert_string_equal(report->choice, "first");
  VERDICT(report, "A=3, B=1", DOES_NOT_FIT, "");
  set("require_stored", "on");
  FAILS(try_tune(call_with(f), BUFFERS_OF(f), NULL), TRITUNE_NOT_TUNED, "no result is stored");
}

static void a_time_budget_ends_a_search_and_answers_the_same_budget(void **state) {
  family *f = new_family();
  set("time_budget", "1ms");
  const tritune_report *report = run(f);
  assert_true(report->partial && report->outcome_count < 64);
  assert_string_equal(run(f)->choice, "stored");
  set("time_budget", "0");
  WINNER(run(f), BEST);
}

static void keep_choice(void *user, const tritune_report *report, const char *failure) {
  assert_null(failure);
  ++*(int *)user;
}

static void equal_problems_of_a_batch_share_one_search(void **state) {
  family *families[] = {new_family(), new_family()};
  tritune_call *calls[2];
  tritune_batch *batch;
  int reports = 0;
  set("effort", "quick");
  set("cache", "off");
  OK(tritune_batch_create(rig.settings, &batch, &rig.error));
  for (int i = 0; i < 2; i++)
    OK(tritune_batch_add(batch, calls[i] = call_with(families[i]), rig.stream,
                         BUFFERS_OF(families[i]), &rig.error));
  OK(tritune_batch_tune(batch, NULL, keep_choice, &reports, &rig.error));
  tritune_batch_free(batch);
  assert_int_equal(reports, 1);
  assert_true(families[0]->listed == 64 && families[1]->listed <= 9);
  assert_string_equal(launch(calls[0], BUFFERS_OF(families[0]))->winner->description,
                      launch(calls[1], BUFFERS_OF(families[1]))->winner->description);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(the_best_is_found_among_a_part_of_the_space_and_stored),
      TEST(a_record_answers_less_effort_and_more_goes_on_from_it),
      TEST(a_search_that_was_stopped_resumes),
      TEST(a_fast_and_wrong_family_does_not_outvote_the_rest),
      TEST(the_starts_fix_the_answer_against_any_number_of_others),
      TEST(outputs_that_differ_by_design_all_compete),
      TEST(the_condition_and_the_backend_leave_points_out),
      TEST(where_no_point_passes_the_search_ends_with_the_reasons),
      TEST(a_record_of_other_code_does_not_answer),
      TEST(another_shapes_best_is_tried_right_after_the_opening),
      TEST(a_space_has_a_default_and_a_first_config),
      TEST(a_time_budget_ends_a_search_and_answers_the_same_budget),
      TEST(equal_problems_of_a_batch_share_one_search),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
