#include "compile/compile.h"

#include <stdlib.h>

#include "base/lock.h"
#include "store/store.h"

/* An image is stored with its spill count after it, which only the compiler's messages give. */
typedef struct tt_compilation {
  struct tt_compilation *next;
  tt_hash key;
  tritune_status status;
  double seconds;  /* of the processor */
  tt_bytes result; /* the stored form, or the failure's message */
} compilation;

void tt_compiler_init(tt_compiler *compiler, const tritune_settings *settings,
                      uint32_t capability) {
  *compiler = (tt_compiler){.settings = settings, .capability = capability};
  pthread_mutex_init(&compiler->lock, NULL);
}

void tt_compiler_destroy(tt_compiler *compiler) {
  for (compilation *at = compiler->done, *next; at; at = next) {
    next = at->next;
    free(at->result.data);
    free(at);
  }
  tt_pool_free(&compiler->pool);
  pthread_mutex_destroy(&compiler->lock);
}

tritune_status tt_compiler_toolchain(tt_compiler *compiler, const tt_toolchain **toolchain,
                                     tritune_error *error) {
  tritune_status status = TRITUNE_OK;
  pthread_mutex_lock(&compiler->lock);
  if (!compiler->toolchain.name)
    status = tt_toolchain_find(compiler->settings, compiler->capability, &compiler->pool,
                               &compiler->toolchain, error);
  pthread_mutex_unlock(&compiler->lock);
  *toolchain = &compiler->toolchain;
  return status;
}

uint32_t tt_ptxas_spills(const char *printed) {
  unsigned long most = 0;
  for (const char *at = printed; (at = strstr(at, " bytes spill stores")); at++) {
    const char *digits = at;
    while (digits > printed && digits[-1] >= '0' && digits[-1] <= '9') digits--;
    most = TT_MAX(most, strtoul(digits, NULL, 10));
  }
  return (uint32_t)TT_MIN(most, UINT32_MAX);
}

static tritune_status build(tt_compiler *compiler, tt_hash key, const char *unit, tt_meter *meter,
                            tt_bytes *result, tritune_error *error) {
  const tritune_settings *settings = compiler->settings;
  if (tt_store_recall(settings, "images", key, result)) {
    if (result->size > sizeof(uint32_t)) return TRITUNE_OK;
    free(result->data);
  }
  tt_tool_run run = {compiler->toolchain.name, compiler->toolchain.argv, unit,
                     tt_limit(settings->compile_timeout), meter};
  tritune_status status = tt_tool_execute(&run, error);
  compiler->runs += status != TRITUNE_CANCELLED;
  if (!status && !run.output.size)
    status = tt_fail(error, TRITUNE_COMPILE_FAILED, "%s wrote nothing: %.1500s", run.name,
                     run.printed.data);
  tt_text stored = {0};
  if (!status) {
    uint32_t spills = tt_ptxas_spills(run.printed.data);
    tt_text_add_bytes(&stored, run.output.data, run.output.size);
    tt_text_add_bytes(&stored, &spills, sizeof spills);
    if (stored.failed)
      status = tt_no_memory(error);
    else
      tt_store_keep(settings, "images", key, stored.data, stored.length);
  }
  if (status) tt_text_free(&stored);
  *result = (tt_bytes){stored.data, stored.length};
  free(run.output.data);
  free(run.printed.data);
  return status;
}

/* The caller holds the key's lock. */
static tritune_status recall_or_build(tt_compiler *compiler, tt_hash key, const char *unit,
                                      tt_meter *meter, const compilation **found,
                                      tritune_error *error) {
  pthread_mutex_lock(&compiler->lock);
  compilation *one = compiler->done;
  while (one && !tt_hash_equal(one->key, key)) one = one->next;
  pthread_mutex_unlock(&compiler->lock);
  /* One that was given up is begun again only if it may now run for longer. */
  bool may_run = !one || tt_meter_read(meter, one->seconds);
  if (one && (one->status != TRITUNE_CANCELLED || !may_run)) return *found = one, TRITUNE_OK;

  if (!(one = calloc(1, sizeof *one))) return tt_no_memory(error);
  one->key = key;
  one->status = build(compiler, key, unit, meter, &one->result, error);
  one->seconds = meter ? meter->seconds - meter->earlier : 0;
  if (one->status && !(one->result.data = strdup(error->message))) {
    tritune_status status = one->status;
    free(one);
    return status;
  }
  pthread_mutex_lock(&compiler->lock);
  one->next = compiler->done;
  compiler->done = one;
  pthread_mutex_unlock(&compiler->lock);
  *found = one;
  return TRITUNE_OK;
}

static tritune_status compile_unit(tt_compiler *compiler, const tritune_kernel *kernel,
                                   const char *unit, tt_meter *meter, tritune_kernel **compiled,
                                   tritune_error *error) {
  tt_hash key = {0};
  tt_hash_add_string(&key, compiler->toolchain.identity);
  tt_hash_add_string(&key, unit);
  tt_lock lock = {.level = TT_LOCK_SOURCE, .key = key};
  while (tt_lock_take(&lock, 0.05) == TT_BUSY)
    if (tt_meter_is_stopped(meter))
      return tt_fail(error, TRITUNE_CANCELLED, "compiling was stopped");
  const compilation *one;
  tritune_status status = recall_or_build(compiler, key, unit, meter, &one, error);
  tt_lock_release(&lock);
  if (status) return status;
  if (one->status) return tt_fail(error, one->status, "%s", one->result.data);

  tritune_kernel_spec spec = kernel->spec;
  spec.image = one->result.data;
  spec.image_size = one->result.size - sizeof spec.spill_bytes;
  tt_image_facts facts;
  if (tt_image_inspect(spec.image, spec.image_size, spec.name, &facts, NULL, error))
    return TRITUNE_COMPILE_FAILED;
  spec.registers = facts.registers;
  memcpy(&spec.spill_bytes, one->result.data + spec.image_size, sizeof spec.spill_bytes);
  status = tt_kernel_create(&spec, &kernel->form, compiled, error);
  return status == TRITUNE_INVALID ? TRITUNE_COMPILE_FAILED : status;
}

tritune_status tt_compile(tt_compiler *compiler, tritune_kernel *kernel, tt_meter *meter,
                          tritune_kernel **compiled, tritune_error *error) {
  const tt_toolchain *toolchain = NULL;
  if (!tt_kernel_image_suits(kernel, compiler->capability)) {
    if (!*kernel->spec.source)
      return tt_fail(error, TRITUNE_DOES_NOT_FIT,
                     "kernel %s holds a cubin for sm_%u and no PTX, but the target is sm_%u",
                     kernel->spec.name, kernel->image_capability, compiler->capability);
    TT_TRY(tt_compiler_toolchain(compiler, &toolchain, error));
  }
  if (!toolchain || !toolchain->argv) return *compiled = tt_kernel_retain(kernel), TRITUNE_OK;

  tt_text unit = {0};
  if (tt_kernel_is_host(kernel)) tt_host_unit(kernel, &unit);
  tritune_status status =
      unit.failed ? tt_no_memory(error)
                  : compile_unit(compiler, kernel, unit.data ? unit.data : kernel->spec.source,
                                 meter, compiled, error);
  tt_text_free(&unit);
  if (status && kernel->image_capability)
    tt_error_prefix(error, "its cubin is for sm_%u, not sm_%u, and its PTX does not serve",
                    kernel->image_capability, compiler->capability);
  return tt_within(status, error, "kernel %s", kernel->spec.name);
}
