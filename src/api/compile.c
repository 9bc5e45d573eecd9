/* Compiling a whole call ahead of time, with no device. */
#include <stdlib.h>

#include "api/call.h"
#include "base/thread_pool.h"
#include "call/ptx.h"
#include "compile/compile.h"

typedef struct ahead {
  const tritune_call *call;
  tt_compiler compiler;
  struct result {
    tritune_status status;
    tritune_kernel *kernel;
    char *message;
  } * results;
} ahead;

static void compile_one(void *user, size_t index, const atomic_bool *stop) {
  ahead *a = user;
  struct result *result = &a->results[index];
  tritune_error error;
  result->status = tt_compile(&a->compiler, a->call->configs[index]->kernel, &(tt_meter){stop},
                              &result->kernel, &error);
  if (!result->status && !tt_kernel_image_suits(result->kernel, a->compiler.capability))
    result->status =
        tt_fail(&error, TRITUNE_UNAVAILABLE,
                "compiling ahead of time needs ptxas: put it on PATH or set TRITUNE_PTXAS");
  if (result->status) result->message = strdup(error.message);
}

static tritune_status find_target(const tritune_call *call, const char *arch, uint32_t *capability,
                                  tritune_error *error) {
  *capability = 0;
  if (tt_kernel_is_host(call->configs[0]->kernel))
    return arch ? tt_invalid(error, "host kernels compile for this machine, not for %s", arch)
                : TRITUNE_OK;
  if (tt_kernel_is_hip(call->configs[0]->kernel)) {
    for (size_t i = 0; arch && i < call->config_count; i++)
      TT_TRY(tt_kernel_check_arch(call->configs[i]->kernel, arch, error));
    return TRITUNE_OK;
  }
  if (arch) {
    char *rest = "?";
    unsigned long number = strncmp(arch, "sm_", 3) ? 0 : strtoul(arch + 3, &rest, 10);
    if (number < 30 || number > 255 || (*rest && strcmp(rest, "a") != 0))
      return tt_invalid(error, "the architecture is \"%s\", but must be like sm_90", arch);
    return *capability = (uint32_t)number, TRITUNE_OK;
  }
  for (size_t i = 0; i < call->config_count; i++) {
    const tritune_kernel *kernel = call->configs[i]->kernel;
    uint32_t own = kernel->spec.compute_capability;
    if (!own) own = kernel->image_capability;
    if (!own) own = tt_ptx_target(kernel->spec.source);
    *capability = TT_MAX(*capability, own);
  }
  return *capability ? TRITUNE_OK
                     : tt_invalid(error, "the call names no target: give an architecture");
}

static tritune_status assemble(const ahead *a, tritune_call *copy, tritune_error *error) {
  const tritune_call *call = a->call;
  size_t failures = 0;
  for (size_t i = 0; i < call->config_count; i++) failures += a->results[i].status != TRITUNE_OK;
  for (size_t i = 0; i < call->config_count; i++) {
    const struct result *result = &a->results[i];
    const char *message = result->message ? result->message : "out of host memory";
    if (failures == call->config_count) return tt_fail(error, result->status, "%s", message);
    if (result->status)
      tt_log(TRITUNE_WARNING, "config %zu (%s) is left without an image: %s", i,
             call->configs[i]->description, message);
    TT_TRY(tt_call_add_with(copy, call->configs[i],
                            result->status ? call->configs[i]->kernel : result->kernel, error));
  }
  return TRITUNE_OK;
}

tritune_status tritune_call_compile(const tritune_call *call, const char *arch,
                                    tritune_call **compiled, tritune_error *error) {
  uint32_t capability;
  tritune_settings *settings;
  if (!call || !call->config_count) return tt_invalid(error, "the call has no configs to compile");
  TT_TRY(find_target(call, arch, &capability, error));
  TT_TRY(tt_settings_copy(call->settings, &settings, error));
  size_t count = call->config_count;
  ahead a = {call, .results = calloc(count, sizeof *a.results)};
  tt_compiler_init(&a.compiler, settings, capability);
  tt_thread_pool *threads = NULL;
  tritune_call *copy = NULL;
  tritune_status status = a.results
                              ? tt_thread_pool_create(compile_one, &a, count,
                                                      settings->compile_threads, &threads, error)
                              : tt_no_memory(error);
  for (size_t i = 0; !status && i < count; i++) status = tt_thread_pool_add(threads, i, error);
  for (size_t done = 0; !status && done < count;) {
    done = tt_thread_pool_wait(threads, done, 0.1);
    tritune_progress progress = {tt_call_name(call), "compiling", done, count, 0, 1};
    if (settings->progress && !settings->progress(settings->progress_user, &progress))
      status = tt_fail(error, TRITUNE_CANCELLED, "compiling was cancelled");
  }
  if (threads) {
    tt_thread_pool_stop(threads);
    tt_thread_pool_join(threads);
  }
  if (!status) status = tt_call_empty_copy(call, &copy, error);
  if (!status) status = assemble(&a, copy, error);
  for (size_t i = 0; a.results && i < count; i++) {
    tritune_kernel_free(a.results[i].kernel);
    free(a.results[i].message);
  }
  free(a.results);
  tt_compiler_destroy(&a.compiler);
  tritune_settings_free(settings);
  if (status) return tritune_call_free(copy), status;
  *compiled = copy;
  return TRITUNE_OK;
}
