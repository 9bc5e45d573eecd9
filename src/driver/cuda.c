/* Memory, modules and launches on CUDA, and the driver's table. */
#include "driver/cuda.h"

#include <string.h>

static tritune_status stream_create(void **stream, tritune_error *error) {
  return TT_CU(cuStreamCreate, stream, TT_CU_STREAM_NON_BLOCKING);
}

static void stream_destroy(void *stream) {
  tt_cu.cuStreamDestroy_v2(stream);
}

static tritune_status wait_for(void *stream, tritune_error *error) {
  return TT_CU(cuStreamSynchronize, stream);
}

static void event_destroy(void *event) {
  tt_cu.cuEventDestroy_v2(event);
}

static tritune_status event_record(void *stream, void **event, tritune_error *error) {
  void *made;
  TT_TRY(TT_CU(cuEventCreate, &made, 0));
  tritune_status status = TT_CU(cuEventRecord, made, stream);
  if (status)
    event_destroy(made);
  else
    *event = made;
  return status;
}

static tritune_status event_query(void *event, bool *is_reached, tritune_error *error) {
  int result = tt_cu.cuEventQuery(event);
  *is_reached = !result;
  return tt_cu_check(result == TT_CUDA_ERROR_NOT_READY ? 0 : result, "cuEventQuery", error);
}

static tritune_status alloc(tt_memory *memory, tritune_error *error) {
  void **data = (void **)&memory->data;
  if (memory->kind == TT_HOST_MEMORY)
    return TT_CU(cuMemHostAlloc, data, memory->size, TT_CU_MEMHOSTALLOC_DEVICEMAP);
  if (memory->kind == TT_DEVICE_MEMORY) return TT_CU(cuMemAlloc_v2, data, memory->size);
  /* IPC shares whole 2 MiB blocks, and a smaller allocation has the caller's for neighbours. */
  const size_t block = TT_CUDA_GRANULE;
  TT_TRY(TT_CU(cuMemAlloc_v2, data, (memory->size + block - 1) / block * block));
  /* Where there is no IPC the memory still serves in process, and the worker says why not there. */
  tt_cu.cuIpcGetMemHandle((tt_cu_ipc_handle *)memory->handle, *data);
  return TRITUNE_OK;
}

