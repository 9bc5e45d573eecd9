// Compiles only if src/driver/hip_api.h agrees with the HIP headers on the include path.
#include <cstddef>
#include <hip/hip_runtime_api.h>

#include "../standin/alike.hpp"
#define _Alignas(bytes) __attribute__((aligned(bytes)))
#include "driver/hip_api.h"

#define SAME_VALUE(name, value) static_assert(int(name) == (value), #name);
TT_HIP_CONSTANTS(SAME_VALUE)
static_assert(hipStreamCaptureStatusNone == 0 && hipHostMallocDefault == 0);
static_assert(hipIpcMemLazyEnablePeerAccess == 0 || hipIpcMemLazyEnablePeerAccess == 1);

static_assert(sizeof(tt_hip_ipc_handle) == sizeof(hipIpcMemHandle_t));
static_assert(sizeof(tt_hip_pool_properties) == sizeof(hipMemPoolProps));
#define POOL(ours, theirs)                                                                         \
  static_assert(offsetof(tt_hip_pool_properties, ours) == offsetof(hipMemPoolProps, theirs))
POOL(allocation_type, allocType);
POOL(handle_types, handleTypes);
POOL(location_type, location.type);
POOL(location_id, location.id);
static_assert(sizeof(tt_hip_properties) > sizeof(hipDeviceProp_t));
static_assert(offsetof(tt_hip_properties, rest) <= offsetof(hipDeviceProp_t, gcnArchName));

// For C++ this one has overloads, which hide its type.
constexpr hipError_t (*from_pool)(void **, size_t, hipMemPool_t,
                                  hipStream_t) = hipMallocFromPoolAsync;
#define hipMallocFromPoolAsync (*from_pool)

#define CHECK(result, name, parameters)                                                            \
  static_assert(alike(static_cast<result(*) parameters>(nullptr), &name), #name);
TT_HIP_FUNCTIONS(CHECK)
TT_HIP_LATER_FUNCTIONS(CHECK)
#if HIP_VERSION_MAJOR >= 6
TT_HIP_LATEST_FUNCTIONS(CHECK)
#endif
static_assert(!alike(static_cast<int (*)(void *, unsigned)>(nullptr), &hipFree));
