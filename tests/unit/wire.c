/* jaxlib's wire format and tritune's container, in both directions. */
#include "common.h"

static const tritune_kernel_spec *kernel_in(const tritune_call *call, size_t config) {
  return tritune_kernel_describe(tritune_call_config(call, config)->kernel);
}

static void real_calls_are_written_back_as_they_were_read(void **state) {
  for (size_t i = 0; i < COUNT(real_calls); i++) {
    bytes file = real_call(real_calls[i]), plain = inflated(file);
    assert_same_bytes(inflated(save_call(load_call(file), TRITUNE_FORMAT_CALL)), plain);
    assert_same_bytes(save_call(load_call(plain), TRITUNE_FORMAT_PROTO), plain);
  }
}

static void real_calls_built_again_in_code_give_jaxlibs_bytes(void **state) {
  for (size_t i = 0; i < COUNT(real_calls); i++) {
    const tritune_call *read = load_call(real_call(real_calls[i]));
    tritune_call *built = cuda_call(*tritune_call_describe(read));
    for (size_t c = 0; tritune_call_config(read, c); c++) {
      tritune_config config = *tritune_call_config(read, c);
      config.kernel = make_kernel(*kernel_in(read, c), 0);
      OK(tritune_call_add(built, &config, &rig.error));
    }
    assert_same_bytes(save_call(built, TRITUNE_FORMAT_PROTO), inflated(real_call(real_calls[i])));
  }
}

static void real_calls_mean_what_they_were_made_to(void **state) {
  const tritune_call_spec *add = tritune_call_describe(load_call(real_call("add")));
  assert_string_equal(add->name, "add");
  assert_string_equal(format("%.*s", (int)add->metadata_size, (char *)add->metadata),
                      "{\"layer\": 3}");
  assert_int_equal(kernel_in(load_call(real_call("matmul_cluster")), 0)->num_ctas, 2);
  assert_int_equal(kernel_in(load_call(real_call("matmul_large_smem")), 0)->shared_bytes,
                   128 << 10);
  assert_true(kernel_in(load_call(real_call("device_tma")), 0)->scratch_bytes >= 128);
  const tritune_call *set = load_call(real_call("matmul_autotuned"));
  assert_int_equal(kernel_in(set, 4)->shared_bytes, 320 << 10);
  assert_null(tritune_call_config(set, 5));
  const tritune_call_spec *in_place =
      tritune_call_describe(load_call(real_call("in_place_second")));
  assert_true(in_place->alias_count == 1 && in_place->aliases->input == 1);
}

