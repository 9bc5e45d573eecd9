#include "evaluate/evaluator.h"

#include "base/clock.h"
#include "evaluate/check.h"
#include "evaluate/folds.h"
#include "evaluate/timing.h"

/* A round lays its trial memory out in one way after another, until one serves. */
typedef struct attempt {
  const tt_code *codes;
  bool isolate;
  tt_folding folding;
  const char *in_place_cause;
  bool again;
  tt_pool pool;
} attempt;

static tritune_status enforce_checks(const tt_evaluator *e, tritune_error *error) {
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
  r->in_place_cause = tt_pool_string(&r->pool, cause);
  r->folding.bytes = 0;
  r->again = m->fold_count || r->in_place_cause;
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
  if (!undecided) TT_TRY(enforce_checks(e, error));
  /* The stored verdicts rested on the leader. */
  bool stale = undecided || (leader != TT_NONE && !tt_has_passed(&ledger->entries[leader]));
  if (stale && (tt_ledger_reopen_stored(ledger) || undecided)) return TRITUNE_OK;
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
                            .fold_bytes = r->folding.bytes,
                            .in_place_cause = r->in_place_cause};
  tt_runner runner = {0};
  tritune_status status =
      context->driver->warm_up ? context->driver->warm_up(context, error) : TRITUNE_OK;
  e->unprotected = status == TRITUNE_NO_MEMORY;
  tt_trial_measure_room(&memory);
  if (!status)
    status = tt_trial_open(&memory, fit_scratch(e->ledger, &memory), &e->unprotected, error);
  if (!status) status = tt_runner_open(&runner, &memory, e->ledger->entries, r->isolate, error);
  if (!status) status = check_and_time(e, r, &runner, error);
  e->timed_launches += runner.timed_launches;
  tt_runner_close(&runner);
  bool lost = status == TRITUNE_CONTEXT_LOST;
  tritune_status closed = tt_trial_close(&memory, lost ? NULL : error);
  e->unprotected &= !closed;
  return closed && !lost ? closed : status;
}

tritune_status tt_evaluate(tt_evaluator *e, const tt_code *codes, tritune_error *error) {
  bool has_work = false;
  for (size_t i = 0; i < e->ledger->count; i++) {
    tt_state state = e->ledger->entries[i].state;
    has_work |= codes[i].config && (state == TT_UNTRIED || state == TT_PASSED);
  }
  if (!has_work) return enforce_checks(e, error);
  tt_lock device = tt_device_lock(e->problem->context);
  tt_lock_result taken;
  TT_TRY(tt_progress_lock(e->progress, &device, &taken, error));
  attempt r = {.codes = codes,
               .isolate = e->problem->settings->isolate && taken == TT_TAKEN,
               .folding = {.bytes = TT_FIRST_FOLD_BYTES}};
  if (e->problem->settings->isolate && !r.isolate)
    tt_progress_note(
        e->progress,
        "tuning in process, since the worker is busy with the tuning that launched this call");
  double start = tt_now();
  tritune_status status;
  do {
    r.again = false;
    status = try_layout(e, &r, error);
  } while (!status && r.again);
  e->seconds += tt_now() - start;
  tt_pool_free(&r.pool);
  tt_lock_release(&device);
  return status;
}
