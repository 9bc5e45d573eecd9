/* The one operation that checks need from a device: a pass over a view's elements. This file is
 * compiled as C for the host and as CUDA for the GPU, so both judge alike. */
#ifndef TT_DRIVER_SCAN_H
#define TT_DRIVER_SCAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define TT_SCAN_FUNCTION static __device__ inline
/* These two keep the PTX small, and so quick to load. */
#define TT_ROLLED _Pragma("unroll 1")
#define TT_SCAN_CALLED extern "C" __device__ __noinline__
#else
#define TT_SCAN_FUNCTION static inline
#define TT_ROLLED
#define TT_SCAN_CALLED static inline
#endif

enum { TT_SCAN_RUN = 64, TT_SCAN_SAMPLES = 1024, TT_SCAN_RANK = 16 };

typedef enum tt_scan_op {
  TT_SCAN_DIFF,    /* counts the elements of a that differ from b in any bit and are not marked */
  TT_SCAN_POISON,  /* counts, as holes, the elements of a that hold the poison */
  TT_SCAN_SUMMARY, /* counts the values in a, and sets the sums and the bounds */
  TT_SCAN_COMPARE, /* counts the elements of a that are not close to b */
  TT_SCAN_SAMPLE,  /* gathers up to TT_SCAN_SAMPLES elements of b into a, as 64-bit words */
  TT_SCAN_COPY,    /* a = b */
  TT_SCAN_FILL,    /* a = the poison */
  TT_SCAN_PATTERN, /* a = varied bytes that make small, finite floats of every width */
  TT_SCAN_RANDOM,  /* a = floats of either sign between 1/32 and 1/8 */
  TT_SCAN_DISTURB, /* a = b with finite, nonzero floats changed by a tenth or more */
  /* The rest store only to elements that they change, and need a driver that scans in place. */
  TT_SCAN_COPY_MARKED,   /* a = b where marked */
  TT_SCAN_COPY_UNMARKED, /* a = b where not marked; counts those that differed */
  TT_SCAN_UNDO,          /* a = b where `start` differs from b */
  TT_SCAN_MARK           /* see tt_scan_mark */
} tt_scan_op;

enum {
  TT_SCAN_STRICT = 1,         /* an update that is within the tolerance may still not be skipped */
  TT_SCAN_ALLOW_PADDING = 2,  /* a hole is no difference where the other side has no value */
  TT_SCAN_ALLOW_STEPS = 4,    /* integers that are one step apart count only as `steps` */
  TT_SCAN_ALLOW_OVERFLOW = 8, /* what is not finite on either side is no difference */
  TT_SCAN_UNDONE = 16,
  TT_SCAN_LARGE = 32 /* random floats are between 1/2 and 8 instead */
};

/* An element is unwritten if it holds the poison or, with no poison, its value in `start`. A hole
 * is an element that only one side left unwritten. A value is a written element that is finite and
 * not zero. The members before `not_first` are sums, and the rest are maxima. */
typedef struct tt_scan_result {
  unsigned long long count;
  unsigned long long holes, holes_in_b; /* also counted in `count` */
  unsigned long long zeros, zeros_in_b; /* written as zero on that side only; likewise */
  unsigned long long steps;
  unsigned long long sum, ordered_sum; /* of hashes, without and with the elements' indices */
  unsigned long long not_first;        /* the first counted index, inverted so that 0 means none */
  /* The highest and, inverted, the lowest bits of the written elements, or of those facing holes.
   */
  unsigned long long high, not_low;
} tt_scan_result;
enum { TT_SCAN_SUMS = 8, TT_SCAN_RESULTS = 11 };

typedef struct tt_format {
  uint32_t width;                        /* in bytes */
  uint32_t exponent_bits, mantissa_bits; /* 0 for what is compared exactly */
} tt_format;

