/* Launching at a site, which XLA may be capturing into a command buffer. */
#include "xla/site.h"

#include <stdlib.h>

#include "api/call.h"
#include "driver/scan_jobs.h"

/* Buffers of the same shapes that alias alike: small floats, and zeros for anything that could be
 * an index. */
static tritune_status make_up(tt_context *context, void *stream, tritune_buffer *buffers,
                              size_t count, tt_memory *memories, tritune_error *error) {
  void *real[count + 1];
  if (context->driver->warm_up) TT_TRY(context->driver->warm_up(context, error));
  for (size_t i = 0; i < count; i++) {
    tt_view view;
    TT_TRY(tt_view_of(&buffers[i], &view, error));
    if (!view.sized) return tt_fail(error, TRITUNE_NOT_TUNED, "buffer %zu has no size", i);
    size_t twin = 0;
    real[i] = buffers[i].data;
    while (real[twin] != real[i]) twin++;
    if (twin < i && memories[twin].size >= view.extent) {
      buffers[i].data = buffers[twin].data;
      continue;
    }
    TT_TRY(tt_memory_alloc(context, TT_DEVICE_MEMORY, view.extent, &memories[i], error));
    buffers[i].data = memories[i].data;
    tt_scan_job job = tt_scan_of(tt_type_is_float(view.type) ? TT_SCAN_PATTERN : TT_SCAN_FILL,
                                 &view, memories[i].data, NULL);
    TT_TRY(tt_scan_queue(context, &job, stream, error));
  }
  return TRITUNE_OK;
}

/* The real buffers hold nothing yet, and the captured stream cannot run anything. */
static tritune_status tune_on_made_up_data(tritune_call *call, tt_context *context,
                                           const tritune_buffer *buffers, size_t count,
                                           tritune_error *error) {
  const tt_driver *driver = context->driver;
  tt_scope scope;
  TT_TRY(driver->enter(context, &scope, error));
  tt_pool pool = {0};
  tritune_buffer *made_up = tt_buffers_copy(buffers, count, &pool);
  tt_memory *memories = TT_NEW(&pool, tt_memory, count);
  void *stream = NULL;
  tritune_status status =
      made_up && memories ? driver->stream_create(&stream, error) : tt_no_memory(error);
  if (!status) status = make_up(context, stream, made_up, count, memories, error);
  if (!status) status = tritune_call_tune(call, stream, made_up, count, NULL, error);
  if (stream) {
    driver->wait(stream, NULL);
    driver->stream_destroy(stream);
  }
  for (size_t i = 0; memories && i < count; i++) tt_memory_free(context, &memories[i]);
  tt_pool_free(&pool);
  driver->leave(&scope);
  return status;
}

/* XLA can first reach a call while it captures, in a branch that is first taken late. */
static tritune_status choose_under_capture(tt_shared_call *shared, tt_context *context,
                                           void *stream, const tritune_buffer *buffers,
                                           size_t count, const tt_row **row, tritune_error *error) {
  tritune_call *call = shared->call;
  tritune_status status = tt_call_resolve(call, stream, buffers, count, row, error);
  if (status == TRITUNE_NOT_TUNED && !call->settings->require_stored) {
    TT_TRY(tt_shared_provisional(shared, &call, error));
    bool is_new = !tt_table_find(call, context, buffers, count);
    status = is_new ? tune_on_made_up_data(call, context, buffers, count, error) : TRITUNE_OK;
    if (status)
      return tt_within(status, error,
                       "%s is first reached under graph capture, and made-up data did not "
                       "serve to tune it; run it once outside a capture",
                       tt_call_name(call));
    if (is_new)
      tt_log(TRITUNE_WARNING,
             "%s is first reached under graph capture, so it was checked and timed on "
             "made-up data; the result is not stored",
             tt_call_name(call));
    *row = tt_table_find(call, context, buffers, count);
  }
  return status;
}

