/* Writes the demo's call for the CPU to stdout: a 256x256 f32 matmul in C, over tile sizes. */
#include <stdio.h>
#include <stdlib.h>
#include <tritune/tritune.h>

enum { N = 256 };

static const char source[] =
    "void matmul(const tritune_program *p, const float *a, const float *b, float *c) {\n"
    "  size_t row = p->id[0] * BM, column = p->id[1] * BN;\n"
    "  float total[BM][BN] = {0};\n"
    "  for (size_t k = 0; k < DEPTH; k++)\n"
    "    for (size_t i = 0; i < BM; i++)\n"
    "      for (size_t j = 0; j < BN; j++)\n"
    "        total[i][j] += a[(row + i) * N + k] * b[k * N + column + j];\n"
    "  for (size_t i = 0; i < BM; i++)\n"
    "    for (size_t j = 0; j < BN; j++) c[(row + i) * STRIDE + column + j] = total[i][j];\n"
    "}\n";

static const struct {
  uint32_t rows, columns;
  const char *depth, *stride, *remark;
} candidates[] = {
    {1, 1, "N", "N", ""},
    {1, 4, "N", "N", ""},
    {4, 4, "N", "N", ""},
    {2, 16, "N", "N", ""},
    {4, 8, "(N / 4)", "N", " (bug: stops early)"},
    {4, 8, "N", "N", ""},
    {8, 8, "N", "(1ull << 40)", " (bug: wild stride)"},
    {16, 16, "N", "N", ""},
    {32, 128, "N", "N", ""},
};

static tritune_status add_candidate(tritune_call *call, size_t index, tritune_error *error) {
  uint32_t rows = candidates[index].rows, columns = candidates[index].columns;
  char text[sizeof source + 128], description[64];
  snprintf(text, sizeof text,
           "enum { N = %d, BM = %u, BN = %u };\n#define DEPTH %s\n#define STRIDE %s\n%s", N, rows,
           columns, candidates[index].depth, candidates[index].stride, source);
  snprintf(description, sizeof description, "BM=%u BN=%u%s", rows, columns,
           candidates[index].remark);
  const tritune_param params[] = {{TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}};
  const tritune_arg args[] = {{TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}};
  const tritune_kernel_spec spec = {sizeof spec, "host", "matmul", text, NULL, 0, params, 3};
  tritune_config config = {.size = sizeof config,
                           .description = description,
                           .grid = {N / rows, N / columns, 1},
                           .args = args,
                           .arg_count = 3};
  tritune_status status = tritune_kernel_create(&spec, &config.kernel, error);
  if (!status) status = tritune_call_add(call, &config, error);
  tritune_kernel_free(config.kernel);
  return status;
}

int main(void) {
  const tritune_call_spec spec = {sizeof spec, "host", "matmul"};
  tritune_call *call = NULL;
  tritune_error error;
  void *bytes = NULL;
  size_t size = 0;
  tritune_status status = tritune_call_create(&spec, &call, &error);
  for (size_t i = 0; i < sizeof candidates / sizeof *candidates && !status; i++)
    status = add_candidate(call, i, &error);
  if (!status) status = tritune_call_save(call, TRITUNE_FORMAT_CALL, &bytes, &size, &error);
  if (status) fprintf(stderr, "%s\n", error.message);
  bool written = !status && fwrite(bytes, 1, size, stdout) == size && !fflush(stdout);
  free(bytes);
  tritune_call_free(call);
  return !written;
}
