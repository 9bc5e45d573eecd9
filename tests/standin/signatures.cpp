// Compiles only if each function in cuda_api.h is called as cuda.h declares it.
#include CUDA_H
#define DEVICE_ADDRESS CUdeviceptr
#include "alike.hpp"
#define _Alignas(bytes) __attribute__((aligned(bytes)))
#include "driver/cuda_api.h"

#define CHECK(name, parameters)                                                                    \
  static_assert(alike(static_cast<int(*) parameters>(nullptr), decltype(&name){}), #name);
TT_CU_FUNCTIONS(CHECK)
TT_CU_OPTIONAL_FUNCTIONS(CHECK)
static_assert(!alike(static_cast<int (*)(void **, unsigned)>(nullptr), decltype(&cuMemAlloc){}));
