/* Kernels made of the code objects in tests/data/hsaco. */
#ifndef TESTS_HIP_HSACO_H
#define TESTS_HIP_HSACO_H

#include "common.h"

static inline tritune_kernel_spec with_hsaco(const char *file, tritune_kernel_spec spec) {
  spec.size = sizeof spec;
  if (!spec.driver) spec.driver = "hip";
  if (!spec.name) spec.name = format("%.*s", (int)strcspn(file, "_"), file);
  if (!spec.num_warps) spec.num_warps = 4;
  spec.image = read_test_file(format("data/hsaco/%s.hsaco", file), &spec.image_size);
  return spec;
}

#define ADD_PARAMS PARAMS({TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32})

static inline tritune_kernel *kernel_of(tritune_kernel_spec spec) {
  tritune_kernel *kernel = NULL;
  OK(tritune_kernel_create(&spec, &kernel, &rig.error));
  return keep_kernel(kernel);
}

#endif
