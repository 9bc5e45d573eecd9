/* The part of the CUDA driver API that tritune uses, declared here so that building needs no
 * toolkit. A test holds these declarations against cuda.h. */
#ifndef TT_DRIVER_CUDA_API_H
#define TT_DRIVER_CUDA_API_H

#include "base/error.h"

/* clang-format off */
#define TT_CU_CONSTANTS(X) \
  X(CUDA_ERROR_INVALID_VALUE, 1) \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46) \
  X(CUDA_ERROR_INVALID_IMAGE, 200) \
  X(CUDA_ERROR_INVALID_CONTEXT, 201) \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209) \
  X(CUDA_ERROR_ECC_UNCORRECTABLE, 214) \
  X(CUDA_ERROR_INVALID_PTX, 218) \
  X(CUDA_ERROR_NVLINK_UNCORRECTABLE, 220) \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) \
  X(CUDA_ERROR_CONTAINED, 226) \
  X(CUDA_ERROR_INVALID_SOURCE, 300) \
  X(CUDA_ERROR_INVALID_HANDLE, 400) \
  X(CUDA_ERROR_NOT_FOUND, 500) \
  X(CUDA_ERROR_NOT_READY, 600) \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
  X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701) \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702) \
  X(CUDA_ERROR_ASSERT, 710) \
  X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714) \
  X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715) \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716) \
  X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717) \
  X(CUDA_ERROR_INVALID_PC, 718) \
  X(CUDA_ERROR_LAUNCH_FAILED, 719) \
  X(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720) \
  X(CUDA_ERROR_TENSOR_MEMORY_LEAK, 721) \
  X(CUDA_ERROR_MPS_CLIENT_TERMINATED, 810) \
  X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) \
  X(CUDA_ERROR_EXTERNAL_DEVICE, 911) \
  X(CUDA_ERROR_INVALID_CLUSTER_SIZE, 912) \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1) \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5) \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6) \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7) \
  X(CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10) \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 133) \
  X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0) \
  X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
  X(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3) \
  X(CU_FUNC_ATTRIBUTE_NUM_REGS, 4) \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14) \
  X(CU_FUNC_CACHE_PREFER_SHARED, 1) \
  X(CU_JIT_ERROR_LOG_BUFFER, 5) \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6) \
  X(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2) \
  X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4) \
  X(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 5) \
  X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
  X(CU_CLUSTER_SCHEDULING_POLICY_SPREAD, 1) \
  X(CU_STREAM_NON_BLOCKING, 1) \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1) \
  X(CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1) \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
  X(CU_POINTER_ATTRIBUTE_MAPPED, 13) \
  X(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1) \
  X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3) \
  X(CU_DEV_RESOURCE_TYPE_SM, 1) \
  X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1) \
  X(CU_MEMHOSTALLOC_DEVICEMAP, 2) \
  X(CU_MEM_ALLOCATION_TYPE_PINNED, 1) \
  X(CU_MEM_LOCATION_TYPE_DEVICE, 1) \
  X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4) \
  X(CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B, 14) \
  X(CU_TENSOR_MAP_INTERLEAVE_NONE, 0) \
  X(CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)

/* The header of CUDA 13.0 lacks these, and that of 13.5 has them. */
#define TT_CU_LATER_CONSTANTS(X) \
  X(CU_DEVICE_ATTRIBUTE_MAX_OVERSIZED_SHARED_MEMORY_PER_BLOCK, 150) \
  X(CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE, 17) \
  X(CU_SHARED_MEMORY_MODE_ALLOW_OVERSIZED_SHARED_MEMORY, 3)

