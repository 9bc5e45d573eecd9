/* Checking that a kernel fits, and loading its image once for each context. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/lock.h"
#include "call/ptx.h"
#include "compile/compile.h"
#include "launch/launch.h"

typedef struct tt_module {
  struct tt_module *next;
  tt_hash key;
  size_t users;
  tt_function function;
} tt_module;

static tritune_status too_much(const tritune_kernel *kernel, const char *what, uint64_t need,
                               uint64_t limit, tritune_error *error) {
  if (need <= limit) return TRITUNE_OK;
  return tt_fail(error, TRITUNE_DOES_NOT_FIT,
                 "kernel %s needs %" PRIu64 " %s; the limit is %" PRIu64, kernel->spec.name, need,
                 what, limit);
}

/* Some AMD devices run wavefronts of either size. */
static uint64_t threads_of(const tritune_kernel *kernel, const tt_context *context) {
  return (uint64_t)kernel->spec.num_warps *
         (kernel->warp_size ? kernel->warp_size : context->info.warp_size);
}

static uint32_t most_blocks(const tritune_kernel *kernel, const tt_context *context, int axis) {
  uint32_t most = context->info.max_grid[axis];
  if (axis || !context->max_axis_threads) return most;
  return (uint32_t)TT_MIN(most, context->max_axis_threads / threads_of(kernel, context));
}

tritune_status tt_check_fit(const tritune_kernel *kernel, const tt_context *context,
                            const uint32_t *grid, tritune_error *error) {
  static const char *const axes[] = {"blocks on grid axis 0", "blocks on grid axis 1",
                                     "blocks on grid axis 2"};
  const tritune_kernel_spec *spec = &kernel->spec;
  const tritune_device_info *info = &context->info;
  TT_TRY(tt_kernel_check_arch(kernel, context->arch, error));
  TT_TRY(too_much(kernel, "threads in a block", threads_of(kernel, context), info->max_threads,
                  error));
  TT_TRY(too_much(kernel, "bytes of shared memory", spec->shared_bytes, info->max_shared_bytes,
                  error));
  TT_TRY(too_much(kernel, "blocks in a cluster", spec->num_ctas, context->max_cluster, error));
  for (int axis = 0; grid && grid[0] && grid[1] && grid[2] && axis < 3; axis++)
    TT_TRY(too_much(kernel, axes[axis], (uint64_t)grid[axis] * kernel->cluster[axis],
                    most_blocks(kernel, context, axis), error));
  return TRITUNE_OK;
}

static tritune_status load(const tritune_kernel *kernel, const tt_context *context, bool has_image,
                           tt_function *function, tritune_error *error) {
  const tritune_kernel_spec *spec = &kernel->spec;
  const void *image = has_image ? spec->image : spec->source;
  size_t size = has_image ? spec->image_size : strlen(spec->source);
  tritune_status status = context->driver->load(image, size, spec->name, function, error);
  if (!status) return TRITUNE_OK;
  uint32_t target =
      has_image && kernel->image_capability ? kernel->image_capability : spec->compute_capability;
  if (!target && context->capability) target = tt_ptx_target(spec->source);
  tt_text what = {0};
  if (target)
    tt_text_add(&what, ", built for sm_%u,", target);
  else if (*spec->image_arch)
    tt_text_add(&what, ", built for %s,", spec->image_arch);
  tt_text_add(&what, " on %s; its image is %s, %zu bytes, starting \"", context->arch,
              tt_image_kind(image, size), size);
  tt_text_add_escaped(&what, image, TT_MIN(size, 32));
  tt_error_prefix(error, "cannot load kernel %s%s\"", spec->name, tt_text_get(&what));
  tt_text_free(&what);
  return status;
}

/* Called with the context's modules locked. */
static tritune_status acquire(const tritune_kernel *kernel, tt_context *context, tt_module **found,
                              tritune_error *error) {
  bool has_image = tt_kernel_image_suits(kernel, context->capability);
  tt_hash key = has_image ? kernel->image_hash : kernel->source_hash;
  tt_hash_add_string(&key, kernel->spec.name);
  tt_module *module = context->modules;
  while (module && !tt_hash_equal(module->key, key)) module = module->next;
  if (!module) {
    if (!(module = calloc(1, sizeof *module))) return tt_no_memory(error);
    tritune_status status = load(kernel, context, has_image, &module->function, error);
    if (status) return free(module), status;
    module->key = key;
    module->next = context->modules;
    context->modules = module;
  }
  module->users++;
  *found = module;
  return TRITUNE_OK;
}

static void release(tt_module *module, tt_context *context) {
  pthread_mutex_lock(&context->modules_lock);
  bool last = !--module->users;
  tt_module **link = &context->modules;
  while (last && *link != module) link = &(*link)->next;
  if (last) *link = module->next;
  pthread_mutex_unlock(&context->modules_lock);
  if (!last) return;
  tt_scope scope;
  if (!context->driver->enter(context, &scope, NULL)) {
    context->driver->unload(&module->function);
    context->driver->leave(&scope);
  }
  free(module);
}

