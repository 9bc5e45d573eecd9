#include "evaluate/check.h"

#include "base/clock.h"
#include "evaluate/vote.h"

typedef struct check {
  tt_evaluator *evaluator;
  tt_runner *runner;
  tt_trial_memory *memory;
  tt_vote vote;
  bool is_altered; /* trials start from other values than the caller's */
} check;

static tritune_status run_reference(check *c, tt_trial_result *seen, tritune_error *error) {
  tt_trial_memory *m = c->memory;
  TT_TRY(tt_trial_reset(m, 0, error));
  tt_error_set(error, "it gave no reason");
  tritune_status status =
      m->problem->reference(m->problem->reference_user, m->stream, m->buffers, m->count, error);
  if (status == TRITUNE_NOT_TUNED) status = TRITUNE_INVALID; /* that is not said of this call */
  if (status) return tt_within(status, error, "the reference failed");
  TT_TRY(tt_trial_observe(m, TT_KEEP_REFERENCE, NULL, seen, error));
  if (!seen->out_of_bounds) return TRITUNE_OK;
  return tt_invalid(error, "the reference is at fault: %s", seen->out_of_bounds);
}

static tritune_status run_voter(void *user, tt_voter *e, tt_purpose purpose, tritune_error *error) {
  check *c = user;
  tt_evaluator *evaluator = c->evaluator;
  if (e->index == TT_NONE) return run_reference(c, &e->seen, error);
  TT_TRY(tt_progress_step(evaluator->progress, "checking", (size_t)(e - c->vote.voters),
                          (size_t)(c->vote.end - c->vote.voters), error));
  e->is_out = true;
  if (c->vote.has_enough && tt_now() > evaluator->deadlines.checks) return TRITUNE_OK;
  c->runner->give_up_at = c->vote.has_enough ? evaluator->deadlines.end : 0;
  tritune_status status = tt_runner_run(c->runner, e->index, &e->failure, error);
  if (!status && !e->failure.status && !c->runner->gave_up) {
    TT_TRY(tt_trial_observe(c->memory, c->vote.rejects ? purpose : TT_WATCH, c->vote.kept_name,
                            &e->seen, error));
    c->runner->worker_is_suspect |= e->seen.out_of_bounds != NULL;
    if ((e->is_out = c->vote.rejects && e->seen.out_of_bounds))
      e->failure = (tt_failure){.status = TRITUNE_CHECK_FAILED,
                                .verdict = TRITUNE_VERDICT_OUT_OF_BOUNDS,
                                .message = e->seen.out_of_bounds};
  }
  if (e->failure.status && (status || !c->is_altered))
    tt_ledger_reject(evaluator->ledger, e->index, e->failure);
  return status;
}

/* What may be an input is altered only with cause, or where a fault that follows costs nothing, and
 * never in the caller's memory. */
static bool may_hold_answer(const check *c, const tt_argument *a) {
  if (!a->was_still || a->poisoned || a->is_input) return false;
  if (a->promise || a->use != TT_USE_UNKNOWN)
    return (a->promise ? a->promise : a->use) & TRITUNE_WRITE;
  bool isolated = c->runner->worker;
  EACH_LIVE(e, &c->vote) isolated = isolated && c->memory->codes[e->index].config->kernel;
  return a->ever_changed || isolated || (c->vote.kept_is_idle && !c->memory->in_place);
}

static void unflip(tt_trial_memory *m) {
  for (size_t i = 0; i < m->count; i++) m->arguments[i].flipped = false;
}

/* Runs the candidates on the flipped arguments, and leaves flipped only those that prove to be
 * outputs. If none does and nothing changed before, all stay: altered inputs also bring out an
 * output that could not be flipped. */
static tritune_status find_outputs(check *c, tritune_error *error) {
  tt_trial_memory *m = c->memory;
  size_t *writers = TT_NEW(&m->pool, size_t, m->count), ran = 0;
  if (!writers) return tt_no_memory(error);
  EACH_LIVE(e, &c->vote) {
    TT_TRY(run_voter(c, e, TT_WATCH, error));
    if (e->is_out) { /* these are not the caller's values */
      unflip(m);
      return TRITUNE_OK;
    }
    ran++;
    for (size_t i = 0; i < m->count; i++) /* they all write it, or one writes much of it */
      writers[i] += 4 * e->seen.changed[i] > m->arguments[i].view.count ? TT_MAX_CONFIGS
                                                                        : e->seen.changed[i] > 0;
  }
  bool found = false;
  for (size_t i = 0; i < m->count; i++) found |= m->arguments[i].flipped && writers[i] >= ran;
  for (size_t i = 0; (found || !c->vote.kept_is_idle) && i < m->count; i++)
    m->arguments[i].flipped &= writers[i] >= ran;
  return TRITUNE_OK;
}

/* Makes the flips last through a comparison. `any` is set if there is one. */
static tritune_status disturb(tt_trial_memory *m, bool *any, tritune_error *error) {
  for (size_t i = 0; i < m->count; i++) {
    if (!m->arguments[i].flipped) continue;
    tritune_status status = tt_trial_disturb(m, &m->arguments[i], error);
    if (status == TRITUNE_NO_MEMORY)
      tt_progress_note(m->progress,
                       "skipped work could go unseen, since %s may hold its answer already: %s",
                       tt_trial_label(m, i).text, error->message);
    else if (status)
      return status;
    *any |= !status;
  }
  return TRITUNE_OK;
}

/* An output that cannot be poisoned may hold the right answer already. That hides a candidate that
 * skips work, and makes one that rounds otherwise look like the only one to write. So the vote is
 * held again from other starting values, and stands unless no candidate can take those. */
