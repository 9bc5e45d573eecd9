#include "evaluate/evaluator.h"

#include <stdio.h>

#include "evaluate/check.h"
#include "evaluate/folds.h"
#include "evaluate/timing.h"

/* A round lays its trial memory out in one way after another, until one serves. */
typedef struct attempt {
  const tt_code *codes;
  bool isolate;
  tt_folding folding;
  bool again;
} attempt;

static tritune_status enforce_checks(const tt_evaluator *e, tritune_error *error) {
  if (tt_evaluator_is_provisional(e)) return TRITUNE_OK;
  for (size_t i = 0; e->problem->settings->fail_on_check && i < e->ledger->count; i++) {
    const tritune_outcome *outcome = &e->ledger->entries[i].outcome;
    if (outcome->verdict == TRITUNE_VERDICT_WRONG_RESULT ||
        outcome->verdict == TRITUNE_VERDICT_OUT_OF_BOUNDS)
      return tt_fail(error, TRITUNE_CHECK_FAILED,
                     "fail_on_check is on, and config \"%s\" failed: %s: %s", outcome->description,
                     tritune_verdict_name(outcome->verdict), outcome->message);
  }
  return TRITUNE_OK;
}

static bool failed_in_trial(const tt_entry *entry) {
  tritune_verdict verdict = entry->outcome.verdict;
  return !entry->outcome.stored &&
         (verdict == TRITUNE_VERDICT_EXECUTION_FAILED || verdict == TRITUNE_VERDICT_OUT_OF_BOUNDS ||
          verdict == TRITUNE_VERDICT_TIMED_OUT);
}

/* Where every candidate fails on copies, the copies may be at fault. */
static tritune_status reconsider_copies(tt_evaluator *e, attempt *r, tt_trial_memory *m,
                                        tritune_error *error) {
  tt_ledger *ledger = e->ledger;
  bool any = false;
  for (size_t i = 0; i < ledger->count; i++) {
    if (!tt_has_failed(&ledger->entries[i])) return TRITUNE_OK;
    any |= failed_in_trial(&ledger->entries[i]);
  }
  if (!any || m->in_place) return TRITUNE_OK;
  const char *cause = NULL;
  if (!m->fold_count) TT_TRY(tt_trial_find_addresses(m, true, &cause, error));
  if (cause) snprintf(e->in_place_cause, sizeof e->in_place_cause, "%s", cause);
  r->folding.bytes = 0;
  r->again = m->fold_count || cause;
  e->all_failed_on_copies = !r->again;
  for (size_t i = 0; r->again && i < ledger->count; i++)
    if (failed_in_trial(&ledger->entries[i])) tt_ledger_reopen(ledger, i, NULL);
  return TRITUNE_OK;
}

static void note_tie(tt_evaluator *e, const tt_trial_memory *m, const tt_checked *checked) {
  const tt_entry *entries = e->ledger->entries;
  size_t leader = tt_ledger_leader(e->ledger), rival = TT_NONE;
  for (size_t i = 0; i < e->ledger->count; i++)
    if (checked->disputed[i] && entries[i].outcome.samples &&
        (rival == TT_NONE || entries[i].outcome.time_us < entries[rival].outcome.time_us))
      rival = i;
  if (leader == TT_NONE || rival == TT_NONE) return;
  const tritune_outcome *taken = &entries[leader].outcome, *other = &entries[rival].outcome;
  double loss = 100 * (taken->time_us / TT_MAX(other->time_us, 1e-3) - 1);
  tt_progress_note(e->progress,
                   "the configs disagree on %s, and nothing tells which are right. \"%s\" is taken "
                   "as the safe one, and is %.0f%% slower than \"%s\". To settle it, give a "
                   "reference or, if that output may differ, set uncompared=\"%s\"",
                   tt_trial_label(m, checked->disputed_buffer).text, taken->description,
                   TT_MAX(loss, 0), other->description,
                   tt_trial_name(m, checked->disputed_buffer).text);
}