#define TT_CU_FUNCTIONS(X) \
  X(cuInit, (unsigned)) \
  X(cuDriverGetVersion, (int *)) \
  X(cuGetErrorName, (int, const char **)) \
  X(cuGetErrorString, (int, const char **)) \
  X(cuDeviceGetCount, (int *)) \
  X(cuDeviceGetName, (char *, int, int)) \
  X(cuDeviceGetUuid_v2, (void *, int)) \
  X(cuDeviceTotalMem_v2, (size_t *, int)) \
  X(cuDeviceGetAttribute, (int *, int, int)) \
  X(cuDevicePrimaryCtxRetain, (void **, int)) \
  X(cuCtxGetCurrent, (void **)) \
  X(cuCtxGetDevice, (int *)) \
  X(cuCtxGetId, (void *, unsigned long long *)) \
  X(cuCtxPushCurrent_v2, (void *)) \
  X(cuCtxPopCurrent_v2, (void **)) \
  X(cuThreadExchangeStreamCaptureMode, (int *)) \
  X(cuStreamCreate, (void **, unsigned)) \
  X(cuStreamDestroy_v2, (void *)) \
  X(cuStreamSynchronize, (void *)) \
  X(cuStreamGetId, (void *, unsigned long long *)) \
  X(cuStreamGetCtx, (void *, void **)) \
  X(cuStreamIsCapturing, (void *, int *)) \
  X(cuUserObjectCreate, (void **, void *, void (*)(void *), unsigned, unsigned)) \
  X(cuUserObjectRelease, (void *, unsigned)) \
  X(cuGraphRetainUserObject, (void *, void *, unsigned, unsigned)) \
  X(cuMemGetInfo_v2, (size_t *, size_t *)) \
  X(cuMemAlloc_v2, (void **, size_t)) \
  X(cuMemFree_v2, (void *)) \
  X(cuMemHostAlloc, (void **, size_t, unsigned)) \
  X(cuMemFreeHost, (void *)) \
  X(cuMemcpyAsync, (void *, const void *, size_t, void *)) \
  X(cuMemsetD8Async, (void *, unsigned char, size_t, void *)) \
  X(cuMemPoolCreate, (void **, const tt_cu_pool_properties *)) \
  X(cuMemPoolSetAttribute, (void *, int, void *)) \
  X(cuMemAllocFromPoolAsync, (void **, size_t, void *, void *)) \
  X(cuMemFreeAsync, (void *, void *)) \
  X(cuPointerGetAttribute, (void *, int, const void *)) \
  X(cuIpcGetMemHandle, (tt_cu_ipc_handle *, void *)) \
  X(cuIpcOpenMemHandle_v2, (void **, tt_cu_ipc_handle, unsigned)) \
  X(cuIpcCloseMemHandle, (void *)) \
  X(cuModuleLoadDataEx, (void **, const void *, unsigned, int *, void **)) \
  X(cuModuleUnload, (void *)) \
  X(cuModuleGetFunction, (void **, void *, const char *)) \
  X(cuFuncGetAttribute, (int *, int, void *)) \
  X(cuFuncSetAttribute, (void *, int, int)) \
  X(cuFuncSetCacheConfig, (void *, int)) \
  X(cuLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                     void *, void **, void **)) \
  X(cuLaunchKernelEx, (const tt_cu_launch_config *, void *, void **, void **)) \
  X(cuTensorMapEncodeTiled, (void *, int, uint32_t, void *, const uint64_t *, const uint64_t *, \
                             const uint32_t *, const uint32_t *, int, int, int, int)) \
  X(cuStreamBeginCapture_v2, (void *, int)) \
  X(cuStreamEndCapture, (void *, void **)) \
  X(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long)) \
  X(cuGraphDestroy, (void *)) \
  X(cuGraphLaunch, (void *, void *)) \
  X(cuGraphExecDestroy, (void *)) \
  X(cuEventCreate, (void **, unsigned)) \
  X(cuEventDestroy_v2, (void *)) \
  X(cuEventRecord, (void *, void *)) \
  X(cuEventQuery, (void *)) \
  X(cuEventElapsedTime, (float *, void *, void *))

/* These are NULL where the driver lacks them. */
#define TT_CU_OPTIONAL_FUNCTIONS(X) \
  X(cuStreamGetCaptureInfo_v3, (void *, int *, uint64_t *, void **, const void **, const void **, \
                                size_t *)) \
  X(cuCtxGetDevResource, (void *, void *, int)) \
  X(cuMemCreate, (unsigned long long *, size_t, const tt_cu_memory_properties *, unsigned long long)) \
  X(cuMemRelease, (unsigned long long)) \
  X(cuMemExportToShareableHandle, (void *, unsigned long long, int, unsigned long long)) \
  X(cuMemImportFromShareableHandle, (unsigned long long *, void *, int)) \
  X(cuMemAddressReserve, (void **, size_t, size_t, void *, unsigned long long)) \
  X(cuMemAddressFree, (void *, size_t)) \
  X(cuMemMap, (void *, size_t, size_t, unsigned long long, unsigned long long)) \
  X(cuMemUnmap, (void *, size_t)) \
  X(cuMemSetAccess, (void *, size_t, const tt_cu_access *, size_t))
/* clang-format on */

#define TT_CU_CONSTANT(name, value) TT_##name = (value),
enum { TT_CU_CONSTANTS(TT_CU_CONSTANT) TT_CU_LATER_CONSTANTS(TT_CU_CONSTANT) };

typedef struct tt_cu_ipc_handle {
  char bytes[64];
} tt_cu_ipc_handle;

typedef struct tt_cu_launch_attribute {
  int id;
  _Alignas(8) unsigned value[16];
} tt_cu_launch_attribute;

typedef struct tt_cu_launch_config {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  tt_cu_launch_attribute *attributes;
  unsigned attribute_count;
} tt_cu_launch_config;

typedef struct tt_cu_pool_properties {
  int allocation_type, handle_types, location_type, location_id;
  void *reserved[9];
} tt_cu_pool_properties;

typedef struct tt_cu_memory_properties {
  int allocation_type, handle_types, location_type, location_id;
  void *reserved[2];
} tt_cu_memory_properties;

typedef struct tt_cu_access {
  int location_type, location_id, flags;
} tt_cu_access;

/* What cuCtxGetDevResource fills in, with room for what later drivers add. */
typedef struct tt_cu_resource {
  unsigned head[24], cores, rest[103];
} tt_cu_resource;

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define TT_CU_POINTER(name, parameters) int(*name) parameters;
extern struct tt_cu {
  TT_CU_FUNCTIONS(TT_CU_POINTER) TT_CU_OPTIONAL_FUNCTIONS(TT_CU_POINTER)
} tt_cu;

/* Loads and starts the driver, once. */
tritune_status tt_cu_start(tritune_error *error);
/* Describes a result other than success, and says what it cost. */
tritune_status tt_cu_failure(int result, const char *function, tritune_error *error);

static inline tritune_status tt_cu_check(int result, const char *function, tritune_error *error) {
  if (!result) return TRITUNE_OK;
  tritune_status status = tt_cu_failure(result, function, error);
  return status ? status : TRITUNE_DRIVER;
}

/* Calls a driver function, with `error` in scope. */
#define TT_CU(function, ...) tt_cu_check(tt_cu.function(__VA_ARGS__), #function, error)

#endif
