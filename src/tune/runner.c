#include "tune/runner.h"

#include <stdlib.h>

#include "base/clock.h"
#include "call/envelope.h"
#include "tune/tolerance.h"

tritune_status tt_runner_open(tt_runner *r, tt_arena *arena, bool isolate, tritune_error *error) {
  tt_problem *p = arena->problem;
  *r = (tt_runner){p, arena,
                   .worker = isolate && !arena->in_place ? tt_worker_of(p->context) : NULL};
  r->here = (tt_bench){
      p->context,   p->stream,     TT_NEW(&arena->pool, tt_slot, p->count), 0, arena->buffers,
      arena->count, arena->scratch};
  r->loaded = TT_NEW(&arena->pool, bool, p->count);
  r->seconds = TT_NEW(&arena->pool, double, p->count);
  if (!r->here.slots || !r->loaded || !r->seconds || (isolate && !arena->in_place && !r->worker))
    return tt_no_memory(error);
  r->here.slot_count = p->count;
  for (size_t i = 0; i < p->count; i++)
    r->here.slots[i] = (tt_slot){p->candidates[i].config, p->candidates[i].backend};
  return TRITUNE_OK;
}

static tritune_status tick(void *user, tritune_error *error) {
  tt_runner *r = user;
  if (r->may_give_up && tt_problem_is_late(r->problem, 1))
    return tt_fail(error, TRITUNE_NOT_FOUND, "the time budget ran out");
  return tt_problem_tick(r->problem, NULL, 0, 0, error);
}

static tritune_status ask(tt_runner *r, tt_header header, const void *payload, int file,
                          double seconds, void *reply, size_t reply_size, tritune_error *error) {
  tritune_status status = tt_worker_ask(r->worker, header, payload, file,
                                        (tt_patience){seconds, tick, r}, reply, reply_size, error);
  r->in_session = r->in_session && tt_worker_is_running(r->worker);
  return status;
}

enum { PLUMBING_SECONDS = 60 };

static void end_session(tt_runner *r) {
  r->may_give_up = false;
  if (r->in_session &&
      (r->tainted || ask(r, (tt_header){TT_END}, NULL, -1, PLUMBING_SECONDS, NULL, 0, NULL)))
    tt_worker_kill(r->worker);
  r->in_session = r->tainted = false;
}

static tritune_status share(tt_runner *r, const tt_memory *memory, char **there,
                            tritune_error *error) {
  return ask(r, (tt_header){TT_MAP, 0, sizeof *memory}, memory, memory->file, PLUMBING_SECONDS,
             there, sizeof *there, error);
}

static char *translate(const void *address, const tt_memory *memory, char *there) {
  return address ? (char *)((uintptr_t)there + ((uintptr_t)address - (uintptr_t)memory->data))
                 : NULL;
}

static tritune_status set_stage(tt_runner *r, tritune_error *error) {
  const tt_memory *trial = &r->arena->trial;
  const tt_bench *here = &r->here;
  char *pristine_there = NULL;
  if (!r->in_session) TT_TRY(share(r, trial, &r->trial_there, error));
  char *trial_there = r->trial_there;
  if (r->pristine.data) TT_TRY(share(r, &r->pristine, &pristine_there, error));
  tt_text message = {0};
  tt_stage stage = {here->buffer_count, here->restore_count, here->flush_bytes,
                    translate(here->scratch, trial, trial_there)};
  tt_text_add_bytes(&message, &stage, sizeof stage);
  for (size_t i = 0; i < here->buffer_count; i++)
    tt_text_add_bytes(&message, &(char *){translate(here->buffers[i].data, trial, trial_there)},
                      sizeof(char *));
  for (size_t i = 0; i < here->restore_count; i++) {
    tt_scan_job job = here->restores[i];
    job.a = translate(job.a, trial, trial_there);
    job.b = translate(job.b, &r->pristine, pristine_there);
    tt_text_add_bytes(&message, &job, sizeof job);
  }
  tritune_status status = message.failed ? tt_no_memory(error)
                                         : ask(r, (tt_header){TT_STAGE, 0, message.length},
                                               message.data, -1, PLUMBING_SECONDS, NULL, 0, error);
  tt_text_free(&message);
  return status;
}

