/* The public functions of a call that need the tuner or a backend. */
#include "api/call.h"

#include <stdlib.h>

#include "api/capture.h"
#include "backends/cublaslt/backend.h"
#include "background/serve.h"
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
                             tt_context **context, bool *capturing, tritune_error *error) {
  if (!call) return tt_invalid(error, "the call is NULL");
  const tt_driver *driver = tt_table_driver(call);
  if (!driver) TT_TRY(tt_driver_find(call->spec.driver, &driver, error));
  return driver->locate(stream, pointer, context, capturing, error);
}

/* What a row is wanted for. Only a tuning needs one that is final. */
typedef enum purpose { LAUNCH, BEGIN, TUNE } purpose;

/* A graph that is being captured takes the row as it is. */
static bool serves(const tt_row *row, purpose wanted, bool capturing) {
  if (!row) return false;
  return wanted == TUNE ? tt_row_is_final(row) : !tt_row_is_outdated(row) || capturing;
}

/* Threads that meet one call with different buffers have different problems, but the first row may
 * serve them all. So they take turns by call as well. */
static tritune_status choose_in_turn(tt_question question, tt_context *context, purpose wanted,
                                     const tt_row **row, const tritune_report **report,
                                     tritune_error *error) {
  tritune_call *call = question.call;
  const void *pair[] = {call, context};
  tt_lock lock = {.level = TT_LOCK_CALL, .key = tt_hash_of(pair, sizeof pair)};
  tt_lock_result taken;
  tt_tuning *t;
  /* A row that fails its guards was checked on larger buffers, and so was its stored record. */
  const tt_row *first = tt_table_find(call, context, NULL, 0);
  question.ignores_key = first && !tt_row_fits(first, question.buffers, question.count);
  TT_TRY(tt_tuning_open(&question, &t, error));
  t->earlier = question.ignores_key ? first->report : NULL;
  t->before_choice.run = tt_capture_write;
  tritune_status status = tt_progress_lock(&t->progress, &lock, &taken, error);
  if (!status && taken == TT_HELD_BY_THIS_THREAD)
    status = tt_invalid(error, "%s is launched from within its own tuning", tt_call_name(call));
  *row = tt_table_find(call, context, question.buffers, question.count);
  if (!status && !serves(*row, wanted, t->capturing)) {
    status = wanted == BEGIN ? tt_choose(t, &(tt_choice){.replaced = *row, .may_be_interim = true},
                                         report, error)
                             : tt_serve_choose(t, *row, wanted == LAUNCH, report, error);
    *row = tt_table_find_problem(call, context, t->identity);
  }
  tt_lock_release(&lock);
  tt_tuning_free(t);
  return status;
}

static tritune_status choose(tt_question question, tt_context *context, purpose wanted,
                             const tt_row **row, const tritune_report **report,
                             tritune_error *error) {
  const tritune_report *made = NULL;
  tritune_error *own = tt_error_new();
  if (!own) return tt_no_memory(error);
  tritune_status status = choose_in_turn(question, context, wanted, row, &made, own);
  if (status) tt_error_set(error, "%s", own->message);
  if (status && report)
    *report = made;
  else
    tritune_report_free(made);
  free(own);
  return status;
}

static inline tritune_status resolve(tritune_call *call, void *stream,
                                     const tritune_buffer *buffers, size_t count, purpose wanted,
                                     const tt_row **row, const tritune_report **report,
                                     tritune_error *error) {
  tt_context *context;
  bool capturing;
  if (count && !buffers) return tt_invalid(error, "the buffers are NULL");
  TT_TRY(locate(call, stream, count ? buffers[0].data : NULL, &context, &capturing, error));
  if (!serves(*row = tt_table_find(call, context, buffers, count), wanted, capturing)) {
    tt_question question = {.call = call, .stream = stream, .buffers = buffers, .count = count};
    TT_TRY(choose(question, context, wanted, row, report, error));
  }
  if (wanted == LAUNCH && tt_row_has_news(*row) && !capturing)
    tt_serve_offer(call, *row, stream, buffers, count);
  return TRITUNE_OK;
}

tritune_status tt_call_resolve(tritune_call *call, void *stream, const tritune_buffer *buffers,
                               size_t count, const tt_row **row, tritune_error *error) {
  return resolve(call, stream, buffers, count, LAUNCH, row, NULL, error);
}

static tritune_status report_on(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                size_t count, purpose wanted, const tritune_report **report,
                                tritune_error *error) {
  const tt_row *row;
  if (report) *report = NULL;
  TT_TRY(resolve(call, stream, buffers, count, wanted, &row, report, error));
  if (report) *report = tt_report_retain(row->report);
  return TRITUNE_OK;
}

tritune_status tritune_call_tune(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                 size_t count, const tritune_report **report,
                                 tritune_error *error) {
  return report_on(call, stream, buffers, count, TUNE, report, error);
}

tritune_status tritune_call_begin(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                  size_t count, const tritune_report **report,
                                  tritune_error *error) {
  return report_on(call, stream, buffers, count, BEGIN, report, error);
}

tritune_status tritune_call_launch(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                   size_t count, tritune_error *error) {
  const tt_row *row;
  TT_TRY(resolve(call, stream, buffers, count, LAUNCH, &row, NULL, error));
  return tt_plan_launch(row->plan, stream, buffers, count, NULL, error);
}

tritune_status tritune_call_winner(tritune_call *call, void *stream, tritune_call **winner,
                                   tritune_error *error) {
  tt_context *context;
  tritune_call *copy;
  bool capturing;
  TT_TRY(locate(call, stream, NULL, &context, &capturing, error));
  const tt_row *row = tt_table_find(call, context, NULL, 0);
  if (!row || row->is_interim)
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
