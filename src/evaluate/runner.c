#include "evaluate/runner.h"

#include <stdlib.h>

#include "base/clock.h"
#include "call/envelope.h"
#include "trial/in_place.h"
#include "trial/origins.h"

_Static_assert(2 + TT_MAX_FOLDS <= TT_MAX_MAPS, "the worker must have room for every fold");

tritune_status tt_runner_open(tt_runner *r, tt_trial_memory *m, const tt_entry *entries,
                              bool isolate, tt_pace *pace, tritune_error *error) {
  const tt_problem *p = m->problem;
  isolate = isolate && !m->in_place;
  *r = (tt_runner){.problem = p,
                   .memory = m,
                   .entries = entries,
                   .pace = pace,
                   .worker = isolate ? tt_worker_of(p->context) : NULL,
                   .loaded = TT_NEW(&m->pool, bool, m->code_count),
                   .seconds = TT_NEW(&m->pool, double, m->code_count),
                   .here = {.context = p->context,
                            .stream = m->stream,
                            .slots = TT_NEW(&m->pool, tt_slot, m->code_count),
                            .buffers = m->buffers,
                            .buffer_count = m->count,
                            .scratch = m->scratch}};
  if (!r->here.slots || !r->loaded || !r->seconds || (isolate && !r->worker))
    return tt_no_memory(error);
  r->here.slot_count = m->code_count;
  for (size_t i = 0; i < m->code_count; i++)
    r->here.slots[i] = (tt_slot){.config = m->codes[i].config, .backend = m->codes[i].backend};
  return TRITUNE_OK;
}

static tritune_status while_waiting(void *user, tritune_error *error) {
  tt_runner *r = user;
  r->gave_up = r->give_up_at && tt_pace_now(r->pace) > r->give_up_at;
  if (r->gave_up) return tt_fail(error, TRITUNE_CANCELLED, "the time budget ran out");
  /* A kernel may be waiting for a flag that has since been set in the caller's memory. */
  if (r->next_look && tt_now() > r->next_look) {
    r->next_look = 2 * tt_now() - r->started;
    r->gave_up = !tt_origins_check(r->memory, &r->saw_other_writer, NULL) && r->saw_other_writer;
    if (r->gave_up) return tt_fail(error, TRITUNE_CANCELLED, "the arguments have changed");
  }
  return tt_progress_step(r->memory->progress, NULL, 0, 0, error);
}

static tritune_status ask(tt_runner *r, tt_header header, const void *payload, int file,
                          double seconds, void *reply, size_t reply_size, tritune_error *error) {
  tritune_status status =
      tt_worker_ask(r->worker, header, payload, file, (tt_wait){seconds, while_waiting, r}, reply,
                    reply_size, error);
  r->in_session = r->in_session && tt_worker_is_running(r->worker);
  return status;
}

enum { PLUMBING_SECONDS = 60 };

static void end_session(tt_runner *r) {
  r->give_up_at = 0;
  if (r->in_session && (r->worker_is_suspect ||
                        ask(r, (tt_header){TT_END}, NULL, -1, PLUMBING_SECONDS, NULL, 0, NULL)))
    tt_worker_kill(r->worker);
  r->in_session = r->worker_is_suspect = false;
}

static const tt_memory *shared_memory(const tt_runner *r, size_t index) {
  return index == 0 ? &r->memory->trial : index == 1 ? &r->pristine : &r->memory->folds[index - 2];
}

static char *translate(const tt_runner *r, const void *address) {
  for (size_t i = 0; address && i < 2 + r->memory->fold_count; i++) {
    const tt_memory *memory = shared_memory(r, i);
    uintptr_t offset = (uintptr_t)address - (uintptr_t)memory->data;
    if (offset < TT_MAX(memory->size, memory->span))
      return (char *)((uintptr_t)r->there[i] + offset);
  }
  return NULL;
}

