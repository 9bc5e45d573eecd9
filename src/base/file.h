/* Files that are read whole and written whole. */
#ifndef TT_BASE_FILE_H
#define TT_BASE_FILE_H

#include "base/error.h"

/* From malloc(), and followed by a zero byte. */
typedef struct tt_bytes {
  char *data;
  size_t size;
} tt_bytes;

typedef struct tt_path {
  char text[4096];
} tt_path;

/* A path that is too long comes out as one that no system call accepts. */
tt_path tt_path_format(const char *format, ...) TT_PRINTF(1);

/* Reads a regular file of at most `limit` bytes. A missing one is TRITUNE_NOT_FOUND. */
tritune_status tt_file_read(const char *path, size_t limit, tt_bytes *bytes, tritune_error *error);
tritune_status tt_file_read_open(int file, const char *name, size_t limit, tt_bytes *bytes,
                                 tritune_error *error);
bool tt_file_write_all(int file, const void *bytes, size_t size);
/* Makes the missing directories and renames the file into place, so readers see all or nothing.
 * A writer that is killed leaves PATH.HEX.tmp behind. */
tritune_status tt_file_write(const char *path, const void *bytes, size_t size,
                             tritune_error *error);
/* It begins a new line, even if a full disk or a kill has left half of one. */
tritune_status tt_file_append_line(const char *path, const char *line, tritune_error *error);
/* A program that has closed its standard streams may still print to them. So before the library
 * opens a file, each closed one gets a descriptor on which reads and writes fail as they did. */
void tt_file_hold_standard(void);
/* A file with no name that holds the bytes. */
tritune_status tt_file_in_memory(const void *bytes, size_t size, int *file, tritune_error *error);

#endif
