#include "evaluate/check.h"

#include "evaluate/vote.h"
#include "evaluate/workspaces.h"
#include "trial/compare.h"
#include "trial/in_place.h"
#include "trial/origins.h"

enum { LEAST_VOTERS_FOR_DESIGN = 6 };

typedef struct check {
  tt_evaluator *evaluator;
  tt_runner *runner;
  tt_trial_memory *memory;
  tt_vote vote;
  bool *constant;   /* for each buffer */
  bool is_void;     /* the vote under way counts for nothing, so its trials are not run */
  bool lacks_peers; /* a voter has not met the stored ones that it should agree with */
} check;

/* What a trial's failure counts for. One on altered values is no evidence unless a guard shows it,
 * and none is while something else writes the caller's memory. */
static tritune_status take_failure(check *c, tt_voter *e, tritune_error *error) {
  if (c->memory->is_altered) {
    c->is_void = e->failure.verdict != TRITUNE_VERDICT_OUT_OF_BOUNDS;
    return TRITUNE_OK;
  }
  TT_TRY(tt_origins_check(c->memory, &c->is_void, error));
  if (!c->is_void) tt_ledger_reject(c->evaluator->ledger, e->index, e->failure);
  return TRITUNE_OK;
}

static tritune_status run_voter(void *user, tt_voter *e, tt_purpose purpose, tritune_error *error) {
  check *c = user;
  tt_evaluator *evaluator = c->evaluator;
  tt_runner *runner = c->runner;
  bool checks = evaluator->problem->settings->check;
  if (e->index == TT_NONE) {
    TT_TRY(tt_runner_run_reference(runner, error));
    TT_TRY(tt_trial_observe(c->memory, purpose, &e->seen, error));
    if (!e->seen.out_of_bounds) return TRITUNE_OK;
    return tt_invalid(error, "the reference is at fault: %s", e->seen.out_of_bounds);
  }
  e->is_out = true;
  if (c->is_void ||
      (c->vote.has_enough && tt_pace_now(&evaluator->pace) > evaluator->deadlines.checks))
    return TRITUNE_OK;
  TT_TRY(tt_pace_step(&evaluator->pace, evaluator->progress, "checking",
                      (size_t)(e - c->vote.voters), (size_t)(c->vote.end - c->vote.voters), error));
  runner->give_up_at = c->vote.has_enough ? evaluator->deadlines.end : 0;
  tritune_status status = tt_runner_run(runner, e->index, &e->failure, error);
  if (status && e->failure.status) tt_ledger_reject(evaluator->ledger, e->index, e->failure);
  c->is_void = runner->saw_other_writer;
  if (status || runner->gave_up) return status;
  if (!e->failure.status) {
    TT_TRY(tt_trial_observe(c->memory, purpose, &e->seen, error));
    runner->worker_is_suspect |= e->seen.out_of_bounds != NULL;
    if (checks && e->seen.out_of_bounds)
      e->failure = (tt_failure){.status = TRITUNE_CHECK_FAILED,
                                .verdict = TRITUNE_VERDICT_OUT_OF_BOUNDS,
                                .message = e->seen.out_of_bounds};
  }
  e->is_out = e->failure.status;
  return e->is_out ? take_failure(c, e, error) : TRITUNE_OK;
}

/* Begins a vote among copies of the voters, and runs its trials. */
static tritune_status form_groups(check *c, const tt_voter *voters, size_t count,
                                  tritune_error *error) {
  tt_trial_memory *m = c->memory;
  tt_voter *own = tt_pool_copy(&m->pool, voters, count * sizeof *voters);
  if (!own) return tt_no_memory(error);
  for (tt_voter *e = own; e < own + count; e++)
    e->is_out |= tt_has_failed(&c->evaluator->ledger->entries[e->index]);
  c->is_void = false;
  c->vote = (tt_vote){.run = run_voter,
                      .user = c,
                      .voters = own,
                      .end = own + count,
                      .arguments = m->arguments,
                      .argument_count = m->count,
                      .compares = m->compares && !m->has_other_writer,
                      .outputs_start_wrong = m->is_altered,
                      .has_reference_function = m->problem->reference,
                      .has_agreed = c->evaluator->has_voted &&
                                    tt_ledger_count(c->evaluator->ledger, TT_RANKED) > 1,
                      .postponed = c->evaluator->postponed_votes,
                      .pool = &m->pool};
  return tt_vote_form_groups(&c->vote, error);
}