typedef struct tt_scan_job {
  char *a;
  const char *b;
  const char *start;      /* optional: what both a and b were updated from */
  tt_scan_result *result; /* starts zeroed */
  uint64_t *marks;        /* optional: a word for each run, with a bit for each element */
  uint64_t count;
  uint64_t poison; /* one byte repeated eight times; 0 if the view has none */
  uint64_t seed;   /* of what is random */
  double tolerance;
  double typical; /* a typical magnitude in b, or 0 */
  uint32_t op, flags;
  tt_format format;
  uint32_t rank;                                      /* 0 if the elements are adjacent */
  int64_t shape[TT_SCAN_RANK], strides[TT_SCAN_RANK]; /* strides in bytes */
} tt_scan_job;

TT_SCAN_CALLED int64_t tt_scan_strided_offset(const tt_scan_job *job, uint64_t index) {
  int64_t offset = 0;
  TT_ROLLED
  for (uint32_t axis = job->rank; axis--; index /= (uint64_t)job->shape[axis])
    offset += (int64_t)(index % (uint64_t)job->shape[axis]) * job->strides[axis];
  return offset;
}

TT_SCAN_FUNCTION int64_t tt_scan_offset(const tt_scan_job *job, uint64_t index) {
  return job->rank ? tt_scan_strided_offset(job, index) : (int64_t)(index * job->format.width);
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

TT_SCAN_FUNCTION void tt_scan_bound(tt_scan_result *result, uint64_t bits) {
  if (bits > result->high) result->high = bits;
  if (~bits > result->not_low) result->not_low = ~bits;
}

TT_SCAN_FUNCTION bool tt_scan_is_zero(tt_format format, uint64_t bits) {
  return !(format.exponent_bits ? bits << (65 - 8 * format.width) : bits);
}

TT_SCAN_FUNCTION bool tt_scan_is_value(tt_format format, uint64_t bits) {
  return !tt_scan_is_zero(format, bits) &&
         (!format.exponent_bits || tt_decode(format, bits).is_finite);
}

TT_SCAN_FUNCTION bool tt_scan_is_unwritten(const tt_scan_job *job, int64_t at, uint64_t bits) {
  uint32_t width = job->format.width;
  if (job->poison) return bits == job->poison >> (64 - 8 * width);
  return job->start && bits == tt_scan_load(job->start + at, width);
}

/* A byte may hold two integers of four bits. */
TT_SCAN_FUNCTION bool tt_scan_is_one_step(uint32_t width, uint64_t a, uint64_t b) {
  /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): no width is 0 */
  if (((a - b + 1) & (~0ull >> (64 - 8 * width))) <= 2) return true;
  return width == 1 && ((a - b + 1) & 15) <= 2 && (((a >> 4) - (b >> 4) + 1) & 15) <= 2;
}

