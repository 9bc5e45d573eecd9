#include "support.h"

#include <ftw.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char host_source[] =
    "#include <time.h>\n"
    "#define KERNEL(name) void name(const tritune_program *p, const float *x, float *y, \\\n"
    "                               int32_t n, int32_t tile, int32_t us, int32_t knob)\n"
    "static int64_t now(void) {\n"
    "  struct timespec t;\n"
    "  clock_gettime(CLOCK_MONOTONIC, &t);\n"
    "  return t.tv_sec * 1000000 + t.tv_nsec / 1000;\n"
    "}\n"
    "KERNEL(twice) {\n"
    "  if (!p->id[0]) for (int64_t end = now() + us; now() < end;) continue;\n"
    "  for (int i = p->id[0] * tile; i < (p->id[0] + 1) * tile && i < n; i++) y[i] = 2 * x[i];\n"
    "}\n"
    "KERNEL(favoured) { twice(p, x, y, n, tile, x[0] == knob ? 0 : us, 0); }\n"
    "KERNEL(twice_and_trap) { __builtin_trap(); }\n";

const char *edition(int number) {
  return format("%s\n// edition %d\n", rig.is_gpu ? kernel_source() : host_source, number);
}

tritune_call *pair(const char *name, int32_t n) {
  const char *source = edition(0);
  return call_of(
      name, n,
      (variant[]){{"slow", "twice", SLOW, .source = source}, {"fast", "twice", .source = source}},
      2);
}

tritune_call *quartet(const char *name, int32_t n) {
  tritune_call *call = new_call(name);
  for (int32_t i = 1; i <= 4; i++)
    add_variant(call, n, (variant){format("%d", i), "favoured", SLOW, i, .source = edition(0)});
  return call;
}

const tritune_report *run_on(tritune_call *call, int32_t n, float factor) {
  tritune_buffer y = upload_ramp(n, 0, TRITUNE_WRITE);
  const tritune_report *report = launch(call, BUFFERS(upload_ramp(n, factor, TRITUNE_READ), y));
  HOLDS_RAMP(y, 2 * factor);
  return report;
}

tritune_status attempt(tritune_call *call, int32_t n) {
  tritune_buffer buffers[] = {upload_ramp(n, 1, TRITUNE_READ), upload_ramp(n, 0, TRITUNE_WRITE)};
  return try_tune(call, buffers, 2, NULL);
}

void check_untouched(const tritune_report *report, const char *file, int line) {
  if (!strcmp(report->choice, "stored") && !report->compiled && !report->timed_launches) return;
  print_error("the choice is %s, with %u compiled and %u timed launches\n", report->choice,
              report->compiled, report->timed_launches);
  _fail(file, line);
}

size_t count_fresh(const tritune_report *report) {
  size_t fresh = 0;
  for (size_t i = 0; i < report->outcome_count; i++) fresh += !report->outcomes[i]->stored;
  return fresh;
}

char *place(const char *name) {
  return format("%s/%s", rig.directory, name);
}

char *use_store(const char *name) {
  set("cache_dir", place(name));
  return place(name);
}

tritune_store_totals store_totals(void) {
  tritune_store_totals totals = {0};
  OK(tritune_store_list(rig.settings, NULL, NULL, &totals, &rig.error));
  return totals;
}

enum { MOST_FILES = 2048 };

static struct {
  const char *part;
  char **paths;
  size_t count;
} listing;

static int note_file(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  if (kind != FTW_F || !strstr(path, listing.part)) return 0;
  listing.paths[listing.count++] = format("%s", path);
  return listing.count == MOST_FILES;
}

