/* The race and the ranking, on made-up samples. */
#include "evaluate/race.h"

#include <math.h>

#include "common.h"
#include "problem/rank.h"

enum { SERIES = 24, TRIALS = 200 };

typedef struct conditions {
  double noise;    /* each sample is off by up to this share */
  double drift;    /* all times swing by this share, over about 20 rounds */
  double outliers; /* the share of samples that take up to 10 times as long */
  double delay;    /* the mean of a wait that is added to each sample, in ticks of 32 ns */
} conditions;

static tt_series series[SERIES];

static double uniform(void) {
  return random_below(1 << 24) / (double)(1 << 24);
}

static size_t winner_of(const double *times, const uint64_t *scratch, size_t count, double window) {
  tt_entrant entrants[SERIES];
  size_t winner = 0;
  for (size_t i = 0; i < count; i++) entrants[i] = (tt_entrant){times[i], scratch ? scratch[i] : 0};
  tt_rank(entrants, count, window);
  while (entrants[winner].rank) winner++;
  return winner;
}

static double round_to_tick(double time, double delay) {
  return round(time / 0.032 - delay * log(1 - uniform()));
}

/* Returns the winner among series whose true times are given. */
static size_t race(const double *truth, size_t count, conditions w, double window) {
  double seconds = 0, phase = 7 * uniform(), times[SERIES];
  for (size_t i = 0; i < count; i++) series[i] = (tt_series){.racing = true};
  for (int round = 0; !round || !tt_race_update(&(tt_race){series, count, window}, seconds);
       round++)
    for (size_t i = 0; i < count; i++) {
      if (!series[i].racing) continue;
      double sample = truth[i] * (1 + w.drift * sin(phase + round / 3.0)) *
                      (1 + w.noise * (uniform() + uniform() - 1));
      if (uniform() < w.outliers) sample *= 1 + 9 * uniform();
      if (w.delay) sample = 0.032 * round_to_tick(sample, w.delay);
      assert_true(series[i].count < TT_MAX_ROUNDS);
      series[i].samples[series[i].count++] = sample;
      seconds += sample * 1e-6;
    }
  for (size_t i = 0; i < count; i++) times[i] = series[i].time;
  return winner_of(times, NULL, count, 0);
}

static void the_choice_is_within_two_percent_of_the_best(void **state) {
  const conditions conditionss[] = {
      {0.005}, {0.03}, {0.01, 0.2}, {0.01, 0, 0.05}, {0.02, 0.1, 0.03}};
  for (size_t w = 0; w < COUNT(conditionss); w++) {
    int misses = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
      double truth[SERIES];
      for (size_t i = 0; i < SERIES; i++) truth[i] = 50 * (1 + pow(uniform(), 2));
      truth[random_below(SERIES)] = 50;
      misses += truth[race(truth, SERIES, conditionss[w], 0)] > 50 * 1.02;
    }
    print_message("conditions %zu: %d misses in %d\n", w, misses, TRIALS);
    assert_in_range(misses, 0, TRIALS / 100);
  }
}

/* As a kernel of a few microseconds is timed under a cold cache. */
static void so_it_is_within_a_tenth_of_a_microsecond_under_larger_noise(void **state) {
  int misses = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    double truth[SERIES];
    for (size_t i = 0; i < SERIES; i++) truth[i] = 5.1 + uniform();
    truth[random_below(SERIES)] = 5;
    misses += truth[race(truth, SERIES, (conditions){.delay = 12}, 0)] > 5.1;
  }
  print_message("%d misses in %d\n", misses, TRIALS);
  assert_in_range(misses, 0, TRIALS / 50);
}

static void slow_lanes_are_dropped_early_and_leaders_get_the_samples(void **state) {
  assert_int_equal(race((double[]){200, 100, 110, 50.4, 50}, 5, (conditions){0.03}, 0) / 3, 1);
  for (int i = 0; i < 3; i++) assert_true(!series[i].racing && series[i].count == 2);
  assert_float_equal(series[0].time, 200, 15);
  assert_true(series[3].count >= 5 && series[4].count >= 5);
}