static bool shows_anything(const check *c) {
  bool any = c->vote.any_difference;
  TT_EACH_LIVE(e, &c->vote) any |= e->seen.input_change != NULL;
  return any;
}

/* The same, and again from snapshots for as long as something else writes the caller's memory. */
static tritune_status form_groups_unhindered(check *c, const tt_voter *voters, size_t count,
                                             tritune_error *error) {
  tt_trial_memory *m = c->memory;
  for (;;) {
    TT_TRY(form_groups(c, voters, count, error));
    if (m->in_place && shows_anything(c)) TT_TRY(tt_in_place_adopt(m, error));
    if (!c->is_void && shows_anything(c)) TT_TRY(tt_origins_check(m, &c->is_void, error));
    if (!c->is_void) return TRITUNE_OK;
    TT_TRY(tt_origins_freeze(m, error));
  }
}

/* Stored voters are not run, so a voter that differs from the leader by design has not met those
 * that it should agree with. They share with it a value that the leader lacks. */
static bool has_missed_its_like(const tt_vote *vote, const tt_voter *e, size_t buffer) {
  if (e->is_stored || e->leaders[buffer] == vote->voters->leaders[buffer]) return false;
  uint32_t own = tt_parameters_differing(&e->parameters, &vote->voters->parameters) &
                 ~vote->names.launch_options;
  TT_EACH_LIVE(other, vote) {
    if (other->is_stored && own & ~tt_parameters_differing(&e->parameters, &other->parameters))
      return true;
  }
  return false;
}

static tritune_status decide(check *c, tritune_error *error) {
  bool blames = c->memory->problem->settings->check && !c->memory->has_other_writer;
  c->vote.compares &= blames;
  if (!blames) c->vote.reference = NULL;
  TT_EACH_LIVE(e, &c->vote) {
    if (!blames) e->seen.input_change = NULL;
  }
  TT_TRY(tt_vote_decide(&c->vote, error));
  for (size_t b = 0; b < c->memory->count; b++) {
    if (c->vote.comparisons[b] != TT_VARIES_BY_CONFIG) continue;
    TT_EACH_LIVE(e, &c->vote) c->lacks_peers |= has_missed_its_like(&c->vote, e, b);
  }
  return TRITUNE_OK;
}

/* Warm-ups run on zeros, on which a wrong config gives the right answer. */
static tritune_status weigh_inputs(check *c, tritune_error *error) {
  tt_trial_memory *m = c->memory;
  uint64_t constant = 0, all = 0;
  TT_TRY(tt_origins_find_constant(m, true, c->constant, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    if (!tt_type_is_float(a->view.type) || !a->is_input) continue;
    all += a->view.count;
    constant += c->constant[i] ? a->view.count : 0;
  }
  m->inputs_are_weak = constant && 4 * constant >= all;
  return TRITUNE_OK;
}

static bool has_telling_output(const tt_trial_memory *m) {
  TT_EACH_ARGUMENT(a, m) {
    if (a->is_kept && !a->kept_is_constant) return true;
  }
  return false;
}

/* The same holds if constants leave an output constant, or nothing written at all. */
static void weigh_outputs(check *c) {
  tt_trial_memory *m = c->memory;
  bool any_constant = false, flat = false;
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    any_constant |= c->constant[i] && (a->is_input || a->kept_is_constant);
    flat |= a->is_kept && a->kept_is_constant && a->view.count > 1;
  }
  bool any_varies = false;
  for (size_t i = 0; i < m->count; i++)
    any_varies |= tt_type_is_float(m->arguments[i].view.type) && !m->arguments[i].is_kept &&
                  !m->arguments[i].poisoned && !c->constant[i];
  m->inputs_are_weak |= any_constant && (flat || (!has_telling_output(m) && !any_varies));
}

