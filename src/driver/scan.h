/* The one operation that checks need from a device: a pass over a view's elements. This file is
 * compiled as C for the host and as CUDA for the GPU, so both judge alike. */
#ifndef TT_DRIVER_SCAN_H
#define TT_DRIVER_SCAN_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define TT_SCAN_FUNCTION static __device__ inline
#define TT_ROLLED _Pragma("unroll 1") /* keeps the PTX small, and so quick to load */
#else
#define TT_SCAN_FUNCTION static inline
#define TT_ROLLED
#endif

enum { TT_SCAN_RUN = 64, TT_SCAN_SAMPLES = 1024, TT_SCAN_RANK = 16 };

typedef enum tt_scan_op {
  TT_SCAN_DIFF,    /* counts the elements of a that differ from b in any bit */
  TT_SCAN_POISON,  /* counts, as holes, the elements of a that hold the poison */
  TT_SCAN_COMPARE, /* counts the elements of a that are not close to b */
  TT_SCAN_SAMPLE,  /* gathers up to TT_SCAN_SAMPLES elements of b into a, as 64-bit words */
  TT_SCAN_COPY,    /* a = b */
  TT_SCAN_FILL,    /* a = the poison */
  TT_SCAN_PATTERN, /* a = varied bytes that make small, finite floats of every width */
  TT_SCAN_DISTURB  /* a = b with finite, nonzero floats changed by an eighth or more */
} tt_scan_op;

typedef struct tt_scan_result {
  unsigned long long count;
  unsigned long long not_first;         /* the first counted index, inverted so that 0 means none */
  unsigned long long holes, holes_in_b; /* poison on one side only; also counted in `count` */
} tt_scan_result;

typedef struct tt_format {
  uint32_t width;                        /* in bytes */
  uint32_t exponent_bits, mantissa_bits; /* 0 for what is compared exactly */
} tt_format;

typedef struct tt_scan_job {
  char *a;
  const char *b;
  const char *start;      /* optional: what both a and b were updated from */
  tt_scan_result *result; /* starts zeroed */
  uint64_t count;
  uint64_t poison; /* one byte repeated eight times; 0 if the view has none */
  uint64_t seed;   /* of a disturbance */
  double tolerance;
  double typical; /* a typical magnitude in b, or 0 */
  uint32_t op;
  tt_format format;
  uint32_t rank;                                      /* 0 if the elements are adjacent */
  int64_t shape[TT_SCAN_RANK], strides[TT_SCAN_RANK]; /* strides in bytes */
} tt_scan_job;

TT_SCAN_FUNCTION int64_t tt_scan_offset(const tt_scan_job *job, uint64_t index) {
  if (!job->rank) return (int64_t)(index * job->format.width);
  int64_t offset = 0;
  TT_ROLLED
  for (uint32_t axis = job->rank; axis--; index /= (uint64_t)job->shape[axis])
    offset += (int64_t)(index % (uint64_t)job->shape[axis]) * job->strides[axis];
  return offset;
}

TT_SCAN_FUNCTION uint64_t tt_scan_load(const char *at, uint32_t width) {
  return width == 1   ? *(const uint8_t *)at
         : width == 2 ? *(const uint16_t *)at
         : width == 4 ? *(const uint32_t *)at
                      : *(const uint64_t *)at;
}

TT_SCAN_FUNCTION void tt_scan_store(char *at, uint32_t width, uint64_t bits) {
  if (width == 1) *(uint8_t *)at = (uint8_t)bits;
  if (width == 2) *(uint16_t *)at = (uint16_t)bits;
  if (width == 4) *(uint32_t *)at = (uint32_t)bits;
  if (width == 8) *(uint64_t *)at = bits;
}

TT_SCAN_FUNCTION uint64_t tt_scan_mix(uint64_t x) {
  x = (x + 1) * 0x9e3779b97f4a7c15ull;
  x = (x ^ x >> 32) * 0xd6e8feb86659fd93ull;
  return x ^ x >> 32;
}

TT_SCAN_FUNCTION double tt_abs(double x) {
  return x < 0 ? -x : x;
}

TT_SCAN_FUNCTION double tt_larger(double x, double y) {
  return x > y ? x : y;
}

typedef struct tt_float {
  double value; /* an infinity narrower than f64 is one step past the largest finite value */
  bool is_nan, is_finite;
} tt_float;

