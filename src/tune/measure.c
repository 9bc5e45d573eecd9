/* One measuring of a problem: the checks, then the race, then the ranking. */
#include <math.h>

#include "base/clock.h"
#include "tune/judge.h"
#include "tune/race.h"

/* A warm sample repeats a short launch for about this long, so that the clock's tick is small. */
#define WARM_SAMPLE_MICROSECONDS 60.0
enum { MOST_REPEATS = 20 };

static tt_finding *finding_at(tt_problem *p, size_t index) {
  return index < p->count ? &p->candidates[index].found : &p->absent[index - p->count];
}

static bool is_timed(const tt_finding *found) {
  return found->outcome.verdict == TRITUNE_VERDICT_PASSED && found->outcome.samples;
}

static double scratch_window(const tritune_settings *settings) {
  return settings->prefer_less_scratch ? fmax(settings->scratch_window * 1e6, 1e-9) : 0;
}

static tritune_status rank_all(tt_problem *p, tt_pool *pool, tritune_error *error) {
  size_t total = p->count + p->absent_count, count = 0;
  tt_entrant *entrants = TT_NEW(pool, tt_entrant, total);
  if (!entrants) return tt_no_memory(error);
  for (size_t i = 0; i < total; i++) {
    const tt_finding *found = finding_at(p, i);
    if (is_timed(found))
      entrants[count++] = (tt_entrant){found->outcome.time_us, found->outcome.scratch_bytes,
                                       found->trusted && p->settings->reference_only};
  }
  tt_rank(entrants, count, scratch_window(p->settings));
  for (size_t i = 0; i < total; i++)
    finding_at(p, i)->rank = is_timed(finding_at(p, i)) ? (entrants++)->rank : TT_NO_RANK;
  return TRITUNE_OK;
}

typedef struct heat {
  tt_problem *problem;
  tt_runner *runner;
  tt_race race;
  tt_candidate **runs; /* each lane's */
  tt_shot *shots;
  size_t *lane_of; /* each shot's */
  double *times;
  uint32_t repeats;
} heat;

/* Every lane that is racing once, shuffled: a sample's place in the queue sways its time. */
static tritune_status run_round(heat *h, size_t round, tritune_error *error) {
  size_t count = 0;
  for (size_t lane = 0; lane < h->race.count; lane++) {
    if (!h->race.lanes[lane].racing) continue;
    size_t place = tt_scan_mix(round * TT_MAX_CONFIGS + lane) % (count + 1);
    h->lane_of[count++] = h->lane_of[place];
    h->lane_of[place] = lane;
  }
  for (size_t i = 0; i < count; i++)
    h->shots[i] =
        (tt_shot){(uint32_t)(h->runs[h->lane_of[i]] - h->problem->candidates), h->repeats};
  TT_TRY(tt_problem_tick(h->problem, "timing", h->race.count - count, h->race.count, error));
  TT_TRY(tt_runner_time(h->runner, h->shots, count, h->times, error));
  for (size_t i = 0; i < count; i++) {
    tt_lane *lane = &h->race.lanes[h->lane_of[i]];
    if (tt_has_passed(h->runs[h->lane_of[i]]))
      lane->samples[lane->count++] = h->times[i];
    else
      lane->racing = false, lane->failed = true;
  }
  return TRITUNE_OK;
}

/* Repeats need launches that can follow each other: a warm cache, and nothing to restore. */
static void calibrate(heat *h) {
  double best = INFINITY;
  if (h->problem->settings->l2 != TT_WARM || h->runner->here.restore_count) return;
  for (const tt_lane *lane = h->race.lanes; lane < h->race.lanes + h->race.count; lane++)
    if (lane->count) best = fmin(best, lane->samples[0]);
  h->repeats = (uint32_t)fmax(1, fmin(2 * WARM_SAMPLE_MICROSECONDS / fmax(best, 1), MOST_REPEATS));
  for (size_t i = 0; h->repeats > 1 && i < h->race.count; i++) h->race.lanes[i].count = 0;
}

static void record_times(heat *h, bool dropped_only) {
  for (size_t i = 0; i < h->race.count; i++) {
    const tt_lane *lane = &h->race.lanes[i];
    tritune_outcome *outcome = &h->runs[i]->found.outcome;
    if (lane->failed || (dropped_only && lane->racing)) continue;
    outcome->time_us = lane->time;
    outcome->spread_us = lane->spread;
    outcome->samples = lane->count;
    outcome->stored = false;
  }
}

static tritune_status run_race(heat *h, bool has_stored_times, tt_pool *pool,
                               tritune_error *error) {
  tt_problem *p = h->problem;
  double start = tt_now();
  for (size_t round = 0;; round++) {
    TT_TRY(run_round(h, round, error));
    if (!round) calibrate(h);
    if (!round && h->repeats > 1) continue;
    if (tt_race_update(&h->race, tt_now() - start)) break;
    if (tt_problem_is_late(p, 1) && round) return p->partial = true, TRITUNE_OK;
    if (has_stored_times || tt_now() - TT_MAX(p->checkpointed, start) < 0.25) continue;
    record_times(h, true);
    TT_TRY(rank_all(p, pool, error));
    tt_remember(p);
  }
  return TRITUNE_OK;
}

