#include "rig.h"

#include <ftw.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct rig rig;

static struct kept {
  void (*release)(void *);
  void *thing;
} kept[1 << 14];
static size_t kept_count;

static void *keep(void *thing, void (*release)(void *)) {
  if (!thing || kept_count == COUNT(kept)) abort();
  kept[kept_count++] = (struct kept){release, thing};
  return thing;
}

static void note_warning(void *user, tritune_level level, const char *message) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  (void)user;
  if (level != TRITUNE_WARNING) return;
  pthread_mutex_lock(&lock);
  size_t used = strlen(rig.warnings);
  snprintf(rig.warnings + used, sizeof rig.warnings - used, "%s\n", message);
  rig.warning_count++;
  pthread_mutex_unlock(&lock);
}

void rig_start(int argc, char **argv) {
  rig.driver = argc > 1 ? argv[1] : "host";
  rig.is_gpu = strcmp(rig.driver, "host") != 0;
  rig.memcheck = getenv("UNDER_MEMCHECK");
  rig.is_cuda = !strcmp(rig.driver, "cuda");
  if (argc > 2) cmocka_set_test_filter(argv[2]);
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (tritune_device_open(rig.driver, 0, &rig.device, &rig.error)) {
    printf("skipped: %s\n", rig.error.message);
    exit(SKIPPED);
  }
  rig.stream = tritune_device_stream(rig.device);
  tritune_log_set(note_warning, NULL);
}

/* Compiling the test kernels once serves a whole program: every store links to these images. */
static char images[256];

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

