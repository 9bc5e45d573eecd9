/* Scans, timers and the gate on CUDA. */
#include <stdatomic.h>
#include <stdlib.h>

#include "driver/cuda.h"

/* cuda_kernels.fatbin and cuda_kernels.ptx, embedded by the build */
extern const unsigned char tt_cuda_machine_code[];
extern const char tt_cuda_kernels[];

static tritune_status load_helpers(tt_cuda_context *context, tritune_error *error) {
  int threads;
  void *scan, *gate;
  /* For another GPU, or if it is too old for the machine code, the driver compiles the PTX. */
  if (!context->helpers &&
      tt_cu.cuModuleLoadDataEx(&context->helpers, tt_cuda_machine_code, 0, NULL, NULL))
    TT_TRY(TT_CU(cuModuleLoadDataEx, &context->helpers, tt_cuda_kernels, 0, NULL, NULL));
  TT_TRY(TT_CU(cuModuleGetFunction, &scan, context->helpers, "tt_scan"));
  TT_TRY(TT_CU(cuModuleGetFunction, &gate, context->helpers, "tt_gate"));
  /* A query forces a lazy load, which must not come while a gate is closed. */
  TT_TRY(TT_CU(cuFuncGetAttribute, &threads, TT_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, scan));
  context->scan = scan;
  context->gate = gate;
  return TRITUNE_OK;
}

tritune_status tt_cuda_warm_up(tt_context *context, tritune_error *error) {
  tt_cuda_context *cuda = (tt_cuda_context *)context;
  pthread_mutex_lock(&cuda->lock);
  tritune_status status = cuda->scan ? TRITUNE_OK : load_helpers(cuda, error);
  pthread_mutex_unlock(&cuda->lock);
  return tt_within(status, error, "cannot load the tuner's own kernels");
}

tritune_status tt_cuda_scan(tt_context *context, const tt_scan_job *job, void *stream,
                            tritune_error *error) {
  enum { THREADS = 128 };
  uint64_t blocks = TT_MIN(tt_scan_runs(job) / THREADS + 1, context->info.cores * 8);
  void *params[] = {(void *)job};
  return TT_CU(cuLaunchKernel, ((tt_cuda_context *)context)->scan, (unsigned)blocks, 1, 1, THREADS,
               1, 1, 0, stream, params, NULL);
}

struct tt_timer {
  tt_cuda_context *context;
  _Atomic uint32_t *opened; /* host memory that the gate kernel watches */
  uint32_t ticket;
  void *events[TT_TIMER_MARKS];
};

tritune_status tt_cuda_timer_create(tt_context *context, tt_timer **created, tritune_error *error) {
  TT_TRY(tt_cuda_warm_up(context, error));
  tt_timer *timer = calloc(1, sizeof *timer);
  if (!timer) return tt_no_memory(error);
  timer->context = (tt_cuda_context *)context;
  tritune_status status = TT_CU(cuMemHostAlloc, (void **)&timer->opened, sizeof *timer->opened,
                                TT_CU_MEMHOSTALLOC_DEVICEMAP);
  for (size_t i = 0; !status && i < TT_TIMER_MARKS; i++)
    status = TT_CU(cuEventCreate, &timer->events[i], 0);
  if (status) return tt_cuda_timer_destroy(timer), status;
  tt_cuda_gate_open(timer);
  *created = timer;
  return TRITUNE_OK;
}

void tt_cuda_timer_destroy(tt_timer *timer) {
  for (size_t i = 0; i < TT_TIMER_MARKS && timer->events[i]; i++)
    tt_cu.cuEventDestroy_v2(timer->events[i]);
  if (timer->opened) tt_cu.cuMemFreeHost((void *)timer->opened);
  free(timer);
}

tritune_status tt_cuda_timer_mark(tt_timer *timer, size_t mark, void *stream,
                                  tritune_error *error) {
  return TT_CU(cuEventRecord, timer->events[mark], stream);
}

tritune_status tt_cuda_timer_read(tt_timer *timer, size_t mark, double *microseconds,
                                  tritune_error *error) {
  float milliseconds;
  TT_TRY(TT_CU(cuEventElapsedTime, &milliseconds, timer->events[mark], timer->events[mark + 1]));
  *microseconds = milliseconds * 1e3;
  return TRITUNE_OK;
}

tritune_status tt_cuda_gate_close(tt_timer *timer, void *stream, tritune_error *error) {
  uint64_t limit = (uint64_t)(TT_GATE_SECONDS * 1e9);
  timer->ticket++;
  void *params[] = {(void *)&timer->opened, &timer->ticket, &limit};
  return TT_CU(cuLaunchKernel, timer->context->gate, 1, 1, 1, 1, 1, 1, 0, stream, params, NULL);
}

void tt_cuda_gate_open(tt_timer *timer) {
  atomic_store(timer->opened, timer->ticket);
}