/* An output that cannot be poisoned may hold the right answer already. That hides a candidate that
 * skips work, and makes one that rounds otherwise look like the only one to write. */
static bool may_hold_answer(const check *c, const tt_argument *a) {
  if (!a->watched || a->poisoned || a->is_input || a->excluded || !a->kept_is_still) return false;
  if (a->promise || a->use != TT_USE_UNKNOWN)
    return (a->promise ? a->promise : a->use) & TRITUNE_WRITE;
  /* It may as well be an input. Altering one could lead to a fault, so that needs the worker. */
  bool isolated = c->runner->worker, idle = true;
  TT_EACH_LIVE(e, &c->vote) {
    if (!e->is_stored) isolated = isolated && c->memory->codes[e->index].config->kernel;
  }
  TT_EACH_ARGUMENT(b, c->memory) idle = idle && (b->kept_is_still || b->excluded);
  return a->ever_changed || (tt_type_is_float(a->view.type) && (isolated || idle));
}

/* A hole in an updated buffer may hold its answer already, and an index may be of an equal value.
 */
static bool has_doubtful_difference(const check *c) {
  TT_EACH_LIVE(e, &c->vote) {
    for (const tt_meeting *at = e->meetings; at; at = at->next)
      for (size_t b = 0; b < c->memory->count; b++) {
        const tt_difference *d = at->differences[b];
        const tt_argument *a = &c->memory->arguments[b];
        if (!d || a->is_workspace || tt_difference_is_by_design(d)) continue;
        if (d->holes[0] + d->holes[1] ? !a->poisoned : tt_trial_may_hold_indices(c->memory, a))
          return true;
      }
  }
  return false;
}

static size_t count_live(const tt_vote *vote) {
  size_t live = 0;
  TT_EACH_LIVE(e, vote) live++;
  return live;
}

static void note_what_was_told(check *c) {
  for (size_t b = 0; b < c->memory->count; b++) {
    tt_argument *a = &c->memory->arguments[b];
    a->told_when_altered = c->vote.comparisons[b] == TT_COMPARED && !a->kept_is_constant;
    a->altered_typical = a->typical;
  }
}

/* A constant that atomics add to is what the kernel expects to find. One config may add to a tile
 * that another overwrites, and both are right only from that start. */
static bool must_keep_start(const check *c, size_t buffer, bool is_last_try) {
  const tt_argument *a = &c->memory->arguments[buffer];
  bool any_atomics = false;
  TT_EACH_LIVE(e, &c->vote) any_atomics |= e->has_atomics;
  return c->constant[buffer] && !a->is_input && a->use & TRITUNE_WRITE &&
         (a->is_accumulator || (any_atomics && a->is_read_back && !is_last_try));
}

/* Sets `stands` unless no candidate can take the altered values. A reference that gives a fixed
 * answer cannot take altered inputs, so then only the outputs that held that answer are altered. */
static tritune_status vote_on_altered_values(check *c, const tt_voter *voters, size_t count,
                                             bool are_large, bool *stands, tritune_error *error) {
  tt_trial_memory *m = c->memory;
  bool *chosen = TT_NEW(&m->pool, bool, m->count), *was_still = TT_NEW(&m->pool, bool, m->count);
  if (!chosen || !was_still) return tt_no_memory(error);
  for (size_t i = 0; i < m->count; i++) was_still[i] = m->arguments[i].kept_is_still;
  for (int attempt = 0; !*stands && attempt < (c->vote.reference ? 2 : 1); attempt++) {
    for (size_t i = 0; i < m->count; i++)
      chosen[i] = attempt ? was_still[i] && c->vote.reference->seen.written[i]
                          : !must_keep_start(c, i, are_large);
    tritune_status status = tt_origins_alter(m, chosen, c->constant, are_large, error);
    bool lacks_room = status == TRITUNE_NO_MEMORY;
    if (!status) status = form_groups(c, voters, count, error);
    /* A region that was not altered is still read from the caller's memory. */
    if (!status && !c->is_void && shows_anything(c))
      status = tt_origins_check(m, &c->is_void, error);
    if (!status && !c->is_void) status = tt_find_workspaces(c->runner, &c->vote, error);
    if (!status && !c->is_void) status = decide(c, error);
    *stands = !status && !c->is_void && count_live(&c->vote);
    if (*stands) note_what_was_told(c);
    tt_origins_unalter(m);
    m->is_short_of_room |= lacks_room;
    if (status) return lacks_room ? TRITUNE_OK : status;
  }
  return TRITUNE_OK;
}