static void remove_images(void) {
  nftw(images, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void make_directory(char path[256]) {
  const char *temporary = getenv("TMPDIR");
  snprintf(path, 256, "%s/tritune-test-XXXXXX", temporary ? temporary : "/tmp");
  assert_non_null(mkdtemp(path));
}

void forget_verdicts(void) {
  static int serial;
  const char *store = format("%s/store%d", rig.directory, serial++);
  set("cache_dir", store);
  mkdir(store, 0777);
  mkdir(format("%s/v1", store), 0777);
  assert_int_equal(symlink(images, format("%s/v1/images", store)), 0);
}

int rig_setup(void **state) {
  (void)state;
  if (!*images) make_directory(images), atexit(remove_images);
  make_directory(rig.directory);
  OK(tritune_settings_create(&rig.settings, &rig.error));
  forget_verdicts();
  *rig.warnings = 0;
  rig.warning_count = 0;
  return 0;
}

int rig_teardown(void **state) {
  (void)state;
  tritune_status status = tritune_device_wait(rig.device, &rig.error);
  while (kept_count--) kept[kept_count].release(kept[kept_count].thing);
  kept_count = 0;
  tritune_settings_free(rig.settings);
  nftw(rig.directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
  if (status) print_error("the context is no longer usable: %s\n", rig.error.message);
  return status;
}

void skip_under_memcheck(const char *reason) {
  if (rig.memcheck) print_message("not under memcheck: %s\n", reason), skip();
}

void check_status(tritune_status got, tritune_status wanted, const char *file, int line) {
  if (got == wanted) return;
  print_error("status %d, not %d: %s\n", got, wanted, got ? rig.error.message : "");
  _fail(file, line);
}

void check_text(const char *text, const char *part, const char *file, int line) {
  if (strstr(text, part)) return;
  print_error("\"%s\" is not in \"%s\"\n", part, text);
  _fail(file, line);
}

void set(const char *name, const char *value) {
  OK(tritune_settings_set(rig.settings, name, value, &rig.error));
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void *scrap(size_t bytes) {
  return keep(calloc(1, bytes + 1), free);
}

size_t scrap_bytes(void) {
  size_t total = 0;
  for (size_t i = 0; i < kept_count; i++)
    if (kept[i].release == free) total += malloc_usable_size(kept[i].thing) + sizeof(size_t);
  return total;
}

char *format(const char *pattern, ...) {
  va_list list;
  char *text = NULL;
  va_start(list, pattern);
  if (vasprintf(&text, pattern, list) < 0) abort();
  va_end(list);
  return keep(text, free);
}

char *read_file(const char *path, size_t *size) {
  struct stat status = {0};
  if (stat(path, &status)) fail_msg("there is no %s", path);
  char *bytes = scrap((size_t)status.st_size);
  FILE *file = fopen(path, "rb");
  assert_int_equal(fread(bytes, 1, (size_t)status.st_size, file), status.st_size);
  fclose(file);
  if (size) *size = (size_t)status.st_size;
  return bytes;
}

/* The tests run in the repository's root. */
char *read_test_file(const char *path, size_t *size) {
  return read_file(format("tests/%s", path), size);
}

char *write_script(const char *name, const char *body) {
  char *path = format("%s/%s", rig.directory, name);
  FILE *file = fopen(path, "w");
  fprintf(file, "#!/bin/sh\n%s\n", body);
  fclose(file);
  chmod(path, 0755);
  return path;
}

static void release_memory(void *memory) {
  tritune_device_dealloc(rig.device, memory);
}

tritune_buffer upload(const void *bytes, size_t size, tritune_type type, tritune_access access) {
  void *data = NULL;
  OK(tritune_device_alloc(rig.device, size, &data, &rig.error));
  keep(data, release_memory);
  OK(tritune_device_copy(rig.device, data, bytes, size, &rig.error));
  return (tritune_buffer){data, size, type, access};
}

void *download(tritune_buffer buffer) {
  void *bytes = scrap(buffer.bytes);
  OK(tritune_device_copy(rig.device, bytes, buffer.data, buffer.bytes, &rig.error));
  return bytes;
}

float *ramp(size_t n, float factor) {
  float *values = scrap(n * sizeof *values);
  for (size_t i = 0; i < n; i++) values[i] = factor * (float)(1 + i % 251);
  return values;
}

tritune_buffer upload_ramp(size_t n, float factor, tritune_access access) {
  return upload(ramp(n, factor), n * sizeof(float), TRITUNE_F32, access);
}

void check_ramp(tritune_buffer buffer, float factor, float offset, const char *file, int line) {
  const float *values = download(buffer);
  for (size_t i = 0; i < buffer.bytes / sizeof *values; i++) {
    float wanted = factor * (float)(1 + i % 251) + offset;
    if (values[i] == wanted) continue;
    print_error("element %zu is %g, not %g\n", i, values[i], wanted);
    _fail(file, line);
  }
}

const char *kernel_source(void) {
  static char *source;
  if (!source)
    source = strdup(read_test_file(rig.is_gpu ? "support/kernels.ptx" : "support/kernels.h", NULL));
  return source;
}

void give_code(tritune_kernel_spec *spec, const char *source) {
  spec->driver = rig.driver;
  if (rig.is_gpu && !rig.is_cuda)
    spec->image = source, spec->image_size = strlen(source);
  else
    spec->source = source;
}

static void release_kernel(void *kernel) {
  tritune_kernel_free(kernel);
}

static void release_call(void *call) {
  tritune_call_free(call);
}

static void release_report(void *report) {
  tritune_report_free(report);
}

tritune_kernel *keep_kernel(tritune_kernel *kernel) {
  return keep(kernel, release_kernel);
}

tritune_call *keep_call(tritune_call *call) {
  return keep(call, release_call);
}

tritune_call *new_call(const char *name) {
  tritune_call *call = NULL;
  OK(tritune_call_create(&(tritune_call_spec){sizeof(tritune_call_spec), rig.driver, name}, &call,
                         &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  return call;
}

void add_variant(tritune_call *call, int32_t n, variant one) {
  tritune_param params[8] = {0};
  tritune_arg args[8];
  uint32_t buffers = one.buffers ? one.buffers : 2;
  int32_t tile = one.tile ? one.tile : 256, scalars[] = {n, tile, one.us, one.knob};
  for (uint32_t i = 0; i < buffers + 4; i++) {
    args[i] = i < buffers
                  ? (tritune_arg){TRITUNE_POINTER,
                                  {.bytes_to_zero = i + 1 == buffers ? one.bytes_to_zero : 0}}
                  : (tritune_arg){TRITUNE_I32, {.i32 = scalars[i - buffers]}};
    params[i].type = args[i].type;
    if (one.uses && i < buffers)
      params[i].access = one.uses[i] == 'r'   ? TRITUNE_READ
                         : one.uses[i] == 'w' ? TRITUNE_WRITE
                                              : TRITUNE_READ_WRITE;
  }
  tritune_kernel_spec spec = {.size = sizeof spec,
                              .name = one.kernel,
                              .params = params,
                              .param_count = buffers + 4,
                              .num_warps = one.num_warps ? one.num_warps : 4,
                              .shared_bytes = one.shared_bytes,
                              .scratch_bytes = one.scratch_bytes};
  give_code(&spec, one.source ? one.source : kernel_source());
  tritune_config config = {
      .size = sizeof config,
      .description = one.description,
      .grid = {one.programs ? one.programs : (uint32_t)((n + tile - 1) / tile), 1, 1},
      .args = args,
      .arg_count = buffers + 4};
  OK(tritune_kernel_create(&spec, &config.kernel, &rig.error));
  tritune_status status = tritune_call_add(call, &config, &rig.error);
  tritune_kernel_free(config.kernel);
  OK(status);
}

tritune_call *call_of(const char *name, int32_t n, const variant *variants, size_t count) {
  tritune_call *call = new_call(name);
  for (size_t i = 0; i < count; i++) add_variant(call, n, variants[i]);
  return call;
}

tritune_status try_tune(tritune_call *call, const tritune_buffer *buffers, size_t count,
                        const tritune_report **report) {
  const tritune_report *made;
  tritune_status status = tritune_call_tune(call, rig.stream, buffers, count, &made, &rig.error);
  if (made) keep((void *)made, release_report);
  if (report) *report = made;
  return status;
}

const tritune_report *launch(tritune_call *call, const tritune_buffer *buffers, size_t count) {
  const tritune_report *report;
  OK(tritune_call_launch(call, rig.stream, buffers, count, &rig.error));
  OK(tritune_device_wait(rig.device, &rig.error));
  OK(try_tune(call, buffers, count, &report));
  return report;
}

size_t count_steps(const tritune_report *report) {
  const char *at = strstr(report->json, "\"trail\":[");
  size_t count = 0;
  assert_non_null(at);
  for (at += strlen("\"trail\":["); *at == '['; at += strcspn(at, "]") + 2) count++;
  return count;
}

const tritune_outcome *outcome_of(const tritune_report *report, const char *description) {
  for (size_t i = 0; i < report->outcome_count; i++)
    if (!strcmp(report->outcomes[i]->description, description)) return report->outcomes[i];
  fail_msg("no config is described as \"%s\"", description);
  abort();
}

void check_verdict(const tritune_report *report, const char *description, tritune_verdict verdict,
                   const char *part, const char *file, int line) {
  const tritune_outcome *outcome = outcome_of(report, description);
  if (outcome->verdict != verdict) {
    print_error("\"%s\": %s, not %s: %s\n", description, tritune_verdict_name(outcome->verdict),
                tritune_verdict_name(verdict), outcome->message);
    _fail(file, line);
  }
  check_text(outcome->message, part, file, line);
}
