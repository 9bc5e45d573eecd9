#include "store/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fork.h"
#include "store/sealed.h"

static pthread_mutex_t warning_lock = PTHREAD_MUTEX_INITIALIZER;
TT_FORKS_WAIT_FOR(warning_lock)

/* Once for each directory in a row. */
static void warn(const char *directory, const tritune_error *error) {
  static tt_hash last;
  tt_hash now = tt_hash_of(directory, strlen(directory));
  pthread_mutex_lock(&warning_lock);
  bool repeated = tt_hash_equal(now, last);
  last = now;
  pthread_mutex_unlock(&warning_lock);
  if (!repeated) tt_log(TRITUNE_WARNING, "results are not being stored: %s", error->message);
}

/* A path below v1/. It is short, unlike a whole path, so that small stacks have room for it. */
typedef struct place {
  char text[128];
} place;

static bool locate(const tritune_settings *settings, place where, tt_path *path) {
  if (!settings->cache || tt_store_directory(settings, path, NULL)) return false;
  size_t length = strlen(path->text), room = sizeof path->text - length;
  return (size_t)snprintf(path->text + length, room, "/v1/%s", where.text) < room;
}

static tritune_status read_file(const char *path, const char *kind, tt_bytes *bytes) {
  tritune_status status = tt_sealed_read(path, kind, TT_STORE_FILE_LIMIT, bytes, NULL);
  if (status == TRITUNE_INVALID && !tt_sealed_is_later(path)) unlink(path);
  return status;
}

/* Pruning goes by this. */
static void mark_used(const char *path) {
  utimensat(AT_FDCWD, path, NULL, 0);
}

static bool write_file(const tritune_settings *settings, place where, const char *kind,
                       const void *bytes, size_t size) {
  tt_path path;
  tritune_error *error = settings->cache ? tt_error_new() : NULL;
  if (!error) return false;
  tt_error_set(error, "the store's path is too long");
  bool failed = tt_store_directory(settings, &path, error) || !locate(settings, where, &path) ||
                tt_sealed_write(path.text, kind, bytes, size, error);
  /* A read-only store on a new machine lacks its compiler's version, and that is no loss. */
  if (failed && strcmp(kind, "tools") != 0) warn(settings->cache_dir, error);
  free(error);
  if (failed) return false;
  /* Sizing the store means walking it. Do that about once for each sixteenth of the limit that is
   * written, by a lottery that needs no count shared among processes. */
  uint64_t period = settings->cache_limit / 16 + 1;
  if (settings->cache_limit && tt_hash_of(where.text, strlen(where.text)).low % period < size)
    tritune_store_prune(settings, 0, NULL, NULL);
  return true;
}

static place shelf_place(const char *shelf, tt_hash key) {
  place made;
  tt_label name = tt_hash_hex(key);
  snprintf(made.text, sizeof made.text, "%.16s/%.2s/%s", shelf, name.text, name.text);
  return made;
}

bool tt_store_get(const tritune_settings *settings, const char *shelf, tt_hash key,
                  tt_bytes *bytes) {
  tt_path path;
  if (!locate(settings, shelf_place(shelf, key), &path) || read_file(path.text, shelf, bytes))
    return false;
  return mark_used(path.text), true;
}

void tt_store_put(const tritune_settings *settings, const char *shelf, tt_hash key,
                  const void *bytes, size_t size) {
  write_file(settings, shelf_place(shelf, key), shelf, bytes, size);
}

static place record_place(tt_address address, const char *file) {
  place made;
  snprintf(made.text, sizeof made.text, "verdicts/%.32s/%.32s/%.32s",
           tt_hash_hex(address.name).text, tt_hash_hex(address.problem).text, file);
  return made;
}

typedef struct walk {
  tt_record_visitor visit;
  void *user;
  size_t left;   /* records that it may still visit */
  bool vanished; /* one was listed, and removed before it was read */
} walk;

static void visit_directory(const char *path, int depth, walk *w) {
  DIR *directory = opendir(path);
  for (struct dirent *entry; w->left && directory && (entry = readdir(directory));) {
    if (strlen(entry->d_name) != 32 || strspn(entry->d_name, "0123456789abcdef") != 32) continue;
    tt_path inner = tt_path_format("%s/%s", path, entry->d_name);
    if (depth) {
      visit_directory(inner.text, depth - 1, w);
      continue;
    }
    tt_bytes json;
    tritune_status status = read_file(inner.text, "verdicts", &json);
    w->vanished |= status == TRITUNE_NOT_FOUND;
    if (status) continue;
    w->visit(w->user, tt_hash_of(json.data, json.size), json.data);
    free(json.data);
    w->left--;
  }
  if (directory) closedir(directory);
}

/* A record vanishes when its successor has been written, which a second look finds. */
void tt_store_visit(const tritune_settings *settings, tt_address address, tt_record_visitor visit,
                    void *user) {
  tt_path path;
  if (!locate(settings, record_place(address, ""), &path)) return;
  for (int look = 0; look < 3; look++) {
    walk w = {visit, user, SIZE_MAX};
    visit_directory(path.text, 0, &w);
    if (!w.vanished) return;
  }
}

void tt_store_visit_neighbours(const tritune_settings *settings, tt_address address,
                               tt_record_visitor visit, void *user) {
  tt_path path;
  place name;
  snprintf(name.text, sizeof name.text, "verdicts/%s", tt_hash_hex(address.name).text);
  if (locate(settings, name, &path)) visit_directory(path.text, 1, &(walk){visit, user, 1024});
}

void tt_store_mark_used(const tritune_settings *settings, tt_address address, tt_hash id) {
  tt_path path;
  if (locate(settings, record_place(address, tt_hash_hex(id).text), &path)) mark_used(path.text);
}

bool tt_store_add(const tritune_settings *settings, tt_address address, const char *json) {
  size_t size = strlen(json);
  place where = record_place(address, tt_hash_hex(tt_hash_of(json, size)).text);
  return write_file(settings, where, "verdicts", json, size);
}

void tt_store_remove(const tritune_settings *settings, tt_address address, tt_hash id) {
  tt_path path;
  if (locate(settings, record_place(address, tt_hash_hex(id).text), &path)) unlink(path.text);
}
