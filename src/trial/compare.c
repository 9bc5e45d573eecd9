#include "trial/compare.h"

#include "trial/origins.h"
#include "trial/tolerance.h"

/* So many integers in 16 may be a step apart; so many equal values beside holes are padding. */
enum { STEPS_IN_16 = 1, LEAST_PADDING = 4 };
/* Where constants cancel, only rounding is left. It is measured against this share of what the
 * output held on made-up values. */
#define SHARE_OF_ALTERED (1.0 / 32)

static tritune_status fetch(const tt_trial_memory *m, void *to, const void *from, size_t size,
                            tritune_error *error) {
  return tt_copy_now(m->problem->context, to, from, size, m->stream, error);
}

tritune_status tt_trial_locate(tt_trial_memory *m, size_t index, const tt_scan_result *scan,
                               const char *other, tt_difference *found, tritune_error *error) {
  const tt_argument *a = &m->arguments[index];
  tt_scan_job job = tt_scan_of(TT_SCAN_DIFF, &a->view, NULL, NULL);
  int64_t offset = tt_scan_offset(&job, ~scan->not_first);
  const char *sides[] = {a->work, other};
  for (int side = 0; side < 2; side++) {
    uint64_t bits = 0;
    TT_TRY(fetch(m, &bits, sides[side] + offset, job.format.width, error));
    bool unwritten =
        a->poisoned && bits == tt_poison_of(a->view.type) >> (64 - 8 * job.format.width);
    found->shown[side] = unwritten ? (tt_label){"unwritten"} : tt_value_label(a->view.type, bits);
  }
  tt_text at = {0};
  tritune_buffer buffer = m->inputs->buffers[index];
  buffer.type = a->view.type;
  if (a->folded)
    tt_text_add(&at, "an element");
  else
    tt_buffer_describe_index(&buffer, (uint64_t)offset, &at);
  found->where =
      tt_pool_format(&m->pool, "%s at %s", tt_trial_label(m, index).text, tt_text_get(&at));
  tt_text_free(&at);
  return TRITUNE_OK;
}

static const char *expected_of(const tt_argument *a) {
  return a->is_kept ? a->kept.data : a->origin;
}

/* A scan that knows which elements are unwritten. */
static tt_scan_job scan_of(tt_scan_op op, const tt_argument *a, const char *x, const char *y) {
  tt_scan_job job = tt_scan_of(op, &a->view, (char *)x, y);
  job.poison = a->poisoned ? tt_poison_of(a->view.type) : 0;
  job.start = a->poisoned ? NULL : a->origin;
  return job;
}

static bool is_pure_output(const tt_argument *a) {
  return a->poisoned || (a->use == TRITUNE_WRITE && a->promise != TRITUNE_READ_WRITE);
}

/* Indices and counts are exact. Integers that are rounded from floats are narrow, or never read. */
static bool may_be_rounded(const tt_trial_memory *m, const tt_argument *a) {
  size_t width = tritune_type_size(a->view.type);
  bool is_integer = tt_type_is_integer(a->view.type) || a->view.type == TRITUNE_BYTES;
  return m->rounds_floats && is_integer && (width <= 2 || (width == 4 && is_pure_output(a)));
}

bool tt_trial_may_hold_indices(const tt_trial_memory *m, const tt_argument *a) {
  return m->rounds_floats && tt_type_is_integer(a->view.type) &&
         tritune_type_size(a->view.type) >= 4 && is_pure_output(a);
}

/* If one side left a buffer alone, a change to a few of its elements is no rounding. */
static bool is_compared_exactly(const tt_trial_memory *m, const tt_argument *a) {
  uint64_t written = a->dirty ? a->written : a->kept_written;
  return !is_pure_output(a) && !m->is_lenient && a->is_kept != a->dirty &&
         (m->is_altered || 4 * written < a->view.count);
}

static double tolerance_of(const tt_trial_memory *m, tritune_type type) {
  double set = m->problem->settings->tolerance;
  if (!tt_type_is_float(type)) return 0;
  return set > 0 ? set : tt_default_tolerance(type) + m->operand_tolerance;
}

