/* No false alarms, and no misses. The outputs are worked out here, the way that different configs
 * would round them, and a kernel copies each into place for the driver's comparison to judge. */
#include <math.h>

#include "rig.h"

enum { M = 48, N = M * M, K = 8192 };

static const struct layout {
  int exponent_bits, mantissa_bits;
} layouts[] = {[TRITUNE_F16] = {5, 10},  [TRITUNE_BF16] = {8, 7},   [TRITUNE_F32] = {8, 23},
               [TRITUNE_F64] = {11, 52}, [TRITUNE_F8E4M3] = {4, 3}, [TRITUNE_F8E5M2] = {5, 2}};

static int bias_of(tritune_type type) {
  return (1 << (layouts[type].exponent_bits - 1)) - 1;
}

static double step_at(tritune_type type, double x) {
  int exponent = x ? ilogb(x) : -bias_of(type);
  return ldexp(1, (exponent > -bias_of(type) ? exponent : 1 - bias_of(type)) -
                      layouts[type].mantissa_bits);
}

static double rounded(tritune_type type, double x) {
  return isfinite(x) ? nearbyint(x / step_at(type, x)) * step_at(type, x) : x;
}

static uint64_t encode(tritune_type type, double x) {
  if (type < TRITUNE_F16) return (uint64_t)(int64_t)x;
  int e = layouts[type].exponent_bits, m = layouts[type].mantissa_bits;
  uint64_t sign = (uint64_t) !!signbit(x) << (e + m), top = ((1ull << e) - 1) << m;
  if (isnan(x)) return top | (e == 4 ? 7 : 1ull << (m - 1) | !!signbit(x));
  if (isinf(x)) return sign | top;
  x = fabs(rounded(type, x));
  uint64_t steps = (uint64_t)(x / step_at(type, x));
  return sign | (steps >> m ? steps + ((uint64_t)(ilogb(x) + bias_of(type) - 1) << m) : steps);
}

static uint64_t seed;

static double normal(void) {
  double sum = -6;
  for (int i = 0; i < 12; i++)
    sum += (double)((seed = seed * 6364136223846793005 + 1442695040888963407) >> 11) * 0x1p-53;
  return sum;
}

/* Output i is config "i". Returns a letter for each: P if it passed, W if it is wrong. */
static const char *judge(const char *source, tritune_type type, double *const *outputs,
                         size_t count) {
  size_t width = tritune_type_size(type), size = N * width;
  char *bytes = scrap(count * size), *verdicts = scrap(count);
  for (size_t i = 0; i < count * N; i++)
    memcpy(bytes + i * width, &(uint64_t){encode(type, outputs[i / N][i % N])}, width);
  forget_verdicts();
  tritune_call *call = new_call("pick");
  for (size_t i = 0; i < count; i++)
    add_variant(call, (int32_t)size,
                (variant){format("%zu", i), "pick", .knob = (int32_t)(i * size), .source = source});
  const tritune_report *report =
      launch(call, BUFFERS(upload(bytes, count * size, TRITUNE_U8, TRITUNE_READ),
                           upload(bytes, size, type, TRITUNE_WRITE)));
  for (size_t i = 0; i < count; i++) verdicts[i] = "P??????W?"[report->outcomes[i]->verdict];
  return verdicts;
}

#define JUDGE_CODE(source, type, ...)                                                              \
  judge(source, type, (double *[]){__VA_ARGS__}, COUNT(((double *[]){__VA_ARGS__})))
#define JUDGE(type, ...) JUDGE_CODE(NULL, type, __VA_ARGS__)

static double *scaled(const double *values, double factor, size_t from, size_t to) {
  double *copy = scrap(N * sizeof *copy);
  for (size_t i = 0; i < N; i++) copy[i] = values[i] * (i >= from && i < to ? factor : 1);
  return copy;
}

static double *noise(double scale) {
  double *values = scrap(N * sizeof *values);
  for (size_t i = 0; i < N; i++) values[i] = normal() * scale;
  return values;
}

static float *operand(tritune_type type, double scale) {
  float *values = scrap(sizeof *values * M * K);
  for (size_t i = 0; i < M * K; i++) values[i] = (float)rounded(type, normal() * scale);
  return values;
}

/* Tiles of `depth` add up in f32; each of the `splits` is then added atomically in the output's
 * type. */
static double *matmul(tritune_type type, const float *a, const float *b, int depth, int splits) {
  double *c = scrap(N * sizeof *c);
  for (size_t i = 0; i < N; i++)
    for (int split = 0; split < splits; split++) {
      float total = 0;
      for (int k0 = split * K / splits; k0 < (split + 1) * K / splits; k0 += depth) {
        float tile = 0;
        for (int k = k0; k < k0 + depth; k++) tile += a[i / M * K + k] * b[i % M * K + k];
        total += tile;
      }
      c[i] = rounded(type, c[i] + rounded(type, total));
    }
  return c;
}

