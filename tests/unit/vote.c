/* The vote, on made-up trials. */
#include "evaluate/vote.h"

#include "common.h"

static const char *outputs; /* a letter for each voter */
static char kept;

static tritune_status run(void *user, tt_voter *e, tt_purpose purpose, tritune_error *error) {
  static uint64_t changed = 1;
  if (purpose != TT_COMPARE) kept = outputs[e->index];
  e->seen = (tt_trial_result){&changed, .mismatch = outputs[e->index] == kept ? NULL : "differs"};
  return TRITUNE_OK;
}

static void expect(const char *given, const char *rejected, bool tie) {
  tt_voter voters[8] = {0};
  tt_pool pool = {0};
  outputs = given;
  for (size_t i = 0; given[i]; i++)
    voters[i] = (tt_voter){.index = i, .description = "config", .votes = 1};
  tt_vote vote = {run, NULL, voters,       voters + strlen(given), scrap(sizeof(tt_argument)),
                  1,   true, .pool = &pool};
  assert_int_equal(tt_vote_hold(&vote, &rig.error), TRITUNE_OK);
  for (size_t i = 0; given[i]; i++)
    assert_int_equal(voters[i].objection != NULL, rejected[i] == 'x');
  assert_int_equal(vote.tie != NULL, tie);
  tt_pool_free(&pool);
}

static void the_largest_group_is_right_and_a_tie_goes_to_the_earliest(void **state) {
  expect("aaa", "...", false);
  expect("baca", "x.x.", false);
  expect("abab", ".x.x", true);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_largest_group_is_right_and_a_tie_goes_to_the_earliest)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
