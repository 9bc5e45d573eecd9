/* Weighing the groups. The surest kinds of evidence come first, in every buffer, so that a voter
 * which is wrong in one buffer does not sway a close vote in another. */
#include "evaluate/vote.h"

#include <inttypes.h>

/* A much smaller buffer, such as one statistic for each row, says too little about a larger. */
enum { MOST_WORKSPACE_RATIO = 64 };

/* A group's live members. */
typedef struct tally {
  const tt_voter *leader, *first;
  size_t voters, witnesses;
  uint32_t varied; /* the parameters in which its members differ */
  bool fixes_answer, has_won;
} tally;

static void reject(tt_voter *e, const char *objection) {
  if (e->fixes_answer) return;
  e->objection = objection;
  e->is_out = true;
}

static const char *advice(const tt_vote *vote, size_t buffer) {
  const char *name = vote->arguments[buffer].name;
  if (!name) name = tt_pool_format(vote->pool, "%zu", buffer);
  return tt_pool_format(
      vote->pool,
      "%sfix or remove this config or, if that output may differ, set uncompared=\"%.60s\"",
      vote->reference == &vote->function ? "check the reference, " : "", name);
}

static const char *describe(const tt_vote *vote, const tt_difference *d, const tt_voter *other,
                            size_t buffer, const char *remark) {
  const char *name = other->index == TT_NONE
                         ? "the reference"
                         : tt_pool_format(vote->pool, "\"%s\"", other->description);
  return tt_pool_format(
      vote->pool, "%s%s is %s, but %s %s %s; %" PRIu64 " of %" PRIu64 " elements are %s (%s)%s; %s",
      vote->outputs_start_wrong ? "on made-up values, " : "", d->where, d->shown[0].text, name,
      other->seen.written[buffer] ? "has" : "leaves it at", d->shown[1].text, d->count,
      vote->arguments[buffer].view.count, d->holes[0] == d->count ? "unwritten" : "off", d->rule,
      remark, advice(vote, buffer));
}

/* Changing an input is wrong if the job can be done without. If all do it, it was no input. */
static void protect_inputs(tt_vote *vote) {
  bool avoidable = false;
  TT_EACH_LIVE(e, vote) avoidable |= !e->seen.input_change && tt_vote_wrote_anything(vote, e);
  TT_EACH_LIVE(e, vote) {
    if (avoidable && e->seen.input_change) reject(e, e->seen.input_change);
  }
}

/* Whether the voter writes another output instead, as one with a single split writes the result
 * where the others write partial results. Then no voter writes both. */
static bool writes_alternative(const tt_vote *vote, const tt_voter *e, size_t buffer) {
  if (e->seen.written[buffer] || vote->arguments[buffer].use != TRITUNE_WRITE) return false;
  for (size_t b = 0; b < vote->argument_count; b++) {
    bool is_alternative = e->seen.written[b] && vote->arguments[b].use == TRITUNE_WRITE;
    TT_EACH_LIVE(other, vote) {
      is_alternative &= !other->seen.written[b] || !other->seen.written[buffer];
    }
    if (is_alternative) return true;
  }
  return false;
}

/* A voter that leaves a buffer alone by design, and does its work elsewhere, has no say on it. */
static bool has_say(const tt_vote *vote, const tt_voter *e, size_t buffer) {
  return e->leaders[buffer] &&
         !(e->unused && e->unused[buffer] && tt_vote_wrote_anything(vote, e)) &&
         (vote->reference || !writes_alternative(vote, e, buffer));
}

static bool is_open(const tt_vote *vote, size_t buffer) {
  return vote->comparisons[buffer] == TT_COMPARED;
}

static bool is_result_for(const tt_vote *vote, size_t result, size_t buffer) {
  const tt_argument *a = &vote->arguments[result];
  size_t steady = 0, total = 0;
  /* Without poison, a write of what is there already does not show. */
  bool may_hold_result =
      !a->poisoned && !a->is_input && a->use & TRITUNE_WRITE && a->use != TT_USE_UNKNOWN;
  if (result == buffer || a->excluded || a->is_workspace || !tt_type_is_float(a->view.type))
    return false;
  TT_EACH_LIVE(e, vote) {
    total++;
    uint64_t written = e->seen.written[result];
    if (!written && may_hold_result) written = a->view.count;
    steady += written && !e->unsteady[result] &&
              e->seen.written[buffer] <= MOST_WORKSPACE_RATIO * written;
  }
  return 2 * steady > total;
}

