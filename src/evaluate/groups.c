/* Sorting the voters into groups. Only one output is kept at a time, so memory does not grow with
 * the voters. A pass keeps the output of a voter that has no group yet, and compares that voter's
 * own second run and then the others with it. Usually all agree, and one pass does. */
#include "evaluate/vote.h"

/* After so many passes, the next compare only voters that ought to agree, and a few others. */
enum { WHOLE_PASSES = 3, SPOT_CHECKS = 2, MOST_WHOLE_PASSES = 8 };

bool tt_vote_difference(const tt_voter *voter, const tt_voter *leader, size_t buffer,
                        tt_difference *d) {
  for (int side = 0; side < 2; side++)
    for (const tt_meeting *at = (side ? leader : voter)->meetings; at; at = at->next) {
      const tt_difference *seen = at->differences[buffer];
      if (at->leader != (side ? voter : leader) || !seen) continue;
      *d = *seen;
      for (int i = 0; i < 2; i++) {
        d->holes[i] = seen->holes[i ^ side];
        d->zeros[i] = seen->zeros[i ^ side];
        d->values[i] = seen->values[i ^ side];
        d->shown[i] = seen->shown[i ^ side];
      }
      return true;
    }
  return false;
}

bool tt_vote_wrote_anything(const tt_vote *vote, const tt_voter *e) {
  for (size_t b = 0; b < vote->argument_count; b++)
    if (e->seen.written[b]) return true;
  return false;
}

/* One partial result for each block is the usual case. The counts of blocks then differ by a fifth
 * or more, and most of the values that both have differ. A mistake at an edge does neither. */
bool tt_difference_is_by_design(const tt_difference *d) {
  uint64_t lacks[] = {d->holes[0] + d->zeros[0], d->holes[1] + d->zeros[1]};
  uint64_t differing = d->count - lacks[0] - lacks[1];
  uint64_t larger = TT_MAX(d->values[0], d->values[1]);
  uint64_t shared = d->values[0] - TT_MIN(lacks[1], d->values[0]);
  return differing && 4 * differing >= shared && 5 * TT_MAX(lacks[0], lacks[1]) >= larger;
}

static bool leads(const tt_voter *e, size_t buffer) {
  return e->leaders[buffer] == e;
}

/* The parameters that have one value in each group. */
static uint32_t constant_in_groups(const tt_vote *vote, size_t buffer) {
  uint32_t constant = UINT32_MAX;
  TT_EACH_LIVE(e, vote) {
    if (e->leaders[buffer])
      constant &= ~tt_parameters_differing(&e->parameters, &e->leaders[buffer]->parameters);
  }
  return constant;
}

static uint32_t with_three_values(const tt_vote *vote, size_t buffer) {
  uint32_t found = 0;
  uint64_t seen[TT_MAX_PARAMETERS][2];
  size_t distinct[TT_MAX_PARAMETERS] = {0};
  TT_EACH_LIVE(e, vote) {
    if (!e->leaders[buffer]) continue;
    for (size_t p = 0; p < vote->names.count; p++) {
      uint64_t value = e->parameters.values[p];
      if ((distinct[p] > 0 && value == seen[p][0]) || (distinct[p] > 1 && value == seen[p][1]))
        continue;
      if (distinct[p] < 2)
        seen[p][distinct[p]++] = value;
      else
        found |= 1u << p;
    }
  }
  return found;
}

uint32_t tt_vote_layout_parameters(const tt_vote *vote, size_t buffer) {
  uint32_t constant = constant_in_groups(vote, buffer), design = 0;
  TT_EACH_LIVE(e, vote) {
    for (const tt_meeting *at = leads(e, buffer) ? e->meetings : NULL; at; at = at->next) {
      uint32_t bits = constant & tt_parameters_differing(&e->parameters, &at->leader->parameters);
      if (bits & ~vote->names.launch_options) bits &= ~vote->names.launch_options;
      if (!(bits & (bits - 1)) && at->differences[buffer] &&
          tt_difference_is_by_design(at->differences[buffer]))
        design |= bits;
    }
  }
  return design;
}

uint32_t tt_vote_design_parameters(const tt_vote *vote, size_t buffer) {
  return tt_vote_layout_parameters(vote, buffer) |
         (with_three_values(vote, buffer) & constant_in_groups(vote, buffer));
}

