// The tuner's own kernels. scripts/make-ptx turns this file into cuda_kernels.ptx.
#include "scan.h"

extern "C" __global__ void tt_scan(const __grid_constant__ tt_scan_job job) {
  tt_scan_result mine = {};
  uint64_t runs = tt_scan_runs(&job), step = (uint64_t)gridDim.x * blockDim.x;
  TT_ROLLED
  for (uint64_t run = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x; run < runs; run += step)
    tt_scan_run(&job, run, &mine);
  if (mine.count) {
    atomicAdd(&job.result->count, mine.count);
    atomicMax(&job.result->not_first, mine.not_first);
  }
  if (mine.holes) atomicAdd(&job.result->holes, mine.holes);
  if (mine.holes_in_b) atomicAdd(&job.result->holes_in_b, mine.holes_in_b);
}

static __device__ uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// Holds its stream until the host writes the ticket, or the time is up.
extern "C" __global__ void tt_gate(const volatile uint32_t *opened, uint32_t ticket,
                                   uint64_t limit) {
  for (uint64_t start = nanoseconds(); *opened != ticket && nanoseconds() - start < limit;) {
  }
}