/* Leaves the runner in a session, or else with no worker. */
static tritune_status begin_session(tt_runner *r, tritune_error *error) {
  if (!r->worker || r->in_session) return TRITUNE_OK;
  tritune_error cause;
  tritune_status status = TRITUNE_OK;
  memset(r->loaded, 0, r->problem->count);
  r->tainted = false;
  /* Twice, since a worker that has been idle may be on its way out. */
  for (int attempt = 0; attempt < 2; attempt++) {
    status = tt_worker_wake(r->worker, r->problem->settings, true, &cause);
    if (!status) status = set_stage(r, &cause);
    if (!status) return r->in_session = true, TRITUNE_OK;
    tt_worker_kill(r->worker);
    if (status == TRITUNE_CANCELLED || status == TRITUNE_NOT_FOUND)
      return tt_fail(error, status, "%s", cause.message);
    if (status != TRITUNE_CONTEXT_LOST && status != TRITUNE_SYSTEM) break;
  }
  tt_problem_note(
      r->problem,
      "tuning in process, where a candidate that faults or hangs takes the process with it: "
      "the worker cannot run: %s",
      cause.message);
  r->worker = NULL;
  return TRITUNE_OK;
}

static bool is_remote(const tt_runner *r, const tt_candidate *c) {
  return r->worker && c->config->kernel;
}

static tritune_status load(tt_runner *r, const tt_candidate *c, tritune_error *error) {
  uint32_t slot = (uint32_t)(c - r->problem->candidates);
  if (!is_remote(r, c)) return tt_bench_load(&r->here, &r->here.slots[slot], error);
  if (r->loaded[slot]) return TRITUNE_OK;
  void *bytes;
  size_t size;
  TT_TRY(tt_config_save(c->config, &bytes, &size, error));
  /* Loading PTX compiles it. */
  tritune_status status = ask(r, (tt_header){TT_LOAD, slot, size}, bytes, -1,
                              tt_limit(r->problem->settings->compile_timeout), NULL, 0, error);
  free(bytes);
  r->loaded[slot] = !status;
  return status;
}

/* Rejects the candidate for a failure that is its own. Returns those that end the tuning. */
static tritune_status blame(tt_runner *r, tt_candidate *c, tritune_status status, bool loading,
                            const tritune_error *cause, tritune_error *error) {
  tt_problem *p = r->problem;
  if (!status || status == TRITUNE_NOT_FOUND) return TRITUNE_OK;
  if (status == TRITUNE_CANCELLED) return tt_fail(error, status, "%s", cause->message);
  if (loading && status == TRITUNE_CONTEXT_LOST && !is_remote(r, c))
    return tt_fail(error, status, "%s", cause->message);
  if (loading || status == TRITUNE_DOES_NOT_FIT) {
    tt_reject_unready(c, status, cause);
  } else if (status == TRITUNE_TIMED_OUT) {
    double limit = p->settings->candidate_timeout;
    tt_reject(c, TRITUNE_VERDICT_TIMED_OUT, status,
              "a launch ran past the candidate_timeout of %g s", limit);
    c->found.limit = limit;
  } else {
    tt_reject(c, TRITUNE_VERDICT_EXECUTION_FAILED, status, "%s%s",
              status == TRITUNE_CONTEXT_LOST ? "it faulted: " : "", cause->message);
  }
  r->arena->spoiled = true;
  if (status != TRITUNE_CONTEXT_LOST || is_remote(r, c)) return tt_checkpoint(p), TRITUNE_OK;
  tt_remember(p); /* so that the next process does not run it */
  return tt_fail(error, status, "config \"%s\" faulted in this process, whose context is lost: %s",
                 c->found.outcome.description, cause->message);
}

