#include "store/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/sealed.h"

tritune_status tt_store_directory(const tritune_settings *settings, tt_path *directory,
                                  tritune_error *error) {
  const char *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  if (*settings->cache_dir)
    *directory = tt_path_format("%s", settings->cache_dir);
  else if (xdg && *xdg == '/')
    *directory = tt_path_format("%s/tritune", xdg);
  else if (home && *home)
    *directory = tt_path_format("%s/.cache/tritune", home);
  else
    return tt_fail(error, TRITUNE_UNAVAILABLE,
                   "none of TRITUNE_CACHE_DIR, XDG_CACHE_HOME and HOME is set");
  return TRITUNE_OK;
}

/* Once for each directory in a row. */
static void warn(const char *directory, const tritune_error *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static tt_hash last;
  tt_hash now = tt_hash_of(directory, strlen(directory));
  pthread_mutex_lock(&lock);
  bool repeated = tt_hash_equal(now, last);
  last = now;
  pthread_mutex_unlock(&lock);
  if (!repeated) tt_log(TRITUNE_WARNING, "results are not being stored: %s", error->message);
}

/* `place` is relative to v1/. */
static bool locate(const tritune_settings *settings, tt_path place, tt_path *path) {
  tt_path directory;
  if (!settings->cache || tt_store_directory(settings, &directory, NULL)) return false;
  *path = tt_path_format("%s/v1/%s", directory.text, place.text);
  return true;
}

static bool read_file(const char *path, const char *kind, tt_bytes *bytes) {
  tritune_status status = tt_sealed_read(path, kind, TT_STORE_FILE_LIMIT, bytes, NULL);
  if (status == TRITUNE_INVALID) unlink(path);
  if (!status) utimensat(AT_FDCWD, path, NULL, 0); /* pruning goes by this */
  return !status;
}

static bool write_file(const tritune_settings *settings, tt_path place, const char *kind,
                       const void *bytes, size_t size) {
  tt_path directory = {""}, path;
  tritune_error error;
  if (!settings->cache) return false;
  if (tt_store_directory(settings, &directory, &error) || !locate(settings, place, &path) ||
      tt_sealed_write(path.text, kind, bytes, size, &error))
    return warn(directory.text, &error), false;
  /* Sizing the store means walking it. Do that about once for each sixteenth of the limit that is
   * written, by a lottery that needs no count shared among processes. */
  uint64_t period = settings->cache_limit / 16 + 1;
  if (settings->cache_limit && tt_hash_of(place.text, strlen(place.text)).low % period < size)
    tritune_store_prune(settings, 0, NULL, NULL);
  return true;
}

static tt_path shelf_place(const char *shelf, tt_hash key) {
  tt_label name = tt_hash_hex(key);
  return tt_path_format("%s/%.2s/%s", shelf, name.text, name.text);
}

bool tt_store_get(const tritune_settings *settings, const char *shelf, tt_hash key,
                  tt_bytes *bytes) {
  tt_path path;
  return locate(settings, shelf_place(shelf, key), &path) && read_file(path.text, shelf, bytes);
}

void tt_store_put(const tritune_settings *settings, const char *shelf, tt_hash key,
                  const void *bytes, size_t size) {
  write_file(settings, shelf_place(shelf, key), shelf, bytes, size);
}

static tt_path record_place(tt_address address, const char *file) {
  return tt_path_format("verdicts/%s/%s/%s", tt_hash_hex(address.name).text,
                        tt_hash_hex(address.problem).text, file);
}

/* Returns how many entries it has left to visit. */
static size_t visit_directory(const char *path, int depth, size_t left, tt_record_visitor visit,
                              void *user) {
  DIR *directory = opendir(path);
  for (struct dirent *entry; left && directory && (entry = readdir(directory));) {
    if (strlen(entry->d_name) != 32) continue;
    tt_path inner = tt_path_format("%s/%s", path, entry->d_name);
    tt_bytes json;
    if (depth) {
      left = visit_directory(inner.text, depth - 1, left, visit, user);
    } else if (read_file(inner.text, "verdicts", &json)) {
      visit(user, tt_hash_of(json.data, json.size), json.data);
      free(json.data);
      left--;
    }
  }
  if (directory) closedir(directory);
  return left;
}

void tt_store_visit(const tritune_settings *settings, tt_address address, tt_record_visitor visit,
                    void *user) {
  tt_path path;
  if (locate(settings, record_place(address, ""), &path))
    visit_directory(path.text, 0, SIZE_MAX, visit, user);
}

void tt_store_visit_neighbours(const tritune_settings *settings, tt_address address,
                               tt_record_visitor visit, void *user) {
  tt_path path;
  if (locate(settings, tt_path_format("verdicts/%s", tt_hash_hex(address.name).text), &path))
    visit_directory(path.text, 1, 1024, visit, user);
}

bool tt_store_add(const tritune_settings *settings, tt_address address, const char *json) {
  size_t size = strlen(json);
  tt_path place = record_place(address, tt_hash_hex(tt_hash_of(json, size)).text);
  return write_file(settings, place, "verdicts", json, size);
}

void tt_store_remove(const tritune_settings *settings, tt_address address, tt_hash id) {
  tt_path path;
  if (locate(settings, record_place(address, tt_hash_hex(id).text), &path)) unlink(path.text);
}

static tt_hash front_end_key(const char *key) {
  tt_hash hash = {0};
  tt_hash_add_string(&hash, "front end");
  tt_hash_add_string(&hash, key);
  return hash;
}

tritune_status tritune_store_get(const tritune_settings *given, const char *key, void **data,
                                 size_t *size, tritune_error *error) {
  tritune_settings *settings;
  tt_bytes bytes;
  if (!key) return tt_invalid(error, "the key is NULL");
  TT_TRY(tt_settings_copy(given, &settings, error));
  bool found = tt_store_get(settings, "images", front_end_key(key), &bytes);
  tritune_settings_free(settings);
  if (!found) return tt_fail(error, TRITUNE_NOT_FOUND, "nothing is stored under that key");
  *data = bytes.data;
  *size = bytes.size;
  return TRITUNE_OK;
}

tritune_status tritune_store_put(const tritune_settings *given, const char *key, const void *data,
                                 size_t size, tritune_error *error) {
  tritune_settings *settings;
  if (!key || (size && !data)) return tt_invalid(error, "the key or the bytes are NULL");
  if (size > TT_STORE_FILE_LIMIT / 2)
    return tt_invalid(error, "%s is past the limit of %s", tt_label_bytes(size).text,
                      tt_label_bytes(TT_STORE_FILE_LIMIT / 2).text);
  TT_TRY(tt_settings_copy(given, &settings, error));
  tt_store_put(settings, "images", front_end_key(key), data, size);
  tritune_settings_free(settings);
  return TRITUNE_OK;
}
