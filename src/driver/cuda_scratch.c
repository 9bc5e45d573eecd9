/* A launch's scratch on CUDA. It comes from a pool, in stream order, except under graph capture:
 * there the pool would add memory nodes, and a graph that has any cannot be cloned, nested or
 * instantiated twice. A captured launch gets plain memory, which is its graph's for as long as that
 * graph, a copy or an instance of it exists, and then serves a later capture. */
#include "driver/cuda.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { LEAST_GRAPH_SCRATCH = 64 << 10 };

/* It is never freed, since that would make a capturing launch wait for the device. */
typedef struct tt_graph_scratch {
  struct tt_graph_scratch *next;
  void *data;
  size_t size;
  atomic_bool is_held;
  uint64_t capture; /* the launches that it serves, which their stream puts in order */
  void *stream;
} tt_graph_scratch;

/* A pool of our own: the default one gives its memory back at every synchronization, and its
 * settings are the program's. */
static tritune_status make_pool(tt_cuda_context *context, tritune_error *error) {
  tt_cu_pool_properties properties = {.allocation_type = TT_CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location_type = TT_CU_MEM_LOCATION_TYPE_DEVICE,
                                      .location_id = context->base.info.index};
  uint64_t kept = 64 << 20;
  TT_TRY(TT_CU(cuMemPoolCreate, &context->scratch_pool, &properties));
  return TT_CU(cuMemPoolSetAttribute, context->scratch_pool, TT_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
               &kept);
}

tritune_status tt_cuda_scratch_prepare(tt_context *base, tritune_error *error) {
  tt_cuda_context *context = (tt_cuda_context *)base;
  pthread_mutex_lock(&context->lock);
  tritune_status status = context->scratch_pool ? TRITUNE_OK : make_pool(context, error);
  pthread_mutex_unlock(&context->lock);
  return status;
}

/* The driver calls this on a thread of its own, which must not wait for a lock. */
static void on_graph_gone(void *scratch) {
  ((tt_graph_scratch *)scratch)->is_held = false;
}

static tritune_status give_to_graph(tt_graph_scratch *scratch, void *graph, tritune_error *error) {
  void *object;
  TT_TRY(TT_CU(cuUserObjectCreate, &object, scratch, on_graph_gone, 1,
               TT_CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  scratch->is_held = true;
  tritune_status status = TT_CU(cuGraphRetainUserObject, graph, object, 1, 0);
  tt_cu.cuUserObjectRelease(object, 1);
  return status;
}

/* Sizes are powers of two, so that a capture whose launches grow takes few. */
static tritune_status add_scratch(tt_cuda_context *context, size_t size, tritune_error *error) {
  tt_graph_scratch *made = calloc(1, sizeof *made);
  if (!made) return tt_no_memory(error);
  made->size = LEAST_GRAPH_SCRATCH;
  while (made->size < size) made->size = made->size > SIZE_MAX / 2 ? size : 2 * made->size;
  tritune_status status = TT_CU(cuMemAlloc_v2, &made->data, made->size);
  if (status) return free(made), status;
  made->next = context->graph_scratches;
  context->graph_scratches = made;
  return TRITUNE_OK;
}

static tritune_status find_for_graph(tt_cuda_context *context, size_t size, void *stream,
                                     uint64_t capture, void *graph, void **data,
                                     tritune_error *error) {
  tt_graph_scratch *spare = NULL;
  for (tt_graph_scratch *each = context->graph_scratches; each; each = each->next) {
    if (each->size < size) continue;
    if (!each->is_held) {
      if (!spare || each->size < spare->size) spare = each;
    } else if (each->capture == capture && each->stream == stream) {
      *data = each->data;
      return TRITUNE_OK;
    }
  }
  if (!spare) {
    TT_TRY(add_scratch(context, size, error));
    spare = context->graph_scratches;
  }
  spare->capture = 0;
  TT_TRY(give_to_graph(spare, graph, error));
  spare->capture = capture;
  spare->stream = stream;
  *data = spare->data;
  return TRITUNE_OK;
}

/* A driver before CUDA 12.3 cannot be asked for the graph, and gives it memory nodes. */
static bool is_for_graph(void *stream) {
  int state = 0; /* a capture that has been ruined counts too */
  return tt_cu.cuStreamGetCaptureInfo_v3 && !tt_cu.cuStreamIsCapturing(stream, &state) && state;
}

tritune_status tt_cuda_scratch_alloc(tt_context *base, size_t size, void *stream, void **scratch,
                                     tritune_error *error) {
  tt_cuda_context *context = (tt_cuda_context *)base;
  if (!is_for_graph(stream))
    return TT_CU(cuMemAllocFromPoolAsync, scratch, size, context->scratch_pool, stream);
  int state;
  uint64_t capture = 0;
  void *graph = NULL;
  TT_TRY(TT_CU(cuStreamGetCaptureInfo_v3, stream, &state, &capture, &graph, NULL, NULL, NULL));
  if (state != TT_CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return tt_fail(error, TRITUNE_DRIVER, "an earlier error has ruined the stream's graph capture");
  pthread_mutex_lock(&context->lock);
  tritune_status status = find_for_graph(context, size, stream, capture, graph, scratch, error);
  pthread_mutex_unlock(&context->lock);
  return status;
}

void tt_cuda_scratch_free(void *scratch, void *stream) {
  if (!is_for_graph(stream)) tt_cu.cuMemFreeAsync(scratch, stream);
}
