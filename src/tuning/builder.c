#include "tuning/builder.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "history/costs.h"
#include "launch/launch.h"
#include "problem/key.h"
#include "worker/worker.h"

#define SECONDS_BETWEEN_WAKINGS 0.5

tritune_status tt_builder_init(tt_builder *b, const tt_problem *p, const tt_space *space,
                               tt_ledger *ledger, tt_progress *progress, tritune_error *error) {
  b->problem = tt_problem_retain(p);
  b->space = space;
  b->ledger = ledger;
  b->progress = progress;
  tt_compiler_init(&b->compiler, p->settings, p->context->capability);
  b->compiler.toolchain = p->toolchain;
  b->codes = TT_NEW(&b->pool, tt_code, space->capacity);
  b->builds = TT_NEW(&b->pool, tt_build, space->capacity);
  b->limit = INFINITY;
  return b->pool.failed ? tt_no_memory(error) : TRITUNE_OK;
}

static tritune_status find_uses(const tt_problem *p, tt_build *build, tritune_error *error) {
  tt_use *uses = TT_NEW(&build->pool, tt_use, p->arguments.count);
  if (!(build->code.uses = uses)) return tt_no_memory(error);
  memset(uses, TT_USE_UNKNOWN, p->arguments.count);
  if (!build->code.kernel || p->needs_no_check) return TRITUNE_OK;
  const tritune_kernel_spec *spec = &build->code.kernel->spec;
  tt_use from_code[TT_MAX_PARAMS];
  bool code_read = false;
  for (size_t i = 0; i < spec->param_count; i++) {
    if (!tt_type_takes_buffer(spec->params[i].type)) continue;
    if (uses == build->code.uses + p->arguments.count) break;
    tt_use *use = uses++;
    if (spec->params[i].access) *use = spec->params[i].access;
    if (spec->params[i].access || strcmp(spec->driver, "cuda") != 0) continue;
    if (!code_read) tt_ptx_uses(spec->source, spec->name, from_code, spec->param_count);
    code_read = true;
    *use = from_code[i];
  }
  return TRITUNE_OK;
}

static tritune_status renew(tritune_call **holder, const tt_problem *p, tritune_error *error) {
  tritune_call_spec spec = {.size = sizeof spec, .driver = p->call->spec.driver};
  tritune_call_free(*holder);
  *holder = NULL;
  return tritune_call_create(&spec, holder, error);
}

bool tritune_compile_continues(tritune_call *compiled, double seconds) {
  return !compiled || tt_meter_read(compiled->meter, seconds > 0 ? fmin(seconds, 1e9) : 0);
}

/* A backend that only fetched its code from the store has not compiled. An interrupt reaches all of
 * a backend's compiles, so one that was meant for another tuning of the call costs a new start. */
static tritune_status compile_by_backend(tt_builder *b, const tt_candidate *c, tt_build *build,
                                         tritune_error *error) {
  const tt_problem *p = b->problem;
  tritune_status status;
  unsigned interrupts;
  do {
    interrupts = p->call->interrupts;
    TT_TRY(renew(&build->made, p, error));
    tt_error_set(error, "backend %s failed", c->backend->name);
    tt_traffic traffic = {.entries = *p->settings->capture ? &build->front_end_code : NULL};
    tt_traffic *outer = tt_store_watch(&traffic);
    build->made->meter = &build->meter;
    status = c->backend->compile(c->backend->user, c->listed, build->made, error);
    build->made->meter = NULL;
    tt_store_watch(outer);
    b->backend_compiles += traffic.put || !traffic.found;
  } while (status && !tt_meter_is_stopped(&build->meter) && !build->meter.is_over &&
           (interrupts != p->call->interrupts || p->call->interrupting));
  build->meter.earlier = build->meter.seconds;
  if (!status) return TRITUNE_OK;
  tritune_call_free(build->made);
  build->made = NULL;
  return status;
}

/* Sets the config that the backend made, which has no kernel if the backend is to launch it. */
static tritune_status ask_backend(tt_builder *b, const tt_candidate *c, tt_build *build,
                                  const tritune_config **config, tritune_error *error) {
  if (c->backend->compile) TT_TRY(compile_by_backend(b, c, build, error));
  const tritune_config *made = build->made ? tritune_call_config(build->made, 0) : NULL;
  build->code.kernel = made ? made->kernel : NULL;
  if (made && !made->launched_by_backend)
    *config = made;
  else if (!c->backend->launch)
    return tt_invalid(error, "backend %s compiled no kernel", c->backend->name);
  return TRITUNE_OK;
}