bool tt_vote_has_stray_minority(const tt_vote *vote, size_t buffer) {
  uint32_t varied = 0;
  size_t total = 0, largest = 0;
  TT_EACH_LIVE(e, vote) {
    size_t members = 0;
    if (!e->leaders[buffer]) continue;
    total++;
    varied |= tt_parameters_differing(&e->parameters, &vote->voters->parameters);
    TT_EACH_LIVE(other, vote) members += other->leaders[buffer] == e;
    if (!e->unsteady[buffer] && e->seen.written[buffer]) largest = TT_MAX(largest, members);
  }
  return 2 * largest > total && !(varied & constant_in_groups(vote, buffer));
}

/* Atomics may hand out the same slots in another order. */
static bool agrees(const tt_voter *e, const tt_voter *leader, size_t buffer) {
  const tt_difference *d = e->seen.differences[buffer];
  return !d || (d->reordered && e->has_atomics && leader->has_atomics);
}

static bool agrees_throughout(const tt_vote *vote, const tt_voter *e, const tt_voter *leader) {
  for (size_t b = 0; b < vote->argument_count; b++)
    if (!agrees(e, leader, b)) return false;
  return true;
}

/* A voter that agrees the first time runs again, since a race may show only now and then. */
static tritune_status meet(tt_vote *vote, tt_voter *e, const tt_voter *leader,
                           tritune_error *error) {
  bool is_first = !e->meetings && e != leader;
  TT_TRY(vote->run(vote->user, e, TT_COMPARE, error));
  bool runs_again = is_first && !e->is_out && agrees_throughout(vote, e, leader);
  if (runs_again) {
    vote->has_enough = false;
    TT_TRY(vote->run(vote->user, e, TT_COMPARE, error));
  }
  if (e->is_out) return TRITUNE_OK;
  tt_meeting *meeting = TT_NEW(vote->pool, tt_meeting, 1);
  if (!meeting) return tt_no_memory(error);
  for (size_t b = 0; b < vote->argument_count; b++) {
    if (agrees(e, leader, b)) e->seen.differences[b] = NULL;
    if (!e->seen.differences[b] && !e->leaders[b]) e->leaders[b] = leader->leaders[b];
    if (!e->seen.differences[b]) continue;
    vote->any_difference = true;
    e->unsteady[b] |= runs_again || e == leader;
  }
  *meeting = (tt_meeting){e->meetings, leader, e->seen.differences};
  e->meetings = meeting;
  return TRITUNE_OK;
}

static bool lacks_group(const tt_vote *vote, const tt_voter *e) {
  for (size_t b = 0; b < vote->argument_count; b++)
    if (!e->leaders[b]) return !e->is_stored;
  return false;
}

static tritune_status take_lead(tt_vote *vote, tt_voter *e, tt_purpose purpose,
                                tritune_error *error) {
  TT_TRY(vote->run(vote->user, e, purpose, error));
  for (size_t b = 0; !e->is_out && b < vote->argument_count; b++)
    if (!e->leaders[b]) e->leaders[b] = e;
  return TRITUNE_OK;
}

/* When time is short, a voter may be left out once enough have run for a decision. */
static tritune_status first_pass(tt_vote *vote, const tt_voter *leader, tritune_error *error) {
  size_t ran = !vote->reference, agreeing = ran + vote->has_agreed;
  TT_EACH_LIVE(e, vote) {
    if (e == leader || e->is_stored) continue;
    vote->has_enough = ran >= 3 * (vote->postponed + 1) ||
                       (!vote->postponed && agreeing >= (vote->reference ? 1 : 2));
    TT_TRY(vote->compares ? meet(vote, e, leader, error)
                          : vote->run(vote->user, e, TT_WATCH, error));
    ran += !e->is_out;
    agreeing += !e->is_out && (!vote->compares || !lacks_group(vote, e));
  }
  vote->has_enough = false;
  return TRITUNE_OK;
}

/* Whether the voter could join a group that the leader has just begun. `is_expected` is set unless
 * their outputs are known to differ by design. */
static bool could_join(const tt_vote *vote, const tt_voter *e, const tt_voter *leader,
                       const uint32_t *design, bool *is_expected) {
  uint32_t differing = tt_parameters_differing(&e->parameters, &leader->parameters);
  bool could = false;
  for (size_t b = 0; b < vote->argument_count; b++) {
    if (e->is_stored || e->leaders[b] || !leads(leader, b) || leader->unsteady[b]) continue;
    could = true;
    *is_expected |= !(design[b] & differing);
  }
  return could;
}

