/* What reaches the CUDA driver in a launch. */
#include "counted.h"
#include "fixture.h"

/* The first 8 bytes of each parameter, as a kernel with these sizes of parameters gets them. */
static size_t sizes[16];
static uint64_t got[16];

static void read_params(const standin_launch *l) {
  memset(got, 0, sizeof got);
  for (size_t i = 0; sizes[i]; i++) memcpy(&got[i], l->params[i], sizes[i]);
}

#define WATCH(...)                                                                                 \
  (memcpy(sizes, (size_t[16]){__VA_ARGS__}, sizeof sizes), gpu->on_launch = read_params)

static void launch_bare(tritune_kernel *kernel, const uint32_t *grid) {
  OK(tritune_launcher_launch(bound(kernel, rig.stream), rig.stream, grid, NULL, 0, &rig.error));
}

static void launch_call(tritune_call *call, const tritune_buffer *buffers, size_t count) {
  OK(tritune_call_launch(call, rig.stream, buffers, count, &rig.error));
}

static void parameters_come_in_order_before_the_hidden_pointers(void **state) {
  for (int hidden = 0; hidden <= 2; hidden++) {
    tritune_kernel *kernel = make_kernel(
        SPEC(PARAMS({TRITUNE_I8}, {TRITUNE_POINTER}, {TRITUNE_BF16}, {TRITUNE_F32}, {TRITUNE_I64})),
        hidden);
    WATCH(1, 8, 2, 4, 8, hidden > 0 ? 8 : 0, hidden > 1 ? 8 : 0);
    OK(tritune_launcher_launch(bound(kernel, rig.stream), rig.stream, GRID(5, 6, 7),
                               ARGS({TRITUNE_I8, {.i8 = -2}}, {TRITUNE_POINTER, {.pointer = got}},
                                    {TRITUNE_BF16, {.u16 = 0x3f80}}, {TRITUNE_F32, {.f32 = 1}},
                                    {TRITUNE_I64, {.i64 = -1}}),
                               &rig.error));
    HOLDS(got, 0xfe, (uintptr_t)got, 0x3f80, 0x3f800000, UINT64_MAX, 0, 0);
    HOLDS(gpu->launch.grid, 5, 6, 7);
    HOLDS(gpu->launch.block, 128, 1, 1);
    assert_ptr_equal(gpu->launch.stream, rig.stream);
  }
  FAILS(try_kernel(SPEC(0), 3, NULL), TRITUNE_INVALID, "its code declares 3 parameters");
  FAILS(try_kernel(SPEC(.scratch_bytes = 8), 0, NULL), TRITUNE_INVALID, "no parameter left for it");
}

static void a_real_call_takes_buffers_around_its_scalar(void **state) {
  tritune_buffer a = device_buffer(16), b = device_buffer(16), out = device_buffer(16);
  tritune_call *call = load_call(real_call("add"));
  WATCH(8, 8, 4, 8, 8, 8);
  launch_call(call, BUFFERS(a, b, out, {NULL}));
  HOLDS(got, (uintptr_t)a.data, (uintptr_t)b.data, tritune_call_config(call, 0)->args[2].value.u32,
        (uintptr_t)out.data, 0, 0);
  FAILS(tritune_call_launch(call, rig.stream, BUFFERS(a, b), &rig.error), TRITUNE_INVALID,
        "takes 3 buffers, but only 2 are given");
  FAILS(tritune_call_launch(call, rig.stream, BUFFERS(a, {(char *)b.data + 4}, out), &rig.error),
        TRITUNE_INVALID, "is not aligned to 16 bytes");
  SAYS(rig.error.message, "buffer 1");
  assert_int_equal(gpu->launches, 1);
}

static void a_cluster_multiplies_the_grid_and_is_spread(void **state) {
  for (uint32_t ctas = 1; ctas <= 16; ctas *= 2) {
    launch_bare(make_kernel(SPEC(.num_ctas = ctas), 0), GRID(3, 5, 1));
    HOLDS(gpu->launch.grid, 3 * ctas, 5, 1);
    HOLDS(gpu->launch.cluster, ctas > 1 ? ctas : 0, ctas > 1, ctas > 1);
    assert_int_equal(gpu->launch.cluster_policy,
                     ctas > 1 ? TT_CU_CLUSTER_SCHEDULING_POLICY_SPREAD : 0);
    assert_int_equal(gpu->launch.function.non_portable_cluster, ctas == 16);
  }
  FAILS(try_bind(make_kernel(SPEC(.num_ctas = 32), 0), rig.stream), TRITUNE_DOES_NOT_FIT,
        "kernel k needs 32 blocks in a cluster; the limit is 16");
  FAILS(tritune_launcher_launch(bound(make_kernel(SPEC(.num_ctas = 4), 0), rig.stream), rig.stream,
                                GRID(1u << 30, 1, 1), NULL, 0, &rig.error),
        TRITUNE_DOES_NOT_FIT, "needs 4294967296 blocks on grid axis 0; the limit is 2147483647");
}