static tritune_status send_addresses(tt_runner *r, tritune_error *error) {
  const tt_executor *here = &r->here;
  for (size_t i = 0; i < 2 + r->memory->fold_count; i++) {
    const tt_memory *memory = shared_memory(r, i);
    if (memory->data && !r->there[i])
      TT_TRY(ask(r, (tt_header){TT_MAP, 0, sizeof *memory}, memory, memory->file, PLUMBING_SECONDS,
                 &r->there[i], sizeof *r->there, error));
  }
  tt_text message = {0};
  tt_addresses addresses = {here->buffer_count, here->restore_count, here->flush_bytes,
                            translate(r, here->scratch)};
  tt_text_add_bytes(&message, &addresses, sizeof addresses);
  for (size_t i = 0; i < here->buffer_count; i++)
    tt_text_add_bytes(&message, &(char *){translate(r, here->buffers[i].data)}, sizeof(char *));
  for (size_t i = 0; i < here->restore_count; i++) {
    tt_scan_job job = here->restores[i];
    job.a = translate(r, job.a);
    job.b = translate(r, job.b);
    tt_text_add_bytes(&message, &job, sizeof job);
  }
  tritune_status status = message.failed ? tt_no_memory(error)
                                         : ask(r, (tt_header){TT_ADDRESSES, 0, message.length},
                                               message.data, -1, PLUMBING_SECONDS, NULL, 0, error);
  tt_text_free(&message);
  return status;
}

/* Leaves the runner in a session, or else with no worker. */
static tritune_status begin_session(tt_runner *r, tritune_error *error) {
  if (!r->worker || r->in_session) return TRITUNE_OK;
  memset(r->loaded, 0, r->memory->code_count);
  r->worker_is_suspect = false;
  /* Twice, since a worker that has been idle may be on its way out. */
  for (int attempt = 0; attempt < 2; attempt++) {
    memset(r->there, 0, sizeof r->there);
    tritune_status status = tt_worker_wake(r->worker, r->problem->settings, true, error);
    if (!status) status = send_addresses(r, error);
    if ((r->in_session = !status)) return TRITUNE_OK;
    tt_worker_kill(r->worker);
    if (status == TRITUNE_CANCELLED) return status;
    if (status != TRITUNE_CONTEXT_LOST && status != TRITUNE_SYSTEM) break;
  }
  tt_progress_note(
      r->memory->progress,
      "tuning in process, where a candidate that faults or hangs takes the process with it: "
      "the worker cannot run: %s",
      error->message);
  r->worker = NULL;
  return TRITUNE_OK;
}

static bool is_remote(const tt_runner *r, size_t slot) {
  return r->worker && r->memory->codes[slot].config->kernel;
}

static tritune_status load(tt_runner *r, size_t slot, tritune_error *error) {
  if (!is_remote(r, slot)) return tt_executor_load(&r->here, &r->here.slots[slot], error);
  if (r->loaded[slot]) return TRITUNE_OK;
  void *bytes;
  size_t size;
  TT_TRY(tt_config_save(r->memory->codes[slot].config, &bytes, &size, error));
  /* Loading PTX compiles it. */
  tritune_status status = ask(r, (tt_header){TT_LOAD, (uint32_t)slot, size}, bytes, -1,
                              tt_limit(r->problem->settings->compile_timeout), NULL, 0, error);
  free(bytes);
  r->loaded[slot] = !status;
  return status;
}

