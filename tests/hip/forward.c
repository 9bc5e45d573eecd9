/* A libamdhip64 for tests, which forwards HIP's calls to libcuda.so.1, real or stand-in. It is
 * built against HIP's own headers, and shows that the hip driver drives an API of that shape. It
 * shows nothing about AMD's runtime or hardware.
 *
 * An image is whatever that libcuda loads. FORWARD_ARCH and FORWARD_WARP_SIZE set what the device
 * says of itself. */
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

#undef hipGetDeviceProperties

/* Every argument is an integer, a pointer or a struct, so no prototypes are needed. */
typedef int (*cuda_function)();

static _Thread_local int current;
static _Thread_local hipError_t last_error;
static void *cuda, *contexts[16];
static int device_count;

__attribute__((constructor)) static void start(void) {
  cuda = dlopen("libcuda.so.1", RTLD_NOW);
}

#define RAW(name, ...) ((cuda_function)dlsym(cuda, #name))(__VA_ARGS__)

/* The two number their errors alike. */
static hipError_t noted(int result) {
  return result ? last_error = (hipError_t)result : hipSuccess;
}

static int enter(void) {
  return RAW(cuCtxPushCurrent_v2, contexts[current]);
}

static hipError_t leave(int result) {
  void *popped;
  RAW(cuCtxPopCurrent_v2, &popped);
  return noted(result);
}

#define CUDA(name, ...) (enter() ? noted(hipErrorInvalidDevice) : leave(RAW(name, __VA_ARGS__)))

hipError_t hipGetDeviceCount(int *count) {
  if (!cuda || RAW(cuInit, 0) || RAW(cuDeviceGetCount, &device_count) || !device_count)
    return noted(hipErrorNoDevice);
  device_count = TT_MIN(device_count, (int)TT_COUNT(contexts));
  for (int i = 0; i < device_count; i++)
    if (RAW(cuDevicePrimaryCtxRetain, &contexts[i], i)) return noted(hipErrorInvalidDevice);
  return *count = device_count, hipSuccess;
}

hipError_t hipRuntimeGetVersion(int *version) {
  return *version = HIP_VERSION, hipSuccess;
}

hipError_t hipGetLastError(void) {
  hipError_t last = last_error;
  return last_error = hipSuccess, last;
}

const char *hipGetErrorName(hipError_t hip_error) {
  const char *name = "hipErrorNoDevice";
  return cuda && RAW(cuGetErrorName, hip_error, &name) ? "hipErrorUnknown" : name;
}

const char *hipGetErrorString(hipError_t hipError) {
  const char *text = "no device";
  return cuda && RAW(cuGetErrorString, hipError, &text) ? "unknown error" : text;
}

hipError_t hipGetDevice(int *deviceId) {
  return *deviceId = current, hipSuccess;
}

hipError_t hipSetDevice(int deviceId) {
  if (deviceId < 0 || deviceId >= device_count) return noted(hipErrorInvalidDevice);
  return current = deviceId, hipSuccess;
}

hipError_t hipDeviceGetName(char *name, int len, hipDevice_t device) {
  return CUDA(cuDeviceGetName, name, len, device);
}

hipError_t hipDeviceGetPCIBusId(char *pciBusId, int len, int device) {
  snprintf(pciBusId, (size_t)len, "0000:03:00.0"); /* as for the partitions of one GPU */
  return hipSuccess;
}

hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device) {
  return CUDA(cuDeviceTotalMem_v2, bytes, device);
}

