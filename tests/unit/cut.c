/* The cut's rule, and its replay on recorded tunings with the strategy's order of compiles. Other
 * recordings of the same form can be given as arguments. */
#include "search/cut.h"

#include <glob.h>
#include <math.h>
#include <zlib.h>

#include "common.h"
#include "search/strategy.h"

enum { MOST_CONFIGS = 96, MOST_ROWS = 20000, THREADS = 16, DRAWS = 300 };

static tt_ledger ledger;
static tritune_settings settings;
static glob_t recordings;

static void open_ledger(size_t count) {
  tt_ledger_free(&ledger);
  ledger = (tt_ledger){0};
  for (uint64_t i = 0; i < count; i++)
    tt_ledger_add(&ledger, (tt_hash){i, i}, (tritune_outcome){"", "call", i}, false);
}

static void pass(size_t index, double time, double compile_seconds) {
  tt_ledger_pass(&ledger, index);
  tt_ledger_set_time(&ledger, index, time, 0, 5);
  tt_ledger_set_compile_seconds(&ledger, index, compile_seconds);
  assert_true(tt_ledger_rank(&ledger, &settings));
}

static void cut(size_t index, double seconds) {
  tt_ledger_set_compile_seconds(&ledger, index, seconds);
  tt_ledger_reject(&ledger, index, tt_failure_of_cut(seconds, &ledger.pool));
}

static double limit(void) {
  return tt_cut_limit(&ledger, &settings, 0);
}

static void the_limit_needs_two_leaders_of_different_code(void **state) {
  open_ledger(5);
  pass(0, 10, 0.1);
  pass(1, 10, 0.1);
  assert_true(isinf(limit()));
  pass(2, 20, 0.2);
  assert_true(limit() == 3);
  pass(4, 30, 0.3);
  assert_true(limit() == 2);
  pass(3, 5, 0); /* a leader whose compile is not known may have taken any time */
  assert_true(isinf(limit()));
}

static void it_follows_the_five_fastest_and_those_yet_to_be_timed(void **state) {
  open_ledger(8);
  for (size_t i = 0; i < 8; i++) pass(i, 10 + (double)i, i < 5 ? 2 + (double)i : 0.1);
  assert_true(limit() == 12);
  assert_true(tt_cut_limit(&ledger, &settings, 8) == 24);
  assert_true(isinf(tt_cut_limit(&ledger, &(tritune_settings){.effort = TT_EXHAUSTIVE}, 0)));
}

static void it_is_lower_where_longer_compiles_have_been_slower(void **state) {
  open_ledger(5);
  for (size_t i = 0; i < 3; i++) pass(i, 10 + (double)i, 0.125);
  pass(3, 14, 0.5);
  assert_true(limit() == 2);
  pass(4, 16, 0.75);
  assert_true(limit() == 1);
}

static void a_cut_stands_until_the_limit_has_grown_by_half(void **state) {
  open_ledger(5);
  pass(4, 30, 2);
  pass(0, 10, 1.9);
  pass(1, 20, 2.1);
  cut(2, 3);
  cut(3, 4.5);
  tt_cut_review(&ledger, &settings);
  assert_int_equal(ledger.entries[2].state, TT_UNTRIED);
  assert_int_equal(ledger.entries[3].state, TT_REJECTED);
}

typedef struct row {
  char description[160];
  double time, seconds; /* a config that failed has an infinite time */
} row;

static size_t read_rows(const char *path, row *rows) {
  char header[256], line[256];
  size_t count = 0;
  gzFile file = gzopen(path, "r");
  assert_non_null(file);
  assert_non_null(gzgets(file, header, sizeof header));
  for (row *r = rows; count < MOST_ROWS && gzgets(file, line, sizeof line); r++, count++) {
    char *name = header, *value = line, *end = r->description;
    for (; strncmp(name, "time_ms,", strlen("time_ms,")) != 0; name = strchr(name, ',') + 1) {
      int length = (int)strcspn(value, ",");
      end += sprintf(end, "%.*s=%.*s, ", (int)strcspn(name, ","), name, length, value);
      value += length + 1;
    }
    r->time = *value == ',' ? INFINITY : 1000 * strtod(value, NULL);
    r->seconds = strtod(strchr(value, ',') + 1, NULL) / 1000;
  }
  gzclose(file);
  return count;
}

typedef struct result {
  double time, seconds; /* of the pick, and until the last compile ends */
} result;

