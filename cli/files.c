#include "files.h"

#include "console.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { INPUT_LIMIT_MIB = 256 };

int input_open(const char *path, FILE **file) {
  *file = strcmp(path, "-") ? fopen(path, "rbe") : fdopen(dup(STDIN_FILENO), "rb");
  return *file ? 0 : fail("cannot read %s: %s", path, strerror(errno));
}

int64_t input_remaining(FILE *file) {
  struct stat about;
  if (fstat(fileno(file), &about) || !S_ISREG(about.st_mode)) return -1;
  return about.st_size - ftello(file);
}

int input_read(const char *path, char **bytes, size_t *size) {
  const size_t limit = (size_t)INPUT_LIMIT_MIB << 20;
  FILE *file;
  if (input_open(path, &file)) return FAILED;
  int64_t known = input_remaining(file);
  size_t room = known < 0 ? limit : (size_t)known, used = room;
  char *data = NULL;
  if (room <= limit) {
    data = must(malloc(room + 2)); /* pages that are never touched cost nothing */
    used = fread(data, 1, room + 1, file);
  }
  int status = 0;
  if (ferror(file))
    status = fail("cannot read %s: %s", path, strerror(errno));
  else if (!data || used > limit)
    status = fail("%s is larger than the limit of %d MiB", path, INPUT_LIMIT_MIB);
  fclose(file);
  if (status) {
    free(data);
    return status;
  }
  data[used] = 0;
  *bytes = data;
  *size = used;
  return 0;
}

int input_call(const char *path, const tritune_settings *settings, tritune_call **call) {
  char *bytes;
  size_t size;
  if (input_read(path, &bytes, &size)) return FAILED;
  tritune_error error;
  bool failed = tritune_call_load(bytes, size, call, &error) ||
                tritune_call_configure(*call, settings, &error);
  free(bytes);
  return failed ? fail("%s: %s", path, error.message) : 0;
}

struct Output {
  Output *next;
  const char *path;
  char *target;            /* where links lead; NULL for a pipe or device */
  char *_Atomic temporary; /* beside the target, while it exists */
  mode_t mode;
  FILE *stream;
};

static Output *_Atomic outputs;
static bool stdout_claimed;

static int cannot_write(const Output *output) {
  return fail("cannot write %s: %s", output->path, strerror(errno));
}

/* Renaming over a link would replace it, so follow links, even to a file that is not there yet.
 * Returns NULL with errno set. */
static char *resolve(const char *path, int links_left) {
  char *copy = must(strdup(path)), folder[PATH_MAX], link[PATH_MAX];
  bool found = realpath(dirname(copy), folder);
  free(copy);
  if (!found) return NULL;
  const char *slash = strrchr(path, '/');
  char *target = format_text("%s/%s", folder, slash ? slash + 1 : path);
  ssize_t length = readlink(target, link, sizeof link);
  if (length <= 0 || !links_left) return target;
  free(target);
  char *next = format_text("%s/%.*s", *link == '/' ? "" : folder, (int)length, link);
  target = resolve(next, links_left - 1);
  free(next);
  return target;
}

static int create_temporary(Output *output) {
  int folder = (int)(strrchr(output->target, '/') - output->target);
  char *name = format_text("%.*s/.tritune-XXXXXX", folder, output->target);
  int file = mkstemp(name);
  if (file < 0) {
    free(name);
    return cannot_write(output);
  }
  output->temporary = name;
  fchmod(file, output->mode); /* some file systems have no modes */
  output->stream = must(fdopen(file, "wb"));
  return 0;
}

static void discard(Output *output) {
  if (output->stream && output->stream != stdout) fclose(output->stream);
  output->stream = NULL;
  char *name = output->temporary;
  if (name) unlink(name);
  output->temporary = NULL;
  free(name);
}

static bool is_stdout(const struct stat *file) {
  struct stat out;
  return !fstat(STDOUT_FILENO, &out) && out.st_dev == file->st_dev && out.st_ino == file->st_ino;
}

static int claim_stdout(Output *output) {
  if (stdout_claimed) return misuse("two outputs go to the standard output");
  stdout_claimed = true;
  output->stream = stdout;
  return 0;
}

int output_claim(const char *path, Output **claimed) {
  Output *output = *claimed = must(calloc(1, sizeof *output));
  output->path = path;
  output->next = outputs;
  outputs = output;
  if (!strcmp(path, "-")) return claim_stdout(output);
  if (!*path) return misuse("an output's path is empty");

  struct stat about;
  bool exists = !stat(path, &about);
  if (exists && is_stdout(&about) && strcmp(path, "/dev/null") != 0) return claim_stdout(output);
  if (exists && !S_ISREG(about.st_mode))
    return (output->stream = fopen(path, "wbe")) ? 0 : cannot_write(output);
  if (exists ? access(path, W_OK) : errno != ENOENT || path[strlen(path) - 1] == '/')
    return cannot_write(output);
  if (!(output->target = resolve(path, 40))) return cannot_write(output);
  for (const Output *other = output->next; other; other = other->next)
    if (other->target && !strcmp(other->target, output->target))
      return misuse("two outputs go to %s", path);

  mode_t mask = umask(0);
  umask(mask);
  output->mode = exists ? about.st_mode & 0777 : 0666 & ~mask;
  /* Only a trial, so that a program that is killed while it tunes leaves nothing behind. */
  int status = create_temporary(output);
  discard(output);
  return status;
}

int output_stream(Output *output, FILE **stream) {
  if (!output->stream && create_temporary(output)) return FAILED;
  *stream = output->stream;
  return 0;
}

int output_write(Output *output, const void *bytes, size_t size) {
  FILE *stream;
  if (output_stream(output, &stream)) return FAILED;
  if (isatty(fileno(stream)))
    return fail("%s is a terminal, and this output is binary: name a file", output->path);
  return fwrite(bytes, 1, size, stream) == size ? 0 : cannot_write(output);
}

int output_call(Output *output, const tritune_call *call) {
  void *bytes;
  size_t size;
  tritune_error error;
  if (tritune_call_save(call, TRITUNE_FORMAT_CALL, &bytes, &size, &error))
    return fail("%s", error.message);
  int status = output_write(output, bytes, size);
  free(bytes);
  return status;
}

FILE *report_stream(void) {
  return stdout_claimed ? stderr : stdout;
}

int outputs_commit(int status) {
  for (Output *output = outputs; output && !status; output = output->next) {
    FILE *stream = output->stream;
    if (stream && (fflush(stream) || ferror(stream) || (output->target && fsync(fileno(stream)))))
      status = cannot_write(output);
  }
  while (outputs) {
    Output *output = outputs;
    if (!status && output->temporary && rename(output->temporary, output->target))
      status = cannot_write(output);
    discard(output);
    outputs = output->next;
    free(output->target);
    free(output);
  }
  return status;
}

void outputs_abandon(void) {
  for (const Output *output = outputs; output; output = output->next) {
    const char *name = output->temporary;
    if (name) unlink(name);
  }
}
