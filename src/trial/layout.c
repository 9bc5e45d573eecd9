/* Deciding between copies and working in place, within the memory caps, and laying either out. */
#include "trial/memory.h"
#include "trial/tolerance.h"

enum { PAGE = 4096, LEAST_GUARD = 64 << 10, MOST_GUARD = 1 << 20, ALL_GUARDS = 16 << 20 };
enum { PATTERN_BYTES = MOST_GUARD + 16 * PAGE, CHEAP_ON_HOST = 128 << 20 };

static size_t whole_pages(size_t size) {
  return (size + PAGE - 1) / PAGE * PAGE;
}

static bool may_be_written(const tt_argument *a) {
  if (a->promise == TRITUNE_READ) return (a->use & TRITUNE_WRITE) && a->use != TT_USE_UNKNOWN;
  return a->promise || (a->use & TRITUNE_WRITE);
}

static tritune_status open_workspace(tt_trial_memory *m, size_t pattern_bytes,
                                     tritune_error *error) {
  size_t results = 3 * m->count + 2, results_bytes = whole_pages(results * sizeof(tt_scan_result));
  size_t samples_bytes = TT_SCAN_SAMPLES * sizeof *m->samples;
  m->read_results = TT_NEW(&m->pool, tt_scan_result, results);
  m->read_samples = TT_NEW(&m->pool, uint64_t, TT_SCAN_SAMPLES);
  if (!m->read_results || !m->read_samples) return tt_no_memory(error);
  TT_TRY(tt_memory_alloc(m->problem->context, TT_DEVICE_MEMORY,
                         pattern_bytes + samples_bytes + results_bytes, &m->workspace, error));
  m->device_room -= TT_MIN(tt_trial_footprint(m, m->workspace.size), m->device_room);
  m->samples = (uint64_t *)(m->workspace.data + pattern_bytes);
  m->results = (tt_scan_result *)(m->workspace.data + pattern_bytes + samples_bytes);
  tt_view words = {true, TRITUNE_U64, .count = pattern_bytes / 8};
  return tt_trial_queue(m, tt_scan_of(TT_SCAN_PATTERN, &words, m->workspace.data, NULL), error);
}

/* Places one region or the scratch between its guards, at the same offset in a page as `like`.
 * With no memory yet, it only measures. */
static char *place(tt_trial_memory *m, size_t slot, size_t extent, const void *like, size_t *used) {
  size_t share =
      TT_MIN(ALL_GUARDS,
             m->problem->settings->memory_cap ? m->problem->settings->memory_cap / 8 : ALL_GUARDS);
  size_t guard = TT_MIN(TT_MAX(extent, LEAST_GUARD), TT_MIN(MOST_GUARD, share / m->guard_count));
  guard = TT_MAX(guard / PAGE, 1) * PAGE;
  size_t start = *used, at = start + guard + (uintptr_t)like % PAGE;
  *used = whole_pages(at + extent + guard);
  if (!m->workspace.data) return NULL;
  /* Each guard has its own stretch of the pattern, so that copying one to another shows. */
  char *base = (char *)whole_pages((uintptr_t)m->trial.data);
  const char *pattern = m->workspace.data + slot % 1024 * 48;
  m->guards[2 * slot] = (tt_guard_zone){base + start, at - start, pattern};
  m->guards[2 * slot + 1] = (tt_guard_zone){base + at + extent, guard, pattern + 24};
  return base + at;
}

static size_t place_all(tt_trial_memory *m) {
  size_t used = 0;
  for (size_t i = 0; i < m->region_count; i++)
    m->region_copies[i] = place(m, i, m->regions[i].extent, m->regions[i].low, &used);
  m->scratch = place(m, m->region_count, m->scratch_bytes, NULL, &used);
  return used + PAGE;
}

static tritune_status open_copies(tt_trial_memory *m, tritune_error *error) {
  const tt_problem *p = m->problem;
  tt_pool *pool = &m->pool;
  m->regions = TT_NEW(pool, tt_region, m->count);
  m->region_of = TT_NEW(pool, size_t, m->count);
  m->region_copies = TT_NEW(pool, char *, m->count);
  m->guards = TT_NEW(pool, tt_guard_zone, 2 * m->count + 2);
  if (pool->failed) return tt_no_memory(error);
  m->region_count = tt_regions_of(m->inputs->views, m->count, m->regions, m->region_of);
  m->guard_count = 2 * m->region_count + 2;
  uint64_t size = place_all(m),
           need = tt_trial_footprint(m, size) + tt_trial_footprint(m, PATTERN_BYTES);
  for (const tt_argument *a = m->arguments; a < m->arguments + m->count; a++)
    need += a->watched && may_be_written(a) ? tt_trial_footprint(m, a->view.extent) : 0;
  if (need > m->device_room)
    return tt_fail(error, TRITUNE_NO_MEMORY, "copies of the arguments would take %s, and %s %s",
                   tt_label_bytes(need).text,
                   p->settings->memory_cap ? "the memory_cap leaves" : "the device can spare",
                   tt_label_bytes(m->device_room).text);
  TT_TRY(tt_trial_alloc_on_device(m, p->settings->isolate ? TT_SHARED_MEMORY : TT_DEVICE_MEMORY,
                                  size, &m->trial, error));
  TT_TRY(open_workspace(m, PATTERN_BYTES, error));
  place_all(m);
  for (size_t i = 0; i < m->count; i++) {
    tt_argument *a = &m->arguments[i];
    size_t region = m->region_of[i];
    if (!m->inputs->buffers[i].data) continue;
    a->work = m->region_copies[region] + (a->view.low - m->regions[region].low);
    m->buffers[i].data = a->work + ((char *)m->inputs->buffers[i].data - a->view.low);
  }
  m->needs_rebuild = true;
  return TRITUNE_OK;
}