static tritune_status compile(tt_builder *b, const tt_candidate *c, tt_build *build,
                              tritune_config config, tritune_error *error) {
  const tt_context *context = b->problem->context;
  uint64_t *scratch = &build->code.scratch_bytes;
  TT_TRY(tt_check_fit(config.kernel, context, config.grid, error));
  TT_TRY(tt_scratch_size(config.kernel, config.grid, scratch, error));
  if (*scratch > context->info.memory_bytes)
    return tt_fail(error, TRITUNE_DOES_NOT_FIT, "kernel %s needs %s of scratch; the device has %s",
                   config.kernel->spec.name, tt_label_bytes(*scratch).text,
                   tt_label_bytes(context->info.memory_bytes).text);
  tritune_kernel *kernel;
  TT_TRY(tt_compile(&b->compiler, config.kernel, &build->meter, &kernel, error));
  build->registers = kernel->spec.registers;
  build->spill_bytes = kernel->spec.spill_bytes;
  config.description = c->listed->description;
  config.identity = c->listed->identity;
  config.is_default = c->listed->is_default;
  tritune_status status = renew(&build->compiled, b->problem, error);
  if (!status) status = tt_call_add_with(build->compiled, &config, kernel, error);
  tritune_kernel_free(kernel);
  return status;
}

/* Sets the build's config, or else returns a failure whose message is the error's. */
static tt_failure try_build(tt_builder *b, const tt_candidate *c, tt_build *build,
                            tritune_error *error) {
  const tt_problem *p = b->problem;
  const tritune_config *config = c->listed;
  tritune_status status = config->kernel ? TRITUNE_OK : ask_backend(b, c, build, &config, error);
  if (status) {
    tt_failure failure = tt_failure_to_build(status, error->message);
    failure.retry = status != TRITUNE_COMPILE_FAILED && status != TRITUNE_DOES_NOT_FIT;
    return failure;
  }
  build->code.scratch_bytes = config->kernel ? 0 : config->scratch_bytes;
  if (config->kernel) {
    if ((status = compile(b, c, build, *config, error)))
      return tt_failure_to_build(status, error->message);
    config = build->compiled->configs[0];
    build->code.kernel = config->kernel;
    build->code.launch = tt_key_launch(p, config);
    if ((status = tt_check_buffers(config, p->arguments.buffers, p->arguments.count, error)))
      return (tt_failure){status, TRITUNE_VERDICT_DOES_NOT_FIT, error->message};
  }
  if (build->spill_bytes && !p->settings->allow_spills) {
    tt_error_set(error, "it spills %u bytes with %u registers, and allow_spills is off",
                 build->spill_bytes, build->registers);
    return (tt_failure){TRITUNE_NO_CANDIDATE, TRITUNE_VERDICT_SPILLS, error->message};
  }
  if ((status = find_uses(p, build, error))) return tt_failure_to_build(status, error->message);
  build->code.config = config;
  build->code.backend = c->backend;
  return (tt_failure){0};
}

/* Returns false if it was stopped, which says nothing about the candidate. */
static bool run_build(tt_builder *b, size_t index, tritune_error *error) {
  const tt_candidate *candidate = &b->space->candidates[index];
  tt_build *build = &b->builds[index];
  tt_meter *meter = &build->meter;
  meter->earlier = 0;
  tt_meter_read(meter, 0);
  build->failure = try_build(b, candidate, build, error);
  bool was_cut = build->failure.status == TRITUNE_CANCELLED && meter->is_over;
  if (build->failure.status && !was_cut && tt_meter_is_stopped(meter)) return false;
  if (was_cut)
    build->failure = tt_failure_of_cut(meter->seconds, &build->pool);
  else if (build->failure.status)
    build->failure.message = tt_pool_format(&build->pool, "%s", build->failure.message);
  if (meter->seconds > 0 && b->space->capacity > 1 && (was_cut || !build->failure.status))
    tt_cost_remember(b->problem, candidate, (tt_cost){meter->seconds, was_cut});
  return true;
}

static void build_job(void *user, size_t index, const atomic_bool *stop) {
  tt_builder *b = user;
  tritune_error error; /* the pool's threads have large stacks */
  b->builds[index].meter.stop = stop;
  if (run_build(b, index, &error)) b->builds[index].state = TT_BUILD_ENDED;
}

static void take_result(tt_builder *b, size_t index) {
  tt_build *build = &b->builds[index];
  build->state = TT_BUILD_IDLE;
  b->codes[index] = build->code;
  tt_ledger_set_resources(b->ledger, index, build->registers, build->spill_bytes,
                          build->code.scratch_bytes);
  if (build->meter.seconds > 0)
    tt_ledger_set_compile_seconds(b->ledger, index, build->meter.seconds);
  if (build->failure.status) tt_ledger_reject(b->ledger, index, build->failure);
}

