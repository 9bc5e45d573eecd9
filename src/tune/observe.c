/* Finding out what a trial did to the arena, and putting that in words. */
#include <inttypes.h>

#include "tune/arena.h"
#include "tune/tolerance.h"

/* Results are slots in the notebook: one for each argument, then one for each guard. */
static tritune_status begin_scans(tt_arena *arena, tritune_error *error) {
  const tt_problem *p = arena->problem;
  size_t size = (arena->count + arena->guard_count) * sizeof *arena->results;
  return size ? p->context->driver->fill(arena->results, 0, size, p->stream, error) : TRITUNE_OK;
}

static tritune_status scan_into(tt_arena *arena, size_t slot, tt_scan_job job,
                                tritune_error *error) {
  job.result = &arena->results[slot];
  return tt_arena_queue(arena, job, error);
}

static tritune_status fetch(const tt_arena *arena, void *to, const void *from, size_t size,
                            tritune_error *error) {
  return tt_copy_now(arena->problem->context, to, from, size, arena->problem->stream, error);
}

static tritune_status end_scans(tt_arena *arena, tritune_error *error) {
  return fetch(arena, arena->read_results, arena->results,
               (arena->count + arena->guard_count) * sizeof *arena->results, error);
}

static tt_scan_job byte_diff(char *a, const char *b, size_t size) {
  return tt_scan_of(TT_SCAN_DIFF, &(tt_view){true, TRITUNE_BYTES, .count = size}, a, b);
}

/* The first element that a scan counted: "buffer 2 at [3, 5]", and its value on either side. */
typedef struct finding {
  const char *where;
  tt_label values[2];
} finding;

static tritune_status locate(tt_arena *arena, size_t index, const char *other, finding *found,
                             tritune_error *error) {
  const tt_argument *a = &arena->arguments[index];
  tt_scan_job job = tt_scan_of(TT_SCAN_DIFF, &a->view, NULL, NULL);
  int64_t offset = tt_scan_offset(&job, ~arena->read_results[index].not_first);
  const char *sides[] = {a->work, other};
  for (int side = 0; side < 2; side++) {
    uint64_t bits = 0;
    TT_TRY(fetch(arena, &bits, sides[side] + offset, job.format.width, error));
    bool unwritten =
        a->poisoned && bits == tt_poison_of(a->view.type) >> (64 - 8 * job.format.width);
    found->values[side] = unwritten ? (tt_label){"unwritten"} : tt_value_label(a->view.type, bits);
  }
  tt_text at = {0};
  tritune_buffer buffer = arena->problem->buffers[index];
  buffer.type = a->view.type;
  tt_buffer_describe_index(&buffer, (uint64_t)offset, &at);
  found->where =
      tt_pool_format(&arena->pool, "%s at %s", tt_arena_label(arena, index).text, tt_text_get(&at));
  tt_text_free(&at);
  return TRITUNE_OK;
}

/* Names the buffer of a region that lies nearest to an offset in it. */
static const char *describe_trespass(tt_arena *arena, size_t region, int64_t offset, uint64_t bytes,
                                     const char *how) {
  size_t nearest = 0;
  int64_t least = INT64_MAX, from_start = 0;
  for (size_t i = 0; i < arena->count; i++) {
    if (arena->region_of[i] != region) continue;
    const tt_view *view = &arena->arguments[i].view;
    int64_t relative = offset - (view->low - arena->regions[region].low);
    int64_t distance = TT_MAX(TT_MAX(-relative, relative - (int64_t)view->extent), 0) * 2 +
                       !arena->arguments[i].dirty;
    if (distance < least) least = distance, nearest = i, from_start = relative;
  }
  return tt_pool_format(&arena->pool,
                        "it wrote %s %s, which spans %zu bytes: %" PRIu64
                        " bytes changed, the first at byte offset %" PRId64,
                        how, tt_arena_label(arena, nearest).text,
                        arena->arguments[nearest].view.extent, bytes, from_start);
}

static const char *describe_guard(tt_arena *arena, size_t index) {
  const tt_scan_result *result = &arena->read_results[arena->count + index];
  const char *at = arena->guards[index].start + ~result->not_first;
  const char *how = index % 2 ? "past the end of" : "before the start of";
  if (index / 2 < arena->region_count)
    return describe_trespass(arena, index / 2, at - arena->region_copies[index / 2], result->count,
                             how);
  return tt_pool_format(&arena->pool,
                        "it wrote %s its scratch, which spans %td bytes: %llu bytes changed, the "
                        "first at byte offset %td",
                        how, arena->guards[arena->guard_count - 1].start - arena->scratch,
                        result->count, at - arena->scratch);
}

