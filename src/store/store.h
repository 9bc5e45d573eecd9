/* Images and verdicts on disk. Reading and writing never fail: a bad file is a miss, and a store
 * that cannot be written costs one warning.
 *
 *   v1/images/XX/HASH                  compiled code
 *   v1/costs/XX/HASH                   the processor time that a compile took
 *   v1/tools/XX/HASH                   a compiler's version, by its file's identity
 *   v1/verdicts/NAME/PROBLEM/HASH      one tuning's record, named by its content
 *
 * Records are never changed in place, so writers need no lock and merging is a union. */
#ifndef TT_STORE_STORE_H
#define TT_STORE_STORE_H

#include "base/file.h"
#include "base/hash.h"
#include "base/settings.h"

#define TT_STORE_FILE_LIMIT ((size_t)512 << 20)

/* The directory that holds v1/, whether or not the store is on. */
tritune_status tt_store_directory(const tritune_settings *settings, tt_path *directory,
                                  tritune_error *error);

/* `shelf` is "images", "costs" or "tools". */
bool tt_store_get(const tritune_settings *settings, const char *shelf, tt_hash key,
                  tt_bytes *bytes);
void tt_store_put(const tritune_settings *settings, const char *shelf, tt_hash key,
                  const void *bytes, size_t size);
/* The same, with up to 64 MiB in memory behind a store that is off or unwritable. */
bool tt_store_recall(const tritune_settings *settings, const char *shelf, tt_hash key,
                     tt_bytes *code);
void tt_store_keep(const tritune_settings *settings, const char *shelf, tt_hash key,
                   const void *data, size_t size);

/* Problems of one name are neighbours, so that a miss can be explained from them alone. */
typedef struct tt_address {
  tt_hash name, problem;
} tt_address;

/* A record may be visited more than once. */
typedef void (*tt_record_visitor)(void *user, tt_hash id, const char *json);
void tt_store_visit(const tritune_settings *settings, tt_address address, tt_record_visitor visit,
                    void *user);
/* Visits a bounded number of the records under the address's name. */
void tt_store_visit_neighbours(const tritune_settings *settings, tt_address address,
                               tt_record_visitor visit, void *user);
/* Visiting is not use: only this keeps a record from being pruned. */
void tt_store_mark_used(const tritune_settings *settings, tt_address address, tt_hash id);
/* Returns whether it was written. Its id is the hash of the text. */
bool tt_store_add(const tritune_settings *settings, tt_address address, const char *json);
void tt_store_remove(const tritune_settings *settings, tt_address address, tt_hash id);

/* What one thread has done with tritune_store_get and tritune_store_put. */
typedef struct tt_traffic {
  bool found, put;
  tt_text *entries; /* optional: gains each entry's key, size and bytes */
} tt_traffic;

/* Records this thread's traffic, or stops if it is NULL. Returns what was recording before. */
tt_traffic *tt_store_watch(tt_traffic *traffic);
/* Puts those of the entries that the store lacks. */
void tt_store_replay(const tritune_settings *settings, const char *entries, size_t size);

#endif
