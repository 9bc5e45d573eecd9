/* An output that cannot be poisoned may hold the right answer already. That hides a candidate that
 * skips work, and makes one that rounds otherwise look like the only one to write. So the verdicts
 * are reached again from other starting values, and stand unless no candidate can take those. */
#include "tune/court.h"

/* The court and its candidates' verdicts at one moment. */
typedef struct minutes {
  court court;
  entry *entries;
  tt_finding *findings;
} minutes;

static tritune_status take_minutes(court *c, minutes *m, tritune_error *error) {
  size_t count = (size_t)(c->end - c->entries);
  *m = (minutes){*c, tt_pool_copy(&c->arena->pool, c->entries, count * sizeof *c->entries),
                 TT_NEW(&c->arena->pool, tt_finding, count)};
  if (!m->entries || !m->findings) return tt_no_memory(error);
  for (size_t i = 0; i < count; i++) m->findings[i] = c->entries[i].candidate->found;
  return TRITUNE_OK;
}

static void go_back(court *c, const minutes *m) {
  *c = m->court;
  for (size_t i = 0; c->entries + i < c->end; i++)
    c->entries[i] = m->entries[i], c->entries[i].candidate->found = m->findings[i];
}

/* Back to the opening, for all but those that failed for another reason than their output. */
static size_t reinstate(court *c, const minutes *opening) {
  size_t live = 0;
  for (size_t i = 0; c->entries + i < c->end; i++) {
    entry *e = &c->entries[i];
    if (e->is_out && e->candidate->found.outcome.verdict != TRITUNE_VERDICT_WRONG_RESULT) continue;
    *e = opening->entries[i];
    e->candidate->found = opening->findings[i];
    live++;
  }
  return live;
}

/* What may be an input is altered only with cause, or where a fault that follows costs nothing, and
 * never in the caller's memory. */
static bool may_hold_answer(const court *c, const tt_argument *a) {
  if (!a->was_still || a->poisoned || a->is_input) return false;
  if (a->promise || a->use != TT_USE_UNKNOWN)
    return (a->promise ? a->promise : a->use) & TRITUNE_WRITE;
  bool isolated = c->runner->worker;
  EACH_LIVE(e, c) isolated = isolated && e->candidate->config->kernel;
  return a->ever_changed || isolated || (c->kept_is_idle && !c->arena->in_place);
}

static void unflip(tt_arena *arena) {
  for (size_t i = 0; i < arena->count; i++) arena->arguments[i].flipped = false;
}

/* Runs the candidates on the flipped arguments, and leaves flipped only those that prove to be
 * outputs. If none does and nothing changed before, all stay: altered inputs also bring out an
 * output that could not be flipped. */
static tritune_status find_outputs(court *c, tritune_error *error) {
  tt_arena *arena = c->arena;
  size_t *writers = TT_NEW(&arena->pool, size_t, arena->count), heard = 0;
  if (!writers) return tt_no_memory(error);
  tt_sighting seen = {0};
  EACH_LIVE(e, c) {
    bool ran;
    TT_TRY(tt_problem_tick(c->problem, NULL, 0, 0, error));
    TT_TRY(tt_runner_run(c->runner, e->candidate, &ran, error));
    if (ran) TT_TRY(tt_arena_observe(arena, TT_WATCH, NULL, &seen, error));
    c->runner->tainted |= ran && seen.trespass;
    if (!ran || seen.trespass) return unflip(arena), TRITUNE_OK; /* not the caller's values */
    heard++;
    for (size_t i = 0; i < arena->count; i++) /* they all write it, or one writes much of it */
      writers[i] += 4 * seen.changed[i] > arena->arguments[i].view.count ? TT_MAX_CONFIGS
                                                                         : seen.changed[i] > 0;
  }
  bool found = false;
  for (size_t i = 0; i < arena->count; i++)
    found |= arena->arguments[i].flipped && writers[i] >= heard;
  for (size_t i = 0; (found || !c->kept_is_idle) && i < arena->count; i++)
    arena->arguments[i].flipped &= writers[i] >= heard;
  return TRITUNE_OK;
}

/* Makes the flips last through a comparison. `any` is set if there is one. */
static tritune_status disturb(court *c, bool *any, tritune_error *error) {
  for (size_t i = 0; i < c->arena->count; i++) {
    tt_argument *a = &c->arena->arguments[i];
    tritune_error cause;
    if (!a->flipped) continue;
    tritune_status status = tt_arena_disturb(c->arena, a, &cause);
    if (status == TRITUNE_NO_MEMORY)
      tt_problem_note(c->problem,
                      "skipped work could go unseen, since %s may hold its answer already: %s",
                      tt_arena_label(c->arena, i).text, cause.message);
    else if (status)
      return tt_fail(error, status, "%s", cause.message);
    *any |= !status;
  }
  return TRITUNE_OK;
}

static bool is_unknown(const tt_argument *a) {
  return a->watched && !a->promise && a->use == TT_USE_UNKNOWN;
}

static tritune_status probe(court *c, const minutes *opening, tritune_error *error) {
  tt_argument *first = c->arena->arguments, *end = first + c->arena->count;
  minutes before;
  TT_TRY(take_minutes(c, &before, error));
  if (reinstate(c, opening) < (c->by_reference ? 1 : 2)) return go_back(c, &before), TRITUNE_OK;
  bool any = false, unsure = false, worthwhile = false, decided = false;
  for (tt_argument *a = first; a < end; a++) {
    any |= a->flipped = may_hold_answer(c, a) && tt_arena_can_disturb(c->arena, a);
    unsure |= is_unknown(a) && (!c->arena->in_place || tt_type_is_float(a->view.type));
  }
  if (!any && unsure && c->kept_is_idle)
    tt_problem_note(c->problem, "no candidate changed a buffer, so skipped work could go unseen; "
                                "say which buffers are outputs");
  tritune_status status = any ? find_outputs(c, error) : TRITUNE_OK;
  if (!status) status = disturb(c, &worthwhile, error);
  unflip(c->arena);
  if (!status && worthwhile) status = tt_court_decide(c, error);
  for (tt_argument *a = first; a < end; a++) tt_arena_settle(c->arena, a);
  EACH_LIVE(e, c) decided = worthwhile && !status;
  if (!decided && status != TRITUNE_CONTEXT_LOST) go_back(c, &before);
  return status;
}

tritune_status tt_court_decide_and_probe(court *c, tritune_error *error) {
  minutes opening;
  TT_TRY(take_minutes(c, &opening, error));
  TT_TRY(tt_court_decide(c, error));
  return probe(c, &opening, error);
}
