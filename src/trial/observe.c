#include "trial/observe.h"

#include <inttypes.h>

#include "trial/tolerance.h"

/* Results are slots in the workspace: one for each argument, then one for each guard. */
static tritune_status begin_scans(tt_trial_memory *m, tritune_error *error) {
  const tt_problem *p = m->problem;
  size_t size = (m->count + m->guard_count) * sizeof *m->results;
  return size ? p->context->driver->fill(m->results, 0, size, m->stream, error) : TRITUNE_OK;
}

static tritune_status scan_into(tt_trial_memory *m, size_t slot, tt_scan_job job,
                                tritune_error *error) {
  job.result = &m->results[slot];
  return tt_trial_queue(m, job, error);
}

static tritune_status fetch(const tt_trial_memory *m, void *to, const void *from, size_t size,
                            tritune_error *error) {
  return tt_copy_now(m->problem->context, to, from, size, m->stream, error);
}

static tritune_status end_scans(tt_trial_memory *m, tritune_error *error) {
  return fetch(m, m->read_results, m->results, (m->count + m->guard_count) * sizeof *m->results,
               error);
}

static tt_scan_job byte_diff(char *a, const char *b, size_t size) {
  return tt_scan_of(TT_SCAN_DIFF, &(tt_view){true, TRITUNE_BYTES, .count = size}, a, b);
}

/* The first element that a scan counted: "buffer 2 at [3, 5]", and its value on either side. */
typedef struct location {
  const char *where;
  tt_label values[2];
} location;

static tritune_status locate(tt_trial_memory *m, size_t index, const char *other, location *found,
                             tritune_error *error) {
  const tt_argument *a = &m->arguments[index];
  tt_scan_job job = tt_scan_of(TT_SCAN_DIFF, &a->view, NULL, NULL);
  int64_t offset = tt_scan_offset(&job, ~m->read_results[index].not_first);
  const char *sides[] = {a->work, other};
  for (int side = 0; side < 2; side++) {
    uint64_t bits = 0;
    TT_TRY(fetch(m, &bits, sides[side] + offset, job.format.width, error));
    bool unwritten =
        a->poisoned && bits == tt_poison_of(a->view.type) >> (64 - 8 * job.format.width);
    found->values[side] = unwritten ? (tt_label){"unwritten"} : tt_value_label(a->view.type, bits);
  }
  tt_text at = {0};
  tritune_buffer buffer = m->inputs->buffers[index];
  buffer.type = a->view.type;
  tt_buffer_describe_index(&buffer, (uint64_t)offset, &at);
  found->where =
      tt_pool_format(&m->pool, "%s at %s", tt_trial_label(m, index).text, tt_text_get(&at));
  tt_text_free(&at);
  return TRITUNE_OK;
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
                        " bytes changed, the first at byte offset %" PRId64,
                        how, tt_trial_label(m, nearest).text, m->arguments[nearest].view.extent,
                        bytes, from_start);
}

static const char *describe_guard(tt_trial_memory *m, size_t index) {
  const tt_scan_result *result = &m->read_results[m->count + index];
  const char *at = m->guards[index].start + ~result->not_first;
  const char *how = index % 2 ? "past the end of" : "before the start of";
  if (index / 2 < m->region_count)
    return describe_stray_write(m, index / 2, at - m->region_copies[index / 2], result->count, how);
  return tt_pool_format(&m->pool,
                        "it wrote %s its scratch, which spans %td bytes: %llu bytes changed, the "
                        "first at byte offset %td",
                        how, m->guards[m->guard_count - 1].start - m->scratch, result->count,
                        at - m->scratch);
}

