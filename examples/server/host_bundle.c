/* Writes the server's bundle for the host driver, with rows that are written by hand:
 *
 *   server-host-bundle FILE
 *
 * Its kernels have the names and parameters of those in export.py. */
#include <stdio.h>
#include <stdlib.h>
#include <tritune/bundle.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const char matmul_source[] =
    "static float widen(uint16_t bits) {\n"
    "  return ((union { uint32_t bits; float value; }){(uint32_t)bits << 16}).value;\n"
    "}\n"
    "void matmul(const tritune_program *p, const uint16_t *x, const uint16_t *w, float *y,\n"
    "            int32_t rows, int32_t tile) {\n"
    "  for (int row = p->id[0] * tile; row < (p->id[0] + 1) * tile && row < rows; row++)\n"
    "    for (int k = 0; k < WIDTH; k++)\n"
    "      for (int i = 0; i < WIDTH; i++)\n"
    "        y[row * WIDTH + i] += widen(x[row * WIDTH + k]) * widen(w[k * WIDTH + i]);\n"
    "}\n";

static const char norm_source[] =
    "void norm(const tritune_program *p, const float *y, float *out, float epsilon) {\n"
    "  float squares = 0;\n"
    "  int start = p->id[0] * WIDTH;\n"
    "  for (int i = start; i < start + WIDTH; i++) squares += y[i] * y[i];\n"
    "  for (int i = start; i < start + WIDTH; i++)\n"
    "    out[i] = y[i] / __builtin_sqrtf(squares / WIDTH + epsilon);\n"
    "}\n";

static tritune_error error;

static void check(tritune_status status) {
  if (!status) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static tritune_kernel *make_image(const char *name, const char *source, const tritune_param *params,
                                  size_t count) {
  char text[1024];
  snprintf(text, sizeof text, "enum { WIDTH = %d };\n%s", WIDTH, source);
  tritune_kernel_spec spec = {.size = sizeof spec,
                              .driver = "host",
                              .name = name,
                              .source = text,
                              .params = params,
                              .param_count = count};
  tritune_kernel *image = NULL;
  check(tritune_kernel_create(&spec, &image, &error));
  return image;
}

static void add_matmul(tritune_bundle *bundle) {
  const tritune_bundle_param params[] = {{"x", TRITUNE_POINTER, TRITUNE_BF16, TRITUNE_READ},
                                         {"w", TRITUNE_POINTER, TRITUNE_BF16, TRITUNE_READ},
                                         {"y", TRITUNE_POINTER, TRITUNE_F32, TRITUNE_WRITE},
                                         {"rows", TRITUNE_I32}};
  const tritune_param image_params[] = {
      {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32}, {TRITUNE_I32}};
  const struct {
    const char *guards;
    int tile;
  } ranges[] = {{"rows == 1", 1}, {"2 <= rows <= 64", 16}, {"65 <= rows <= 512", 64}};
  tritune_kernel *image = make_image("matmul", matmul_source, image_params, COUNT(image_params));
  for (size_t i = 0; i < COUNT(ranges); i++) {
    char grid[32], args[64];
    snprintf(grid, sizeof grid, "cdiv(rows, %d)", ranges[i].tile);
    snprintf(args, sizeof args, "x, w, zeroed(y, rows * %d), rows, %d", 4 * WIDTH, ranges[i].tile);
    tritune_row row = {.size = sizeof row,
                       .name = "matmul",
                       .params = params,
                       .param_count = COUNT(params),
                       .guards = ranges[i].guards,
                       .grid = grid,
                       .kernel = image,
                       .args = args};
    check(tritune_bundle_add(bundle, &row, &error));
  }
  tritune_kernel_free(image);
}

static void add_norm(tritune_bundle *bundle) {
  const tritune_bundle_param params[] = {{"y", TRITUNE_POINTER, TRITUNE_F32, TRITUNE_READ},
                                         {"out", TRITUNE_POINTER, TRITUNE_F32, TRITUNE_WRITE},
                                         {"epsilon", TRITUNE_F32},
                                         {"rows", TRITUNE_I32}};
  const tritune_param image_params[] = {{TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_F32}};
  tritune_row row = {.size = sizeof row,
                     .name = "norm",
                     .params = params,
                     .param_count = COUNT(params),
                     .guards = "1 <= rows <= 512",
                     .grid = "rows",
                     .kernel = make_image("norm", norm_source, image_params, COUNT(image_params)),
                     .args = "y, out, epsilon"};
  check(tritune_bundle_add(bundle, &row, &error));
  tritune_kernel_free(row.kernel);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: server-host-bundle FILE\n", stderr);
    return 2;
  }
  tritune_bundle *bundle = NULL;
  void *bytes = NULL;
  size_t size = 0;
  check(tritune_bundle_create(&bundle, &error));
  add_matmul(bundle);
  add_norm(bundle);
  check(tritune_bundle_save(bundle, &bytes, &size, &error));
  tritune_bundle_free(bundle);
  FILE *file = fopen(argv[1], "wb");
  bool written = file && fwrite(bytes, 1, size, file) == size;
  free(bytes);
  if (file && !fclose(file) && written) return 0;
  perror(argv[1]);
  return 1;
}