typedef struct site_scratch {
  tt_attachment attachment;
  tt_memory memory;
} site_scratch;

static void destroy_scratch(tt_attachment *attachment) {
  tt_context *context = attachment->context;
  tt_scope scope;
  if (!context->driver->enter(context, &scope, NULL)) {
    tt_memory_free(context, &((site_scratch *)attachment)->memory);
    context->driver->leave(&scope);
  }
  free(attachment);
}

/* XLA nests what it captures as a child graph, which may not allocate. So a site keeps scratch for
 * its captured launches. If a later winner needs more, the old scratch stays for the old graphs. */
static tritune_status find_scratch(const tt_plan *plan, tt_attachments *scratches, void **scratch,
                                   tritune_error *error) {
  const tritune_config *config = plan->config;
  tt_context *context = plan->context;
  uint64_t size = config->scratch_bytes;
  if (config->kernel) TT_TRY(tt_scratch_size(config->kernel, config->grid, &size, error));
  if (!size) return TRITUNE_OK;
  site_scratch *found = (site_scratch *)tt_attachment_find(scratches, context);
  if (!found || found->memory.size < size) {
    tt_scope scope;
    TT_TRY(context->driver->enter(context, &scope, error));
    found = calloc(1, sizeof *found);
    tritune_status status =
        found ? tt_memory_alloc(context, TT_DEVICE_MEMORY, size, &found->memory, error)
              : tt_no_memory(error);
    context->driver->leave(&scope);
    if (status) return free(found), status;
    found->attachment = (tt_attachment){NULL, context, destroy_scratch};
    while (!atomic_compare_exchange_weak(scratches, &found->attachment.next, &found->attachment))
      continue;
  }
  *scratch = found->memory.data;
  return TRITUNE_OK;
}

/* A result that was stored with the reference serves without its function. Failing that, the call
 * without the reference takes the place of `shared`. */
static tritune_status do_without_reference(tt_shared_call **shared, tt_context *context,
                                           void *stream, const tritune_buffer *buffers,
                                           size_t count, const tt_row **row, tritune_error *error) {
  tt_shared_call *unreferenced = (*shared)->unreferenced;
  if (!(*row = tt_table_find(unreferenced->call, context, buffers, count))) {
    tritune_call *call = (*shared)->call;
    tritune_status status = tt_call_resolve(call, stream, buffers, count, row, error);
    if (status != TRITUNE_NOT_TUNED) return status;
    tt_log(TRITUNE_WARNING,
           "%s has a reference that this process lacks, and no result that was stored with it, so "
           "it goes on without one. To use the reference, tune the program where it is defined, "
           "and bring that store here",
           tt_call_name(call));
    *row = NULL;
  }
  *shared = unreferenced;
  return TRITUNE_OK;
}

tritune_status tt_site_launch(tt_shared_call *shared, tt_attachments *scratches, void *stream,
                              const tritune_buffer *buffers, size_t count, tritune_error *error) {
  const tt_driver *driver;
  tt_context *context;
  bool capturing;
  TT_TRY(tt_driver_find(shared->call->spec.driver, &driver, error));
  TT_TRY(driver->locate(stream, count ? buffers[0].data : NULL, &context, &capturing, error));
  const tt_row *row = tt_table_find(shared->call, context, buffers, count);
  if (!row && shared->unreferenced)
    TT_TRY(do_without_reference(&shared, context, stream, buffers, count, &row, error));
  if ((!row || tt_row_has_news(row)) && !capturing)
    return tritune_call_launch(shared->call, stream, buffers, count, error);
  if (!row) TT_TRY(choose_under_capture(shared, context, stream, buffers, count, &row, error));
  void *scratch = NULL;
  if (capturing && scratches) TT_TRY(find_scratch(row->plan, scratches, &scratch, error));
  return tt_plan_launch(row->plan, stream, buffers, count, scratch, error);
}
