#include "background/job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tuning/choose.h"
#include "tuning/interim.h"

/* The background's shares. Of its memory, a part is for snapshots, and the rest for trials. */
#define SHARE_OF_THE_DEVICE 0.04
enum { CORES_FOR_A_THREAD = 2, MEMORY_OVER_SHARE = 4, SHARE_OVER_SNAPSHOTS = 4 };
#define SECONDS_BETWEEN_LOOKS 0.001

static uint64_t share_of_memory(const tritune_settings *settings, const tt_context *context) {
  return settings->memory_cap ? settings->memory_cap
                              : context->info.memory_bytes / MEMORY_OVER_SHARE;
}

static tritune_status set_up(tt_background_job *job, const tritune_settings *settings, void *stream,
                             const tritune_buffer *buffers, size_t count, tritune_error *error) {
  const tt_driver *driver;
  bool capturing;
  const char *reason = tt_settings_need_foreground(settings);
  if (reason) return tt_invalid(error, "nothing is tuned later under these settings: %s", reason);
  TT_TRY(tt_driver_find(job->later.driver, &driver, error));
  TT_TRY(driver->locate(stream, count ? buffers->data : NULL, &job->context, &capturing, error));
  if (capturing) return tt_fail(error, TRITUNE_NOT_TUNED, "its stream is capturing a graph");
  TT_TRY(tt_snapshot_measure(&job->snapshot, buffers, count, error));
  job->snapshot_room = share_of_memory(settings, job->context) / SHARE_OVER_SNAPSHOTS;
  if (job->snapshot.bytes <= job->snapshot_room) return TRITUNE_OK;
  return tt_fail(error, TRITUNE_UNAVAILABLE,
                 "a snapshot of its arguments would take %s, and snapshots may take %s; raise the "
                 "memory_cap to %s",
                 tt_label_bytes(job->snapshot.bytes).text, tt_label_bytes(job->snapshot_room).text,
                 tt_label_bytes(SHARE_OVER_SNAPSHOTS * job->snapshot.bytes).text);
}

tritune_status tt_job_create(const tritune_later *later, void *stream,
                             const tritune_buffer *buffers, size_t count, tt_background_job **job,
                             tritune_error *error) {
  tritune_settings *from_environment = NULL;
  if (!later->settings) TT_TRY(tt_settings_copy(NULL, &from_environment, error));
  tt_background_job *made = calloc(1, sizeof *made);
  if (made) made->later = *later;
  tritune_status status = made ? set_up(made, later->settings ? later->settings : from_environment,
                                        stream, buffers, count, error)
                               : tt_no_memory(error);
  tritune_settings_free(from_environment);
  if (status) {
    tt_job_free(made);
    return status;
  }
  made->later.driver = NULL;
  made->later.settings = NULL;
  *job = made;
  return TRITUNE_OK;
}

tritune_status tt_job_take_snapshot(tt_background_job *job, void *stream, tritune_error *error) {
  const tt_driver *driver = job->context->driver;
  tt_scope scope;
  TT_TRY(driver->enter(job->context, &scope, error));
  const tt_memory *memory = &job->block->memory;
  tritune_status status =
      memory->data ? TRITUNE_OK : tt_block_allocate(job->block, job->context, error);
  if (!status)
    status =
        tt_snapshot_take(&job->snapshot, job->context, memory->data + job->offset, stream, error);
  driver->leave(&scope);
  return status;
}

static tritune_status await_snapshot(tt_background_job *job) {
  for (bool is_ready = false; !job->stop; tt_sleep(SECONDS_BETWEEN_LOOKS)) {
    TT_TRY(tt_snapshot_is_ready(&job->snapshot, job->context, &is_ready, &job->error));
    if (is_ready) return TRITUNE_OK;
  }
  return tt_fail(&job->error, TRITUNE_CANCELLED, "tuning was cancelled");
}

static bool goes_on(void *user, const tritune_progress *progress) {
  (void)progress;
  return !((tt_background_job *)user)->stop;
}

