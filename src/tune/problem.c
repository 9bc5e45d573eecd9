#include "tune/problem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tune/capture.h"

void tt_problem_note(tt_problem *p, const char *format, ...) {
  char text[2048];
  va_list list;
  va_start(list, format);
  vsnprintf(text, sizeof text, format, list);
  va_end(list);
  tt_text_scrub(text);
  for (size_t i = 0; i < p->note_count; i++)
    if (!strcmp(p->notes[i], text)) return;
  tt_log(TRITUNE_WARNING, "%s: %s", p->name, text);
  const char **notes = tt_pool_grow(&p->pool, p->notes, p->note_count, sizeof *notes);
  if (!notes) return;
  p->notes = notes;
  notes[p->note_count++] = tt_pool_format(&p->pool, "%s", text);
}

tritune_status tt_problem_tick(tt_problem *p, const char *phase, size_t done, size_t total,
                               tritune_error *error) {
  if (phase) {
    p->progress.phase = phase;
    p->progress.done = done;
    p->progress.total = total;
  }
  if (!p->on_progress || p->on_progress(p->progress_user, &p->progress)) return TRITUNE_OK;
  return tt_fail(error, TRITUNE_CANCELLED, "tuning was cancelled");
}

tritune_status tt_problem_claim(tt_problem *p, tt_claim *claim, tt_hash key, bool *nested,
                                tritune_error *error) {
  tt_claim_result result;
  while ((result = tt_claim_take(claim, key, 0.1)) == TT_BUSY)
    TT_TRY(tt_problem_tick(p, "waiting", 0, 1, error));
  *nested = result == TT_HELD_BY_THIS_THREAD;
  return TRITUNE_OK;
}

bool tt_problem_is_late(const tt_problem *p, double share) {
  return p->settings->time_budget > 0 && tt_now() - p->started > share * p->settings->time_budget;
}

bool tt_problem_has_reference(const tt_problem *p) {
  for (size_t i = 0; i < p->count; i++)
    if (p->candidates[i].found.trusted) return true;
  return p->call->reference;
}

bool tt_problem_is_trivial(const tt_problem *p) {
  return p->count == 1 && !p->call->reference && !(p->capture && p->capture->rejected_count);
}

tt_hash tt_device_key(const tt_context *context) {
  return tt_hash_of(context->identity, strlen(context->identity));
}

tt_candidate *tt_candidate_find(const tt_problem *p, tt_hash identity, size_t *cursor) {
  for (size_t i = 0; i < p->count; i++, ++*cursor)
    if (tt_hash_equal(p->candidates[*cursor % p->count].found.identity, identity))
      return &p->candidates[*cursor % p->count];
  return NULL;
}

void tt_problem_add_absent(tt_problem *p, const tt_finding *found) {
  size_t at = 0;
  while (at < p->absent_count && !tt_hash_equal(p->absent[at].identity, found->identity)) at++;
  if (at == p->absent_count) {
    tt_finding *all = tt_pool_grow(&p->pool, p->absent, at, sizeof *all);
    if (!all) return;
    p->absent = all;
    p->absent_count++;
  }
  p->absent[at] = *found;
}

void tt_reopen(tt_candidate *c) {
  tritune_outcome *outcome = &c->found.outcome;
  outcome->verdict = TRITUNE_VERDICT_NOT_REACHED;
  outcome->message = "it was not tried";
  outcome->time_us = outcome->spread_us = outcome->samples = 0;
  outcome->stored = false;
  c->found.rank = TT_NO_RANK;
  c->found.passing = true;
  c->found.limit = 0;
  c->failure = TRITUNE_OK;
}

void tt_reject(tt_candidate *c, tritune_verdict verdict, tritune_status failure, const char *format,
               ...) {
  char text[2048];
  va_list list;
  va_start(list, format);
  vsnprintf(text, sizeof text, format, list);
  va_end(list);
  tt_reopen(c);
  c->found.outcome.verdict = verdict;
  c->found.outcome.message = tt_pool_format(&c->pool, "%s", text);
  c->failure = failure;
  c->found.passing = failure == TRITUNE_NO_MEMORY || failure == TRITUNE_SYSTEM ||
                     failure == TRITUNE_UNAVAILABLE || failure == TRITUNE_INVALID ||
                     failure == TRITUNE_CANCELLED;
}