/* Turns a status that is the candidate's own into its failure, and returns any other. */
static tritune_status attribute(tt_runner *r, size_t slot, tritune_status status, bool loading,
                                tt_failure *failure, tritune_error *error) {
  tt_pool *pool = &r->memory->pool;
  const tritune_config *config = r->memory->codes[slot].config;
  bool lost_here = status == TRITUNE_CONTEXT_LOST && !is_remote(r, slot);
  if (!status || r->gave_up) return TRITUNE_OK;
  if (status == TRITUNE_CANCELLED || (loading && lost_here)) return status;
  if (loading || status == TRITUNE_DOES_NOT_FIT) {
    *failure = tt_failure_to_build(status, tt_pool_format(pool, "%s", error->message));
  } else if (status == TRITUNE_TIMED_OUT && config->kernel) {
    double limit = r->problem->settings->candidate_timeout;
    *failure = (tt_failure){
        .status = status,
        .verdict = TRITUNE_VERDICT_TIMED_OUT,
        .message = tt_pool_format(pool,
                                  "a launch ran past the candidate_timeout of %g s; raise that if "
                                  "the kernel needs longer",
                                  limit),
        .limit = limit};
  } else {
    bool faulted = status == TRITUNE_CONTEXT_LOST;
    const char *advice = faulted ? "; check this config's masks and bounds, or remove it" : "";
    *failure = (tt_failure){.status = status,
                            .verdict = TRITUNE_VERDICT_EXECUTION_FAILED,
                            .message = tt_pool_format(pool, "%s%s%s", faulted ? "it faulted: " : "",
                                                      error->message, advice)};
  }
  failure->retry |= strstr(failure->message, TT_MACHINE_TROUBLE) != NULL;
  r->memory->needs_rebuild = true;
  if (!lost_here) return TRITUNE_OK;
  return tt_within(status, error, "config \"%s\" faulted in this process, whose context is lost",
                   r->entries[slot].outcome.description);
}

/* Gets the candidate loaded where it is to run, unless that ends in a failure or is given up. */
static tritune_status make_ready(tt_runner *r, size_t slot, tt_failure *failure,
                                 tritune_error *error) {
  bool is_kernel = r->memory->codes[slot].config->kernel;
  double start = tt_now();
  tritune_status status = is_kernel ? begin_session(r, error) : TRITUNE_OK;
  tt_pace_excuse(r->pace, tt_now() - start);
  if (!status && is_kernel && r->entries[slot].faulted_before && !is_remote(r, slot)) {
    *failure = (tt_failure){
        .status = TRITUNE_CONTEXT_LOST,
        .verdict = TRITUNE_VERDICT_EXECUTION_FAILED,
        .message = "it faulted in an earlier tuning, and is not run again without the worker"};
    return TRITUNE_OK;
  }
  if (!status) status = load(r, slot, error);
  return attribute(r, slot, status, true, failure, error);
}

static tritune_status launch_here(tt_runner *r, size_t slot, tritune_error *error) {
  const tt_trial_memory *m = r->memory;
  const tt_problem *p = r->problem;
  if (slot == TT_NONE) {
    tt_error_set(error, "it gave no reason");
    return p->reference(p->reference_user, m->stream, m->buffers, m->count, error);
  }
  double start = tt_now();
  TT_TRY(tt_executor_run(&r->here, &r->here.slots[slot], error));
  r->seconds[slot] = tt_now() - start;
  return TRITUNE_OK;
}

static tritune_status launch_there(tt_runner *r, size_t slot, tritune_error *error) {
  r->started = tt_now();
  r->next_look = r->started + 0.25;
  tritune_status status = ask(r, (tt_header){TT_RUN, (uint32_t)slot}, NULL, -1,
                              tt_limit(r->problem->settings->candidate_timeout), NULL, 0, error);
  r->seconds[slot] = tt_now() - r->started;
  r->next_look = 0;
  /* After a fault, the time has gone to ending the worker. */
  if (status == TRITUNE_CONTEXT_LOST) tt_pace_excuse(r->pace, r->seconds[slot]);
  return status;
}

/* Resets the memory and launches. `launched` is the launch's own status. */
static tritune_status run_trial(tt_runner *r, size_t slot, tritune_status *launched,
                                tritune_error *error) {
  tt_trial_memory *m = r->memory;
  bool is_reference = slot == TT_NONE, again = false;
  if (m->in_place) TT_TRY(tt_in_place_adopt(m, error));
  TT_TRY(tt_trial_reset(m, is_reference ? 0 : m->codes[slot].scratch_bytes, error));
  m->has_unmarked_writes = m->in_place;
  *launched = !is_reference && is_remote(r, slot) ? launch_there(r, slot, error)
                                                  : launch_here(r, slot, error);
  if (!m->in_place || *launched == TRITUNE_CONTEXT_LOST) return TRITUNE_OK;
  if (!*launched) TT_TRY(tt_in_place_after_launch(m, &again, error));
  if (again) *launched = launch_here(r, slot, error);
  m->is_repeating = again && !*launched;
  if (!m->has_unmarked_writes || *launched == TRITUNE_CONTEXT_LOST) return TRITUNE_OK;
  return tt_in_place_mark(m, error);
}