/* Counts two elements as different. */
TT_SCAN_FUNCTION void tt_scan_tally(const tt_scan_job *job, uint64_t index, uint64_t a, uint64_t b,
                                    bool hole, bool hole_in_b, tt_scan_result *result) {
  tt_scan_count(result, index);
  result->holes += hole;
  result->holes_in_b += hole_in_b;
  if (hole || hole_in_b) {
    tt_scan_bound(result, hole ? b : a);
    return;
  }
  result->zeros += tt_scan_is_zero(job->format, a);
  result->zeros_in_b += tt_scan_is_zero(job->format, b);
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
  tt_format format = job->format;
  uint32_t width = format.width, nonzero = 0;
  uint64_t near = 0,
           loose = 0; /* bits of those within the limit, and of those past the tolerance */
  double least = format.exponent_bits ? tt_scan_floor(job, first, end, &nonzero) : 0, squares = 0;
  TT_ROLLED
  for (uint64_t i = first; i < end; i++) {
    int64_t at = tt_scan_offset(job, i);
    uint64_t a = tt_scan_load(job->a + at, width), b = tt_scan_load(job->b + at, width);
    if (a == b) continue;
    bool hole = tt_scan_is_unwritten(job, at, a), hole_in_b = tt_scan_is_unwritten(job, at, b);
    if ((hole || hole_in_b) && job->flags & TT_SCAN_ALLOW_PADDING &&
        !tt_scan_is_value(format, hole ? b : a))
      continue;
    if (job->flags & TT_SCAN_ALLOW_STEPS && tt_scan_is_one_step(width, a, b)) {
      result->steps++;
      continue;
    }
    if (format.exponent_bits) {
      tt_float x = tt_decode(format, a), y = tt_decode(format, b);
      bool is_poison = job->poison && (hole || hole_in_b);
      if (x.is_nan && y.is_nan && (!is_poison || width == 1))
        continue; /* fp8 has too few NaNs to tell */
      if (job->flags & TT_SCAN_ALLOW_OVERFLOW && !is_poison && !(x.is_finite && y.is_finite))
        continue;
      double size = tt_larger(tt_larger(tt_abs(x.value), tt_abs(y.value)), least);
      double error = tt_abs(x.value - y.value) / size;
      if (!x.is_nan && !y.is_nan && error <= 4 * job->tolerance) {
        squares += error * error;
        near |= 1ull << (i - first);
        if (error > job->tolerance) loose |= 1ull << (i - first);
        continue;
      }
    }
    tt_scan_tally(job, i, a, b, hole, hole_in_b, result);
  }
  /* One step of fp8 is beyond the tolerance, so even a short run is allowed its share of them. */
  double weight = width == 1 ? (double)TT_SCAN_RUN : tt_larger(nonzero, 1);
  if (squares <= weight * job->tolerance * job->tolerance)
    loose = near && job->flags & TT_SCAN_STRICT && tt_scan_skipped(job, first, end) ? near : 0;
  TT_ROLLED
  for (uint64_t i = first; loose; i++, loose >>= 1) {
    if (!(loose & 1)) continue;
    int64_t at = tt_scan_offset(job, i);
    uint64_t a = tt_scan_load(job->a + at, width), b = tt_scan_load(job->b + at, width);
    tt_scan_tally(job, i, a, b, tt_scan_is_unwritten(job, at, a), tt_scan_is_unwritten(job, at, b),
                  result);
  }
}

/* The bits of the elements of a run that differ between two sides. */
TT_SCAN_FUNCTION uint64_t tt_scan_differing(const tt_scan_job *job, const char *x, const char *y,
                                            uint64_t first, uint64_t end) {
  uint64_t bits = 0;
  TT_ROLLED
  for (uint64_t i = first; i < end; i++) {
    int64_t at = tt_scan_offset(job, i);
    if (tt_scan_load(x + at, job->format.width) != tt_scan_load(y + at, job->format.width))
      bits |= 1ull << (i - first);
  }
  return bits;
}

/* Counts the elements that the bits select, and copies them to `a` unless `from` is NULL. */
TT_SCAN_FUNCTION void tt_scan_select(const tt_scan_job *job, uint64_t first, uint64_t bits,
                                     const char *from, tt_scan_result *result) {
  TT_ROLLED
  for (uint64_t i = first; bits; i++, bits >>= 1) {
    if (!(bits & 1)) continue;
    int64_t at = tt_scan_offset(job, i);
    if (from)
      tt_scan_store(job->a + at, job->format.width, tt_scan_load(from + at, job->format.width));
    if (job->result) tt_scan_count(result, i);
  }
}

/* Marks the elements that a kernel writes, and counts the new marks. `b` holds the values from
 * before its first launch, `start` those from after it, and `a` those from after its second. It
 * writes what changed both times; with no `start`, whatever changed. Under TT_SCAN_UNDONE the first
 * changes were undone in between, and those that did not recur are another's, and are put back. */
TT_SCAN_FUNCTION void tt_scan_mark(const tt_scan_job *job, uint64_t run, uint64_t first,
                                   uint64_t end, tt_scan_result *result) {
  bool undone = job->flags & TT_SCAN_UNDONE;
  uint64_t once = ~job->marks[run];
  if (job->start) once &= tt_scan_differing(job, job->start, job->b, first, end);
  if (!once) return;
  const char *before = job->start && !undone ? job->start : job->b;
  uint64_t twice = once & tt_scan_differing(job, job->a, before, first, end);
  job->marks[run] |= twice;
  tt_scan_select(job, first, twice, NULL, result);
  if (!undone) return;
  tt_scan_result uncounted = {0};
  tt_scan_select(job, first, once & ~twice, job->start, &uncounted);
}

