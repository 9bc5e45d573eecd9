/* Only one output is kept at a time, so memory does not grow with the candidates. A pass keeps its
 * first candidate's output and compares the others with it. Usually most agree, and one pass does.
 */
#include "tune/judge.h"

#include "tune/court.h"

#define CHECK_SHARE 0.85 /* of the time budget */
#define NO_GROUP SIZE_MAX

static void convict(entry *e, tritune_verdict verdict, const char *message, const char *remark) {
  tt_reject(e->candidate, verdict, TRITUNE_CHECK_FAILED, "%s%s", message, remark);
  e->is_out = true;
}

static bool agrees(const entry *e) {
  return !e->seen.mismatch && !e->seen.stray;
}

/* Runs an entry, and keeps its output if nothing is kept yet. */
static tritune_status hear(court *c, entry *e, tritune_error *error) {
  bool ran, checking = c->problem->settings->check;
  TT_TRY(tt_runner_run(c->runner, e->candidate, &ran, error));
  if (!ran) return e->is_out = true, TRITUNE_OK;
  tt_purpose purpose = !checking         ? TT_WATCH
                       : c->kept_name    ? TT_COMPARE
                       : c->by_reference ? TT_KEEP_REFERENCE
                                         : TT_KEEP;
  TT_TRY(tt_arena_observe(c->arena, purpose, c->kept_name, &e->seen, error));
  c->runner->tainted |= e->seen.trespass != NULL;
  if (checking && e->seen.trespass) {
    convict(e, TRITUNE_VERDICT_OUT_OF_BOUNDS, e->seen.trespass, "");
    return tt_checkpoint(c->problem), TRITUNE_OK;
  }
  if (!c->kept_name) {
    c->kept = e;
    c->kept_name =
        tt_pool_format(&c->arena->pool, "\"%s\"", e->candidate->found.outcome.description);
    c->kept_is_idle = e->seen.changed_nothing;
  }
  if (!c->kept) return TRITUNE_OK;
  if (agrees(e)) e->group = (size_t)(c->kept - c->entries);
  entry *lesser = e->seen.wrote_less ? e : e->seen.wrote_more ? c->kept : NULL;
  if (lesser) *(e->seen.owed ? &lesser->fell_short : &lesser->outwritten) = true;
  return TRITUNE_OK;
}

/* The reference is the caller's function, or else the first trusted candidate that runs. */
static tritune_status hear_reference(court *c, tritune_error *error) {
  const tritune_call *call = c->problem->call;
  c->by_reference = true;
  if (call->reference) {
    tritune_error cause = {"it gave no reason"};
    tt_sighting seen = {0};
    TT_TRY(tt_arena_reset(c->arena, 0, error));
    tritune_status status = call->reference(call->reference_user, c->problem->stream,
                                            c->arena->buffers, c->arena->count, &cause);
    if (status)
      return tt_fail(error, status == TRITUNE_NOT_TUNED ? TRITUNE_INVALID : status,
                     "the reference failed: %s", cause.message);
    TT_TRY(tt_arena_observe(c->arena, TT_KEEP_REFERENCE, NULL, &seen, error));
    if (seen.trespass) return tt_invalid(error, "the reference is at fault: %s", seen.trespass);
    c->kept_name = "the reference";
    c->kept_is_idle = seen.changed_nothing;
    return TRITUNE_OK;
  }
  EACH_LIVE(e, c) {
    if (e->candidate->found.trusted && !c->kept) TT_TRY(hear(c, e, error));
  }
  c->by_reference = c->kept;
  if (!c->kept) tt_problem_note(c->problem, "no trusted config ran, so the candidates vote");
  return TRITUNE_OK;
}

/* The first pass. When time is short it stops as soon as enough have been heard for a decision. */
static tritune_status hear_all(court *c, tritune_error *error) {
  size_t heard = 0, agreeing = 0;
  EACH_LIVE(e, c) {
    TT_TRY(tt_problem_tick(c->problem, "checking", (size_t)(e - c->entries),
                           (size_t)(c->end - c->entries), error));
    size_t ties = c->problem->postponed_ties;
    bool enough = heard >= 3 * (ties + 1) || (!ties && agreeing >= (c->by_reference ? 1 : 2));
    c->runner->may_give_up = enough;
    if (e == c->kept) continue;
    if (enough && tt_problem_is_late(c->problem, CHECK_SHARE))
      e->is_out = true;
    else
      TT_TRY(hear(c, e, error));
    heard += !e->is_out;
    agreeing += !e->is_out && agrees(e);
  }
  c->runner->may_give_up = false;
  c->passes = 1;
  return TRITUNE_OK;
}

static bool changed_anything(const court *c, const entry *e) {
  for (size_t i = 0; i < c->arena->count; i++)
    if (e->seen.changed[i]) return true;
  return false;
}

