/* Processes that share a batch. Left alone, each would choose another winner: its inputs make the
 * config of its own number the fastest. */
#include <signal.h>
#include <unistd.h>

#include "support.h"

enum { RANKS = 4, PROBLEMS = 12, SHARE = PROBLEMS / RANKS };

/* The key-value store: a file for each key, linked into place. */
static char *file_of(const char *key) {
  char *name = format("%s", key);
  for (char *slash; (slash = strchr(name, '/'));) *slash = '.';
  return place(name);
}

static tritune_status put(void *user, const char *key, const char *value, tritune_error *error) {
  const char *draft = place(format("draft-%d", getpid()));
  write_file(draft, value, strlen(value));
  if (link(draft, file_of(key))) assert_int_equal(access(file_of(key), F_OK), 0);
  unlink(draft);
  return TRITUNE_OK;
}

static tritune_status get(void *user, const char *key, double seconds, char **value,
                          tritune_error *error) {
  const char *path = file_of(key);
  for (double end = seconds_now() + seconds; access(path, F_OK); usleep(5000))
    if (seconds_now() >= end) return TRITUNE_NOT_FOUND;
  *value = strdup(read_file(path, NULL));
  return TRITUNE_OK;
}

static void join(uint32_t rank, bool connected) {
  tritune_exchange exchange = {sizeof exchange,       rank, RANKS, NULL, connected ? put : NULL,
                               connected ? get : NULL};
  OK(tritune_settings_set_exchange(rig.settings, &exchange, &rig.error));
}

static tritune_call *problem(int index) {
  return quartet(format("%d", index), N);
}

typedef struct result {
  tally tally;
  size_t warnings;
  char winners[PROBLEMS + 1];
} result;

/* Each rank lists the problems in another order. */
static void tune_share(uint32_t rank, bool connected, result *r) {
  tritune_call *calls[PROBLEMS];
  join(rank, connected);
  tritune_batch *batch = new_batch();
  for (int i = 0; i < PROBLEMS; i++) {
    int index = (i + 5 * (int)rank) % PROBLEMS;
    add_to_batch(batch, calls[index] = problem(index), N, (float)rank + 1);
  }
  OK(finish_batch(batch, NULL, &r->tally));
  r->warnings = rig.warning_count;
  OK(tritune_settings_set_exchange(rig.settings, NULL, &rig.error));
  for (int i = 0; connected && i < PROBLEMS; i++)
    r->winners[i] = *RUN(calls[i])->winner->description;
}

static char *stored_winners(void) {
  char *winners = scrap(PROBLEMS);
  set("require_stored", "on");
  for (int i = 0; i < PROBLEMS; i++) winners[i] = *RUN(problem(i))->winner->description;
  set("require_stored", "off");
  return winners;
}

static bool die_in_the_second(void *user, const tritune_progress *progress) {
  if (progress->problems_done == 1 && !strcmp(progress->phase, "timing")) raise(SIGKILL);
  return true;
}

typedef enum { PRESENT, ABSENT, DYING } fate;

/* Rank 0 has tuned everything before. Returns the results, which it has found to agree. */
static result *share(fate last, const char *deadline, bool one_store) {
  result *results = shared_memory(RANKS * sizeof *results);
  pid_t children[RANKS];
  uint32_t started = last == ABSENT ? RANKS - 1 : RANKS;
  set("shard_deadline", deadline);
  use_store("rank0");
  for (int i = 0; !one_store && i < PROBLEMS; i++) RUN(problem(i));
  for (uint32_t rank = started; rank--;) {
    bool dying = last == DYING && rank == RANKS - 1;
    if (!(children[rank] = start_child())) {
      if (!one_store) use_store(format("rank%u", rank));
      if (dying) tritune_settings_set_progress(rig.settings, die_in_the_second, NULL);
      tune_share(rank, true, &results[rank]);
      _exit(0);
    }
    if (dying) assert_int_equal(ending_of(children[rank]), -SIGKILL);
  }
  uint32_t living = last == PRESENT ? RANKS : RANKS - 1;
  for (uint32_t rank = 0; rank < living; rank++) assert_int_equal(ending_of(children[rank]), 0);
  for (uint32_t rank = 0; rank < living; rank++) {
    assert_int_equal(results[rank].tally.reports, PROBLEMS);
    assert_string_equal(results[rank].winners, results[0].winners);
    if (!one_store) use_store(format("rank%u", rank));
    assert_string_equal(stored_winners(), results[0].winners); /* so they agree after a restart */
  }
  return results;
}