static void an_old_jaxlibs_cluster_multiplies_each_axis(void **state) {
  bytes kernel = JOIN(text_field(1, "k"), number(2, 1), text_field(4, ptx_of("", "ret;")),
                      number(7, 2), number(8, 4), number(9, 1));
  bytes grid = JOIN(number(2, 3), number(3, 5), number(4, 7));
  launch_call(load_call(field(1, JOIN(field(1, kernel), grid))), NULL, 0);
  HOLDS(gpu->launch.grid, 6, 20, 7);
  HOLDS(gpu->launch.cluster, 2, 4, 1);
  launch_call(load_call(field(1, JOIN(field(1, JOIN(kernel, number(10, 1))), grid))), NULL, 0);
  HOLDS(gpu->launch.grid, 3, 5, 7);
  HOLDS(gpu->launch.cluster, 0, 0, 0);
}

static void large_shared_memory_raises_the_functions_limit(void **state) {
  gpu->static_shared = 1024;
  launch_bare(make_kernel(SPEC(.shared_bytes = 47 << 10), 0), GRID(1, 1, 1));
  assert_int_equal(gpu->launch.function.max_dynamic_shared, 0);
  assert_int_equal(gpu->launch.function.cache_config, 0);
  const uint32_t most = STANDIN_MAX_SHARED - 1024, large[] = {(47 << 10) + 1, most};
  for (int i = 0; i < 2; i++) {
    launch_bare(make_kernel(SPEC(.shared_bytes = large[i]), 1 + i), GRID(1, 1, 1));
    assert_int_equal(gpu->launch.shared_bytes, large[i]);
    assert_int_equal(gpu->launch.function.max_dynamic_shared, most);
    assert_int_equal(gpu->launch.function.cache_config, TT_CU_FUNC_CACHE_PREFER_SHARED);
  }
  FAILS(try_bind(make_kernel(SPEC(.shared_bytes = most + 1), 0), rig.stream), TRITUNE_DOES_NOT_FIT,
        "kernel k needs 232449 bytes of shared memory; the limit is 232448");
}

static void only_a_kernel_that_needs_oversized_shared_memory_gives_up_its_l1_cache(void **state) {
  gpu->capability = 107;
  gpu->generation++;
  launch_bare(make_kernel(SPEC(.shared_bytes = STANDIN_MAX_SHARED), 0), GRID(1, 1, 1));
  assert_int_equal(gpu->launch.function.shared_memory_mode, 0);
  assert_int_equal(gpu->launch.function.max_dynamic_shared, STANDIN_MAX_SHARED);
  launch_bare(make_kernel(SPEC(.shared_bytes = STANDIN_OVERSIZED_SHARED), 1), GRID(1, 1, 1));
  assert_int_equal(gpu->launch.shared_bytes, STANDIN_OVERSIZED_SHARED);
  FAILS(try_bind(make_kernel(SPEC(.shared_bytes = STANDIN_OVERSIZED_SHARED + 1), 0), rig.stream),
        TRITUNE_DOES_NOT_FIT, "needs 307201 bytes of shared memory; the limit is 307200");
  gpu->generation++;
}

static void limits_on_threads_give_the_need_and_the_limit(void **state) {
  FAILS(try_bind(make_kernel(SPEC(.num_warps = 1u << 27), 0), rig.stream), TRITUNE_DOES_NOT_FIT,
        "kernel k needs 4294967296 threads in a block; the limit is 1024");
  gpu->max_threads = 256;
  FAILS(
      try_bind(make_kernel(SPEC(.num_warps = 16), 0), rig.stream), TRITUNE_DOES_NOT_FIT,
      "needs 512 threads in a block, with the registers and bounds of its code; the limit is 256");
}

