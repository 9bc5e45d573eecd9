/* CUDA's driver is loaded at run time, so that building the example needs no toolkit. */
#include "device.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { STREAM_NON_BLOCKING = 1, CAPTURE_MODE_THREAD_LOCAL = 1 };

/* Every argument is an integer or a pointer, so no prototypes are needed. */
typedef int (*cuda_function)();

static cuda_function find(const char *name) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = library ? dlsym(library, name) : NULL;
  if (function) return (cuda_function)function;
  fprintf(stderr, "%s\n", dlerror());
  exit(1);
}

static void check(int result, const char *name) {
  if (!result) return;
  fprintf(stderr, "%s failed with CUDA error %d\n", name, result);
  exit(1);
}

#define CUDA(name, ...) check(find(#name)(__VA_ARGS__), #name)

void *stream_create(void) {
  void *context = NULL, *stream = NULL;
  CUDA(cuInit, 0);
  CUDA(cuDevicePrimaryCtxRetain, &context, 0);
  CUDA(cuCtxPushCurrent_v2, context);
  CUDA(cuStreamCreate, &stream, STREAM_NON_BLOCKING);
  return stream;
}

void stream_destroy(void *stream) {
  CUDA(cuStreamDestroy_v2, stream);
  CUDA(cuCtxPopCurrent_v2, &(void *){NULL});
}

void *memory_alloc(size_t bytes) {
  void *memory = NULL;
  CUDA(cuMemAlloc_v2, &memory, bytes);
  return memory;
}

void memory_free(void *memory) {
  CUDA(cuMemFree_v2, memory);
}

void memory_copy(void *stream, void *to, const void *from, size_t bytes) {
  CUDA(cuMemcpyAsync, to, from, bytes, stream);
  CUDA(cuStreamSynchronize, stream);
}

void *graph_record(void *stream, void (*enqueue)(void *user), void *user) {
  void *recorded = NULL, *graph = NULL;
  CUDA(cuStreamBeginCapture_v2, stream, CAPTURE_MODE_THREAD_LOCAL);
  enqueue(user);
  CUDA(cuStreamEndCapture, stream, &recorded);
  CUDA(cuGraphInstantiateWithFlags, &graph, recorded, 0ULL);
  CUDA(cuGraphDestroy, recorded);
  return graph;
}

void graph_replay(void *graph, void *stream) {
  CUDA(cuGraphLaunch, graph, stream);
}

void graph_destroy(void *graph) {
  CUDA(cuGraphExecDestroy, graph);
}
