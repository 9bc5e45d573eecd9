#include "evaluate/timing.h"

#include <math.h>

#include "evaluate/race.h"
#include "problem/rank.h"

/* A warm sample repeats a short launch for about this long, so that the clock's tick is small. */
#define WARM_SAMPLE_MICROSECONDS 60.0
#define SECONDS_BETWEEN_RESULTS 0.25
/* A config loses a tie if it is behind, with a warm cache, by both this share of the cold time and
 * so many microseconds. The cache makes too little difference to a long kernel to break its ties.
 */
#define WARM_GAP_SHARE 0.02
#define WARM_GAP_MICROSECONDS 0.1
#define LONG_KERNEL_MICROSECONDS 1000.0
enum { MOST_REPEATS = 20, ROUGH_ROUNDS = 8, MOST_WARM_ROUNDS = 64 };

typedef struct timing {
  tt_evaluator *evaluator;
  tt_runner *runner;
  tt_race race;
  size_t *candidate_of; /* each series' */
  size_t
      *timed_as; /* for each candidate: the one of identical code whose time it takes, or TT_NONE */
  uint32_t repeats;
  bool keeps_cache;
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
    t->samples[i] =
        (tt_sample){(uint32_t)t->candidate_of[t->series_of[i]], t->repeats, t->keeps_cache};
    t->failures[i] = (tt_failure){0};
  }
  TT_TRY(tt_pace_step(&t->evaluator->pace, t->evaluator->progress, "timing", total - count, total,
                      error));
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
static uint32_t warm_repeats(const timing *t, double time) {
  if (t->runner->here.restore_count) return 1;
  return (uint32_t)fmax(1, fmin(2 * WARM_SAMPLE_MICROSECONDS / fmax(time, 1), MOST_REPEATS));
}

static void calibrate(timing *t) {
  double best = INFINITY;
  if (t->evaluator->problem->settings->l2 != TT_WARM) return;
  for (const tt_series *one = t->race.series; one < t->race.series + t->race.count; one++)
    if (one->count) best = fmin(best, one->samples[0]);
  t->repeats = warm_repeats(t, best);
  for (size_t i = 0; t->repeats > 1 && i < t->race.count; i++) t->race.series[i].count = 0;
}

static void enter_times(timing *t, bool dropped_only) {
  for (size_t i = 0; i < t->race.count; i++) {
    const tt_series *one = &t->race.series[i];
    if (one->failed || (dropped_only && one->racing)) continue;
    tt_ledger_set_time(t->evaluator->ledger, t->candidate_of[i], one->time, one->spread,
                       one->count);
  }
  tt_ledger *ledger = t->evaluator->ledger;
  for (size_t i = 0; i < ledger->count; i++) {
    const tt_entry *twin = t->timed_as[i] == TT_NONE ? NULL : &ledger->entries[t->timed_as[i]];
    if (twin && tt_has_passed(twin) && twin->outcome.samples)
      tt_ledger_set_time(ledger, i, twin->outcome.time_us, twin->outcome.spread_us,
                         twin->outcome.samples);
    if (twin && twin->loses_ties) tt_ledger_lose_ties(ledger, i);
  }
}

static tritune_status rank(tt_evaluator *e, tritune_error *error) {
  return tt_ledger_rank(e->ledger, e->problem->settings) ? TRITUNE_OK : tt_no_memory(error);
}

/* A long race tells the ledger of those that it has dropped, so that a killed tuning resumes. It
 * cannot where there are earlier times, which are not yet on today's scale. */
static tritune_status run_race(timing *t, bool has_earlier_times, tritune_error *error) {
  const tt_pace *pace = &t->evaluator->pace;
  double start = tt_pace_now(pace), entered = start;
  for (size_t round = 0;; round++) {
    TT_TRY(run_round(t, round, error));
    if (!round) calibrate(t);
    if (!round && t->repeats > 1) continue;
    if (tt_race_update(&t->race, tt_pace_now(pace) - start)) return TRITUNE_OK;
    if (t->evaluator->is_rough && round + 1 >= ROUGH_ROUNDS) return TRITUNE_OK;
    if (round && tt_pace_now(pace) > t->evaluator->deadlines.end) break;
    if (has_earlier_times || tt_pace_now(pace) - entered < SECONDS_BETWEEN_RESULTS) continue;
    entered = tt_pace_now(pace);
    enter_times(t, true);
    TT_TRY(rank(t->evaluator, error));
  }
  t->evaluator->cut_short = true;
  return TRITUNE_OK;
}