static void every_field_has_jaxlibs_number(void **state) {
  tritune_descriptor d = {NULL, 7, 1, 1, 2, {5, 300}, {304, 1}, {2, 8}};
  const tritune_arg args[] = {{TRITUNE_POINTER, {.bytes_to_zero = 1ull << 40}},
                              {TRITUNE_BOOL},
                              {TRITUNE_I32, {.i32 = -1}},
                              {TRITUNE_U32, {.u32 = UINT32_MAX}},
                              {TRITUNE_I64, {.i64 = INT64_MIN}},
                              {TRITUNE_U64},
                              {TRITUNE_F32, {.f32 = 2}},
                              {TRITUNE_F64, {.f64 = -0.0}},
                              {TRITUNE_DESCRIPTOR, {.descriptor = &d}}};
  tritune_param params[COUNT(args)] = {{.divisibility = 16}};
  for (size_t i = 0; i < COUNT(args); i++) params[i].type = args[i].type;
  tritune_kernel *kernel = make_kernel(
      SPEC(.source = "ptx", .image = "image", .image_size = 5, .params = params,
           .param_count = COUNT(params), .num_ctas = 2, .shared_bytes = 99, .scratch_bytes = 384,
           .scratch_align = 128, .compute_capability = 90, .ttir = "ttir"),
      0);
  tritune_call *call = cuda_call((tritune_call_spec){.name = "name",
                                                     .metadata = "a\0b",
                                                     .metadata_size = 3,
                                                     .aliases = &(tritune_alias){1, 2, 3},
                                                     .alias_count = 1,
                                                     .set_name = "set"});
  tritune_config config = {sizeof config, "first", kernel, {3, 2, 1}, false, args, COUNT(args)};
  OK(tritune_call_add(call, &config, &rig.error));

  bytes image = JOIN(text_field(1, "image"), text_field(2, "k"), number(3, 99));
  bytes code = JOIN(text_field(1, "k"), number(2, 4), number(3, 99), text_field(4, "ptx"),
                    text_field(5, "ttir"), number(6, 90), number(10, 2), field(11, image),
                    number(12, 384), number(13, 128));
  bytes nvidia = JOIN(number(1, 7), number(2, 1), text_field(3, "\x05\xac\x02"),
                      text_field(4, "\xb0\x02\x01"), text_field(5, "\x02\x08"), number(6, 1));
  bytes launch =
      JOIN(field(1, code), number(2, 3), number(3, 2), number(4, 1),
           field(5, field(1, JOIN(number(1, 1ull << 40), number(2, 16)))), field(5, number(2, 0)),
           field(5, number(3, UINT64_MAX)), field(5, number(4, UINT32_MAX)),
           field(5, number(5, 1ull << 63)), field(5, number(6, 0)),
           field(5, (bytes){"\x3d\0\0\0\x40", 5}), field(5, (bytes){"\x41\0\0\0\0\0\0\0\x80", 9}),
           field(5, field(9, field(1, nvidia))));
  bytes set = JOIN(text_field(1, "set"), field(2, JOIN(field(1, launch), text_field(2, "first"))),
                   field(3, JOIN(number(1, 1), number(2, 2), number(3, 3))));
  bytes whole = JOIN(field(2, set), field(3, (bytes){"a\0b", 3}), text_field(4, "name"));
  assert_same_bytes(save_call(call, TRITUNE_FORMAT_PROTO), whole);
  assert_same_bytes(save_call(load_call(whole), TRITUNE_FORMAT_PROTO), whole);

  bytes ahead[] = {JOIN(number(1, 2), field(3, set)), JOIN(number(1, 2), field(2, launch))};
  assert_same_bytes(save_call(call, TRITUNE_FORMAT_STATE), ahead[0]);
  for (int i = 0; i < 2; i++) {
    assert_same_bytes(save_call(load_call(ahead[i]), TRITUNE_FORMAT_STATE), ahead[i]);
    assert_same_bytes(save_call(load_call(deflated(ahead[i])), TRITUNE_FORMAT_STATE), ahead[i]);
  }
}

static void absent_num_ctas_means_one_or_the_old_cluster(void **state) {
  bytes kernel = JOIN(text_field(1, "k"), number(2, 4), text_field(4, "ptx"));
  bytes old = JOIN(kernel, number(7, 2), number(8, 4), number(9, 1));
  const bytes kernels[] = {kernel, old, JOIN(old, number(10, 2)), JOIN(kernel, number(12, 0))};
  const uint32_t ctas[] = {1, 8, 2, 1};
  for (size_t i = 0; i < COUNT(kernels); i++) {
    bytes message = field(1, field(1, kernels[i]));
    assert_int_equal(kernel_in(load_call(message), 0)->num_ctas, ctas[i]);
    assert_same_bytes(save_call(load_call(message), TRITUNE_FORMAT_PROTO), message);
  }
}

static void a_later_jaxlibs_fields_are_skipped_and_ours_count_only_in_the_container(void **state) {
  bytes kernel = JOIN(text_field(1, "k"), number(2, 4), text_field(4, "ptx"), number(40, 1),
                      text_field(100, "host"), number(102, TRITUNE_COOPERATIVE));
  const tritune_call *call =
      load_call(JOIN(field(1, field(1, kernel)), text_field(9, "new"), text_field(100, "key")));
  assert_string_equal(kernel_in(call, 0)->driver, "cuda");
  assert_int_equal(kernel_in(call, 0)->options, 0);
  assert_null(tritune_call_describe(call)->key);
}

