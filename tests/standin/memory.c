/* The stand-in's memory. Work on a stream is done at once. */
#include "inside.h"

enum { MEMORY_BYTES = 1 << 30 };

static size_t used;

int cuMemGetInfo_v2(size_t *available, size_t *total) {
  CALL(IN_CONTEXT);
  return *available = MEMORY_BYTES - used, *total = MEMORY_BYTES, 0;
}

static int allocate(kind of, void **data, size_t size, int *tally) {
  if (!size) return misused(STANDIN_INVALID_VALUE, "the size is 0");
  if (size > MEMORY_BYTES - used) return TT_CUDA_ERROR_OUT_OF_MEMORY;
  used += size;
  return *data = object_new(of, size, tally), 0;
}

static int release(kind of, void *data) {
  const object *found = object_at(of, data);
  if (found) used -= found->size;
  return object_free(of, data);
}

int cuMemAlloc_v2(void **data, size_t size) {
  CALL(IN_CONTEXT | BLOCKS);
  return allocate(MEMORY, data, size, &standin.live.memory);
}

int cuMemFree_v2(void *data) {
  CALL(IN_CONTEXT | BLOCKS | RELEASES);
  return release(MEMORY, data) | injected;
}

int cuMemHostAlloc(void **data, size_t size, unsigned flags) {
  CALL(IN_CONTEXT | BLOCKS);
  return allocate(HOST_MEMORY, data, size, &standin.live.host_memory);
}

int cuMemFreeHost(void *data) {
  CALL(IN_CONTEXT | BLOCKS | RELEASES);
  forget_gate();
  return release(HOST_MEMORY, data) | injected;
}

int cuMemcpyAsync(void *to, const void *from, size_t size, void *stream) {
  CALL(IN_CONTEXT);
  if (!is_capturing(stream)) memmove(to, from, size);
  return 0;
}

int cuMemsetD8Async(void *to, unsigned char byte, size_t size, void *stream) {
  CALL(IN_CONTEXT);
  standin.fill.data = to;
  standin.fill.size = size;
  standin.filled_bytes += size;
  standin.fill.stream = stream;
  if (!is_capturing(stream)) memset(to, byte, size);
  return 0;
}

int cuMemcpy2DAsync_v2(const cuda_copy_2d *copy, void *stream) {
  CALL(IN_CONTEXT);
  for (size_t row = 0; !is_capturing(stream) && row < copy->height; row++)
    memmove((char *)copy->to.device + row * copy->to.pitch,
            (char *)copy->from.device + row * copy->from.pitch, copy->width);
  return 0;
}

int cuMemsetD2D8Async(void *to, size_t pitch, unsigned char byte, size_t width, size_t height,
                      void *stream) {
  CALL(IN_CONTEXT);
  for (size_t row = 0; !is_capturing(stream) && row < height; row++)
    memset((char *)to + row * pitch, byte, width);
  return 0;
}

int cuMemPoolCreate(void **pool, const tt_cu_pool_properties *properties) {
  CALL(IN_CONTEXT | BLOCKS);
  if (properties->location_id != current_device()) misused(0, "the pool is on another device");
  return *pool = object_new(POOL, 1, NULL), 0;
}

int cuMemPoolSetAttribute(void *pool, int attribute, void *value) {
  CALL(0);
  return object_at(POOL, pool) ? 0 : misused(STANDIN_INVALID_VALUE, "there is no such pool");
}

int cuMemAllocFromPoolAsync(void **data, size_t size, void *pool, void *stream) {
  CALL(IN_CONTEXT);
  const object *from = object_at(POOL, pool);
  if (!from || from->device != device_of(stream))
    return misused(STANDIN_INVALID_VALUE, "the stream's device has no such pool");
  if (gate_is_closed()) misused(0, "the gate is closed");
  int result = allocate(SCRATCH, data, size, &standin.live.scratch);
  if (result) return result;
  standin.scratch.data = *data;
  standin.scratch.size = size;
  standin.scratch.stream = stream;
  return 0;
}

int cuMemFreeAsync(void *data, void *stream) {
  CALL(IN_CONTEXT | RELEASES);
  standin.scratch.freed_on = stream;
  return release(SCRATCH, data) | injected;
}

int cuPointerGetAttribute(void *value, int attribute, const void *pointer) {
  CALL(0);
  const object *found = object_at(MEMORY, pointer);
  if (!found || attribute != TT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return STANDIN_INVALID_VALUE;
  return *(int *)value = found->device, 0;
}

int cuIpcGetMemHandle(tt_cu_ipc_handle *handle, void *data) {
  CALL(IN_CONTEXT);
  return NOT_SUPPORTED;
}

int cuIpcOpenMemHandle_v2(void **data, tt_cu_ipc_handle handle, unsigned flags) {
  CALL(IN_CONTEXT);
  return NOT_SUPPORTED;
}

int cuIpcCloseMemHandle(void *data) {
  CALL(IN_CONTEXT);
  return misused(STANDIN_INVALID_VALUE, "nothing is open");
}