/* Each candidate is timed as soon as it has compiled. */
static void run_compiles(const row *rows, const size_t *queue, size_t count, double *now) {
  size_t running[THREADS], busy = 0;
  double began[THREADS];
  for (size_t next = 0; next < count || busy;) {
    for (; next < count && busy < THREADS; busy++, next++) {
      running[busy] = queue[next];
      began[busy] = *now;
    }
    double most = limit(), end = INFINITY;
    size_t first = 0;
    for (size_t i = 0; i < busy; i++) {
      double own = began[i] + fmin(rows[running[i]].seconds, most);
      if (own < end) first = i;
      end = fmin(end, own);
    }
    *now = fmax(*now, end);
    size_t index = running[first];
    if (began[first] + rows[index].seconds > *now)
      cut(index, *now - began[first]);
    else if (isinf(rows[index].time))
      tt_ledger_reject(&ledger, index, tt_failure_to_build(TRITUNE_DOES_NOT_FIT, "recorded"));
    else
      pass(index, rows[index].time, rows[index].seconds);
    running[first] = running[--busy];
    began[first] = began[busy];
  }
}

static result replay(const row *rows, size_t count, tt_setting_effort effort) {
  static const tritune_config listed;
  tt_candidate candidates[MOST_CONFIGS];
  size_t queue[MOST_CONFIGS];
  double now = 0;
  for (size_t i = 0; i < count; i++)
    candidates[i] = (tt_candidate){&listed, .description = rows[i].description};
  settings.effort = effort;
  open_ledger(count);
  while (tt_ledger_count(&ledger, TT_UNTRIED)) {
    size_t proposed =
        tt_strategy_propose(&(tt_space){candidates, count}, &ledger, &settings, queue);
    size_t untried = 0;
    for (size_t i = 0; i < proposed; i++)
      if (ledger.entries[queue[i]].state == TT_UNTRIED) queue[untried++] = queue[i];
    run_compiles(rows, queue, untried, &now);
    tt_cut_review(&ledger, &settings);
  }
  size_t leader = tt_ledger_leader(&ledger);
  return (result){leader == TT_NONE ? 0 : rows[leader].time, now};
}

/* On a busy machine, shared cores and caches add up to `load` to each compile's processor time. */
static void replay_lists(size_t count, double load) {
  static row rows[MOST_ROWS];
  unsigned short seed[3] = {1, 2, 3};
  double loss = 0, seconds = 0, uncut_seconds = 0, lists = 0;
  for (size_t f = 0; f < recordings.gl_pathc; f++) {
    size_t total = read_rows(recordings.gl_pathv[f], rows);
    assert_true(total >= count);
    for (int draw = 0; draw < DRAWS / (count > THREADS ? 5 : 1); draw++) {
      row list[MOST_CONFIGS];
      for (size_t i = 0; i < count && i < total; i++) {
        row *other = &rows[i + (size_t)nrand48(seed) % (total - i)];
        list[i] = *other;
        *other = rows[i];
        rows[i] = list[i];
        list[i].seconds *= 1 + load * erand48(seed);
      }
      result full = replay(list, count, TT_FULL), uncut = replay(list, count, TT_EXHAUSTIVE);
      if (!uncut.time) continue;
      assert_true(full.time > 0);
      loss += full.time / uncut.time - 1;
      seconds += full.seconds;
      uncut_seconds += uncut.seconds;
      lists++;
    }
  }
  print_message("%2zu configs, load %.0f%%: picks %.2f%% slower, in %.1f s against %.1f s\n", count,
                100 * load, 100 * loss / lists, seconds / lists, uncut_seconds / lists);
  assert_true(loss / lists < 0.02);
  assert_true(seconds < uncut_seconds);
}

static void recorded_picks_stay_within_two_percent_on_an_idle_or_a_busy_machine(void **state) {
  const size_t counts[] = {4, 9, 24, MOST_CONFIGS};
  for (int load = 0; load < 2; load++)
    for (size_t i = 0; i < COUNT(counts); i++) replay_lists(counts[i], 0.5 * load);
}

int main(int argc, char **argv) {
  if (argc == 1) glob("python/tritune/bench/replay/spaces/*.csv.gz", 0, NULL, &recordings);
  for (int i = 1; i < argc; i++) glob(argv[i], i > 1 ? GLOB_APPEND : 0, NULL, &recordings);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_limit_needs_two_leaders_of_different_code),
      cmocka_unit_test(it_follows_the_five_fastest_and_those_yet_to_be_timed),
      cmocka_unit_test(it_is_lower_where_longer_compiles_have_been_slower),
      cmocka_unit_test(a_cut_stands_until_the_limit_has_grown_by_half),
      cmocka_unit_test(recorded_picks_stay_within_two_percent_on_an_idle_or_a_busy_machine),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  tt_ledger_free(&ledger);
  globfree(&recordings);
  return failures;
}
