/* The public ways into a choice. */
#include "cublas/backend.h"
#include "tune/problem.h"

static tritune_status find_choice(tritune_call *call, void *stream, const void *pointer,
                                  tt_context **context, const tt_choice **choice,
                                  tritune_error *error) {
  const tt_driver *driver;
  bool capturing;
  if (!call) return tt_invalid(error, "the call is NULL");
  const tt_attachment *earlier = atomic_load_explicit(&call->choices, memory_order_acquire);
  if (earlier)
    driver = earlier->context->driver;
  else
    TT_TRY(tt_driver_find(call->spec.driver, &driver, error));
  TT_TRY(driver->locate(stream, pointer, context, &capturing, error));
  *choice = (tt_choice *)tt_attachment_find(&call->choices, *context);
  return TRITUNE_OK;
}

/* Threads that meet one call with different buffers have different problems, but the call has one
 * winner in a context. So they take turns by call as well. */
static tritune_status choose_in_turn(tt_problem *p, const tritune_report **report,
                                     tritune_error *error) {
  const void *pair[] = {p->call, p->context};
  tt_claim claim = {0};
  bool nested;
  TT_TRY(tt_problem_claim(p, &claim, tt_hash_of(pair, sizeof pair), &nested, error));
  if (nested) return tt_invalid(error, "%s is launched from within its own tuning", p->name);
  tritune_status status = TRITUNE_OK;
  if (!tt_attachment_find(&p->call->choices, p->context))
    status = tt_choose(p, NULL, report, error);
  tt_claim_drop(&claim);
  return status;
}

/* `report` is set only where choosing fails. */
static tritune_status resolve(tritune_call *call, void *stream, const tritune_buffer *buffers,
                              size_t count, const tt_choice **choice, const tritune_report **report,
                              tritune_error *error) {
  tt_context *context;
  if (count && !buffers) return tt_invalid(error, "the buffers are NULL");
  TT_TRY(find_choice(call, stream, count ? buffers[0].data : NULL, &context, choice, error));
  if (*choice) return TRITUNE_OK;
  tt_problem *p;
  const tritune_report *made = NULL;
  TT_TRY(tt_problem_open(call, stream, buffers, count, &p, error));
  tritune_status status = choose_in_turn(p, &made, error);
  *choice = (tt_choice *)tt_attachment_find(&call->choices, p->context);
  tt_problem_free(p);
  if (status && report)
    *report = made;
  else
    tritune_report_free(made);
  return status;
}

tritune_status tritune_call_tune(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                 size_t count, const tritune_report **report,
                                 tritune_error *error) {
  const tt_choice *choice;
  if (report) *report = NULL;
  TT_TRY(resolve(call, stream, buffers, count, &choice, report, error));
  if (report) *report = tt_report_retain(choice->report);
  return TRITUNE_OK;
}

static tritune_status launch_by_backend(const tt_choice *choice, void *stream,
                                        const tritune_buffer *buffers, size_t count, void *given,
                                        tritune_error *error) {
  tt_context *context = choice->attachment.context;
  const tritune_backend *backend = choice->backend;
  uint64_t size = given ? 0 : choice->config->scratch_bytes;
  void *scratch = NULL;
  tritune_error cause;
  tt_scope scope;
  TT_TRY(context->driver->enter(context, &scope, error));
  *cause.message = 0;
  tritune_status status =
      size ? context->driver->scratch_alloc(context, size, stream, &scratch, &cause) : TRITUNE_OK;
  if (!status)
    status = backend->launch(backend->user, choice->config, stream, buffers, count,
                             given ? given : scratch, &cause);
  if (scratch) context->driver->scratch_free(scratch, stream);
  context->driver->leave(&scope);
  return status ? tt_fail(error, status, "backend %s: %s", backend->name, cause.message)
                : TRITUNE_OK;
}

tritune_status tt_choice_launch(const tt_choice *choice, void *stream,
                                const tritune_buffer *buffers, size_t count, void *scratch,
                                tritune_error *error) {
  if (!choice->launcher) return launch_by_backend(choice, stream, buffers, count, scratch, error);
  return tt_launch_config(choice->launcher, choice->config, stream, buffers, count, scratch, error);
}

tritune_status tritune_call_launch(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                   size_t count, tritune_error *error) {
  const tt_choice *choice;
  TT_TRY(resolve(call, stream, buffers, count, &choice, NULL, error));
  return tt_choice_launch(choice, stream, buffers, count, NULL, error);
}

tritune_status tritune_call_winner(tritune_call *call, void *stream, tritune_call **winner,
                                   tritune_error *error) {
  tt_context *context;
  const tt_choice *choice;
  tritune_call *copy;
  TT_TRY(find_choice(call, stream, NULL, &context, &choice, error));
  if (!choice)
    return tt_fail(error, TRITUNE_NOT_TUNED, "%s has not been tuned in this stream's context",
                   tt_call_name(call));
  if (!choice->launcher && !tt_call_saves_backend(call, choice->backend))
    return tt_fail(error, TRITUNE_UNAVAILABLE,
                   "the winner of %s has no kernel: backend %s launches it", tt_call_name(call),
                   choice->backend->name);
  TT_TRY(tt_call_like(choice->holder, true, &copy, error));
  tritune_status status = choice->launcher
                              ? tritune_call_add(copy, choice->config, error)
                              : tt_matmul_pin(choice->backend, choice->config, copy, error);
  if (status) return tritune_call_free(copy), status;
  *winner = copy;
  return TRITUNE_OK;
}