static void launch_options_become_attributes(void **state) {
  for (uint32_t options = 0; options < 4; options++) {
    launch_bare(make_kernel(SPEC(.options = options, .num_ctas = 1 + (options == 3)), 0),
                GRID(1, 1, 1));
    assert_int_equal(gpu->launch.cooperative, !!(options & TRITUNE_COOPERATIVE));
    assert_int_equal(gpu->launch.dependent, !!(options & TRITUNE_DEPENDENT));
  }
  gpu->fail.function = "cuLaunchKernelEx";
  gpu->fail.result = TT_CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  FAILS(tritune_launcher_launch(
            bound(make_kernel(SPEC(.options = TRITUNE_COOPERATIVE), 0), rig.stream), rig.stream,
            GRID(9999, 1, 1), NULL, 0, &rig.error),
        TRITUNE_DOES_NOT_FIT, "kernel k: the launch failed");
}

static void dirty_the_buffer(const standin_launch *l) {
  char *data = *(char **)l->params[0];
  got[0] += !memcmp(data, "\0\0\0\0\0xxx", 8);
  memset(data, 'x', 8);
}

static void zeroing_is_on_the_stream_before_every_launch(void **state) {
  tritune_call *call = cuda_call((tritune_call_spec){0});
  OK(try_add(call, make_kernel(SPEC(PARAMS({TRITUNE_POINTER})), 2),
             ARGS({TRITUNE_POINTER, {.bytes_to_zero = 5}})));
  tritune_buffer buffer = upload("xxxxxxxx", 8, TRITUNE_U8, 0);
  gpu->on_launch = dirty_the_buffer;
  got[0] = 0;
  for (int i = 0; i < 3; i++) launch_call(call, &buffer, 1);
  assert_int_equal(got[0], 3);
  assert_ptr_equal(gpu->fill.stream, rig.stream);
}

static void scratch_is_sized_aligned_and_ordered_on_the_stream(void **state) {
  standin_stream other = {0};
  const size_t need = 100 * 2 * 3 * 4 * 5;
  for (uint32_t align = 1; align <= 1 << 16; align *= 4) {
    const tritune_launcher *launcher = bound(
        make_kernel(SPEC(.num_ctas = 2, .scratch_bytes = 100, .scratch_align = align), 2), &other);
    WATCH(8, 8);
    calls_made();
    OK(tritune_launcher_launch(launcher, &other, GRID(3, 4, 5), NULL, 0, &rig.error));
    SAYS(calls_made(),
         "cuMemAllocFromPoolAsync cuLaunchKernelEx cuStreamIsCapturing cuMemFreeAsync");
    uintptr_t start = (uintptr_t)gpu->scratch.data;
    assert_int_equal(got[0] % align, 0);
    assert_in_range(got[0], start, start + gpu->scratch.size - need);
    assert_in_range(gpu->scratch.size, need, need + align);
    assert_int_equal(got[1], 0);
    assert_true(gpu->scratch.stream == &other && gpu->scratch.freed_on == &other);
  }
  FAILS(tritune_launcher_launch(bound(make_kernel(SPEC(.scratch_bytes = 1 << 30), 1), &other),
                                &other, GRID(2, 1, 1), NULL, 0, &rig.error),
        TRITUNE_NO_MEMORY, "kernel k needs 2 GiB of scratch");
}

static uint64_t captured_scratch(const tritune_launcher *launcher, standin_stream *stream,
                                 uint32_t programs) {
  WATCH(8, 8);
  OK(tritune_launcher_launch(launcher, stream, GRID(programs, 1, 1), NULL, 0, &rig.error));
  assert_int_equal(gpu->live.scratch, 0);
  return got[0];
}

static void captured_scratch_is_plain_memory_that_lasts_as_long_as_its_graph(void **state) {
  standin_stream stream = {0}, beside = {.capturing = true};
  const tritune_launcher *launcher = bound(make_kernel(SPEC(.scratch_bytes = 1024), 2), &stream);
  gpu->scratch.data = NULL;
  gpu->captures = stream.capturing = true;
  uint64_t first = captured_scratch(launcher, &stream, 50);
  standin_user_object held = gpu->user_object;
  assert_true(held.graph == &stream && held.references == 1);
  assert_int_equal(captured_scratch(launcher, &stream, 60), first);
  assert_int_not_equal(captured_scratch(launcher, &beside, 60), first);
  assert_int_not_equal(captured_scratch(launcher, &stream, 100), first);
  stream.graph++;
  assert_int_not_equal(captured_scratch(launcher, &stream, 50), first);
  held.destroy(held.data);
  stream.graph++;
  gpu->fail.function = "cuGraphRetainUserObject", gpu->fail.result = STANDIN_INVALID_VALUE;
  FAILS(tritune_launcher_launch(launcher, &stream, GRID(50, 1, 1), NULL, 0, &rig.error),
        TRITUNE_DRIVER, "cuGraphRetainUserObject");
  gpu->fail.function = NULL;
  assert_int_equal(captured_scratch(launcher, &stream, 50), first);
  assert_int_equal(gpu->graph_allocations, 4);
  assert_null(gpu->scratch.data);
  gpu->captures = 0;
}