bool tt_vote_has_result_beside(const tt_vote *vote, size_t buffer) {
  for (size_t b = 0; b < vote->argument_count; b++)
    if (is_result_for(vote, b, buffer)) return true;
  return false;
}

static tt_comparison first_look(const tt_vote *vote, size_t buffer) {
  const tt_argument *a = &vote->arguments[buffer];
  bool some_write = vote->reference && vote->reference->seen.written[buffer], all_write = true;
  TT_EACH_LIVE(e, vote) {
    some_write |= e->seen.written[buffer] > 0;
    all_write &= e->seen.written[buffer] > 0;
  }
  if (!some_write) return TT_UNCHANGED;
  if (!vote->compares || a->lacks_room) return TT_NOT_COMPARED;
  bool is_scratch = a->is_workspace || (a->overwritable && !all_write);
  return a->excluded || is_scratch ? TT_EXCLUDED : TT_COMPARED;
}

/* A buffer that they all write and the reference does not is a workspace. */
static void follow_reference(tt_vote *vote, size_t buffer) {
  const tt_voter *reference = vote->reference;
  bool binding = reference->seen.written[buffer] || !tt_vote_wrote_anything(vote, reference);
  tt_difference d;
  TT_EACH_LIVE(e, vote) {
    binding |= e != reference && has_say(vote, e, buffer) && !e->seen.written[buffer];
  }
  if (!binding) vote->comparisons[buffer] = TT_EXCLUDED;
  TT_EACH_LIVE(e, vote) {
    if (binding && tt_vote_difference(e, reference, buffer, &d))
      reject(e, describe(vote, &d, reference, buffer, ""));
  }
}

/* A few voters that differ from run to run have a race, if the others are steady and agree. Where
 * atomics decide the order in all of them, the steady ones were only lucky. */
static void find_races(tt_vote *vote, size_t buffer) {
  const tt_voter *steady = NULL;
  size_t unsteady = 0, total = 0;
  bool steady_agree = true, all_have_atomics = true;
  TT_EACH_LIVE(e, vote) {
    if (!has_say(vote, e, buffer)) continue;
    size_t weight = e->fixes_answer ? (size_t)(vote->end - vote->voters) : 1;
    total += weight;
    all_have_atomics &= e->has_atomics;
    unsteady += e->unsteady[buffer] ? weight : 0;
    if (e->unsteady[buffer]) continue;
    if (!steady) steady = e->leaders[buffer];
    steady_agree &= e->leaders[buffer] == steady;
  }
  if (!unsteady) return;
  if (!steady || 2 * unsteady > total || !steady_agree || all_have_atomics) {
    vote->comparisons[buffer] = TT_VARIES_BY_RUN;
    return;
  }
  TT_EACH_LIVE(e, vote) {
    tt_difference d;
    const char *remark =
        "; it differs from run to run and the other configs do not, so it has a race";
    if (e->unsteady[buffer] && tt_vote_difference(e, steady, buffer, &d))
      reject(e, describe(vote, &d, steady, buffer, remark));
    else if (e->unsteady[buffer] && tt_vote_difference(e, e, buffer, &d))
      reject(e, describe(vote, &d, e, buffer, remark));
  }
}

/* Fills `groups`, which has room for one for each voter, and returns how many there are. */
static size_t count_groups(const tt_vote *vote, size_t buffer, tally *groups) {
  size_t count = 0;
  TT_EACH_LIVE(e, vote) {
    if (!has_say(vote, e, buffer)) continue;
    tally *group = groups;
    while (group < groups + count && group->leader != e->leaders[buffer]) group++;
    if (group == groups + count)
      groups[count++] = (tally){.leader = e->leaders[buffer], .first = e};
    const tt_voter *twin = group->first;
    while (twin->is_out || twin->leaders[buffer] != group->leader ||
           twin->parameters.witness != e->parameters.witness)
      twin++;
    group->voters++;
    group->fixes_answer |= e->fixes_answer;
    group->witnesses += twin == e;
    group->varied |= tt_parameters_differing(&e->parameters, &group->first->parameters);
  }
  return count;
}