/* Changing an input is wrong if the job can be done without. If all do it, it was no input. */
static void protect_inputs(court *c) {
  bool avoidable = false;
  EACH_LIVE(e, c) avoidable |= !e->seen.clobber && changed_anything(c, e);
  EACH_LIVE(e, c) {
    if (avoidable && e->seen.clobber) convict(e, TRITUNE_VERDICT_WRONG_RESULT, e->seen.clobber, "");
  }
}

static void follow_reference(court *c) {
  EACH_LIVE(e, c) {
    if (e->seen.mismatch) convict(e, TRITUNE_VERDICT_WRONG_RESULT, e->seen.mismatch, "");
  }
  protect_inputs(c);
  /* A buffer that they all write and the reference does not is a workspace. */
  bool avoidable = c->kept_is_idle;
  EACH_LIVE(e, c) avoidable |= !e->seen.stray && e != c->kept;
  EACH_LIVE(e, c) {
    if (avoidable && e->seen.stray) convict(e, TRITUNE_VERDICT_WRONG_RESULT, e->seen.stray, "");
  }
}

typedef struct standing {
  entry *first; /* NULL for a group with no live member */
  size_t votes, inputs_changed;
  uint64_t written;
  bool fell_short;
} standing;

/* For breaking ties, an argument that nothing is known of is an input if a candidate that does some
 * work leaves it alone. */
static bool seems_input(const court *c, size_t index) {
  const tt_argument *a = &c->arena->arguments[index];
  if (a->is_input || a->poisoned || a->promise || a->use != TT_USE_UNKNOWN) return a->is_input;
  EACH_LIVE(e, c) {
    if (!e->seen.changed[index] && changed_anything(c, e)) return true;
  }
  return false;
}

static standing standing_of(const court *c, size_t group) {
  standing s = {.fell_short = c->entries[group].fell_short};
  EACH_LIVE(e, c) {
    if (e->group != group) continue;
    s.first = s.first ? s.first : e;
    s.votes += e->votes;
  }
  for (size_t i = 0; s.first && i < c->arena->count; i++) {
    uint64_t changed = s.first->seen.changed[i];
    if (changed && seems_input(c, i))
      s.inputs_changed++;
    else
      s.written += changed;
  }
  return s;
}

static bool beats(const standing *a, const standing *b) {
  if (!a->first || !b->first) return a->first;
  if (a->fell_short != b->fell_short) return b->fell_short;
  if (a->votes != b->votes) return a->votes > b->votes;
  if (a->inputs_changed != b->inputs_changed) return a->inputs_changed < b->inputs_changed;
  if (a->written != b->written) return a->written > b->written;
  return a->first->candidate < b->first->candidate;
}

static bool leads_group(const court *c, size_t index) {
  return c->entries[index].group == index;
}

static standing best_group(const court *c) {
  standing best = {0};
  for (size_t group = 0; c->entries + group < c->end; group++) {
    standing s = leads_group(c, group) ? standing_of(c, group) : (standing){0};
    if (beats(&s, &best)) best = s;
  }
  return best;
}

/* A new pass over one group, which is NO_GROUP for those that have none yet. */
static tritune_status hear_group(court *c, size_t group, tritune_error *error) {
  c->kept = NULL;
  c->kept_name = NULL;
  c->passes++;
  EACH_LIVE(e, c) {
    if (e->group != group) continue;
    TT_TRY(tt_problem_tick(c->problem, NULL, 0, 0, error));
    TT_TRY(hear(c, e, error));
  }
  return TRITUNE_OK;
}

/* Returns the tied groups in words, or NULL if there is no tie. */
static const char *find_tie(court *c, const standing *best) {
  tt_text groups = {0};
  size_t tied = 0;
  for (size_t group = 0; c->entries + group < c->end; group++) {
    standing s = leads_group(c, group) ? standing_of(c, group) : (standing){0};
    if (!s.first || s.votes != best->votes || s.fell_short != best->fell_short || ++tied > 8)
      continue;
    size_t members = 0;
    EACH_LIVE(e, c) {
      if (e->group == group && members++ < 3)
        tt_text_add(&groups, "%s\"%.60s\"",
                    members > 1 ? ", "
                    : tied > 1  ? " {"
                                : "{",
                    e->candidate->found.outcome.description);
    }
    tt_text_add(&groups, members > 3 ? ", ...}" : "}");
  }
  const char *text =
      tied < 2
          ? NULL
          : tt_pool_format(&c->arena->pool, "the outputs fall into %zu groups of equal size, %s%s",
                           tied, tt_text_get(&groups), tied > 8 ? " ..." : "");
  tt_text_free(&groups);
  return text;
}