static void count_arrival(tt_builder *b, size_t index) {
  tt_arrivals *arrivals = &b->arrivals;
  arrivals->last = tt_now();
  if (!arrivals->count++) arrivals->first = arrivals->last;
  arrivals->longest = fmax(arrivals->longest, b->ledger->entries[index].compile_seconds);
  b->made++;
}

static void collect(tt_builder *b) {
  b->longest_under_way = 0;
  for (size_t i = 0; i < b->space->count; i++) {
    tt_build_state state = b->builds[i].state;
    if (state == TT_BUILD_PENDING)
      b->longest_under_way = fmax(b->longest_under_way, b->builds[i].meter.seconds);
    if (state != TT_BUILD_ENDED) continue;
    take_result(b, i);
    b->pending--;
    if (b->codes[i].config) count_arrival(b, i);
  }
}

void tt_builder_build_now(tt_builder *b, size_t index, tritune_error *error) {
  if (!b->codes[index].config) tt_builder_stop(b);
  if (b->codes[index].config) return;
  double start = tt_now();
  b->builds[index].meter.stop = NULL;
  b->builds[index].meter.limit = NULL;
  run_build(b, index, error);
  take_result(b, index);
  b->seconds += tt_now() - start;
}

tritune_status tt_builder_start(tt_builder *b, const size_t *indices, size_t count,
                                tritune_error *error) {
  for (const size_t *index = indices; index < indices + count; index++) {
    const tt_entry *entry = &b->ledger->entries[*index];
    tt_build *build = &b->builds[*index];
    if (b->codes[*index].config || build->state != TT_BUILD_IDLE) continue;
    if (!b->threads) {
      TT_TRY(tt_thread_pool_create(build_job, b, b->space->capacity,
                                   b->problem->settings->compile_threads, &b->threads, error));
      b->made = b->done = 0;
      b->woken = tt_now();
    }
    build->meter.limit = tt_is_standard(entry) ? NULL : &b->limit;
    build->meter.seconds = 0;
    build->state = TT_BUILD_PENDING;
    tritune_status status = tt_thread_pool_add(b->threads, *index, error);
    if (status) {
      build->state = TT_BUILD_IDLE;
      return status;
    }
    b->pending++;
  }
  return TRITUNE_OK;
}

bool tt_builder_has_queue(const tt_builder *b) {
  return b->threads && tt_thread_pool_has_queue(b->threads);
}

static void interrupt_backends(tritune_call *call) {
  call->interrupting++;
  for (size_t i = 0; i < call->backend_count; i++)
    if (call->backends[i].interrupt) call->backends[i].interrupt(call->backends[i].user);
  call->interrupts++;
  call->interrupting--;
}

void tt_builder_stop(tt_builder *b) {
  if (!b->threads) return;
  collect(b);
  if (tt_thread_pool_stop(b->threads) && b->pending) interrupt_backends(b->problem->call);
  tt_thread_pool_join(b->threads);
  b->threads = NULL;
  collect(b);
  for (size_t i = 0; i < b->space->count; i++) b->builds[i].state = TT_BUILD_IDLE;
  b->pending = 0;
}

tritune_status tt_builder_wait(tt_builder *b, double seconds, tritune_error *error) {
  if (!b->pending) return TRITUNE_OK;
  double start = tt_now();
  TT_TRY(tt_progress_step(b->progress, "compiling", b->done, b->done + b->pending, error));
  size_t before = b->pending;
  tt_thread_pool_wait(b->threads, b->done, seconds);
  collect(b);
  b->done += before - b->pending;
  if (tt_now() - b->woken > SECONDS_BETWEEN_WAKINGS) {
    /* A long compilation must not send the worker that was started for it to sleep. */
    tt_worker_wake_if_free(b->problem->context, b->problem->settings, false);
    b->woken = tt_now();
  }
  b->seconds += tt_now() - start;
  return TRITUNE_OK;
}

tritune_status tt_builder_finish(tt_builder *b, tritune_error *error) {
  tritune_status status = TRITUNE_OK;
  while (!status && b->pending) status = tt_builder_wait(b, 0.1, error);
  tt_builder_stop(b);
  return status;
}

uint32_t tt_builder_compiles(const tt_builder *b) {
  return b->compiler.runs + b->backend_compiles;
}

void tt_builder_destroy(tt_builder *b) {
  if (!b->problem) return;
  tt_builder_stop(b);
  for (size_t i = 0; b->builds && i < b->space->count; i++) {
    tritune_call_free(b->builds[i].made);
    tritune_call_free(b->builds[i].compiled);
    tt_text_free(&b->builds[i].front_end_code);
    tt_pool_free(&b->builds[i].pool);
  }
  tt_compiler_destroy(&b->compiler);
  tt_pool_free(&b->pool);
  tt_problem_release(b->problem);
}
