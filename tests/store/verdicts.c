/* What the key covers, and which verdicts are kept. */
#include <unistd.h>

#include "support.h"

static void settings_that_change_the_answer_miss_and_others_do_not(void **state) {
  static const char *const changes[][3] = {{"check", "0", "1"},
                                           {"compare", "0", "1"},
                                           {"tolerance", "0.5", "0"},
                                           {"fail_on_check", "1", "0"},
                                           {"reference_only", "1", "0"},
                                           {"allow_spills", "0", "1"},
                                           {"prefer_less_scratch", "1", "0"},
                                           {"scratch_window", "1", "2e-06"},
                                           {"l2", "warm", "cold"}};
  RUN(pair("pair", N));
  set("require_stored", "on");
  for (size_t i = 0; i < COUNT(changes); i++) {
    const char *name = changes[i][0], *changed = changes[i][1], *usual = changes[i][2];
    set(name, changed);
    FAILS(
        attempt(pair("pair", N), N), TRITUNE_NOT_TUNED,
        format("differs in settings: \"%s=%s\" there, \"%s=%s\" here", name, usual, name, changed));
    set(name, usual);
  }
  const char *const others[] = {"time_budget", "compile_threads", "in_place", "worker_idle"};
  for (size_t i = 0; i < COUNT(others); i++) set(others[i], "1");
  STORED(RUN(pair("pair", N)));
}

static void a_miss_is_explained_from_the_nearest_record(void **state) {
  RUN(pair("pair", N));
  run_on(pair("pair", 2 * N), 2 * N, 1);
  set("require_stored", "on");
  FAILS(attempt(pair("pair", N), 2 * N + 1), TRITUNE_NOT_TUNED, "\"f32[1000], f32[1000]\" there");
  assert_null(strstr(rig.error.message, "scalars"));
  set("l2", "warm");
  FAILS(attempt(pair("pair", 2 * N), 2 * N + 1), TRITUNE_NOT_TUNED, "here; and in settings");
  SAYS(rig.error.message, "\"f32[2000], f32[2000]\" there");
  set("cache", "off");
  FAILS(attempt(pair("pair", N), N), TRITUNE_NOT_TUNED, "the cache setting is off");
}