/* Times from another day are put on today's scale through the leader, which ran on both. */
static void rescale(tt_problem *p, double factor) {
  for (size_t i = 0; i < p->count + p->absent_count; i++) {
    tritune_outcome *outcome = &finding_at(p, i)->outcome;
    if (outcome->stored) outcome->time_us *= factor, outcome->spread_us *= factor;
  }
}

static tritune_status time_all(tt_runner *runner, tt_candidate *leader, tritune_error *error) {
  tt_problem *p = runner->problem;
  tt_pool *pool = &runner->arena->pool;
  heat h = {p,
            runner,
            {TT_NEW(pool, tt_lane, p->count), 0, scratch_window(p->settings)},
            TT_NEW(pool, tt_candidate *, p->count),
            TT_NEW(pool, tt_shot, p->count),
            TT_NEW(pool, size_t, p->count),
            TT_NEW(pool, double, p->count),
            1};
  if (!h.race.lanes || !h.runs || !h.shots || !h.lane_of || !h.times) return tt_no_memory(error);
  bool any_callback = false, any_new = false;
  for (tt_candidate *c = p->candidates; c < p->candidates + p->count; c++) {
    if (!tt_has_passed(c) || !c->config || (c != leader && c->found.rank != TT_NO_RANK)) continue;
    h.race.lanes[h.race.count] =
        (tt_lane){.racing = true, .bystander = c->found.trusted && p->settings->reference_only};
    h.runs[h.race.count++] = c;
    any_callback |= !c->config->kernel;
    any_new |= c != leader;
  }
  if (!any_new) return TRITUNE_OK;
  double before = leader ? leader->found.outcome.time_us : 0;
  TT_TRY(tt_runner_begin_timing(runner, any_callback, error));
  TT_TRY(run_race(&h, leader, pool, error));
  record_times(&h, false);
  if (leader && before > 0 && tt_has_passed(leader))
    rescale(p, leader->found.outcome.time_us / before);
  return rank_all(p, pool, error);
}

/* The stored verdicts rested on a candidate that has now failed. Returns whether there were any. */
static bool reopen_stored(tt_problem *p) {
  bool any = false;
  p->absent = NULL;
  p->absent_count = 0;
  for (tt_candidate *c = p->candidates; c < p->candidates + p->count; c++)
    if (c->found.outcome.stored &&
        (tt_has_passed(c) || c->found.outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT))
      tt_reopen(c), any = true;
  return any;
}

static tritune_status enforce_checks(const tt_problem *p, tritune_error *error) {
  for (size_t i = 0; p->settings->fail_on_check && i < p->count; i++) {
    const tritune_outcome *outcome = &p->candidates[i].found.outcome;
    if (outcome->verdict == TRITUNE_VERDICT_WRONG_RESULT ||
        outcome->verdict == TRITUNE_VERDICT_OUT_OF_BOUNDS)
      return tt_fail(error, TRITUNE_CHECK_FAILED,
                     "fail_on_check is on, and config \"%s\" failed: %s: %s", outcome->description,
                     tritune_verdict_name(outcome->verdict), outcome->message);
  }
  return TRITUNE_OK;
}

static tritune_status check_and_time(tt_runner *runner, tritune_error *error) {
  tt_problem *p = runner->problem;
  tt_candidate *leader = tt_problem_leader(p), *witness = leader;
  for (tt_candidate *c = p->candidates; !witness && c < p->candidates + p->count; c++)
    if (tt_has_passed(c) && c->config) witness = c;
  bool undecided = false;
  TT_TRY(tt_judge(runner, witness, &undecided, error));
  if (undecided) return reopen_stored(p), TRITUNE_OK;
  TT_TRY(enforce_checks(p, error));
  if (witness && !tt_has_passed(witness)) {
    if (reopen_stored(p)) return TRITUNE_OK;
    leader = NULL;
  }
  tt_checkpoint(p);
  return time_all(runner, leader, error);
}

static bool has_work(tt_problem *p) {
  bool any = false;
  for (const tt_candidate *c = p->candidates; c < p->candidates + p->count; c++)
    any |= c->config && (tt_is_undecided(c) || (tt_has_passed(c) && c->found.rank == TT_NO_RANK));
  for (tt_candidate *leader; any && (leader = tt_problem_leader(p)) && !leader->config;)
    tt_prepare_one(p, leader, NULL);
  return any;
}

tritune_status tt_measure(tt_problem *p, tritune_error *error) {
  if (!has_work(p)) return enforce_checks(p, error);
  tt_claim device = {0};
  bool nested;
  TT_TRY(tt_problem_claim(p, &device, tt_device_key(p->context), &nested, error));
  if (nested && p->settings->isolate)
    tt_problem_note(
        p, "tuning in process, since the worker is busy with the tuning that launched this call");
  double start = tt_now();
  tt_arena arena;
  tt_runner runner = {0};
  tritune_status status = tt_arena_open(&arena, p, error);
  if (!status) status = tt_runner_open(&runner, &arena, p->settings->isolate && !nested, error);
  if (!status) status = check_and_time(&runner, error);
  tt_runner_close(&runner);
  tritune_error cause;
  tritune_status closed = tt_arena_close(&arena, &cause);
  if (closed && status != TRITUNE_CONTEXT_LOST)
    status = tt_fail(error, closed, "%s", cause.message);
  if (status == TRITUNE_CHECK_FAILED) tt_forget_checkpoint(p);
  p->measure_seconds += tt_now() - start;
  tt_claim_drop(&device);
  return status;
}
