/* Elements of f32, bf16 and f16 arrays, for finite values. Storing rounds toward zero. */
#ifndef TESTS_FLOATS_H
#define TESTS_FLOATS_H

#include <math.h>
#include <string.h>
#include <tritune/tritune.h>

static inline float float_load(tritune_type type, const void *array, int64_t index) {
  if (type == TRITUNE_F32) return ((const float *)array)[index];
  uint32_t bits = ((const uint16_t *)array)[index];
  bits = type == TRITUNE_BF16 ? bits << 16 : (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
  float value;
  memcpy(&value, &bits, sizeof value);
  return type == TRITUNE_BF16 ? value : ldexpf(value, 112);
}

static inline void float_store(tritune_type type, void *array, int64_t index, float value) {
  uint32_t bits;
  if (type == TRITUNE_F16) value = ldexpf(value, -112);
  memcpy(&bits, &value, sizeof bits);
  if (type == TRITUNE_F32)
    ((float *)array)[index] = value;
  else
    ((uint16_t *)array)[index] =
        (uint16_t)(type == TRITUNE_BF16 ? bits >> 16
                                        : (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff));
}

#endif