static tritune_status find_changes(tt_arena *arena, tt_sighting *s, tritune_error *error) {
  TT_TRY(begin_scans(arena, error));
  for (size_t i = 0; i < arena->count; i++) {
    const tt_argument *a = &arena->arguments[i];
    tt_scan_job job =
        tt_scan_of(a->poisoned ? TT_SCAN_POISON : TT_SCAN_DIFF, &a->view, a->work, a->origin);
    job.poison = tt_poison_of(a->view.type);
    if (a->watched) TT_TRY(scan_into(arena, i, job, error));
  }
  for (size_t i = 0; i < arena->guard_count; i++) {
    const tt_guard *guard = &arena->guards[i];
    TT_TRY(scan_into(arena, arena->count + i, byte_diff(guard->start, guard->pattern, guard->size),
                     error));
  }
  TT_TRY(end_scans(arena, error));
  for (size_t i = 0; i < arena->count; i++) {
    tt_argument *a = &arena->arguments[i];
    const tt_scan_result *result = &arena->read_results[i];
    s->changed[i] = a->poisoned ? a->view.count - result->holes : result->count;
    a->dirty = s->changed[i];
    a->ever_changed |= a->dirty;
    if (!a->dirty || !a->is_input || s->clobber) continue;
    finding found;
    TT_TRY(locate(arena, i, a->origin, &found, error));
    s->clobber = tt_pool_format(
        &arena->pool,
        "it changed an input: %s went from %s to %s; %llu of %" PRIu64 " elements changed",
        found.where, found.values[1].text, found.values[0].text, result->count, a->view.count);
  }
  for (size_t i = 0; !s->trespass && i < arena->guard_count; i++)
    if (arena->read_results[arena->count + i].count) s->trespass = describe_guard(arena, i);
  return TRITUNE_OK;
}

/* With the views' own elements put back, any difference that is left lies between them. */
static tritune_status check_gaps(tt_arena *arena, tt_sighting *s, tritune_error *error) {
  for (size_t region = 0; region < arena->region_count && !s->trespass; region++) {
    bool has_gaps = false;
    for (size_t i = 0; i < arena->count; i++)
      has_gaps |= arena->region_of[i] == region && arena->arguments[i].view.rank;
    if (!has_gaps) continue;
    for (size_t i = 0; i < arena->count; i++) {
      const tt_argument *a = &arena->arguments[i];
      if (arena->region_of[i] == region && a->watched &&
          (a->dirty || a->poisoned || a->disturbed.data))
        TT_TRY(
            tt_arena_queue(arena, tt_scan_of(TT_SCAN_COPY, &a->view, a->work, a->view.low), error));
    }
    TT_TRY(begin_scans(arena, error));
    TT_TRY(scan_into(arena, 0,
                     byte_diff(arena->region_copies[region], arena->regions[region].low,
                               arena->regions[region].extent),
                     error));
    TT_TRY(end_scans(arena, error));
    const tt_scan_result *result = arena->read_results;
    if (result->count)
      s->trespass = describe_trespass(arena, region, (int64_t)~result->not_first, result->count,
                                      "between the elements of");
  }
  return TRITUNE_OK;
}

static double tolerance_of(const tt_arena *arena, tritune_type type) {
  double set = arena->problem->settings->tolerance;
  return set > 0 && tt_type_is_float(type) ? set : tt_default_tolerance(type);
}

static const char *expected_of(const tt_argument *a) {
  return a->is_kept ? a->kept.data : a->origin;
}

