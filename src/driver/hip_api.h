/* The part of HIP that tritune uses, which is the same from ROCm 5 to 7. It is declared here so
 * that building needs no ROCm, and a test holds these declarations against HIP's headers. */
#ifndef TT_DRIVER_HIP_API_H
#define TT_DRIVER_HIP_API_H

#include "base/error.h"

/* clang-format off */
#define TT_HIP_CONSTANTS(X) \
  X(hipErrorInvalidValue, 1) \
  X(hipErrorOutOfMemory, 2) \
  X(hipErrorECCNotCorrectable, 214) \
  X(hipErrorNotReady, 600) \
  X(hipErrorIllegalAddress, 700) \
  X(hipErrorLaunchOutOfResources, 701) \
  X(hipErrorLaunchTimeOut, 702) \
  X(hipErrorAssert, 710) \
  X(hipErrorLaunchFailure, 719) \
  X(hipErrorCooperativeLaunchTooLarge, 720) \
  X(hipErrorStreamCaptureImplicit, 906) \
  X(hipDeviceAttributeL2CacheSize, 19) \
  X(hipDeviceAttributeMaxGridDimX, 29) \
  X(hipDeviceAttributeMaxGridDimY, 30) \
  X(hipDeviceAttributeMaxGridDimZ, 31) \
  X(hipDeviceAttributeMaxThreadsPerBlock, 56) \
  X(hipDeviceAttributeMultiprocessorCount, 63) \
  X(hipDeviceAttributeMaxSharedMemoryPerBlock, 74) \
  X(hipDeviceAttributeWarpSize, 87) \
  X(HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0) \
  X(HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
  X(HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3) \
  X(HIP_FUNC_ATTRIBUTE_NUM_REGS, 4) \
  X(HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
  X(hipStreamNonBlocking, 1) \
  X(hipStreamCaptureModeRelaxed, 2) \
  X(hipMemcpyDefault, 4) \
  X(hipMemAllocationTypePinned, 1) \
  X(hipMemLocationTypeDevice, 1) \
  X(hipMemPoolAttrReleaseThreshold, 4)

#define TT_HIP_FUNCTIONS(X) \
  X(int, hipRuntimeGetVersion, (int *)) \
  X(int, hipGetLastError, (void)) \
  X(const char *, hipGetErrorName, (int)) \
  X(const char *, hipGetErrorString, (int)) \
  X(int, hipGetDeviceCount, (int *)) \
  X(int, hipGetDevice, (int *)) \
  X(int, hipSetDevice, (int)) \
  X(int, hipDeviceGetName, (char *, int, int)) \
  X(int, hipDeviceGetPCIBusId, (char *, int, int)) \
  X(int, hipDeviceTotalMem, (size_t *, int)) \
  X(int, hipDeviceGetAttribute, (int *, int, int)) \
  X(int, hipGetDeviceProperties, (void *, int)) \
  X(int, hipStreamCreateWithFlags, (void **, unsigned)) \
  X(int, hipStreamDestroy, (void *)) \
  X(int, hipStreamSynchronize, (void *)) \
  X(int, hipStreamIsCapturing, (void *, int *)) \
  X(int, hipStreamAddCallback, (void *, tt_hip_callback, void *, unsigned)) \
  X(int, hipGetStreamDeviceId, (void *)) \
  X(int, hipMemGetInfo, (size_t *, size_t *)) \
  X(int, hipMalloc, (void **, size_t)) \
  X(int, hipFree, (void *)) \
  X(int, hipHostMalloc, (void **, size_t, unsigned)) \
  X(int, hipHostFree, (void *)) \
  X(int, hipMemcpyAsync, (void *, const void *, size_t, int, void *)) \
  X(int, hipMemcpy2DAsync, (void *, size_t, const void *, size_t, size_t, size_t, int, void *)) \
  X(int, hipMemsetAsync, (void *, int, size_t, void *)) \
  X(int, hipMemset2DAsync, (void *, size_t, int, size_t, size_t, void *)) \
  X(int, hipPointerGetAttribute, (void *, int, void *)) \
  X(int, hipIpcGetMemHandle, (tt_hip_ipc_handle *, void *)) \
  X(int, hipIpcOpenMemHandle, (void **, tt_hip_ipc_handle, unsigned)) \
  X(int, hipIpcCloseMemHandle, (void *)) \
  X(int, hipModuleLoadData, (void **, const void *)) \
  X(int, hipModuleUnload, (void *)) \
  X(int, hipModuleGetFunction, (void **, void *, const char *)) \
  X(int, hipFuncGetAttribute, (int *, int, void *)) \
  X(int, hipModuleLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, \
                                 unsigned, unsigned, void *, void **, void **)) \
  X(int, hipEventCreate, (void **)) \
  X(int, hipEventDestroy, (void *)) \
  X(int, hipEventRecord, (void *, void *)) \
  X(int, hipEventQuery, (void *)) \
  X(int, hipEventElapsedTime, (float *, void *, void *))

/* NULL before ROCm 5.2. */
#define TT_HIP_LATER_FUNCTIONS(X) \
  X(int, hipThreadExchangeStreamCaptureMode, (int *)) \
  X(int, hipMemPoolCreate, (void **, const tt_hip_pool_properties *)) \
  X(int, hipMemPoolSetAttribute, (void *, int, void *)) \
  X(int, hipMallocFromPoolAsync, (void **, size_t, void *, void *)) \
  X(int, hipFreeAsync, (void *, void *))

/* NULL in 5.2 too. */
#define TT_HIP_LATEST_FUNCTIONS(X) \
  X(int, hipModuleLaunchCooperativeKernel, (void *, unsigned, unsigned, unsigned, unsigned, \
                                            unsigned, unsigned, unsigned, void *, void **))
/* clang-format on */

#define TT_HIP_CONSTANT(name, value) TT_##name = (value),
enum { TT_HIP_CONSTANTS(TT_HIP_CONSTANT) };

typedef void (*tt_hip_callback)(void *stream, int status, void *user);

typedef struct tt_hip_ipc_handle {
  char bytes[64];
} tt_hip_ipc_handle;

typedef struct tt_hip_pool_properties {
  int allocation_type, handle_types, location_type, location_id;
  void *reserved[9];
} tt_hip_pool_properties;

/* Room for any version's hipDeviceProp_t. Its layout changes, so no field is read by its offset. */
typedef struct tt_hip_properties {
  char name[256];
  _Alignas(8) char rest[4096];
} tt_hip_properties;

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define TT_HIP_POINTER(result, name, parameters) result(*name) parameters;
extern struct tt_hip {
  TT_HIP_FUNCTIONS(TT_HIP_POINTER)
  TT_HIP_LATER_FUNCTIONS(TT_HIP_POINTER)
  TT_HIP_LATEST_FUNCTIONS(TT_HIP_POINTER)
  const char *path; /* of the library */
  int device_count;
} tt_hip;

/* Loads and starts the runtime, once. It fails where there is no device. */
tritune_status tt_hip_start(tritune_error *error);
/* Describes a result other than success, and says what it cost. */
tritune_status tt_hip_failure(int result, const char *function, tritune_error *error);

static inline tritune_status tt_hip_check(int result, const char *function, tritune_error *error) {
  if (!result) return TRITUNE_OK;
  tritune_status status = tt_hip_failure(result, function, error);
  return status ? status : TRITUNE_DRIVER;
}

/* Calls a HIP function, with `error` in scope. */
#define TT_HIP(function, ...) tt_hip_check(tt_hip.function(__VA_ARGS__), #function, error)
/* Whether a call succeeded, where its failure needs no words. */
#define TT_HIP_DID(function, ...) (!tt_hip_check(tt_hip.function(__VA_ARGS__), #function, NULL))

#endif
