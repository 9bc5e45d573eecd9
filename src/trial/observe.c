#include "trial/observe.h"

#include <inttypes.h>

#include "trial/compare.h"
#include "trial/tolerance.h"

#define ADVICE "; check this config's masks and grid, or remove it"

static tt_scan_job byte_diff(char *a, const char *b, size_t size) {
  return tt_scan_of(TT_SCAN_DIFF, &(tt_view){.sized = true, .type = TRITUNE_BYTES, .count = size},
                    a, b);
}

/* Names the buffer of a region that lies nearest to an offset in it. */
static const char *describe_stray_write(tt_trial_memory *m, size_t region, int64_t offset,
                                        uint64_t bytes, const char *how) {
  size_t nearest = 0;
  int64_t least = INT64_MAX, from_start = 0;
  for (size_t i = 0; i < m->count; i++) {
    if (m->region_of[i] != region) continue;
    const tt_view *view = &m->arguments[i].view;
    int64_t relative = offset - (view->low - m->regions[region].low);
    int64_t distance =
        TT_MAX(TT_MAX(-relative, relative - (int64_t)view->extent), 0) * 2 + !m->arguments[i].dirty;
    if (distance < least) least = distance, nearest = i, from_start = relative;
  }
  return tt_pool_format(&m->pool,
                        "it wrote %s %s, which spans %zu bytes: %" PRIu64
                        " bytes changed, the first at byte offset %" PRId64 ADVICE,
                        how, tt_trial_label(m, nearest).text, m->arguments[nearest].view.extent,
                        bytes, from_start);
}

static const char *describe_guard(tt_trial_memory *m, size_t index) {
  const tt_scan_result *result = &m->read_results[m->count + index];
  const char *at = m->guards[index].start + ~result->not_first;
  const char *how = index % 2 ? "past the end of" : "before the start of";
  if (index / 2 < m->region_count)
    return describe_stray_write(m, index / 2, at - m->regions[index / 2].copy, result->count, how);
  return tt_pool_format(&m->pool,
                        "it wrote %s its scratch, which spans %td bytes: %llu bytes changed, the "
                        "first at byte offset %td" ADVICE,
                        how, m->guards[m->guard_count - 1].start - m->scratch, result->count,
                        at - m->scratch);
}

static tritune_status find_changes(tt_trial_memory *m, tt_trial_result *s, tritune_error *error) {
  TT_TRY(tt_trial_begin_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    tt_scan_job job =
        tt_scan_of(a->poisoned ? TT_SCAN_POISON : TT_SCAN_DIFF, &a->view, a->work, a->origin);
    job.poison = tt_poison_of(a->view.type);
    if (a->watched) TT_TRY(tt_trial_scan_into(m, i, job, error));
  }
  for (size_t i = 0; i < m->guard_count; i++) {
    const tt_guard_zone *guard = &m->guards[i];
    TT_TRY(tt_trial_scan_into(m, m->count + i, byte_diff(guard->start, guard->pattern, guard->size),
                              error));
  }
  TT_TRY(tt_trial_end_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    tt_argument *a = &m->arguments[i];
    const tt_scan_result *result = &m->read_results[i];
    s->written[i] = a->written = a->poisoned ? a->view.count - result->holes : result->count;
    a->dirty = a->written;
    a->ever_changed |= a->dirty;
    if (!a->dirty || !a->is_input || s->input_change) continue;
    tt_difference found;
    TT_TRY(tt_trial_locate(m, i, result, a->origin, &found, error));
    s->input_change = tt_pool_format(
        &m->pool,
        "it changed an input: %s went from %s to %s; %llu of %" PRIu64
        " elements changed; remove this config or, if it may do that, name %s in restore_value or "
        "in the overwritable setting",
        found.where, found.shown[1].text, found.shown[0].text, result->count, a->view.count,
        tt_trial_name(m, i).text);
  }
  for (size_t i = 0; !s->out_of_bounds && i < m->guard_count; i++)
    if (m->read_results[m->count + i].count) s->out_of_bounds = describe_guard(m, i);
  return TRITUNE_OK;
}

/* With the views' own elements put back, any difference that is left lies between them. */
static tritune_status check_gaps(tt_trial_memory *m, tt_trial_result *s, tritune_error *error) {
  for (size_t region = 0; region < m->region_count && !s->out_of_bounds; region++) {
    bool has_gaps = false;
    for (size_t i = 0; i < m->count; i++)
      has_gaps |= m->region_of[i] == region && m->arguments[i].view.rank;
    if (!has_gaps) continue;
    for (size_t i = 0; i < m->count; i++) {
      const tt_argument *a = &m->arguments[i];
      if (m->region_of[i] == region && a->watched && (a->dirty || a->poisoned))
        TT_TRY(tt_trial_queue(m, tt_scan_of(TT_SCAN_COPY, &a->view, a->work, a->origin), error));
    }
    TT_TRY(tt_trial_begin_scans(m, error));
    TT_TRY(tt_trial_scan_into(
        m, 0,
        byte_diff(m->regions[region].copy, m->regions[region].origin, m->regions[region].extent),
        error));
    TT_TRY(tt_trial_end_scans(m, error));
    const tt_scan_result *result = m->read_results;
    if (result->count)
      s->out_of_bounds = describe_stray_write(m, region, (int64_t)~result->not_first, result->count,
                                              "between the elements of");
  }
  return TRITUNE_OK;
}

tritune_status tt_trial_observe(tt_trial_memory *m, tt_purpose purpose, tt_trial_result *result,
                                tritune_error *error) {
  *result = (tt_trial_result){.written = TT_NEW(&m->pool, uint64_t, m->count),
                              .differences = TT_NEW(&m->pool, const tt_difference *, m->count)};
  if (!result->written || !result->differences) return tt_no_memory(error);
  TT_TRY(find_changes(m, result, error));
  if (!result->out_of_bounds && m->compares && purpose != TT_WATCH)
    TT_TRY(purpose == TT_COMPARE ? tt_trial_compare(m, result, error)
                                 : tt_trial_keep(m, purpose, error));
  if (!m->in_place && !m->has_other_writer) TT_TRY(check_gaps(m, result, error));
  m->needs_rebuild = result->out_of_bounds;
  return m->pool.failed ? tt_no_memory(error) : TRITUNE_OK;
}
