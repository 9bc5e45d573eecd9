/* Giving every trial the same starting bytes. */
#include "trial/memory.h"
#include "trial/tolerance.h"

tt_scan_job tt_trial_restoring_scan(const tt_argument *a) {
  bool some = a->marks.data && a->marked_count < a->view.count;
  tt_scan_job job =
      tt_scan_of(some ? TT_SCAN_COPY_MARKED : TT_SCAN_COPY, &a->view, a->work, a->origin);
  job.marks = (uint64_t *)a->marks.data;
  return job;
}

static tritune_status rebuild(tt_trial_memory *m, tritune_error *error) {
  for (const tt_trial_region *r = m->regions; r < m->regions + m->region_count; r++)
    if (r->copy) TT_TRY(tt_trial_copy(m, r->copy, r->origin, r->extent, error));
  for (const tt_guard_zone *guard = m->guards; guard < m->guards + m->guard_count; guard++)
    TT_TRY(tt_trial_copy(m, guard->start, guard->pattern, guard->size, error));
  TT_EACH_ARGUMENT(a, m) a->dirty = a->backup.data;
  return TRITUNE_OK;
}

/* The guard after the scratch follows the end of this candidate's own. */
static tritune_status reset_scratch(tt_trial_memory *m, uint64_t size, tritune_error *error) {
  if (size) TT_TRY(m->problem->context->driver->fill(m->scratch, 0xa5, size, m->stream, error));
  if (!m->guard_count) return TRITUNE_OK;
  tt_guard_zone *after = &m->guards[m->guard_count - 1];
  if (after->start == m->scratch + size) return TRITUNE_OK;
  after->start = m->scratch + size;
  return tt_trial_copy(m, after->start, after->pattern, after->size, error);
}

tritune_status tt_trial_reset(tt_trial_memory *m, uint64_t scratch_bytes, tritune_error *error) {
  if (m->needs_rebuild) TT_TRY(rebuild(m, error));
  m->needs_rebuild = true; /* until what the trial did has been observed */
  TT_TRY(reset_scratch(m, scratch_bytes, error));
  TT_EACH_ARGUMENT(a, m) {
    tt_scan_job fill = tt_scan_of(TT_SCAN_FILL, &a->view, a->work, NULL);
    fill.poison = tt_poison_of(a->view.type);
    if (a->poisoned) TT_TRY(tt_trial_queue(m, fill, error));
  }
  TT_EACH_ARGUMENT(a, m) {
    if (a->watched && !a->poisoned && (a->dirty || a->under_poison))
      TT_TRY(tt_trial_queue(m, tt_trial_restoring_scan(a), error));
    a->dirty = false;
  }
  return m->problem->context->driver->wait(m->stream, error);
}
