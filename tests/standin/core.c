/* The stand-in's bookkeeping, devices, contexts and streams. */
#include <pthread.h>
#include <stdio.h>

#include "inside.h"

standin_state standin = {.capability = 90, .max_threads = 1024};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static object *objects;
static int devices = 2;
static const int contexts[] = {0, 1};
static _Thread_local struct {
  const int *stack[16];
  int depth, capture_mode;
  const char *call;
} thread;

int misused(int result, const char *what) {
  if (!*standin.misuse)
    snprintf(standin.misuse, sizeof standin.misuse, "%s: %s", thread.call, what);
  return result;
}

int begin_call(const char *name, int traits) {
  pthread_mutex_lock(&lock);
  thread.call = name;
  if (standin.calls < STANDIN_TRACE) standin.trace[standin.calls] = name;
  if (++standin.calls == standin.fail.call ||
      (standin.fail.function && !strcmp(standin.fail.function, name)))
    return standin.failed = name, standin.fail.result;
  if (traits & IN_CONTEXT && !thread.depth)
    return misused(TT_CUDA_ERROR_INVALID_CONTEXT, "there is no current context");
  if (traits & BLOCKS && gate_is_closed()) misused(0, "the gate is closed");
  if (traits & BLOCKS && standin.captures &&
      thread.capture_mode != TT_CU_STREAM_CAPTURE_MODE_RELAXED)
    return misused(CAPTURE_UNSUPPORTED, "it ruins a capture");
  return 0;
}

void end_call(const int *unused) {
  pthread_mutex_unlock(&lock);
}

void *object_new(kind of, size_t size, int *tally) {
  object *made = malloc(sizeof *made);
  void *block;
  if (!made || posix_memalign(&block, 512, 256 + size)) abort();
  *made = (object){objects, of, current_device(), tally, size, (char *)block + 256, block};
  objects = made;
  if (tally) ++*tally;
  return of > SCRATCH ? memset(made->data, 0, size) : made->data;
}

object *object_at(kind of, const void *address) {
  object *at = objects;
  while (at && (at->kind != of || (uintptr_t)address - (uintptr_t)at->data >= at->size))
    at = at->next;
  return at;
}

int object_free(kind of, const void *address) {
  object **link = &objects;
  while (*link && ((*link)->kind != of || (*link)->data != address)) link = &(*link)->next;
  object *found = *link;
  if (!found) return misused(TT_CUDA_ERROR_INVALID_HANDLE, "it is not live");
  *link = found->next;
  if (found->tally) --*found->tally;
  free(found->block);
  free(found);
  return 0;
}

int current_device(void) {
  return thread.depth ? *thread.stack[thread.depth - 1] : -1;
}

static bool is_default(const void *stream) {
  return (uintptr_t)stream <= 2;
}

int device_of(const void *stream) {
  return is_default(stream) ? current_device() : ((const standin_stream *)stream)->device;
}

bool is_capturing(const void *stream) {
  return !is_default(stream) && ((const standin_stream *)stream)->capturing;
}

static int variable(const char *name, int otherwise) {
  const char *value = getenv(name);
  return value ? (int)strtol(value, NULL, 10) : otherwise;
}

int cuInit(unsigned flags) {
  CALL(0);
  devices = variable("STANDIN_DEVICES", devices);
  standin.capability = variable("STANDIN_CAPABILITY", standin.capability);
  const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *name = getenv("STANDIN_NAME");
  if (visible && name && strcmp(visible, name) != 0) return NO_DEVICE;
  return variable("STANDIN_INIT_RESULT", 0);
}

int cuDriverGetVersion(int *version) {
  CALL(0);
  return *version = 12080, 0;
}

int cuGetErrorName(int result, const char **name) {
  *name = result == TT_CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
          : result == NO_DEVICE                 ? "CUDA_ERROR_NO_DEVICE"
                                                : NULL;
  return *name ? 0 : STANDIN_INVALID_VALUE;
}

int cuGetErrorString(int result, const char **text) {
  *text = result == TT_CUDA_ERROR_OUT_OF_MEMORY ? "out of memory"
          : result == NO_DEVICE                 ? "the stand-in has no device"
                                                : NULL;
  return *text ? 0 : STANDIN_INVALID_VALUE;
}

int cuDeviceGetCount(int *count) {
  CALL(0);
  return *count = devices, 0;
}

int cuDeviceGetName(char *name, int room, int device) {
  CALL(0);
  return snprintf(name, (size_t)room, "Stand-in GPU"), 0;
}

int cuDeviceGetUuid_v2(void *uuid, int device) {
  CALL(0);
  return memset(uuid, 0xa0 + device, 16), 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
  CALL(0);
  return *bytes = 1 << 30, 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  CALL(0);
  switch (attribute) {
  case TT_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return *value = 1024, 0;
  case TT_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return *value = INT32_MAX, 0;
  case TT_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case TT_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return *value = 65535, 0;
  case TT_CU_DEVICE_ATTRIBUTE_MPS_ENABLED: return *value = getenv("STANDIN_MPS") != NULL, 0;
  case TT_CU_DEVICE_ATTRIBUTE_WARP_SIZE: return *value = 32, 0;
  case TT_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = 4, 0;
  case TT_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return *value = 16 << 10, 0;
  case TT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = standin.capability / 10, 0;
  case TT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = standin.capability % 10, 0;
  case TT_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return *value = STANDIN_MAX_SHARED, 0;
  case TT_CU_DEVICE_ATTRIBUTE_MAX_OVERSIZED_SHARED_MEMORY_PER_BLOCK:
    return *value = standin.capability == 107 ? STANDIN_OVERSIZED_SHARED : 0, 0;
  default: return misused(STANDIN_INVALID_VALUE, "the attribute is unknown");
  }
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  CALL(0);
  if (device < 0 || device >= devices) return misused(STANDIN_INVALID_VALUE, "no such device");
  return *context = (void *)&contexts[device], 0;
}