/* Returns whether any of the verdicts was stored, so that its candidate is yet to be built. */
static bool undo_votes(tt_evaluator *e) {
  tt_evidence *evidence = &e->evidence;
  *evidence =
      (tt_evidence){evidence->buffers, evidence->count, .overwritable = evidence->overwritable};
  for (size_t i = 0; i < evidence->count; i++)
    evidence->buffers[i] = (tt_buffer_evidence){evidence->buffers[i].bytes};
  e->has_voted = e->has_dissent = e->was_crowded = false;
  return tt_ledger_reopen_votes(e->ledger, false);
}

static tritune_status check_and_time(tt_evaluator *e, attempt *r, tt_runner *runner,
                                     tritune_error *error) {
  tt_ledger *ledger = e->ledger;
  size_t leader = tt_ledger_leader(ledger);
  tt_checked checked;
  TT_TRY(tt_folding_try(&r->folding, runner, &r->again, error));
  if (r->again) return TRITUNE_OK;
  TT_TRY(tt_check(e, runner, &checked, error));
  if ((r->again = checked.conclusion == TT_NEEDS_WHOLE_COPIES)) r->folding.bytes = 0;
  if (!r->again) TT_TRY(reconsider_copies(e, r, runner->memory, error));
  if (r->again) return TRITUNE_OK;
  bool undecided = checked.conclusion == TT_NEEDS_ALL_VOTERS;
  /* The earlier verdicts rested on the leader. */
  bool stale = undecided || (leader != TT_NONE && !tt_has_passed(&ledger->entries[leader]));
  if (tt_ledger_has_fixed_answer(ledger)) stale = checked.has_dissent = false;
  if (e->has_voted && (stale || checked.has_dissent)) {
    r->again = !undo_votes(e);
    return TRITUNE_OK;
  }
  e->has_voted = !undecided;
  e->has_dissent = !undecided && checked.has_dissent;
  if (!undecided) TT_TRY(enforce_checks(e, error));
  if (stale && (tt_ledger_reopen_votes(ledger, true) || undecided)) return TRITUNE_OK;
  TT_TRY(tt_time_candidates(e, runner, checked.disputed, error));
  note_tie(e, runner->memory, &checked);
  return e->problem->settings->check ? tt_check_edges(ledger, runner, error) : TRITUNE_OK;
}

/* The most that a candidate needs. Under a cap, scratch that does not fit costs its candidate, and
 * nothing more. */
static uint64_t fit_scratch(tt_ledger *ledger, tt_trial_memory *m) {
  uint64_t most = 0;
  for (size_t i = 0; i < ledger->count; i++) {
    uint64_t bytes = m->codes[i].scratch_bytes;
    if (!m->codes[i].config || tt_has_failed(&ledger->entries[i])) continue;
    if (bytes <= m->device_room || ledger->entries[i].state != TT_UNTRIED) {
      most = TT_MAX(most, bytes);
      continue;
    }
    const char *message =
        tt_pool_format(&m->pool, "it needs %s of scratch, and tuning has %s to use",
                       tt_label_bytes(bytes).text, tt_label_bytes(m->device_room).text);
    tt_ledger_reject(ledger, i,
                     (tt_failure){.status = TRITUNE_NO_MEMORY,
                                  .verdict = TRITUNE_VERDICT_DOES_NOT_FIT,
                                  .message = message});
  }
  return most;
}

