/* Making candidates ready to load: compiling them, and all that can be checked without running. */
#include <stdlib.h>

#include "base/clock.h"
#include "tune/problem.h"
#include "tune/worker.h"

enum { QUORUM = 3 };
#define COMPILE_SHARE 0.6 /* of the time budget */

static tritune_status find_uses(const tt_problem *p, tt_candidate *c, const tritune_config *config,
                                tritune_error *error) {
  if (!(c->uses = TT_NEW(&c->pool, tt_use, p->buffer_count))) return tt_no_memory(error);
  memset(c->uses, TT_USE_UNKNOWN, p->buffer_count);
  if (!config->kernel || tt_problem_is_trivial(p)) return TRITUNE_OK;
  const tritune_kernel_spec *spec = &config->kernel->spec;
  tt_use from_code[TT_MAX_PARAMS];
  bool code_read = false;
  for (size_t i = 0, next = 0; i < spec->param_count; i++) {
    if (!tt_type_takes_buffer(spec->params[i].type)) continue;
    tt_use *use = &c->uses[next++];
    if (spec->params[i].access) *use = spec->params[i].access;
    if (spec->params[i].access || strcmp(spec->driver, "cuda") != 0) continue;
    if (!code_read) tt_ptx_uses(spec->source, spec->name, from_code, spec->param_count);
    code_read = true;
    *use = from_code[i];
  }
  return TRITUNE_OK;
}

/* A backend that only fetched its code from the store has not compiled. */
static tritune_status compile_by_backend(tt_problem *p, tt_candidate *c, tritune_error *error) {
  const tritune_backend *backend = c->backend;
  tritune_call_free(c->made);
  c->made = NULL;
  TT_TRY(tritune_call_create(&(tritune_call_spec){sizeof(tritune_call_spec), p->call->spec.driver},
                             &c->made, error));
  tt_error_set(error, "backend %s failed", backend->name);
  tt_traffic traffic = {.entries = *p->settings->capture ? &c->front_end_code : NULL};
  tt_traffic *outer = tt_store_watch(&traffic);
  tritune_status status = backend->compile(backend->user, c->listed, c->made, error);
  tt_store_watch(outer);
  p->backend_compiles += traffic.put || !traffic.found;
  if (status) tritune_call_free(c->made), c->made = NULL;
  return status;
}

/* Sets the config that the backend made, which has no kernel if the backend is to launch it. */
static tritune_status ask_backend(tt_problem *p, tt_candidate *c, const tritune_config **config,
                                  tritune_error *error) {
  const tritune_backend *backend = c->backend;
  if (backend->compile) {
    TT_TRY(compile_by_backend(p, c, error));
    if (c->made->config_count) return *config = c->made->configs[0], TRITUNE_OK;
  }
  return backend->launch ? TRITUNE_OK
                         : tt_invalid(error, "backend %s compiled no kernel", backend->name);
}

static tritune_status build(tt_problem *p, tt_candidate *c, tritune_config config,
                            const atomic_bool *stop, tritune_error *error) {
  tritune_outcome *outcome = &c->found.outcome;
  TT_TRY(tt_check_fit(config.kernel, p->context, config.grid, error));
  TT_TRY(tt_scratch_size(config.kernel, config.grid, &outcome->scratch_bytes, error));
  if (outcome->scratch_bytes > p->context->info.memory_bytes)
    return tt_fail(error, TRITUNE_DOES_NOT_FIT, "kernel %s needs %s of scratch; the device has %s",
                   config.kernel->spec.name, tt_label_bytes(outcome->scratch_bytes).text,
                   tt_label_bytes(p->context->info.memory_bytes).text);
  tritune_kernel *compiled;
  TT_TRY(tt_compile(&p->compiler, config.kernel, stop, &compiled, error));
  outcome->registers = compiled->spec.registers;
  outcome->spill_bytes = compiled->spec.spill_bytes;
  config.description = c->listed->description;
  config.identity = c->listed->identity;
  config.is_default = c->listed->is_default;
  tritune_call_free(c->built);
  c->built = NULL;
  tritune_status status = tritune_call_create(
      &(tritune_call_spec){sizeof(tritune_call_spec), p->call->spec.driver}, &c->built, error);
  if (!status) status = tt_call_add_with(c->built, &config, compiled, error);
  tritune_kernel_free(compiled);
  return status;
}