static void one_bad_sample_drops_no_lane(void **state) {
  series[0] = (tt_series){{900, 10}, 1, true};
  series[1] = (tt_series){{20, 20}, 1, true};
  for (uint32_t count = 1; count <= 2; count++) {
    series[0].count = series[1].count = count;
    assert_false(tt_race_update(&(tt_race){series, 2}, 0));
    assert_true(series[0].racing);
  }
}

static void ties_go_to_the_earlier_so_that_runs_agree(void **state) {
  for (int trial = 0; trial < TRIALS; trial++)
    assert_int_equal(race((double[]){80, 50.1, 50, 50}, 4, (conditions){0.005, 0.1}, 0), 1);
  assert_int_equal(winner_of((double[]){102, 100}, NULL, 2, 0), 1);
  assert_int_equal(winner_of((double[]){2.032, 2}, NULL, 2, 0), 0); /* one tick of the clock */
}

static void long_kernels_get_few_rounds(void **state) {
  race((double[]){1e6, 1e6}, 2, (conditions){0.1}, 0);
  assert_int_equal(series[0].count, 3);
}

static void the_scratch_window_keeps_and_prefers_a_slower_lane(void **state) {
  const double times[] = {10, 11.5, 11.9, 12.5};
  const uint64_t scratch[] = {900, 100, 100, 0};
  race(times, 4, (conditions){0.001}, 2);
  assert_true(series[1].racing && series[2].racing && !series[3].racing);
  assert_int_equal(winner_of(times, scratch, 4, 0), 0);
  assert_int_equal(winner_of(times, scratch, 4, 1), 0);
  assert_int_equal(winner_of(times, scratch, 4, 2), 1);
  assert_int_equal(winner_of(times, scratch, 4, 3), 3);
}

static void a_last_resort_ranks_last_and_drops_nobody(void **state) {
  tt_entrant entrants[] = {{1, 0, true}, {30}, {20}};
  tt_rank(entrants, 3, 0);
  assert_true(entrants[2].rank == 0 && entrants[1].rank == 1 && entrants[0].rank == 2);
  series[0] = (tt_series){{1, 1, 1}, 3, true, .last_resort = true};
  series[1] = (tt_series){{20, 20, 20}, 3, true};
  tt_race_update(&(tt_race){series, 2}, 0);
  assert_true(series[1].racing && series[1].time == 20);
  assert_float_equal(series[0].time, 1, 1e-6);
}

/* Another process's turns on the device add up to 4 ms to each sample. */
static void on_a_shared_device_the_choice_is_close_or_else_marked_as_unsure(void **state) {
  const double truth[] = {4400, 4100, 3700, 4700};
  int silent_misses = 0, unsure = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    tt_race shared = {series, COUNT(truth)};
    double seconds = 0, times[COUNT(truth)];
    for (size_t i = 0; i < COUNT(truth); i++) series[i] = (tt_series){.racing = true};
    do {
      for (size_t i = 0; i < COUNT(truth); i++) {
        if (!series[i].racing) continue;
        double sample = series[i].samples[series[i].count++] = truth[i] + 4000 * uniform();
        seconds += (trial % 2 ? 1e-6 : 1e-5) * sample; /* the waits between samples may be long */
      }
    } while (!tt_race_update(&shared, seconds));
    for (size_t i = 0; i < COUNT(truth); i++) times[i] = series[i].time;
    silent_misses += winner_of(times, NULL, COUNT(truth), 0) != 2 && !shared.is_unsure;
    unsure += shared.is_unsure;
  }
  print_message("%d misses with no warning in %d\n", silent_misses, TRIALS);
  assert_in_range(silent_misses, 0, TRIALS / 10);
  assert_in_range(unsure, 1, TRIALS / 2);
}

int main(int argc, char **argv) {
  clear_variables();
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(the_choice_is_within_two_percent_of_the_best),
      TEST(so_it_is_within_a_tenth_of_a_microsecond_under_larger_noise),
      TEST(slow_lanes_are_dropped_early_and_leaders_get_the_samples),
      TEST(one_bad_sample_drops_no_lane),
      TEST(ties_go_to_the_earlier_so_that_runs_agree),
      TEST(long_kernels_get_few_rounds),
      TEST(the_scratch_window_keeps_and_prefers_a_slower_lane),
      TEST(a_last_resort_ranks_last_and_drops_nobody),
      TEST(on_a_shared_device_the_choice_is_close_or_else_marked_as_unsure),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
