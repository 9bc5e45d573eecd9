// The tuner's own kernels. scripts/make-ptx turns this file into cuda_kernels.ptx.
#include "scan.h"

extern "C" __global__ void tt_scan(const __grid_constant__ tt_scan_job job) {
  tt_scan_result mine = {};
  uint64_t runs = tt_scan_runs(&job), step = (uint64_t)gridDim.x * blockDim.x;
  TT_ROLLED
  for (uint64_t run = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x; run < runs; run += step)
    tt_scan_run(&job, run, &mine);
  const unsigned long long *parts = (const unsigned long long *)&mine;
  unsigned long long *totals = (unsigned long long *)job.result;
#pragma unroll
  for (int i = 0; i < TT_SCAN_RESULTS; i++) {
    unsigned long long part = parts[i];
    if (!__any_sync(~0u, part != 0)) continue;
    TT_ROLLED
    for (int distance = 16; distance; distance /= 2) { // one atomic for each warp
      unsigned long long other = __shfl_xor_sync(~0u, part, distance);
      part = i < TT_SCAN_SUMS ? part + other : max(part, other);
    }
    if (threadIdx.x % 32) continue;
    if (i < TT_SCAN_SUMS)
      atomicAdd(&totals[i], part);
    else
      atomicMax(&totals[i], part);
  }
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
