/* What can be learnt from a compiled image without a device. */
#ifndef TT_CALL_IMAGE_H
#define TT_CALL_IMAGE_H

#include "base/error.h"

enum { TT_MAX_PARAMS = 1024, TT_MAX_HIDDEN = 2 };

/* The parameters that a kernel's code declares. */
typedef struct tt_declared {
  bool known;
  size_t count; /* may be more than `params` holds */
  struct {
    uint32_t size;
    bool is_pointer, is_float, is_integer; /* false where the code does not say */
  } params[TT_MAX_PARAMS + TT_MAX_HIDDEN];
} tt_declared;

typedef struct tt_image_facts {
  uint32_t compute_capability; /* 0 unless it is a cubin */
  uint32_t registers, frame_bytes;
  uint32_t warp_size; /* 0 unless an hsaco says */
  char arch[32];      /* empty unless a cubin or an hsaco says */
} tt_image_facts;

/* "ELF", "a fat binary", "text" or "of no known kind". */
const char *tt_image_kind(const void *image, size_t size);
bool tt_image_is_hsaco(const void *image, size_t size);
/* Refuses an image whose own tables lead past its end, since loaders take no size. A cubin or an
 * hsaco must hold the kernel. `declared` may be NULL. */
tritune_status tt_image_inspect(const void *image, size_t size, const char *kernel,
                                tt_image_facts *facts, tt_declared *declared, tritune_error *error);

#endif