static size_t wins_of(const result *r, uint32_t rank) {
  size_t wins = 0;
  for (int i = 0; i < PROBLEMS; i++) wins += r->winners[i] == (char)('1' + rank);
  return wins;
}

static void four_processes_divide_twelve_problems_whatever_one_has_stored(void **state) {
  const result *results = share(PRESENT, "5m", false);
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    const tally *t = &results[rank].tally;
    assert_int_equal(rank ? t->tuned : t->stored, SHARE);
    assert_int_equal(t->shared, PROBLEMS - SHARE);
    assert_int_equal(t->timed_launches > 0, rank > 0);
    assert_int_equal(results[rank].warnings, 0);
    assert_int_equal(wins_of(results, rank), SHARE);
  }
}

static void three_agree_when_the_fourth_never_starts(void **state) {
  const result *results = share(ABSENT, "300ms", false);
  assert_int_equal(wins_of(results, 3), 0);
  assert_true(results[0].warnings + results[1].warnings + results[2].warnings >= SHARE);
}

static void three_agree_and_keep_its_result_when_the_fourth_dies_half_way(void **state) {
  assert_int_equal(wins_of(share(DYING, "300ms", false), 3), 1);
}

static void with_no_patience_and_one_store_they_still_agree(void **state) {
  share(PRESENT, "0", true);
}

static void job_arrays_divide_the_problems_and_their_stores_merge(void **state) {
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    result r;
    use_store(format("rank%u", rank));
    tune_share(rank, false, &r);
    assert_int_equal(r.tally.reports, SHARE);
  }
  use_store("merged");
  for (uint32_t rank = 0; rank < RANKS; rank++)
    OK(tritune_store_merge(rig.settings, place(format("rank%u", rank)), NULL, &rig.error));
  assert_int_equal(store_totals().records, PROBLEMS);
  assert_int_equal(strlen(stored_winners()), PROBLEMS);
}

static void the_first_winner_published_stands_outside_a_batch_too(void **state) {
  WINNER(run_on(problem(0), N, 1), "1");
  const char *warm = format("%s", tritune_settings_get(rig.settings, "cache_dir"));
  forget_verdicts();
  join(1, true);
  CHOICE(run_on(problem(0), N, 2), "tuned");
  set("cache_dir", warm);
  join(0, true);
  const tritune_report *report = RUN(problem(0));
  CHOICE(report, "shared");
  WINNER(report, "2");
}

static void a_call_that_is_in_use_takes_the_agreed_winner(void **state) {
  tritune_call *call = problem(0);
  WINNER(RUN(call), "1");
  forget_verdicts();
  join(1, true);
  run_on(problem(0), N, 2);
  set("shard_deadline", "0");
  tritune_batch *batch = new_batch();
  add_to_batch(batch, call, N, 1);
  tally t;
  OK(finish_batch(batch, NULL, &t));
  WINNER(RUN(call), "2");
}

static tritune_status refuse(void *user, const char *key, double seconds, char **value,
                             tritune_error *error) {
  snprintf(error->message, sizeof error->message, "connection lost");
  return TRITUNE_SYSTEM;
}

static tritune_status babble(void *user, const char *key, double seconds, char **value,
                             tritune_error *error) {
  *value = strdup("{\"candidates\":[1,{\"identity\":\"0");
  return TRITUNE_OK;
}

static void an_exchange_that_fails_or_makes_no_sense_does_not_cost_the_launch(void **state) {
  for (int i = 0; i < 2; i++) {
    tritune_exchange exchange = {sizeof exchange, 0, RANKS, NULL, put, i ? babble : refuse};
    OK(tritune_settings_set_exchange(rig.settings, &exchange, &rig.error));
    CHOICE(RUN(problem(i)), "tuned");
    SAYS(rig.warnings, i ? "is no record of this problem" : "connection lost");
  }
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(four_processes_divide_twelve_problems_whatever_one_has_stored),
      TEST(three_agree_when_the_fourth_never_starts),
      TEST(three_agree_and_keep_its_result_when_the_fourth_dies_half_way),
      TEST(with_no_patience_and_one_store_they_still_agree),
      TEST(job_arrays_divide_the_problems_and_their_stores_merge),
      TEST(the_first_winner_published_stands_outside_a_batch_too),
      TEST(a_call_that_is_in_use_takes_the_agreed_winner),
      TEST(an_exchange_that_fails_or_makes_no_sense_does_not_cost_the_launch),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