static tritune_status find_changes(tt_trial_memory *m, tt_trial_result *s, tritune_error *error) {
  TT_TRY(begin_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    tt_scan_job job =
        tt_scan_of(a->poisoned ? TT_SCAN_POISON : TT_SCAN_DIFF, &a->view, a->work, a->origin);
    job.poison = tt_poison_of(a->view.type);
    if (a->watched) TT_TRY(scan_into(m, i, job, error));
  }
  for (size_t i = 0; i < m->guard_count; i++) {
    const tt_guard_zone *guard = &m->guards[i];
    TT_TRY(scan_into(m, m->count + i, byte_diff(guard->start, guard->pattern, guard->size), error));
  }
  TT_TRY(end_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    tt_argument *a = &m->arguments[i];
    const tt_scan_result *result = &m->read_results[i];
    s->changed[i] = a->poisoned ? a->view.count - result->holes : result->count;
    a->dirty = s->changed[i];
    a->ever_changed |= a->dirty;
    if (!a->dirty || !a->is_input || s->input_change) continue;
    location found;
    TT_TRY(locate(m, i, a->origin, &found, error));
    s->input_change = tt_pool_format(
        &m->pool,
        "it changed an input: %s went from %s to %s; %llu of %" PRIu64 " elements changed",
        found.where, found.values[1].text, found.values[0].text, result->count, a->view.count);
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
      if (m->region_of[i] == region && a->watched && (a->dirty || a->poisoned || a->disturbed.data))
        TT_TRY(tt_trial_queue(m, tt_scan_of(TT_SCAN_COPY, &a->view, a->work, a->view.low), error));
    }
    TT_TRY(begin_scans(m, error));
    TT_TRY(scan_into(
        m, 0,
        byte_diff(m->region_copies[region], m->regions[region].low, m->regions[region].extent),
        error));
    TT_TRY(end_scans(m, error));
    const tt_scan_result *result = m->read_results;
    if (result->count)
      s->out_of_bounds = describe_stray_write(m, region, (int64_t)~result->not_first, result->count,
                                              "between the elements of");
  }
  return TRITUNE_OK;
}

static double tolerance_of(const tt_trial_memory *m, tritune_type type) {
  double set = m->problem->settings->tolerance;
  return set > 0 && tt_type_is_float(type) ? set : tt_default_tolerance(type);
}

static const char *expected_of(const tt_argument *a) {
  return a->is_kept ? a->kept.data : a->origin;
}

/* If one side left a buffer alone while it worked on others, no change to it is rounding. */
static bool is_left_alone(const tt_trial_memory *m, const tt_argument *a) {
  if (a->poisoned || a->is_kept == a->dirty) return false;
  for (const tt_argument *b = m->arguments; b < m->arguments + m->count; b++)
    if (a->is_kept ? b->dirty : b->is_kept) return true;
  return false;
}

/* Whether staying as it started means that an update was skipped. An output that nothing is known
 * of may instead have held one side's answer already, unless that side changed it too, or its
 * values are not the caller's. */
static bool is_updated(const tt_argument *a) {
  if (a->promise) return a->promise == TRITUNE_READ_WRITE;
  if (a->use != TT_USE_UNKNOWN) return a->use == TRITUNE_READ_WRITE;
  return (a->is_kept && a->dirty) || (a->is_kept != a->dirty && a->disturbed.data);
}

static tritune_status queue_comparison(tt_trial_memory *m, size_t index, bool strictly,
                                       tritune_error *error) {
  tt_argument *a = &m->arguments[index];
  tritune_type type = a->view.type;
  if (a->typical < 0 && tt_type_is_float(type)) {
    uint64_t *samples = m->read_samples;
    tt_scan_job gather = tt_scan_of(TT_SCAN_SAMPLE, &a->view, (char *)m->samples, expected_of(a));
    TT_TRY(tt_trial_queue(m, gather, error));
    TT_TRY(fetch(m, samples, m->samples, tt_scan_runs(&gather) * sizeof *samples, error));
    a->typical = tt_typical_magnitude(type, samples, tt_scan_runs(&gather));
  }
  tt_scan_job job = tt_scan_of(TT_SCAN_COMPARE, &a->view, a->work, expected_of(a));
  job.tolerance = tolerance_of(m, type);
  job.typical = a->typical;
  if (a->poisoned) job.poison = tt_poison_of(type);
  if (strictly && is_updated(a)) job.start = a->origin;
  if (is_left_alone(m, a)) job.op = TT_SCAN_DIFF;
  return scan_into(m, index, job, error);
}

