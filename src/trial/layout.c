/* Deciding between copies and working in place, within the memory caps, and laying the copies out.
 */
#include "trial/fold.h"
#include "trial/in_place.h"
#include "trial/origins.h"

enum { PAGE = 4096, LEAST_GUARD = 64 << 10, MOST_GUARD = 1 << 20, ALL_GUARDS = 16 << 20 };
enum { PATTERN_BYTES = MOST_GUARD + 16 * PAGE };

static size_t whole_pages(size_t size) {
  return (size + PAGE - 1) / PAGE * PAGE;
}

static bool is_folded(const tt_trial_region *region) {
  return region->extent < region->whole_extent;
}

static tritune_status find_regions(tt_trial_memory *m, tritune_error *error) {
  tt_region *found = TT_NEW(&m->pool, tt_region, m->count);
  m->regions = TT_NEW(&m->pool, tt_trial_region, m->count);
  m->region_of = TT_NEW(&m->pool, size_t, m->count);
  m->guards = TT_NEW(&m->pool, tt_guard_zone, 2 * m->count + 2);
  m->buffers = tt_pool_copy(&m->pool, m->inputs->buffers, m->count * sizeof *m->buffers);
  if (m->pool.failed) return tt_no_memory(error);
  m->region_count = tt_regions_of(m->inputs->views, m->count, found, m->region_of);
  for (size_t i = 0; i < m->region_count; i++)
    m->regions[i] = (tt_trial_region){.low = found[i].low,
                                      .origin = found[i].low,
                                      .extent = found[i].extent,
                                      .whole_extent = found[i].extent};
  return TRITUNE_OK;
}

/* Places one region or the scratch between its guards, at the same offset in a page as `like`.
 * With no memory yet, it only measures. */
static char *place(tt_trial_memory *m, size_t slot, size_t extent, const void *like, size_t *used) {
  uint64_t cap = m->problem->settings->memory_cap;
  size_t share = TT_MIN(ALL_GUARDS, cap ? cap / 8 : ALL_GUARDS) / (2 * m->region_count + 2);
  size_t guard = TT_MIN(TT_MAX(extent, LEAST_GUARD), TT_MIN(MOST_GUARD, share));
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
  for (size_t i = 0; i < m->region_count; i++) {
    tt_trial_region *r = &m->regions[i];
    if (!is_folded(r)) r->copy = place(m, i, r->extent, r->low, &used);
  }
  m->scratch = place(m, m->region_count, m->scratch_bytes, NULL, &used);
  return used + PAGE;
}

static uint64_t room_for_copies(tt_trial_memory *m) {
  uint64_t need = tt_trial_footprint(m, place_all(m)) + tt_trial_footprint(m, PATTERN_BYTES);
  for (const tt_trial_region *r = m->regions; r < m->regions + m->region_count; r++)
    need += is_folded(r) ? r->extent : 0;
  TT_EACH_ARGUMENT(a, m) {
    if (a->watched && tt_argument_may_be_written(a)) need += tt_trial_footprint(m, a->view.extent);
  }
  return need;
}

/* The part of a guard that stands for memory of a storage, as it lies in the caller's memory. */
static tt_region part_in_storage(const tt_trial_memory *m, size_t index, size_t *offset) {
  const tt_trial_region *r = &m->regions[index / 2];
  const tt_guard_zone *guard = &m->guards[index];
  uintptr_t low = (uintptr_t)r->low + (uintptr_t)(guard->start - r->copy);
  for (size_t i = 0; guard->size && i < m->inputs->storage_count; i++) {
    const tt_view *storage = &m->inputs->views[m->inputs->count + i];
    uintptr_t start = (uintptr_t)storage->low, end = start + storage->extent;
    uintptr_t from = TT_MAX(low, start), to = TT_MIN(low + guard->size, end);
    if ((uintptr_t)r->low - start >= storage->extent || from >= to) continue;
    *offset = from - low;
    return (tt_region){(char *)from, to - from};
  }
  return (tt_region){0};
}

/* A kernel may read its storage beyond its view, so there a guard holds the storage's values. */
static tritune_status copy_surroundings(tt_trial_memory *m, tritune_error *error) {
  size_t total = 0, offset;
  for (size_t i = 0; i < 2 * m->region_count; i++)
    total += part_in_storage(m, i, &offset).extent ? whole_pages(m->guards[i].size) : 0;
  if (total) TT_TRY(tt_trial_alloc(m, total, &m->surroundings, error));
  char *next = m->surroundings.data;
  for (size_t i = 0; i < 2 * m->region_count; i++) {
    tt_guard_zone *guard = &m->guards[i];
    tt_region part = part_in_storage(m, i, &offset);
    if (!part.extent) continue;
    TT_TRY(tt_trial_copy(m, next, guard->pattern, guard->size, error));
    TT_TRY(tt_trial_copy(m, next + offset, part.low, part.extent, error));
    guard->pattern = next;
    next += whole_pages(guard->size);
  }
  return TRITUNE_OK;
}

