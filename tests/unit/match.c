/* The choice among a problem's records. */
#include "history/match.h"

#include "common.h"

static tt_candidate candidates[] = {
    {.identity = {0, 0}}, {.identity = {1, 1}}, {.identity = {2, 2}}};
static const tt_space space = {candidates, COUNT(candidates)};
static tritune_settings settings = {.candidate_timeout = 10};
static size_t winner;
static double budget;

/* A letter for each config, of which the space has the first three. A digit is a rank; p has
 * passed untimed, w is wrong, t timed out at 10 s, r is to be retried, c was cut, u is untried,
 * and - is not there. */
static tt_match match_of(const char *letters, double created) {
  tt_entry entries[8];
  tt_record record = {
      .created = created, .winner = winner, .time_budget = budget, .entries = entries};
  for (uint64_t i = 0; letters[i]; i++) {
    char letter = letters[i];
    if (letter == '-') continue;
    tt_entry *entry = &entries[record.entry_count++];
    *entry = (tt_entry){.identity = {i, i}, .limit = 10};
    entry->rank = letter <= '9' ? (size_t)(letter - '0') : TT_NONE;
    entry->outcome.verdict = letter == 'w'   ? TRITUNE_VERDICT_WRONG_RESULT
                             : letter == 't' ? TRITUNE_VERDICT_TIMED_OUT
                             : letter == 'c' ? TRITUNE_VERDICT_COMPILE_CUT
                             : letter == 'u' ? TRITUNE_VERDICT_NOT_REACHED
                             : letter == 'r' ? TRITUNE_VERDICT_COMPILE_FAILED
                                             : TRITUNE_VERDICT_PASSED;
    tt_entry_derive_state(entry, letter == 'r');
  }
  return tt_match_record(&record, tt_hash_of(letters, strlen(letters)), &space, &settings);
}

static void a_record_covers_as_far_as_its_verdicts_last(void **state) {
  assert_int_equal(match_of("10w", 0).coverage, TT_COVERS_ALL);
  assert_int_equal(match_of("10r", 0).coverage, TT_COVERS_USABLY);
  assert_int_equal(match_of("10-", 0).coverage, TT_COVERS_SOME);
  assert_int_equal(match_of("10p", 0).coverage, TT_COVERS_SOME);
  assert_int_equal(match_of("www", 0).coverage, TT_COVERS_SOME);
  assert_int_equal(match_of("r--0", 0).coverage, TT_COVERS_NOTHING);
}

static void a_time_out_lasts_until_the_limit_is_raised(void **state) {
  assert_int_equal(match_of("01t", 0).coverage, TT_COVERS_ALL);
  settings.candidate_timeout = 0;
  assert_int_equal(match_of("01t", 0).coverage, TT_COVERS_USABLY);
  settings.candidate_timeout = 10;
}

static void a_cut_lasts_unless_the_effort_is_exhaustive(void **state) {
  assert_int_equal(match_of("01c", 0).coverage, TT_COVERS_ALL);
  settings.effort = TT_EXHAUSTIVE;
  assert_int_equal(match_of("01c", 0).coverage, TT_COVERS_USABLY);
  settings.effort = TT_FULL;
}

static void a_partial_record_answers_a_budget_that_is_no_larger(void **state) {
  const struct {
    double then, now;
    tt_coverage coverage;
  } cases[] = {{2, 2, TT_COVERS_ALL},
               {2, 1, TT_COVERS_ALL},
               {2, 3, TT_COVERS_USABLY},
               {0, 1, TT_COVERS_USABLY},
               {2, 0, TT_COVERS_USABLY}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    budget = cases[i].then;
    settings.time_budget = cases[i].now;
    assert_int_equal(match_of("01u", 0).coverage, cases[i].coverage);
    assert_int_equal(match_of("0ru", 0).coverage, TT_COVERS_USABLY);
  }
  budget = 0;
}

static void a_checkpoint_with_untried_configs_is_no_answer(void **state) {
  winner = TT_NONE;
  assert_int_equal(match_of("01u", 0).coverage, TT_COVERS_SOME);
  winner = 0;
}

