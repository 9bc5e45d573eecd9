#include "tune/bench.h"

#include "base/clock.h"

/* A stream's queue holds about a thousand commands; past that, queuing waits for the gate. */
enum { COMMANDS_BEHIND_GATE = 400 };

tritune_status tt_scan_queue(tt_context *context, const tt_scan_job *job, void *stream,
                             tritune_error *error) {
  const tt_driver *driver = context->driver;
  size_t bytes = job->count * job->format.width;
  if (!bytes) return TRITUNE_OK;
  if (!job->rank && job->op == TT_SCAN_COPY)
    return driver->copy(job->a, job->b, bytes, stream, error);
  if (!job->rank && job->op == TT_SCAN_FILL)
    return driver->fill(job->a, (uint8_t)job->poison, bytes, stream, error);
  return driver->scan(context, job, stream, error);
}

tritune_status tt_bench_load(tt_bench *bench, tt_slot *slot, tritune_error *error) {
  const tritune_kernel *kernel = slot->config->kernel;
  if (!kernel || slot->launcher) return TRITUNE_OK;
  return tt_launcher_create(kernel, kernel, bench->context, &slot->launcher, error);
}

static tritune_status launch(const tt_bench *b, const tt_slot *slot, tritune_error *error) {
  if (slot->launcher)
    return tt_launch_config(slot->launcher, slot->config, b->stream, b->buffers, b->buffer_count,
                            b->scratch, error);
  tt_error_set(error, "backend %s failed", slot->backend->name);
  return slot->backend->launch(slot->backend->user, slot->config, b->stream, b->buffers,
                               b->buffer_count, b->scratch, error);
}

/* Waits whatever came before, so that nothing is in flight after a failure. */
static tritune_status finish(const tt_bench *bench, tritune_status status, tritune_error *error) {
  tritune_status waited = bench->context->driver->wait(bench->stream, status ? NULL : error);
  return waited == TRITUNE_CONTEXT_LOST || !status ? waited : status;
}

tritune_status tt_bench_run(tt_bench *bench, const tt_slot *slot, tritune_error *error) {
  return finish(bench, launch(bench, slot, error), error);
}

static void drop_graph(const tt_bench *bench, tt_slot *slot) {
  if (slot->graph) bench->context->driver->graph_destroy(slot->graph);
  slot->graph = NULL;
}

static tritune_status make_graph(const tt_bench *b, tt_shot shot, tritune_error *error) {
  const tt_driver *driver = b->context->driver;
  tt_slot *slot = &b->slots[shot.slot];
  if (slot->graph && slot->graph_repeats == shot.repeats) return TRITUNE_OK;
  drop_graph(b, slot);
  if (shot.repeats == 1) return TRITUNE_OK;
  void *graph;
  TT_TRY(driver->graph_begin(b->stream, error));
  tritune_status status = TRITUNE_OK;
  for (uint32_t i = 0; !status && i < shot.repeats; i++) status = launch(b, slot, error);
  TT_TRY(driver->graph_end(b->stream, &graph, error));
  slot->graph = graph;
  slot->graph_repeats = shot.repeats;
  /* The first replay uploads it, which must not happen behind the gate. */
  return status ? status : driver->graph_launch(graph, b->stream, error);
}

/* A stream leaves a gap after each kernel that hides the differences between short ones. If any
 * candidate cannot be recorded none is, so that all are timed alike. */
static void make_graphs(tt_bench *bench, const tt_shot *shots, size_t count) {
  if (!bench->is_alone || bench->graphs_fail || !bench->context->driver->graph_begin) return;
  tritune_error cause;
  for (size_t i = 0; !bench->graphs_fail && i < count; i++)
    bench->graphs_fail = make_graph(bench, shots[i], &cause);
  for (size_t i = 0; bench->graphs_fail && i < bench->slot_count; i++)
    drop_graph(bench, &bench->slots[i]);
}

