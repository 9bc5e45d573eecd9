/* Only one output is kept at a time, so memory does not grow with the voters. A pass keeps its
 * first voter's output and compares the others with it. Usually most agree, and one pass does. */
#include "evaluate/vote.h"

#define NO_GROUP SIZE_MAX

static void reject(tt_vote *c, tt_voter *e, const char *message, const char *remark) {
  e->objection = tt_pool_format(c->pool, "%s%s", message, remark);
  e->is_out = true;
}

static bool agrees(const tt_voter *e) {
  return !e->seen.mismatch && !e->seen.stray;
}

/* Runs a voter, and keeps its output if nothing is kept yet. */
static tritune_status run(tt_vote *c, tt_voter *e, tritune_error *error) {
  tt_purpose purpose = c->kept_name ? TT_COMPARE : c->by_reference ? TT_KEEP_REFERENCE : TT_KEEP;
  TT_TRY(c->run(c->user, e, purpose, error));
  if (e->is_out) return TRITUNE_OK;
  if (!c->kept_name) {
    c->kept = e;
    c->kept_name = tt_pool_format(c->pool, "\"%s\"", e->description);
    c->kept_is_idle = e->seen.changed_nothing;
  }
  if (!c->kept) return TRITUNE_OK;
  if (agrees(e)) e->group = (size_t)(c->kept - c->voters);
  tt_voter *lesser = e->seen.wrote_less ? e : e->seen.wrote_more ? c->kept : NULL;
  if (lesser) *(e->seen.owed ? &lesser->fell_short : &lesser->outwritten) = true;
  return TRITUNE_OK;
}

/* The reference is the caller's function, or else the first trusted voter that runs. */
static tritune_status run_reference(tt_vote *c, tritune_error *error) {
  c->by_reference = true;
  if (c->has_reference_function) {
    tt_voter reference = {.index = TT_NONE};
    TT_TRY(c->run(c->user, &reference, TT_KEEP_REFERENCE, error));
    c->kept_name = "the reference";
    c->kept_is_idle = reference.seen.changed_nothing;
    return TRITUNE_OK;
  }
  EACH_LIVE(e, c) {
    if (e->trusted && !c->kept) TT_TRY(run(c, e, error));
  }
  c->by_reference = c->kept;
  return TRITUNE_OK;
}

/* When time is short, a voter may be left out once enough have run for a decision. */
static tritune_status first_pass(tt_vote *c, tritune_error *error) {
  size_t ran = 0, agreeing = 0, ties = c->postponed_ties;
  EACH_LIVE(e, c) {
    if (e == c->kept) continue;
    c->has_enough = ran >= 3 * (ties + 1) || (!ties && agreeing >= (c->by_reference ? 1 : 2));
    TT_TRY(run(c, e, error));
    ran += !e->is_out;
    agreeing += !e->is_out && agrees(e);
  }
  c->has_enough = false;
  c->passes = 1;
  return TRITUNE_OK;
}

static bool changed_anything(const tt_vote *c, const tt_voter *e) {
  for (size_t i = 0; i < c->argument_count; i++)
    if (e->seen.changed[i]) return true;
  return false;
}

/* Changing an input is wrong if the job can be done without. If all do it, it was no input. */
static void protect_inputs(tt_vote *c) {
  bool avoidable = false;
  EACH_LIVE(e, c) avoidable |= !e->seen.input_change && changed_anything(c, e);
  EACH_LIVE(e, c) {
    if (avoidable && e->seen.input_change) reject(c, e, e->seen.input_change, "");
  }
}

static void follow_reference(tt_vote *c) {
  EACH_LIVE(e, c) {
    if (e->seen.mismatch) reject(c, e, e->seen.mismatch, "");
  }
  protect_inputs(c);
  /* A buffer that they all write and the reference does not is a workspace. */
  bool avoidable = c->kept_is_idle;
  EACH_LIVE(e, c) avoidable |= !e->seen.stray && e != c->kept;
  EACH_LIVE(e, c) {
    if (avoidable && e->seen.stray) reject(c, e, e->seen.stray, "");
  }
}

typedef struct tally {
  tt_voter *first; /* NULL for a group with no live member */
  size_t votes, inputs_changed;
  uint64_t written;
  bool fell_short;
} tally;

/* For breaking ties, an argument that nothing is known of is an input if a candidate that does some
 * work leaves it alone. */
static bool seems_input(const tt_vote *c, size_t index) {
  const tt_argument *a = &c->arguments[index];
  if (a->is_input || a->poisoned || a->promise || a->use != TT_USE_UNKNOWN) return a->is_input;
  EACH_LIVE(e, c) {
    if (!e->seen.changed[index] && changed_anything(c, e)) return true;
  }
  return false;
}

static tally tally_of(const tt_vote *c, size_t group) {
  tally s = {.fell_short = c->voters[group].fell_short};
  EACH_LIVE(e, c) {
    if (e->group != group) continue;
    s.first = s.first ? s.first : e;
    s.votes += e->votes;
  }
  for (size_t i = 0; s.first && i < c->argument_count; i++) {
    uint64_t changed = s.first->seen.changed[i];
    if (changed && seems_input(c, i))
      s.inputs_changed++;
    else
      s.written += changed;
  }
  return s;
}