tritune_status tt_runner_run_reference(tt_runner *r, tritune_error *error) {
  tritune_status status;
  TT_TRY(run_trial(r, TT_NONE, &status, error));
  if (status == TRITUNE_NOT_TUNED) status = TRITUNE_INVALID; /* that is not said of this call */
  return tt_within(status, error, "the reference failed");
}

tritune_status tt_runner_run(tt_runner *r, size_t slot, tt_failure *failure, tritune_error *error) {
  double limit = tt_limit(r->problem->settings->candidate_timeout);
  r->gave_up = r->saw_other_writer = false;
  for (bool retried = false;; retried = true) {
    TT_TRY(make_ready(r, slot, failure, error));
    if (failure->status || r->gave_up) return TRITUNE_OK;
    bool remote = is_remote(r, slot), suspect = r->worker_is_suspect;
    tritune_status status;
    TT_TRY(run_trial(r, slot, &status, error));
    /* In process a kernel cannot be stopped, only rejected afterwards, and the process may have
     * been suspended meanwhile. A library's first call may be slow. */
    bool overran =
        !status && !remote && r->memory->codes[slot].config->kernel && r->seconds[slot] > limit;
    /* The worker may have died of an earlier candidate's stray writes, or by another's hand. */
    bool died = remote && (status == TRITUNE_SYSTEM || (suspect && status == TRITUNE_CONTEXT_LOST));
    if (retried || !(overran || died))
      return attribute(r, slot, overran ? TRITUNE_TIMED_OUT : status, false, failure, error);
  }
}

tritune_status tt_runner_run_at_new_addresses(tt_runner *r, size_t slot, tt_failure *failure,
                                              tritune_error *error) {
  if (r->in_session && send_addresses(r, NULL)) return TRITUNE_OK;
  TT_TRY(make_ready(r, slot, failure, error));
  if (failure->status || !is_remote(r, slot)) return TRITUNE_OK;
  TT_TRY(tt_trial_reset(r->memory, r->memory->codes[slot].scratch_bytes, error));
  return attribute(r, slot, launch_there(r, slot, error), false, failure, error);
}

/* The worker cannot read the caller's memory, so it gets a copy to restore from. */
static tritune_status share_origins(tt_runner *r, tt_scan_job *jobs, size_t count,
                                    const size_t *extents, tritune_error *error) {
  const tt_problem *p = r->problem;
  size_t total = 0;
  for (size_t i = 0; i < count; i++) total += (extents[i] + 255) / 256 * 256;
  TT_TRY(tt_trial_alloc_on_device(r->memory, TT_SHARED_MEMORY, total, &r->pristine, error));
  char *next = r->pristine.data;
  for (size_t i = 0; i < count; next += (extents[i++] + 255) / 256 * 256) {
    TT_TRY(p->context->driver->copy(next, jobs[i].b, extents[i], r->memory->stream, error));
    jobs[i].b = next;
  }
  return TRITUNE_OK;
}

