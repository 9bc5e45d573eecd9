#include "worker/executor.h"

#include "base/clock.h"

/* A stream's queue holds about a thousand commands; past that, queuing waits for the gate. */
enum { COMMANDS_BEHIND_GATE = 400 };

tritune_status tt_executor_load(tt_executor *executor, tt_slot *slot, tritune_error *error) {
  const tritune_kernel *kernel = slot->config->kernel;
  if (!kernel || slot->launcher) return TRITUNE_OK;
  return tt_launcher_create(kernel, kernel, executor->context, &slot->launcher, error);
}

static tritune_status launch(const tt_executor *b, const tt_slot *slot, tritune_error *error) {
  if (slot->launcher)
    return tt_launch_config(slot->launcher, slot->config, slot->config->grid, b->stream, b->buffers,
                            b->buffer_count, b->scratch, error);
  tt_error_set(error, "backend %s failed", slot->backend->name);
  return slot->backend->launch(slot->backend->user, slot->config, b->stream, b->buffers,
                               b->buffer_count, b->scratch, error);
}

/* Waits whatever came before, so that nothing is in flight after a failure. */
static tritune_status finish(const tt_executor *executor, tritune_status status,
                             tritune_error *error) {
  tritune_status waited = executor->context->driver->wait(executor->stream, status ? NULL : error);
  return waited == TRITUNE_CONTEXT_LOST || !status ? waited : status;
}

tritune_status tt_executor_run(tt_executor *executor, const tt_slot *slot, tritune_error *error) {
  return finish(executor, launch(executor, slot, error), error);
}

static void drop_graph(const tt_executor *executor, tt_slot *slot) {
  if (slot->graph) executor->context->driver->graph_destroy(slot->graph);
  slot->graph = NULL;
}

static tritune_status make_graph(const tt_executor *b, tt_sample sample, tritune_error *error) {
  const tt_driver *driver = b->context->driver;
  tt_slot *slot = &b->slots[sample.slot];
  if (slot->graph && slot->graph_repeats == sample.repeats) return TRITUNE_OK;
  drop_graph(b, slot);
  if (sample.repeats == 1) return TRITUNE_OK;
  void *graph;
  TT_TRY(driver->graph_begin(b->stream, error));
  tritune_status status = TRITUNE_OK;
  for (uint32_t i = 0; !status && i < sample.repeats; i++) status = launch(b, slot, error);
  TT_TRY(driver->graph_end(b->stream, &graph, error));
  slot->graph = graph;
  slot->graph_repeats = sample.repeats;
  /* The first replay uploads it, which must not happen behind the gate. */
  return status ? status : driver->graph_launch(graph, b->stream, error);
}

/* A stream leaves a gap after each kernel that hides the differences between short ones. If any
 * candidate cannot be recorded none is, so that all are timed alike. */
static void make_graphs(tt_executor *executor, const tt_sample *samples, size_t count,
                        tritune_error *error) {
  if (!executor->is_alone || executor->graphs_fail || !executor->context->driver->graph_begin)
    return;
  for (size_t i = 0; !executor->graphs_fail && i < count; i++)
    executor->graphs_fail = make_graph(executor, samples[i], error);
  for (size_t i = 0; executor->graphs_fail && i < executor->slot_count; i++)
    drop_graph(executor, &executor->slots[i]);
}

static tritune_status queue_sample(const tt_executor *b, tt_sample sample, size_t mark,
                                   tritune_error *error) {
  const tt_driver *driver = b->context->driver;
  const tt_slot *slot = &b->slots[sample.slot];
  if (sample.repeats > 1) TT_TRY(launch(b, slot, error)); /* warms the caches for this code */
  for (size_t i = 0; i < b->restore_count; i++)
    TT_TRY(tt_scan_queue(b->context, &b->restores[i], b->stream, error));
  if (b->flush_bytes && !sample.keeps_cache)
    TT_TRY(driver->fill(b->flush.data, 0, b->flush.size, b->stream, error));
  TT_TRY(driver->timer_mark(b->timer, mark, b->stream, error));
  if (slot->graph) TT_TRY(driver->graph_launch(slot->graph, b->stream, error));
  for (uint32_t i = 0; !slot->graph && i < sample.repeats; i++) TT_TRY(launch(b, slot, error));
  return driver->timer_mark(b->timer, mark + 1, b->stream, error);
}