static tritune_status try_layout(tt_evaluator *e, attempt *r, tritune_error *error) {
  tt_context *context = e->problem->context;
  tt_trial_memory memory = {.problem = e->problem,
                            .inputs = &e->inputs,
                            .stream = e->stream,
                            .codes = r->codes,
                            .code_count = e->ledger->count,
                            .progress = e->progress,
                            .needs_copies = e->needs_copies,
                            .fold_bytes = r->folding.bytes,
                            .in_place_cause = *e->in_place_cause ? e->in_place_cause : NULL};
  tt_runner runner = {0};
  tritune_status status =
      context->driver->warm_up ? context->driver->warm_up(context, error) : TRITUNE_OK;
  e->unprotected = status == TRITUNE_NO_MEMORY;
  tt_trial_measure_room(&memory);
  if (!status)
    status = tt_trial_open(&memory, fit_scratch(e->ledger, &memory), &e->unprotected, error);
  if (!status)
    status = tt_runner_open(&runner, &memory, e->ledger->entries, r->isolate, &e->pace, error);
  if (!status) status = check_and_time(e, r, &runner, error);
  e->timed_launches += runner.timed_launches;
  e->evidence.needs_in_place |=
      memory.in_place && !memory.is_short_of_room && !e->problem->settings->in_place;
  tt_runner_close(&runner);
  bool lost = status == TRITUNE_CONTEXT_LOST;
  tritune_status closed = tt_trial_close(&memory, lost ? NULL : error);
  e->unprotected &= !closed;
  return closed && !lost ? closed : status;
}

static bool has_work(const tt_ledger *ledger, const tt_code *codes) {
  for (size_t i = 0; i < ledger->count; i++) {
    tt_state state = ledger->entries[i].state;
    if (codes[i].config && (state == TT_UNTRIED || state == TT_PASSED)) return true;
  }
  return false;
}

/* An early round could not know that all would fail. One more trial lets the copies be doubted. */
static void reopen_last_failure(tt_ledger *ledger) {
  size_t last = TT_NONE;
  for (size_t i = 0; i < ledger->count; i++) {
    if (!tt_has_failed(&ledger->entries[i])) return;
    if (failed_in_trial(&ledger->entries[i])) last = i;
  }
  if (last != TT_NONE) tt_ledger_reopen(ledger, last, NULL);
}

static tritune_status try_round(tt_evaluator *e, const tt_code *codes, tritune_error *error) {
  if (e->was_early && !e->is_early) reopen_last_failure(e->ledger);
  e->was_early = e->is_early;
  bool starts_over =
      (e->has_dissent && has_work(e->ledger, codes)) || (e->was_crowded && !e->is_early);
  if (starts_over && !tt_ledger_has_fixed_answer(e->ledger) && undo_votes(e)) return TRITUNE_OK;
  if (!has_work(e->ledger, codes)) return enforce_checks(e, error);
  tt_lock device = tt_device_lock(e->problem->context);
  tt_lock_result taken;
  TT_TRY(tt_progress_lock(e->progress, &device, &taken, error));
  attempt r = {.codes = codes,
               .isolate = e->problem->settings->isolate && taken == TT_TAKEN,
               .folding = {.bytes = e->needs_whole_copies ? 0 : TT_FIRST_FOLD_BYTES}};
  if (e->problem->settings->isolate && !r.isolate)
    tt_progress_note(
        e->progress,
        "tuning in process, since the worker is busy with the tuning that launched this call");
  if (r.isolate && e->problem->context->shares_faults)
    tt_progress_note(e->progress,
                     "under MPS, a config that faults or hangs in the worker can end this process "
                     "and the GPU's other clients too; tune without MPS, and serve from that store "
                     "with require_stored");
  tt_pace_begin_round(&e->pace, &device);
  double start = tt_pace_now(&e->pace);
  tritune_status status;
  do {
    r.again = false;
    status = try_layout(e, &r, error);
  } while (!status && r.again);
  e->seconds += tt_pace_now(&e->pace) - start;
  e->needs_whole_copies = !r.folding.bytes;
  tt_lock_release(&device);
  return status;
}

tritune_status tt_evaluate(tt_evaluator *e, const tt_code *codes, tritune_error *error) {
  tritune_status status;
  do status = try_round(e, codes, error);
  while (tt_pace_end_round(&e->pace));
  return status;
}