void tt_reject_unready(tt_candidate *c, tritune_status failure, const tritune_error *cause) {
  bool misfit = failure == TRITUNE_DOES_NOT_FIT;
  tt_reject(c, misfit ? TRITUNE_VERDICT_DOES_NOT_FIT : TRITUNE_VERDICT_COMPILE_FAILED, failure,
            "%s", cause->message);
  c->found.passing |= failure == TRITUNE_TIMED_OUT; /* the machine may just have been busy */
}

tt_candidate *tt_problem_leader(const tt_problem *p) {
  tt_candidate *leader = NULL;
  for (tt_candidate *c = p->candidates; c < p->candidates + p->count; c++)
    if (tt_has_passed(c) && c->found.rank < (leader ? leader->found.rank : TT_NO_RANK)) leader = c;
  return leader;
}

bool tt_is_wanted(const tt_candidate *c, const tt_candidate *leader) {
  bool untimed = c->found.rank == TT_NO_RANK;
  return tt_is_undecided(c) || (tt_has_passed(c) && (untimed || c == leader || c->found.trusted));
}

static tritune_status add_candidates(tt_problem *p, const tritune_call *from,
                                     const tritune_backend *backend, tritune_error *error) {
  size_t marked = 0;
  while (marked < from->config_count && !from->configs[marked]->is_default) marked++;
  if (!backend && marked == from->config_count) marked = 0;
  for (size_t i = 0; i < from->config_count; i++) {
    const tritune_config *config = from->configs[i];
    if (p->count == TT_MAX_CONFIGS)
      return tt_invalid(error, "there are more candidates than the limit of %d", TT_MAX_CONFIGS);
    if (!config->kernel && backend && !backend->compile && !backend->launch)
      return tt_invalid(error, "backend %s lists a config that it can neither compile nor launch",
                        backend->name);
    tt_candidate *all = tt_pool_grow(&p->pool, p->candidates, p->count, sizeof *all);
    if (!all) return tt_no_memory(error);
    p->candidates = all;
    tt_candidate *c = &all[p->count++];
    *c = (tt_candidate){.listed = config, .backend = backend, .is_default = i == marked};
    c->found.trusted = backend && backend->trusted;
    c->found.outcome = (tritune_outcome){
        *config->description ? config->description : tt_pool_format(&p->pool, "config %zu", i),
        backend ? backend->name : "call", config->tag};
    tt_reopen(c);
    size_t takes =
        config->kernel && !p->call->reference ? config->kernel->buffer_count : p->buffer_count;
    p->used_count = TT_MAX(p->used_count, TT_MIN(takes, p->buffer_count));
  }
  return TRITUNE_OK;
}

static tritune_status list_candidates(tt_problem *p, tritune_error *error) {
  const tritune_call *call = p->call;
  TT_TRY(add_candidates(p, call, NULL, error));
  for (size_t i = 0; i < call->backend_count; i++) {
    const tritune_backend *backend = &call->backends[i];
    tritune_call_spec spec = {sizeof spec, call->spec.driver};
    TT_TRY(tritune_call_create(&spec, &p->listings[i], error));
    p->listings[i]->is_listing = true;
    tritune_error cause = {"it gave no reason"};
    tritune_status status = backend->list(backend->user, p->stream, p->buffers, p->buffer_count,
                                          p->listings[i], &cause);
    if (status == TRITUNE_UNAVAILABLE)
      tt_problem_note(p, "tuning without backend %s: %s", backend->name, cause.message);
    else if (status)
      return tt_fail(error, status, "backend %s: %s", backend->name, cause.message);
    else
      TT_TRY(add_candidates(p, p->listings[i], backend, error));
  }
  if (!p->count && p->note_count)
    return tt_fail(error, TRITUNE_UNAVAILABLE, "the call has no configs when %s", p->notes[0]);
  return p->count ? TRITUNE_OK : tt_invalid(error, "the call has no configs");
}

/* Buffers that suit no candidate are the caller's mistake, and are refused before any work. */
static tritune_status check_buffers(const tt_problem *p, tritune_error *error) {
  for (size_t i = 0; i < p->count; i++) {
    const tritune_config *config = p->candidates[i].listed;
    if (!config->kernel || !tt_check_buffers(config, p->buffers, p->buffer_count, i ? NULL : error))
      return TRITUNE_OK;
  }
  return TRITUNE_INVALID;
}