static tritune_status queue_shot(const tt_bench *b, tt_shot shot, size_t mark,
                                 tritune_error *error) {
  const tt_driver *driver = b->context->driver;
  const tt_slot *slot = &b->slots[shot.slot];
  if (shot.repeats > 1) TT_TRY(launch(b, slot, error)); /* warms the caches for this code */
  for (size_t i = 0; i < b->restore_count; i++)
    TT_TRY(tt_scan_queue(b->context, &b->restores[i], b->stream, error));
  if (b->flush_bytes) TT_TRY(driver->fill(b->flush.data, 0, b->flush.size, b->stream, error));
  TT_TRY(driver->timer_mark(b->timer, mark, b->stream, error));
  if (slot->graph) TT_TRY(driver->graph_launch(slot->graph, b->stream, error));
  for (uint32_t i = 0; !slot->graph && i < shot.repeats; i++) TT_TRY(launch(b, slot, error));
  return driver->timer_mark(b->timer, mark + 1, b->stream, error);
}

static size_t commands_in(const tt_bench *bench, tt_shot shot) {
  const tritune_config *config = bench->slots[shot.slot].config;
  size_t each = config->kernel ? 1 : 8;
  for (size_t i = 0; i < config->arg_count; i++)
    each += config->args[i].type == TRITUNE_POINTER && config->args[i].value.bytes_to_zero;
  return (shot.repeats + 1) * each + bench->restore_count + 3;
}

/* Sets `late` if the gate opened by itself, letting the host's launch time into the samples. */
static tritune_status time_behind_gate(tt_bench *bench, const tt_shot *shots, size_t count,
                                       double *microseconds, bool *late, tritune_error *error) {
  const tt_driver *driver = bench->context->driver;
  bool gated = driver->gate_close && !bench->gate_is_useless;
  double start = tt_now();
  tritune_status status =
      gated ? driver->gate_close(bench->timer, bench->stream, error) : TRITUNE_OK;
  for (size_t i = 0; !status && i < count; i++) status = queue_shot(bench, shots[i], 2 * i, error);
  if (gated) driver->gate_open(bench->timer);
  *late = gated && tt_now() - start >= TT_GATE_SECONDS;
  TT_TRY(finish(bench, status, error));
  for (size_t i = 0; i < count; i++) {
    TT_TRY(driver->timer_read(bench->timer, 2 * i, &microseconds[i], error));
    microseconds[i] /= shots[i].repeats;
  }
  return TRITUNE_OK;
}

tritune_status tt_bench_time(tt_bench *bench, const tt_shot *shots, size_t count,
                             double *microseconds, tritune_error *error) {
  tt_context *context = bench->context;
  if (!bench->timer) TT_TRY(context->driver->timer_create(context, &bench->timer, error));
  if (bench->flush_bytes && !bench->flush.data) {
    TT_TRY(tt_memory_alloc(context, TT_DEVICE_MEMORY, bench->flush_bytes, &bench->flush, error));
    /* The first fill may load code or fault pages in, which must not happen behind the gate. */
    TT_TRY(context->driver->fill(bench->flush.data, 0, bench->flush.size, bench->stream, error));
  }
  make_graphs(bench, shots, count);
  for (size_t first = 0, end, strikes = 0; first < count;) {
    size_t commands = commands_in(bench, shots[first]);
    for (end = first + 1; end < count && end - first < TT_TIMER_MARKS / 2; end++)
      if ((commands += commands_in(bench, shots[end])) > COMMANDS_BEHIND_GATE) break;
    bool late;
    TT_TRY(time_behind_gate(bench, shots + first, end - first, microseconds + first, &late, error));
    if (!late)
      first = end;
    else if (++strikes == 3)
      bench->gate_is_useless = true;
  }
  return TRITUNE_OK;
}

void tt_bench_clear(tt_bench *bench) {
  for (size_t i = 0; i < bench->slot_count; i++) {
    drop_graph(bench, &bench->slots[i]);
    tt_launcher_free(bench->slots[i].launcher);
    bench->slots[i].launcher = NULL;
  }
  tt_memory_free(bench->context, &bench->flush);
  bench->gate_is_useless = bench->graphs_fail = false;
}

void tt_bench_destroy(tt_bench *bench) {
  tt_bench_clear(bench);
  if (bench->timer) bench->context->driver->timer_destroy(bench->timer);
  bench->timer = NULL;
}
