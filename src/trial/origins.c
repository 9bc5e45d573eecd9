#include "trial/origins.h"

static tt_scan_job hash_of(const tt_trial_region *region) {
  static const tritune_type types[] = {
      [1] = TRITUNE_U8, [2] = TRITUNE_U16, [4] = TRITUNE_U32, [8] = TRITUNE_U64};
  size_t width = 8;
  while (((uintptr_t)region->low | region->extent) % width) width /= 2;
  tt_view words = {.sized = true, .type = types[width], .count = region->extent / width};
  return tt_scan_of(TT_SCAN_SUMMARY, &words, region->low, NULL);
}

/* In place, trials change the regions that have a backup; those are watched element by element. */
static bool is_hashed(const tt_trial_memory *m, size_t region) {
  for (size_t i = 0; i < m->count; i++)
    if (m->region_of[i] == region && m->arguments[i].backup.data) return false;
  return !m->regions[region].snapshot.data;
}

static tritune_status hash_all(tt_trial_memory *m, tritune_error *error) {
  TT_TRY(tt_trial_begin_scans(m, error));
  for (size_t i = 0; i < m->region_count; i++)
    if (is_hashed(m, i)) TT_TRY(tt_trial_scan_into(m, i, hash_of(&m->regions[i]), error));
  return tt_trial_end_scans(m, error);
}

static bool has_changed(const tt_trial_memory *m, size_t region) {
  return is_hashed(m, region) && m->read_results[region].ordered_sum != m->regions[region].hash;
}

tritune_status tt_origins_remember(tt_trial_memory *m, tritune_error *error) {
  TT_TRY(hash_all(m, error));
  for (size_t i = 0; i < m->region_count; i++) m->regions[i].hash = m->read_results[i].ordered_sum;
  return TRITUNE_OK;
}

tritune_status tt_origins_check(tt_trial_memory *m, bool *changed, tritune_error *error) {
  *changed = false;
  if (m->has_other_writer) return TRITUNE_OK; /* that is known, and nothing more can be done */
  TT_TRY(hash_all(m, error));
  for (size_t i = 0; i < m->region_count; i++) *changed |= has_changed(m, i);
  return TRITUNE_OK;
}

static void point_at_origins(tt_trial_memory *m) {
  for (tt_trial_region *r = m->regions; r < m->regions + m->region_count; r++)
    r->origin = r->altered.data ? r->altered.data : r->snapshot.data ? r->snapshot.data : r->low;
  for (size_t i = 0; i < m->count; i++) {
    const tt_trial_region *r = &m->regions[m->region_of[i]];
    if (r->low) m->arguments[i].origin = r->origin + (m->arguments[i].view.low - r->low);
  }
  m->needs_rebuild = true;
}

/* The copy starts at an aligned address, so each buffer must lie a whole number of elements in. */
static tritune_status copy_origin(tt_trial_memory *m, const tt_trial_region *r, tt_memory *copy,
                                  tritune_error *error) {
  if ((uintptr_t)r->low % 8 && r->extent) {
    for (size_t i = 0; i < m->count; i++)
      if (&m->regions[m->region_of[i]] == r && (size_t)(m->arguments[i].view.low - r->low) %
                                                   tritune_type_size(m->arguments[i].view.type))
        return tt_fail(error, TRITUNE_NO_MEMORY, "buffers of several types overlap");
  }
  TT_TRY(tt_trial_alloc(m, r->extent, copy, error));
  return tt_trial_copy(m, copy->data, r->origin, r->extent, error);
}

tritune_status tt_origins_freeze(tt_trial_memory *m, tritune_error *error) {
  m->has_other_writer |= m->in_place;
  if (m->in_place) return TRITUNE_OK;
  TT_TRY(hash_all(m, error));
  for (size_t i = 0; i < m->region_count; i++) {
    if (!has_changed(m, i)) continue;
    tritune_status status = copy_origin(m, &m->regions[i], &m->regions[i].snapshot, error);
    if (status && status != TRITUNE_NO_MEMORY) return status;
    m->has_other_writer |= status != TRITUNE_OK;
  }
  point_at_origins(m);
  return TRITUNE_OK;
}

tritune_status tt_origins_find_constant(tt_trial_memory *m, bool floats, bool *constant,
                                        tritune_error *error) {
  TT_TRY(tt_trial_begin_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    bool is_read = a->promise != TRITUNE_WRITE && a->use & TRITUNE_READ;
    constant[i] = is_read && a->view.count && tt_type_is_float(a->view.type) == floats;
    if (constant[i])
      TT_TRY(
          tt_trial_scan_into(m, i, tt_scan_of(TT_SCAN_SUMMARY, &a->view, a->origin, NULL), error));
  }
  TT_TRY(tt_trial_end_scans(m, error));
  for (size_t i = 0; i < m->count; i++) { /* a scale or a limit is one value, and stays near it */
    const tt_scan_result *summary = &m->read_results[i];
    constant[i] &=
        m->arguments[i].view.count > 1 ? tt_summary_is_constant(summary) : !summary->count;
  }
  return TRITUNE_OK;
}

static bool overlaps_another_type(const tt_trial_memory *m, const tt_argument *a) {
  TT_EACH_ARGUMENT(b, m) {
    if (b->view.type != a->view.type && tt_views_overlap(&a->view, &b->view)) return true;
  }
  return false;
}

tritune_status tt_origins_alter(tt_trial_memory *m, const bool *chosen, const bool *constant,
                                bool are_large, tritune_error *error) {
  m->is_altered = true;
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    tt_trial_region *r = &m->regions[m->region_of[i]];
    if (!chosen[i] || !a->watched || a->poisoned || !tt_type_is_float(a->view.type) ||
        overlaps_another_type(m, a))
      continue;
    if (!r->altered.data) TT_TRY(copy_origin(m, r, &r->altered, error));
    /* A lone zero may be an open lock. */
    tt_scan_op op =
        constant[i] && (a->view.count > 1 || a->is_input) ? TT_SCAN_RANDOM : TT_SCAN_DISTURB;
    tt_scan_job job = tt_scan_of(op, &a->view, r->altered.data + (a->view.low - r->low), a->origin);
    job.flags = are_large ? TT_SCAN_LARGE : 0;
    job.seed = tt_scan_mix(i); /* the same in every process */
    TT_TRY(tt_trial_queue(m, job, error));
  }
  point_at_origins(m);
  return TRITUNE_OK;
}

void tt_origins_unalter(tt_trial_memory *m) {
  m->problem->context->driver->wait(m->stream, NULL);
  for (size_t i = 0; i < m->region_count; i++) tt_trial_release(m, &m->regions[i].altered);
  m->is_altered = false;
  point_at_origins(m);
}

bool tt_buffer_varies(tt_context *context, const tt_view *view, void *stream) {
  enum { LOOKS = 32 };
  tt_scan_job job = tt_scan_of(TT_SCAN_SAMPLE, view, NULL, NULL);
  tt_scan_result summary = {0};
  for (uint64_t i = 0; i < TT_MIN(view->count, LOOKS); i++) {
    uint64_t bits = 0, index = view->count > LOOKS ? tt_scan_mix(i) % view->count : i;
    const char *from = view->low + tt_scan_offset(&job, index);
    if (tt_copy_now(context, &bits, from, job.format.width, stream, NULL)) return false;
    summary.count += tt_scan_is_value(job.format, bits);
    tt_scan_bound(&summary, bits);
    if (view->count > 1 ? !tt_summary_is_constant(&summary) : summary.count > 0) return true;
  }
  return false;
}
