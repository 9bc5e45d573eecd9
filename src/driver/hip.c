/* Memory, modules and launches on HIP, and the driver's table. */
#include "driver/hip.h"

#include <stdlib.h>
#include <string.h>

static tritune_status stream_create(void **stream, tritune_error *error) {
  return TT_HIP(hipStreamCreateWithFlags, stream, TT_hipStreamNonBlocking);
}

static void stream_destroy(void *stream) {
  tt_hip.hipStreamDestroy(stream);
}

static tritune_status wait_for(void *stream, tritune_error *error) {
  return TT_HIP(hipStreamSynchronize, stream);
}

static void event_destroy(void *event) {
  tt_hip.hipEventDestroy(event);
}

static tritune_status event_record(void *stream, void **event, tritune_error *error) {
  void *made;
  TT_TRY(TT_HIP(hipEventCreate, &made));
  tritune_status status = TT_HIP(hipEventRecord, made, stream);
  if (status)
    event_destroy(made);
  else
    *event = made;
  return status;
}

static tritune_status event_query(void *event, bool *is_reached, tritune_error *error) {
  int result = tt_hip.hipEventQuery(event);
  *is_reached = !result;
  return tt_hip_check(result == TT_hipErrorNotReady ? 0 : result, "hipEventQuery", error);
}

static tritune_status alloc(tt_memory *memory, tritune_error *error) {
  void **data = (void **)&memory->data;
  if (memory->kind == TT_HOST_MEMORY) return TT_HIP(hipHostMalloc, data, memory->size, 0);
  if (memory->kind == TT_DEVICE_MEMORY) return TT_HIP(hipMalloc, data, memory->size);
  /* Smaller allocations are cut from blocks that they share with the caller's. */
  const size_t block = TT_HIP_GRANULE;
  TT_TRY(TT_HIP(hipMalloc, data, (memory->size + block - 1) / block * block));
  /* Where there is no IPC the memory still serves in process, and the worker says why not there. */
  (void)TT_HIP_DID(hipIpcGetMemHandle, (tt_hip_ipc_handle *)memory->handle, *data);
  return TRITUNE_OK;
}

static tritune_status map(tt_memory *memory, tritune_error *error) {
  tt_hip_ipc_handle handle;
  memcpy(&handle, memory->handle, sizeof handle);
  /* The one flag that is allowed, hipIpcMemLazyEnablePeerAccess, went from 0 to 1 within ROCm 5. */
  int result = tt_hip.hipIpcOpenMemHandle((void **)&memory->data, handle, 1);
  if (result == TT_hipErrorInvalidValue)
    result = tt_hip.hipIpcOpenMemHandle((void **)&memory->data, handle, 0);
  return tt_hip_check(result, "hipIpcOpenMemHandle", error);
}

static void dealloc(tt_memory *memory) {
  if (memory->kind == TT_HOST_MEMORY)
    tt_hip.hipHostFree(memory->data);
  else if (memory->kind == TT_MAPPED_MEMORY)
    tt_hip.hipIpcCloseMemHandle(memory->data);
  else
    tt_hip.hipFree(memory->data);
}

static uint64_t free_bytes(void) {
  size_t available, total;
  return TT_HIP_DID(hipMemGetInfo, &available, &total) ? available : UINT64_MAX;
}

static bool is_pointer(uint64_t value) {
  int device = -1;
  return TT_HIP_DID(hipPointerGetAttribute, &device, TT_HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                    (void *)value) &&
         device >= 0;
}

static tritune_status copy(void *to, const void *from, size_t size, void *stream,
                           tritune_error *error) {
  return TT_HIP(hipMemcpyAsync, to, from, size, TT_hipMemcpyDefault, stream);
}

static tritune_status fill(void *to, uint8_t byte, size_t size, void *stream,
                           tritune_error *error) {
  return TT_HIP(hipMemsetAsync, to, byte, size, stream);
}

/* A pool of our own, which keeps some memory between launches. */
static tritune_status make_scratch_pool(tt_hip_context *context, tritune_error *error) {
  if (!tt_hip.hipMemPoolCreate || !tt_hip.hipMemPoolSetAttribute ||
      !tt_hip.hipMallocFromPoolAsync || !tt_hip.hipFreeAsync)
    return tt_fail(error, TRITUNE_UNAVAILABLE, "global scratch needs ROCm 5.2 or later");
  tt_hip_pool_properties properties = {.allocation_type = TT_hipMemAllocationTypePinned,
                                       .location_type = TT_hipMemLocationTypeDevice,
                                       .location_id = context->base.info.index};
  uint64_t kept = 64 << 20;
  TT_TRY(TT_HIP(hipMemPoolCreate, &context->scratch_pool, &properties));
  return TT_HIP(hipMemPoolSetAttribute, context->scratch_pool, TT_hipMemPoolAttrReleaseThreshold,
                &kept);
}

static tritune_status scratch_alloc(tt_context *context, size_t size, void *stream, void **scratch,
                                    tritune_error *error) {
  return TT_HIP(hipMallocFromPoolAsync, scratch, size, ((tt_hip_context *)context)->scratch_pool,
                stream);
}