static tritune_status back_up(tt_trial_memory *m, tt_argument *a, tritune_error *error) {
  const tt_problem *p = m->problem;
  tt_memory backup;
  TT_TRY(tt_trial_alloc(m, a->view.extent, &backup, error));
  tritune_status status =
      tt_copy_now(p->context, backup.data, a->view.low, a->view.extent, m->stream, error);
  if (status) {
    tt_trial_release(m, &backup);
    return status;
  }
  a->backup = backup;
  a->origin = backup.data;
  return TRITUNE_OK;
}

static tritune_status open_in_place(tt_trial_memory *m, bool *unprotected, tritune_error *error) {
  tt_argument *end = m->arguments + m->count;
  m->in_place = true;
  m->guard_count = m->region_count = 0;
  for (tt_argument *a = m->arguments; a < end; a++) {
    bool updated = a->promise == TRITUNE_READ_WRITE ||
                   (a->promise != TRITUNE_WRITE && a->use == TRITUNE_READ_WRITE);
    if ((*unprotected = !a->view.sized && updated))
      return tt_fail(error, TRITUNE_NOT_TUNED,
                     "%s is updated in place and has no size or alias, so it could not be restored",
                     tt_trial_label(m, (size_t)(a - m->arguments)).text);
  }
  TT_TRY(open_workspace(m, 0, error));
  tritune_status status = TRITUNE_OK;
  if (m->scratch_bytes)
    status = tt_trial_alloc_on_device(m, TT_DEVICE_MEMORY, m->scratch_bytes, &m->trial, error);
  m->scratch = m->trial.data;
  for (tt_argument *a = m->arguments; !status && a < end; a++)
    if (a->watched && may_be_written(a)) status = back_up(m, a, error);
  *unprotected = status == TRITUNE_NO_MEMORY;
  if (status) return tt_within(status, error, "there is no room to tune, even in place");
  /* An input that only a promise protects is backed up too, where that comes cheap. */
  for (tt_argument *a = m->arguments; a < end; a++) {
    if (a->watched && !a->backup.data && a->use == TT_USE_UNKNOWN &&
        a->view.extent <= TT_MAX(m->device_room, TT_MIN(m->host_room, CHEAP_ON_HOST)) / 2)
      back_up(m, a, NULL);
    a->watched = a->backup.data;
  }
  for (tt_argument *a = m->arguments; a < end; a++)
    for (const tt_argument *b = m->arguments; b < end; b++)
      if (a->poisoned && b->under_poison && !b->watched && tt_views_overlap(&a->view, &b->view))
        a->poisoned = false;
  return TRITUNE_OK;
}

tritune_status tt_trial_open(tt_trial_memory *m, uint64_t scratch_bytes, bool *unprotected,
                             tritune_error *error) {
  const tritune_settings *settings = m->problem->settings;
  m->compares = settings->check && settings->compare;
  m->scratch_bytes = scratch_bytes;
  TT_TRY(tt_trial_classify(m, error));
  if (!(m->buffers = tt_pool_copy(&m->pool, m->inputs->buffers, m->count * sizeof *m->buffers)))
    return tt_no_memory(error);
  if (settings->in_place) return open_in_place(m, unprotected, error);

  size_t unsized = 0, table;
  while (unsized < m->count && m->inputs->views[unsized].sized) unsized++;
  TT_TRY(tt_trial_find_table(m, &table, error));
  if (unsized < m->count) {
    m->compares = false;
    tt_error_set(error,
                 "%s has no size; only sized buffers and declared aliases are restored, and "
                 "outputs are not compared",
                 tt_trial_label(m, unsized).text);
  } else if (table < m->count) {
    tt_error_set(error, "%s holds pointers; the memory behind them is neither restored nor checked",
                 tt_trial_label(m, table).text);
  } else {
    tritune_status status = open_copies(m, error);
    if (status != TRITUNE_NO_MEMORY || m->pool.failed) return status;
    tt_trial_release(m, &m->trial);
    tt_trial_release(m, &m->workspace);
  }
  const char *reason = tt_pool_format(&m->pool, "%s", error->message);
  TT_TRY(open_in_place(m, unprotected, error));
  tt_progress_note(m->progress, "tuning in place and in process, with no guards or isolation: %s",
                   reason);
  return TRITUNE_OK;
}

tritune_status tt_trial_close(tt_trial_memory *m, tritune_error *error) {
  const tt_problem *p = m->problem;
  tt_argument *end = m->arguments ? m->arguments + m->count : NULL;
  tritune_status status = TRITUNE_OK;
  for (tt_argument *a = m->arguments; m->in_place && a < end; a++) {
    if (!a->backup.data || !(a->dirty || a->poisoned || m->needs_rebuild)) continue;
    tritune_status restored = tt_trial_restore(m, a, error);
    if (restored) restored = tt_trial_restore(m, a, error); /* the caller's data deserves it */
    if (restored) status = tt_within(restored, error, "the buffers could not be restored");
  }
  tritune_status waited = p->context->driver->wait(m->stream, status ? NULL : error);
  for (tt_argument *a = m->arguments; a < end; a++) {
    tt_memory_free(p->context, &a->backup);
    tt_memory_free(p->context, &a->kept);
  }
  tt_memory_free(p->context, &m->workspace);
  tt_memory_free(p->context, &m->trial);
  tt_pool_free(&m->pool);
  return status ? status : waited;
}
