/* Searches a space of matmul kernels, launches the winner and checks its product.
 *
 *   demo-search host|cuda DEVICE */
#include "search.h"

#include <stdlib.h>
#include <string.h>

const char *const powers_of_two[8] = {"1", "2", "4", "8", "16", "32", "64", "128"};

static tritune_error error;

static void check(tritune_status status) {
  if (status == TRITUNE_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static void *must(void *allocation) {
  if (allocation) return allocation;
  perror("demo-search");
  exit(1);
}

/* The tuner asks for the config of each point that it wants, and compiles it on its own threads. */
static tritune_status list_point(void *user, const uint32_t *point, tritune_call *configs,
                                 tritune_error *failure) {
  const Family *family = user;
  uint32_t values[PARAMETERS];
  for (size_t i = 0; i < PARAMETERS; i++)
    values[i] = (uint32_t)strtoul(family->parameters[i].values[point[i]], NULL, 10);

  const tritune_param params[] = {{TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}};
  const tritune_arg args[] = {{TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}};
  tritune_kernel_spec spec = {sizeof spec, family->driver, "matmul", .params = params,
                              .param_count = 3};
  tritune_config config = {sizeof config, .grid = {1, 1, 1}, .args = args, .arg_count = 3};
  char *text = NULL;
  size_t size;
  FILE *source = must(open_memstream(&text, &size));
  family->write(source, values, &spec, config.grid);
  spec.source = must(fclose(source) ? NULL : text);

  tritune_status status = tritune_kernel_create(&spec, &config.kernel, failure);
  if (!status) status = tritune_call_add(configs, &config, failure);
  tritune_kernel_free(config.kernel);
  free(text);
  return status;
}

/* Prints the best time whenever it has fallen by 2%. */
static bool show_progress(void *user, const tritune_progress *progress) {
  double *shown = user;
  if (strcmp(progress->phase, "searching") != 0 || progress->best_us == 0) return true;
  if (*shown > 0 && progress->best_us > 0.98 * *shown) return true;
  *shown = progress->best_us;
  printf("  after %2zu configs, the best takes %8.1f us\n", progress->done, *shown);
  fflush(stdout);
  return true;
}

static tritune_call *make_call(const Family *family, const tritune_space *space) {
  static double shown;
  const tritune_call_spec spec = {sizeof spec, family->driver, "matmul_space"};
  const tritune_backend backend = {sizeof backend, "demo", .user = (void *)family, .space = space,
                                   .list_point = list_point};
  tritune_settings *settings;
  tritune_call *call;
  check(tritune_settings_create(&settings, &error));
  check(tritune_settings_set(settings, "effort", "quick", &error));
  tritune_settings_set_progress(settings, show_progress, &shown);
  check(tritune_call_create(&spec, &call, &error));
  check(tritune_call_configure(call, settings, &error));
  check(tritune_call_add_backend(call, &backend, &error));
  tritune_settings_free(settings);
  return call;
}

/* Compares one element of each row. The inputs are small integers, so the sums are exact. */
static bool is_product(size_t n, const float *a, const float *b, const float *c) {
  for (size_t row = 0; row < n; row++) {
    size_t column = (7 * row + 3) % n;
    float sum = 0;
    for (size_t k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    if (c[row * n + column] != sum) return false;
  }
  return true;
}

static bool search(const Family *family, tritune_device *device) {
  size_t count = (size_t)family->side * family->side, bytes = count * sizeof(float), points = 1;
  float *matrices = must(calloc(3, bytes));
  for (size_t i = 0; i < 2 * count; i++) matrices[i] = (float)(i * i % 1009 % 9) - 4;
  tritune_buffer buffers[3];
  for (size_t i = 0; i < 3; i++) {
    buffers[i] = (tritune_buffer){NULL, bytes, TRITUNE_F32, i < 2 ? TRITUNE_READ : TRITUNE_WRITE};
    check(tritune_device_alloc(device, bytes, &buffers[i].data, &error));
    check(tritune_device_copy(device, buffers[i].data, matrices + i * count, bytes, &error));
  }
  for (size_t i = 0; i < PARAMETERS; i++) points *= family->parameters[i].value_count;
  printf("Searching %zu configs of a %ux%u matmul on %s.\n", points, family->side, family->side,
         tritune_device_describe(device)->name);

  const tritune_space space = {sizeof space, family->parameters, PARAMETERS};
  tritune_call *call = make_call(family, &space);
  void *stream = tritune_device_stream(device);
  const tritune_report *report;
  check(tritune_call_tune(call, stream, buffers, 3, &report, &error));
  printf("The best of %zu configs were timed again. The winner is %s, at %.1f us.\n",
         report->outcome_count, report->winner->description, report->winner->time_us);
  tritune_report_free(report);

  check(tritune_call_launch(call, stream, buffers, 3, &error));
  check(tritune_device_copy(device, matrices + 2 * count, buffers[2].data, bytes, &error));
  bool is_right = is_product(family->side, matrices, matrices + count, matrices + 2 * count);
  printf("Its product is %s.\n", is_right ? "right" : "wrong");
  tritune_call_free(call);
  for (size_t i = 0; i < 3; i++) tritune_device_dealloc(device, buffers[i].data);
  free(matrices);
  return is_right;
}

int main(int argc, char **argv) {
  char *end = "";
  long index = argc == 3 && *argv[2] ? strtol(argv[2], &end, 10) : -1;
  if (index < 0 || index > 1024 || *end ||
      (strcmp(argv[1], "host") != 0 && strcmp(argv[1], "cuda") != 0)) {
    fputs("usage: demo-search host|cuda DEVICE\n", stderr);
    return 2;
  }
  const Family *family = strcmp(argv[1], "cuda") ? &host_family : &cuda_family;
  tritune_device *device;
  check(tritune_device_open(family->driver, (int)index, &device, &error));
  bool is_right = search(family, device);
  tritune_device_free(device);
  return !is_right;
}
