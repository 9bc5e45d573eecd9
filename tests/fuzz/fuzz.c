#include "fuzz.h"

#include <ftw.h>
#include <glob.h>
#include <sys/stat.h>

tritune_error failure;
tritune_settings *settings;
static const char *corpus;
static tt_path scratch;
static tt_pool files;

void check_failed(const char *what, const char *file, int line) {
  dprintf(2, "%s:%d: failed: %s\nthe last error: %s\n", file, line, what, failure.message);
  abort();
}

bool succeeded(tritune_status status) {
  if (!status) return true;
  char *scrubbed = strdup(failure.message);
  tt_text_scrub(scrubbed);
  CHECK(*scrubbed && !strcmp(scrubbed, failure.message));
  free(scrubbed);
  return false;
}

void set(const char *name, const char *value) {
  OK(tritune_settings_set(settings, name, value, &failure));
}

bool seed_of(const input *parts, size_t count) {
  tt_text seed = {0};
  for (size_t i = 0; i < count; i++) tt_text_add_bytes(&seed, parts[i].data, parts[i].size);
  dry_rewind();
  bool accepted = fuzz_one((input){seed.data, seed.length});
  tt_label name = tt_hash_hex(tt_hash_of(seed.data, seed.length));
  if (corpus)
    OK(tt_file_write(tt_path_format("%s/%s", corpus, name.text).text, seed.data, seed.length,
                     &failure));
  tt_text_free(&seed);
  return accepted;
}

input read_file(const char *path) {
  tt_bytes content;
  OK(tt_file_read(path, TT_MAX_MESSAGE, &content, &failure));
  input kept = {tt_pool_copy(&files, content.data, content.size), content.size};
  free(content.data);
  return kept;
}

void each_file(const char *pattern, void (*visit)(input content)) {
  glob_t found;
  CHECK(!glob(pattern, 0, NULL, &found));
  for (size_t i = 0; i < found.gl_pathc; i++) visit(read_file(found.gl_pathv[i]));
  globfree(&found);
}

tt_path scratch_path(const char *name) {
  return tt_path_format("%s/%s", scratch.text, name);
}

input take(input *in, size_t size) {
  input front = {in->data, TT_MIN(size, in->size)};
  *in = (input){in->data + front.size, in->size - front.size};
  return front;
}

uint64_t take_number(input *in, size_t width) {
  uint64_t number = 0;
  input front = take(in, width);
  memcpy(&number, front.data, front.size);
  return number;
}

input take_until(input *in, char mark) {
  const char *end = memchr(in->data, mark, in->size);
  input front = take(in, end ? (size_t)(end - in->data) : in->size);
  take(in, 1);
  return front;
}

char *string_of(input in) {
  return memcpy(calloc(in.size + 1, 1), in.data, in.size);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  return remove(path);
}

void remove_tree(const char *path) {
  nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_scratch(void) {
  remove_tree(scratch.text);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  struct stat last;
  if (!stat((*argv)[*argc - 1], &last) && S_ISDIR(last.st_mode)) corpus = (*argv)[*argc - 1];
  const char *temporary = getenv("TMPDIR");
  scratch = tt_path_format("%s/tritune-fuzz-XXXXXX", temporary ? temporary : "/tmp");
  CHECK(mkdtemp(scratch.text));
  atexit(remove_scratch);
  OK(tritune_settings_create(&settings, &failure));
  set("cache", "off");
  set("cache_dir", scratch_path("store").text);
  set("cc", "/bin/sh"); /* any program will do, since none is started */
  set("ptxas", "/bin/sh");
  set("worker", "/bin/sh");
  set("isolate", "off");
  set("compile_threads", "1");
  dry_start();
  fuzz_start();
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  *failure.message = 0;
  dry_rewind();
  fuzz_one((input){(const char *)data, size});
  return 0;
}