static tritune_call *keyed(const char *key, int32_t n) {
  tritune_call *call = NULL, *plain = pair("pair", n);
  tritune_call_spec spec = {sizeof spec, rig.driver, "pair", .key = key};
  OK(tritune_call_create(&spec, &call, &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  for (size_t i = 0; i < 2; i++)
    OK(tritune_call_add(call, tritune_call_config(plain, i), &rig.error));
  return call;
}

static void a_front_end_key_stands_for_the_scalars_and_shapes(void **state) {
  RUN(keyed("M=1", N));
  RUN(keyed("\xfe", N));
  set("require_stored", "on");
  STORED(run_on(keyed("M=1", 3 * N), 3 * N, 1));
  FAILS(attempt(keyed("M=2", N), N), TRITUNE_NOT_TUNED, "arguments: \"M=1\" there, \"M=2\" here");
  FAILS(attempt(keyed("\xff", N), N), TRITUNE_NOT_TUNED, "\"\\xfe\" there, \"\\xff\" here");
}

#define A                                                                                          \
  { "a", "twice", 2 * SLOW, .source = edition(0) }
#define B                                                                                          \
  { "b", "twice", SLOW, .source = edition(0) }
#define TRAP                                                                                       \
  { "trap", "twice_and_trap", .source = edition(0) }

static void the_order_of_the_configs_does_not_count(void **state) {
  const tritune_report *first = RUN(CALL(N, A, B)), *second = RUN(CALL(N, B, A));
  STORED(second);
  WINNER(second, first->winner->description);
}

static void a_config_with_scalars_of_its_own_can_be_added_and_removed(void **state) {
  const variant odd = {"odd", "twice", 0, 7, .tile = 512, .source = edition(0)};
  const variant c = {"c", "twice", 3 * SLOW, .source = edition(0)};
  for (int in_front = 0; in_front < 2; in_front++) {
    forget_verdicts();
    RUN(CALL(N, A, B, c));
    assert_int_equal(count_fresh(RUN(in_front ? CALL(N, odd, A, B, c) : CALL(N, A, B, c, odd))), 2);
  }
  forget_verdicts();
  RUN(CALL(N, A, B, {"wide", "twice", .tile = 512, .source = edition(0)}));
  STORED(RUN(CALL(N, A, B)));
}

static void a_config_that_comes_back_is_not_measured_again(void **state) {
  const variant c = {"c", "twice", 3 * SLOW, .source = edition(0)};
  const variant d = {"d", "twice", 4 * SLOW, .source = edition(0)};
  RUN(CALL(N, A, B, c));
  assert_int_equal(count_fresh(RUN(CALL(N, A, B, d))), 2);
  STORED(RUN(CALL(N, A, B, c, d)));
  assert_int_equal(store_totals().records, 1);
}

static void an_added_config_is_checked_against_the_leader(void **state) {
  RUN(CALL(N, A, B));
  const variant idle = {"idle", "twice", .programs = 1, .source = edition(0)};
  VERDICT(RUN(CALL(N, idle, A, B)), "idle", WRONG_RESULT, "");
  const tritune_report *again = RUN(CALL(N, idle, A, B));
  STORED(again);
  VERDICT(again, "idle", WRONG_RESULT, "");
}

static void only_lasting_failures_of_a_backend_are_remembered(void **state) {
  const tritune_status failures[] = {TRITUNE_COMPILE_FAILED, TRITUNE_DOES_NOT_FIT,
                                     TRITUNE_NO_MEMORY,      TRITUNE_SYSTEM,
                                     TRITUNE_TIMED_OUT,      TRITUNE_DRIVER};
  for (size_t i = 0; i < COUNT(failures); i++) {
    forget_verdicts();
    front_end backend = {pair("", N), "fast", failures[i]};
    WINNER(RUN(call_through(&backend, "pair", "key")), "slow");
    backend.failing = NULL;
    WINNER(RUN(call_through(&backend, "pair", "key")), i < 2 ? "slow" : "fast");
    assert_int_equal(backend.asked, i < 2 ? 1 : 2);
  }
}

static void a_compiler_that_was_killed_is_tried_again(void **state) {
  use_store("store");
  write_file(place("unlucky"), "", 0);
  set("cc",
      write_script("cc", format("[ -e %s ] && grep -qs 'edition 1' /proc/$$/fd/3 && kill -9 $$\n"
                                "exec cc \"$@\"",
                                place("unlucky"))));
  const variant fast = {"fast", "twice", .source = edition(1)};
  VERDICT(RUN(CALL(N, A, fast)), "fast", COMPILE_FAILED, "");
  set("require_stored", "on"); /* which makes do with what there is */
  WINNER(RUN(CALL(N, A, fast)), "a");
  set("require_stored", "off");
  unlink(place("unlucky"));
  WINNER(RUN(CALL(N, A, fast)), "fast");
}

static void a_backends_source_misses_under_other_flags(void **state) {
  front_end backend = {pair("", N)};
  RUN(call_through(&backend, "pair", "key"));
  STORED(RUN(call_through(&backend, "pair", "key")));
  set("cc_flags", "-O1");
  assert_int_equal(count_fresh(RUN(call_through(&backend, "pair", "key"))), 2);
}

static void a_timeout_stands_until_the_limit_is_raised(void **state) {
  const variant late = {"late", "twice", 250000, .source = edition(0)};
  set("candidate_timeout", "200ms");
  VERDICT(RUN(CALL(N, A, late)), "late", TIMED_OUT, "");
  STORED(RUN(CALL(N, A, late)));
  set("candidate_timeout", "1m");
  VERDICT(RUN(CALL(N, A, late)), "late", PASSED, "");
}

static void a_partial_result_answers_its_budget_and_is_completed_with_more(void **state) {
  tritune_call *calls[3];
  set("compile_threads", "1");
  for (int i = 0; i < 3; i++) {
    set("time_budget", i == 2 ? "0" : "1us");
    calls[i] = new_call("test");
    for (int32_t j = 0; j < 8; j++)
      add_variant(calls[i], N, (variant){format("%d", j), "twice", 10 * j, .source = edition(0)});
  }
  VERDICT(RUN(calls[0]), "7", NOT_REACHED, "budget");
  const tritune_report *report = RUN(calls[1]);
  assert_string_equal(report->choice, "stored");
  assert_true(report->partial);
  report = RUN(calls[2]);
  VERDICT(report, "7", PASSED, "");
  assert_false(report->partial);
  assert_in_range(count_fresh(report), 2, 7);
}

/* In each of these, running the config would end this process. */
static void a_config_that_faulted_is_never_run_in_process(void **state) {
  RUN(CALL(N, TRAP, A));
  set("first_config", "on");
  const tritune_report *report = RUN(CALL(N, TRAP, B));
  WINNER(report, "b");
  VERDICT(report, "trap", EXECUTION_FAILED, "in an earlier tuning");
  set("first_config", "off");
  set("default_config", "on");
  FAILS(attempt(CALL(N, TRAP, B), N), TRITUNE_NO_CANDIDATE, "it faulted in an earlier tuning");
  set("default_config", "off");
  set("isolate", "off");
  VERDICT(RUN(CALL(N, TRAP, B)), "trap", EXECUTION_FAILED, "");
}

static void where_all_faulted_they_are_tried_again_but_only_in_the_worker(void **state) {
  const variant other = {"other", "twice_and_trap", 1, .source = edition(0)};
  for (int i = 0; i < 2; i++) {
    FAILS(attempt(CALL(N, TRAP, other), N), TRITUNE_NO_CANDIDATE, "it faulted: ");
    assert_int_equal(store_totals().records, 1);
  }
  set("isolate", "off");
  for (int i = 0; i < 2; i++)
    FAILS(attempt(CALL(N, TRAP, other), N), TRITUNE_NO_CANDIDATE, "in an earlier tuning");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(settings_that_change_the_answer_miss_and_others_do_not),
      TEST(a_miss_is_explained_from_the_nearest_record),
      TEST(a_front_end_key_stands_for_the_scalars_and_shapes),
      TEST(the_order_of_the_configs_does_not_count),
      TEST(a_config_with_scalars_of_its_own_can_be_added_and_removed),
      TEST(a_config_that_comes_back_is_not_measured_again),
      TEST(an_added_config_is_checked_against_the_leader),
      TEST(only_lasting_failures_of_a_backend_are_remembered),
      TEST(a_compiler_that_was_killed_is_tried_again),
      TEST(a_backends_source_misses_under_other_flags),
      TEST(a_timeout_stands_until_the_limit_is_raised),
      TEST(a_partial_result_answers_its_budget_and_is_completed_with_more),
      TEST(a_config_that_faulted_is_never_run_in_process),
      TEST(where_all_faulted_they_are_tried_again_but_only_in_the_worker),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