static void what_jaxlib_cannot_hold_goes_in_the_container(void **state) {
  void *data;
  size_t size;
  tritune_call *call = cuda_call((tritune_call_spec){.name = "narrow"});
  tritune_kernel *kernel = make_kernel(SPEC(PARAMS({TRITUNE_I8}, {TRITUNE_BF16})), 2);
  OK(try_add(call, kernel, ARGS({TRITUNE_I8, {.i8 = -3}}, {TRITUNE_BF16, {.u16 = 0xbf80}})));
  FAILS(tritune_call_save(call, TRITUNE_FORMAT_PROTO, &data, &size, &rig.error), TRITUNE_INVALID,
        "cannot hold 8- and 16-bit scalars");
  bytes file = save_call(call, TRITUNE_FORMAT_CALL);
  assert_memory_equal(file.data, "\x89TRITUNE\1\0\0\0", 12);
  const tritune_arg *args = tritune_call_config(load_call(file), 0)->args;
  assert_true(args[0].type == TRITUNE_I8 && args[0].value.i8 == -3);
  assert_true(args[1].type == TRITUNE_BF16 && args[1].value.u16 == 0xbf80);

  call = cuda_call((tritune_call_spec){.key = "key"});
  for (uint32_t i = 0; i < 2; i++) {
    tritune_config config = {sizeof config,
                             "config",
                             make_kernel(SPEC(.options = i + 1), 0),
                             .is_default = i,
                             .identity = i ? "b" : "a",
                             .tag = 7 + i};
    OK(tritune_call_add(call, &config, &rig.error));
  }
  call = load_call(save_call(call, TRITUNE_FORMAT_CALL));
  const tritune_config *second = tritune_call_config(call, 1);
  assert_string_equal(tritune_call_describe(call)->key, "key");
  assert_string_equal(second->identity, "b");
  assert_true(second->is_default && second->tag == 8);
  assert_int_equal(kernel_in(call, 1)->options, TRITUNE_DEPENDENT);
}

static void the_state_needs_images(void **state) {
  void *data;
  size_t size;
  FAILS(tritune_call_save(load_call(real_call("add")), TRITUNE_FORMAT_STATE, &data, &size,
                          &rig.error),
        TRITUNE_INVALID, "config 0 has no image");
}

static void a_kernel_file_keeps_its_open_signature(void **state) {
  tritune_descriptor layout = {NULL, 6, 3, 0, 2, .block = {64, 32}};
  tritune_kernel_spec spec = probe_spec();
  tritune_param *params = memcpy(scrap(5 * sizeof *params), spec.params, 5 * sizeof *params);
  params[0] = (tritune_param){TRITUNE_POINTER, TRITUNE_WRITE, 16, "out"};
  params[4].layout = &layout;
  bytes image = cubin("sm_90a");
  spec.params = params;
  spec.image = image.data;
  spec.image_size = image.size;
  spec.metadata = "{}";
  spec.spill_bytes = 12;
  void *data = NULL;
  size_t size = 0;
  OK(tritune_kernel_save(make_kernel(spec, 0), &data, &size, &rig.error));
  bytes file = JOIN({data, size});
  free(data);

  tritune_kernel *kernel = NULL;
  tritune_call *call;
  OK(tritune_kernel_load(file.data, file.size, &kernel, &rig.error));
  const tritune_kernel_spec *read = tritune_kernel_describe(keep_kernel(kernel));
  assert_same_bytes((bytes){(char *)read->image, read->image_size}, image);
  assert_true(read->param_count == 5 && read->registers == 8 && read->spill_bytes == 12);
  assert_true(read->params->access == TRITUNE_WRITE && read->params->divisibility == 16);
  assert_string_equal(read->params->name, "out");
  assert_string_equal(read->metadata, "{}");
  assert_true(read->params[4].layout->swizzle == 3 && read->params[4].layout->block[1] == 32);

  FAILS(tritune_call_load(file.data, file.size, &call, &rig.error), TRITUNE_INVALID,
        "it holds a kernel with no grid or arguments");
  file = real_call("add");
  FAILS(tritune_kernel_load(file.data, file.size, &kernel, &rig.error), TRITUNE_INVALID,
        "it is not a kernel file");
}

int main(int argc, char **argv) {
  clear_variables();
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(real_calls_are_written_back_as_they_were_read),
      TEST(real_calls_built_again_in_code_give_jaxlibs_bytes),
      TEST(real_calls_mean_what_they_were_made_to),
      TEST(every_field_has_jaxlibs_number),
      TEST(absent_num_ctas_means_one_or_the_old_cluster),
      TEST(a_later_jaxlibs_fields_are_skipped_and_ours_count_only_in_the_container),
      TEST(what_jaxlib_cannot_hold_goes_in_the_container),
      TEST(the_state_needs_images),
      TEST(a_kernel_file_keeps_its_open_signature),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