static void without_its_winner_a_record_gives_the_next(void **state) {
  tt_match match = match_of("2w10", 0);
  assert_int_equal(match.leader, 2);
  assert_int_equal(match.foreign, 1);
}

static void records_have_one_order_whichever_is_read_first(void **state) {
  const tt_match best_first[] = {match_of("012", 1), match_of("210", 2), match_of("01r", 0),
                                 match_of("01p", 0), match_of("0pp", 0), match_of("01-", 0),
                                 match_of("www", 0)};
  for (size_t i = 0; i < COUNT(best_first); i++)
    for (size_t j = 0; j < COUNT(best_first); j++)
      assert_int_equal(tt_match_is_better(&best_first[i], &best_first[j], true), i < j);
  tt_match a = match_of("012", 1), b = match_of("102", 1);
  assert_int_not_equal(tt_match_is_better(&a, &b, true), tt_match_is_better(&b, &a, true));
}

static bool inputs_vary;
static uint64_t room;

static bool varies(void *user, size_t buffer) {
  return inputs_vary;
}

static uint64_t device_room(void *user) {
  return room;
}

static tt_match match_now(tt_evidence evidence, uint64_t size, double created) {
  tt_match match = match_of("012", created);
  tt_evidence sizes = {&(tt_buffer_evidence){size}, 1};
  tt_match_evidence(&match, &evidence, &(tt_circumstances){&sizes, varies, device_room});
  return match;
}

#define OF_SIZE(...) ((tt_evidence){&(tt_buffer_evidence){__VA_ARGS__}, 1})

static void a_record_is_outdated_by_sizes_over_four_times_apart(void **state) {
  assert_false(match_now(OF_SIZE(1 << 20), 4 << 20, 0).is_outdated);
  assert_false(match_now(OF_SIZE(4 << 20), 1 << 20, 0).is_outdated);
  assert_true(match_now(OF_SIZE(1 << 20), 5 << 20, 0).is_outdated);
  assert_true(match_now(OF_SIZE(5 << 20), 1 << 20, 0).is_outdated);
  assert_false(match_now(OF_SIZE(4), 400, 0).is_outdated);
  assert_false(match_now((tt_evidence){0}, 1 << 30, 0).is_outdated);
}

static void so_it_is_by_what_its_checks_lacked(void **state) {
  tt_evidence cramped = OF_SIZE(64);
  cramped.room_needed = 100;
  for (room = 99; room <= 100; room++) {
    inputs_vary = room == 100;
    assert_int_equal(match_now(cramped, 64, 0).is_outdated, room == 100);
    assert_int_equal(match_now(OF_SIZE(64, .constant = true), 64, 0).is_outdated, inputs_vary);
    assert_false(match_now(OF_SIZE(64), 64, 0).is_outdated);
  }
}

static void of_two_outdated_records_the_nearer_in_size_answers(void **state) {
  tt_match far = match_now(OF_SIZE(1 << 14), 1 << 30, 1);
  tt_match near = match_now(OF_SIZE(1 << 24), 1 << 30, 2);
  assert_true(tt_match_is_better(&near, &far, false));
  assert_false(tt_match_is_better(&far, &near, false));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_record_covers_as_far_as_its_verdicts_last),
      cmocka_unit_test(a_time_out_lasts_until_the_limit_is_raised),
      cmocka_unit_test(a_cut_lasts_unless_the_effort_is_exhaustive),
      cmocka_unit_test(a_partial_record_answers_a_budget_that_is_no_larger),
      cmocka_unit_test(a_checkpoint_with_untried_configs_is_no_answer),
      cmocka_unit_test(without_its_winner_a_record_gives_the_next),
      cmocka_unit_test(records_have_one_order_whichever_is_read_first),
      cmocka_unit_test(a_record_is_outdated_by_sizes_over_four_times_apart),
      cmocka_unit_test(so_it_is_by_what_its_checks_lacked),
      cmocka_unit_test(of_two_outdated_records_the_nearer_in_size_answers),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
