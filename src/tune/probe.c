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

/* Runs the candidates on the disturbed arguments, and settles those that prove to be inputs. If
 * they all do and nothing changed before, they stay, for an output that could not be disturbed.
 * `worthwhile` is set if any stays. */
static tritune_status find_outputs(court *c, bool *worthwhile, tritune_error *error) {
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
    if (!ran || seen.trespass) return TRITUNE_OK; /* these values are not the caller's */
    heard++;
    for (size_t i = 0; i < arena->count; i++) /* they all write it, or one writes much of it */
      writers[i] += 4 * seen.changed[i] > arena->arguments[i].view.count ? TT_MAX_CONFIGS
                                                                         : seen.changed[i] > 0;
  }
  for (size_t i = 0; i < arena->count; i++)
    *worthwhile |= arena->arguments[i].disturbed.data && writers[i] >= heard;
  for (size_t i = 0; *worthwhile && i < arena->count; i++)
    if (writers[i] < heard) tt_arena_settle(arena, &arena->arguments[i]);
  *worthwhile |= c->kept_is_idle;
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
    any |= may_hold_answer(c, a) && tt_arena_disturb(c->arena, a);
    unsure |= is_unknown(a) && (!c->arena->in_place || tt_type_is_float(a->view.type));
  }
  if (!any && unsure && c->kept_is_idle)
    tt_problem_note(c->problem, "no candidate changed a buffer, so skipped work could go unseen; "
                                "say which buffers are outputs");
  tritune_status status = any ? find_outputs(c, &worthwhile, error) : TRITUNE_OK;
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
