/* The ledger's states, and its ranking. */
#include "problem/ledger.h"

#include "common.h"

static tt_ledger ledger;
static tritune_settings settings;

static int open_ledger(void **state) {
  ledger = (tt_ledger){0};
  settings = (tritune_settings){0};
  for (uint64_t i = 0; i < 3; i++)
    tt_ledger_add(&ledger, (tt_hash){i, i}, (tritune_outcome){"own", "call", i}, i == 2);
  return 0;
}

static int close_ledger(void **state) {
  tt_ledger_free(&ledger);
  return 0;
}

static void pass_at(size_t index, double time) {
  tt_ledger_pass(&ledger, index);
  tt_ledger_set_time(&ledger, index, time, 0, 5);
}

static tt_entry stored(uint64_t identity, tritune_verdict verdict, size_t rank, double time) {
  tt_entry entry = {
      .identity = {identity, identity},
      .outcome = {"theirs", "call", 9, verdict, "", time, .samples = time > 0, .stored = true},
      .rank = rank};
  tt_entry_derive_state(&entry, false);
  return entry;
}

static void a_candidate_leads_only_once_it_is_ranked(void **state) {
  assert_int_equal(tt_ledger_count(&ledger, TT_UNTRIED), 3);
  pass_at(0, 20);
  pass_at(1, 10);
  tt_ledger_pass(&ledger, 2);
  assert_int_equal(tt_ledger_leader(&ledger), TT_NONE);
  assert_true(tt_ledger_rank(&ledger, &settings));
  assert_int_equal(tt_ledger_leader(&ledger), 1);
  assert_int_equal(ledger.entries[2].state, TT_PASSED);
  tt_ledger_reject(&ledger, 1, tt_failure_to_build(TRITUNE_DOES_NOT_FIT, "too wide"));
  assert_int_equal(tt_ledger_leader(&ledger), 0);
  assert_int_equal(ledger.entries[1].outcome.samples, 0);
}

static void only_a_failure_that_would_recur_is_final(void **state) {
  const struct {
    tritune_status status;
    tt_state state;
  } cases[] = {{TRITUNE_COMPILE_FAILED, TT_REJECTED}, {TRITUNE_DOES_NOT_FIT, TT_REJECTED},
               {TRITUNE_NO_MEMORY, TT_TO_RETRY},      {TRITUNE_SYSTEM, TT_TO_RETRY},
               {TRITUNE_TIMED_OUT, TT_TO_RETRY},      {TRITUNE_CANCELLED, TT_TO_RETRY}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    size_t changes = ledger.changes;
    tt_ledger_reject(&ledger, 0, tt_failure_to_build(cases[i].status, "why"));
    assert_int_equal(ledger.entries[0].state, cases[i].state);
    assert_int_equal(ledger.changes > changes, cases[i].state == TT_REJECTED);
  }
}

static void a_trusted_candidate_can_be_a_last_resort(void **state) {
  pass_at(0, 20);
  pass_at(2, 10);
  settings.reference_only = true;
  assert_true(tt_ledger_rank(&ledger, &settings));
  assert_int_equal(tt_ledger_leader(&ledger), 0);
}

static void stored_times_are_rescaled_and_absent_entries_never_lead(void **state) {
  tt_entry fastest = stored(7, TRITUNE_VERDICT_PASSED, 0, 1),
           old = stored(0, TRITUNE_VERDICT_PASSED, 1, 10);
  tt_ledger_restore(&ledger, TT_NONE, &fastest);
  tt_ledger_restore(&ledger, TT_NONE, &fastest);
  tt_ledger_restore(&ledger, 0, &old);
  assert_int_equal(ledger.total, 4);
  assert_string_equal(ledger.entries[0].outcome.description, "own");
  assert_int_equal(tt_ledger_leader(&ledger), 0);
  tt_ledger_rescale(&ledger, 2);
  pass_at(1, 15);
  assert_true(tt_ledger_rank(&ledger, &settings));
  assert_int_equal(tt_ledger_leader(&ledger), 1);
  assert_int_equal(ledger.entries[3].rank, 0);
}

static void reopening_takes_only_the_stored_verdicts_of_a_vote(void **state) {
  tt_entry wrong = stored(0, TRITUNE_VERDICT_WRONG_RESULT, TT_NONE, 0),
           broken = stored(1, TRITUNE_VERDICT_COMPILE_FAILED, TT_NONE, 0);
  pass_at(2, 10);
  assert_false(tt_ledger_reopen_votes(&ledger, true));
  tt_ledger_restore(&ledger, 0, &wrong);
  tt_ledger_restore(&ledger, 1, &broken);
  assert_true(tt_ledger_reopen_votes(&ledger, true));
  assert_int_equal(ledger.entries[0].state, TT_UNTRIED);
  assert_int_equal(ledger.entries[1].state, TT_REJECTED);
  assert_int_equal(ledger.entries[2].state, TT_PASSED);
}

#define ON_LEDGER(name) cmocka_unit_test_setup_teardown(name, open_ledger, close_ledger)

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_LEDGER(a_candidate_leads_only_once_it_is_ranked),
      ON_LEDGER(only_a_failure_that_would_recur_is_final),
      ON_LEDGER(a_trusted_candidate_can_be_a_last_resort),
      ON_LEDGER(stored_times_are_rescaled_and_absent_entries_never_lead),
      ON_LEDGER(reopening_takes_only_the_stored_verdicts_of_a_vote),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
