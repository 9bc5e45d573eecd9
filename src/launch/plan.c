#include "launch/plan.h"

#include <stdlib.h>

static tritune_status fill_in(tt_plan *plan, const tritune_call *call, tritune_config config,
                              tritune_error *error) {
  tt_context *context = plan->context;
  TT_TRY(tt_call_like(call, true, &plan->holder, error));
  plan->holder->is_listing = !config.kernel;
  if (config.kernel) config.identity = NULL;
  TT_TRY(tritune_call_add(plan->holder, &config, error));
  plan->config = plan->holder->configs[0];
  tt_grid_step *steps = TT_NEW(&plan->holder->pool, tt_grid_step, 3);
  if (!steps) return tt_no_memory(error);
  for (int axis = 0; axis < 3; axis++)
    steps[axis] = (tt_grid_step){TT_GRID_CONSTANT, config.grid[axis]};
  plan->grid = (tt_grid_expression){steps, 3};
  if (config.kernel)
    return tt_launcher_create(config.kernel, config.kernel, context, &plan->launcher, error);
  if (!context->driver->prepare || !config.scratch_bytes) return TRITUNE_OK;
  return context->driver->prepare(context, &(tt_function){0},
                                  &(tritune_kernel_spec){.scratch_bytes = 1}, error);
}

tritune_status tt_plan_create(const tritune_call *call, const tritune_config *config,
                              const tritune_backend *backend, tt_context *context, tt_plan **plan,
                              tritune_error *error) {
  tt_plan *made = calloc(1, sizeof *made);
  if (!made) return tt_no_memory(error);
  made->context = context;
  made->backend = backend;
  tritune_status status = fill_in(made, call, *config, error);
  if (status)
    tt_plan_free(made);
  else
    *plan = made;
  return status;
}

static tritune_status launch_by_backend(const tt_plan *plan, void *stream,
                                        const tritune_buffer *buffers, size_t count, void *given,
                                        tritune_error *error) {
  tt_context *context = plan->context;
  const tritune_backend *backend = plan->backend;
  uint64_t size = given ? 0 : plan->config->scratch_bytes;
  void *scratch = NULL;
  tt_scope scope;
  while (count && buffers[count - 1].access == TRITUNE_STORAGE) count--;
  TT_TRY(context->driver->enter(context, &scope, error));
  *error->message = 0;
  tritune_status status =
      size ? context->driver->scratch_alloc(context, size, stream, &scratch, error) : TRITUNE_OK;
  if (!status)
    status = backend->launch(backend->user, plan->config, stream, buffers, count,
                             given ? given : scratch, error);
  if (scratch) context->driver->scratch_free(scratch, stream);
  context->driver->leave(&scope);
  return tt_within(status, error, "backend %s", backend->name);
}

/* A backend is always given an error. Only a caller that has none pays for one on the stack. */
__attribute__((noinline)) static tritune_status launch_without_error(const tt_plan *plan,
                                                                     void *stream,
                                                                     const tritune_buffer *buffers,
                                                                     size_t count, void *scratch) {
  tritune_error unread;
  return launch_by_backend(plan, stream, buffers, count, scratch, &unread);
}

tritune_status tt_plan_launch(const tt_plan *plan, void *stream, const tritune_buffer *buffers,
                              size_t count, void *scratch, tritune_error *error) {
  uint32_t grid[3];
  if (!plan->launcher)
    return error ? launch_by_backend(plan, stream, buffers, count, scratch, error)
                 : launch_without_error(plan, stream, buffers, count, scratch);
  if (!tt_grid_compute(plan->grid, NULL, 0, grid))
    return tt_invalid(error, "the grid of %s is out of range", tt_call_name(plan->holder));
  return tt_launch_config(plan->launcher, plan->config, grid, stream, buffers, count, scratch,
                          error);
}

void tt_plan_free(tt_plan *plan) {
  if (!plan) return;
  tt_launcher_free(plan->launcher);
  tritune_call_free(plan->holder);
  free(plan);
}