static tritune_status vote(court *c, tritune_error *error) {
  protect_inputs(c);
  standing best;
  for (;;) {
    size_t ungrouped = 0;
    EACH_LIVE(e, c) ungrouped += e->group == NO_GROUP ? e->votes : 0;
    best = best_group(c);
    if (!ungrouped || (ungrouped < best.votes && !best.fell_short)) break;
    TT_TRY(hear_group(c, NO_GROUP, error));
  }
  if (!best.first) return TRITUNE_OK;
  size_t right = best.first->group;
  const char *tie = find_tie(c, &best), *name = best.first->candidate->found.outcome.description;
  c->tie = tie;
  if (tie)
    c->warning =
        tt_pool_format(&c->arena->pool,
                       "%s; the group of \"%s\" is taken to be right. If the outputs differ by "
                       "design, turn the compare setting off (TRITUNE_COMPARE=0)",
                       tie, name);
  else if (c->entries[right].outwritten)
    c->warning =
        tt_pool_format(&c->arena->pool,
                       "most configs, like \"%s\", leave part of an output unwritten that others "
                       "write; they are taken to be right",
                       name);

  /* So that every message compares its candidate with the right output. */
  if (c->passes > 1) {
    EACH_LIVE(e, c) e->group = e->group == right ? right : NO_GROUP;
    if (c->kept != &c->entries[right]) TT_TRY(hear_group(c, right, error));
    if (!c->kept) return vote(c, error); /* the whole group failed on its second run */
    EACH_LIVE(e, c) {
      if (e->group == NO_GROUP) TT_TRY(hear(c, e, error));
    }
  }
  EACH_LIVE(e, c) {
    if (!agrees(e))
      convict(e, TRITUNE_VERDICT_WRONG_RESULT, e->seen.stray ? e->seen.stray : e->seen.mismatch,
              tie ? "; the vote was a tie" : "");
  }
  return TRITUNE_OK;
}

tritune_status tt_court_decide(court *c, tritune_error *error) {
  c->kept = NULL;
  c->kept_name = c->tie = c->warning = NULL;
  c->by_reference = false;
  EACH_LIVE(e, c) e->group = NO_GROUP, e->fell_short = e->outwritten = false;
  if (c->arena->compares && tt_problem_has_reference(c->problem)) TT_TRY(hear_reference(c, error));
  TT_TRY(hear_all(c, error));
  if (!c->problem->settings->check) return TRITUNE_OK;
  if (c->by_reference) return follow_reference(c), TRITUNE_OK;
  return vote(c, error);
}

/* Reopens those that have just lost the vote, if together with the losers of stored votes, whose
 * outputs they were not compared with, they could have won it. Returns whether it did. */
static bool reopen_losers(const court *c) {
  const tt_problem *p = c->problem;
  size_t votes = 0, lost[2] = {0};
  EACH_LIVE(e, c) votes += e->votes;
  for (const tt_candidate *one = p->candidates; one < p->candidates + p->count; one++)
    lost[one->found.outcome.stored] += one->found.outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT;
  if (c->by_reference || !lost[0] || !lost[1] || lost[0] + lost[1] < votes) return false;
  for (tt_candidate *one = p->candidates; one < p->candidates + p->count; one++)
    if (one->found.outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT) tt_reopen(one);
  return true;
}

/* A tie among those that the time budget left room for is for the others to settle. Reopens its
 * losers, and returns true, if there are others. */
static bool postpone_tie(const court *c) {
  tt_problem *p = c->problem;
  size_t unheard = 0;
  for (size_t i = 0; i < p->count; i++) unheard += tt_is_undecided(&p->candidates[i]);
  EACH_LIVE(e, c) unheard -= tt_is_undecided(e->candidate);
  if (!c->tie || !unheard) return false;
  for (const entry *e = c->entries; e < c->end; e++)
    if (e->candidate->found.outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT)
      tt_reopen(e->candidate);
  p->postponed_ties++;
  return true;
}

tritune_status tt_judge(tt_runner *runner, tt_candidate *witness, bool *undecided,
                        tritune_error *error) {
  tt_problem *p = runner->problem;
  court c = {runner, p, runner->arena, TT_NEW(&runner->arena->pool, entry, p->count)};
  if (!(c.end = c.entries)) return tt_no_memory(error);
  if (witness) *c.end++ = (entry){witness};
  for (tt_candidate *one = p->candidates; one < p->candidates + p->count; one++) {
    if (witness && tt_has_passed(one)) c.entries->votes++;
    if (one != witness && one->config &&
        (tt_is_undecided(one) || (tt_has_passed(one) && one->found.trusted)))
      *c.end++ = (entry){one, .votes = 1};
  }
  TT_TRY(tt_court_decide_and_probe(&c, error));
  if ((*undecided = postpone_tie(&c) || reopen_losers(&c))) return TRITUNE_OK;
  if (c.tie && p->settings->fail_on_check)
    return tt_fail(error, TRITUNE_CHECK_FAILED, "%s, and fail_on_check is on", c.tie);
  if (c.warning) tt_problem_note(p, "%s", c.warning);
  EACH_LIVE(e, &c) {
    tt_finding *found = &e->candidate->found;
    found->outcome.verdict = TRITUNE_VERDICT_PASSED;
    found->outcome.message = "";
    found->passing = false;
  }
  return TRITUNE_OK;
}
