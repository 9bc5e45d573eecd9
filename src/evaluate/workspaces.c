#include "evaluate/workspaces.h"

/* A voter that wrote the buffer, if any two differ on it. */
static const tt_voter *writer_in_dispute(const tt_vote *vote, size_t buffer) {
  const tt_voter *writer = NULL;
  bool differs = false;
  TT_EACH_LIVE(e, vote) {
    if (e->is_stored) continue;
    if (!writer && e->seen.written[buffer]) writer = e;
    for (const tt_meeting *at = e->meetings; at; at = at->next)
      differs |= at->differences[buffer] != NULL;
  }
  return differs ? writer : NULL;
}

/* Whether the voters write one integer again and again, and differ only in how often, by as much as
 * counts of blocks do. */
static bool holds_flags(const tt_vote *vote, size_t buffer) {
  const tt_argument *a = &vote->arguments[buffer];
  TT_EACH_LIVE(e, vote) {
    for (const tt_meeting *at = e->meetings; at; at = at->next) {
      const tt_difference *d = at->differences[buffer];
      if (!d) continue;
      uint64_t fewer = TT_MIN(d->values[0], d->values[1]),
               more = TT_MAX(d->values[0], d->values[1]);
      if (!fewer || d->count != more - fewer || 5 * d->count < more) return false;
    }
  }
  return tt_type_is_integer(a->view.type) && a->kept_is_constant;
}

/* Leaves `seen` alone if the trial fails, which counts against no candidate. */
static tritune_status observe(tt_runner *runner, size_t index, tt_purpose purpose,
                              tt_trial_result *seen, tritune_error *error) {
  tt_failure failure = {0};
  TT_TRY(tt_runner_run(runner, index, &failure, error));
  if (failure.status || runner->gave_up) return TRITUNE_OK;
  TT_TRY(tt_trial_observe(runner->memory, purpose, seen, error));
  runner->worker_is_suspect |= seen->out_of_bounds != NULL;
  return TRITUNE_OK;
}

/* Whether the candidate writes the same everywhere when the buffer starts as poison. */
static tritune_status ignores_start(tt_runner *runner, size_t index, size_t buffer, bool *ignores,
                                    tritune_error *error) {
  tt_trial_memory *m = runner->memory;
  tt_trial_result usual = {0}, poisoned = {0};
  if (!runner->worker || !m->codes[index].config->kernel) return TRITUNE_OK; /* it could fault */
  TT_TRY(observe(runner, index, TT_KEEP, &usual, error));
  if (!usual.written || m->arguments[buffer].kept_is_blank) return TRITUNE_OK;
  bool is_altered = m->is_altered; /* there, a NaN would be excused as an overflow */
  m->is_altered = false;
  m->arguments[buffer].poisoned = true;
  tritune_status status = observe(runner, index, TT_COMPARE, &poisoned, error);
  m->arguments[buffer].poisoned = false;
  m->is_altered = is_altered;
  m->needs_rebuild = true;
  if (status || !poisoned.written || poisoned.out_of_bounds) return status;
  *ignores = poisoned.written[buffer] >= usual.written[buffer];
  for (size_t b = 0; b < m->count; b++) {
    const tt_difference *d = poisoned.differences[b];
    *ignores &= !d || (b == buffer && d->count == d->holes[0]);
  }
  return TRITUNE_OK;
}

/* Locks and counters start as zeros. */
static tritune_status starts_blank(tt_trial_memory *m, const tt_argument *a, bool *blank,
                                   tritune_error *error) {
  tt_scan_result summary = {0};
  if (!a->poisoned)
    TT_TRY(tt_trial_scan_now(m, tt_scan_of(TT_SCAN_SUMMARY, &a->view, a->origin, NULL), &summary,
                             error));
  *blank = !summary.count;
  return TRITUNE_OK;
}

tritune_status tt_find_workspaces(tt_runner *runner, const tt_vote *vote, tritune_error *error) {
  tt_trial_memory *m = runner->memory;
  for (size_t b = 0; vote->any_difference && !vote->reference && b < m->count; b++) {
    tt_argument *a = &m->arguments[b];
    bool could_be = !a->is_named_output && !a->is_input && !a->folded &&
                    (a->is_read_back || holds_flags(vote, b));
    const tt_voter *writer = could_be ? writer_in_dispute(vote, b) : NULL;
    if (!writer || a->is_workspace || !tt_vote_has_result_beside(vote, b)) continue;
    if (tt_type_is_integer(a->view.type))
      TT_TRY(starts_blank(m, a, &a->is_workspace, error));
    else if (tt_vote_has_stray_minority(vote, b))
      continue;
    else if (a->poisoned) /* by a promise, or because it is cleared first, as an accumulator is */
      a->is_workspace = a->use != TRITUNE_WRITE;
    else if (tt_type_is_float(a->view.type))
      TT_TRY(ignores_start(runner, writer->index, b, &a->is_workspace, error));
  }
  return TRITUNE_OK;
}
