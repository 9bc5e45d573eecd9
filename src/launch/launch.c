/* The launch path. It takes no lock, allocates no host memory and asks the driver nothing. */
#include "launch/launch.h"

#include <inttypes.h>

#include "call/view.h"

enum { ALLOCATION_ALIGNMENT = 256 };

tritune_status tt_scratch_size(const tritune_kernel *kernel, const uint32_t grid[3], uint64_t *size,
                               tritune_error *error) {
  const tritune_kernel_spec *spec = &kernel->spec;
  bool overflow = false;
  *size = (uint64_t)spec->scratch_bytes * spec->num_ctas;
  for (int axis = 0; axis < 3; axis++) overflow |= __builtin_mul_overflow(*size, grid[axis], size);
  if (overflow || *size >> 56)
    return tt_fail(
        error, TRITUNE_DOES_NOT_FIT,
        "kernel %s needs %u bytes of scratch for each of %u x %u x %u x %u blocks, which overflows",
        spec->name, spec->scratch_bytes, grid[0], grid[1], grid[2], spec->num_ctas);
  if (*size && spec->scratch_align > ALLOCATION_ALIGNMENT) *size += spec->scratch_align;
  return TRITUNE_OK;
}

static inline tritune_status dispatch(const tritune_launcher *launcher, void *stream,
                                      const uint32_t grid[3], const tritune_arg *args,
                                      tt_tensor_map *maps, char *scratch, tritune_error *error) {
  size_t count = launcher->kernel->spec.param_count;
  void *params[count + TT_MAX_HIDDEN];
  for (size_t i = 0; i < count; i++)
    params[i] =
        maps && args[i].type == TRITUNE_DESCRIPTOR ? (void *)maps++ : (void *)&args[i].value;
  return tt_dispatch_params(launcher, stream, grid, params, scratch, error);
}

/* With descriptors or scratch. The context is current. */
static tritune_status dispatch_with_extras(const tritune_launcher *launcher, void *stream,
                                           const uint32_t grid[3], const tritune_arg *args,
                                           void *scratch, tritune_error *error) {
  const tritune_kernel *kernel = launcher->kernel;
  tt_context *context = launcher->attachment.context;
  const tt_driver *driver = context->driver;
  tt_tensor_map maps[launcher->descriptor_count + 1], *next = maps;
  for (size_t i = 0; i < kernel->spec.param_count; i++) {
    if (args[i].type != TRITUNE_DESCRIPTOR) continue;
    const tritune_descriptor *descriptor = args[i].value.descriptor;
    tritune_status status =
        driver->encode(descriptor, tt_descriptor_width(descriptor), next++, error);
    if (status)
      return tt_within(status, error, "kernel %s, %s", kernel->spec.name,
                       tt_kernel_param_label(kernel, i).text);
  }
  uint64_t size;
  void *own = NULL;
  TT_TRY(tt_scratch_size(kernel, grid, &size, error));
  tritune_status status =
      size && !scratch ? driver->scratch_alloc(context, size, stream, &own, error) : TRITUNE_OK;
  if (status)
    return tt_within(status, error, "kernel %s needs %s of scratch", kernel->spec.name,
                     tt_label_bytes(size).text);
  uintptr_t mask = TT_MAX(kernel->spec.scratch_align, 1) - 1;
  uintptr_t aligned = size ? ((uintptr_t)(own ? own : scratch) + mask) & ~mask : 0;
  status = dispatch(launcher, stream, grid, args, maps, (char *)aligned, error);
  if (own) driver->scratch_free(own, stream);
  return status;
}

/* The arguments have been checked. */
static inline tritune_status launch(const tritune_launcher *launcher, void *stream,
                                    const uint32_t grid[3], const tritune_arg *args, void *scratch,
                                    tritune_error *error) {
  tt_context *context = launcher->attachment.context;
  if (!tt_can_dispatch(launcher, grid))
    return grid[0] && grid[1] && grid[2] ? tt_check_fit(launcher->kernel, context, grid, error)
                                         : TRITUNE_OK;
  if (!launcher->descriptor_count && !launcher->dispatch.scratch_step)
    return dispatch(launcher, stream, grid, args, NULL, NULL, error);
  tt_scope scope;
  TT_TRY(context->driver->enter(context, &scope, error));
  tritune_status status = dispatch_with_extras(launcher, stream, grid, args, scratch, error);
  context->driver->leave(&scope);
  return status;
}

tritune_status tt_launch_checked(const tritune_launcher *launcher, void *stream,
                                 const uint32_t grid[3], const tritune_arg *args, void *scratch,
                                 tritune_error *error) {
  return launch(launcher, stream, grid, args, scratch, error);
}

