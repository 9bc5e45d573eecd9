/* Launches a tuned vector add that Python exported, with no Python and no Triton.
 *
 *   launch_exported KERNEL BLOCK X Y OUT
 *
 * The kernel takes (x, y, out, n). X, Y and OUT are raw f32 files. BLOCK is the constant that the
 * tuner chose: `tritune inspect KERNEL` shows it in the metadata. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <tritune/tritune.h>

static tritune_error error;

static void require(bool condition, const char *subject, const char *problem) {
  if (condition) return;
  fprintf(stderr, "%s: %s\n", subject, problem);
  exit(1);
}

static void check(tritune_status status) {
  require(status == TRITUNE_OK, "tritune", error.message);
}

static void *read_file(const char *path, size_t *size) {
  struct stat about;
  FILE *file = fopen(path, "rb");
  require(file && !stat(path, &about) && S_ISREG(about.st_mode), path, "cannot be opened");
  *size = (size_t)about.st_size;
  void *bytes = malloc(*size + 1);
  require(bytes && fread(bytes, 1, *size, file) == *size, path, "cannot be read");
  fclose(file);
  return bytes;
}

static void *upload(tritune_device *device, const char *path, size_t *size) {
  void *bytes = read_file(path, size), *memory;
  require(*size && *size % sizeof(float) == 0 && *size / sizeof(float) <= INT32_MAX, path,
          "does not hold between 1 and 2^31 - 1 floats");
  check(tritune_device_alloc(device, *size, &memory, &error));
  check(tritune_device_copy(device, memory, bytes, *size, &error));
  free(bytes);
  return memory;
}

static void download(tritune_device *device, const void *memory, size_t size, const char *path) {
  void *bytes = malloc(size);
  require(bytes, path, "out of memory");
  check(tritune_device_copy(device, bytes, memory, size, &error));
  FILE *file = fopen(path, "wb");
  require(file && fwrite(bytes, 1, size, file) == size && !fclose(file), path, "cannot be written");
  free(bytes);
}

int main(int argc, char **argv) {
  long block = argc == 6 ? strtol(argv[2], NULL, 10) : 0;
  if (block < 1 || block > INT32_MAX) {
    fputs("usage: launch_exported KERNEL BLOCK X Y OUT\n", stderr);
    return 2;
  }
  size_t size, y_size;
  void *bytes = read_file(argv[1], &size);
  tritune_kernel *kernel;
  check(tritune_kernel_load(bytes, size, &kernel, &error));
  free(bytes);

  /* A program with a GPU runtime of its own passes its own stream and memory instead. */
  tritune_device *device;
  check(tritune_device_open(tritune_kernel_describe(kernel)->driver, 0, &device, &error));
  void *stream = tritune_device_stream(device);
  void *x = upload(device, argv[3], &size), *y = upload(device, argv[4], &y_size), *out;
  require(size == y_size, argv[4], "differs in size from the first input");
  check(tritune_device_alloc(device, size, &out, &error));

  /* Bind once, then launch as often as needed, with any size. */
  const tritune_launcher *launcher;
  check(tritune_kernel_bind(kernel, NULL, stream, &launcher, &error));
  int32_t n = (int32_t)(size / sizeof(float));
  const uint32_t grid[3] = {(uint32_t)((n + block - 1) / block), 1, 1};
  const tritune_arg args[] = {{TRITUNE_POINTER, {.pointer = x}},
                              {TRITUNE_POINTER, {.pointer = y}},
                              {TRITUNE_POINTER, {.pointer = out}},
                              {TRITUNE_I32, {.i32 = n}}};
  check(tritune_launcher_launch(launcher, stream, grid, args, 4, &error));
  download(device, out, size, argv[5]);

  tritune_kernel_free(kernel);
  tritune_device_dealloc(device, x);
  tritune_device_dealloc(device, y);
  tritune_device_dealloc(device, out);
  tritune_device_free(device);
  return 0;
}