static size_t commands_in(const tt_executor *executor, tt_sample sample) {
  const tritune_config *config = executor->slots[sample.slot].config;
  size_t each = config->kernel ? 1 : 8;
  for (size_t i = 0; i < config->arg_count; i++)
    each += config->args[i].type == TRITUNE_POINTER && config->args[i].value.bytes_to_zero;
  return (sample.repeats + 1) * each + executor->restore_count + 3;
}

/* Sets `late` if the gate opened by itself, letting the host's launch time into the samples. */
static tritune_status time_behind_gate(tt_executor *executor, const tt_sample *samples,
                                       size_t count, double *microseconds, bool *late,
                                       tritune_error *error) {
  const tt_driver *driver = executor->context->driver;
  bool gated = driver->gate_close && !executor->gate_is_useless;
  double start = tt_now();
  tritune_status status =
      gated ? driver->gate_close(executor->timer, executor->stream, error) : TRITUNE_OK;
  for (size_t i = 0; !status && i < count; i++)
    status = queue_sample(executor, samples[i], 2 * i, error);
  if (gated) driver->gate_open(executor->timer);
  *late = gated && tt_now() - start >= TT_GATE_SECONDS;
  TT_TRY(finish(executor, status, error));
  for (size_t i = 0; i < count; i++) {
    TT_TRY(driver->timer_read(executor->timer, 2 * i, &microseconds[i], error));
    microseconds[i] /= samples[i].repeats;
  }
  return TRITUNE_OK;
}

tritune_status tt_executor_time(tt_executor *executor, const tt_sample *samples, size_t count,
                                double *microseconds, tritune_error *error) {
  tt_context *context = executor->context;
  if (!executor->timer) TT_TRY(context->driver->timer_create(context, &executor->timer, error));
  if (executor->flush_bytes && !executor->flush.data) {
    TT_TRY(
        tt_memory_alloc(context, TT_DEVICE_MEMORY, executor->flush_bytes, &executor->flush, error));
    /* The first fill may load code or fault pages in, which must not happen behind the gate. */
    TT_TRY(context->driver->fill(executor->flush.data, 0, executor->flush.size, executor->stream,
                                 error));
  }
  make_graphs(executor, samples, count, error);
  for (size_t first = 0, end, misses = 0; first < count;) {
    size_t commands = commands_in(executor, samples[first]);
    for (end = first + 1; end < count && end - first < TT_TIMER_MARKS / 2; end++)
      if ((commands += commands_in(executor, samples[end])) > COMMANDS_BEHIND_GATE) break;
    bool late;
    TT_TRY(time_behind_gate(executor, samples + first, end - first, microseconds + first, &late,
                            error));
    if (!late)
      first = end;
    else if (++misses == 3)
      executor->gate_is_useless = true;
  }
  return TRITUNE_OK;
}

void tt_executor_clear(tt_executor *executor) {
  for (size_t i = 0; i < executor->slot_count; i++) {
    drop_graph(executor, &executor->slots[i]);
    tt_launcher_free(executor->slots[i].launcher);
    executor->slots[i].launcher = NULL;
  }
  tt_memory_free(executor->context, &executor->flush);
  executor->gate_is_useless = executor->graphs_fail = false;
}

void tt_executor_destroy(tt_executor *executor) {
  tt_executor_clear(executor);
  if (executor->timer) executor->context->driver->timer_destroy(executor->timer);
  executor->timer = NULL;
}
