/* The parts of DLPack 1.x that more than one file uses. */
#ifndef TRITUNE_PYTHON_DLPACK_H
#define TRITUNE_PYTHON_DLPACK_H

#include <stdint.h>

typedef struct dl_tensor {
  char *data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t offset;
} dl_tensor;

/* What a type offers as __dlpack_c_exchange_api__. */
typedef struct dl_exchange {
  uint32_t major, minor;
  void *older, *allocate, *export_managed, *import_managed;
  int (*describe)(void *object, dl_tensor *tensor); /* optional */
} dl_exchange;

#endif