static bool beats(const tally *a, const tally *b) {
  if (!a->first || !b->first) return a->first;
  if (a->fell_short != b->fell_short) return b->fell_short;
  if (a->votes != b->votes) return a->votes > b->votes;
  if (a->inputs_changed != b->inputs_changed) return a->inputs_changed < b->inputs_changed;
  if (a->written != b->written) return a->written > b->written;
  return a->first->index < b->first->index;
}

static bool leads_group(const tt_vote *c, size_t index) {
  return c->voters[index].group == index;
}

static tally best_group(const tt_vote *c) {
  tally best = {0};
  for (size_t group = 0; c->voters + group < c->end; group++) {
    tally s = leads_group(c, group) ? tally_of(c, group) : (tally){0};
    if (beats(&s, &best)) best = s;
  }
  return best;
}

/* A new pass over one group, which is NO_GROUP for those that have none yet. */
static tritune_status run_group(tt_vote *c, size_t group, tritune_error *error) {
  c->kept = NULL;
  c->kept_name = NULL;
  c->passes++;
  EACH_LIVE(e, c) {
    if (e->group != group) continue;
    TT_TRY(run(c, e, error));
  }
  return TRITUNE_OK;
}

/* Returns the tied groups in words, or NULL if there is no tie. */
static const char *find_tie(tt_vote *c, const tally *best) {
  tt_text groups = {0};
  size_t tied = 0;
  for (size_t group = 0; c->voters + group < c->end; group++) {
    tally s = leads_group(c, group) ? tally_of(c, group) : (tally){0};
    if (!s.first || s.votes != best->votes || s.fell_short != best->fell_short || ++tied > 8)
      continue;
    size_t members = 0;
    EACH_LIVE(e, c) {
      if (e->group == group && members++ < 3)
        tt_text_add(&groups, "%s\"%.60s\"",
                    members > 1 ? ", "
                    : tied > 1  ? " {"
                                : "{",
                    e->description);
    }
    tt_text_add(&groups, members > 3 ? ", ...}" : "}");
  }
  const char *text =
      tied < 2 ? NULL
               : tt_pool_format(c->pool, "the outputs fall into %zu groups of equal size, %s%s",
                                tied, tt_text_get(&groups), tied > 8 ? " ..." : "");
  tt_text_free(&groups);
  return text;
}

static tritune_status count_votes(tt_vote *c, tritune_error *error) {
  protect_inputs(c);
  tally best;
  for (;;) {
    size_t ungrouped = 0;
    EACH_LIVE(e, c) ungrouped += e->group == NO_GROUP ? e->votes : 0;
    best = best_group(c);
    if (!ungrouped || (ungrouped < best.votes && !best.fell_short)) break;
    TT_TRY(run_group(c, NO_GROUP, error));
  }
  if (!best.first) return TRITUNE_OK;
  size_t right = best.first->group;
  const char *tie = find_tie(c, &best), *name = best.first->description;
  c->tie = tie;
  if (tie)
    c->warning =
        tt_pool_format(c->pool,
                       "%s; the group of \"%s\" is taken to be right. If the outputs differ by "
                       "design, turn the compare setting off (TRITUNE_COMPARE=0)",
                       tie, name);
  else if (c->voters[right].outwritten)
    c->warning =
        tt_pool_format(c->pool,
                       "most configs, like \"%s\", leave part of an output unwritten that others "
                       "write; they are taken to be right",
                       name);

  /* So that every message compares its candidate with the right output. */
  if (c->passes > 1) {
    EACH_LIVE(e, c) e->group = e->group == right ? right : NO_GROUP;
    if (c->kept != &c->voters[right]) TT_TRY(run_group(c, right, error));
    if (!c->kept) return count_votes(c, error); /* the whole group failed on its second run */
    EACH_LIVE(e, c) {
      if (e->group == NO_GROUP) TT_TRY(run(c, e, error));
    }
  }
  EACH_LIVE(e, c) {
    if (!agrees(e))
      reject(c, e, e->seen.stray ? e->seen.stray : e->seen.mismatch,
             tie ? "; the vote was a tie" : "");
  }
  return TRITUNE_OK;
}

tritune_status tt_vote_hold(tt_vote *c, tritune_error *error) {
  c->kept = NULL;
  c->kept_name = c->tie = c->warning = NULL;
  c->by_reference = false;
  EACH_LIVE(e, c) {
    e->group = NO_GROUP;
    e->fell_short = e->outwritten = false;
  }
  if (c->has_reference) TT_TRY(run_reference(c, error));
  TT_TRY(first_pass(c, error));
  if (!c->rejects) return TRITUNE_OK;
  if (!c->by_reference) return count_votes(c, error);
  follow_reference(c);
  return TRITUNE_OK;
}