hipError_t hipDeviceGetAttribute(int *pi, hipDeviceAttribute_t attr, int deviceId) {
  const char *warp_size = getenv("FORWARD_WARP_SIZE");
  if (attr == hipDeviceAttributeWarpSize && warp_size)
    return *pi = (int)strtol(warp_size, NULL, 10), hipSuccess;
#define AS(ours, theirs)                                                                           \
  if (attr == hipDeviceAttribute##ours)                                                            \
  return CUDA(cuDeviceGetAttribute, pi, TT_CU_DEVICE_ATTRIBUTE_##theirs, deviceId)
  AS(MaxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
  AS(MaxGridDimX, MAX_GRID_DIM_X);
  AS(MaxGridDimY, MAX_GRID_DIM_Y);
  AS(MaxGridDimZ, MAX_GRID_DIM_Z);
  AS(WarpSize, WARP_SIZE);
  AS(MultiprocessorCount, MULTIPROCESSOR_COUNT);
  AS(L2CacheSize, L2_CACHE_SIZE);
  /* What CUDA gives without being asked for more, which HIP has no way to do. */
  if (attr == hipDeviceAttributeMaxSharedMemoryPerBlock) return *pi = 48 << 10, hipSuccess;
  return noted(hipErrorInvalidValue);
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *prop, int deviceId) {
  const char *arch = getenv("FORWARD_ARCH");
  *prop = (hipDeviceProp_t){.name = "a name with gfx in it"};
  snprintf(prop->gcnArchName, sizeof prop->gcnArchName, "%s",
           arch ? arch : "gfx942:sramecc+:xnack-");
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  return CUDA(cuThreadExchangeStreamCaptureMode, mode);
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
  return CUDA(cuStreamCreate, stream, flags == hipStreamNonBlocking);
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  return CUDA(cuStreamDestroy_v2, stream);
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return CUDA(cuStreamSynchronize, stream);
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *pCaptureStatus) {
  return CUDA(cuStreamIsCapturing, stream, pCaptureStatus);
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void *userData,
                                unsigned flags) {
  return CUDA(cuStreamAddCallback, stream, callback, userData, flags);
}

int hipGetStreamDeviceId(hipStream_t stream) {
  void *context = NULL;
  hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
  if (!hipStreamIsCapturing(stream, &capture) && capture) return current;
  if (CUDA(cuStreamGetCtx, stream, &context)) return -1;
  for (int i = 0; i < device_count; i++)
    if (contexts[i] == context) return i;
  return -1;
}

hipError_t hipMemGetInfo(size_t *free, size_t *total) {
  return CUDA(cuMemGetInfo_v2, free, total);
}

hipError_t hipMalloc(void **ptr, size_t size) {
  return CUDA(cuMemAlloc_v2, ptr, size);
}

hipError_t hipFree(void *ptr) {
  return CUDA(cuMemFree_v2, ptr);
}

hipError_t hipHostMalloc(void **ptr, size_t size, unsigned flags) {
  return CUDA(cuMemHostAlloc, ptr, size, TT_CU_MEMHOSTALLOC_DEVICEMAP);
}

hipError_t hipHostFree(void *ptr) {
  return CUDA(cuMemFreeHost, ptr);
}

hipError_t hipMemcpyAsync(void *dst, const void *src, size_t sizeBytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  if (kind != hipMemcpyDefault) return noted(hipErrorInvalidValue);
  return CUDA(cuMemcpyAsync, dst, src, sizeBytes, stream);
}

hipError_t hipMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                            size_t height, hipMemcpyKind kind, hipStream_t stream) {
  if (kind != hipMemcpyDefault || width > dpitch || width > spitch)
    return noted(hipErrorInvalidValue);
  cuda_copy_2d copy = {{.type = CUDA_UNIFIED, .device = (void *)src, .pitch = spitch},
                       {.type = CUDA_UNIFIED, .device = dst, .pitch = dpitch},
                       width,
                       height};
  return CUDA(cuMemcpy2DAsync_v2, &copy, stream);
}

hipError_t hipMemsetAsync(void *dst, int value, size_t sizeBytes, hipStream_t stream) {
  return CUDA(cuMemsetD8Async, dst, value, sizeBytes, stream);
}

hipError_t hipMemset2DAsync(void *dst, size_t pitch, int value, size_t width, size_t height,
                            hipStream_t stream) {
  return CUDA(cuMemsetD2D8Async, dst, pitch, value, width, height, stream);
}

hipError_t hipMemPoolCreate(hipMemPool_t *mem_pool, const hipMemPoolProps *pool_props) {
  tt_cu_pool_properties properties = {
      .allocation_type = pool_props->allocType == hipMemAllocationTypePinned,
      .location_type = pool_props->location.type == hipMemLocationTypeDevice,
      .location_id = pool_props->location.id};
  return CUDA(cuMemPoolCreate, mem_pool, &properties);
}

hipError_t hipMemPoolSetAttribute(hipMemPool_t mem_pool, hipMemPoolAttr attr, void *value) {
  if (attr != hipMemPoolAttrReleaseThreshold) return noted(hipErrorInvalidValue);
  return CUDA(cuMemPoolSetAttribute, mem_pool, TT_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, value);
}

hipError_t hipMallocFromPoolAsync(void **dev_ptr, size_t size, hipMemPool_t mem_pool,
                                  hipStream_t stream) {
  return CUDA(cuMemAllocFromPoolAsync, dev_ptr, size, mem_pool, stream);
}

hipError_t hipFreeAsync(void *dev_ptr, hipStream_t stream) {
  return CUDA(cuMemFreeAsync, dev_ptr, stream);
}

hipError_t hipPointerGetAttribute(void *data, hipPointer_attribute attribute, hipDeviceptr_t ptr) {
  if (attribute != HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return noted(hipErrorInvalidValue);
  return CUDA(cuPointerGetAttribute, data, TT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, ptr);
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *devPtr) {
  return CUDA(cuIpcGetMemHandle, handle, devPtr);
}

hipError_t hipIpcOpenMemHandle(void **devPtr, hipIpcMemHandle_t handle, unsigned flags) {
  if (flags != hipIpcMemLazyEnablePeerAccess) return noted(hipErrorInvalidValue);
  return CUDA(cuIpcOpenMemHandle_v2, devPtr, handle, TT_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

hipError_t hipIpcCloseMemHandle(void *devPtr) {
  return CUDA(cuIpcCloseMemHandle, devPtr);
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  return CUDA(cuModuleLoadDataEx, module, image, 0, NULL, NULL);
}

hipError_t hipModuleUnload(hipModule_t module) {
  return CUDA(cuModuleUnload, module);
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *kname) {
  return CUDA(cuModuleGetFunction, function, module, kname);
}

/* The two number a function's attributes alike. */
hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attrib, hipFunction_t hfunc) {
  return CUDA(cuFuncGetAttribute, value, attrib, hfunc);
}

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gridDimX, unsigned gridDimY,
                                 unsigned gridDimZ, unsigned blockDimX, unsigned blockDimY,
                                 unsigned blockDimZ, unsigned sharedMemBytes, hipStream_t stream,
                                 void **kernelParams, void **extra) {
  if ((uint64_t)gridDimX * blockDimX > UINT32_MAX) return noted(hipErrorInvalidConfiguration);
  return CUDA(cuLaunchKernel, f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ,
              sharedMemBytes, stream, kernelParams, extra);
}

hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t f, unsigned gridDimX, unsigned gridDimY,
                                            unsigned gridDimZ, unsigned blockDimX,
                                            unsigned blockDimY, unsigned blockDimZ,
                                            unsigned sharedMemBytes, hipStream_t stream,
                                            void **kernelParams) {
  tt_cu_launch_config config = {{gridDimX, gridDimY, gridDimZ},
                                {blockDimX, blockDimY, blockDimZ},
                                sharedMemBytes,
                                stream,
                                &(tt_cu_launch_attribute){TT_CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {1}},
                                1};
  return CUDA(cuLaunchKernelEx, &config, f, kernelParams, NULL);
}

hipError_t hipEventCreate(hipEvent_t *event) {
  return CUDA(cuEventCreate, event, 0);
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return CUDA(cuEventDestroy_v2, event);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return CUDA(cuEventRecord, event, stream);
}

hipError_t hipEventQuery(hipEvent_t event) {
  return CUDA(cuEventQuery, event);
}

hipError_t hipEventElapsedTime(float *ms, hipEvent_t start, hipEvent_t stop) {
  return CUDA(cuEventElapsedTime, ms, start, stop);
}
