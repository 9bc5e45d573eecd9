/* Giving every trial the same starting bytes. */
#include "trial/memory.h"

#include "trial/tolerance.h"

tritune_status tt_trial_queue(tt_trial_memory *m, tt_scan_job job, tritune_error *error) {
  return tt_scan_queue(m->problem->context, &job, m->stream, error);
}

tritune_status tt_trial_restore(tt_trial_memory *m, const tt_argument *a, tritune_error *error) {
  return tt_trial_queue(m, tt_scan_of(TT_SCAN_COPY, &a->view, a->work, a->origin), error);
}

static tritune_status copy(tt_trial_memory *m, void *to, const void *from, size_t size,
                           tritune_error *error) {
  const tt_problem *p = m->problem;
  return size ? p->context->driver->copy(to, from, size, m->stream, error) : TRITUNE_OK;
}

static tritune_status rebuild(tt_trial_memory *m, tritune_error *error) {
  for (size_t i = 0; i < m->region_count; i++)
    TT_TRY(copy(m, m->region_copies[i], m->regions[i].low, m->regions[i].extent, error));
  for (size_t i = 0; i < m->guard_count; i++) {
    const tt_guard_zone *guard = &m->guards[i];
    TT_TRY(copy(m, guard->start, guard->pattern, guard->size, error));
  }
  for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++) a->dirty = a->backup.data;
  m->needs_rebuild = false;
  return TRITUNE_OK;
}

/* The guard after the scratch follows the end of this candidate's own. */
static tritune_status reset_scratch(tt_trial_memory *m, uint64_t size, tritune_error *error) {
  const tt_problem *p = m->problem;
  if (size) TT_TRY(p->context->driver->fill(m->scratch, 0xa5, size, m->stream, error));
  if (!m->guard_count) return TRITUNE_OK;
  tt_guard_zone *after = &m->guards[m->guard_count - 1];
  if (after->start == m->scratch + size) return TRITUNE_OK;
  after->start = m->scratch + size;
  return copy(m, after->start, after->pattern, after->size, error);
}

tritune_status tt_trial_reset(tt_trial_memory *m, uint64_t scratch_bytes, tritune_error *error) {
  const tt_problem *p = m->problem;
  tt_argument *end = m->arguments + m->count;
  if (m->needs_rebuild) TT_TRY(rebuild(m, error));
  TT_TRY(reset_scratch(m, scratch_bytes, error));
  for (tt_argument *a = m->arguments; a < end; a++) {
    if (!a->poisoned) continue;
    tt_scan_job fill = tt_scan_of(TT_SCAN_FILL, &a->view, a->work, NULL);
    fill.poison = tt_poison_of(a->view.type);
    TT_TRY(tt_trial_queue(m, fill, error));
  }
  for (tt_argument *a = m->arguments; a < end; a++) {
    if (a->watched && !a->poisoned && (a->dirty || a->under_poison || a->disturbed.data))
      TT_TRY(tt_trial_restore(m, a, error));
    a->dirty = false;
  }
  m->needs_rebuild = true; /* until what the trial did has been observed */
  TT_TRY(tt_trial_flip(m, error));
  return p->context->driver->wait(m->stream, error);
}

bool tt_trial_can_disturb(const tt_trial_memory *m, const tt_argument *a) {
  for (const tt_argument *b = m->arguments; b < m->arguments + m->count; b++)
    if (tt_views_overlap(&a->view, &b->view) && !tt_views_equal(&a->view, &b->view)) return false;
  return a->watched && tt_type_is_float(a->view.type);
}

tritune_status tt_trial_flip(tt_trial_memory *m, tritune_error *error) {
  for (const tt_argument *a = m->arguments; a < m->arguments + m->count; a++)
    if (a->flipped)
      TT_TRY(tt_trial_queue(m, tt_scan_of(TT_SCAN_DISTURB, &a->view, a->work, a->work), error));
  return TRITUNE_OK;
}

tritune_status tt_trial_disturb(tt_trial_memory *m, tt_argument *a, tritune_error *error) {
  const char *origin = a->origin;
  TT_TRY(tt_trial_alloc(m, a->view.extent, &a->disturbed, error));
  a->origin = a->disturbed.data;
  return tt_trial_queue(m, tt_scan_of(TT_SCAN_DISTURB, &a->view, a->origin, origin), error);
}

void tt_trial_undisturb(tt_trial_memory *m, tt_argument *a) {
  if (!a->disturbed.data) return;
  m->problem->context->driver->wait(m->stream, NULL);
  tt_trial_release(m, &a->disturbed);
  a->origin = a->backup.data ? a->backup.data : a->view.low;
  m->needs_rebuild = true;
}