/* Gets the candidate loaded where it is to run. `ready` is false if it cannot be. */
static tritune_status make_ready(tt_runner *r, tt_candidate *c, bool *ready, tritune_error *error) {
  tritune_error cause;
  *ready = false;
  tritune_status status = c->config->kernel ? begin_session(r, &cause) : TRITUNE_OK;
  if (!status && c->faulted_before && !is_remote(r, c) && c->config->kernel) {
    tt_reject(c, TRITUNE_VERDICT_EXECUTION_FAILED, TRITUNE_CONTEXT_LOST,
              "it faulted in an earlier tuning, and is not run again without the worker");
    return TRITUNE_OK;
  }
  if (!status) status = load(r, c, &cause);
  *ready = !status;
  return blame(r, c, status, true, &cause, error);
}

tritune_status tt_runner_run(tt_runner *r, tt_candidate *c, bool *ran, tritune_error *error) {
  uint32_t slot = (uint32_t)(c - r->problem->candidates);
  double limit = tt_limit(r->problem->settings->candidate_timeout);
  for (bool retried = false;; retried = true) {
    TT_TRY(make_ready(r, c, ran, error));
    if (!*ran) return TRITUNE_OK;
    TT_TRY(tt_arena_reset(r->arena, c->found.outcome.scratch_bytes, error));
    tritune_error cause;
    bool remote = is_remote(r, c), tainted = r->tainted;
    double start = tt_now();
    tritune_status status =
        remote ? ask(r, (tt_header){TT_RUN, slot}, NULL, -1, limit, NULL, 0, &cause)
               : tt_bench_run(&r->here, &r->here.slots[slot], &cause);
    r->seconds[slot] = tt_now() - start;
    /* In process a kernel cannot be stopped, only judged afterwards. A library's first call may be
     * slow. */
    if (!status && !remote && c->config->kernel && r->seconds[slot] > limit)
      status = TRITUNE_TIMED_OUT;
    *ran = !status;
    /* The worker may have died of an earlier candidate's stray writes, or by another's hand. */
    bool in_doubt = status == TRITUNE_SYSTEM || (tainted && status == TRITUNE_CONTEXT_LOST);
    if (!remote || !in_doubt || retried) return blame(r, c, status, false, &cause, error);
  }
}

/* The worker cannot read the caller's memory, so it gets a copy to restore from. */
static tritune_status share_origins(tt_runner *r, tt_scan_job *jobs, size_t count,
                                    const size_t *extents, tritune_error *error) {
  const tt_problem *p = r->problem;
  size_t total = 0;
  for (size_t i = 0; i < count; i++) total += (extents[i] + 255) / 256 * 256;
  TT_TRY(tt_arena_alloc_on_device(r->arena, TT_SHARED_MEMORY, total, &r->pristine, error));
  char *next = r->pristine.data;
  for (size_t i = 0; i < count; next += (extents[i++] + 255) / 256 * 256) {
    TT_TRY(p->context->driver->copy(next, jobs[i].b, extents[i], p->stream, error));
    jobs[i].b = next;
  }
  return TRITUNE_OK;
}