TT_SCAN_FUNCTION tt_float tt_decode(tt_format format, uint64_t bits) {
  uint32_t e = format.exponent_bits, m = format.mantissa_bits;
  uint64_t top = (1ull << e) - 1, exponent = bits >> m & top, mantissa = bits & ((1ull << m) - 1);
  union {
    uint64_t bits;
    double value;
  } wide = {((exponent ? exponent : 1) + 1023 - top / 2) << 52 | mantissa << (52 - m)},
    leading_one = {wide.bits >> 52 << 52};
  tt_float decoded = {exponent ? wide.value : wide.value - leading_one.value, false, true};
  if (bits >> (e + m) & 1) decoded.value = -decoded.value;
  if (exponent == top) { /* e4m3 has no infinity, and one NaN */
    decoded.is_nan = e == 4 ? mantissa == 7 : mantissa != 0;
    decoded.is_finite = e == 4 && !decoded.is_nan;
  }
  return decoded;
}

TT_SCAN_FUNCTION void tt_scan_count(tt_scan_result *result, uint64_t index) {
  result->count++;
  if (~index > result->not_first) result->not_first = ~index;
}

/* Whether a run of adjacent elements has nothing to report, judged eight bytes at a time. */
TT_SCAN_FUNCTION bool tt_scan_is_quiet(const tt_scan_job *job, uint64_t first, uint64_t end) {
  uint32_t width = job->format.width;
  if (job->rank || end - first < TT_SCAN_RUN || ((uintptr_t)job->a | (uintptr_t)job->b) % 8)
    return false;
  const uint64_t *a = (const uint64_t *)(job->a + first * width);
  uint64_t seen = 0;
  if (job->op == TT_SCAN_POISON) {
    uint64_t highs = width == 1   ? 0x8080808080808080
                     : width == 2 ? 0x8000800080008000
                     : width == 4 ? 0x8000000080000000
                                  : 0x8000000000000000;
    uint64_t lows = highs << 1 | 1;
    for (uint32_t i = 0; i < width * 8; i++)
      seen |= ((a[i] ^ job->poison) - lows) & ~(a[i] ^ job->poison);
    return !(seen & highs);
  }
  const uint64_t *b = (const uint64_t *)(job->b + first * width);
  for (uint32_t i = 0; i < width * 8; i++) seen |= a[i] ^ b[i];
  return !seen;
}

/* What the errors in a run are measured against: rounding noise follows the size of the terms that
 * were summed, which an element's neighbours show better than an element that cancelled. */
TT_SCAN_FUNCTION double tt_scan_floor(const tt_scan_job *job, uint64_t first, uint64_t end,
                                      uint32_t *nonzero) {
  uint32_t width = job->format.width;
  double mean = 0, share = 1.25 / (double)(end - first); /* 1.25: a normal's RMS over its mean */
  TT_ROLLED
  for (uint64_t i = first; i < end; i++) {
    int64_t at = tt_scan_offset(job, i);
    uint64_t bits = tt_scan_load(job->b + at, width);
    tt_float y = tt_decode(job->format, bits);
    bool same = bits == tt_scan_load(job->a + at, width);
    bool is_mask = same && job->typical > 0 && tt_abs(y.value) > 4096 * job->typical;
    if (!y.is_finite || is_mask) continue;
    mean += tt_abs(y.value) * share;
    *nonzero += !same || y.value != 0;
  }
  double least_normal = tt_decode(job->format, 1ull << job->format.mantissa_bits).value;
  return tt_larger(tt_larger(mean, job->typical), least_normal);
}

/* An update can be smaller than the tolerance. It was skipped if one side kept a whole run as it
 * started, while the other changed half of it. */
TT_SCAN_FUNCTION bool tt_scan_skipped(const tt_scan_job *job, uint64_t first, uint64_t end) {
  uint32_t width = job->format.width, in_a = 0, in_b = 0;
  TT_ROLLED
  for (uint64_t i = first; i < end; i++) {
    int64_t at = tt_scan_offset(job, i);
    uint64_t start = tt_scan_load(job->start + at, width);
    in_a += tt_scan_load(job->a + at, width) != start;
    in_b += tt_scan_load(job->b + at, width) != start;
  }
  return (!in_a || !in_b) && in_a + in_b >= TT_SCAN_RUN / 2;
}