/* The operations that work on some elements of a run. */
TT_SCAN_FUNCTION void tt_scan_some(const tt_scan_job *job, uint64_t run, uint64_t first,
                                   uint64_t end, tt_scan_result *result) {
  uint64_t marks = job->marks ? job->marks[run] : 0;
  uint64_t wanted = job->op == TT_SCAN_COPY_MARKED ? marks
                    : job->op == TT_SCAN_UNDO      ? ~0ull
                                                   : ~marks;
  if (!wanted || tt_scan_is_quiet(job, first, end)) return;
  wanted &=
      tt_scan_differing(job, job->op == TT_SCAN_UNDO ? job->start : job->a, job->b, first, end);
  tt_scan_select(job, first, wanted, job->op == TT_SCAN_DIFF ? NULL : job->b, result);
}

TT_SCAN_FUNCTION void tt_scan_summarize(const tt_scan_job *job, uint64_t first, uint64_t end,
                                        tt_scan_result *result) {
  TT_ROLLED
  for (uint64_t i = first; i < end; i++) {
    int64_t at = tt_scan_offset(job, i);
    uint64_t bits = tt_scan_load(job->a + at, job->format.width), hash = tt_scan_mix(bits);
    result->sum += hash;
    result->ordered_sum += hash * (2 * i + 1);
    if (tt_scan_is_unwritten(job, at, bits)) continue;
    result->count += tt_scan_is_value(job->format, bits);
    tt_scan_bound(result, bits);
  }
}

TT_SCAN_FUNCTION uint64_t tt_scan_random(const tt_scan_job *job, uint64_t noise) {
  uint32_t e = job->format.exponent_bits, m = job->format.mantissa_bits;
  uint64_t exponent = (1ull << (e - 1)) -
                      (job->flags & TT_SCAN_LARGE ? 2 - (noise >> 61 & 3) : 6 - (noise >> 62 & 1));
  return (noise >> 63 << e | exponent) << m | (noise & ((1ull << m) - 1));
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
  if (job->op == TT_SCAN_MARK) return tt_scan_mark(job, run, first, end, result);
  if (job->op == TT_SCAN_DIFF || job->op >= TT_SCAN_COPY_MARKED)
    return tt_scan_some(job, run, first, end, result);
  if (job->op == TT_SCAN_SUMMARY) return tt_scan_summarize(job, first, end, result);
  if (job->op <= TT_SCAN_COMPARE && tt_scan_is_quiet(job, first, end)) return;
  if (job->op == TT_SCAN_COMPARE) return tt_scan_compare(job, first, end, result);
  TT_ROLLED
  for (uint64_t i = first; i < end; i++) {
    int64_t at = tt_scan_offset(job, i);
    if (job->op == TT_SCAN_POISON) {
      result->holes += tt_scan_load(job->a + at, width) == job->poison >> (64 - 8 * width);
      continue;
    }
    uint64_t bits = job->op == TT_SCAN_FILL     ? job->poison
                    : job->op == TT_SCAN_RANDOM ? tt_scan_random(job, tt_scan_mix(i + job->seed))
                    : job->op == TT_SCAN_PATTERN
                        ? (tt_scan_mix(i) & 0x8f8f8f8f8f8f8f8f) | 0x2020202020202020
                        : tt_scan_load(job->b + at, width);
    if (job->op == TT_SCAN_DISTURB) {
      /* In one of many ways, or an output that is twice an input would stay so. */
      uint64_t noise = tt_scan_mix(i + job->seed), half = 1ull << (job->format.mantissa_bits - 1);
      uint64_t changed = bits ^ half ^ (noise & (half / 2 | (half - 1) / 8));
      tt_float from = tt_decode(job->format, bits), to = tt_decode(job->format, changed);
      /* A zero may be an open lock. */
      if (from.is_finite && to.is_finite && from.value != 0 && to.value != 0) bits = changed;
    }
    tt_scan_store(job->a + at, width, bits);
  }
}

#endif
