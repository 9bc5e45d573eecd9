#include "trial/in_place.h"

#include "base/clock.h"

enum { CHEAP_ON_HOST = 128 << 20 };
#define WATCH_SECONDS 0.004

static bool is_updated(const tt_trial_memory *m, const tt_argument *a) {
  unsigned access = 0;
  TT_EACH_ARGUMENT(b, m) { /* one address may be given both as an input and as an output */
    if (b->view.low != a->view.low) continue;
    if (b->promise == TRITUNE_READ_WRITE) return true;
    access |= b->promise == TRITUNE_WRITE ? TRITUNE_WRITE
              : b->use == TT_USE_UNKNOWN  ? b->promise
                                          : b->use;
  }
  return access == TRITUNE_READ_WRITE;
}

/* The caller has said that all of an output will be written, or that an input may be. */
static bool is_restored_whole(const tt_trial_memory *m, const tt_argument *a) {
  return a->promise == TRITUNE_WRITE || a->overwritable ||
         m->problem->context->driver->scans_on_host;
}

static tritune_status back_up(tt_trial_memory *m, tt_argument *a, tritune_error *error) {
  tt_context *context = m->problem->context;
  size_t mark_bytes = (a->view.count + TT_SCAN_RUN - 1) / TT_SCAN_RUN * sizeof(uint64_t);
  tritune_status status = tt_trial_alloc(m, a->view.extent, &a->backup, error);
  if (!status && !is_restored_whole(m, a)) status = tt_trial_alloc(m, mark_bytes, &a->marks, error);
  if (!status && a->marks.data)
    status = context->driver->fill(a->marks.data, 0, mark_bytes, m->stream, error);
  if (!status)
    status = tt_copy_now(context, a->backup.data, a->view.low, a->view.extent, m->stream, error);
  if (status) {
    tt_trial_release(m, &a->backup);
    tt_trial_release(m, &a->marks);
  }
  a->origin = status ? a->view.low : a->backup.data;
  return status;
}

tritune_status tt_in_place_open(tt_trial_memory *m, bool *unprotected, tritune_error *error) {
  m->in_place = true;
  TT_EACH_ARGUMENT(a, m) {
    if ((*unprotected = !a->view.sized && is_updated(m, a)))
      return tt_fail(
          error, TRITUNE_NOT_TUNED,
          "%s is updated in place and has no size or alias, so it could not be restored; "
          "pass it as an array with a size",
          tt_trial_label(m, (size_t)(a - m->arguments)).text);
  }
  tritune_status status = tt_trial_open_workspace(m, 0, error);
  if (!status && m->scratch_bytes)
    status = tt_trial_alloc_on_device(m, TT_DEVICE_MEMORY, m->scratch_bytes, &m->trial, error);
  m->scratch = m->trial.data;
  TT_EACH_ARGUMENT(a, m) {
    if (!status && a->watched && tt_argument_may_be_written(a)) status = back_up(m, a, error);
  }
  *unprotected = status == TRITUNE_NO_MEMORY;
  if (status) return tt_within(status, error, "there is no room to tune, even in place");
  /* An input that only a promise protects is backed up too, where that comes cheap. */
  TT_EACH_ARGUMENT(a, m) {
    if (a->watched && !a->backup.data && a->use == TT_USE_UNKNOWN &&
        a->view.extent <= TT_MAX(m->device_room, TT_MIN(m->host_room, CHEAP_ON_HOST)) / 2)
      back_up(m, a, NULL);
    a->watched = a->backup.data;
  }
  TT_EACH_ARGUMENT(a, m) {
    a->poisoned &= a->promise == TRITUNE_WRITE;
    TT_EACH_ARGUMENT(b, m) {
      if (b->under_poison && tt_views_overlap(&a->view, &b->view)) a->poisoned = false;
    }
  }
  TT_EACH_ARGUMENT(a, m) a->under_poison = false;
  return TRITUNE_OK;
}

static tt_scan_job marked_scan(tt_scan_op op, const tt_argument *a, char *to, const char *from) {
  tt_scan_job job = tt_scan_of(op, &a->view, to, from);
  job.marks = (uint64_t *)a->marks.data;
  return job;
}

static bool has_unmarked(const tt_argument *a) {
  return a->marks.data && a->marked_count < a->view.count;
}

