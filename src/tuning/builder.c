#include "tuning/builder.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "launch/launch.h"
#include "worker/worker.h"

enum { ENOUGH_FOR_A_VOTE = 3 };

tritune_status tt_builder_init(tt_builder *b, const tt_problem *p, const tt_space *space,
                               tt_ledger *ledger, tt_progress *progress, tritune_error *error) {
  b->problem = tt_problem_retain(p);
  b->space = space;
  b->ledger = ledger;
  b->progress = progress;
  tt_compiler_init(&b->compiler, p->settings, p->context->capability);
  b->compiler.toolchain = p->toolchain;
  b->codes = TT_NEW(&b->pool, tt_code, space->count);
  b->builds = TT_NEW(&b->pool, tt_build, space->count);
  b->queue = TT_NEW(&b->pool, size_t, space->count);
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

/* A backend that only fetched its code from the store has not compiled. An interrupt reaches all of
 * a backend's compiles, so one that was meant for another tuning of the call costs a new start. */
static tritune_status compile_by_backend(tt_builder *b, const tt_candidate *c, tt_build *build,
                                         const atomic_bool *stop, tritune_error *error) {
  const tt_problem *p = b->problem;
  tritune_status status;
  unsigned interrupts;
  do {
    interrupts = p->call->interrupts;
    TT_TRY(renew(&build->made, p, error));
    tt_error_set(error, "backend %s failed", c->backend->name);
    tt_traffic traffic = {.entries = *p->settings->capture ? &build->front_end_code : NULL};
    tt_traffic *outer = tt_store_watch(&traffic);
    status = c->backend->compile(c->backend->user, c->listed, build->made, error);
    tt_store_watch(outer);
    b->backend_compiles += traffic.put || !traffic.found;
  } while (status && !(stop && *stop) &&
           (interrupts != p->call->interrupts || p->call->interrupting));
  if (!status) return TRITUNE_OK;
  tritune_call_free(build->made);
  build->made = NULL;
  return status;
}

/* Sets the config that the backend made, which has no kernel if the backend is to launch it. */
static tritune_status ask_backend(tt_builder *b, const tt_candidate *c, tt_build *build,
                                  const tritune_config **config, const atomic_bool *stop,
                                  tritune_error *error) {
  if (c->backend->compile) TT_TRY(compile_by_backend(b, c, build, stop, error));
  const tritune_config *made = build->made ? tritune_call_config(build->made, 0) : NULL;
  build->code.kernel = made ? made->kernel : NULL;
  if (made && !made->launched_by_backend)
    *config = made;
  else if (!c->backend->launch)
    return tt_invalid(error, "backend %s compiled no kernel", c->backend->name);
  return TRITUNE_OK;
}

static tritune_status compile(tt_builder *b, const tt_candidate *c, tt_build *build,
                              tritune_config config, const atomic_bool *stop,
                              tritune_error *error) {
  const tt_context *context = b->problem->context;
  uint64_t *scratch = &build->code.scratch_bytes;
  TT_TRY(tt_check_fit(config.kernel, context, config.grid, error));
  TT_TRY(tt_scratch_size(config.kernel, config.grid, scratch, error));
  if (*scratch > context->info.memory_bytes)
    return tt_fail(error, TRITUNE_DOES_NOT_FIT, "kernel %s needs %s of scratch; the device has %s",
                   config.kernel->spec.name, tt_label_bytes(*scratch).text,
                   tt_label_bytes(context->info.memory_bytes).text);
  tritune_kernel *kernel;
  TT_TRY(tt_compile(&b->compiler, config.kernel, stop, &kernel, error));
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
                            const atomic_bool *stop, tritune_error *error) {
  const tt_problem *p = b->problem;
  const tritune_config *config = c->listed;
  tritune_status status =
      config->kernel ? TRITUNE_OK : ask_backend(b, c, build, &config, stop, error);
  if (status) {
    tt_failure failure = tt_failure_to_build(status, error->message);
    failure.retry = status != TRITUNE_COMPILE_FAILED && status != TRITUNE_DOES_NOT_FIT;
    return failure;
  }
  build->code.scratch_bytes = config->kernel ? 0 : config->scratch_bytes;
  if (config->kernel) {
    if ((status = compile(b, c, build, *config, stop, error)))
      return tt_failure_to_build(status, error->message);
    config = build->compiled->configs[0];
    build->code.kernel = config->kernel;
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

static void run_build(tt_builder *b, size_t index, const atomic_bool *stop, tritune_error *error) {
  tt_build *build = &b->builds[index];
  build->failure = try_build(b, &b->space->candidates[index], build, stop, error);
  if (build->failure.status && stop && *stop) return; /* it stays untried */
  if (build->failure.status)
    build->failure.message = tt_pool_format(&build->pool, "%s", build->failure.message);
  build->is_new = true;
}

static void build_job(void *user, size_t turn, const atomic_bool *stop) {
  tt_builder *b = user;
  tritune_error error; /* the pool's threads have large stacks */
  run_build(b, b->queue[turn], stop, &error);
}

/* Returns whether the candidate has code. */
static bool collect(tt_builder *b, size_t index) {
  tt_build *build = &b->builds[index];
  if (atomic_exchange(&build->is_new, false)) {
    b->codes[index] = build->code;
    tt_ledger_set_resources(b->ledger, index, build->registers, build->spill_bytes,
                            build->code.scratch_bytes);
    if (build->failure.status) tt_ledger_reject(b->ledger, index, build->failure);
  }
  return b->codes[index].config;
}

static size_t collect_all(tt_builder *b) {
  size_t ready = 0;
  for (size_t i = 0; i < b->queue_length; i++) ready += collect(b, b->queue[i]);
  return ready;
}

void tt_builder_build_now(tt_builder *b, size_t index, tritune_error *error) {
  TT_ASSERT(!b->threads);
  double start = tt_now();
  if (!b->codes[index].config) run_build(b, index, NULL, error);
  collect(b, index);
  b->seconds += tt_now() - start;
}

tritune_status tt_builder_start(tt_builder *b, const size_t *indices, size_t count,
                                tritune_error *error) {
  if (b->threads) return TRITUNE_OK;
  b->queue_length = 0;
  for (size_t i = 0; i < count; i++)
    if (!b->codes[indices[i]].config) b->queue[b->queue_length++] = indices[i];
  if (!b->queue_length) return TRITUNE_OK;
  return tt_thread_pool_start(build_job, b, b->queue_length, b->problem->settings->compile_threads,
                              &b->threads, error);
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
  tt_thread_pool_stop(b->threads);
  if (tt_thread_pool_wait(b->threads, 0, 0) < b->queue_length) interrupt_backends(b->problem->call);
  tt_thread_pool_join(b->threads);
  b->threads = NULL;
  collect_all(b);
}

tritune_status tt_builder_finish(tt_builder *b, double deadline, tritune_error *error) {
  if (!b->threads) return TRITUNE_OK;
  tritune_status status = TRITUNE_OK;
  double start = tt_now(), woken = start;
  for (size_t done = 0; !status && done < b->queue_length;) {
    if (collect_all(b) >= ENOUGH_FOR_A_VOTE && tt_now() > deadline) break;
    status = tt_progress_step(b->progress, "compiling", done, b->queue_length, error);
    if (!status)
      done = tt_thread_pool_wait(b->threads, done, deadline - tt_now() < 0.1 ? 0.01 : 0.1);
    if (tt_now() - woken < 0.5) continue;
    /* A long compilation must not send the worker that was started for it to sleep. */
    tt_worker_wake_if_free(b->problem->context, b->problem->settings, false);
    woken = tt_now();
  }
  tt_builder_stop(b);
  b->seconds += tt_now() - start;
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