static void matmuls_pass_over_tiles_and_splits_and_five_percent_fails(void **state) {
  const tritune_type types[] = {TRITUNE_F16, TRITUNE_BF16};
  const double scales[] = {1, 1e-3}; /* the outputs are near 90, and near 1e-4 */
  seed = 1;
  for (size_t i = 0; i < 4; i++) {
    tritune_type type = types[i / 2];
    const float *a = operand(type, scales[i % 2]), *b = operand(type, scales[i % 2]);
    double *plain = matmul(type, a, b, 32, 1);
    assert_string_equal(JUDGE(type, matmul(type, a, b, 64, 16), plain, matmul(type, a, b, 128, 1),
                              matmul(type, a, b, 64, 4), scaled(plain, 1.05, 0, N),
                              scaled(plain, 1.05, 1024, 1280), scaled(plain, 0, N - 16, N)),
                        "PPPPWWW");
  }
}

static void tf32_products_pass(void **state) {
  seed = 2;
  float *a = operand(TRITUNE_F32, 1), *b = operand(TRITUNE_F32, 1);
  double *exact = matmul(TRITUNE_F32, a, b, 32, 1);
  for (size_t i = 0; i < 2 * M * K; i++) {
    float *x = &(i % 2 ? a : b)[i / 2];
    double step = step_at(TRITUNE_F32, *x) * (1 << 13);
    *x = (float)(trunc(*x / step) * step);
  }
  assert_string_equal(
      JUDGE(TRITUNE_F32, exact, matmul(TRITUNE_F32, a, b, 32, 8), scaled(exact, 1.05, 0, N)),
      "PPW");
}

enum { KEYS = 128 };

/* Softmax over tiles of keys, whose weights are rounded to a type before they multiply the values.
 */
static double *attention(tritune_type type, const float *scores, const float *values, size_t tile) {
  double *out = scrap(N * sizeof *out);
  for (size_t i = 0; i < N; i++) {
    const float *row = scores + i / M * KEYS;
    double largest = -INFINITY, total = 0;
    for (size_t first = 0; first < KEYS; first += tile) {
      double before = largest;
      for (size_t k = first; k < first + tile; k++) largest = fmax(largest, row[k]);
      total *= exp(before - largest);
      out[i] *= exp(before - largest);
      for (size_t k = first; k < first + tile; k++) {
        total += exp(row[k] - largest);
        out[i] += rounded(type, exp(row[k] - largest)) * values[i % M * KEYS + k];
      }
    }
    out[i] /= total;
  }
  return out;
}

/* The instructions are in a comment, so the code is the same for every driver. */
static const char *source_with(const char *first, const char *second) {
  return format("%s\n// %s %s\n", kernel_source(), first, second);
}

static void operands_that_the_code_rounds_to_fp8_widen_the_tolerance(void **state) {
  if (rig.is_gpu && !rig.is_cuda) print_message("hip has no source to read\n"), skip();
  const struct {
    tritune_type operand, result;
    const char *conversion, *product;
  } cases[] = {
      {TRITUNE_F8E4M3, TRITUNE_F16, "cvt.rn.satfinite.e4m3x2.f32", "wgmma.mma_async.sync"},
      {TRITUNE_F8E4M3, TRITUNE_BF16, "cvt.rn.satfinite.e4m3x2.f16x2", "mma.sync.aligned"},
      {TRITUNE_F8E5M2, TRITUNE_F16, "cvt.rn.satfinite.e5m2x2.f32", "tcgen05.mma.cta_group"}};
  seed = 9;
  const float *scores = operand(TRITUNE_F32, 1), *values = operand(TRITUNE_F8E4M3, 1);
  for (size_t i = 0; i < COUNT(cases); i++) {
    double *narrow = attention(cases[i].operand, scores, values, 16);
    double *wide = attention(cases[i].operand, scores, values, 128);
    const char *ahead = source_with(cases[i].conversion, cases[i].product);
    const char *after = source_with(cases[i].product, cases[i].conversion);
    assert_string_equal(JUDGE_CODE(ahead, cases[i].result, narrow, wide, scaled(wide, 1.3, 0, N),
                                   scaled(wide, 0, N - 16, N)),
                        "PPWW");
    assert_string_equal(JUDGE_CODE(after, cases[i].result, narrow, narrow, wide), "PPW");
  }
}

