#include "evaluate/evaluator.h"

#include "base/clock.h"
#include "evaluate/check.h"
#include "evaluate/timing.h"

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

static tritune_status check_and_time(tt_evaluator *e, tt_runner *runner, tritune_error *error) {
  tt_ledger *ledger = e->ledger;
  size_t delegate = tt_ledger_leader(ledger);
  for (size_t i = 0; delegate == TT_NONE && i < ledger->count; i++)
    if (tt_has_passed(&ledger->entries[i]) && runner->memory->codes[i].config) delegate = i;
  bool inconclusive = false;
  TT_TRY(tt_check(e, runner, delegate, &inconclusive, error));
  if (!inconclusive) TT_TRY(enforce_checks(e, error));
  /* The stored verdicts rested on the delegate. */
  bool stale = inconclusive || (delegate != TT_NONE && !tt_has_passed(&ledger->entries[delegate]));
  if (stale && (tt_ledger_reopen_stored(ledger) || inconclusive)) return TRITUNE_OK;
  return tt_time_candidates(e, runner, error);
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

static tritune_status run_round(tt_evaluator *e, const tt_code *codes, bool isolate,
                                tritune_error *error) {
  tt_trial_memory memory = {.problem = e->problem,
                            .inputs = &e->inputs,
                            .stream = e->stream,
                            .codes = codes,
                            .code_count = e->ledger->count,
                            .progress = e->progress};
  tt_runner runner = {0};
  tritune_status status = tt_trial_measure_room(&memory, error);
  if (!status)
    status = tt_trial_open(&memory, fit_scratch(e->ledger, &memory), &e->unprotected, error);
  if (!status) status = tt_runner_open(&runner, &memory, e->ledger->entries, isolate, error);
  if (!status) status = check_and_time(e, &runner, error);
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
  bool isolate = e->problem->settings->isolate;
  if (isolate && taken != TT_TAKEN)
    tt_progress_note(
        e->progress,
        "tuning in process, since the worker is busy with the tuning that launched this call");
  double start = tt_now();
  tritune_status status = run_round(e, codes, isolate && taken == TT_TAKEN, error);
  e->seconds += tt_now() - start;
  tt_lock_release(&device);
  return status;
}