tritune_status tt_runner_begin_timing(tt_runner *r, bool in_process, tritune_error *error) {
  tt_trial_memory *m = r->memory;
  const tt_problem *p = r->problem;
  in_process |= p->context->is_partition; /* the worker has all of the device */
  tt_scan_job *jobs = TT_NEW(&m->pool, tt_scan_job, m->count);
  size_t *extents = TT_NEW(&m->pool, size_t, m->count), count = 0;
  if (!jobs || !extents) return tt_no_memory(error);
  for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++) {
    tt_trial_release(m, &a->kept);
    if (!a->ever_changed || a->poisoned || (a->marks.data && !a->marked_count)) continue;
    extents[count] = a->view.extent;
    jobs[count++] = tt_trial_restoring_scan(a);
  }
  tritune_status status = r->worker && !in_process && count
                              ? share_origins(r, jobs, count, extents, error)
                              : TRITUNE_OK;
  if (status && status != TRITUNE_NO_MEMORY) return status;
  if (r->worker_is_suspect || (r->worker && (in_process || status))) end_session(r);
  if (in_process || status) r->worker = NULL; /* they have all passed in the worker */
  r->give_up_at = 0;
  r->here.restores = jobs;
  r->here.restore_count = count;
  uint64_t l2 = TT_MAX(p->context->info.l2_bytes, p->context->cache_bytes);
  /* Not all of the room: the driver's page tables and events count against a cap too. */
  if (p->settings->l2 == TT_COLD) r->here.flush_bytes = TT_MIN(2 * l2, m->device_room / 8 * 7);
  if (p->settings->l2 == TT_COLD && r->here.flush_bytes < l2)
    tt_progress_note(m->progress,
                     "only %s of memory is left to empty the L2 cache with, so it is partly warm",
                     tt_label_bytes(r->here.flush_bytes).text);
  TT_TRY(tt_trial_reset(m, 0, error));
  if (r->in_session && send_addresses(r, NULL))
    end_session(r); /* the next session will try again */
  return TRITUNE_OK;
}

void tt_runner_end_timing(tt_runner *r) {
  r->here.restore_count = r->here.flush_bytes = 0;
}

static tritune_status time_together(tt_runner *r, const tt_sample *samples, size_t count,
                                    double *microseconds, tritune_error *error) {
  double limit = tt_limit(r->problem->settings->candidate_timeout), seconds = limit + 1;
  for (size_t i = 0; i < count; i++) {
    r->timed_launches += samples[i].repeats;
    seconds += r->seconds[samples[i].slot]
                   ? 3 * r->seconds[samples[i].slot] * (samples[i].repeats + 1)
                   : limit;
  }
  if (!r->worker) return tt_executor_time(&r->here, samples, count, microseconds, error);
  TT_TRY(ask(r, (tt_header){TT_TIME, 0, count * sizeof *samples}, samples, -1, seconds,
             microseconds, count * sizeof *microseconds, error));
  for (size_t i = 0; i < count; i++) {
    if (microseconds[i] >= 0 && microseconds[i] <= seconds * 1e6) continue;
    r->worker_is_suspect = true; /* a candidate has overwritten the worker's own memory */
    end_session(r);
    return tt_fail(error, TRITUNE_CONTEXT_LOST, "the worker gave a time of %g us", microseconds[i]);
  }
  return TRITUNE_OK;
}

tritune_status tt_runner_time(tt_runner *r, const tt_sample *samples, size_t count,
                              double *microseconds, tt_failure *failures, tritune_error *error) {
  if (!r->times_alone) {
    bool ready = true;
    for (size_t i = 0; ready && i < count; i++) {
      TT_TRY(make_ready(r, samples[i].slot, &failures[i], error));
      ready = !failures[i].status;
    }
    tritune_status status =
        ready ? time_together(r, samples, count, microseconds, error) : TRITUNE_DRIVER;
    if (!status || status == TRITUNE_CANCELLED || status == TRITUNE_NO_MEMORY ||
        (status == TRITUNE_CONTEXT_LOST && !r->worker))
      return tt_within(status, error, "while timing");
    r->times_alone = true;
    TT_TRY(tt_trial_reset(r->memory, 0, error));
  }
  for (size_t turn = 0; turn < 2 * count; turn++) { /* twice, to give the failure its chance */
    size_t i = turn / 2, slot = samples[i].slot;
    if (!failures[i].status) TT_TRY(make_ready(r, slot, &failures[i], error));
    if (failures[i].status) continue;
    tritune_status status = time_together(r, &samples[i], 1, &microseconds[i], error);
    if (!status) continue;
    TT_TRY(attribute(r, slot, status, false, &failures[i], error));
    TT_TRY(tt_trial_reset(r->memory, 0, error));
  }
  return TRITUNE_OK;
}

void tt_runner_close(tt_runner *r) {
  if (!r->problem) return;
  end_session(r);
  tt_executor_destroy(&r->here);
  tt_memory_free(r->problem->context, &r->pristine);
}
