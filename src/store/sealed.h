/* Files that carry their format version and a checksum in a first line of text:
 *   tritune KIND VERSION CHECKSUM
 * In the store the checksum covers the file's name too, so a file under another's name is refused.
 * A capture may be renamed. */
#ifndef TT_STORE_SEALED_H
#define TT_STORE_SEALED_H

#include "base/file.h"

enum { TT_SEALED_VERSION = 1 };

/* TRITUNE_INVALID for a damaged file, TRITUNE_UNAVAILABLE for one of a later version. */
tritune_status tt_sealed_read(const char *path, const char *kind, size_t limit, tt_bytes *body,
                              tritune_error *error);
/* Leaves a file of a later version as it is. */
tritune_status tt_sealed_write(const char *path, const char *kind, const void *body, size_t size,
                               tritune_error *error);
bool tt_sealed_is_later(const char *path);

#endif