static tritune_status open_copies(tt_trial_memory *m, tritune_error *error) {
  const tritune_settings *settings = m->problem->settings;
  if (room_for_copies(m) > m->device_room)
    return tt_fail(error, TRITUNE_NO_MEMORY, "copies of the arguments would take %s, and %s %s",
                   tt_label_bytes(m->room_needed).text,
                   settings->memory_cap ? "the memory_cap leaves" : "the device can spare",
                   tt_label_bytes(m->device_room).text);
  TT_TRY(tt_trial_alloc_on_device(m, settings->isolate ? TT_SHARED_MEMORY : TT_DEVICE_MEMORY,
                                  place_all(m), &m->trial, error));
  TT_TRY(tt_trial_open_workspace(m, PATTERN_BYTES, error));
  place_all(m);
  for (tt_trial_region *r = m->regions; r < m->regions + m->region_count; r++)
    if (is_folded(r)) TT_TRY(tt_fold_place(m, r, error));
  TT_TRY(copy_surroundings(m, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_trial_region *r = &m->regions[m->region_of[i]];
    if (!m->buffers[i].data) continue;
    m->arguments[i].work = r->copy + (m->arguments[i].view.low - r->low);
    m->buffers[i].data = r->copy + ((char *)m->buffers[i].data - r->low);
  }
  m->guard_count = 2 * m->region_count + 2;
  m->needs_rebuild = true;
  return TRITUNE_OK;
}

static void release_copies(tt_trial_memory *m) {
  while (m->fold_count) tt_trial_release(m, &m->folds[--m->fold_count]);
  tt_trial_release(m, &m->surroundings);
  tt_trial_release(m, &m->workspace);
  tt_trial_release(m, &m->trial);
}

/* Takes back what failed to be laid out, and starts again from the caller's own views. */
static tritune_status start_over(tt_trial_memory *m, tritune_error *error) {
  TT_TRY(m->problem->context->driver->wait(m->stream, error));
  release_copies(m);
  TT_TRY(tt_trial_classify(m, m->inputs->views, error));
  return find_regions(m, error);
}

/* Folding is an economy, so whatever keeps it from working only means that it is not done. */
static tritune_status try_folded_copies(tt_trial_memory *m, bool *opened, tritune_error *error) {
  tt_view *views = tt_pool_copy(&m->pool, m->inputs->views, m->inputs->count * sizeof *views);
  if (!views) return tt_no_memory(error);
  if (!tt_fold_choose(m, views)) return TRITUNE_OK;
  TT_TRY(tt_trial_classify(m, views, error));
  *opened = !open_copies(m, error);
  return *opened ? TRITUNE_OK : start_over(m, error);
}

/* Sets `cause` where copies will not do. */
static tritune_status try_copies(tt_trial_memory *m, const char **cause, tritune_error *error) {
  for (size_t i = 0; i < m->count; i++) {
    if (m->inputs->views[i].sized) continue;
    m->compares = false;
    *cause = tt_pool_format(&m->pool,
                            "%s has no size; only sized buffers and declared aliases are restored, "
                            "and outputs are not compared",
                            tt_trial_label(m, i).text);
    return TRITUNE_OK;
  }
  if (!(*cause = m->in_place_cause)) TT_TRY(tt_trial_find_addresses(m, false, cause, error));
  if (*cause) {
    *cause = tt_pool_format(&m->pool, "%s; the memory behind them is neither restored nor checked",
                            *cause);
    return TRITUNE_OK;
  }
  bool opened = false;
  if (m->fold_bytes) TT_TRY(try_folded_copies(m, &opened, error));
  tritune_status status = opened ? TRITUNE_OK : open_copies(m, error);
  if (status != TRITUNE_NO_MEMORY || m->pool.failed) return status;
  m->is_short_of_room = true;
  *cause = tt_pool_format(&m->pool, "%s", error->message);
  return start_over(m, error);
}

tritune_status tt_trial_open(tt_trial_memory *m, uint64_t scratch_bytes, bool *unprotected,
                             tritune_error *error) {
  const tritune_settings *settings = m->problem->settings;
  const char *cause = NULL;
  m->compares = settings->check && settings->compare;
  m->scratch_bytes = scratch_bytes;
  TT_TRY(tt_trial_classify(m, m->inputs->views, error));
  TT_TRY(find_regions(m, error));
  m->room_needed = room_for_copies(m);
  if (!settings->in_place) TT_TRY(try_copies(m, &cause, error));
  if (cause && m->needs_copies)
    return tt_fail(error, m->is_short_of_room ? TRITUNE_NO_MEMORY : TRITUNE_UNAVAILABLE,
                   "it has to be tuned in place: %s", cause);
  if (settings->in_place || cause) TT_TRY(tt_in_place_open(m, unprotected, error));
  if (cause)
    tt_progress_note(m->progress, "tuning in place and in process, with no guards or isolation: %s",
                     cause);
  return tt_origins_remember(m, error);
}

tritune_status tt_trial_close(tt_trial_memory *m, tritune_error *error) {
  tritune_status status = m->in_place ? tt_in_place_restore(m, error) : TRITUNE_OK;
  tritune_status waited = m->problem->context->driver->wait(m->stream, status ? NULL : error);
  for (size_t i = 0; i < m->count; i++) {
    tt_argument *a = &m->arguments[i];
    tt_memory *owned[] = {&a->backup, &a->marks, &a->after, &a->kept};
    for (size_t j = 0; j < TT_COUNT(owned); j++) tt_trial_release(m, owned[j]);
  }
  for (size_t i = 0; m->regions && i < m->region_count; i++) {
    tt_trial_release(m, &m->regions[i].snapshot);
    tt_trial_release(m, &m->regions[i].altered);
  }
  release_copies(m);
  tt_pool_free(&m->pool);
  return status ? status : waited;
}
