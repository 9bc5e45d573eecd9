/* A kernel made ready in one context, then launched with nothing left to decide. */
#ifndef TT_LAUNCH_LAUNCH_H
#define TT_LAUNCH_LAUNCH_H

#include "call/call.h"
#include "driver/driver.h"

struct tritune_launcher {
  tt_attachment attachment;
  const tritune_kernel *kernel;
  struct tt_module *module;
  const tt_function *function;
  tt_dispatch dispatch; /* all but the grid, the parameters and the scratch */
  uint32_t max_grid[3]; /* in programs */
  size_t descriptor_count;
};

/* What can be told before the kernel is compiled. `grid` may be NULL. */
tritune_status tt_check_fit(const tritune_kernel *kernel, const tt_context *context,
                            const uint32_t *grid, tritune_error *error);
/* With the slack that aligning it may take. */
tritune_status tt_scratch_size(const tritune_kernel *kernel, const uint32_t grid[3], uint64_t *size,
                               tritune_error *error);
/* That there are enough buffers, aligned and, where their size is known, large enough. */
tritune_status tt_check_buffers(const tritune_config *config, const tritune_buffer *buffers,
                                size_t count, tritune_error *error);

/* Loads `compiled`, which is `kernel` or its compiled form. `kernel` must outlive the launcher. */
tritune_status tt_launcher_create(const tritune_kernel *kernel, const tritune_kernel *compiled,
                                  tt_context *context, tritune_launcher **created,
                                  tritune_error *error);
void tt_launcher_free(tritune_launcher *launcher);

/* Zeroes device memory, in the stream's order. */
tritune_status tt_clear(tt_context *context, void *data, size_t size, void *stream,
                        tritune_error *error);
/* In these two, `scratch` is NULL to have it allocated on the stream. The first takes arguments
 * that have passed tt_kernel_check_args. */
tritune_status tt_launch_checked(const tritune_launcher *launcher, void *stream,
                                 const uint32_t grid[3], const tritune_arg *args, void *scratch,
                                 tritune_error *error);
tritune_status tt_launch_config(const tritune_launcher *launcher, const tritune_config *config,
                                const uint32_t grid[3], void *stream, const tritune_buffer *buffers,
                                size_t count, void *scratch, tritune_error *error);

/* Whether the grid is neither empty nor too large. */
static inline bool tt_can_dispatch(const tritune_launcher *launcher, const uint32_t grid[3]) {
  const uint32_t *most = launcher->max_grid;
  return grid[0] - 1 < most[0] && grid[1] - 1 < most[1] && grid[2] - 1 < most[2];
}

/* The last step of every launch. `params` has the address of each of the kernel's arguments, and
 * room for TT_MAX_HIDDEN more. */
static inline tritune_status tt_dispatch_params(const tritune_launcher *launcher, void *stream,
                                                const uint32_t grid[3], void **params,
                                                char *scratch, tritune_error *error) {
  const tritune_kernel *kernel = launcher->kernel;
  tt_context *context = launcher->attachment.context;
  void *no_profile = NULL;
  params[kernel->spec.param_count] = &scratch;
  params[kernel->spec.param_count + 1] = &no_profile;
  tt_dispatch work = launcher->dispatch;
  for (int axis = 0; axis < 3; axis++) work.grid[axis] = grid[axis] * kernel->cluster[axis];
  work.params = params;
  work.scratch = scratch;
  tritune_status status = context->driver->launch(context, &work, stream, error);
  return tt_within(status, error, "kernel %s", kernel->spec.name);
}

#endif