static void reject_group(tt_vote *vote, size_t buffer, const tally *group, const char *objection,
                         bool is_disputed) {
  TT_EACH_LIVE(e, vote) {
    if (e->leaders[buffer] != group->leader || !has_say(vote, e, buffer)) continue;
    reject(e, objection);
    if (is_disputed) e->disputed_buffer = buffer;
  }
}

/* Whether a group leaves out values that another computes, and agrees with it on the rest. A few
 * rows more in a buffer that is mostly left alone are more likely the other's stray writes, and a
 * buffer that a group leaves wholly alone may be an input. Those go by the count of witnesses. */
static bool has_skipped(const tt_vote *vote, size_t buffer, const tally *group, const tally *other,
                        const tt_difference *d) {
  const tt_argument *a = &vote->arguments[buffer];
  if (d->holes[0] != d->count) return false;
  if (!a->poisoned && !group->first->seen.written[buffer])
    return vote->outputs_start_wrong && !tt_vote_wrote_anything(vote, group->first);
  bool is_sparse = 2 * other->first->seen.written[buffer] < a->view.count;
  return !is_sparse || a->promise == TRITUNE_WRITE || group->witnesses <= other->witnesses;
}

static bool writes_whole(const tt_vote *vote, size_t buffer, const tally *group) {
  return group->first->seen.written[buffer] == vote->arguments[buffer].view.count;
}

/* A member may have written what its leader left out, if that looked like padding. */
static void reject_skippers(tt_vote *vote, size_t buffer, const tally *group,
                            const char *objection) {
  TT_EACH_LIVE(e, vote) {
    bool wrote_more = vote->arguments[buffer].poisoned &&
                      e->seen.written[buffer] > group->leader->seen.written[buffer];
    if (e->leaders[buffer] == group->leader && has_say(vote, e, buffer) && !wrote_more)
      reject(e, objection);
  }
}

static void find_skips(tt_vote *vote, size_t buffer, tally *groups) {
  size_t count = count_groups(vote, buffer, groups), whole = 0;
  uint32_t layout = count > 1 ? tt_vote_layout_parameters(vote, buffer) : 0;
  for (size_t i = 0; i < count; i++) whole += writes_whole(vote, buffer, &groups[i]);
  for (const tally *group = groups; group < groups + count; group++)
    for (const tally *other = groups; other < groups + count && !group->first->is_out; other++) {
      tt_difference d;
      if (other == group || group->fixes_answer ||
          !tt_vote_difference(group->leader, other->leader, buffer, &d))
        continue;
      /* Even where values depend on the config, a few are missing if two other groups have all. */
      bool falls_short = whole > 1 && vote->arguments[buffer].poisoned && d.holes[0] &&
                         writes_whole(vote, buffer, other) && !tt_difference_is_by_design(&d);
      /* A few partial results, such as maxima, may be equal by chance in two layouts. */
      bool is_other_layout =
          layout & tt_parameters_differing(&group->first->parameters, &other->first->parameters) &&
          5 * d.holes[0] >= d.values[1];
      if (!is_other_layout && (falls_short || has_skipped(vote, buffer, group, other, &d)))
        reject_skippers(vote, buffer, group, describe(vote, &d, other->leader, buffer, ""));
    }
}

/* Between equals, the safe one leaves alone what may be an input, or else writes more. */
static bool is_safer(const tt_vote *vote, size_t buffer, const tally *a, const tally *b) {
  if (a->fixes_answer != b->fixes_answer) return a->fixes_answer;
  if (a->witnesses != b->witnesses) return a->witnesses > b->witnesses;
  if (a->voters != b->voters) return a->voters > b->voters;
  uint64_t written[] = {a->first->seen.written[buffer], b->first->seen.written[buffer]};
  if (!vote->arguments[buffer].poisoned && !written[0] != !written[1])
    return !written[0] == tt_vote_wrote_anything(vote, written[0] ? b->first : a->first);
  if (written[0] != written[1] && vote->arguments[buffer].poisoned) return written[0] > written[1];
  return a->first->index < b->first->index;
}