tritune_status tt_problem_move(tt_problem *p, const tritune_buffer *buffers, tritune_error *error) {
  for (size_t i = 0; i < p->buffer_count; i++) {
    tritune_status status = tt_view_of(&buffers[i], &p->views[i], error);
    if (status) return tt_within(status, error, "buffer %zu", i);
  }
  p->buffers = tt_buffers_copy(buffers, p->buffer_count, &p->pool);
  return p->buffers ? TRITUNE_OK : tt_no_memory(error);
}

static tritune_status fill_in(tt_problem *p, const tritune_buffer *buffers, tritune_error *error) {
  const tt_driver *driver;
  size_t count = p->buffer_count;
  if (count && !buffers) return tt_invalid(error, "the buffers are NULL");
  if (count > 2 * (size_t)TT_MAX_PARAMS)
    return tt_invalid(error, "there are %zu buffers; the limit is %d", count, 2 * TT_MAX_PARAMS);
  TT_TRY(tt_settings_copy(p->call->settings, &p->settings, error));
  TT_TRY(tt_driver_find(p->call->spec.driver, &driver, error));
  TT_TRY(
      driver->locate(p->stream, count ? buffers[0].data : NULL, &p->context, &p->capturing, error));
  tt_compiler_init(&p->compiler, p->settings, p->context->capability);
  p->on_progress = p->settings->progress;
  p->progress_user = p->settings->progress_user;
  p->views = TT_NEW(&p->pool, tt_view, count);
  p->listings = TT_NEW(&p->pool, tritune_call *, p->call->backend_count);
  if (!p->views || !p->listings) return tt_no_memory(error);
  TT_TRY(tt_problem_move(p, buffers, error));
  tt_scope scope;
  TT_TRY(driver->enter(p->context, &scope, error));
  tritune_status status = list_candidates(p, error);
  driver->leave(&scope);
  if (status) return status;
  if (p->capture) tt_capture_attach(p->capture, p);
  TT_TRY(check_buffers(p, error));
  return tt_problem_make_key(p, error);
}

static tritune_status open_problem(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                   size_t count, tt_capture *capture, tt_problem **problem,
                                   tritune_error *error) {
  tt_problem *p = calloc(1, sizeof *p);
  if (!p) return tt_no_memory(error);
  p->call = call;
  p->stream = stream;
  p->capture = capture;
  p->name = tt_call_name(call);
  p->buffer_count = count;
  p->choice = "none";
  p->started = tt_now();
  p->progress = (tritune_progress){p->name, "waiting", 0, 1, 0, 1};
  tritune_status status = fill_in(p, buffers, error);
  if (status) return tt_problem_free(p), tt_within(status, error, "%s", tt_call_name(call));
  *problem = p;
  return TRITUNE_OK;
}

tritune_status tt_problem_open(tritune_call *call, void *stream, const tritune_buffer *buffers,
                               size_t count, tt_problem **problem, tritune_error *error) {
  return open_problem(call, stream, buffers, count, NULL, problem, error);
}

tritune_status tt_problem_open_capture(tt_capture *capture, void *stream, tt_problem **problem,
                                       tritune_error *error) {
  tritune_status status = open_problem(capture->call, stream, capture->buffers,
                                       capture->buffer_count, capture, problem, error);
  return tt_within(status, error, "%s", capture->path);
}

void tt_problem_free(tt_problem *p) {
  if (!p) return;
  tt_prepare_abandon(p);
  for (size_t i = 0; i < p->count; i++) {
    tritune_call_free(p->candidates[i].made);
    tritune_call_free(p->candidates[i].built);
    tt_text_free(&p->candidates[i].front_end_code);
    tt_pool_free(&p->candidates[i].pool);
  }
  for (size_t i = 0; p->listings && i < p->call->backend_count; i++)
    tritune_call_free(p->listings[i]);
  if (p->compiler.settings) tt_compiler_destroy(&p->compiler);
  tritune_settings_free(p->settings);
  tt_pool_free(&p->pool);
  free(p);
}