/* If one side left a buffer alone while it worked on others, no change to it is rounding. */
static bool is_left_alone(const tt_arena *arena, const tt_argument *a) {
  if (a->poisoned || a->is_kept == a->dirty) return false;
  for (const tt_argument *b = arena->arguments; b < arena->arguments + arena->count; b++)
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

static tritune_status queue_comparison(tt_arena *arena, size_t index, bool strictly,
                                       tritune_error *error) {
  tt_argument *a = &arena->arguments[index];
  tritune_type type = a->view.type;
  if (a->typical < 0 && tt_type_is_float(type)) {
    uint64_t samples[TT_SCAN_SAMPLES];
    tt_scan_job gather =
        tt_scan_of(TT_SCAN_SAMPLE, &a->view, (char *)arena->samples, expected_of(a));
    TT_TRY(tt_arena_queue(arena, gather, error));
    TT_TRY(fetch(arena, samples, arena->samples, tt_scan_runs(&gather) * sizeof *samples, error));
    a->typical = tt_typical_magnitude(type, samples, tt_scan_runs(&gather));
  }
  tt_scan_job job = tt_scan_of(TT_SCAN_COMPARE, &a->view, a->work, expected_of(a));
  job.tolerance = tolerance_of(arena, type);
  job.typical = a->typical;
  if (a->poisoned) job.poison = tt_poison_of(type);
  if (strictly && is_updated(a)) job.start = a->origin;
  if (is_left_alone(arena, a)) job.op = TT_SCAN_DIFF;
  return scan_into(arena, index, job, error);
}

static tritune_status describe_mismatch(tt_arena *arena, size_t index, const char *kept_name,
                                        const char **message, tritune_error *error) {
  const tt_argument *a = &arena->arguments[index];
  const tt_scan_result *result = &arena->read_results[index];
  finding found;
  TT_TRY(locate(arena, index, expected_of(a), &found, error));
  double tolerance = is_left_alone(arena, a) ? 0 : tolerance_of(arena, a->view.type);
  const char *rule = tolerance      ? tt_pool_format(&arena->pool, "tolerance %g", tolerance)
                     : a->view.type ? "compared exactly"
                                    : "compared exactly, since the buffer has no type";
  *message = tt_pool_format(
      &arena->pool, "%s is %s, but %s %s %s; %llu of %" PRIu64 " elements are %s (%s)", found.where,
      found.values[0].text, kept_name, a->is_kept ? "has" : "leaves it at", found.values[1].text,
      result->count, a->view.count, result->holes == result->count ? "unwritten" : "off", rule);
  return TRITUNE_OK;
}

static tritune_status count_differences(tt_arena *arena, bool strictly, tritune_error *error) {
  TT_TRY(begin_scans(arena, error));
  for (size_t i = 0; i < arena->count; i++) {
    const tt_argument *a = &arena->arguments[i];
    if (a->is_kept || (a->dirty && !a->is_input && !a->poisoned))
      TT_TRY(queue_comparison(arena, i, strictly, error));
  }
  return end_scans(arena, error);
}

static tritune_status compare(tt_arena *arena, const char *kept_name, tt_sighting *s,
                              tritune_error *error) {
  TT_TRY(count_differences(arena, true, error));
  bool less = true, more = true, owed = true;
  for (size_t i = 0; i < arena->count; i++) {
    const tt_argument *a = &arena->arguments[i];
    const tt_scan_result *result = &arena->read_results[i];
    if (!result->count) continue;
    less = less && result->holes == result->count;
    more = more && result->holes_in_b == result->count;
    owed = owed && a->promise == TRITUNE_WRITE;
    const char **message = a->is_kept ? &s->mismatch : &s->stray;
    if (!*message) TT_TRY(describe_mismatch(arena, i, kept_name, message, error));
  }
  s->wrote_less = s->mismatch && less;
  s->wrote_more = s->mismatch && more;
  s->owed = owed;
  return TRITUNE_OK;
}

/* A trial that changes nothing much may be writing an answer that was there already. */
static tritune_status check_idleness(tt_arena *arena, tt_sighting *s, tritune_error *error) {
  TT_TRY(count_differences(arena, false, error));
  s->changed_nothing = true;
  for (size_t i = 0; i < arena->count; i++) {
    tt_argument *a = &arena->arguments[i];
    bool moved = arena->read_results[i].count;
    a->was_still |= !moved;
    if (moved || (a->dirty && (a->promise || a->use != TT_USE_UNKNOWN))) s->changed_nothing = false;
  }
  return TRITUNE_OK;
}

static tritune_status keep(tt_arena *arena, tt_purpose purpose, tt_sighting *s,
                           tritune_error *error) {
  tt_argument *end = arena->arguments + arena->count;
  for (tt_argument *a = arena->arguments; a < end; a++) a->is_kept = false, a->typical = -1;
  TT_TRY(check_idleness(arena, s, error));
  for (tt_argument *a = arena->arguments; a < end; a++) {
    /* An output that a reference leaves unwritten is one that it has no opinion on. */
    if (!a->dirty && !(a->poisoned && purpose == TT_KEEP)) continue;
    tritune_error cause;
    tritune_status status =
        a->kept.data ? TRITUNE_OK : tt_arena_alloc(arena, a->view.extent, &a->kept, &cause);
    if (status == TRITUNE_NO_MEMORY) {
      tt_problem_note(arena->problem, "outputs are not compared: %s", cause.message);
      arena->compares = false;
      return TRITUNE_OK;
    }
    if (status) return tt_fail(error, status, "%s", cause.message);
    TT_TRY(tt_arena_queue(arena, tt_scan_of(TT_SCAN_COPY, &a->view, a->kept.data, a->work), error));
    a->is_kept = true;
    a->typical = -1;
  }
  return TRITUNE_OK;
}

tritune_status tt_arena_observe(tt_arena *arena, tt_purpose purpose, const char *kept_name,
                                tt_sighting *s, tritune_error *error) {
  *s = (tt_sighting){s->changed ? s->changed : TT_NEW(&arena->pool, uint64_t, arena->count)};
  if (!s->changed) return tt_no_memory(error);
  TT_TRY(tt_arena_flip(arena, error));
  TT_TRY(find_changes(arena, s, error));
  if (!s->trespass && arena->compares && purpose != TT_WATCH)
    TT_TRY(purpose == TT_COMPARE ? compare(arena, kept_name, s, error)
                                 : keep(arena, purpose, s, error));
  TT_TRY(check_gaps(arena, s, error));
  arena->spoiled = s->trespass;
  return arena->pool.failed ? tt_no_memory(error) : TRITUNE_OK;
}