/* A run passes if its RMS error is within the tolerance, and no element's is over four times it. */
TT_SCAN_FUNCTION void tt_scan_compare(const tt_scan_job *job, uint64_t first, uint64_t end,
                                      tt_scan_result *result) {
  uint32_t width = job->format.width, nonzero = 0;
  bool compares = job->op == TT_SCAN_COMPARE, floats = compares && job->format.exponent_bits;
  uint64_t poison = job->poison >> (64 - 8 * width);
  tt_scan_result differing = {0},
                 loose = {0}; /* within the limit, and of those, past the tolerance */
  double least = floats ? tt_scan_floor(job, first, end, &nonzero) : 0, squares = 0;
  TT_ROLLED
  for (uint64_t i = first; i < end; i++) {
    int64_t at = tt_scan_offset(job, i);
    uint64_t a = tt_scan_load(job->a + at, width), b = tt_scan_load(job->b + at, width);
    if (a == b) continue;
    bool hole = compares && poison && (a == poison || b == poison);
    if (floats) {
      tt_float x = tt_decode(job->format, a), y = tt_decode(job->format, b);
      if (x.is_nan && y.is_nan && (!hole || width == 1))
        continue; /* fp8 has too few NaNs to tell */
      double size = tt_larger(tt_larger(tt_abs(x.value), tt_abs(y.value)), least);
      double error = tt_abs(x.value - y.value) / size;
      if (!x.is_nan && !y.is_nan && error <= 4 * job->tolerance) {
        squares += error * error;
        tt_scan_count(&differing, i);
        if (error > job->tolerance) tt_scan_count(&loose, i);
        continue;
      }
    }
    tt_scan_count(result, i);
    result->holes += hole && a == poison;
    result->holes_in_b += hole && b == poison;
  }
  /* One step of fp8 is beyond the tolerance, so even a short run is allowed its share of them. */
  double weight = width == 1 ? (double)TT_SCAN_RUN : tt_larger(nonzero, 1);
  if (squares <= weight * job->tolerance * job->tolerance) {
    if (!differing.count || !job->start || !tt_scan_skipped(job, first, end)) return;
    loose = differing;
  }
  result->count += loose.count;
  if (loose.not_first > result->not_first) result->not_first = loose.not_first;
}

TT_SCAN_FUNCTION uint64_t tt_scan_runs(const tt_scan_job *job) {
  if (job->op == TT_SCAN_SAMPLE)
    return job->count < TT_SCAN_SAMPLES ? job->count : (uint64_t)TT_SCAN_SAMPLES;
  return (job->count + TT_SCAN_RUN - 1) / TT_SCAN_RUN;
}

/* The element that a sample is of. */
TT_SCAN_FUNCTION uint64_t tt_scan_pick(const tt_scan_job *job, uint64_t sample) {
  return job->count <= TT_SCAN_SAMPLES ? sample : tt_scan_mix(sample) % job->count;
}

/* Does one of the job's runs, adding to `result`. */
TT_SCAN_FUNCTION void tt_scan_run(const tt_scan_job *job, uint64_t run, tt_scan_result *result) {
  uint32_t width = job->format.width;
  if (job->op == TT_SCAN_SAMPLE) {
    int64_t at = tt_scan_offset(job, tt_scan_pick(job, run));
    ((uint64_t *)job->a)[run] = tt_scan_load(job->b + at, width);
    return;
  }
  uint64_t first = run * TT_SCAN_RUN;
  uint64_t end = job->count - first < TT_SCAN_RUN ? job->count : first + TT_SCAN_RUN;
  if (job->op <= TT_SCAN_COMPARE && tt_scan_is_quiet(job, first, end)) return;
  if (job->op == TT_SCAN_DIFF || job->op == TT_SCAN_COMPARE) {
    tt_scan_compare(job, first, end, result);
    return;
  }
  TT_ROLLED
  for (uint64_t i = first; i < end; i++) {
    int64_t at = tt_scan_offset(job, i);
    if (job->op == TT_SCAN_POISON) {
      result->holes += tt_scan_load(job->a + at, width) == job->poison >> (64 - 8 * width);
      continue;
    }
    uint64_t bits = job->op == TT_SCAN_FILL ? job->poison
                    : job->op == TT_SCAN_PATTERN
                        ? (tt_scan_mix(i) & 0x8f8f8f8f8f8f8f8f) | 0x2020202020202020
                        : tt_scan_load(job->b + at, width);
    if (job->op == TT_SCAN_DISTURB) {
      /* In one of two ways, or an output that is twice an input would stay so. */
      uint64_t flip = 2 + tt_scan_mix(i + job->seed) % 2;
      uint64_t changed = bits ^ flip << (job->format.mantissa_bits - 2);
      tt_float from = tt_decode(job->format, bits), to = tt_decode(job->format, changed);
      /* A zero may be an open lock. Both sides are tested so that doing this twice undoes it. */
      if (from.is_finite && to.is_finite && from.value != 0 && to.value != 0) bits = changed;
    }
    tt_scan_store(job->a + at, width, bits);
  }
}

#endif
