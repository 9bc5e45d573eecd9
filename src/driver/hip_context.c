/* Finding, describing and entering HIP devices. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver/hip.h"

static _Atomic(tt_hip_context *) contexts;
static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;

/* Only the properties hold "gfx942:sramecc+:xnack-", and no other field of theirs starts so. */
static tritune_status read_architecture(tt_hip_context *context, tritune_error *error) {
  tt_hip_properties properties = {0};
  TT_TRY(TT_HIP(hipGetDeviceProperties, &properties, context->base.info.index));
  const char *name = memmem(properties.rest, sizeof properties.rest - 1, "gfx", 3);
  if (!name) return tt_fail(error, TRITUNE_DRIVER, "HIP does not name the device's architecture");
  size_t length = strcspn(name, ":");
  snprintf(context->base.arch, sizeof context->base.arch, "%.*s", (int)length, name);
  snprintf(context->features, sizeof context->features, "%s", name + length + !!name[length]);
  return TRITUNE_OK;
}

static tritune_status describe(tt_hip_context *hip, int index, tritune_error *error) {
  tt_context *context = &hip->base;
  tritune_device_info *info = &context->info;
  uint32_t l2;
  const struct {
    int attribute;
    uint32_t *to;
  } wanted[] = {{TT_hipDeviceAttributeMaxThreadsPerBlock, &info->max_threads},
                {TT_hipDeviceAttributeMaxGridDimX, &info->max_grid[0]},
                {TT_hipDeviceAttributeMaxGridDimY, &info->max_grid[1]},
                {TT_hipDeviceAttributeMaxGridDimZ, &info->max_grid[2]},
                {TT_hipDeviceAttributeWarpSize, &info->warp_size},
                {TT_hipDeviceAttributeMultiprocessorCount, &info->cores},
                {TT_hipDeviceAttributeMaxSharedMemoryPerBlock, &info->max_shared_bytes},
                {TT_hipDeviceAttributeL2CacheSize, &l2}};
  size_t memory;
  char bus[24] = "";
  *info =
      (tritune_device_info){"hip", index, context->name, context->arch, .features = hip->features};
  for (size_t i = 0; i < TT_COUNT(wanted); i++)
    TT_TRY(TT_HIP(hipDeviceGetAttribute, (int *)wanted[i].to, wanted[i].attribute, index));
  TT_TRY(TT_HIP(hipDeviceGetName, context->name, sizeof context->name - 1, index));
  TT_TRY(TT_HIP(hipDeviceGetPCIBusId, bus, sizeof bus - 1, index));
  /* The partitions of one GPU differ only in their PCI function, which HIP gives as 0. */
  snprintf(context->identity, sizeof context->identity, "%s #%d", bus, index);
  TT_TRY(TT_HIP(hipDeviceTotalMem, &memory, index));
  TT_TRY(TT_HIP(hipRuntimeGetVersion, &context->runtime_version));
  TT_TRY(read_architecture(hip, error));
  context->library = tt_hip.path;
  context->max_cluster = 1;
  context->granule = TT_HIP_GRANULE;
  context->max_axis_threads = UINT32_MAX;
  /* HIP reports one die's L2, and nothing of the Infinity Cache behind it, of up to 256 MiB. */
  context->cache_bytes = TT_MIN(256 << 20, memory / 64);
  info->memory_bytes = memory;
  info->l2_bytes = l2;
  return TRITUNE_OK;
}

static tt_hip_context *known(int index) {
  tt_hip_context *at = atomic_load_explicit(&contexts, memory_order_acquire);
  while (at && at->base.info.index != index) at = at->next;
  return at;
}

static tritune_status meet(const tt_driver *driver, int index, tritune_error *error) {
  if (known(index)) return TRITUNE_OK;
  tt_hip_context *context = calloc(1, sizeof *context);
  if (!context) return tt_no_memory(error);
  context->base.driver = driver;
  tritune_status status = describe(context, index, error);
  if (status) return free(context), status;
  pthread_mutex_init(&context->lock, NULL);
  pthread_mutex_init(&context->base.modules_lock, NULL);
  context->next = atomic_load(&contexts);
  atomic_store(&contexts, context);
  return TRITUNE_OK;
}

tritune_status tt_hip_count(int *count, tritune_error *error) {
  TT_TRY(tt_hip_start(error));
  *count = tt_hip.device_count;
  return TRITUNE_OK;
}

tritune_status tt_hip_open(const tt_driver *driver, int index, tt_context **context,
                           tritune_error *error) {
  TT_TRY(tt_hip_start(error));
  if (!known(index)) {
    pthread_mutex_lock(&contexts_lock);
    tritune_status status = meet(driver, index, error);
    pthread_mutex_unlock(&contexts_lock);
    if (status) return status;
  }
  *context = (tt_context *)known(index);
  return TRITUNE_OK;
}

/* Every thread has a current device, so `pointer` is not needed. */
tritune_status tt_hip_locate(const tt_driver *driver, void *stream, const void *pointer,
                             tt_context **context, bool *capturing, tritune_error *error) {
  (void)pointer;
  TT_TRY(tt_hip_start(error));
  int capture = 0, index = 0, result = tt_hip.hipStreamIsCapturing(stream, &capture);
  /* Work on the null stream would ruin the capture of a blocking one. */
  *capturing = result ? result == TT_hipErrorStreamCaptureImplicit : capture;
  if (result) tt_hip.hipGetLastError();
  if ((uintptr_t)stream <= 2) /* the default streams */
    TT_TRY(TT_HIP(hipGetDevice, &index));
  else if ((index = tt_hip.hipGetStreamDeviceId(stream)) < 0)
    return tt_invalid(error, "%p is not a stream of %s", stream, tt_hip.path);
  else if (!*capturing) /* a wrong guess ruins a capture */
    TT_TRY(tt_hip_check(result, "hipStreamIsCapturing", error));
  return tt_hip_open(driver, index, context, error);
}

tritune_status tt_hip_enter(tt_context *context, tt_scope *scope, tritune_error *error) {
  *scope = (tt_scope){context, TT_hipStreamCaptureModeRelaxed};
  TT_TRY(TT_HIP(hipGetDevice, &scope->previous_device));
  if (scope->previous_device != context->info.index)
    TT_TRY(TT_HIP(hipSetDevice, context->info.index));
  if (!tt_hip.hipThreadExchangeStreamCaptureMode ||
      !TT_HIP_DID(hipThreadExchangeStreamCaptureMode, &scope->previous))
    scope->previous = -1;
  return TRITUNE_OK;
}

void tt_hip_leave(tt_scope *scope) {
  if (scope->previous >= 0) tt_hip.hipThreadExchangeStreamCaptureMode(&scope->previous);
  if (scope->previous_device != scope->context->info.index)
    tt_hip.hipSetDevice(scope->previous_device);
}
