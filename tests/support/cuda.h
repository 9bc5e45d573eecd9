/* The CUDA driver as a user's own program would call it, beside tritune. */
#ifndef TESTS_CUDA_H
#define TESTS_CUDA_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* Every argument that the tests pass is an integer or a pointer, so no prototypes are needed. */
typedef int (*cuda_function)();

static inline cuda_function cuda_find(const char *name) {
  cuda_function function = (cuda_function)dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (!function) fprintf(stderr, "libcuda has no %s\n", name), exit(1);
  return function;
}

#define CUDA(name, ...) cuda_find(#name)(__VA_ARGS__)

#endif
