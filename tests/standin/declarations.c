/* Holds src/driver/cuda_api.h against the toolkit's cuda.h and its stub library. */
#include <dlfcn.h>

#include "driver/cuda_api.h"
#include "driver/driver.h"
#include "rig.h"
#include "standin.h"

#ifdef CUDA_H
#include CUDA_H
#endif

#if !defined(CUDA_H) || CUDA_VERSION < 13000

int main(void) {
  puts("skipped: there is no cuda.h of CUDA 13 or later; set CUDA_HOME and configure again");
  return SKIPPED;
}

#else

static void constants_have_cudas_values(void **state) {
#define SAME_VALUE(name, value)                                                                    \
  if ((int)(name) != (value)) fail_msg(#name " is %d, not %d", (int)(name), value);
  TT_CU_CONSTANTS(SAME_VALUE)
#if CUDA_VERSION >= 13050
  TT_CU_LATER_CONSTANTS(SAME_VALUE)
#endif
  /* Numbers that the public API and the driver pass through or compare. */
  assert_int_equal(CU_TENSOR_MAP_DATA_TYPE_INT64 + 1, CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
  assert_int_equal(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 6);
  assert_int_equal(CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ, 12);
  assert_int_equal(CU_TENSOR_MAP_SWIZZLE_128B, 3);
  assert_int_equal(CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA, 1);
  assert_int_equal(CU_STREAM_CAPTURE_STATUS_NONE, 0);
  assert_int_equal((uintptr_t)CU_STREAM_LEGACY, 1);
  assert_int_equal((uintptr_t)CU_STREAM_PER_THREAD, 2);
}

static void structs_have_cudas_layout(void **state) {
#define SAME_SIZE(ours, theirs)                                                                    \
  assert_int_equal(sizeof(ours), sizeof(theirs));                                                  \
  assert_int_equal(_Alignof(ours), _Alignof(theirs))
#define SAME_PLACE(ours, field, theirs, their_field)                                               \
  assert_int_equal(offsetof(ours, field), offsetof(theirs, their_field));                          \
  assert_int_equal(sizeof(((ours *)0)->field), sizeof(((theirs *)0)->their_field))
  SAME_SIZE(tt_cu_ipc_handle, CUipcMemHandle);
  SAME_SIZE(tt_tensor_map, CUtensorMap);
  assert_int_equal(sizeof(CUuuid), 16);

  SAME_SIZE(tt_cu_memory_properties, CUmemAllocationProp);
  SAME_PLACE(tt_cu_memory_properties, handle_types, CUmemAllocationProp, requestedHandleTypes);
  SAME_PLACE(tt_cu_memory_properties, location_id, CUmemAllocationProp, location.id);
  SAME_SIZE(tt_cu_access, CUmemAccessDesc);
  SAME_PLACE(tt_cu_access, flags, CUmemAccessDesc, flags);
  SAME_PLACE(tt_cu_resource, cores, CUdevResource, sm.smCount);
  assert_true(sizeof(tt_cu_resource) >= sizeof(CUdevResource));

  SAME_SIZE(tt_cu_launch_attribute, CUlaunchAttribute);
#define ATTRIBUTE(ours, theirs) SAME_PLACE(tt_cu_launch_attribute, ours, CUlaunchAttribute, theirs)
  ATTRIBUTE(id, id);
  ATTRIBUTE(value[0], value.clusterDim.x);
  ATTRIBUTE(value[1], value.clusterDim.y);
  ATTRIBUTE(value[2], value.clusterDim.z);
  ATTRIBUTE(value[0], value.clusterSchedulingPolicyPreference);
  ATTRIBUTE(value[0], value.cooperative);
  ATTRIBUTE(value[0], value.programmaticStreamSerializationAllowed);

  SAME_SIZE(tt_cu_launch_config, CUlaunchConfig);
#define CONFIG(ours, theirs) SAME_PLACE(tt_cu_launch_config, ours, CUlaunchConfig, theirs)
  CONFIG(grid[0], gridDimX);
  CONFIG(grid[2], gridDimZ);
  CONFIG(block[0], blockDimX);
  CONFIG(block[2], blockDimZ);
  CONFIG(shared_bytes, sharedMemBytes);
  CONFIG(stream, hStream);
  CONFIG(attributes, attrs);
  CONFIG(attribute_count, numAttrs);

  SAME_SIZE(cuda_copy_2d, CUDA_MEMCPY2D);
  SAME_PLACE(cuda_copy_2d, from.device, CUDA_MEMCPY2D, srcDevice);
  SAME_PLACE(cuda_copy_2d, to.type, CUDA_MEMCPY2D, dstMemoryType);
  SAME_PLACE(cuda_copy_2d, to.pitch, CUDA_MEMCPY2D, dstPitch);
  assert_int_equal(CUDA_UNIFIED, CU_MEMORYTYPE_UNIFIED);

  SAME_SIZE(tt_cu_pool_properties, CUmemPoolProps);
#define POOL(ours, theirs) SAME_PLACE(tt_cu_pool_properties, ours, CUmemPoolProps, theirs)
  POOL(allocation_type, allocType);
  POOL(handle_types, handleTypes);
  POOL(location_type, location.type);
  POOL(location_id, location.id);
}

static void the_driver_exports_every_function(void **state) {
#ifdef CUDA_STUB
  void *stub = dlopen(CUDA_STUB, RTLD_NOW);
  assert_non_null(stub);
#define EXPORTED(name, parameters)                                                                 \
  if (!dlsym(stub, #name)) fail_msg("there is no " #name);
  TT_CU_FUNCTIONS(EXPORTED)
#else
  print_message("the toolkit has no stub of libcuda\n");
  skip();
#endif
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(constants_have_cudas_values),
                                     cmocka_unit_test(structs_have_cudas_layout),
                                     cmocka_unit_test(the_driver_exports_every_function)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