static void note_doubt(check *c, const tt_argument *holder) {
  tt_trial_memory *m = c->memory;
  const char *remedy = m->is_short_of_room ? "raise the memory_cap or the backup_cap"
                                           : "tune it on real inputs and fresh outputs";
  if (m->inputs_are_weak && m->is_short_of_room)
    tt_progress_note(m->progress, "mistakes could go unseen, since the inputs are constant; %s",
                     remedy);
  else if (holder && 2 * holder->kept_written < holder->view.count &&
           (m->is_short_of_room || holder->use == TT_USE_UNKNOWN))
    tt_progress_note(m->progress,
                     "skipped work could go unseen, since %s may hold its answer already; %s",
                     tt_trial_label(m, (size_t)(holder - m->arguments)).text, remedy);
}

/* Decides the vote whose groups have been formed. Where the caller's values leave a doubt, altered
 * ones speak first, and the caller's then speak only on those that are left. */
static tritune_status decide_thoroughly(check *c, tritune_error *error) {
  tt_trial_memory *m = c->memory;
  const tt_argument *holder = NULL;
  size_t count = (size_t)(c->vote.end - c->vote.voters);
  if (!c->vote.compares || m->has_other_writer ||
      count_live(&c->vote) < (c->vote.reference ? 1 : 2))
    return decide(c, error);
  TT_TRY(tt_find_workspaces(c->runner, &c->vote, error));
  weigh_outputs(c);
  TT_EACH_ARGUMENT(a, m) {
    if (may_hold_answer(c, a)) holder = a;
  }
  if (!m->inputs_are_weak && !holder && !has_doubtful_difference(c)) return decide(c, error);
  tt_vote first = c->vote;
  bool stands = false, first_showed_anything = shows_anything(c);
  if (!m->in_place) TT_TRY(vote_on_altered_values(c, first.voters, count, false, &stands, error));
  if (!stands) {
    c->vote = first;
    note_doubt(c, holder);
    return decide(c, error);
  }
  c->evaluator->evidence.made_up |= m->inputs_are_weak;
  tt_vote altered = c->vote;
  if (m->inputs_are_weak && !has_telling_output(m)) { /* as when only large values are selected */
    stands = false;
    TT_TRY(vote_on_altered_values(c, altered.voters, count, true, &stands, error));
    altered = c->vote = stands ? c->vote : altered;
  }
  if (!first_showed_anything) return TRITUNE_OK;
  for (size_t b = 0; b < m->count; b++)
    m->arguments[b].excluded |= altered.comparisons[b] > TT_COMPARED;
  m->is_lenient = true;
  TT_TRY(form_groups_unhindered(c, altered.voters, count, error));
  TT_TRY(decide(c, error));
  for (size_t b = 0; b < m->count; b++)
    if (altered.comparisons[b]) c->vote.comparisons[b] = altered.comparisons[b];
  return TRITUNE_OK;
}

/* Reads from a fold can meet writes to other rows, which then shows in other buffers. */
static bool needs_whole_copies(const check *c) {
  const tt_trial_memory *m = c->memory;
  bool fold_is_updated = false, differs_elsewhere = false;
  TT_EACH_ARGUMENT(a, m) fold_is_updated |= a->folded && a->ever_changed && a->use & TRITUNE_READ;
  for (const tt_voter *e = c->vote.voters; e < c->vote.end; e++)
    for (const tt_meeting *at = e->meetings; at; at = at->next)
      for (size_t b = 0; b < m->count; b++)
        differs_elsewhere |= at->differences[b] && !m->arguments[b].folded;
  return fold_is_updated && differs_elsewhere;
}

static bool has_varied(const tt_evidence *evidence) {
  for (const tt_buffer_evidence *b = evidence->buffers; b < evidence->buffers + evidence->count;
       b++)
    if (b->comparison == TT_VARIES_BY_CONFIG || b->comparison == TT_VARIES_BY_RUN) return true;
  return false;
}