int cuCtxGetCurrent(void **context) {
  CALL(0);
  return *context = thread.depth ? (void *)thread.stack[thread.depth - 1] : NULL, 0;
}

int cuCtxGetDevice(int *device) {
  CALL(IN_CONTEXT);
  return *device = current_device(), 0;
}

#ifndef STANDIN_CUDA_11
int cuCtxGetId(void *context, unsigned long long *id) {
  CALL(0);
  return *id = 1 + 2 * standin.generation + *(const int *)context, 0;
}
#endif

/* It is not counted as a call, since its failure means only that the context is an ordinary one. */
int cuCtxGetDevResource(void *context, void *resource, int type) {
  ((tt_cu_resource *)resource)->cores = standin.green_cores ? standin.green_cores : 4;
  return 0;
}

int cuCtxPushCurrent_v2(void *context) {
  CALL(0);
  if (thread.depth == TT_COUNT(thread.stack)) return misused(STANDIN_UNKNOWN, "too deep");
  thread.stack[thread.depth++] = context;
  standin.live.pushed++;
  return 0;
}

int cuCtxPopCurrent_v2(void **context) {
  CALL(RELEASES);
  if (!thread.depth) return misused(TT_CUDA_ERROR_INVALID_CONTEXT, "nothing was pushed");
  *context = (void *)thread.stack[--thread.depth];
  standin.live.pushed--;
  return injected;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  CALL(RELEASES);
  int previous = thread.capture_mode;
  if (injected && *mode) return injected;
  standin.live.relaxed += !!*mode - !!previous;
  thread.capture_mode = *mode;
  *mode = previous;
  return 0;
}

int cuStreamCreate(void **stream, unsigned flags) {
  CALL(IN_CONTEXT);
  standin_stream *made = object_new(STREAM, sizeof *made, &standin.live.streams);
  made->device = current_device();
  return *stream = made, 0;
}

int cuStreamDestroy_v2(void *stream) {
  CALL(RELEASES);
  return object_free(STREAM, stream) | injected;
}

int cuStreamSynchronize(void *stream) {
  run_callback();
  CALL(BLOCKS);
  return is_capturing(stream) ? misused(CAPTURE_UNSUPPORTED, "the stream is capturing") : 0;
}

/* Streams of one context share theirs, which is all that tritune may conclude from it. */
int cuStreamGetId(void *stream, unsigned long long *id) {
  CALL(0);
  if (is_capturing(stream)) return misused(CAPTURE_UNSUPPORTED, "it ruins a capture");
  return *id = 1 + 2 * standin.generation + device_of(stream), 0;
}

int cuStreamGetCtx(void *stream, void **context) {
  CALL(0);
  if (device_of(stream) < 0) return TT_CUDA_ERROR_INVALID_CONTEXT;
  return *context = (void *)&contexts[device_of(stream)], 0;
}

int cuStreamIsCapturing(void *stream, int *status) {
  CALL(0);
  if (!stream && standin.captures) return TT_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  return device_of(stream) < 0 ? TT_CUDA_ERROR_INVALID_CONTEXT
                               : (*status = is_capturing(stream), 0);
}

static const object *newest_at_query;

/* A capture's graph is its stream's address. */
int cuStreamGetCaptureInfo_v3(void *stream, int *status, uint64_t *id, void **graph,
                              const void **dependencies, const void **edges, size_t *count) {
  CALL(0);
  newest_at_query = objects;
  if ((*status = is_capturing(stream))) {
    *id = 1 + ((const standin_stream *)stream)->graph;
    *graph = stream;
  }
  return 0;
}

int cuUserObjectCreate(void **made, void *data, void (*destroy)(void *), unsigned references,
                       unsigned flags) {
  CALL(0);
  if (flags != TT_CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return STANDIN_INVALID_VALUE;
  standin.user_object = (standin_user_object){destroy, data, NULL, references};
  return *made = &standin.user_object, 0;
}

int cuUserObjectRelease(void *handle, unsigned count) {
  CALL(RELEASES);
  standin_user_object *held = handle;
  if (!(held->references -= count)) held->destroy(held->data);
  return injected;
}

int cuGraphRetainUserObject(void *graph, void *handle, unsigned count, unsigned flags) {
  CALL(0);
  standin_user_object *held = handle;
  held->graph = graph;
  held->references += count;
  if (objects != newest_at_query && objects->tally == &standin.live.memory) {
    objects->tally = &standin.graph_allocations;
    standin.live.memory--, standin.graph_allocations++;
  }
  return 0;
}
