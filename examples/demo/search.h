/* A family of f32 matmul kernels for one driver, whose source is written for each config. */
#ifndef DEMO_SEARCH_H
#define DEMO_SEARCH_H

#include <stdio.h>
#include <tritune/tritune.h>

enum { PARAMETERS = 5 };

typedef struct {
  const char *driver;
  uint32_t side; /* of the square matrices */
  tritune_parameter parameters[PARAMETERS];
  /* Writes the function `matmul(a, b, c)` for the parameters' values, and sets how it launches. */
  void (*write)(FILE *source, const uint32_t values[PARAMETERS], tritune_kernel_spec *kernel,
                uint32_t grid[3]);
} Family;

extern const Family cuda_family, host_family;

/* The first so many of these are a parameter's values. */
extern const char *const powers_of_two[8];

#endif