/* A close vote among those that the time budget left room for is for the others to settle. So is
 * one against stored verdicts, unless those were all of one mind. */
static bool needs_all_voters(check *c) {
  tt_evaluator *evaluator = c->evaluator;
  const tt_ledger *ledger = evaluator->ledger;
  if (tt_ledger_has_fixed_answer(ledger)) return false;
  size_t not_run = tt_ledger_count(ledger, TT_UNTRIED), ran = 0;
  bool tie = false, lost = false, varies = false, stored_dissent = has_varied(&evaluator->evidence);
  for (const tt_voter *e = c->vote.voters; e < c->vote.end; e++) {
    if (e->is_out && !e->objection) continue;
    ran++;
    not_run -= ledger->entries[e->index].state == TT_UNTRIED;
    lost |= e->objection != NULL;
    tie |= e->objection && e->disputed_buffer != TT_NONE;
  }
  for (size_t b = 0; b < c->memory->count; b++)
    varies |= c->vote.comparisons[b] == TT_VARIES_BY_CONFIG;
  for (const tt_entry *entry = ledger->entries; entry < ledger->entries + ledger->count; entry++)
    stored_dissent |=
        entry->outcome.stored && entry->outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT;
  /* A short list is not to wait for a hopeless compile. Any voter that does come is heard. */
  bool has_most = evaluator->is_early && ran > 2 * not_run;
  if (not_run && (tie || (varies && ran < LEAST_VOTERS_FOR_DESIGN && !has_most))) {
    evaluator->postponed_votes++;
    return true;
  }
  bool any_stored = false;
  for (size_t i = 0; i < ledger->count; i++)
    any_stored |= ledger->entries[i].outcome.stored && tt_has_passed(&ledger->entries[i]);
  return !c->vote.reference && (lost || c->lacks_peers) && stored_dissent && any_stored;
}

/* Integers are never made up. Where no output could tell the configs apart, the record names those
 * that were constant, so that a process in which they vary tunes again. */
static tritune_status record_constant_integers(check *c, tritune_error *error) {
  tt_trial_memory *m = c->memory;
  bool *constant = TT_NEW(&m->pool, bool, m->count);
  if (!constant) return tt_no_memory(error);
  TT_TRY(tt_origins_find_constant(m, false, constant, error));
  for (size_t b = 0; b < m->count; b++) c->evaluator->evidence.buffers[b].constant |= constant[b];
  return TRITUNE_OK;
}

static bool has_objection(const check *c) {
  for (const tt_voter *e = c->vote.voters; e < c->vote.end; e++)
    if (e->objection) return true;
  return false;
}

static void add_to_evidence(check *c) {
  const tt_trial_memory *m = c->memory;
  tt_evidence *evidence = &c->evaluator->evidence;
  for (size_t b = 0; b < m->count; b++) {
    tt_buffer_evidence *buffer = &evidence->buffers[b];
    tt_comparison now = m->arguments[b].collides ? TT_NOT_COMPARED : c->vote.comparisons[b];
    buffer->comparison = TT_MAX(buffer->comparison, now);
    buffer->constant |= m->inputs_are_weak && c->constant[b];
    if (now == TT_VARIES_BY_CONFIG || now == TT_VARIES_BY_RUN)
      tt_log(TRITUNE_INFO, "%s: %s differs from %s", m->problem->name, tt_trial_label(m, b).text,
             now == TT_VARIES_BY_RUN
                 ? "run to run, so it is not compared"
                 : "config to config by design, so it is compared only among like ones");
  }
  if (m->is_short_of_room) evidence->room_needed = m->room_needed;
  evidence->disturbed |= m->has_other_writer;
  if (m->has_other_writer)
    tt_progress_note(m->progress, "something else wrote to the arguments meanwhile, so outputs are "
                                  "not compared; tune it while nothing else does");
}

/* Where outputs differ by design, the leader cannot vote for others. Under a fixed answer, those
 * that fix it then run again, and the rest of the ranked stay out. */
