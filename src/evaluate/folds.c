#include "evaluate/folds.h"

#include "trial/fold.h"
#include "trial/observe.h"

enum { SIZE_OVER_TOUCHED = 4, MOST_EDGE_FAULTS = 8 };

/* Sets `microseconds` to 0 if no candidate runs. Its failure is left for the checks to meet. */
static tritune_status run_one(tt_runner *r, double *microseconds, tritune_error *error) {
  tt_trial_memory *m = r->memory;
  tt_trial_result seen;
  *microseconds = 0;
  for (size_t i = 0; !*microseconds && i < m->code_count; i++) {
    tt_failure failure = {0};
    if (!m->codes[i].config || tt_has_failed(&r->entries[i])) continue;
    TT_TRY(tt_runner_run(r, i, &failure, error));
    if (failure.status || r->gave_up) continue;
    TT_TRY(tt_trial_observe(m, TT_WATCH, &seen, error));
    r->worker_is_suspect |= seen.out_of_bounds != NULL;
    bool was_remote = r->worker && m->codes[i].config->kernel;
    if (r->worker && !was_remote) *microseconds = r->seconds[i] * 1e6;
    if (r->worker && !was_remote) break;
    TT_TRY(tt_trial_reset(m, m->codes[i].scratch_bytes, error));
    TT_TRY(tt_runner_time(r, &(tt_sample){(uint32_t)i, 1}, 1, microseconds, &failure, error));
  }
  return TRITUNE_OK;
}

tritune_status tt_folding_try(tt_folding *f, tt_runner *runner, bool *again, tritune_error *error) {
  tt_trial_memory *m = runner->memory;
  double microseconds;
  if (!m->fold_count) return TRITUNE_OK;
  TT_TRY(run_one(runner, &microseconds, error));
  uint64_t written = 0, held = 0, size = m->folds->size;
  TT_EACH_ARGUMENT(a, m) {
    written += a->folded && a->watched ? a->written : 0;
    held += a->folded && a->watched ? a->view.count : 0;
  }
  double touched = microseconds * m->problem->context->driver->bytes_per_microsecond;
  bool is_small = SIZE_OVER_TOUCHED * touched > (double)size;
  bool has_room = m->room_needed <= m->first_device_room;
  if (!f->was_tried && (written || is_small)) {
    bool can_grow = is_small && size * 2 <= m->first_device_room / 4 / m->fold_count;
    f->bytes =
        can_grow ? (uint64_t)TT_MAX(SIZE_OVER_TOUCHED * touched, 1.5 * (double)size) : size - 1;
    f->written = written;
    f->was_tried = *again = true;
    return TRITUNE_OK;
  }
  uint64_t gap = TT_MAX(written, f->written) - TT_MIN(written, f->written);
  bool collides = 100 * gap > written, is_full = 8 * written > held;
  /* With no room for copies, a kernel that only reads a huge buffer costs nothing in place. */
  *again = is_full || (has_room && collides) || (touched > (double)size && (has_room || !written));
  if (*again) f->bytes = 0;
  m->is_short_of_room |= collides;
  TT_EACH_ARGUMENT(a, m) a->collides = collides && a->folded && a->written;
  return TRITUNE_OK;
}

tritune_status tt_check_edges(tt_ledger *ledger, tt_runner *runner, tritune_error *error) {
  tt_trial_memory *m = runner->memory;
  size_t faulted[MOST_EDGE_FAULTS], count = 0, index = tt_ledger_leader(ledger);
  const char *labels;
  if (!runner->worker || index == TT_NONE || tt_ledger_next_in_rank(ledger, index) == TT_NONE)
    return TRITUNE_OK;
  tt_runner_end_timing(runner);
  if (tt_fold_move_to_edges(m, &labels, error) || !labels) return TRITUNE_OK;
  for (; index != TT_NONE && count < MOST_EDGE_FAULTS;
       index = tt_ledger_next_in_rank(ledger, index)) {
    tt_failure failure = {0};
    /* One that is stored, or that its backend launches, is taken at its word. */
    if (!m->codes[index].config || !m->codes[index].config->kernel) break;
    TT_TRY(tt_runner_run_at_new_addresses(runner, index, &failure, error));
    if (failure.status != TRITUNE_CONTEXT_LOST || failure.retry) break;
    faulted[count++] = index;
  }
  const char *what =
      tt_pool_format(&m->pool, "past the end of %s, where no memory is mapped", labels);
  if (index == TT_NONE || count == MOST_EDGE_FAULTS) {
    tt_progress_note(m->progress,
                     "every config that was tried may read %s; check the masks of its loads", what);
    return TRITUNE_OK;
  }
  for (size_t i = 0; i < count; i++) {
    tt_ledger_reject(
        ledger, faulted[i],
        (tt_failure){
            .status = TRITUNE_CHECK_FAILED,
            .verdict = TRITUNE_VERDICT_EXECUTION_FAILED,
            .message = tt_pool_format(
                &m->pool, "it faulted, reading %s; mask its loads, or remove this config", what)});
    const tritune_outcome *outcome = &ledger->entries[faulted[i]].outcome;
    tt_log(TRITUNE_WARNING, "%s: \"%s\" is rejected: %s", m->problem->name, outcome->description,
           outcome->message);
  }
  return TRITUNE_OK;
}
