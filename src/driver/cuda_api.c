#include "driver/cuda_api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "driver/driver.h"

struct tt_cu tt_cu;

tritune_status tt_cu_failure(int result, const char *function, tritune_error *error) {
  const char *name = NULL, *text = NULL;
  tt_cu.cuGetErrorName(result, &name);
  tt_cu.cuGetErrorString(result, &text);
  tt_error_set(error, "%s failed: %s (%s, %d)", function, text ? text : "unknown error",
               name ? name : "no name", result);
  switch (result) {
  case TT_CUDA_ERROR_OUT_OF_MEMORY: return TRITUNE_NO_MEMORY;
  case TT_CUDA_ERROR_DEVICE_UNAVAILABLE: return TRITUNE_UNAVAILABLE;
  case TT_CUDA_ERROR_INVALID_PTX:
  case TT_CUDA_ERROR_UNSUPPORTED_PTX_VERSION: return TRITUNE_COMPILE_FAILED;
  case TT_CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
  case TT_CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
  case TT_CUDA_ERROR_INVALID_CLUSTER_SIZE: return TRITUNE_DOES_NOT_FIT;
  case TT_CUDA_ERROR_ILLEGAL_ADDRESS:
  case TT_CUDA_ERROR_LAUNCH_TIMEOUT:
  case TT_CUDA_ERROR_ASSERT:
  case TT_CUDA_ERROR_HARDWARE_STACK_ERROR:
  case TT_CUDA_ERROR_ILLEGAL_INSTRUCTION:
  case TT_CUDA_ERROR_MISALIGNED_ADDRESS:
  case TT_CUDA_ERROR_INVALID_ADDRESS_SPACE:
  case TT_CUDA_ERROR_INVALID_PC:
  case TT_CUDA_ERROR_TENSOR_MEMORY_LEAK:
  case TT_CUDA_ERROR_LAUNCH_FAILED: return TRITUNE_CONTEXT_LOST;
  case TT_CUDA_ERROR_INVALID_VALUE:
  case TT_CUDA_ERROR_INVALID_IMAGE:
  case TT_CUDA_ERROR_NO_BINARY_FOR_GPU:
  case TT_CUDA_ERROR_INVALID_SOURCE:
  case TT_CUDA_ERROR_NOT_FOUND: return TRITUNE_DRIVER;
  default: break;
  }
  if (error) tt_error_set(error, "%s" TT_MACHINE_TROUBLE, error->message);
  bool lost = result == TT_CUDA_ERROR_ECC_UNCORRECTABLE || result == TT_CUDA_ERROR_CONTAINED ||
              result == TT_CUDA_ERROR_NVLINK_UNCORRECTABLE ||
              result == TT_CUDA_ERROR_MPS_CLIENT_TERMINATED ||
              result == TT_CUDA_ERROR_EXTERNAL_DEVICE;
  return lost ? TRITUNE_CONTEXT_LOST : TRITUNE_DRIVER;
}

static tritune_status load(tritune_error *error) {
#define TT_CU_ENTRY(name, parameters) {#name, (void **)&tt_cu.name},
  static const struct {
    const char *name;
    void **slot;
  } entries[] = {TT_CU_FUNCTIONS(TT_CU_ENTRY)},
    optional[] = {TT_CU_OPTIONAL_FUNCTIONS(TT_CU_ENTRY)};
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) return tt_fail(error, TRITUNE_UNAVAILABLE, "no NVIDIA driver: %s", dlerror());
  for (size_t i = 0; i < TT_COUNT(entries); i++)
    if (!(*entries[i].slot = dlsym(library, entries[i].name)))
      return tt_fail(error, TRITUNE_UNAVAILABLE,
                     "the NVIDIA driver is older than CUDA 12: libcuda.so.1 has no %s",
                     entries[i].name);
  for (size_t i = 0; i < TT_COUNT(optional); i++)
    *optional[i].slot = dlsym(library, optional[i].name);
  return TT_CU(cuInit, 0);
}

static atomic_bool started;
static tritune_error start_error;

static void start(void) {
  started = !load(&start_error);
}

tritune_status tt_cu_start(tritune_error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!started) pthread_once(&once, start);
  return started ? TRITUNE_OK : tt_fail(error, TRITUNE_UNAVAILABLE, "%s", start_error.message);
}