static bool have_same_code(const timing *t, size_t a, size_t b) {
  const tt_code *codes = t->runner->memory->codes;
  return a == b || (codes[a].config && codes[a].config->kernel && codes[b].config &&
                    tt_hash_equal(codes[a].launch, codes[b].launch));
}

/* A candidate with identical code that has a time or is to get one, or TT_NONE. */
static size_t find_twin(const timing *t, size_t index) {
  const tt_ledger *ledger = t->evaluator->ledger;
  if (ledger->entries[index].state != TT_PASSED) return TT_NONE;
  for (size_t i = 0; i < ledger->count; i++) {
    const tt_entry *other = &ledger->entries[i];
    bool is_timed = other->state == TT_RANKED ||
                    (other->state == TT_PASSED && i < index && t->timed_as[i] == TT_NONE);
    if (is_timed && other->trusted == ledger->entries[index].trusted && have_same_code(t, index, i))
      return i;
  }
  return TT_NONE;
}

/* Earlier times are put on this race's scale through the leader, which ran in both. */
static void rescale_earlier_times(timing *t, size_t leader) {
  tt_ledger *ledger = t->evaluator->ledger;
  for (size_t i = 0; i < t->race.count; i++)
    if (t->candidate_of[i] == leader && ledger->entries[leader].outcome.time_us > 0)
      tt_ledger_rescale(ledger, t->race.series[i].time / ledger->entries[leader].outcome.time_us);
}

/* A twin stays without a time if the one that ran for it failed. It would have failed too. */
static void reject_twins_of_failures(timing *t) {
  tt_ledger *ledger = t->evaluator->ledger;
  for (size_t i = 0; i < ledger->count; i++) {
    const tt_entry *twin = t->timed_as[i] == TT_NONE ? NULL : &ledger->entries[t->timed_as[i]];
    if (twin && tt_has_failed(twin))
      tt_ledger_reject(ledger, i,
                       (tt_failure){twin->failure, twin->outcome.verdict, twin->outcome.message,
                                    !tt_is_final(twin), twin->limit});
  }
}

/* The time of a candidate that could win, or else infinity. */
static double contending_time(const tt_evaluator *e, size_t index) {
  const tt_entry *entry = &e->ledger->entries[index];
  bool is_last_resort = tt_is_last_resort(entry, e->problem->settings);
  return tt_has_passed(entry) && entry->outcome.samples && !is_last_resort ? entry->outcome.time_us
                                                                           : INFINITY;
}

/* In place, only what this round's runs have written is restored. */
static bool can_run(const tt_runner *runner, size_t index) {
  const tritune_config *config = runner->memory->codes[index].config;
  return config && (config->kernel || !runner->worker) &&
         (!runner->memory->in_place || runner->seconds[index] > 0);
}

/* Starts a new race of those that tie for the lead, which may include some of earlier rounds.
 * Returns whether it is worth running. */
static bool gather_tie(timing *t) {
  const tt_ledger *ledger = t->evaluator->ledger;
  double best = INFINITY;
  bool any_new = false;
  for (size_t i = 0; i < ledger->count; i++) best = fmin(best, contending_time(t->evaluator, i));
  if (best >= LONG_KERNEL_MICROSECONDS) return false;
  t->race = (tt_race){t->race.series, 0, fmax(WARM_GAP_SHARE * best, WARM_GAP_MICROSECONDS)};
  t->repeats = warm_repeats(t, best);
  t->keeps_cache = true;
  for (size_t i = 0; i < ledger->count; i++) {
    bool enters = contending_time(t->evaluator, i) <= best + tt_tie_margin(best) &&
                  !ledger->entries[i].loses_ties && can_run(t->runner, i);
    for (size_t j = 0; enters && j < t->race.count; j++)
      enters = !have_same_code(t, t->candidate_of[j], i);
    if (!enters) continue;
    any_new |= ledger->entries[i].state == TT_PASSED;
    t->race.series[t->race.count] = (tt_series){.racing = true};
    t->candidate_of[t->race.count++] = i;
  }
  return any_new && t->race.count > 1;
}