tritune_status tritune_launcher_launch(const tritune_launcher *launcher, void *stream,
                                       const uint32_t grid[3], const tritune_arg *args,
                                       size_t arg_count, tritune_error *error) {
  if (!launcher || !grid) return tt_invalid(error, "the launcher or the grid is NULL");
  TT_TRY(tt_kernel_check_args(launcher->kernel, args, arg_count, true, error));
  return launch(launcher, stream, grid, args, NULL, error);
}

/* The bytes that an argument of a call is sure to touch; a double, since it can pass 2^64. */
static double reach_of(const tritune_arg *arg) {
  if (arg->type == TRITUNE_POINTER) return (double)arg->value.bytes_to_zero;
  const tritune_descriptor *d = arg->value.descriptor;
  double elements = 1;
  for (uint32_t i = 0; i < d->rank; i++)
    elements += (double)(d->shape[i] - 1) * (double)d->strides[i];
  return elements * tt_descriptor_width(d);
}

static tritune_status check_buffer(const tritune_param *param, const tritune_arg *arg,
                                   const tritune_buffer *buffer, tritune_error *error) {
  uint64_t alignment = arg->type == TRITUNE_DESCRIPTOR ? 16 : param->divisibility;
  if (alignment && !tt_divides(alignment, (uintptr_t)buffer->data))
    return tt_invalid(error, "the address %p is not aligned to %" PRIu64 " bytes", buffer->data,
                      alignment);
  if (arg->type == TRITUNE_POINTER && !arg->value.bytes_to_zero) return TRITUNE_OK;
  tt_view view;
  TT_TRY(tt_view_of(buffer, &view, error));
  size_t room = view.extent - ((uintptr_t)buffer->data - (uintptr_t)view.low);
  /* Triton's ragged descriptors wrap around the address space on purpose. */
  bool wraps = arg->type == TRITUNE_DESCRIPTOR && reach_of(arg) >= 0x1p64;
  if (!view.sized || wraps || reach_of(arg) <= (double)room) return TRITUNE_OK;
  return tt_invalid(error, "it has %zu bytes, but the call %s %.0f", room,
                    arg->type == TRITUNE_POINTER ? "clears" : "has a descriptor over",
                    reach_of(arg));
}

tritune_status tt_check_buffers(const tritune_config *config, const tritune_buffer *buffers,
                                size_t count, tritune_error *error) {
  const tritune_kernel *kernel = config->kernel;
  if (count < kernel->buffer_count)
    return tt_invalid(error, "kernel %s takes %zu buffers, but only %zu are given",
                      kernel->spec.name, kernel->buffer_count, count);
  for (size_t i = 0, next = 0; i < config->arg_count; i++) {
    if (!tt_type_takes_buffer(config->args[i].type)) continue;
    tritune_status status =
        check_buffer(&kernel->spec.params[i], &config->args[i], &buffers[next], error);
    if (status) return tt_within(status, error, "kernel %s, buffer %zu", kernel->spec.name, next);
    next++;
  }
  return TRITUNE_OK;
}

tritune_status tt_clear(tt_context *context, void *data, size_t size, void *stream,
                        tritune_error *error) {
  tt_scope scope;
  TT_TRY(context->driver->enter(context, &scope, error));
  tritune_status status = context->driver->fill(data, 0, size, stream, error);
  context->driver->leave(&scope);
  return status;
}

tritune_status tt_launch_config(const tritune_launcher *launcher, const tritune_config *config,
                                const uint32_t grid[3], void *stream, const tritune_buffer *buffers,
                                size_t count, void *scratch, tritune_error *error) {
  TT_TRY(tt_check_buffers(config, buffers, count, error));
  size_t arg_count = launcher->kernel->spec.param_count;
  tritune_arg args[arg_count + 1];
  tritune_descriptor descriptors[launcher->descriptor_count + 1], *next = descriptors;
  for (size_t i = 0; i < arg_count; i++) {
    args[i] = config->args[i];
    if (args[i].type == TRITUNE_DESCRIPTOR) {
      *next = *args[i].value.descriptor;
      next->data = (buffers++)->data;
      args[i].value.descriptor = next++;
    } else if (args[i].type == TRITUNE_POINTER) {
      uint64_t zeroed = args[i].value.bytes_to_zero;
      args[i].value.pointer = (buffers++)->data;
      if (zeroed)
        TT_TRY(
            tt_clear(launcher->attachment.context, args[i].value.pointer, zeroed, stream, error));
    }
  }
  return launch(launcher, stream, grid, args, scratch, error);
}