static tritune_status later_pass(tt_vote *vote, const tt_voter *leader, size_t pass,
                                 uint32_t *design, size_t *runs_left, tritune_error *error) {
  size_t spot_checks = SPOT_CHECKS;
  for (size_t b = 0; pass >= WHOLE_PASSES && b < vote->argument_count; b++)
    if (leads(leader, b)) design[b] = tt_vote_design_parameters(vote, b);
  TT_EACH_LIVE(e, vote) {
    bool is_expected = false;
    if (!could_join(vote, e, leader, design, &is_expected)) continue;
    size_t *left = is_expected ? runs_left : &spot_checks;
    if (!*left) continue;
    --*left;
    TT_TRY(meet(vote, e, leader, error));
    for (size_t b = 0; !is_expected && b < vote->argument_count; b++)
      if (e->leaders[b] == leader) design[b] = 0; /* it was no matter of design after all */
  }
  return TRITUNE_OK;
}

static tritune_status form_by_vote(tt_vote *vote, tritune_error *error) {
  uint32_t *design = TT_NEW(vote->pool, uint32_t, vote->argument_count);
  size_t pass = 0, runs_left = MOST_WHOLE_PASSES * (size_t)(vote->end - vote->voters);
  if (!design) return tt_no_memory(error);
  TT_EACH_LIVE(e, vote) {
    if (!lacks_group(vote, e)) continue;
    vote->has_enough = pass >= 3 * (vote->postponed + 1);
    TT_TRY(take_lead(vote, e, vote->compares ? TT_KEEP : TT_WATCH, error));
    vote->has_enough = false;
    if (!e->is_out && !vote->compares) return first_pass(vote, e, error);
    if (!e->is_out) TT_TRY(meet(vote, e, e, error));
    if (e->is_out) continue;
    TT_TRY(pass ? later_pass(vote, e, pass, design, &runs_left, error)
                : first_pass(vote, e, error));
    pass++;
  }
  return TRITUNE_OK;
}

static bool begin(tt_vote *vote, tt_voter *e) {
  tt_parameters_read(e->description, &vote->names, &e->parameters);
  e->disputed_buffer = TT_NONE;
  e->meetings = NULL;
  e->leaders = TT_NEW(vote->pool, const tt_voter *, vote->argument_count);
  e->unsteady = TT_NEW(vote->pool, bool, vote->argument_count);
  return e->leaders && e->unsteady;
}

/* It may have computed the answer and not stored it. Without poison, it may also have written what
 * was there already. */
static bool gives_no_answer(const tt_vote *vote, const tt_voter *e) {
  bool any_poisoned = false;
  for (size_t b = 0; b < vote->argument_count; b++) any_poisoned |= vote->arguments[b].poisoned;
  return any_poisoned && !tt_vote_wrote_anything(vote, e);
}

/* The reference is the caller's function, or else the first trusted voter that runs. */
static tritune_status find_reference(tt_vote *vote, tritune_error *error) {
  tt_voter *function = &vote->function;
  if (vote->has_reference_function) {
    *function = (tt_voter){.index = TT_NONE, .description = "", .has_atomics = true};
    if (!begin(vote, function)) return tt_no_memory(error);
    TT_TRY(take_lead(vote, function, TT_KEEP_REFERENCE, error));
    if (!gives_no_answer(vote, function)) vote->reference = function;
  }
  TT_EACH_LIVE(e, vote) {
    if (!e->trusted || e->is_stored || vote->reference) continue;
    TT_TRY(take_lead(vote, e, TT_KEEP_REFERENCE, error));
    if (!e->is_out) vote->reference = e;
  }
  return TRITUNE_OK;
}

tritune_status tt_vote_form_groups(tt_vote *vote, tritune_error *error) {
  TT_EACH_LIVE(e, vote) {
    if (!begin(vote, e)) return tt_no_memory(error);
  }
  if (vote->compares) TT_TRY(find_reference(vote, error));
  TT_TRY(vote->reference ? first_pass(vote, vote->reference, error) : form_by_vote(vote, error));
  TT_EACH_LIVE(e, vote) {
    if (!e->is_stored) continue;
    e->is_out = vote->voters->is_out;
    e->seen = vote->voters->seen;
    e->leaders = vote->voters->leaders;
    e->unsteady = vote->voters->unsteady;
    e->meetings = vote->voters->meetings;
  }
  return TRITUNE_OK;
}