static void a_descriptor_is_reversed_and_passed_by_value(void **state) {
  char *base = device_buffer(64).data;
  tritune_descriptor first = {base, 0, 0, 0, 1, {1ull << 32}, {1}, {16}},
                     second = {base + 16, 6, 2, 1, 3, {7, 100, 40}, {4800, 48, 1}, {2, 8, 32}};
  const tritune_launcher *launcher =
      bound(make_kernel(SPEC(PARAMS({TRITUNE_DESCRIPTOR}, {TRITUNE_I32}, {TRITUNE_DESCRIPTOR})), 2),
            rig.stream);
  const tritune_arg args[] = {{TRITUNE_DESCRIPTOR, {.descriptor = &first}},
                              {TRITUNE_I32, {.i32 = 9}},
                              {TRITUNE_DESCRIPTOR, {.descriptor = &second}}};
  WATCH(8, 4, 8, 8, 8);
  OK(tritune_launcher_launch(launcher, rig.stream, GRID(1, 1, 1), args, 3, &rig.error));
  HOLDS(got, (uintptr_t)base, 9, (uintptr_t)base + 16, 0, 0);
  const standin_tensor_map *map = &gpu->map;
  HOLDS(((uint32_t[]){map->element, map->rank, map->swizzle, map->fill}), 6, 3, 2, 1);
  HOLDS(map->shape, 40, 100, 7);
  HOLDS(map->strides, 96, 9600);
  HOLDS(map->block, 32, 8, 2);
  HOLDS(map->steps, 1, 1, 1);
  assert_int_equal(map->interleave, TT_CU_TENSOR_MAP_INTERLEAVE_NONE);
  assert_int_equal(map->promotion, TT_CU_TENSOR_MAP_L2_PROMOTION_L2_128B);

  second.data = base + 8;
  FAILS(tritune_launcher_launch(launcher, rig.stream, GRID(1, 1, 1), args, 3, &rig.error),
        TRITUNE_INVALID,
        format("argument 2: the descriptor's base %p is not aligned to 16", second.data));
}

static unsigned char eleventh_byte;

static void read_eleventh_byte(const standin_launch *launch) {
  eleventh_byte = ((const unsigned char *)launch->params[0])[10];
}

static void a_small_map_loses_bit_85_and_padded_fp4_counts_halves_of_bytes(void **state) {
  tritune_descriptor d = {device_buffer(64).data, 14, 3, 0, 2, {1023, 128}, {128, 1}, {8, 128}};
  const tritune_launcher *launcher =
      bound(make_kernel(SPEC(PARAMS({TRITUNE_DESCRIPTOR})), 2), rig.stream);
  const tritune_arg arg = {TRITUNE_DESCRIPTOR, {.descriptor = &d}};
  gpu->on_launch = read_eleventh_byte;
  OK(tritune_launcher_launch(launcher, rig.stream, GRID(1, 1, 1), &arg, 1, &rig.error));
  assert_int_equal(eleventh_byte, 0xdf);
  HOLDS(gpu->map.shape, 256, 1023);
  HOLDS(gpu->map.strides, 128);
  d.shape[0] = 1024;
  OK(tritune_launcher_launch(launcher, rig.stream, GRID(1, 1, 1), &arg, 1, &rig.error));
  assert_int_equal(eleventh_byte, 0xff);
}

