#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

tt_path tt_path_format(const char *format, ...) {
  tt_path path;
  va_list list;
  va_start(list, format);
  size_t length = (size_t)vsnprintf(path.text, sizeof path.text, format, list);
  va_end(list);
  if (length >= sizeof path.text) memset(path.text + 64, '_', sizeof path.text - 65);
  return path;
}

tritune_status tt_file_read_open(int file, const char *name, size_t limit, tt_bytes *bytes,
                                 tritune_error *error) {
  struct stat status;
  if (fstat(file, &status)) return tt_fail_errno(error, "cannot read %s", name);
  if (!S_ISREG(status.st_mode)) return tt_invalid(error, "%s is not a regular file", name);
  size_t size = (size_t)status.st_size, done = 0;
  if (size > limit)
    return tt_invalid(error, "%s is larger than the limit of %s", name, tt_label_bytes(limit).text);
  char *data = malloc(size + 1);
  if (!data) return tt_no_memory(error);
  while (done < size) {
    ssize_t got = TEMP_FAILURE_RETRY(pread(file, data + done, size - done, (off_t)done));
    if (got == 0) break;
    if (got < 0) {
      tt_error_set_errno(error, "cannot read %s", name);
      free(data);
      return TRITUNE_SYSTEM;
    }
    done += (size_t)got;
  }
  data[done] = 0;
  *bytes = (tt_bytes){data, done};
  return TRITUNE_OK;
}

tritune_status tt_file_read(const char *path, size_t limit, tt_bytes *bytes, tritune_error *error) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) {
    bool missing = errno == ENOENT;
    tt_error_set_errno(error, "cannot open %s", path);
    return missing ? TRITUNE_NOT_FOUND : TRITUNE_SYSTEM;
  }
  tritune_status status = tt_file_read_open(file, path, limit, bytes, error);
  close(file);
  return status;
}

bool tt_file_write_all(int file, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t put = TEMP_FAILURE_RETRY(write(file, (const char *)bytes + done, size - done));
    if (put < 0) return false;
    done += (size_t)put;
  }
  return true;
}

void tt_file_hold_standard(void) {
  for (int number = 0; number <= STDERR_FILENO; number++) {
    int file = fcntl(number, F_GETFD) < 0 ? open("/", O_PATH | O_CLOEXEC) : -1;
    if (file > STDERR_FILENO) close(file); /* another thread was first */
  }
}

/* Tries more than once, since pruning removes directories that it finds empty. */
static int create(const char *path, int flags) {
  tt_file_hold_standard();
  for (int attempt = 0;; attempt++) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
    if (file >= 0 || errno != ENOENT || attempt == 3) return file;
    tt_path parent = tt_path_format("%s", path);
    for (char *slash = parent.text; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
      *slash = 0;
      if (mkdir(parent.text, 0777) && errno != EEXIST && errno != ENOENT) return -1;
    }
  }
}

static tritune_status write_to(const char *path, int flags, const char *name, const void *bytes,
                               size_t size, tritune_error *error) {
  int file = create(path, flags);
  if (file < 0) return tt_fail_errno(error, "cannot write %s", name);
  bool written = tt_file_write_all(file, bytes, size);
  return close(file) || !written ? tt_fail_errno(error, "cannot write %s", name) : TRITUNE_OK;
}

tritune_status tt_file_write(const char *path, const void *bytes, size_t size,
                             tritune_error *error) {
  uint64_t unique; /* process ids repeat across the hosts and containers that share a directory */
  if (getrandom(&unique, sizeof unique, 0) < 0) return tt_fail_errno(error, "getrandom");
  tt_path draft = tt_path_format("%s.%016" PRIx64 ".tmp", path, unique);
  tritune_status status = write_to(draft.text, O_EXCL, path, bytes, size, error);
  if (!status && rename(draft.text, path)) status = tt_fail_errno(error, "cannot write %s", path);
  if (status) unlink(draft.text);
  return status;
}

static bool ends_within_a_line(const char *path) {
  struct stat status;
  char last = '\n';
  if (stat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size) return false;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  bool has_read = file >= 0 && pread(file, &last, 1, status.st_size - 1) == 1;
  if (file >= 0) close(file);
  return has_read && last != '\n';
}

tritune_status tt_file_append_line(const char *path, const char *line, tritune_error *error) {
  tt_text text = {0};
  tt_text_add(&text, "%s%s\n", ends_within_a_line(path) ? "\n" : "", line);
  tritune_status status = text.failed
                              ? tt_no_memory(error)
                              : write_to(path, O_APPEND, path, text.data, text.length, error);
  tt_text_free(&text);
  return status;
}

tritune_status tt_file_in_memory(const void *bytes, size_t size, int *file, tritune_error *error) {
  tt_file_hold_standard();
  int made = memfd_create("tritune", MFD_CLOEXEC);
  if (made < 0 || !tt_file_write_all(made, bytes, size)) {
    tt_error_set_errno(error, "cannot make a file in memory");
    if (made >= 0) close(made);
    return TRITUNE_SYSTEM;
  }
  *file = made;
  return TRITUNE_OK;
}