static void every_float_type_lets_rounding_pass_and_five_percent_fail(void **state) {
  const tritune_type types[] = {TRITUNE_F64,  TRITUNE_F32,    TRITUNE_F16,
                                TRITUNE_BF16, TRITUNE_F8E4M3, TRITUNE_F8E5M2};
  seed = 3;
  for (size_t i = 0; i < 2 * COUNT(types); i++) {
    tritune_type type = types[i / 2];
    double scale = i % 2 == 0 ? 10 : type == TRITUNE_F8E4M3 ? 0.1 : 1e-4, *values = noise(scale);
    double drift = type == TRITUNE_F64 ? 1e-12 : 5e-4;
    assert_string_equal(
        JUDGE(type, values, scaled(values, 1 + drift, 0, N), scaled(values, 1.05, 0, N)), "PPW");
  }
}

static void float_atomics_pass_in_any_order(void **state) {
  seed = 4;
  float *values = scrap(100000 * sizeof *values);
  for (size_t i = 0; i < 100000; i++) values[i] = (float)normal();
  const tritune_report *report = launch(
      CALL(100000, {"forwards", "sum_into"}, {"backwards", "sum_into", .knob = 1}),
      BUFFERS(upload(values, 400000, TRITUNE_F32, 0), upload(&(float){0}, 4, TRITUNE_F32, 0)));
  VERDICT(report, "forwards", PASSED, "");
  VERDICT(report, "backwards", PASSED, "");
}

static double *with(const double *values, size_t index, double value) {
  double *copy = scaled(values, 1, 0, 0);
  copy[index] = value;
  return copy;
}

static void nan_equals_nan_and_infinities_go_by_sign(void **state) {
  const tritune_type types[] = {TRITUNE_F64, TRITUNE_F32, TRITUNE_F16, TRITUNE_BF16,
                                TRITUNE_F8E5M2};
  seed = 5;
  for (size_t i = 0; i < COUNT(types); i++) {
    double *values = with(with(noise(1), 5, NAN), 6, INFINITY);
    assert_string_equal(JUDGE(types[i], values, with(values, 5, -NAN), with(values, 6, -INFINITY),
                              with(values, 5, 0), with(values, 7, NAN), with(values, 6, 100)),
                        "PPWWWW");
  }
  double *values = with(noise(1), 5, NAN);
  assert_string_equal(JUDGE(TRITUNE_F8E4M3, values, values, with(values, 5, 448)), "PPW");
}

static void huge_mask_values_hide_nothing(void **state) {
  seed = 6;
  double *values = noise(1), *off = scaled(values, 1.05, 0, N);
  for (size_t i = 0; i < N; i++)
    if (i % 3) values[i] = off[i] = -1e30;
  assert_string_equal(JUDGE(TRITUNE_F32, values, values, off), "PPW");
}

static void rows_that_cancel_or_are_large_raise_no_alarm(void **state) {
  seed = 7;
  double *values = noise(1), *other = scaled(values, 1, 0, 0);
  for (size_t i = 0; i < 128; i++) {
    values[i] = 1e-4 * normal(), other[i] = 1e-4 * normal();
    values[128 + i] *= 300, other[128 + i] = values[128 + i] + 0.3 * normal();
  }
  assert_string_equal(JUDGE(TRITUNE_F32, values, other), "PP");
}

static void integers_and_bools_are_exact(void **state) {
  for (tritune_type type = TRITUNE_BOOL; type <= TRITUNE_U64; type++) {
    double *values = scrap(N * sizeof *values), large = type == TRITUNE_BOOL ? 1
                                                        : type < TRITUNE_I16 ? 100
                                                                             : 30000;
    for (size_t i = 0; i < N; i++) values[i] = large;
    assert_string_equal(JUDGE(type, with(values, N - 1, large - 1), values, values), "WPP");
  }
}

static void the_tolerance_can_be_set(void **state) {
  seed = 8;
  double *values = noise(1);
  set("tolerance", "0.1");
  assert_string_equal(JUDGE(TRITUNE_F32, values, scaled(values, 1.05, 0, N)), "PP");
  set("tolerance", "1e-6");
  assert_string_equal(JUDGE(TRITUNE_F32, values, values, scaled(values, 1.0001, 0, N)), "PPW");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(matmuls_pass_over_tiles_and_splits_and_five_percent_fails),
      TEST(tf32_products_pass),
      TEST(operands_that_the_code_rounds_to_fp8_widen_the_tolerance),
      TEST(every_float_type_lets_rounding_pass_and_five_percent_fail),
      TEST(float_atomics_pass_in_any_order),
      TEST(nan_equals_nan_and_infinities_go_by_sign),
      TEST(huge_mask_values_hide_nothing),
      TEST(rows_that_cancel_or_are_large_raise_no_alarm),
      TEST(integers_and_bools_are_exact),
      TEST(the_tolerance_can_be_set),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
