#include "store/sealed.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"

static void add_header(tt_text *text, const char *path, const char *kind, const void *body,
                       size_t size) {
  tt_hash sum = {0};
  if (strcmp(kind, "capture") != 0) tt_hash_add_string(&sum, basename(path));
  tt_hash_add(&sum, body, size);
  tt_text_add(text, "tritune %s %d %s\n", kind, TT_SEALED_VERSION, tt_hash_hex(sum).text);
}

static bool starts_later(const char *text) {
  const char *space = strncmp(text, "tritune ", 8) ? NULL : strchr(text + 8, ' ');
  return space && strtol(space, NULL, 10) > TT_SEALED_VERSION;
}

bool tt_sealed_is_later(const char *path) {
  char start[64] = "";
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return false;
  bool later = read(file, start, sizeof start - 1) > 0 && starts_later(start);
  close(file);
  return later;
}

tritune_status tt_sealed_read(const char *path, const char *kind, size_t limit, tt_bytes *body,
                              tritune_error *error) {
  tt_bytes file;
  TT_TRY(tt_file_read(path, limit, &file, error));
  const char *newline = memchr(file.data, '\n', file.size);
  size_t skip = newline ? (size_t)(newline + 1 - file.data) : 0, size = file.size - skip;
  tt_text header = {0};
  add_header(&header, path, kind, file.data + skip, size);
  tritune_status status = TRITUNE_OK;
  if (header.failed)
    status = tt_no_memory(error);
  else if (starts_later(file.data))
    status = tt_fail(error, TRITUNE_UNAVAILABLE, "%s is in a later tritune's format", path);
  else if (header.length != skip || memcmp(header.data, file.data, skip) != 0)
    status = tt_invalid(error, "%s is truncated or altered", path);
  tt_text_free(&header);
  if (status) return free(file.data), status;
  memmove(file.data, file.data + skip, size + 1);
  *body = (tt_bytes){file.data, size};
  return TRITUNE_OK;
}

tritune_status tt_sealed_write(const char *path, const char *kind, const void *body, size_t size,
                               tritune_error *error) {
  if (tt_sealed_is_later(path)) return TRITUNE_OK;
  tt_text text = {0};
  add_header(&text, path, kind, body, size);
  tt_text_add_bytes(&text, body, size);
  tritune_status status =
      text.failed ? tt_no_memory(error) : tt_file_write(path, text.data, text.length, error);
  tt_text_free(&text);
  return status;
}
