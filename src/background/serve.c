#include "background/serve.h"

#include <stdlib.h>

#include "background/queue.h"
#include "background/shapes.h"
#include "tuning/interim.h"

tritune_status tt_serve_choose(tt_tuning *t, const tt_row *replaced, bool is_launch,
                               const tritune_report **report, tritune_error *error) {
  const tt_problem *p = t->problem;
  bool may_defer = p->settings->background && !tt_tuning_needs_foreground(t);
  if (p->needs_no_check || !(may_defer || !tt_hash_equal(p->family, (tt_hash){0})))
    return tt_choose(t, &(tt_choice){.replaced = replaced}, report, error);
  tt_shape *shape = tt_shape_of(t);
  if (!shape) return tt_no_memory(error);
  tt_choice choice = tt_shape_advise(shape, &t->pool);
  choice.replaced = replaced;
  choice.may_be_interim &= may_defer && is_launch;
  if (!may_defer) choice.news = NULL;
  if (t->exchange.with.put) choice.shared = NULL;
  tritune_status status = tt_choose(t, &choice, report, error);
  if (!status) tt_shape_note_choice(shape, *report, t->evaluator.evidence.needs_in_place);
  tt_news_release(tt_shape_news(shape));
  return status;
}

/* A job has a copy of the call, so that the caller may configure or free its own. */
typedef struct copied_call {
  tt_shape *shape;
  tritune_call *call;
} copied_call;

static tritune_status give_copy(void *user, void *stream, const tritune_buffer *copies,
                                size_t count, tritune_call **call, tritune_error *error) {
  (void)stream, (void)copies, (void)count, (void)error;
  *call = ((copied_call *)user)->call;
  return TRITUNE_OK;
}

static void finish(void *user, tritune_status status, const tritune_report *report,
                   const char *failure) {
  copied_call *copy = user;
  tt_shape_end_job(copy->shape, status, report, failure);
  tritune_call_free(copy->call);
  free(copy);
}

static void cancel_jobs(tritune_call *call) {
  tt_queue_cancel(call);
}

/* The backends stay the original's, which therefore ends the job when it is freed. */
static tritune_status copy_call(tritune_call *call, copied_call *copy, tritune_error *error) {
  TT_TRY(tt_call_like(call, false, &copy->call, error));
  tritune_call *made = copy->call;
  if (!tt_shape_is_keyed(copy->shape)) made->spec.key = NULL;
  for (size_t i = 0; i < call->config_count; i++)
    TT_TRY(tritune_call_add(made, call->configs[i], error));
  if (!call->backend_count) return TRITUNE_OK;
  made->backends =
      tt_pool_copy(&made->pool, call->backends, call->backend_count * sizeof *call->backends);
  if (!made->backends) return tt_no_memory(error);
  for (; made->backend_count < call->backend_count; made->backend_count++)
    made->backends[made->backend_count].release = NULL;
  made->config_space = call->config_space;
  call->before_free = cancel_jobs;
  return TRITUNE_OK;
}

static tritune_status start_job(tritune_call *call, copied_call *copy, void *stream,
                                const tritune_buffer *buffers, size_t count, tritune_error *error) {
  tritune_later later = {sizeof later, call->spec.driver, call->settings, copy, give_copy, finish};
  TT_TRY(copy_call(call, copy, error));
  return tt_queue_add(&later, call->backend_count ? call : NULL, stream, buffers, count, error);
}

void tt_serve_offer(tritune_call *call, const tt_row *row, void *stream,
                    const tritune_buffer *buffers, size_t count) {
  tt_shape *shape = tt_shape_of_news(row->news);
  if (!shape || !tt_shape_claim_job(shape)) return;
  copied_call *copy = calloc(1, sizeof *copy);
  tritune_error *error = copy ? tt_error_new() : NULL;
  if (error) {
    copy->shape = shape;
    tritune_status status = start_job(call, copy, stream, buffers, count, error);
    if (status) finish(copy, status, NULL, error->message);
  } else {
    free(copy);
    tt_shape_end_job(shape, TRITUNE_NO_MEMORY, NULL, NULL);
  }
  free(error);
}
