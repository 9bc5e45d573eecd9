/* Running scans on trial memory, and reading their results. */
#include "trial/memory.h"

static size_t slot_count(const tt_trial_memory *m) {
  return m->count + m->guard_count;
}

tritune_status tt_trial_open_workspace(tt_trial_memory *m, size_t pattern_bytes,
                                       tritune_error *error) {
  size_t results = 3 * m->count + 3, samples_bytes = TT_SCAN_SAMPLES * sizeof *m->samples;
  m->read_results = TT_NEW(&m->pool, tt_scan_result, results);
  m->read_samples = TT_NEW(&m->pool, uint64_t, TT_SCAN_SAMPLES);
  if (!m->read_results || !m->read_samples) return tt_no_memory(error);
  TT_TRY(tt_memory_alloc(m->problem->context, TT_DEVICE_MEMORY,
                         pattern_bytes + samples_bytes + results * sizeof *m->results,
                         &m->workspace, error));
  m->device_room -= TT_MIN(tt_trial_footprint(m, m->workspace.size), m->device_room);
  m->samples = (uint64_t *)(m->workspace.data + pattern_bytes);
  m->results = (tt_scan_result *)(m->workspace.data + pattern_bytes + samples_bytes);
  tt_view words = {.sized = true, .type = TRITUNE_U64, .count = pattern_bytes / 8};
  return tt_trial_queue(m, tt_scan_of(TT_SCAN_PATTERN, &words, m->workspace.data, NULL), error);
}

tritune_status tt_trial_queue(tt_trial_memory *m, tt_scan_job job, tritune_error *error) {
  return tt_scan_queue(m->problem->context, &job, m->stream, error);
}

tritune_status tt_trial_copy(tt_trial_memory *m, void *to, const void *from, size_t size,
                             tritune_error *error) {
  return size ? m->problem->context->driver->copy(to, from, size, m->stream, error) : TRITUNE_OK;
}

static tritune_status clear(tt_trial_memory *m, size_t first, size_t count, tritune_error *error) {
  if (!count) return TRITUNE_OK;
  return m->problem->context->driver->fill(&m->results[first], 0, count * sizeof *m->results,
                                           m->stream, error);
}

tritune_status tt_trial_begin_scans(tt_trial_memory *m, tritune_error *error) {
  return clear(m, 0, slot_count(m), error);
}

tritune_status tt_trial_scan_into(tt_trial_memory *m, size_t slot, tt_scan_job job,
                                  tritune_error *error) {
  job.result = &m->results[slot];
  return tt_trial_queue(m, job, error);
}

tritune_status tt_trial_end_scans(tt_trial_memory *m, tritune_error *error) {
  return tt_copy_now(m->problem->context, m->read_results, m->results,
                     slot_count(m) * sizeof *m->results, m->stream, error);
}

tritune_status tt_trial_scan_now(tt_trial_memory *m, tt_scan_job job, tt_scan_result *result,
                                 tritune_error *error) {
  size_t slot = slot_count(m);
  TT_TRY(clear(m, slot, 1, error));
  TT_TRY(tt_trial_scan_into(m, slot, job, error));
  return tt_copy_now(m->problem->context, result, &m->results[slot], sizeof *result, m->stream,
                     error);
}