tritune_status tt_runner_begin_timing(tt_runner *r, bool in_process, tritune_error *error) {
  tt_arena *arena = r->arena;
  tt_problem *p = r->problem;
  tt_scan_job *jobs = TT_NEW(&arena->pool, tt_scan_job, arena->count);
  size_t *extents = TT_NEW(&arena->pool, size_t, arena->count), count = 0;
  if (!jobs || !extents) return tt_no_memory(error);
  for (tt_argument *a = arena->arguments; a < arena->arguments + arena->count; a++) {
    tt_arena_release(arena, &a->kept);
    if (!a->ever_changed || a->poisoned) continue;
    extents[count] = a->view.extent;
    jobs[count++] = tt_scan_of(TT_SCAN_COPY, &a->view, a->work, a->origin);
  }
  tritune_status status = r->worker && !in_process && count
                              ? share_origins(r, jobs, count, extents, error)
                              : TRITUNE_OK;
  if (status && status != TRITUNE_NO_MEMORY) return status;
  if (r->tainted || (r->worker && (in_process || status))) end_session(r);
  if (in_process || status) r->worker = NULL; /* they have all passed in the worker */
  r->may_give_up = false;
  r->here.restores = jobs;
  r->here.restore_count = count;
  uint64_t l2 = TT_MAX(p->context->info.l2_bytes, p->context->cache_bytes);
  /* Not all of the room: the driver's page tables and events count against a cap too. */
  if (p->settings->l2 == TT_COLD) r->here.flush_bytes = TT_MIN(2 * l2, arena->device_room / 8 * 7);
  if (p->settings->l2 == TT_COLD && r->here.flush_bytes < l2)
    tt_problem_note(p, "only %s of memory is left to empty the L2 cache with, so it is partly warm",
                    tt_label_bytes(r->here.flush_bytes).text);
  TT_TRY(tt_arena_reset(arena, 0, error));
  if (r->in_session && set_stage(r, NULL)) end_session(r); /* the next session will try again */
  return TRITUNE_OK;
}

static tritune_status time_together(tt_runner *r, const tt_shot *shots, size_t count,
                                    double *microseconds, tritune_error *error) {
  double limit = tt_limit(r->problem->settings->candidate_timeout), seconds = limit + 1;
  for (size_t i = 0; i < count; i++) {
    r->problem->timed_launches += shots[i].repeats;
    seconds +=
        r->seconds[shots[i].slot] ? 3 * r->seconds[shots[i].slot] * (shots[i].repeats + 1) : limit;
  }
  if (!r->worker) return tt_bench_time(&r->here, shots, count, microseconds, error);
  TT_TRY(ask(r, (tt_header){TT_TIME, 0, count * sizeof *shots}, shots, -1, seconds, microseconds,
             count * sizeof *microseconds, error));
  for (size_t i = 0; i < count; i++) {
    if (microseconds[i] >= 0 && microseconds[i] <= seconds * 1e6) continue;
    r->tainted = true; /* a candidate has overwritten the worker's own memory */
    end_session(r);
    return tt_fail(error, TRITUNE_CONTEXT_LOST, "the worker gave a time of %g us", microseconds[i]);
  }
  return TRITUNE_OK;
}

tritune_status tt_runner_time(tt_runner *r, const tt_shot *shots, size_t count,
                              double *microseconds, tritune_error *error) {
  tt_candidate *candidates = r->problem->candidates;
  tritune_error cause;
  bool ready = true;
  if (!r->solo) {
    for (size_t i = 0; ready && i < count; i++)
      TT_TRY(make_ready(r, &candidates[shots[i].slot], &ready, error));
    tritune_status status =
        ready ? time_together(r, shots, count, microseconds, &cause) : TRITUNE_DRIVER;
    if (!status) return TRITUNE_OK;
    if (status == TRITUNE_CANCELLED || status == TRITUNE_NO_MEMORY ||
        (status == TRITUNE_CONTEXT_LOST && !r->worker))
      return tt_fail(error, status, "while timing: %s", cause.message);
    r->solo = true;
    TT_TRY(tt_arena_reset(r->arena, 0, error));
  }
  for (size_t i = 0; i < 2 * count; i++) { /* twice, to give the failure its chance */
    tt_candidate *c = &candidates[shots[i / 2].slot];
    if (!tt_has_passed(c)) continue;
    TT_TRY(make_ready(r, c, &ready, error));
    if (!ready) continue;
    tritune_status status = time_together(r, &shots[i / 2], 1, &microseconds[i / 2], &cause);
    if (!status) continue;
    TT_TRY(blame(r, c, status, false, &cause, error));
    TT_TRY(tt_arena_reset(r->arena, 0, error));
  }
  return TRITUNE_OK;
}

void tt_runner_close(tt_runner *r) {
  if (!r->problem) return;
  end_session(r);
  tt_bench_destroy(&r->here);
  tt_memory_free(r->problem->context, &r->pristine);
}