static tritune_status map(tt_memory *memory, tritune_error *error) {
  tt_cu_ipc_handle handle;
  memcpy(&handle, memory->handle, sizeof handle);
  return TT_CU(cuIpcOpenMemHandle_v2, (void **)&memory->data, handle,
               TT_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static void dealloc(tt_memory *memory) {
  if (memory->kind == TT_HOST_MEMORY)
    tt_cu.cuMemFreeHost(memory->data);
  else if (memory->kind == TT_MAPPED_MEMORY)
    tt_cu.cuIpcCloseMemHandle(memory->data);
  else
    tt_cu.cuMemFree_v2(memory->data);
}

static uint64_t free_bytes(void) {
  size_t available, total;
  return tt_cu.cuMemGetInfo_v2(&available, &total) ? UINT64_MAX : available;
}

static bool is_pointer(uint64_t value) {
  int device, mapped = 0; /* an address can be reserved and not mapped */
  void *at = (void *)value;
  return !tt_cu.cuPointerGetAttribute(&device, TT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, at) &&
         (tt_cu.cuPointerGetAttribute(&mapped, TT_CU_POINTER_ATTRIBUTE_MAPPED, at) || mapped);
}

static tritune_status copy(void *to, const void *from, size_t size, void *stream,
                           tritune_error *error) {
  return TT_CU(cuMemcpyAsync, to, from, size, stream);
}

static tritune_status fill(void *to, uint8_t byte, size_t size, void *stream,
                           tritune_error *error) {
  return TT_CU(cuMemsetD8Async, to, byte, size, stream);
}

static tritune_status find_function(tt_function *function, const char *name, tritune_error *error) {
  const struct {
    int attribute;
    uint32_t *to;
  } wanted[] = {{TT_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &function->max_threads},
                {TT_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &function->static_shared},
                {TT_CU_FUNC_ATTRIBUTE_NUM_REGS, &function->registers},
                {TT_CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, &function->local_bytes}};
  TT_TRY(TT_CU(cuModuleGetFunction, &function->handle, function->module, name));
  for (size_t i = 0; i < TT_COUNT(wanted); i++)
    TT_TRY(TT_CU(cuFuncGetAttribute, (int *)wanted[i].to, wanted[i].attribute, function->handle));
  return TRITUNE_OK;
}

static void unload(tt_function *function) {
  tt_cu.cuModuleUnload(function->module);
}

static tritune_status load(const void *image, size_t size, const char *name, tt_function *function,
                           tritune_error *error) {
  (void)size;
  char log[2048] = "";
  int options[] = {TT_CU_JIT_ERROR_LOG_BUFFER, TT_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(sizeof log - 1)};
  tritune_status status = TT_CU(cuModuleLoadDataEx, &function->module, image, 2, options, values);
  if (status && *log && error) tt_error_set(error, "%s: %s", error->message, log);
  if (!status && (status = find_function(function, name, error))) unload(function);
  return status;
}

static tritune_status prepare(tt_context *base, const tt_function *function,
                              const tritune_kernel_spec *kernel, tritune_error *error) {
  uint32_t needed = kernel->shared_bytes + function->static_shared;
  uint32_t ordinary = ((tt_cuda_context *)base)->ordinary_shared_bytes;
  if (needed > ordinary) {
    TT_TRY(TT_CU(cuFuncSetAttribute, function->handle, TT_CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE,
                 TT_CU_SHARED_MEMORY_MODE_ALLOW_OVERSIZED_SHARED_MEMORY));
  } else if (needed > 48 << 10) {
    TT_TRY(TT_CU(cuFuncSetCacheConfig, function->handle, TT_CU_FUNC_CACHE_PREFER_SHARED));
    TT_TRY(TT_CU(cuFuncSetAttribute, function->handle,
                 TT_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 (int)(ordinary - function->static_shared)));
  }
  if (kernel->num_ctas > 8)
    TT_TRY(TT_CU(cuFuncSetAttribute, function->handle,
                 TT_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  return kernel->scratch_bytes ? tt_cuda_scratch_prepare(base, error) : TRITUNE_OK;
}

/* Drivers up to CUDA 13.1 set a bit in the map of a small tensor that can make its loads fault.
 * NVIDIA's remedy, which Triton and CUTLASS use, is to clear it. */
static void mend_small_map(const tritune_descriptor *d, uint32_t width, tt_tensor_map *map) {
  enum { LAST_FAULTY_DRIVER = 13010, SMALL_BYTES = 128 << 10, BIT = 85 };
  static _Atomic int known_version;
  int version = known_version;
  if (!version && !tt_cu.cuDriverGetVersion(&version)) known_version = version;
  double last_byte = 0; /* a whole number could overflow */
  for (uint32_t i = 0; i < d->rank; i++)
    last_byte += (double)(d->shape[i] - 1) * (double)d->strides[i] * width;
  if (version <= LAST_FAULTY_DRIVER && last_byte + 1 < SMALL_BYTES)
    ((unsigned char *)map)[BIT / 8] &= ~(1u << BIT % 8);
}

static tritune_status encode(const tritune_descriptor *d, uint32_t width, tt_tensor_map *out,
                             tritune_error *error) {
  uint64_t shape[5], strides[5];
  uint32_t block[5];
  static const uint32_t steps[5] = {1, 1, 1, 1, 1};
  for (uint32_t i = 0; i < d->rank; i++) {
    uint32_t from = d->rank - 1 - i;
    shape[i] = d->shape[from];
    block[i] = d->block[from];
    strides[i] = from ? d->strides[from - 1] * width : 0; /* CUDA omits the innermost */
  }
  if (d->rank && d->element == TT_CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B)
    shape[0] *= 2; /* from bytes */
  TT_TRY(TT_CU(cuTensorMapEncodeTiled, out, (int)d->element, d->rank, d->data, shape, strides,
               block, steps, TT_CU_TENSOR_MAP_INTERLEAVE_NONE, (int)d->swizzle,
               TT_CU_TENSOR_MAP_L2_PROMOTION_L2_128B, (int)d->oob_fill));
  mend_small_map(d, width, out);
  return TRITUNE_OK;
}

static int launch_with_attributes(const tt_dispatch *d, void *stream) {
  tt_cu_launch_attribute list[4], *next = list;
  if (d->cluster) {
    *next++ = (tt_cu_launch_attribute){TT_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                       {d->cluster[0], d->cluster[1], d->cluster[2]}};
    *next++ = (tt_cu_launch_attribute){TT_CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                                       {TT_CU_CLUSTER_SCHEDULING_POLICY_SPREAD}};
  }
  if (d->options & TRITUNE_COOPERATIVE)
    *next++ = (tt_cu_launch_attribute){TT_CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {1}};
  if (d->options & TRITUNE_DEPENDENT)
    *next++ =
        (tt_cu_launch_attribute){TT_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  tt_cu_launch_config config = {{d->grid[0], d->grid[1], d->grid[2]},
                                {d->threads, 1, 1},
                                d->shared_bytes,
                                stream,
                                list,
                                (unsigned)(next - list)};
  return tt_cu.cuLaunchKernelEx(&config, d->function, d->params, NULL);
}

static inline int launch_here(const tt_dispatch *d, void *stream) {
  if (d->cluster || d->options) return launch_with_attributes(d, stream);
  return tt_cu.cuLaunchKernel(d->function, d->grid[0], d->grid[1], d->grid[2], d->threads, 1, 1,
                              d->shared_bytes, stream, d->params, NULL);
}

/* The context is nearly always current, so it is pushed only after a launch says that it is not. */
static tritune_status launch(tt_context *context, const tt_dispatch *dispatch, void *stream,
                             tritune_error *error) {
  int result = launch_here(dispatch, stream);
  if (result == TT_CUDA_ERROR_INVALID_CONTEXT || result == TT_CUDA_ERROR_INVALID_HANDLE) {
    tt_scope scope;
    TT_TRY(tt_cuda_enter(context, &scope, error));
    result = launch_here(dispatch, stream);
    tt_cuda_leave(&scope);
  }
  return tt_cu_check(result, "the launch", error);
}

static tritune_status graph_begin(void *stream, tritune_error *error) {
  return TT_CU(cuStreamBeginCapture_v2, stream, TT_CU_STREAM_CAPTURE_MODE_RELAXED);
}

static tritune_status graph_end(void *stream, void **graph, tritune_error *error) {
  void *recorded;
  TT_TRY(TT_CU(cuStreamEndCapture, stream, &recorded));
  tritune_status status = TT_CU(cuGraphInstantiateWithFlags, graph, recorded, 0);
  tt_cu.cuGraphDestroy(recorded);
  return status;
}

static tritune_status graph_launch(void *graph, void *stream, tritune_error *error) {
  return TT_CU(cuGraphLaunch, graph, stream);
}

static void graph_destroy(void *graph) {
  tt_cu.cuGraphExecDestroy(graph);
}

static tritune_status open_device(int index, tt_context **context, tritune_error *error) {
  return tt_cuda_open(&tt_cuda_driver, index, context, error);
}

static tritune_status locate(void *stream, const void *pointer, tt_context **context,
                             bool *capturing, tritune_error *error) {
  return tt_cuda_locate(&tt_cuda_driver, stream, pointer, context, capturing, error);
}

const tt_driver tt_cuda_driver = {.name = "cuda",
                                  .bytes_per_microsecond = 2e6,
                                  .count = tt_cuda_count,
                                  .open = open_device,
                                  .show_only = tt_cuda_show_only,
                                  .locate = locate,
                                  .enter = tt_cuda_enter,
                                  .leave = tt_cuda_leave,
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
                                  .fold = tt_cuda_fold,
                                  .unfold = tt_cuda_unfold,
                                  .free_bytes = free_bytes,
                                  .is_pointer = is_pointer,
                                  .copy = copy,
                                  .fill = fill,
                                  .scratch_alloc = tt_cuda_scratch_alloc,
                                  .scratch_free = tt_cuda_scratch_free,
                                  .load = load,
                                  .unload = unload,
                                  .prepare = prepare,
                                  .encode = encode,
                                  .warm_up = tt_cuda_warm_up,
                                  .scan = tt_cuda_scan,
                                  .timer_create = tt_cuda_timer_create,
                                  .timer_destroy = tt_cuda_timer_destroy,
                                  .timer_mark = tt_cuda_timer_mark,
                                  .timer_read = tt_cuda_timer_read,
                                  .gate_close = tt_cuda_gate_close,
                                  .gate_open = tt_cuda_gate_open,
                                  .graph_begin = graph_begin,
                                  .graph_end = graph_end,
                                  .graph_launch = graph_launch,
                                  .graph_destroy = graph_destroy};