static tritune_status set_number(tritune_settings *settings, const char *name, uint64_t value,
                                 tritune_error *error) {
  char text[24];
  snprintf(text, sizeof text, "%" PRIu64, TT_MAX(value, 1));
  return tritune_settings_set(settings, name, text, error);
}

static tritune_status keep_to_shares(tt_background_job *job, tritune_settings *settings) {
  uint64_t share = share_of_memory(settings, job->context);
  uint64_t free_now = job->context->driver->free_bytes() / TT_FREE_OVER_TAKEN;
  tritune_settings_set_progress(settings, goes_on, job);
  if (!settings->compile_threads)
    TT_TRY(set_number(settings, "compile_threads", tt_thread_pool_size(0) / CORES_FOR_A_THREAD,
                      &job->error));
  return set_number(settings, "memory_cap", TT_MIN(share - share / SHARE_OVER_SNAPSHOTS, free_now),
                    &job->error);
}

static tritune_status choose(tt_background_job *job, const tt_question *question,
                             const atomic_uint *waiters, const tritune_report **report) {
  tt_tuning *t;
  TT_TRY(tt_tuning_open(question, &t, &job->error));
  t->is_in_background = t->evaluator.needs_copies = true;
  t->evaluator.inputs.originals = job->snapshot.originals.buffers;
  t->evaluator.pace = (tt_pace){.share = SHARE_OF_THE_DEVICE, .waiters = waiters};
  const char *reason = tt_tuning_needs_foreground(t);
  tritune_status status = reason ? tt_fail(&job->error, TRITUNE_UNAVAILABLE, "%s", reason)
                                 : tt_choose(t, &(tt_choice){0}, report, &job->error);
  tt_tuning_free(t);
  return status;
}

static tritune_status tune(tt_background_job *job, void *stream, const atomic_uint *waiters,
                           const tritune_report **report) {
  const tt_snapshot *snapshot = &job->snapshot;
  tritune_settings *settings;
  tt_question question = {.stream = stream, .buffers = snapshot->copies, .count = snapshot->count};
  TT_TRY(await_snapshot(job));
  tt_error_set(&job->error, "the front end made no call");
  TT_TRY(job->later.make(job->later.user, stream, snapshot->copies, snapshot->originals.count,
                         &question.call, &job->error));
  if (!question.call) return TRITUNE_INVALID;
  TT_TRY(tt_settings_copy(question.call->settings, &settings, &job->error));
  question.settings = settings;
  tritune_status status = keep_to_shares(job, settings);
  if (!status) status = choose(job, &question, waiters, report);
  tritune_settings_free(settings);
  return status;
}

void tt_job_run(tt_background_job *job, const atomic_uint *waiters) {
  const tt_driver *driver = job->context->driver;
  const tritune_report *report = NULL;
  tt_scope scope;
  void *stream = NULL;
  tritune_status entered = driver->enter(job->context, &scope, &job->error);
  tritune_status status = entered ? entered : driver->stream_create(&stream, &job->error);
  bool has_stream = !status;
  if (!status) status = tune(job, stream, waiters, &report);
  if (status == TRITUNE_NO_MEMORY) status = TRITUNE_DOES_NOT_FIT; /* it had its turn */
  job->later.done(job->later.user, status, report, status ? job->error.message : NULL);
  tritune_report_free(report);
  if (has_stream) driver->stream_destroy(stream);
  if (!entered) driver->leave(&scope);
}

/* A driver that frees memory first waits for the copies into it. */
void tt_job_release(tt_background_job *job, bool is_last) {
  tt_scope scope;
  if (job->context->driver->enter(job->context, &scope, NULL)) return;
  tt_snapshot_release(&job->snapshot, job->context);
  if (is_last) tt_memory_free(job->context, &job->block->memory);
  job->context->driver->leave(&scope);
}

void tt_job_free(tt_background_job *job) {
  if (job) tt_pool_free(&job->snapshot.pool);
  free(job);
}