/* Whether one that is still racing seems to be behind by more than the window. */
static bool shows_gap(const tt_race *race) {
  double least = INFINITY, most = 0;
  for (const tt_series *one = race->series; one < race->series + race->count; one++)
    if (one->racing) least = fmin(least, one->time), most = fmax(most, one->time);
  return most > least + race->window;
}

/* In a program, part of a kernel's data is often still in the cache. So the candidates that tie
 * with an emptied cache run a short race with a warm one, whose times are not kept. */
static tritune_status break_tie(timing *t, tritune_error *error) {
  const tt_evaluator *e = t->evaluator;
  if (!t->runner->here.flush_bytes || e->is_rough || e->cut_short || t->race.window > 0 ||
      !gather_tie(t))
    return TRITUNE_OK;
  for (size_t round = 0; round < MOST_WARM_ROUNDS; round++) {
    TT_TRY(run_round(t, round, error));
    if (tt_race_update(&t->race, 0) || (round + 1 >= ROUGH_ROUNDS && !shows_gap(&t->race))) break;
  }
  for (size_t j = 0; j < t->race.count; j++) {
    for (size_t i = 0; !t->race.series[j].racing && i < e->ledger->count; i++) {
      if (!tt_has_passed(&e->ledger->entries[i]) || !have_same_code(t, t->candidate_of[j], i))
        continue;
      tt_ledger_lose_ties(e->ledger, i);
      if (t->race.series[j].failed) t->timed_as[i] = t->candidate_of[j];
    }
  }
  return TRITUNE_OK;
}

static void weigh_doubt(tt_evaluator *e, const tt_race *race) {
  if (e->is_rough) return;
  e->evidence.timing_doubt = fmax(e->evidence.timing_doubt, race->doubt);
  e->was_crowded |= race->is_unsure && e->is_early;
  if (!race->is_unsure || e->is_early) return;
  e->evidence.disturbed = true;
  tt_progress_note(e->progress,
                   "the times varied so much that the winner may be %.0f%% slower than the best; "
                   "tune it while nothing else uses the device",
                   100 * race->doubt);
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
      .timed_as = TT_NEW(pool, size_t, count),
      .repeats = 1,
      .samples = TT_NEW(pool, tt_sample, count),
      .series_of = TT_NEW(pool, size_t, count),
      .times = TT_NEW(pool, double, count),
      .failures = TT_NEW(pool, tt_failure, count)};
  if (pool->failed) return tt_no_memory(error);
  bool any_callback = false, any_new = false;
  for (size_t i = 0; i < count; i++) {
    const tritune_config *config = runner->memory->codes[i].config;
    t.timed_as[i] = config ? find_twin(&t, i) : TT_NONE;
    if (!config || t.timed_as[i] != TT_NONE) continue;
    if (i != leader && entries[i].state != TT_PASSED && !disputed[i]) continue;
    t.race.series[t.race.count].racing = true;
    t.race.series[t.race.count].last_resort =
        disputed[i] || tt_is_last_resort(&entries[i], settings);
    t.candidate_of[t.race.count++] = i;
    any_callback |= !config->kernel;
    any_new |= i != leader;
  }
  if (any_new) {
    TT_TRY(tt_runner_begin_timing(runner, any_callback, error));
    TT_TRY(run_race(&t, leader != TT_NONE, error));
    rescale_earlier_times(&t, leader);
    weigh_doubt(e, &t.race);
  } else {
    t.race.count = 0;
  }
  enter_times(&t, false);
  if (any_new) TT_TRY(break_tie(&t, error));
  reject_twins_of_failures(&t);
  return rank(e, error);
}
