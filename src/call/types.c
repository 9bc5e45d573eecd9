#include "call/types.h"

#include <inttypes.h>
#include <string.h>

static const struct {
  const char *name;
  size_t size;
} types[] = {{"bytes", 1},  {"bool", 1},    {"i8", 1},          {"u8", 1},  {"i16", 2},
             {"u16", 2},    {"i32", 4},     {"u32", 4},         {"i64", 8}, {"u64", 8},
             {"f16", 2},    {"bf16", 2},    {"f32", 4},         {"f64", 8}, {"f8e4m3", 1},
             {"f8e5m2", 1}, {"pointer", 8}, {"descriptor", 128}};

const char *tritune_type_name(tritune_type type) {
  return (size_t)type < TT_COUNT(types) ? types[type].name : NULL;
}

size_t tritune_type_size(tritune_type type) {
  return (size_t)type < TT_COUNT(types) ? types[type].size : 0;
}

const char *tt_type_label(tritune_type type) {
  return (size_t)type < TT_COUNT(types) ? types[type].name : "of no known type";
}

tritune_type tt_type_named(const char *name) {
  tritune_type type = TRITUNE_BYTES;
  while (type < TRITUNE_DESCRIPTOR && strcmp(name, types[type].name) != 0) type++;
  return type;
}

uint64_t tt_arg_bits(const tritune_arg *arg) {
  switch (tritune_type_size(arg->type)) {
  case 1: return arg->value.u8;
  case 2: return arg->value.u16;
  case 4: return arg->value.u32;
  default: return arg->value.u64;
  }
}

enum { FIRST_FLOAT_ELEMENT = 6, LAST_ELEMENT = 12, PADDED_FP4 = 14 };

uint32_t tt_descriptor_width(const tritune_descriptor *descriptor) {
  static const uint8_t widths[LAST_ELEMENT + 1] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  return descriptor->element == PADDED_FP4 ? 1 : widths[descriptor->element];
}

static tritune_status validate_dimension(const tritune_descriptor *d, uint32_t i,
                                         tritune_error *error) {
  uint32_t width = tt_descriptor_width(d), block = d->block[i];
  uint64_t stride = d->strides[i];
  if (d->shape[i] < 1 || d->shape[i] > 1ull << 32)
    return tt_invalid(error, "the shape is %" PRIu64 ", outside 1 to 2^32", d->shape[i]);
  if (block < 1 || block > 256)
    return tt_invalid(error, "the block is %u, outside 1 to 256", block);
  if (i + 1 < d->rank) {
    if (stride >= (1ull << 40) / width)
      return tt_invalid(error, "the stride of %" PRIu64 " elements is 2^40 bytes or more", stride);
    if (stride * width % 16)
      return tt_invalid(
          error, "the stride of %" PRIu64 " elements is %" PRIu64 " bytes, not a multiple of 16",
          stride, stride * width);
    return TRITUNE_OK;
  }
  if (stride != 1) return tt_invalid(error, "the innermost stride is %" PRIu64 ", not 1", stride);
  if (block * width % 16)
    return tt_invalid(error, "the innermost block of %u elements is %u bytes, not a multiple of 16",
                      block, block * width);
  if (d->swizzle && block * width > 16u << d->swizzle)
    return tt_invalid(error,
                      "the innermost block of %u elements is %u bytes, wider than the swizzle's %u",
                      block, block * width, 16u << d->swizzle);
  return TRITUNE_OK;
}

tritune_status tt_descriptor_validate(const tritune_descriptor *d, tritune_error *error) {
  if (!d) return tt_invalid(error, "the descriptor is NULL");
  if (d->rank < 1 || d->rank > 5)
    return tt_invalid(error, "the descriptor's rank is %u, outside 1 to 5", d->rank);
  if (d->element > LAST_ELEMENT && d->element != PADDED_FP4)
    return tt_invalid(error, "the descriptor's element type is %u, outside 0 to 12, and not 14",
                      d->element);
  if (d->swizzle > 3)
    return tt_invalid(error, "the descriptor's swizzle is %u, outside 0 to 3", d->swizzle);
  if (d->oob_fill > 1)
    return tt_invalid(error, "the descriptor's fill is %u, not 0 or 1", d->oob_fill);
  if (d->oob_fill && d->element < FIRST_FLOAT_ELEMENT)
    return tt_invalid(error, "the descriptor has NaN fill on integer element type %u", d->element);
  for (uint32_t i = 0; i < d->rank; i++) {
    tritune_status status = validate_dimension(d, i, error);
    if (status) return tt_within(status, error, "descriptor dimension %u", i);
  }
  return TRITUNE_OK;
}