tritune_status tt_in_place_adopt(tt_trial_memory *m, tritune_error *error) {
  TT_TRY(tt_trial_begin_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    if (has_unmarked(a))
      TT_TRY(tt_trial_scan_into(m, i, marked_scan(TT_SCAN_COPY_UNMARKED, a, a->origin, a->work),
                                error));
  }
  TT_TRY(tt_trial_end_scans(m, error));
  for (size_t i = 0; i < m->count; i++) m->has_other_writer |= m->read_results[i].count > 0;
  return TRITUNE_OK;
}

/* Sets `has_other_writer` if a buffer changes from its `after` while nothing of ours runs. */
static tritune_status watch(tt_trial_memory *m, tritune_error *error) {
  struct timespec pause = tt_timespec(WATCH_SECONDS);
  TT_TRY(m->problem->context->driver->wait(m->stream, error));
  nanosleep(&pause, NULL);
  TT_EACH_ARGUMENT(a, m) {
    tt_scan_result seen = {0};
    if (a->after.data)
      TT_TRY(tt_trial_scan_now(m, tt_scan_of(TT_SCAN_DIFF, &a->view, a->work, a->after.data), &seen,
                               error));
    m->has_other_writer |= seen.count > 0;
  }
  return TRITUNE_OK;
}

tritune_status tt_in_place_after_launch(tt_trial_memory *m, bool *again, tritune_error *error) {
  TT_TRY(tt_trial_begin_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    if (has_unmarked(a))
      TT_TRY(tt_trial_scan_into(m, i, marked_scan(TT_SCAN_DIFF, a, a->work, a->origin), error));
  }
  TT_TRY(tt_trial_end_scans(m, error));
  bool any = false, has_room = true;
  for (size_t i = 0; i < m->count; i++) {
    tt_argument *a = &m->arguments[i];
    if (!m->read_results[i].count) continue;
    any = true;
    has_room = has_room && !tt_trial_alloc(m, a->view.extent, &a->after, NULL);
    if (has_room) TT_TRY(tt_trial_copy(m, a->after.data, a->work, a->view.extent, error));
  }
  m->has_unmarked_writes = any;
  if (!(*again = any && has_room)) return any ? tt_in_place_mark(m, error) : TRITUNE_OK;
  if (!m->has_other_writer) TT_TRY(watch(m, error));
  TT_EACH_ARGUMENT(a, m) {
    tt_scan_job job = tt_trial_restoring_scan(a);
    a->is_undone = a->after.data && !m->has_other_writer;
    if (a->is_undone) job.op = TT_SCAN_UNDO;
    if (a->is_undone) job.start = a->after.data;
    if (a->watched && !a->poisoned) TT_TRY(tt_trial_queue(m, job, error));
  }
  return TRITUNE_OK;
}

tritune_status tt_in_place_mark(tt_trial_memory *m, tritune_error *error) {
  TT_TRY(tt_trial_begin_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    if (!has_unmarked(a) || (m->is_repeating && !a->after.data)) continue;
    tt_scan_job job = marked_scan(TT_SCAN_MARK, a, a->work, a->origin);
    if (m->is_repeating) job.start = a->after.data;
    if (m->is_repeating && a->is_undone) job.flags = TT_SCAN_UNDONE;
    TT_TRY(tt_trial_scan_into(m, i, job, error));
  }
  TT_TRY(tt_trial_end_scans(m, error));
  for (size_t i = 0; i < m->count; i++) {
    m->arguments[i].marked_count += m->read_results[i].count;
    tt_trial_release(m, &m->arguments[i].after);
  }
  m->is_repeating = m->has_unmarked_writes = false;
  return TRITUNE_OK;
}

tritune_status tt_in_place_restore(tt_trial_memory *m, tritune_error *error) {
  tritune_status status = TRITUNE_OK;
  /* A trial that was cut short has changed what it changed. Each step is tried twice, since the
   * caller's data is at stake. */
  m->is_repeating = false;
  if (m->has_unmarked_writes && tt_in_place_mark(m, error)) status = tt_in_place_mark(m, error);
  TT_EACH_ARGUMENT(a, m) {
    if (!a->backup.data || !(a->dirty || a->poisoned || m->needs_rebuild)) continue;
    tritune_status restored = tt_trial_queue(m, tt_trial_restoring_scan(a), error);
    if (restored) restored = tt_trial_queue(m, tt_trial_restoring_scan(a), error);
    if (restored) status = restored;
  }
  return tt_within(status, error, "the buffers could not be restored");
}
