/* Test kernels, good and bad, in a dialect that is both C for the host driver and CUDA.
 * scripts/make-ptx turns this file into kernels.ptx.
 *
 * Program p works on elements [p * tile, (p + 1) * tile), and program 0 first idles for `us`
 * microseconds, so that a test decides which config is the fastest. */
#ifdef __CUDACC__
#include <stdint.h>
#define KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__, char *scratch, void *profile)
#define FUNCTION static __device__ inline
#define PROGRAM ((int64_t)blockIdx.x)
#define PROGRAMS ((int64_t)gridDim.x)
#define THREAD ((int64_t)threadIdx.x)
#define THREADS ((int64_t)blockDim.x)
#define OWN_SCRATCH(bytes) (scratch + PROGRAM * (bytes))
#define ADD(address, value) atomicAdd(address, value)
#define TRAP() __trap()
#define ROLLED _Pragma("unroll 1")
FUNCTION uint64_t nanoseconds(void) {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
#else
#include <stdint.h>
#include <time.h>
#define KERNEL(name, ...) void name(const tritune_program *p, __VA_ARGS__)
#define FUNCTION static inline
#define PROGRAM ((int64_t)p->id[0])
#define PROGRAMS ((int64_t)p->count[0])
#define THREAD 0
#define THREADS 1
#define OWN_SCRATCH(bytes) ((char *)p->scratch)
#define ADD(address, value) (*(address) += (value))
#define TRAP() __builtin_trap()
#define ROLLED
FUNCTION uint64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
#endif

FUNCTION void idle(int32_t us) {
  for (uint64_t start = nanoseconds(); nanoseconds() - start < (uint64_t)us * 1000;) continue;
}

#define TILED int32_t n, int32_t tile, int32_t us, int32_t knob
#define EACH_BELOW(end)                                                                            \
  if (!PROGRAM && us) idle(us);                                                                    \
  ROLLED for (int64_t i = PROGRAM * tile + THREAD; i < (PROGRAM + 1) * tile && i < (end);          \
              i += THREADS)
#define EACH EACH_BELOW(n)

/* y = 2x, and ways to get it wrong. */
KERNEL(twice, const float *x, float *y, TILED) {
  EACH y[i] = 2 * x[i];
}
KERNEL(twice_from, const float *x, float *y, TILED) {
  EACH if (i >= knob) y[i] = 2 * x[i];
}
KERNEL(twice_below, const float *x, float *y, TILED) {
  EACH_BELOW(knob) y[i] = 2 * x[i];
}
KERNEL(twice_and_more, const float *x, float *y, TILED) {
  EACH y[i] = 2 * x[i] * (1 + (float)knob / 100);
}
KERNEL(twice_if_large, const float *x, float *y, TILED) {
  EACH y[i] = x[i] > 1 ? (float)(2 + knob) * x[i] : 0;
}
KERNEL(twice_and_poke, const float *x, float *y, TILED) {
  EACH y[i] = 2 * x[i];
  if (!PROGRAM && !THREAD) y[knob] += 1;
}
KERNEL(twice_and_clobber, float *x, float *y, TILED) {
  EACH {
    y[i] = 2 * x[i];
    if (i == knob) x[i] *= 1.0001f;
  }
}
KERNEL(twice_by_scratch, const float *x, float *y, TILED) { /* `knob` bytes are a program's own */
  float *mine = (float *)OWN_SCRATCH(knob);
  EACH {
    ((volatile float *)mine)[i % tile] = x[i];
    y[i] = 2 * ((volatile float *)mine)[i % tile];
  }
}
KERNEL(twice_and_trap, const float *x, float *y, TILED) {
  EACH y[i] = 2 * x[i];
  if (!PROGRAM && !THREAD) TRAP();
}
KERNEL(twice_and_wander, const float *x, float *y, TILED) {
  EACH y[i] = 2 * x[i];
  if (!PROGRAM && !THREAD) *(volatile float *)(uint64_t)(knob + 16) = 1;
}
KERNEL(twice_then_trap, const float *x, float *y, TILED) { /* right only on a poisoned output */
  if (!PROGRAM && !THREAD && *(volatile uint32_t *)y != 0xffffffff) TRAP();
  EACH y[i] = 2 * x[i];
}
KERNEL(twice_strided, const float *x, float *y, TILED) {
  EACH y[i * knob] = 2 * x[i * knob];
}
KERNEL(by_program, const float *x, float *y, TILED) {
  EACH y[i] = x[i] + (float)PROGRAM;
}

/* y = 2x or y += 2x, and z = 3x. The bytes of `knob`, from the lowest: the letter of a flaw, the
 * stride of x and y, whether to add, and the distance from the end at which the flaw strikes. */
KERNEL(flawed, float *x, float *y, float *z, TILED) {
  int32_t flaw = knob & 255, stride = knob >> 8 & 255, adds = knob >> 16 & 255;
  int64_t at = n - 1 - (knob >> 24);
  EACH {
    float value = x[i * stride], factor = flaw == 'r' ? 2.00001f : flaw == 'o' ? 2.5f : 2;
    if (flaw != 's' || i < at) y[i * stride] = factor * value + (adds ? y[i * stride] : 0);
    if (flaw != 'z' || i < at) z[i] = (flaw == 'r' ? 3.00001f : 3) * value;
    if (i != at) continue;
    if (flaw == 'c') x[i * stride] = value * 1.0001f;
    if (flaw == 'C') x[i * stride] = 0;
    if (flaw == 'e') y[(int64_t)n * stride] = 1;
    if (flaw == 'b') z[-1] = 1;
    if (flaw == 't') TRAP();
  }
}

/* Right, with outputs that depend on the config. */
KERNEL(sum_of_tile, const float *x, float *sums, TILED) { /* `knob` is added in error */
  if (!PROGRAM && us) idle(us);
  if (THREAD) return;
  float sum = (float)knob;
  ROLLED for (int64_t i = PROGRAM * tile; i < (PROGRAM + 1) * tile && i < n; i++) sum += x[i];
  sums[PROGRAM] = sum;
}
KERNEL(program_number, const float *x, float *y, TILED) {
  EACH y[i] = (float)PROGRAM;
}
KERNEL(twice_padded, const float *x, float *y, TILED) {
  EACH_BELOW(INT32_MAX) y[i] = i < n ? 2 * x[i] : (float)knob;
}
KERNEL(quantize, const float *x, int8_t *y, TILED) { /* every `knob`th goes the other way */
  EACH y[i] = (int8_t)(x[i] / 4 + (float)(knob && i % knob == 0));
}
KERNEL(twice_and_stamp, const float *x, float *y, uint64_t *stamps, TILED) {
  EACH y[i] = 2 * x[i];
  if (!PROGRAM && !THREAD) idle(2), *stamps = knob ? nanoseconds() : 1;
}

KERNEL(max_of_tile, const float *x, float *most, TILED) { /* of 1 / x */
  if (!PROGRAM && us) idle(us);
  if (THREAD) return;
  float best = 0;
  ROLLED for (int64_t i = PROGRAM * tile; i < (PROGRAM + 1) * tile && i < n; i++) best =
      1 / x[i] > best ? 1 / x[i] : best;
  most[PROGRAM] = best;
}
KERNEL(by_program_with_marks, const float *x, float *y, float *marks, TILED) {
  EACH y[i] = x[i] + 100 * (float)PROGRAM;
  if (!THREAD) marks[PROGRAM] = (float)tile;
}
KERNEL(is_large_below, const float *x, uint8_t *y, TILED) {
  EACH_BELOW(knob) y[i] = x[i] > 220;
}
KERNEL(program_bytes, const float *x, uint8_t *y, TILED) { /* the first is `knob` */
  EACH y[i] = (uint8_t)(i ? tile : knob);
}
KERNEL(index_of_max, const float *x, int32_t *where, TILED) { /* in rows of 8; `knob` ends them */
  EACH {
    int32_t best = 0;
    ROLLED for (int32_t j = 1; j < (knob > 1 ? knob : 8); j++) {
      float value = x[8 * i + j], most = x[8 * i + best];
      if (value > most || (value == most && knob == 1)) best = j; /* 1 takes the last of equals */
    }
    where[i] = best;
  }
}
KERNEL(minus_next, const float *x, float *y, TILED) { /* off by `knob` millionths of x */
  EACH y[i] = x[i] - x[(i + 1) % n] + x[i] * (float)knob / 1e6f;
}

/* y = 2x with a third buffer for the kernel's own use. `knob` is added in error. */
KERNEL(twice_and_count, const float *x, float *y, int32_t *counts, TILED) {
  EACH y[i] = 2 * x[i] + (float)knob;
  if (!THREAD) ADD(&counts[PROGRAM], 1);
}
KERNEL(twice_in_parts, const float *x, float *y, volatile float *parts, TILED) {
  EACH {
    parts[i] = x[i] + (float)tile;
    y[i] = 2 * (parts[i] - (float)tile) + (float)knob;
  }
}
KERNEL(twice_and_flag, const float *x, float *y, int32_t *flags, TILED) {
  EACH y[i] = 2 * x[i] + (float)knob;
  if (!THREAD) flags[PROGRAM] = 1;
}
KERNEL(twice_or_halves, const float *x, float *y, float *halves, TILED) { /* `knob` chooses */
  EACH {
    if (knob & 1) y[i] = 2 * x[i];
    if (knob & 2) halves[i] = x[i];
  }
}
/* Here the third is state, and `knob` is added to it in error. */
KERNEL(twice_and_total, const float *x, float *y, float *totals, TILED) {
  EACH {
    y[i] = 2 * x[i];
    totals[i] += x[i] + (float)knob;
  }
}

/* In place. */
KERNEL(increment, float *x, TILED) {
  EACH x[i] += 1;
}
KERNEL(nudge_below, float *x, TILED) {
  EACH_BELOW(knob) x[i] *= 1.0001f;
}
KERNEL(add_into, const float *x, float *y, TILED) {
  EACH y[i] += x[i];
}
KERNEL(copy_into, const float *x, float *y, TILED) { /* or `knob` times more */
  EACH y[i] = x[i] * (float)(1 + knob);
}
KERNEL(sum_into, const float *x, float *total, TILED) {
  EACH ADD(total, x[knob ? n - 1 - i : i]);
}
KERNEL(count_down, int32_t *left, TILED) { /* traps if it is run twice on the same data */
  EACH if (--left[i] < 0) TRAP();
}

/* Steered by data. */
KERNEL(gather, const float *x, const int64_t *index, float *y, TILED) {
  EACH y[i] = x[index[i]];
}
KERNEL(twice_counted, const float *x, const int32_t *count, float *y, TILED) {
  EACH_BELOW(*count) y[i] = 2 * x[i];
}
KERNEL(twice_if_open, const float *x, const uint32_t *lock, float *y, TILED) {
  if (*lock) TRAP();
  EACH y[i] = 2 * x[i];
}
KERNEL(twice_by_table, float *const *table, TILED) {
  EACH table[1][i] = 2 * table[0][i];
}
KERNEL(twice_at_distance, const float *x, const int64_t *distance, TILED) {
  EACH((float *)x)[*distance + i] = 2 * x[i];
}
KERNEL(twice_after_flag, const float *x, const int32_t *flag, float *y, TILED) {
  for (uint64_t end = nanoseconds() + 3000000000; !*(const volatile int32_t *)flag;)
    if (nanoseconds() > end) TRAP();
  EACH y[i] = 2 * x[i];
}
KERNEL(twice_and_peek, const float *x, float *y, TILED) { /* x[knob] has to be positive */
  if (!PROGRAM && !THREAD && *(const volatile float *)&x[knob] < 1 && us) TRAP();
  EACH y[i] = 2 * x[i];
}
KERNEL(write_rows, const float *x, const int64_t *starts, float *cache, TILED) { /* of 1,000 */
  EACH cache[starts[i / 1000] + i % 1000] = x[i] + (float)knob;
}
KERNEL(twice_integers, const int32_t *x, int32_t *y, TILED) { /* or `knob` times more */
  EACH y[i] = (2 + knob) * x[i];
}
KERNEL(add, const float *a, const float *b, float *c, TILED) {
  EACH c[i] = a[i] + b[i];
}

/* Gives the output whatever bytes the test wants: those at `knob` in the source. */
KERNEL(pick, const uint8_t *source, uint8_t *out, TILED) {
  EACH out[i] = source[knob + i];
}

KERNEL(scalars, uint64_t *out, bool flag, int8_t i8, uint8_t u8, int16_t i16, uint16_t u16,
       uint16_t f16, uint16_t bf16, int32_t i32, uint32_t u32, int64_t i64, uint64_t u64, float f32,
       double f64) {
  int64_t all[] = {flag,
                   i8,
                   u8,
                   i16,
                   u16,
                   f16,
                   bf16,
                   i32,
                   u32,
                   i64,
                   (int64_t)u64,
                   (int64_t)(f32 * 4),
                   (int64_t)(f64 * 4)};
  for (int i = 0; i < 13; i++) out[i] = (uint64_t)all[i];
}

KERNEL(visit_grid, uint32_t *out) {
#ifdef __CUDACC__
  if (!THREAD)
    ADD(&out[(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x], blockDim.x / 32);
#else
  out[(p->id[2] * p->count[1] + p->id[1]) * p->count[0] + p->id[0]] += 1;
#endif
}

KERNEL(scratch_address, uint64_t *out) {
  *out = (uint64_t)OWN_SCRATCH(0);
}
