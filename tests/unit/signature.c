/* Arguments against what a kernel and its code declare, and descriptors against TMA's rules. */
#include "common.h"

static tritune_status try_descriptor(tritune_descriptor d) {
  return try_add(cuda_call((tritune_call_spec){0}),
                 make_kernel(SPEC(PARAMS({TRITUNE_DESCRIPTOR})), 2),
                 ARGS({TRITUNE_DESCRIPTOR, {.descriptor = &d}}));
}

/* Changes a sound descriptor of floats. */
#define WITH(...)                                                                                  \
  (d = (tritune_descriptor){NULL, 7, 0, 0, 2, {100, 64}, {64, 1}, {8, 8}}, __VA_ARGS__,            \
   try_descriptor(d))
#define REFUSED(cause, ...) FAILS(WITH(__VA_ARGS__), TRITUNE_INVALID, cause)

static void each_descriptor_rule_holds_at_its_edge(void **state) {
  tritune_descriptor d;
  REFUSED("rank is 0, outside 1 to 5", d.rank = 0);
  REFUSED("rank is 6, outside 1 to 5", d.rank = 6);
  REFUSED("element type is 13, outside 0 to 12", d.element = 13);
  REFUSED("swizzle is 4, outside 0 to 3", d.swizzle = 4);
  REFUSED("fill is 2, not 0 or 1", d.oob_fill = 2);
  OK(WITH(d.shape[0] = 1, d.shape[1] = 1ull << 32));
  REFUSED("dimension 0: the shape is 0", d.shape[0] = 0);
  REFUSED("dimension 1: the shape is 4294967297", d.shape[1] = (1ull << 32) + 1);
  OK(WITH(d.block[0] = 1, d.block[1] = 256));
  REFUSED("dimension 0: the block is 0", d.block[0] = 0);
  REFUSED("dimension 0: the block is 257", d.block[0] = 257);
  REFUSED("dimension 1: the innermost stride is 2", d.strides[1] = 2);
  REFUSED("dimension 1: the innermost block of 6 elements is 24 bytes", d.block[1] = 6);
  REFUSED("dimension 0: the stride of 66 elements is 264 bytes", d.strides[0] = 66);
  OK(WITH(d.strides[0] = (1ull << 38) - 4));
  REFUSED("dimension 0: the stride of 274877906944 elements is 2^40", d.strides[0] = 1ull << 38);
  REFUSED("is 2^40 bytes or more", d.strides[0] = 1ull << 62);
  for (uint32_t swizzle = 1, span = 32; swizzle <= 3; swizzle++, span *= 2) {
    OK(WITH(d.swizzle = swizzle, d.block[1] = span / 4));
    REFUSED(format("is %u bytes, wider than the swizzle's %u", span + 16, span),
            d.swizzle = swizzle, d.block[1] = span / 4 + 4);
  }
}

static void each_element_type_has_its_width_and_only_floats_fill_with_nan(void **state) {
  const uint32_t widths[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  tritune_descriptor d;
  for (uint32_t type = 0; type < COUNT(widths); type++) {
    REFUSED(format("of 1 elements is %u bytes", widths[type]), d.element = type, d.block[1] = 1);
    if (type < 6)
      REFUSED("NaN fill on integer element type", d.element = type, d.block[1] = 16,
              d.oob_fill = 1);
    else
      OK(WITH(d.element = type, d.oob_fill = 1));
  }
}

static void a_descriptor_must_have_the_layout_that_the_code_expects(void **state) {
  tritune_descriptor layout = {NULL, 7, 0, 0, 1, {64}, {1}, {8}}, given = layout;
  tritune_kernel *kernel = make_kernel(SPEC(PARAMS({TRITUNE_DESCRIPTOR, .layout = &layout})), 2);
  tritune_call *call = cuda_call((tritune_call_spec){0});
  given.shape[0] = 128;
  OK(try_add(call, kernel, ARGS({TRITUNE_DESCRIPTOR, {.descriptor = &given}})));
  given.block[0] = 16;
  FAILS(try_add(call, kernel, ARGS({TRITUNE_DESCRIPTOR, {.descriptor = &given}})), TRITUNE_INVALID,
        "is not the one that the kernel was compiled for");
  FAILS(try_add(call, kernel, ARGS({TRITUNE_DESCRIPTOR})), TRITUNE_INVALID, "descriptor is NULL");
}

static void parameters_must_agree_with_the_ptx(void **state) {
#define TRY(declared, type)                                                                        \
  try_kernel(SPEC(PARAMS({type}), .source = ptx_of(declared, "")), 0, NULL)
  OK(TRY(".param .b32 a", TRITUNE_F32));
  OK(TRY(".param .u8 a", TRITUNE_BOOL));
  OK(TRY(".param .align 2 .b8 a[2]", TRITUNE_F16));
  OK(TRY(".param .u64 a", TRITUNE_POINTER));
  FAILS(TRY(".param .u64 a", TRITUNE_I32), TRITUNE_INVALID,
        "its code declares parameter 0 as a 8-byte integer, but it is given as i32");
  FAILS(TRY(".param .u32 a", TRITUNE_F32), TRITUNE_INVALID,
        "4-byte integer, but it is given as f32");
  FAILS(TRY(".param .f32 a", TRITUNE_I32), TRITUNE_INVALID, "4-byte float, but it is given as i32");
  FAILS(TRY(".param .u64 .ptr .global a", TRITUNE_I64), TRITUNE_INVALID, "8-byte pointer");
  FAILS(TRY(".param .u64 a", TRITUNE_DESCRIPTOR), TRITUNE_INVALID, "given as descriptor");
  FAILS(TRY("", TRITUNE_I32), TRITUNE_INVALID, "its code declares 0 parameters");
  FAILS(TRY(".param .u32 a, .param .u32 b", TRITUNE_I32), TRITUNE_INVALID,
        "parameter 1 as a 4-byte integer, but it is not given");
  FAILS(TRY(repeat((bytes){".param .u32 a,", 14}, 2000).data, TRITUNE_I32), TRITUNE_INVALID,
        "its code declares 2000 parameters");
}

static void a_struct_may_grow_by_fields_that_are_zero(void **state) {
  struct {
    tritune_call_spec spec;
    uint64_t later;
  } newer = {{sizeof newer, "cuda"}};
  tritune_call *call = NULL;
  OK(tritune_call_create(&newer.spec, &call, &rig.error));
  assert_int_equal(tritune_call_describe(keep_call(call))->size, sizeof newer.spec);
  newer.later = 1;
  FAILS(tritune_call_create(&newer.spec, &call, &rig.error), TRITUNE_INVALID,
        "uses a field that tritune " TRITUNE_VERSION " lacks");
  newer.spec.size = 0;
  FAILS(tritune_call_create(&newer.spec, &call, &rig.error), TRITUNE_INVALID,
        "set it to sizeof(tritune_call_spec)");
  assert_int_equal(tritune_call_create(NULL, &call, NULL), TRITUNE_INVALID);
}

int main(int argc, char **argv) {
  clear_variables();
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(each_descriptor_rule_holds_at_its_edge),
      TEST(each_element_type_has_its_width_and_only_floats_fill_with_nan),
      TEST(a_descriptor_must_have_the_layout_that_the_code_expects),
      TEST(parameters_must_agree_with_the_ptx),
      TEST(a_struct_may_grow_by_fields_that_are_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