static size_t list_voters(const tt_trial_memory *m, const tt_evaluator *evaluator,
                          tt_voter *voters) {
  const tt_ledger *ledger = evaluator->ledger;
  size_t count = 0, leader = tt_ledger_leader(ledger);
  bool needs_peers = tt_ledger_has_fixed_answer(ledger) && has_varied(&evaluator->evidence);
  for (size_t turn = 0; turn <= ledger->count; turn++) { /* the leader comes first */
    size_t i = turn ? turn - 1 : leader;
    if (i == TT_NONE || (turn && i == leader)) continue;
    const tt_entry *entry = &ledger->entries[i];
    const tritune_kernel *kernel = m->codes[i].config ? m->codes[i].kernel : NULL;
    bool is_stored = entry->state == TT_RANKED && i != leader && !entry->trusted;
    if (needs_peers && is_stored && !entry->fixes_answer) continue;
    is_stored &= !needs_peers;
    if (tt_has_failed(entry) || !(is_stored || m->codes[i].config)) continue;
    voters[count++] = (tt_voter){
        .index = i,
        .description = entry->outcome.description,
        .trusted = entry->trusted,
        .fixes_answer = entry->fixes_answer,
        .has_atomics = kernel && tt_ptx_has_atomics(kernel->spec.source, kernel->spec.name),
        .is_stored = is_stored,
        .unused = &m->unused[i * m->count]};
  }
  return count;
}

static void enter_verdicts(check *c, tt_checked *checked) {
  tt_ledger *ledger = c->evaluator->ledger;
  for (const tt_voter *e = c->vote.voters; e < c->vote.end; e++) {
    if (e->is_stored) continue;
    if (e->failure.status) tt_ledger_reject(ledger, e->index, e->failure);
    if (!e->is_out) tt_ledger_pass(ledger, e->index);
    if (!e->objection) continue;
    tt_ledger_reject(ledger, e->index,
                     (tt_failure){.status = TRITUNE_CHECK_FAILED,
                                  .verdict = TRITUNE_VERDICT_WRONG_RESULT,
                                  .message = e->objection});
    checked->disputed[e->index] = e->disputed_buffer != TT_NONE;
    checked->disputed_buffer = TT_MIN(checked->disputed_buffer, e->disputed_buffer);
  }
}

tritune_status tt_check(tt_evaluator *evaluator, tt_runner *runner, tt_checked *checked,
                        tritune_error *error) {
  tt_trial_memory *m = runner->memory;
  check c = {.evaluator = evaluator, .runner = runner, .memory = m};
  tt_voter *voters = TT_NEW(&m->pool, tt_voter, m->code_count);
  c.constant = TT_NEW(&m->pool, bool, m->count);
  *checked =
      (tt_checked){.disputed = TT_NEW(&m->pool, bool, m->code_count), .disputed_buffer = TT_NONE};
  if (m->pool.failed) return tt_no_memory(error);
  if (m->compares) TT_TRY(weigh_inputs(&c, error));
  TT_TRY(form_groups_unhindered(&c, voters, list_voters(m, evaluator, voters), error));
  if (needs_whole_copies(&c)) {
    checked->conclusion = TT_NEEDS_WHOLE_COPIES;
    return TRITUNE_OK;
  }
  bool differed = shows_anything(&c);
  TT_TRY(decide_thoroughly(&c, error));
  if (c.vote.compares && m->problem->has_reference && !c.vote.reference)
    tt_progress_note(m->progress, "%s",
                     m->problem->reference
                         ? "the reference wrote nothing, so the candidates vote; have it write the "
                           "right answer into the outputs that it is given"
                         : "no trusted config ran, so the candidates vote");
  checked->has_dissent = !c.vote.reference && (differed || shows_anything(&c) || has_objection(&c));
  if (needs_all_voters(&c)) {
    checked->conclusion = TT_NEEDS_ALL_VOTERS;
    return TRITUNE_OK;
  }
  if (c.vote.compares && !has_telling_output(m)) TT_TRY(record_constant_integers(&c, error));
  enter_verdicts(&c, checked);
  add_to_evidence(&c);
  return TRITUNE_OK;
}