static void scratch_free(void *scratch, void *stream) {
  tt_hip.hipFreeAsync(scratch, stream);
}

static tritune_status find_function(tt_function *function, const char *name, tritune_error *error) {
  const struct {
    int attribute;
    uint32_t *to;
  } wanted[] = {{TT_HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &function->max_threads},
                {TT_HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &function->static_shared},
                {TT_HIP_FUNC_ATTRIBUTE_NUM_REGS, &function->registers},
                {TT_HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, &function->local_bytes}};
  TT_TRY(TT_HIP(hipModuleGetFunction, &function->handle, function->module, name));
  for (size_t i = 0; i < TT_COUNT(wanted); i++)
    TT_TRY(TT_HIP(hipFuncGetAttribute, (int *)wanted[i].to, wanted[i].attribute, function->handle));
  return TRITUNE_OK;
}

static void unload(tt_function *function) {
  tt_hip.hipModuleUnload(function->module);
  free(function->image);
}

/* The runtime reads the image for as long as the module lives, which may outlast the kernel. */
static tritune_status load(const void *image, size_t size, const char *name, tt_function *function,
                           tritune_error *error) {
  if (!(function->image = malloc(size + 1))) return tt_no_memory(error);
  memcpy(function->image, image, size + 1);
  tritune_status status = TT_HIP(hipModuleLoadData, &function->module, function->image);
  if (status) return free(function->image), status;
  if ((status = find_function(function, name, error))) unload(function);
  return status;
}

static tritune_status prepare(tt_context *base, const tt_function *function,
                              const tritune_kernel_spec *kernel, tritune_error *error) {
  (void)function;
  if (kernel->options & TRITUNE_COOPERATIVE && !tt_hip.hipModuleLaunchCooperativeKernel)
    return tt_fail(error, TRITUNE_UNAVAILABLE, "%s is too old for a cooperative launch",
                   tt_hip.path);
  if (!kernel->scratch_bytes) return TRITUNE_OK;
  tt_hip_context *context = (tt_hip_context *)base;
  pthread_mutex_lock(&context->lock);
  tritune_status status = context->scratch_pool ? TRITUNE_OK : make_scratch_pool(context, error);
  pthread_mutex_unlock(&context->lock);
  return status;
}

static inline tritune_status launch_here(const tt_dispatch *d, void *stream, tritune_error *error) {
  const uint32_t *grid = d->grid;
  int result =
      d->options & TRITUNE_COOPERATIVE
          ? tt_hip.hipModuleLaunchCooperativeKernel(d->function, grid[0], grid[1], grid[2],
                                                    d->threads, 1, 1, d->shared_bytes, stream,
                                                    d->params)
          : tt_hip.hipModuleLaunchKernel(d->function, grid[0], grid[1], grid[2], d->threads, 1, 1,
                                         d->shared_bytes, stream, d->params, NULL);
  return tt_hip_check(result, "the launch", error);
}

/* Not every ROCm refuses a launch from the wrong device, so with several it is looked up first. */
static tritune_status launch(tt_context *context, const tt_dispatch *dispatch, void *stream,
                             tritune_error *error) {
  int current = context->info.index;
  if (tt_hip.device_count > 1) TT_TRY(TT_HIP(hipGetDevice, &current));
  if (current == context->info.index) return launch_here(dispatch, stream, error);
  tt_scope scope;
  TT_TRY(tt_hip_enter(context, &scope, error));
  tritune_status status = launch_here(dispatch, stream, error);
  tt_hip_leave(&scope);
  return status;
}

static tritune_status open_device(int index, tt_context **context, tritune_error *error) {
  return tt_hip_open(&tt_hip_driver, index, context, error);
}

static tritune_status locate(void *stream, const void *pointer, tt_context **context,
                             bool *capturing, tritune_error *error) {
  return tt_hip_locate(&tt_hip_driver, stream, pointer, context, capturing, error);
}

const tt_driver tt_hip_driver = {.name = "hip",
                                 .scans_on_host = true,
                                 .count = tt_hip_count,
                                 .open = open_device,
                                 .locate = locate,
                                 .enter = tt_hip_enter,
                                 .leave = tt_hip_leave,
                                 .launch = launch,
                                 .stream_create = stream_create,
                                 .stream_destroy = stream_destroy,
                                 .wait = wait_for,
                                 .event_record = event_record,
                                 .event_query = event_query,
                                 .event_destroy = event_destroy,
                                 .alloc = alloc,
                                 .map = map,
                                 .dealloc = dealloc,
                                 .free_bytes = free_bytes,
                                 .is_pointer = is_pointer,
                                 .copy = copy,
                                 .fill = fill,
                                 .scratch_alloc = scratch_alloc,
                                 .scratch_free = scratch_free,
                                 .load = load,
                                 .unload = unload,
                                 .prepare = prepare,
                                 .scan = tt_hip_scan,
                                 .timer_create = tt_hip_timer_create,
                                 .timer_destroy = tt_hip_timer_destroy,
                                 .timer_mark = tt_hip_timer_mark,
                                 .timer_read = tt_hip_timer_read,
                                 .gate_close = tt_hip_gate_close,
                                 .gate_open = tt_hip_gate_open};
