/* Element and parameter types, and TMA descriptors. */
#ifndef TT_CALL_TYPES_H
#define TT_CALL_TYPES_H

#include "base/error.h"

static inline bool tt_type_is_float(tritune_type type) {
  return type >= TRITUNE_F16 && type <= TRITUNE_F8E5M2;
}

static inline bool tt_type_is_integer(tritune_type type) {
  return type >= TRITUNE_I8 && type <= TRITUNE_U64;
}

static inline bool tt_type_takes_buffer(tritune_type type) {
  return type == TRITUNE_POINTER || type == TRITUNE_DESCRIPTOR;
}

/* The name, also of a value that is no type. */
const char *tt_type_label(tritune_type type);
/* TRITUNE_DESCRIPTOR, which no buffer can have, for a name that is no type's. */
tritune_type tt_type_named(const char *name);

/* A scalar's or pointer's own bits, whatever the rest of the union holds. */
uint64_t tt_arg_bits(const tritune_arg *arg);

/* The bytes of one element of a valid descriptor. */
uint32_t tt_descriptor_width(const tritune_descriptor *descriptor);
/* Everything but the base address. */
tritune_status tt_descriptor_validate(const tritune_descriptor *descriptor, tritune_error *error);

#endif
