/* The stand-in's modules, launches and events. */
#include <elf.h>
#include <stdio.h>
#include <unistd.h>

#include "driver/scan.h"
#include "inside.h"

typedef struct module {
  standin_function functions[4];
  size_t function_count, size;
  bool from_ptx;
  char image[];
} module;

static double clock_microseconds;
static struct {
  const volatile uint32_t *opened;
  uint32_t ticket;
} gate;

static _Thread_local struct {
  void (*function)(void *stream, int status, void *user);
  void *stream, *user;
} pending;

int cuStreamAddCallback(void *stream, void (*callback)(void *, int, void *), void *user,
                        unsigned flags) {
  CALL(IN_CONTEXT);
  pending.function = callback, pending.stream = stream, pending.user = user;
  standin.gates++;
  return 0;
}

void run_callback(void) {
  if (pending.function) pending.function(pending.stream, 0, pending.user);
  pending.function = NULL;
}

bool gate_is_closed(void) {
  if (gate.opened && *gate.opened == gate.ticket) forget_gate();
  return gate.opened || pending.function;
}

void forget_gate(void) {
  gate.opened = NULL;
}

int cuModuleLoadDataEx(void **loaded, const void *image, unsigned count, int *options,
                       void **values) {
  usleep(standin.load_microseconds);
  CALL(IN_CONTEXT | BLOCKS);
  bool from_ptx = strncmp(image, ELFMAG, SELFMAG) != 0;
  size_t size = strlen(image);
  if (!from_ptx) {
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    int built = (int)(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
    if (header.e_machine != EM_CUDA && header.e_machine != EM_AMDGPU) return INVALID_IMAGE;
    if (header.e_machine == EM_CUDA &&
        (built / 10 != standin.capability / 10 || built > standin.capability))
      return NO_BINARY_FOR_GPU;
    size = header.e_shoff; /* the names come before it */
  } else if (!strstr(image, ".version")) {
    if (count == 2 && options[0] == TT_CU_JIT_ERROR_LOG_BUFFER)
      snprintf(values[0], (size_t)values[1], "the JIT found no .version");
    return TT_CUDA_ERROR_INVALID_PTX;
  }
  bool tuners = from_ptx && strstr(image, ".entry tt_scan");
  module *made = object_new(MODULE, sizeof *made + size, tuners ? NULL : &standin.live.modules);
  made->from_ptx = from_ptx;
  made->size = size;
  memcpy(made->image, image, size);
  standin.loads += !tuners;
  return *loaded = made, 0;
}

int cuModuleUnload(void *loaded) {
  CALL(IN_CONTEXT | BLOCKS | RELEASES);
  return object_free(MODULE, loaded) | injected;
}

int cuModuleGetFunction(void **found, void *loaded, const char *name) {
  CALL(IN_CONTEXT | BLOCKS);
  module *in = loaded;
  if (!object_at(MODULE, in)) return misused(TT_CUDA_ERROR_INVALID_HANDLE, "no such module");
  if (!memmem(in->image, in->size, name, strlen(name))) return NOT_FOUND;
  size_t index = 0;
  while (index < in->function_count && strcmp(in->functions[index].name, name) != 0) index++;
  if (index == TT_COUNT(in->functions)) return misused(STANDIN_UNKNOWN, "too many functions");
  standin_function *function = *found = &in->functions[index];
  if (index < in->function_count) return 0;
  in->function_count++;
  *function = (standin_function){"", current_device(), in->from_ptx};
  snprintf(function->name, sizeof function->name, "%s", name);
  return 0;
}

int cuFuncGetAttribute(int *value, int attribute, void *function) {
  CALL(IN_CONTEXT | BLOCKS);
  switch (attribute) {
  case TT_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return *value = standin.max_threads, 0;
  case TT_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return *value = standin.static_shared, 0;
  case TT_CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return *value = 0, 0;
  case TT_CU_FUNC_ATTRIBUTE_NUM_REGS: return *value = 32, 0;
  default: return misused(STANDIN_INVALID_VALUE, "the attribute is unknown");
  }
}

int cuFuncSetAttribute(void *handle, int attribute, int value) {
  CALL(IN_CONTEXT | BLOCKS);
  standin_function *function = handle;
  if (attribute == TT_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
    return function->non_portable_cluster = value, 0;
  if (attribute == TT_CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE)
    return function->shared_memory_mode = value, 0;
  if (attribute != TT_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
      value + standin.static_shared > STANDIN_MAX_SHARED)
    return misused(STANDIN_INVALID_VALUE, "the attribute or its value is wrong");
  return function->max_dynamic_shared = value, 0;
}

int cuFuncSetCacheConfig(void *function, int config) {
  CALL(IN_CONTEXT | BLOCKS);
  return ((standin_function *)function)->cache_config = config, 0;
}

static void scan(const tt_scan_job *job) {
  tt_scan_result unwanted = {0};
  for (uint64_t run = 0; run < tt_scan_runs(job); run++)
    tt_scan_run(job, run, job->result ? job->result : &unwanted);
}

static int check_shape(const standin_launch *l) {
  int limit = l->function.max_dynamic_shared;
  if (l->function.shared_memory_mode == TT_CU_SHARED_MEMORY_MODE_ALLOW_OVERSIZED_SHARED_MEMORY)
    limit = STANDIN_OVERSIZED_SHARED - standin.static_shared;
  if ((int)l->shared_bytes > (limit ? limit : (48 << 10) - standin.static_shared))
    return misused(STANDIN_INVALID_VALUE, "the function's shared memory limit is too low");
  if (l->cluster[0] * l->cluster[1] * l->cluster[2] > (l->function.non_portable_cluster ? 16 : 8))
    return misused(TT_CUDA_ERROR_INVALID_CLUSTER_SIZE, "the cluster is too large");
  for (int axis = 0; axis < 3; axis++)
    if (!l->grid[axis] || !l->block[axis] || (l->cluster[axis] && l->grid[axis] % l->cluster[axis]))
      return misused(STANDIN_INVALID_VALUE, "the grid is empty, or no multiple of the cluster");
  return 0;
}

static int run(const standin_function *function, standin_launch *l) {
  if (!object_at(MODULE, function)) return misused(STANDIN_UNKNOWN, "its module is not loaded");
  if (current_device() < 0) return TT_CUDA_ERROR_INVALID_CONTEXT;
  if (current_device() != function->device || device_of(l->stream) != function->device)
    return TT_CUDA_ERROR_INVALID_HANDLE;
  l->function = *function;
  if (!strcmp(function->name, "tt_scan")) return scan(l->params[0]), 0;
  if (!strcmp(function->name, "tt_gate")) {
    gate.opened = *(const uint32_t **)l->params[0];
    gate.ticket = *(uint32_t *)l->params[1];
    standin.gates += gate_is_closed();
    return 0;
  }
  int result = check_shape(l);
  if (result) return result;
  standin.launches++;
  standin.launch = *l;
  clock_microseconds += 2 + l->block[0] / 32.0;
  standin.launch_result = 0;
  if (standin.on_launch) standin.on_launch(l);
  return standin.launch_result;
}

int cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,
                   void **params, void **extra) {
  CALL(0);
  return run(function, &(standin_launch){.grid = {x, y, z},
                                         .block = {block_x, block_y, block_z},
                                         .shared_bytes = shared_bytes,
                                         .stream = stream,
                                         .params = params});
}

int cuLaunchKernelEx(const tt_cu_launch_config *config, void *function, void **params,
                     void **extra) {
  CALL(0);
  standin_launch l = {
      .shared_bytes = config->shared_bytes, .stream = config->stream, .params = params};
  memcpy(l.grid, config->grid, sizeof l.grid);
  memcpy(l.block, config->block, sizeof l.block);
  for (unsigned i = 0; i < config->attribute_count; i++) {
    const unsigned *value = config->attributes[i].value;
    switch (config->attributes[i].id) {
    case TT_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      memcpy(l.cluster, value, sizeof l.cluster);
      break;
    case TT_CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      l.cluster_policy = *value;
      break;
    case TT_CU_LAUNCH_ATTRIBUTE_COOPERATIVE: l.cooperative = *value; break;
    case TT_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION: l.dependent = *value; break;
    default: return misused(STANDIN_INVALID_VALUE, "an attribute is unknown");
    }
  }
  return run(function, &l);
}

int cuTensorMapEncodeTiled(void *map, int element, uint32_t rank, void *data, const uint64_t *shape,
                           const uint64_t *strides, const uint32_t *block, const uint32_t *steps,
                           int interleave, int swizzle, int promotion, int fill) {
  CALL(IN_CONTEXT);
  if ((uintptr_t)map % 128 || rank < 1 || rank > 5)
    return misused(STANDIN_INVALID_VALUE, "the map is misaligned, or its rank is wrong");
  standin_tensor_map *to = &standin.map;
  *to = (standin_tensor_map){data, element, rank, interleave, swizzle, promotion, fill};
  memcpy(to->shape, shape, rank * sizeof *shape);
  memcpy(to->strides, strides, (rank - 1) * sizeof *strides);
  memcpy(to->block, block, rank * sizeof *block);
  memcpy(to->steps, steps, rank * sizeof *steps);
  memcpy(memset(map, 0xff, 128), &data, sizeof data);
  return 0;
}

int cuEventCreate(void **event, unsigned flags) {
  CALL(IN_CONTEXT | BLOCKS);
  return *event = object_new(EVENT, sizeof(double), &standin.live.events), 0;
}

int cuEventDestroy_v2(void *event) {
  CALL(RELEASES);
  return object_free(EVENT, event) | injected;
}

int cuEventRecord(void *event, void *stream) {
  CALL(IN_CONTEXT);
  if (is_capturing(stream)) return misused(CAPTURE_UNSUPPORTED, "the stream is capturing");
  return *(double *)event = clock_microseconds + standin.library_microseconds, 0;
}

/* Each event is not ready at the first look. */
int cuEventQuery(void *event) {
  static _Thread_local const void *last;
  CALL(BLOCKS);
  bool is_first = event != last;
  last = event;
  return is_first ? TT_CUDA_ERROR_NOT_READY : 0;
}

int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
  CALL(BLOCKS);
  return *milliseconds = (float)((*(double *)end - *(double *)start) / 1e3), 0;
}

/* Only the worker makes graphs, and it cannot run here. */
#define REFUSED(name, ...)                                                                         \
  int name(__VA_ARGS__) {                                                                          \
    return NOT_SUPPORTED;                                                                          \
  }
REFUSED(cuStreamBeginCapture_v2, void *stream, int mode)
REFUSED(cuStreamEndCapture, void *stream, void **graph)
REFUSED(cuGraphInstantiateWithFlags, void **ready, void *graph, unsigned long long flags)
REFUSED(cuGraphDestroy, void *graph)
REFUSED(cuGraphLaunch, void *ready, void *stream)
REFUSED(cuGraphExecDestroy, void *ready)