void tt_launcher_free(tritune_launcher *launcher) {
  if (launcher && launcher->module) release(launcher->module, launcher->attachment.context);
  free(launcher);
}

static void destroy_attached(tt_attachment *attachment) {
  tt_launcher_free((tritune_launcher *)attachment);
}

static tritune_status make_ready(tritune_launcher *launcher, const tritune_kernel *compiled,
                                 tt_context *context, tritune_error *error) {
  const tritune_kernel_spec *spec = &compiled->spec;
  const tritune_kernel *kernel = launcher->kernel;
  pthread_mutex_lock(&context->modules_lock);
  tritune_status status = acquire(compiled, context, &launcher->module, error);
  pthread_mutex_unlock(&context->modules_lock);
  if (status) return status;
  const tt_function *function = launcher->function = &launcher->module->function;
  uint32_t threads = (uint32_t)threads_of(kernel, context);
  TT_TRY(too_much(kernel, "threads in a block, with the registers and bounds of its code", threads,
                  function->max_threads, error));
  TT_TRY(too_much(kernel, "bytes of shared memory",
                  (uint64_t)spec->shared_bytes + function->static_shared,
                  context->info.max_shared_bytes, error));
  if (context->driver->prepare &&
      (status = context->driver->prepare(context, function, spec, error)))
    return tt_within(status, error, "kernel %s", spec->name);
  launcher->dispatch = (tt_dispatch){.function = function->handle,
                                     .threads = threads,
                                     .shared_bytes = spec->shared_bytes,
                                     .options = spec->options,
                                     .cluster = spec->num_ctas > 1 ? kernel->cluster : NULL,
                                     .scratch_step = spec->scratch_bytes};
  for (int axis = 0; axis < 3; axis++)
    launcher->max_grid[axis] = most_blocks(kernel, context, axis) / kernel->cluster[axis];
  for (size_t i = 0; i < spec->param_count; i++)
    launcher->descriptor_count += spec->params[i].type == TRITUNE_DESCRIPTOR;
  return TRITUNE_OK;
}

tritune_status tt_launcher_create(const tritune_kernel *kernel, const tritune_kernel *compiled,
                                  tt_context *context, tritune_launcher **created,
                                  tritune_error *error) {
  tt_scope scope;
  TT_TRY(tt_check_fit(kernel, context, NULL, error));
  TT_TRY(context->driver->enter(context, &scope, error));
  tritune_launcher *launcher = calloc(1, sizeof *launcher);
  if (launcher) *launcher = (tritune_launcher){{NULL, context, destroy_attached}, kernel};
  tritune_status status =
      launcher ? make_ready(launcher, compiled, context, error) : tt_no_memory(error);
  context->driver->leave(&scope);
  if (status) return tt_launcher_free(launcher), status;
  *created = launcher;
  return TRITUNE_OK;
}

static tritune_status bind_anew(tritune_kernel *kernel, const tritune_settings *given,
                                tt_context *context, tritune_error *error) {
  tritune_settings *settings;
  TT_TRY(tt_check_fit(kernel, context, NULL, error));
  TT_TRY(tt_settings_copy(given, &settings, error));
  tt_compiler compiler;
  tt_compiler_init(&compiler, settings, context->capability);
  tritune_kernel *compiled = NULL;
  tritune_launcher *launcher;
  tritune_error *own = error ? NULL : tt_error_new();
  tritune_status status = error || own
                              ? tt_compile(&compiler, kernel, NULL, &compiled, own ? own : error)
                              : TRITUNE_NO_MEMORY;
  free(own);
  if (!status) status = tt_launcher_create(kernel, compiled, context, &launcher, error);
  if (!status) tt_attachment_add(&kernel->launchers, &launcher->attachment);
  tritune_kernel_free(compiled);
  tt_compiler_destroy(&compiler);
  tritune_settings_free(settings);
  return status;
}

/* Threads take turns, so that the kernel compiles once. */
static tritune_status bind_once(tritune_kernel *kernel, const tritune_settings *settings,
                                tt_context *context, tritune_error *error) {
  tt_lock lock = {.level = TT_LOCK_KERNEL, .key = tt_hash_of(&kernel, sizeof kernel)};
  while (tt_lock_take(&lock, 60) == TT_BUSY) continue;
  tritune_status status = tt_attachment_find(&kernel->launchers, context)
                              ? TRITUNE_OK
                              : bind_anew(kernel, settings, context, error);
  tt_lock_release(&lock);
  return status;
}

tritune_status tritune_kernel_bind(tritune_kernel *kernel, const tritune_settings *settings,
                                   void *stream, const tritune_launcher **launcher,
                                   tritune_error *error) {
  const tt_driver *driver;
  tt_context *context;
  bool capturing;
  if (!kernel) return tt_invalid(error, "the kernel is NULL");
  TT_TRY(tt_driver_find(kernel->spec.driver, &driver, error));
  TT_TRY(driver->locate(stream, NULL, &context, &capturing, error));
  if (!tt_attachment_find(&kernel->launchers, context))
    TT_TRY(bind_once(kernel, settings, context, error));
  *launcher = (tritune_launcher *)tt_attachment_find(&kernel->launchers, context);
  return TRITUNE_OK;
}
