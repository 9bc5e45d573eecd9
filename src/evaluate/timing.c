#include "evaluate/timing.h"

#include <math.h>

#include "base/clock.h"
#include "evaluate/race.h"
#include "problem/rank.h"

/* A warm sample repeats a short launch for about this long, so that the clock's tick is small. */
#define WARM_SAMPLE_MICROSECONDS 60.0
#define SECONDS_BETWEEN_RESULTS 0.25
enum { MOST_REPEATS = 20 };

typedef struct timing {
  tt_evaluator *evaluator;
  tt_runner *runner;
  tt_race race;
  size_t *candidate_of; /* each series' */
  uint32_t repeats;
  /* For each sample of a round. */
  tt_sample *samples;
  size_t *series_of;
  double *times;
  tt_failure *failures;
} timing;

/* Every series that is racing once, shuffled: a sample's place in the queue sways its time. */
static tritune_status run_round(timing *t, size_t round, tritune_error *error) {
  size_t count = 0, total = t->race.count;
  for (size_t series = 0; series < total; series++) {
    if (!t->race.series[series].racing) continue;
    size_t place = tt_scan_mix(round * TT_MAX_CONFIGS + series) % (count + 1);
    t->series_of[count++] = t->series_of[place];
    t->series_of[place] = series;
  }
  for (size_t i = 0; i < count; i++) {
    t->samples[i] = (tt_sample){(uint32_t)t->candidate_of[t->series_of[i]], t->repeats};
    t->failures[i] = (tt_failure){0};
  }
  TT_TRY(tt_progress_step(t->evaluator->progress, "timing", total - count, total, error));
  tritune_status status =
      tt_runner_time(t->runner, t->samples, count, t->times, t->failures, error);
  for (size_t i = 0; i < count; i++) {
    tt_series *series = &t->race.series[t->series_of[i]];
    series->failed = t->failures[i].status;
    series->racing = !series->failed;
    if (series->failed)
      tt_ledger_reject(t->evaluator->ledger, t->samples[i].slot, t->failures[i]);
    else
      series->samples[series->count++] = t->times[i];
  }
  return status;
}

/* Repeats need launches that can follow each other: a warm cache, and nothing to restore. */
static void calibrate(timing *t) {
  double best = INFINITY;
  if (t->evaluator->problem->settings->l2 != TT_WARM || t->runner->here.restore_count) return;
  for (const tt_series *one = t->race.series; one < t->race.series + t->race.count; one++)
    if (one->count) best = fmin(best, one->samples[0]);
  t->repeats = (uint32_t)fmax(1, fmin(2 * WARM_SAMPLE_MICROSECONDS / fmax(best, 1), MOST_REPEATS));
  for (size_t i = 0; t->repeats > 1 && i < t->race.count; i++) t->race.series[i].count = 0;
}

static void enter_times(timing *t, bool dropped_only) {
  for (size_t i = 0; i < t->race.count; i++) {
    const tt_series *one = &t->race.series[i];
    if (one->failed || (dropped_only && one->racing)) continue;
    tt_ledger_set_time(t->evaluator->ledger, t->candidate_of[i], one->time, one->spread,
                       one->count);
  }
}

static tritune_status rank(tt_evaluator *e, tritune_error *error) {
  return tt_ledger_rank(e->ledger, e->problem->settings) ? TRITUNE_OK : tt_no_memory(error);
}

/* A long race tells the ledger of those that it has dropped, so that a killed tuning resumes. It
 * cannot where there are stored times, which are not yet on today's scale. */
static tritune_status run_race(timing *t, bool has_stored_times, tritune_error *error) {
  double start = tt_now(), entered = start;
  for (size_t round = 0;; round++) {
    TT_TRY(run_round(t, round, error));
    if (!round) calibrate(t);
    if (!round && t->repeats > 1) continue;
    if (tt_race_update(&t->race, tt_now() - start)) return TRITUNE_OK;
    if (round && tt_now() > t->evaluator->deadlines.end) break;
    if (has_stored_times || tt_now() - entered < SECONDS_BETWEEN_RESULTS) continue;
    entered = tt_now();
    enter_times(t, true);
    TT_TRY(rank(t->evaluator, error));
  }
  t->evaluator->cut_short = true;
  return TRITUNE_OK;
}

tritune_status tt_time_candidates(tt_evaluator *e, tt_runner *runner, const bool *disputed,
                                  tritune_error *error) {
  const tritune_settings *settings = e->problem->settings;
  const tt_entry *entries = e->ledger->entries;
  tt_pool *pool = &runner->memory->pool;
  size_t count = e->ledger->count, leader = tt_ledger_leader(e->ledger);
  timing t = {
      .evaluator = e,
      .runner = runner,
      .race = {.series = TT_NEW(pool, tt_series, count), .window = tt_scratch_window(settings)},
      .candidate_of = TT_NEW(pool, size_t, count),
      .repeats = 1,
      .samples = TT_NEW(pool, tt_sample, count),
      .series_of = TT_NEW(pool, size_t, count),
      .times = TT_NEW(pool, double, count),
      .failures = TT_NEW(pool, tt_failure, count)};
  if (pool->failed) return tt_no_memory(error);
  bool any_callback = false, any_new = false;
  for (size_t i = 0; i < count; i++) {
    const tritune_config *config = runner->memory->codes[i].config;
    if (!config || (i != leader && entries[i].state != TT_PASSED && !disputed[i])) continue;
    t.race.series[t.race.count].racing = true;
    t.race.series[t.race.count].last_resort =
        disputed[i] || (entries[i].trusted && settings->reference_only);
    t.candidate_of[t.race.count++] = i;
    any_callback |= !config->kernel;
    any_new |= i != leader;
  }
  if (!any_new) return TRITUNE_OK;
  double before = leader == TT_NONE ? 0 : entries[leader].outcome.time_us;
  TT_TRY(tt_runner_begin_timing(runner, any_callback, error));
  TT_TRY(run_race(&t, leader != TT_NONE, error));
  enter_times(&t, false);
  e->evidence.timing_doubt = fmax(e->evidence.timing_doubt, t.race.doubt);
  e->evidence.disturbed |= t.race.is_unsure;
  if (t.race.is_unsure)
    tt_progress_note(e->progress,
                     "the times varied so much that the winner may be %.0f%% slower than the best; "
                     "tune it while nothing else uses the device",
                     100 * t.race.doubt);
  /* Times from another day are put on today's scale through the leader, which ran on both. */
  if (before > 0 && tt_has_passed(&entries[leader]))
    tt_ledger_rescale(e->ledger, entries[leader].outcome.time_us / before);
  return rank(e, error);
}
