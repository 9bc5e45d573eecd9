#include <zlib.h>

#include "call/ptx.h"
#include "fuzz.h"

static const char container_header[] = "\x89TRITUNE\1\0\0";

tt_bytes wrap(input message, bool in_container) {
  size_t skip = in_container ? sizeof container_header : 0;
  /* One stored block, by hand: setting zlib up would take most of the time. */
  uint16_t size = (uint16_t)TT_MIN(message.size, UINT16_MAX);
  uint32_t sum = __builtin_bswap32((uint32_t)adler32(1, (const Bytef *)message.data, size));
  char *data = malloc(skip + 11 + size), *at = mempcpy(data, container_header, skip);
  at = mempcpy(at, "\x78\x01\x01", 3);
  at = mempcpy(at, (uint16_t[]){size, (uint16_t)~size}, 4);
  memcpy(mempcpy(at, message.data, size), &sum, sizeof sum);
  return (tt_bytes){data, skip + 11 + size};
}

input unwrap(const void *container, size_t size) {
  static Bytef message[UINT16_MAX];
  uLongf room = sizeof message;
  CHECK(uncompress(message, &room, (const Bytef *)container + sizeof container_header,
                   size - sizeof container_header) == Z_OK);
  return (input){(char *)message, room};
}

static void check_saving(const tritune_call *call, tritune_format format) {
  tritune_call *again;
  void *saved[2];
  size_t sizes[2];
  if (!succeeded(tritune_call_save(call, format, &saved[0], &sizes[0], &failure))) {
    CHECK(format != TRITUNE_FORMAT_CALL);
    return;
  }
  OK(tritune_call_load(saved[0], sizes[0], &again, &failure));
  OK(tritune_call_save(again, format, &saved[1], &sizes[1], &failure));
  CHECK(sizes[0] == sizes[1] && !memcmp(saved[0], saved[1], sizes[0]));
  tritune_call_free(again);
  free(saved[0]);
  free(saved[1]);
}

bool check_call(input file) {
  static tt_use uses[TT_MAX_PARAMS];
  tritune_call *call;
  if (!succeeded(tritune_call_load(file.data, file.size, &call, &failure))) return false;
  for (size_t i = 0; i < call->config_count; i++) {
    const tritune_kernel_spec *kernel = &call->configs[i]->kernel->spec;
    tt_ptx_uses(kernel->source, kernel->name, uses, kernel->param_count);
  }
  check_saving(call, (tritune_format)(file.size % 3));
  tritune_call_free(call);
  return true;
}

tritune_call *sample_call(bool with_image) {
  static const char source[] =
      ".version 8.0\n.target sm_90a\n.entry k(.param .u64 .ptr .global .align 1 x, .param .f64 s,\n"
      ".param .align 64 .b8 d[128], .param .u64 scratch) .reqntid 128 { .reg .b64 %rd<4>;\n"
      "ld.param.u64 %rd1, [x]; /* c */ add.s64 %rd2, %rd1, 8; mov.b64 %rd3, d; // c\n"
      "L: @%p1 ld.global.v2.b32 {%r1, %r2}, [%rd2+4]; atom.global.add.u32 %r1, [%rd1], 1;\n"
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd3, {%r1, %r2}], [%r3];\n"
      "st.global.b64 [%rd2], %rd1; call f, (%rd2); bra L; }";
  const tritune_descriptor layout = {NULL, 7, 1, 0, 2, {5, 300}, {304, 1}, {2, 8}};
  const tritune_param params[] = {{TRITUNE_POINTER, .divisibility = 16, .name = "x"},
                                  {TRITUNE_F64},
                                  {TRITUNE_DESCRIPTOR, .layout = &layout}};
  const tritune_arg args[] = {{TRITUNE_POINTER, {.bytes_to_zero = 4}},
                              {TRITUNE_F64, {.f64 = 0.5}},
                              {TRITUNE_DESCRIPTOR, {.descriptor = &layout}}};
  tritune_call_spec spec = {
      sizeof spec, "cuda", "name", "metadata", 8, &(tritune_alias){0, 1, 3}, 1, .set_name = "set"};
  tritune_call *call;
  OK(tritune_call_create(&spec, &call, &failure));
  for (uint32_t i = 1; i <= 2; i++) {
    tritune_kernel_spec kernel = {sizeof kernel,
                                  "cuda",
                                  "k",
                                  source,
                                  with_image ? "image" : NULL,
                                  with_image ? 5 : 0,
                                  params,
                                  TT_COUNT(params),
                                  4,
                                  i,
                                  .scratch_bytes = 8,
                                  .compute_capability = 90};
    tritune_config config = {sizeof config, "config", NULL, {3, 2, 1}, false, args, TT_COUNT(args)};
    OK(tritune_kernel_create(&kernel, &config.kernel, &failure));
    OK(tritune_call_add(call, &config, &failure));
    tritune_kernel_free(config.kernel);
  }
  return call;
}
