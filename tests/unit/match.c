/* The choice among a problem's records. */
#include "history/match.h"

#include "common.h"

static tt_candidate candidates[] = {
    {.identity = {0, 0}}, {.identity = {1, 1}}, {.identity = {2, 2}}};
static const tt_space space = {candidates, COUNT(candidates)};
static tritune_settings settings = {.candidate_timeout = 10};

/* A letter for each config, of which the space has the first three. A digit is a rank; p has
 * passed untimed, w is wrong, t timed out at 10 s, r is to be retried, and - is not there. */
static tt_match match_of(const char *letters, double created) {
  tt_entry entries[8];
  tt_record record = {.created = created, .entries = entries};
  for (uint64_t i = 0; letters[i]; i++) {
    char letter = letters[i];
    if (letter == '-') continue;
    tt_entry *entry = &entries[record.entry_count++];
    *entry = (tt_entry){.identity = {i, i}, .limit = 10};
    entry->rank = letter <= '9' ? (size_t)(letter - '0') : TT_NONE;
    entry->outcome.verdict = letter == 'w'   ? TRITUNE_VERDICT_WRONG_RESULT
                             : letter == 't' ? TRITUNE_VERDICT_TIMED_OUT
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

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_record_covers_as_far_as_its_verdicts_last),
      cmocka_unit_test(a_time_out_lasts_until_the_limit_is_raised),
      cmocka_unit_test(without_its_winner_a_record_gives_the_next),
      cmocka_unit_test(records_have_one_order_whichever_is_read_first),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