static void a_calls_descriptor_takes_a_buffer_that_holds_it(void **state) {
  tritune_call *call = load_call(real_call("host_tma"));
  const tritune_descriptor *d = tritune_call_config(call, 0)->args[0].value.descriptor;
  size_t size = d->shape[0] * d->shape[1] * 4;
  tritune_buffer in = device_buffer(size), out = device_buffer(size);
  launch_call(call, BUFFERS(in, out));
  assert_ptr_equal(gpu->map.data, in.data);
  HOLDS(gpu->map.strides, d->shape[1] * 4);
  FAILS(tritune_call_launch(call, rig.stream, BUFFERS({in.data, size - 1}, out), &rig.error),
        TRITUNE_INVALID, format("has a descriptor over %zu", size));
  FAILS(tritune_call_launch(call, rig.stream, BUFFERS({(char *)in.data + 8}, out), &rig.error),
        TRITUNE_INVALID, "is not aligned to 16 bytes");

  /* What Triton's create_ragged_descriptor makes for bytes in rows of 64. */
  tritune_descriptor ragged = {.rank = 4,
                               .shape = {0x7fff0000, 0x7fff0000, 1 << 30, 64},
                               .strides = {(1ull << 34) - 64, 64, 64, 1},
                               .block = {1, 1, 16, 64}};
  call = cuda_call((tritune_call_spec){0});
  OK(try_add(call, make_kernel(SPEC(PARAMS({TRITUNE_DESCRIPTOR})), 2),
             ARGS({TRITUNE_DESCRIPTOR, {.descriptor = &ragged}})));
  launch_call(call, &in, 1);
}

static void an_empty_grid_reaches_no_driver(void **state) {
  const tritune_launcher *launcher = bound(make_kernel(SPEC(.scratch_bytes = 8), 2), rig.stream);
  calls_made();
  for (int axis = 0; axis < 3; axis++)
    OK(tritune_launcher_launch(launcher, rig.stream, GRID(axis != 0, axis != 1, axis != 2), NULL, 0,
                               &rig.error));
  assert_string_equal(calls_made(), "");
}

static void a_bound_launch_is_one_driver_call_with_no_allocation_or_lock(void **state) {
  tritune_descriptor d = {device_buffer(64).data, 0, 0, 0, 1, {64}, {1}, {16}};
  size_t before = allocations_and_locks;
  const tritune_launcher *plain = bound(make_kernel(SPEC(PARAMS({TRITUNE_I32})), 2), rig.stream);
  assert_true(allocations_and_locks > before); /* the counting works */
  const tritune_launcher *loaded =
      bound(make_kernel(SPEC(PARAMS({TRITUNE_DESCRIPTOR}), .scratch_bytes = 8), 2), rig.stream);
  push_context(0);
  calls_made();
  before = allocations_and_locks;
  OK(tritune_launcher_launch(plain, rig.stream, GRID(1, 1, 1), ARGS({TRITUNE_I32}), &rig.error));
  assert_int_equal(gpu->calls, 1);
  OK(tritune_launcher_launch(loaded, rig.stream, GRID(1, 1, 1),
                             ARGS({TRITUNE_DESCRIPTOR, {.descriptor = &d}}), &rig.error));
  assert_int_equal(allocations_and_locks, before);
  assert_null(strstr(calls_made(), "Get"));
  assert_int_equal(gpu->launches, 2);
  pop_context();
}

int main(int argc, char **argv) {
  fixture_start(argc, argv);
  const struct CMUnitTest tests[] = {
      ON_STANDIN(parameters_come_in_order_before_the_hidden_pointers),
      ON_STANDIN(a_real_call_takes_buffers_around_its_scalar),
      ON_STANDIN(a_cluster_multiplies_the_grid_and_is_spread),
      ON_STANDIN(an_old_jaxlibs_cluster_multiplies_each_axis),
      ON_STANDIN(large_shared_memory_raises_the_functions_limit),
      ON_STANDIN(only_a_kernel_that_needs_oversized_shared_memory_gives_up_its_l1_cache),
      ON_STANDIN(limits_on_threads_give_the_need_and_the_limit),
      ON_STANDIN(launch_options_become_attributes),
      ON_STANDIN(zeroing_is_on_the_stream_before_every_launch),
      ON_STANDIN(scratch_is_sized_aligned_and_ordered_on_the_stream),
      ON_STANDIN(captured_scratch_is_plain_memory_that_lasts_as_long_as_its_graph),
      ON_STANDIN(a_descriptor_is_reversed_and_passed_by_value),
      ON_STANDIN(a_small_map_loses_bit_85_and_padded_fp4_counts_halves_of_bytes),
      ON_STANDIN(a_calls_descriptor_takes_a_buffer_that_holds_it),
      ON_STANDIN(an_empty_grid_reaches_no_driver),
      ON_STANDIN(a_bound_launch_is_one_driver_call_with_no_allocation_or_lock),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
