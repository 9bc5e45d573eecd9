/* Finding, describing and entering CUDA contexts. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver/cuda.h"

static _Atomic(tt_cuda_context *) contexts;
static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;

/* From sm_107 on, a block may also take most of the L1 cache as shared memory. */
static void add_oversized_shared_memory(tt_cuda_context *context) {
  tritune_device_info *info = &context->base.info;
  int bytes = 0;
  context->ordinary_shared_bytes = info->max_shared_bytes;
  if (context->base.capability >= 107)
    tt_cu.cuDeviceGetAttribute(&bytes, TT_CU_DEVICE_ATTRIBUTE_MAX_OVERSIZED_SHARED_MEMORY_PER_BLOCK,
                               info->index);
  info->max_shared_bytes = TT_MAX(info->max_shared_bytes, (uint32_t)bytes);
}

static tritune_status describe(tt_context *context, tritune_error *error) {
  tritune_device_info *info = &context->info;
  uint32_t l2, major, minor;
  const struct {
    int attribute;
    uint32_t *to;
  } wanted[] = {{TT_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &info->max_threads},
                {TT_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &info->max_grid[0]},
                {TT_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &info->max_grid[1]},
                {TT_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &info->max_grid[2]},
                {TT_CU_DEVICE_ATTRIBUTE_WARP_SIZE, &info->warp_size},
                {TT_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &info->cores},
                {TT_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &info->max_shared_bytes},
                {TT_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &l2},
                {TT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
                {TT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor}};
  unsigned char uuid[16];
  size_t memory;
  TT_TRY(TT_CU(cuCtxGetDevice, &info->index));
  for (size_t i = 0; i < TT_COUNT(wanted); i++)
    TT_TRY(TT_CU(cuDeviceGetAttribute, (int *)wanted[i].to, wanted[i].attribute, info->index));
  TT_TRY(TT_CU(cuDeviceGetName, context->name, sizeof context->name, info->index));
  TT_TRY(TT_CU(cuDeviceGetUuid_v2, uuid, info->index));
  TT_TRY(TT_CU(cuDeviceTotalMem_v2, &memory, info->index));
  TT_TRY(TT_CU(cuDriverGetVersion, &context->runtime_version));
  for (size_t i = 0; i < sizeof uuid; i++) snprintf(context->identity + 2 * i, 3, "%02x", uuid[i]);
  int has_mps = 0; /* a driver before CUDA 12.3 does not say */
  tt_cu.cuDeviceGetAttribute(&has_mps, TT_CU_DEVICE_ATTRIBUTE_MPS_ENABLED, info->index);
  context->shares_faults = has_mps;
  /* A green context has some of the device's cores. */
  tt_cu_resource own = {0};
  void *handle = ((tt_cuda_context *)context)->handle;
  if (tt_cu.cuCtxGetDevResource &&
      !tt_cu.cuCtxGetDevResource(handle, &own, TT_CU_DEV_RESOURCE_TYPE_SM))
    context->is_partition = own.cores && own.cores < info->cores;
  if (context->is_partition) info->cores = own.cores;
  context->capability = major * 10 + minor;
  context->max_cluster = major >= 9 ? 16 : 1;
  context->granule = TT_CUDA_GRANULE;
  add_oversized_shared_memory((tt_cuda_context *)context);
  snprintf(context->arch, sizeof context->arch, "sm_%u", context->capability);
  info->driver = "cuda";
  info->name = context->name;
  info->arch = context->arch;
  info->features = "";
  info->memory_bytes = memory;
  info->l2_bytes = l2;
  return TRITUNE_OK;
}

/* Nothing in a UUID says whether it is a whole GPU's or a MIG instance's. */
bool tt_cuda_show_only(const char *identity) {
  const char *now = getenv("CUDA_VISIBLE_DEVICES"), *at = identity;
  char name[48];
  if (strlen(identity) != 32) return false;
  snprintf(name, sizeof name, "MIG-%.8s-%.4s-%.4s-%.4s-%.12s", at, at + 8, at + 12, at + 16,
           at + 20);
  if (now && !strcmp(now, name)) return false;
  if (!now || strlen(now) < 3 || strcmp(now + 3, name + 3) != 0)
    memcpy(name, (char[]){'G', 'P', 'U'}, 3);
  return !setenv("CUDA_VISIBLE_DEVICES", name, 1);
}

static tt_cuda_context *known(unsigned long long id) {
  tt_cuda_context *at = atomic_load_explicit(&contexts, memory_order_acquire);
  while (at && at->id != id) at = at->next;
  return at;
}

static tritune_status meet(const tt_driver *driver, void *handle, unsigned long long id,
                           tritune_error *error) {
  if (known(id)) return TRITUNE_OK;
  tt_cuda_context *context = calloc(1, sizeof *context);
  if (!context) return tt_no_memory(error);
  context->base.driver = driver;
  context->handle = handle;
  context->id = id;
  tt_scope scope;
  tritune_status status = tt_cuda_enter(&context->base, &scope, error);
  if (!status) {
    status = describe(&context->base, error);
    tt_cuda_leave(&scope);
  }
  if (status) return free(context), status;
  pthread_mutex_init(&context->lock, NULL);
  pthread_mutex_init(&context->base.modules_lock, NULL);
  context->next = atomic_load(&contexts);
  atomic_store(&contexts, context);
  return TRITUNE_OK;
}

static tritune_status wrap(const tt_driver *driver, void *handle, tt_context **context,
                           tritune_error *error) {
  unsigned long long id;
  TT_TRY(TT_CU(cuCtxGetId, handle, &id));
  if (!known(id)) {
    pthread_mutex_lock(&contexts_lock);
    tritune_status status = meet(driver, handle, id, error);
    pthread_mutex_unlock(&contexts_lock);
    if (status) return status;
  }
  *context = (tt_context *)known(id);
  return TRITUNE_OK;
}

tritune_status tt_cuda_count(int *count, tritune_error *error) {
  TT_TRY(tt_cu_start(error));
  TT_TRY(TT_CU(cuDeviceGetCount, count));
  return *count ? TRITUNE_OK : tt_fail(error, TRITUNE_UNAVAILABLE, "there is no CUDA device");
}

tritune_status tt_cuda_open(const tt_driver *driver, int index, tt_context **context,
                            tritune_error *error) {
  void *handle;
  int count;
  TT_TRY(tt_cuda_count(&count, error));
  TT_TRY(TT_CU(cuDevicePrimaryCtxRetain, &handle, index));
  return wrap(driver, handle, context, error);
}

/* No two streams ever share an id, so one query stands for two where a thread keeps its stream.
 * Asking for the id ruins a capture. */
static tritune_status context_of(const tt_driver *driver, void *stream, tt_context **context,
                                 tritune_error *error) {
  static _Thread_local struct {
    unsigned long long id;
    tt_context *context;
  } last;
  unsigned long long id;
  void *handle;
  bool has_id = !tt_cu.cuStreamGetId(stream, &id);
  if (has_id && last.context && last.id == id) return *context = last.context, TRITUNE_OK;
  TT_TRY(TT_CU(cuStreamGetCtx, stream, &handle));
  TT_TRY(wrap(driver, handle, context, error));
  if (has_id) last.id = id, last.context = *context;
  return TRITUNE_OK;
}

tritune_status tt_cuda_locate(const tt_driver *driver, void *stream, const void *pointer,
                              tt_context **context, bool *capturing, tritune_error *error) {
  TT_TRY(tt_cu_start(error));
  int capture = 0, index = 0;
  void *handle = NULL;
  /* 0, 1 and 2 are the default streams, which belong to the current context. */
  bool is_default = (uintptr_t)stream <= 2;
  int result = tt_cu.cuStreamIsCapturing(stream, &capture);
  if (!is_default && result != TT_CUDA_ERROR_INVALID_CONTEXT) /* a wrong guess ruins a capture */
    TT_TRY(tt_cu_check(result, "cuStreamIsCapturing", error));
  /* Work on the legacy stream would ruin the capture of a blocking one. */
  *capturing = result ? result == TT_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : capture;
  if (*capturing || is_default) TT_TRY(TT_CU(cuCtxGetCurrent, &handle));
  if (!is_default && !result && !capture) return context_of(driver, stream, context, error);
  if (!handle && !is_default) TT_TRY(TT_CU(cuStreamGetCtx, stream, &handle));
  if (handle) return wrap(driver, handle, context, error);
  if (!pointer ||
      tt_cu.cuPointerGetAttribute(&index, TT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer))
    index = 0;
  return tt_cuda_open(driver, index, context, error);
}

tritune_status tt_cuda_enter(tt_context *context, tt_scope *scope, tritune_error *error) {
  *scope = (tt_scope){context, TT_CU_STREAM_CAPTURE_MODE_RELAXED};
  TT_TRY(TT_CU(cuCtxPushCurrent_v2, ((tt_cuda_context *)context)->handle));
  if (tt_cu.cuThreadExchangeStreamCaptureMode(&scope->previous)) scope->previous = -1;
  return TRITUNE_OK;
}

void tt_cuda_leave(tt_scope *scope) {
  void *popped;
  if (scope->previous >= 0) tt_cu.cuThreadExchangeStreamCaptureMode(&scope->previous);
  tt_cu.cuCtxPopCurrent_v2(&popped);
}