static tritune_status describe_mismatch(tt_trial_memory *m, size_t index, const char *kept_name,
                                        const char **message, tritune_error *error) {
  const tt_argument *a = &m->arguments[index];
  const tt_scan_result *result = &m->read_results[index];
  location found;
  TT_TRY(locate(m, index, expected_of(a), &found, error));
  double tolerance = is_left_alone(m, a) ? 0 : tolerance_of(m, a->view.type);
  const char *rule = tolerance      ? tt_pool_format(&m->pool, "tolerance %g", tolerance)
                     : a->view.type ? "compared exactly"
                                    : "compared exactly, since the buffer has no type";
  *message = tt_pool_format(
      &m->pool, "%s is %s, but %s %s %s; %llu of %" PRIu64 " elements are %s (%s)", found.where,
      found.values[0].text, kept_name, a->is_kept ? "has" : "leaves it at", found.values[1].text,
      result->count, a->view.count, result->holes == result->count ? "unwritten" : "off", rule);
  return TRITUNE_OK;
}

static tritune_status count_differences(tt_trial_memory *m, bool strictly, tritune_error *error) {
  TT_TRY(begin_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    if (a->is_kept || (a->dirty && !a->is_input && !a->poisoned))
      TT_TRY(queue_comparison(m, i, strictly, error));
  }
  return end_scans(m, error);
}

static tritune_status compare(tt_trial_memory *m, const char *kept_name, tt_trial_result *s,
                              tritune_error *error) {
  TT_TRY(count_differences(m, true, error));
  bool less = true, more = true, owed = true;
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    const tt_scan_result *result = &m->read_results[i];
    if (!result->count) continue;
    less = less && result->holes == result->count;
    more = more && result->holes_in_b == result->count;
    owed = owed && a->promise == TRITUNE_WRITE;
    const char **message = a->is_kept ? &s->mismatch : &s->stray;
    if (!*message) TT_TRY(describe_mismatch(m, i, kept_name, message, error));
  }
  s->wrote_less = s->mismatch && less;
  s->wrote_more = s->mismatch && more;
  s->owed = owed;
  return TRITUNE_OK;
}

/* A trial that changes nothing much may be writing an answer that was there already. */
static tritune_status check_idleness(tt_trial_memory *m, tt_trial_result *s, tritune_error *error) {
  TT_TRY(count_differences(m, false, error));
  s->changed_nothing = true;
  for (size_t i = 0; i < m->count; i++) {
    tt_argument *a = &m->arguments[i];
    bool moved = m->read_results[i].count;
    a->was_still |= !moved;
    if (moved || (a->dirty && (a->promise || a->use != TT_USE_UNKNOWN))) s->changed_nothing = false;
  }
  return TRITUNE_OK;
}

static tritune_status keep(tt_trial_memory *m, tt_purpose purpose, tt_trial_result *s,
                           tritune_error *error) {
  tt_argument *end = m->arguments + m->count;
  for (tt_argument *a = m->arguments; a < end; a++) a->is_kept = false, a->typical = -1;
  TT_TRY(check_idleness(m, s, error));
  for (tt_argument *a = m->arguments; a < end; a++) {
    /* An output that a reference leaves unwritten is one that it has no opinion on. */
    if (!a->dirty && !(a->poisoned && purpose == TT_KEEP)) continue;
    tritune_error cause;
    tritune_status status =
        a->kept.data ? TRITUNE_OK : tt_trial_alloc(m, a->view.extent, &a->kept, &cause);
    if (status == TRITUNE_NO_MEMORY) {
      tt_progress_note(m->progress, "outputs are not compared: %s", cause.message);
      m->compares = false;
      return TRITUNE_OK;
    }
    if (status) return tt_fail(error, status, "%s", cause.message);
    TT_TRY(tt_trial_queue(m, tt_scan_of(TT_SCAN_COPY, &a->view, a->kept.data, a->work), error));
    a->is_kept = true;
    a->typical = -1;
  }
  return TRITUNE_OK;
}

tritune_status tt_trial_observe(tt_trial_memory *m, tt_purpose purpose, const char *kept_name,
                                tt_trial_result *s, tritune_error *error) {
  *s = (tt_trial_result){s->changed ? s->changed : TT_NEW(&m->pool, uint64_t, m->count)};
  if (!s->changed) return tt_no_memory(error);
  TT_TRY(tt_trial_flip(m, error));
  TT_TRY(find_changes(m, s, error));
  if (!s->out_of_bounds && m->compares && purpose != TT_WATCH)
    TT_TRY(purpose == TT_COMPARE ? compare(m, kept_name, s, error) : keep(m, purpose, s, error));
  TT_TRY(check_gaps(m, s, error));
  m->needs_rebuild = s->out_of_bounds;
  return m->pool.failed ? tt_no_memory(error) : TRITUNE_OK;
}