void tt_prepare_one(tt_problem *p, tt_candidate *c, const atomic_bool *stop) {
  if (c->config) return;
  tritune_error error;
  const tritune_config *config = c->listed;
  tritune_status status = config->kernel ? TRITUNE_OK : ask_backend(p, c, &config, &error);
  bool by_chance = status && status != TRITUNE_COMPILE_FAILED && status != TRITUNE_DOES_NOT_FIT;
  if (!status && config->kernel && !(status = build(p, c, *config, stop, &error)))
    config = c->built->configs[0];
  if (status && stop && *stop) return; /* it stays undecided */
  if (status) {
    tt_reject_unready(c, status, &error);
    c->found.passing |= by_chance;
    return;
  }

  uint32_t spills = c->found.outcome.spill_bytes;
  if (!config->kernel) c->found.outcome.scratch_bytes = config->scratch_bytes;
  if (config->kernel && (status = tt_check_buffers(config, p->buffers, p->buffer_count, &error)))
    tt_reject(c, TRITUNE_VERDICT_DOES_NOT_FIT, status, "%s", error.message);
  else if (spills && !p->settings->allow_spills)
    tt_reject(c, TRITUNE_VERDICT_SPILLS, TRITUNE_NO_CANDIDATE,
              "it spills %u bytes with %u registers, and allow_spills is off", spills,
              c->found.outcome.registers);
  else if ((status = find_uses(p, c, config, &error)))
    tt_reject_unready(c, status, &error);
  else
    c->config = config, p->ready_count++;
}

static void prepare_job(void *user, size_t index, const atomic_bool *stop) {
  tt_problem *p = user;
  tt_prepare_one(p, &p->candidates[p->queue[index]], stop);
}

/* The slowest should start first. Longer source takes longer, and configs tend to be listed from
 * small to large. */
static int slowest_first(const void *a, const void *b, void *user) {
  const tt_candidate *candidates = user;
  size_t index[] = {*(const size_t *)a, *(const size_t *)b}, size[2];
  for (int i = 0; i < 2; i++) {
    const tritune_kernel *kernel = candidates[index[i]].listed->kernel;
    size[i] = kernel ? strlen(kernel->spec.source) : SIZE_MAX;
  }
  return (size[0] != size[1] ? size[0] < size[1] : index[0] < index[1]) ? 1 : -1;
}

tritune_status tt_prepare_start(tt_problem *p, bool kernelless, tritune_error *error) {
  if (p->crew) return TRITUNE_OK;
  if (!p->queue && !(p->queue = TT_NEW(&p->pool, size_t, p->count))) return tt_no_memory(error);
  const tt_candidate *leader = tt_problem_leader(p);
  p->queue_length = 0;
  p->ready_count = 0;
  for (size_t i = 0; i < p->count; i++) {
    const tt_candidate *c = &p->candidates[i];
    if (!c->config && tt_is_wanted(c, leader) && !(kernelless && c->listed->kernel))
      p->queue[p->queue_length++] = i;
  }
  if (!p->queue_length) return TRITUNE_OK;
  if (p->settings->time_budget <= 0)
    qsort_r(p->queue, p->queue_length, sizeof *p->queue, slowest_first, p->candidates);
  return tt_crew_start(prepare_job, p, p->queue_length, p->settings->compile_threads, &p->crew,
                       error);
}

void tt_prepare_abandon(tt_problem *p) {
  if (!p->crew) return;
  tt_crew_stop(p->crew);
  if (tt_crew_wait(p->crew, 0, 0) < p->queue_length)
    for (size_t i = 0; i < p->call->backend_count; i++)
      if (p->call->backends[i].interrupt) p->call->backends[i].interrupt(p->call->backends[i].user);
  tt_crew_join(p->crew);
  p->crew = NULL;
}

/* A long compilation must not send the worker that was started for it to sleep. */
static void keep_worker_awake(const tt_problem *p) {
  tt_claim device = {0};
  if (!p->settings->isolate || tt_claim_take(&device, tt_device_key(p->context), 0) != TT_TAKEN)
    return;
  tt_worker *worker = tt_worker_of(p->context);
  if (worker) tt_worker_wake(worker, p->settings, false, NULL);
  tt_claim_drop(&device);
}

tritune_status tt_prepare_finish(tt_problem *p, bool hurry, tritune_error *error) {
  if (!p->crew) return TRITUNE_OK;
  tritune_status status = TRITUNE_OK;
  double start = tt_now(), woken = start;
  for (size_t done = 0; !status && done < p->queue_length;) {
    if (hurry && p->ready_count >= QUORUM && tt_problem_is_late(p, COMPILE_SHARE)) break;
    status = tt_problem_tick(p, "compiling", done, p->queue_length, error);
    if (!status)
      done = tt_crew_wait(p->crew, done, hurry && p->settings->time_budget > 0 ? 0.01 : 0.1);
    if (tt_now() - woken > 0.5) keep_worker_awake(p), woken = tt_now();
  }
  tt_prepare_abandon(p);
  /* What the others are measured against cannot be left out. */
  for (tt_candidate *c = p->candidates, *leader = tt_problem_leader(p);
       !status && c < p->candidates + p->count; c++)
    if (hurry && tt_is_wanted(c, leader) && (tt_has_passed(c) || c->found.trusted))
      tt_prepare_one(p, c, NULL);
  p->compile_seconds += tt_now() - start;
  return status;
}
