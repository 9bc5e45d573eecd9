#include "trial/tolerance.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "call/types.h"

/* docs/tuning.md has the measurements behind the tolerances. f32 must let TF32 products and bf16
 * intermediates pass, and fp8 a single step of rounding. */
static const double tolerances[TRITUNE_DESCRIPTOR + 1] = {
    [TRITUNE_F64] = 1e-6,  [TRITUNE_F32] = 0.008,    [TRITUNE_F16] = 0.008,
    [TRITUNE_BF16] = 0.02, [TRITUNE_F8E4M3] = 0.032, [TRITUNE_F8E5M2] = 0.063};

double tt_default_tolerance(tritune_type type) {
  return tolerances[type];
}

static bool rounds_before_product(const char *ptx, const char *conversion) {
  static const char *const products[] = {"mma.sync.", "wgmma.mma_async.", "tcgen05.mma."};
  const char *first = strstr(ptx, conversion);
  for (size_t i = 0; first && i < TT_COUNT(products); i++)
    if (strstr(first, products[i])) return true;
  return false;
}

/* Attention rounds its weights relative to the largest so far, so each tile size rounds every one
 * of them differently. A conversion after the last product only rounds the result. */
double tt_operand_tolerance(const char *ptx) {
  if (rounds_before_product(ptx, ".satfinite.e5m2x2.")) return 2 * tolerances[TRITUNE_F8E5M2];
  if (rounds_before_product(ptx, ".satfinite.e4m3x2.")) return 2 * tolerances[TRITUNE_F8E4M3];
  return 0;
}

uint64_t tt_poison_of(tritune_type type) {
  return tt_type_is_float(type) ? UINT64_MAX : 0xa5a5a5a5a5a5a5a5;
}

static int ascending(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) -
         (*(const uint64_t *)a < *(const uint64_t *)b);
}

double tt_typical_magnitude(tritune_type type, uint64_t *samples, size_t count) {
  tt_format format = tt_format_of(type);
  size_t distinct = 0;
  /* Without their sign, floats are in the order of their bits. */
  for (size_t i = 0; i < count; i++) samples[i] &= UINT64_MAX >> (65 - 8 * format.width);
  qsort(samples, count, sizeof *samples, ascending);
  for (size_t i = 0; i < count; i++)
    if (samples[i] != (distinct ? samples[distinct - 1] : 0) &&
        tt_decode(format, samples[i]).is_finite)
      samples[distinct++] = samples[i];
  return distinct ? tt_decode(format, samples[(distinct - 1) / 2]).value : 0;
}

tt_label tt_value_label(tritune_type type, uint64_t bits) {
  tt_label label;
  tt_format format = tt_format_of(type);
  uint32_t unused = 64 - 8 * format.width;
  if (format.exponent_bits) {
    tt_float x = tt_decode(format, bits);
    const char *special = x.is_nan ? "NaN" : x.value < 0 ? "-inf" : "inf";
    if (x.is_finite)
      snprintf(label.text, sizeof label.text, "%.*g", format.width == 8 ? 12 : 6, x.value);
    else
      snprintf(label.text, sizeof label.text, "%s", special);
  } else if (type == TRITUNE_I8 || type == TRITUNE_I16 || type == TRITUNE_I32 ||
             type == TRITUNE_I64) {
    snprintf(label.text, sizeof label.text, "%" PRId64, (int64_t)(bits << unused) >> unused);
  } else if (type == TRITUNE_BYTES || type == TRITUNE_POINTER) {
    snprintf(label.text, sizeof label.text, "0x%02" PRIx64, bits);
  } else {
    snprintf(label.text, sizeof label.text, "%" PRIu64, bits);
  }
  return label;
}
