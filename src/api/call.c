/* The public functions of a call that need the tuner or a backend. */
#include "api/call.h"

#include <stdlib.h>

#include "api/capture.h"
#include "backends/cublaslt/backend.h"
#include "tuning/choose.h"
#include "tuning/report.h"

/* Hands a new call over, as that matmul if the formula is not NULL, or else frees it. */
static tritune_status with_matmul(tritune_call *made, const char *formula, tritune_call **call,
                                  tritune_error *error) {
  tritune_status status = formula ? tritune_call_add_matmul(made, formula, error) : TRITUNE_OK;
  if (status)
    tritune_call_free(made);
  else
    *call = made;
  return status;
}

tritune_status tritune_call_load(const void *bytes, size_t size, tritune_call **call,
                                 tritune_error *error) {
  tritune_call *made;
  const char *formula;
  TT_TRY(tt_call_load(bytes, size, &made, &formula, error));
  tritune_status status = with_matmul(made, formula, call, error);
  return tt_within(status, error, "cannot load the call");
}

tritune_status tt_call_empty_copy(const tritune_call *call, tritune_call **copy,
                                  tritune_error *error) {
  tritune_call *made;
  TT_TRY(tt_call_like(call, false, &made, error));
  return with_matmul(made, call->matmul, copy, error);
}

void tritune_call_set_reference(tritune_call *call, tritune_reference_fn reference, void *user) {
  if (!call || (call->reference == reference && call->reference_user == user)) return;
  call->reference = reference;
  call->reference_user = user;
  tt_table_clear(call);
}

static tritune_status locate(tritune_call *call, void *stream, const void *pointer,
                             tt_context **context, tritune_error *error) {
  bool capturing;
  if (!call) return tt_invalid(error, "the call is NULL");
  const tt_driver *driver = tt_table_driver(call);
  if (!driver) TT_TRY(tt_driver_find(call->spec.driver, &driver, error));
  return driver->locate(stream, pointer, context, &capturing, error);
}

/* Threads that meet one call with different buffers have different problems, but the first row may
 * serve them all. So they take turns by call as well. */
static tritune_status choose_in_turn(tt_question question, tt_context *context, const tt_row **row,
                                     const tritune_report **report, tritune_error *error) {
  tritune_call *call = question.call;
  const void *pair[] = {call, context};
  tt_lock lock = {.level = TT_LOCK_CALL, .key = tt_hash_of(pair, sizeof pair)};
  tt_lock_result taken;
  tt_tuning *t;
  /* A row that fails its guards was checked on larger buffers, and so was its stored record. */
  const tt_row *first = tt_table_find(call, context, NULL, 0);
  question.ignores_key = first;
  TT_TRY(tt_tuning_open(&question, &t, error));
  t->earlier = first ? first->report : NULL;
  t->before_choice.run = tt_capture_write;
  tritune_status status = tt_progress_lock(&t->progress, &lock, &taken, error);
  if (!status && taken == TT_HELD_BY_THIS_THREAD)
    status = tt_invalid(error, "%s is launched from within its own tuning", tt_call_name(call));
  if (!status && !(*row = tt_table_find(call, context, question.buffers, question.count))) {
    status = tt_choose(t, NULL, report, error);
    *row = tt_table_find_problem(call, context, t->identity);
  }
  tt_lock_release(&lock);
  tt_tuning_free(t);
  return status;
}

static tritune_status choose(tt_question question, tt_context *context, const tt_row **row,
                             const tritune_report **report, tritune_error *error) {
  const tritune_report *made = NULL;
  tritune_error *own = tt_error_new();
  if (!own) return tt_no_memory(error);
  tritune_status status = choose_in_turn(question, context, row, &made, own);
  if (status) tt_error_set(error, "%s", own->message);
  if (status && report)
    *report = made;
  else
    tritune_report_free(made);
  free(own);
  return status;
}

tritune_status tt_call_resolve(tritune_call *call, void *stream, const tritune_buffer *buffers,
                               size_t count, const tt_row **row, const tritune_report **report,
                               tritune_error *error) {
  tt_context *context;
  if (count && !buffers) return tt_invalid(error, "the buffers are NULL");
  TT_TRY(locate(call, stream, count ? buffers[0].data : NULL, &context, error));
  if ((*row = tt_table_find(call, context, buffers, count))) return TRITUNE_OK;
  tt_question question = {.call = call, .stream = stream, .buffers = buffers, .count = count};
  return choose(question, context, row, report, error);
}

tritune_status tritune_call_tune(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                 size_t count, const tritune_report **report,
                                 tritune_error *error) {
  const tt_row *row;
  if (report) *report = NULL;
  TT_TRY(tt_call_resolve(call, stream, buffers, count, &row, report, error));
  if (report) *report = tt_report_retain(row->report);
  return TRITUNE_OK;
}

tritune_status tritune_call_launch(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                   size_t count, tritune_error *error) {
  const tt_row *row;
  TT_TRY(tt_call_resolve(call, stream, buffers, count, &row, NULL, error));
  return tt_plan_launch(row->plan, stream, buffers, count, NULL, error);
}

tritune_status tritune_call_winner(tritune_call *call, void *stream, tritune_call **winner,
                                   tritune_error *error) {
  tt_context *context;
  tritune_call *copy;
  TT_TRY(locate(call, stream, NULL, &context, error));
  const tt_row *row = tt_table_find(call, context, NULL, 0);
  if (!row)
    return tt_fail(error, TRITUNE_NOT_TUNED, "%s has not been tuned in this stream's context",
                   tt_call_name(call));
  const tt_plan *plan = row->plan;
  if (!plan->launcher && !tt_call_saves_backend(call, plan->backend))
    return tt_fail(error, TRITUNE_UNAVAILABLE,
                   "the winner of %s has no kernel: backend %s launches it", tt_call_name(call),
                   plan->backend->name);
  TT_TRY(tt_call_like(plan->holder, true, &copy, error));
  tritune_status status = plan->launcher ? tritune_call_add(copy, plan->config, error)
                                         : tt_matmul_pin(plan->backend, plan->config, copy, error);
  if (status)
    tritune_call_free(copy);
  else
    *winner = copy;
  return status;
}