static tritune_status comparison_of(tt_trial_memory *m, tt_argument *a, tt_scan_job *job,
                                    tritune_error *error) {
  tritune_type type = a->view.type;
  if (a->typical < 0 && tt_type_is_float(type)) {
    tt_scan_job gather = tt_scan_of(TT_SCAN_SAMPLE, &a->view, (char *)m->samples, expected_of(a));
    size_t count = tt_scan_runs(&gather);
    TT_TRY(tt_trial_queue(m, gather, error));
    TT_TRY(fetch(m, m->read_samples, m->samples, count * sizeof *m->samples, error));
    a->typical = tt_typical_magnitude(type, m->read_samples, count);
  }
  *job = scan_of(TT_SCAN_COMPARE, a, a->work, expected_of(a));
  job->tolerance = tolerance_of(m, type);
  job->typical = a->typical;
  if (m->is_lenient && m->inputs_are_weak && a->told_when_altered)
    job->typical = TT_MAX(a->typical, SHARE_OF_ALTERED * a->altered_typical);
  if (m->is_altered) job->flags |= TT_SCAN_ALLOW_OVERFLOW;
  if (may_be_rounded(m, a)) job->flags |= TT_SCAN_ALLOW_STEPS;
  /* A kernel that writes only zeros has no padding, unless its inputs made it so. */
  if (is_pure_output(a) && (!a->kept_is_blank || (m->inputs_are_weak && !m->is_altered)))
    job->flags |= TT_SCAN_ALLOW_PADDING;
  if (!is_pure_output(a) && !m->is_lenient && ((a->is_kept && a->dirty) || m->is_altered))
    job->flags |= TT_SCAN_STRICT;
  return TRITUNE_OK;
}

static tritune_status queue_comparison(tt_trial_memory *m, size_t index, tritune_error *error) {
  tt_argument *a = &m->arguments[index];
  tt_scan_job job;
  TT_TRY(comparison_of(m, a, &job, error));
  if (is_compared_exactly(m, a)) job.op = TT_SCAN_DIFF;
  return tt_trial_scan_into(m, index, job, error);
}

/* Takes out of a scan's count what is no evidence, and puts in the steps if there are many. */
static tritune_status weigh(tt_trial_memory *m, tt_argument *a, tt_scan_result *scan,
                            tritune_error *error) {
  tt_scan_job job;
  TT_TRY(comparison_of(m, a, &job, error));
  if (scan->steps > 1 && 16 * scan->steps > STEPS_IN_16 * a->written) {
    job.flags &= ~(uint32_t)TT_SCAN_ALLOW_STEPS;
    TT_TRY(tt_trial_scan_now(m, job, scan, error));
  }
  uint64_t holes = scan->holes + scan->holes_in_b;
  if (job.flags & TT_SCAN_ALLOW_PADDING && holes == scan->count && holes >= LEAST_PADDING &&
      scan->high == ~scan->not_low && !a->kept_is_constant) {
    /* A mask has only one value that is not zero, so there the zeros have to be counted too. */
    job.flags &= ~(uint32_t)TT_SCAN_ALLOW_PADDING;
    if (job.format.width == 1) TT_TRY(tt_trial_scan_now(m, job, scan, error));
    if (scan->high == ~scan->not_low) scan->count = 0;
  }
  /* Which of two equal values is selected shows only where the inputs have equal values. */
  if (m->is_lenient && a->told_when_altered && tt_trial_may_hold_indices(m, a) && !holes)
    scan->count = 0;
  /* Where two rows land in one place of a fold, either may be the last to be written. */
  double share = TT_MAX(0.02, 2.0 * (double)a->written / (double)a->view.count);
  if (a->folded && !holes && (a->collides || (double)scan->count <= share * (double)a->written))
    scan->count = 0;
  return TRITUNE_OK;
}