static tritune_status vote_on_altered_values(check *c, tritune_error *error) {
  tt_trial_memory *m = c->memory;
  tt_vote first = c->vote, *vote = &c->vote;
  size_t count = (size_t)(first.end - first.voters), live = 0;
  tt_voter *voters = tt_pool_copy(&m->pool, first.voters, count * sizeof *voters);
  if (!voters) return tt_no_memory(error);
  for (tt_voter *e = voters; e < voters + count; e++) {
    if (e->objection) e->is_out = false;
    e->objection = NULL;
    live += !e->is_out;
  }
  if (live < (first.by_reference ? 1 : 2)) return TRITUNE_OK;
  vote->voters = voters;
  vote->end = voters + count;
  bool any = false, unsure = false, worthwhile = false, decided = false;
  for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++) {
    any |= a->flipped = may_hold_answer(c, a) && tt_trial_can_disturb(m, a);
    unsure |= a->watched && !a->promise && a->use == TT_USE_UNKNOWN &&
              (!m->in_place || tt_type_is_float(a->view.type));
  }
  if (!any && unsure && first.kept_is_idle)
    tt_progress_note(m->progress, "no candidate changed a buffer, so skipped work could go unseen; "
                                  "say which buffers are outputs");
  c->is_altered = true;
  tritune_status status = any ? find_outputs(c, error) : TRITUNE_OK;
  if (!status) status = disturb(m, &worthwhile, error);
  unflip(m);
  if (!status && worthwhile) status = tt_vote_hold(vote, error);
  for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++) tt_trial_undisturb(m, a);
  EACH_LIVE(e, vote) decided = worthwhile && !status;
  if (!decided) *vote = first;
  return status;
}

/* A tie among those that the time budget left room for is for the others to settle. So is a vote
 * that its losers could have won together with those of stored votes, which they never met. */
static bool is_inconclusive(check *c) {
  const tt_ledger *ledger = c->evaluator->ledger;
  size_t votes = 0, lost = 0, lost_before = 0, not_run = tt_ledger_count(ledger, TT_UNTRIED);
  for (const tt_voter *e = c->vote.voters; e < c->vote.end; e++) {
    votes += e->is_out ? 0 : e->votes;
    lost += e->objection != NULL;
    not_run -= (!e->is_out || e->objection) && ledger->entries[e->index].state == TT_UNTRIED;
  }
  for (const tt_entry *entry = ledger->entries; entry < ledger->entries + ledger->count; entry++)
    lost_before += entry->outcome.stored && entry->outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT;
  c->evaluator->postponed_ties += c->vote.tie && not_run;
  if (c->vote.tie && not_run) return true;
  return !c->vote.by_reference && lost && lost_before && lost + lost_before >= votes;
}

static void add_voter(tt_vote *vote, const tt_ledger *ledger, size_t index, size_t votes) {
  *vote->end++ = (tt_voter){.index = index,
                            .description = ledger->entries[index].outcome.description,
                            .votes = votes,
                            .trusted = ledger->entries[index].trusted};
}

tritune_status tt_check(tt_evaluator *evaluator, tt_runner *runner, size_t delegate,
                        bool *inconclusive, tritune_error *error) {
  const tt_problem *p = evaluator->problem;
  tt_ledger *ledger = evaluator->ledger;
  tt_trial_memory *m = runner->memory;
  tt_voter *voters = TT_NEW(&m->pool, tt_voter, ledger->count);
  if (!voters) return tt_no_memory(error);
  check c = {.evaluator = evaluator, .runner = runner, .memory = m};
  c.vote = (tt_vote){.run = run_voter,
                     .user = &c,
                     .voters = voters,
                     .end = voters,
                     .arguments = m->arguments,
                     .argument_count = m->count,
                     .rejects = p->settings->check,
                     .has_reference = m->compares && p->has_reference,
                     .has_reference_function = p->reference,
                     .postponed_ties = evaluator->postponed_ties,
                     .pool = &m->pool};
  size_t passed = tt_ledger_count(ledger, TT_PASSED) + tt_ledger_count(ledger, TT_RANKED);
  if (delegate != TT_NONE) add_voter(&c.vote, ledger, delegate, passed);
  for (size_t i = 0; i < ledger->count; i++) {
    const tt_entry *entry = &ledger->entries[i];
    bool wanted = entry->state == TT_UNTRIED || (tt_has_passed(entry) && entry->trusted);
    if (wanted && i != delegate && m->codes[i].config) add_voter(&c.vote, ledger, i, 1);
  }
  TT_TRY(tt_vote_hold(&c.vote, error));
  if (c.vote.has_reference && !c.vote.by_reference)
    tt_progress_note(m->progress, "no trusted config ran, so the candidates vote");
  TT_TRY(vote_on_altered_values(&c, error));
  if ((*inconclusive = is_inconclusive(&c))) return TRITUNE_OK;
  for (const tt_voter *e = c.vote.voters; e < c.vote.end; e++) {
    if (e->failure.status) tt_ledger_reject(ledger, e->index, e->failure);
    if (!e->is_out) tt_ledger_pass(ledger, e->index);
    if (e->objection)
      tt_ledger_reject(ledger, e->index,
                       (tt_failure){.status = TRITUNE_CHECK_FAILED,
                                    .verdict = TRITUNE_VERDICT_WRONG_RESULT,
                                    .message = e->objection});
  }
  if (c.vote.tie && p->settings->fail_on_check)
    return tt_fail(error, TRITUNE_CHECK_FAILED, "%s, and fail_on_check is on", c.vote.tie);
  if (c.vote.warning) tt_progress_note(m->progress, "%s", c.vote.warning);
  return TRITUNE_OK;
}