static int by_text(const void *a, const void *b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

char **files_under(const char *directory, const char *part) {
  listing.part = part;
  listing.paths = scrap((MOST_FILES + 1) * sizeof(char *));
  listing.count = 0;
  assert_true(nftw(directory, note_file, 16, FTW_PHYS) <= 0);
  qsort(listing.paths, listing.count, sizeof(char *), by_text);
  return listing.paths;
}

size_t count_files(const char *directory, const char *part) {
  files_under(directory, part);
  return listing.count;
}

void write_file(const char *path, const void *bytes, size_t size) {
  char *parent = format("%s", path);
  for (char *slash = parent; (slash = strchr(slash + 1, '/')); *slash = '/')
    *slash = 0, mkdir(parent, 0755);
  FILE *file = fopen(path, "wb");
  assert_non_null(file);
  assert_int_equal(fwrite(bytes, 1, size, file), size);
  assert_int_equal(fclose(file), 0);
}

void copy_files(const char *from, const char *to) {
  for (char **path = files_under(from, ""); *path; path++) {
    size_t size = 0;
    const char *bytes = read_file(*path, &size);
    write_file(format("%s%s", to, *path + strlen(from)), bytes, size);
  }
}

void *shared_memory(size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  assert_true(memory != MAP_FAILED);
  return memory;
}

pid_t start_child(void) {
  fflush(NULL);
  pid_t child = fork();
  assert_true(child >= 0);
  if (!child) setenv("CMOCKA_TEST_ABORT", "1", 1);
  return child;
}

int ending_of(pid_t child) {
  int status = 0;
  assert_int_equal(waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static mode_t write_bit;

static int set_mode(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  return chmod(path, (kind == FTW_D ? 0555 : 0444) | write_bit);
}

void make_writable(const char *directory, bool writable) {
  write_bit = writable ? S_IWUSR : 0;
  assert_int_equal(nftw(directory, set_mode, 16, FTW_PHYS), 0);
}

void lose_write_access(const char *directory) {
  enum { NOBODY = 65534 };
  make_writable(directory, false);
  assert_int_equal(chmod(rig.directory, 0755), 0);
  if (!geteuid()) assert_int_equal(setuid(NOBODY), 0);
  assert_int_equal(mkdir(format("%s/probe", directory), 0777), -1);
  set("isolate", "off"); /* that user may not be able to reach the worker */
}

static tritune_status list_configs(void *user, void *stream, const tritune_buffer *buffers,
                                   size_t count, tritune_call *configs, tritune_error *error) {
  const front_end *backend = user;
  tritune_status status = TRITUNE_OK;
  const tritune_config *real;
  for (size_t i = 0; !status && (real = tritune_call_config(backend->configs, i)); i++) {
    tritune_config config = {sizeof config, real->description, .identity = real->description,
                             .tag = i};
    status = tritune_call_add(configs, &config, error);
  }
  return status;
}

static tritune_status compile_config(void *user, const tritune_config *config,
                                     tritune_call *compiled, tritune_error *error) {
  front_end *backend = user;
  backend->asked++;
  if (backend->failing && !strcmp(config->description, backend->failing))
    return snprintf(error->message, sizeof error->message, "out of luck"), backend->failure;
  void *code = NULL;
  size_t size;
  if (tritune_store_get(rig.settings, config->identity, &code, &size, NULL)) {
    backend->built++;
    tritune_store_put(rig.settings, config->identity, "code", 4, NULL);
  }
  free(code);
  return tritune_call_add(compiled, tritune_call_config(backend->configs, config->tag), error);
}

tritune_call *call_through(front_end *backend, const char *name, const char *key) {
  tritune_call *call = NULL;
  tritune_call_spec spec = {sizeof spec, rig.driver, name, .key = key};
  tritune_backend table = {sizeof table, "front end", false, backend, list_configs, compile_config};
  OK(tritune_call_create(&spec, &call, &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  OK(tritune_call_add_backend(call, &table, &rig.error));
  backend->asked = backend->built = 0;
  return call;
}

static void add_line(char *text, size_t room, const char *line) {
  snprintf(text + strlen(text), room - strlen(text), "%s\n", line);
}

void count_report(void *user, const tritune_report *report, const char *failure) {
  tally *t = user;
  t->reports++;
  t->tuned += !strcmp(report->choice, "tuned");
  t->stored += !strcmp(report->choice, "stored");
  t->shared += !strcmp(report->choice, "shared");
  t->compiled += report->compiled;
  t->timed_launches += report->timed_launches;
  add_line(t->names, sizeof t->names, report->name);
  if (failure) t->failures++, add_line(t->failure, sizeof t->failure, failure);
}

tritune_batch *new_batch(void) {
  tritune_batch *batch = NULL;
  OK(tritune_batch_create(rig.settings, &batch, &rig.error));
  return batch;
}

void add_to_batch(tritune_batch *batch, tritune_call *call, int32_t n, float factor) {
  tritune_buffer buffers[] = {upload_ramp(n, factor, TRITUNE_READ),
                              upload_ramp(n, 0, TRITUNE_WRITE)};
  OK(tritune_batch_add(batch, call, rig.stream, buffers, 2, &rig.error));
}

tritune_status finish_batch(tritune_batch *batch, const char *filter, tally *result) {
  *result = (tally){0};
  tritune_status status = tritune_batch_tune(batch, filter, count_report, result, &rig.error);
  tritune_batch_free(batch);
  return status;
}