static tritune_status describe(tt_trial_memory *m, size_t index, const tt_scan_result *scan,
                               tt_difference *d, tritune_error *error) {
  tt_argument *a = &m->arguments[index];
  tt_scan_result sides[2];
  tt_scan_job job;
  TT_TRY(comparison_of(m, a, &job, error));
  TT_TRY(tt_trial_scan_now(m, scan_of(TT_SCAN_SUMMARY, a, a->work, NULL), &sides[0], error));
  TT_TRY(tt_trial_scan_now(m, scan_of(TT_SCAN_SUMMARY, a, expected_of(a), NULL), &sides[1], error));
  *d = (tt_difference){.count = scan->count,
                       .holes = {scan->holes, scan->holes_in_b},
                       .zeros = {scan->zeros, scan->zeros_in_b},
                       .values = {sides[0].count, sides[1].count},
                       .reordered = sides[0].sum == sides[1].sum};
  if (is_compared_exactly(m, a)) d->holes[a->dirty] = scan->count;
  /* Among many narrow integers that differ, a few equal the poison by chance. */
  bool by_chance = a->poisoned && job.format.width <= 2 && !tt_type_is_float(a->view.type) &&
                   32 * (d->holes[0] + d->holes[1]) < d->count;
  if (by_chance || (m->is_lenient && !a->poisoned)) d->holes[0] = d->holes[1] = 0;
  d->rule = job.tolerance && !is_compared_exactly(m, a)
                ? tt_pool_format(&m->pool, "tolerance %g", job.tolerance)
            : a->view.type ? "compared exactly"
                           : "compared exactly, since the buffer has no type";
  return tt_trial_locate(m, index, scan, expected_of(a), d, error);
}

tritune_status tt_trial_compare(tt_trial_memory *m, tt_trial_result *result, tritune_error *error) {
  TT_TRY(tt_trial_begin_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    if (!a->excluded && (a->is_kept || (a->dirty && !a->is_input && !a->poisoned)))
      TT_TRY(queue_comparison(m, i, error));
  }
  TT_TRY(tt_trial_end_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    tt_scan_result *scan = &m->read_results[i];
    if (scan->count || scan->steps) TT_TRY(weigh(m, &m->arguments[i], scan, error));
    if (!scan->count) continue;
    tt_difference *d = TT_NEW(&m->pool, tt_difference, 1);
    if (!d) return tt_no_memory(error);
    TT_TRY(describe(m, i, scan, d, error));
    result->differences[i] = d;
  }
  return TRITUNE_OK;
}

/* An output that is constant may hide a mistake. So may one that is much as it started, since it
 * may have held its answer already. */
static tritune_status describe_kept(tt_trial_memory *m, tt_argument *a, tritune_error *error) {
  tt_scan_result summary = {0}, moved = {0};
  if (a->dirty)
    TT_TRY(tt_trial_scan_now(m, scan_of(TT_SCAN_SUMMARY, a, a->work, NULL), &summary, error));
  a->kept_is_blank = !summary.count;
  a->kept_is_constant = tt_summary_is_constant(&summary);
  if (a->dirty && !a->poisoned) {
    tt_scan_job job;
    TT_TRY(comparison_of(m, a, &job, error));
    job.flags = 0;
    TT_TRY(tt_trial_scan_now(m, job, &moved, error));
  }
  a->kept_is_still = !a->poisoned && !moved.count;
  a->kept_written = a->written;
  a->typical = -1;
  return TRITUNE_OK;
}

tritune_status tt_trial_keep(tt_trial_memory *m, tt_purpose purpose, tritune_error *error) {
  TT_EACH_ARGUMENT(a, m) {
    a->is_kept = false;
    a->typical = -1;
    if (a->excluded) continue;
    TT_TRY(describe_kept(m, a, error));
    /* An output that a reference leaves unwritten is one that it has no opinion on. */
    if (!a->dirty && !(a->poisoned && purpose == TT_KEEP)) continue;
    tritune_status status =
        a->kept.data ? TRITUNE_OK : tt_trial_alloc(m, a->view.extent, &a->kept, error);
    if (status == TRITUNE_NO_MEMORY) {
      tt_progress_note(m->progress, "%s is not compared: %s; raise one of them",
                       tt_trial_label(m, (size_t)(a - m->arguments)).text, error->message);
      a->excluded = a->lacks_room = m->is_short_of_room = true;
      continue;
    }
    if (status) return status;
    TT_TRY(tt_trial_queue(m, tt_scan_of(TT_SCAN_COPY, &a->view, a->kept.data, a->work), error));
    a->is_kept = true;
  }
  return TRITUNE_OK;
}