/* More witnesses settle it, unless the groups are just the two values of one parameter. */
static bool is_tie(const tally *winner, const tally *loser) {
  uint32_t separating =
      tt_parameters_differing(&winner->first->parameters, &loser->first->parameters) &
      ~winner->varied & ~loser->varied;
  if (winner->fixes_answer) return false;
  return winner->witnesses == loser->witnesses || (loser->witnesses > 1 && separating);
}

/* Values that are quantized or scanned block by block differ widely between two sizes of block.
 * The blocks' scales or sums, in another buffer, show that this is by design. */
static bool follows_other_buffer(const tt_vote *vote, const tt_voter *a, const tt_voter *b,
                                 const tt_difference *d) {
  if (8 * d->count < TT_MAX(d->values[0], d->values[1])) return false;
  uint32_t differing = tt_parameters_differing(&a->parameters, &b->parameters);
  for (size_t other = 0; other < vote->argument_count; other++)
    if (!vote->arguments[other].is_workspace && tt_vote_layout_parameters(vote, other) & differing)
      return true;
  return false;
}

static void weigh_groups(tt_vote *vote, size_t buffer, tally *groups, bool breaks_ties) {
  size_t count = count_groups(vote, buffer, groups), left = 0;
  uint32_t design = count > 1 ? tt_vote_design_parameters(vote, buffer) : 0;
  for (;; left++) {
    tally *best = NULL;
    for (tally *group = groups; group < groups + count; group++)
      if (!group->has_won && !group->first->is_out &&
          (!best || is_safer(vote, buffer, group, best)))
        best = group;
    if (!best) break;
    best->has_won = true;
    for (const tally *group = groups; group < groups + count; group++) {
      tt_difference d;
      if (group->has_won || group->first->is_out || group->fixes_answer ||
          design & tt_parameters_differing(&group->first->parameters, &best->first->parameters) ||
          !tt_vote_difference(group->leader, best->leader, buffer, &d) ||
          tt_difference_is_by_design(&d))
        continue;
      bool tie = is_tie(best, group);
      if (!tie || (breaks_ties && !follows_other_buffer(vote, group->first, best->first, &d)))
        reject_group(vote, buffer, group,
                     describe(vote, &d, best->leader, buffer, tie ? "; the vote was a tie" : ""),
                     tie);
    }
  }
  if (breaks_ties && left > 1) vote->comparisons[buffer] = TT_VARIES_BY_CONFIG;
}

tritune_status tt_vote_decide(tt_vote *vote, tritune_error *error) {
  size_t count = vote->argument_count;
  tally *groups = TT_NEW(vote->pool, tally, (size_t)(vote->end - vote->voters));
  if (!groups || !(vote->comparisons = TT_NEW(vote->pool, tt_comparison, count)))
    return tt_no_memory(error);
  for (size_t b = 0; vote->reference && b < count; b++)
    if (vote->reference->seen.written[b] && first_look(vote, b) == TT_COMPARED)
      follow_reference(vote, b);
  protect_inputs(vote);
  for (size_t b = 0; b < count; b++) vote->comparisons[b] = first_look(vote, b);
  for (size_t b = 0; b < count; b++)
    if (is_open(vote, b)) (vote->reference ? follow_reference : find_races)(vote, b);
  if (vote->reference) return TRITUNE_OK;
  for (size_t b = 0; b < count; b++)
    if (is_open(vote, b)) find_skips(vote, b, groups);
  for (int breaks_ties = 0; breaks_ties < 2; breaks_ties++)
    for (size_t b = 0; b < count; b++)
      if (is_open(vote, b)) weigh_groups(vote, b, groups, breaks_ties);
  return TRITUNE_OK;
}
