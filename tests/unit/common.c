#include "common.h"

#include <unistd.h>
#include <zlib.h>

const char *const real_calls[] = {
    "add",        "scalars",  "zeroed_histogram", "matmul_large_smem", "matmul_cluster",
    "device_tma", "host_tma", "matmul_autotuned", "in_place_first",    "in_place_second"};

static bytes test_file(const char *path) {
  bytes file;
  file.data = read_test_file(path, &file.size);
  return file;
}

bytes real_call(const char *name) {
  return test_file(format("data/calls/%s.call", name));
}

bytes cubin(const char *arch) {
  return test_file(format("data/cubins/%s.cubin", arch));
}

tritune_call *load_call(bytes from) {
  tritune_call *call = NULL;
  OK(tritune_call_load(from.data, from.size, &call, &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  return call;
}

bytes save_call(const tritune_call *call, tritune_format as) {
  void *data = NULL;
  size_t size = 0;
  OK(tritune_call_save(call, as, &data, &size, &rig.error));
  bytes kept = {memcpy(scrap(size), data, size), size};
  free(data);
  return kept;
}

static bytes varint(uint64_t value) {
  bytes out = {scrap(10)};
  for (; value > 127; value >>= 7) out.data[out.size++] = (char)(value | 128);
  out.data[out.size++] = (char)value;
  return out;
}

bytes number(uint32_t tag, uint64_t value) {
  return JOIN(varint(tag << 3), varint(value));
}

bytes field(uint32_t tag, bytes content) {
  return JOIN(varint(tag << 3 | 2), varint(content.size), content);
}

bytes text_field(uint32_t tag, const char *text) {
  return field(tag, (bytes){(char *)text, strlen(text)});
}

bytes join(const bytes *parts, size_t count) {
  size_t size = 0;
  for (size_t i = 0; i < count; i++) size += parts[i].size;
  char *data = scrap(size), *end = data;
  for (size_t i = 0; i < count; i++) end = mempcpy(end, parts[i].data, parts[i].size);
  return (bytes){data, size};
}

bytes repeat(bytes part, size_t times) {
  bytes out = {scrap(part.size * times), part.size * times};
  memcpy(out.data, part.data, part.size);
  for (size_t done = part.size; done < out.size; done *= 2)
    memcpy(out.data + done, out.data, done < out.size - done ? done : out.size - done);
  return out;
}

bytes deflated(bytes plain) {
  uLongf size = compressBound(plain.size);
  char *data = scrap(size);
  assert_int_equal(compress((Bytef *)data, &size, (Bytef *)plain.data, plain.size), Z_OK);
  return (bytes){data, size};
}

bytes inflated(bytes packed) {
  uLongf size = 1 << 20;
  char *data = scrap(size);
  assert_int_equal(uncompress((Bytef *)data, &size, (Bytef *)packed.data, packed.size), Z_OK);
  return (bytes){data, size};
}

void assert_same_bytes(bytes a, bytes b) {
  assert_int_equal(a.size, b.size);
  assert_memory_equal(a.data, b.data, a.size);
}

char *ptx_of(const char *params, const char *body) {
  return format(".version 7.8\n.target sm_70\n.address_size 64\n.visible .entry k(%s)\n{\n%s\n}\n",
                params, body);
}

tritune_status try_kernel(tritune_kernel_spec spec, int hidden, tritune_kernel **kernel) {
  const char *list = "";
  for (size_t i = 0; !spec.source && !spec.image && i < spec.param_count + hidden; i++) {
    size_t size = i < spec.param_count ? tritune_type_size(spec.params[i].type) : 8;
    list = format("%s%s.param .align 8 .b8 p%zu[%zu]", list, i ? ", " : "", i, size);
  }
  spec.size = sizeof spec;
  if (!spec.driver) spec.driver = "cuda";
  if (!spec.name) spec.name = "k";
  if (!spec.num_warps) spec.num_warps = 4;
  if (!spec.source && !spec.image) spec.source = ptx_of(list, "ret;");
  tritune_kernel *made;
  tritune_status status = tritune_kernel_create(&spec, &made, &rig.error);
  if (!status) keep_kernel(made);
  if (!status && kernel) *kernel = made;
  return status;
}

tritune_kernel *make_kernel(tritune_kernel_spec spec, int hidden) {
  tritune_kernel *kernel = NULL;
  OK(try_kernel(spec, hidden, &kernel));
  return kernel;
}

tritune_kernel_spec probe_spec(void) {
  static const tritune_param params[] = {
      {TRITUNE_POINTER}, {TRITUNE_BOOL}, {TRITUNE_F16}, {TRITUNE_F32}, {TRITUNE_DESCRIPTOR}};
  return (tritune_kernel_spec){.name = "probe", .params = params, .param_count = COUNT(params)};
}

tritune_call *cuda_call(tritune_call_spec spec) {
  tritune_call *call = NULL;
  spec.size = sizeof spec;
  spec.driver = "cuda";
  OK(tritune_call_create(&spec, &call, &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  return call;
}

tritune_status try_add(tritune_call *call, tritune_kernel *kernel, const tritune_arg *args,
                       size_t count) {
  tritune_config config = {sizeof config, "", kernel, {3, 2, 1}, false, args, count};
  return tritune_call_add(call, &config, &rig.error);
}

uint32_t random_below(uint32_t bound) {
  static unsigned short seed[3] = {1, 2, 3};
  return (uint32_t)(erand48(seed) * bound);
}

void need_ptxas(void) {
  if (system("command -v ptxas >/dev/null")) print_message("there is no ptxas\n"), skip();
}

void clear_variables(void) {
  for (char **at = environ; *at;) {
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(*at, "="), *at);
    if (!strstr(name, "TRITUNE_") && !strstr(name, "PTXAS") && !strstr(name, "STANDIN_"))
      at++;
    else
      unsetenv(name), at = environ;
  }
}
