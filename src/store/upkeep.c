/* Listing, pruning, clearing and merging: everything that walks a whole store. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "store/sealed.h"
#include "store/store.h"

/* Each shelf, with the lengths of the hexadecimal names on the way down to its files. Nothing else
 * in the directory is the store's, and links within a shelf are not followed. */
static const struct shelf {
  const char *name;
  size_t lengths[4];
} shelves[] = {
    {"verdicts", {32, 32, 32}}, {"images", {2, 32}}, {"costs", {2, 32}}, {"tools", {2, 32}}};

typedef struct item {
  const struct shelf *shelf;
  const char *path, *place; /* `place` is the part after the store's directory */
  uint64_t size;
  double used;
  bool is_draft;
} item;

typedef struct survey {
  tritune_settings *settings;
  tt_path directory;
  tt_pool pool;
  item *items;
  size_t count;
} survey;

static size_t hex_length(const char *name) {
  return strspn(name, "0123456789abcdef");
}

static bool is_draft_suffix(const char *rest) {
  return *rest == '.' && hex_length(rest + 1) == 16 && !strcmp(rest + 17, ".tmp");
}

static tritune_status gather(survey *s, const struct shelf *shelf, size_t depth, size_t root,
                             const char *path, tritune_error *error) {
  DIR *directory = opendir(path);
  if (!directory)
    return errno == ENOENT ? TRITUNE_OK : tt_fail_errno(error, "cannot read %s", path);
  tritune_status status = TRITUNE_OK;
  for (struct dirent *entry; !status && (entry = readdir(directory));) {
    size_t length = shelf->lengths[depth];
    const char *rest = entry->d_name + hex_length(entry->d_name);
    tt_path inner = tt_path_format("%s/%s", path, entry->d_name);
    struct stat found;
    if (rest != entry->d_name + length || lstat(inner.text, &found)) continue;
    if (shelf->lengths[depth + 1]) {
      if (S_ISDIR(found.st_mode) && !*rest)
        status = gather(s, shelf, depth + 1, root, inner.text, error);
    } else if (S_ISREG(found.st_mode) && (!*rest || is_draft_suffix(rest))) {
      const char *kept = tt_pool_string(&s->pool, inner.text);
      s->items = tt_pool_grow(&s->pool, s->items, s->count, sizeof(item));
      if (!kept || !s->items) {
        status = tt_no_memory(error);
        break;
      }
      double used = (double)found.st_mtim.tv_sec + (double)found.st_mtim.tv_nsec * 1e-9;
      s->items[s->count++] = (item){shelf, kept, kept + root, (uint64_t)found.st_size, used, *rest};
    }
  }
  closedir(directory);
  return status;
}

static int by_use(const void *a, const void *b) {
  const item *x = a, *y = b;
  return x->used != y->used ? (x->used > y->used) - (x->used < y->used) : strcmp(x->path, y->path);
}

/* Finds the files in `other`, or in the settings' store, least recently used first. */
static tritune_status begin(survey *s, const tritune_settings *settings, const char *other,
                            tritune_error *error) {
  TT_TRY(tt_settings_copy(settings, &s->settings, error));
  TT_TRY(tt_store_directory(s->settings, &s->directory, error));
  const char *root = other ? other : s->directory.text;
  for (size_t i = 0; i < TT_COUNT(shelves); i++) {
    tt_path path = tt_path_format("%s/v1/%s", root, shelves[i].name);
    TT_TRY(gather(s, &shelves[i], 0, strlen(root), path.text, error));
  }
  if (s->count) qsort(s->items, s->count, sizeof(item), by_use);
  return TRITUNE_OK;
}

static tritune_status end(survey *s, tritune_status status, tritune_store_totals totals,
                          tritune_store_totals *to) {
  if (to) *to = totals;
  tritune_settings_free(s->settings);
  tt_pool_free(&s->pool);
  return status;
}

static void tally(tritune_store_totals *totals, const item *one) {
  totals->records += !one->is_draft && one->shelf == &shelves[0];
  totals->images += !one->is_draft && one->shelf == &shelves[1];
  totals->bytes += one->size;
}

/* Returns whether the record is sound. */
static bool show(const item *one, tritune_record_fn visit, void *user) {
  tt_bytes body;
  if (tt_sealed_read(one->path, "verdicts", TT_STORE_FILE_LIMIT, &body, NULL)) return false;
  json_object *record = tt_json_parse(body.data);
  bool failed = !json_object_is_type(record, json_type_object);
  if (!failed) tt_json_put(record, "id", json_object_new_string(basename(one->path)), &failed);
  const char *line = failed ? NULL : tt_json_line(record);
  if (line && visit) visit(user, line);
  json_object_put(record);
  free(body.data);
  return line;
}

tritune_status tritune_store_list(const tritune_settings *settings, tritune_record_fn visit,
                                  void *user, tritune_store_totals *totals, tritune_error *error) {
  survey s = {0};
  tritune_store_totals sum = {0};
  tritune_status status = begin(&s, settings, NULL, error);
  for (size_t i = 0; !status && i < s.count; i++) {
    const item *one = &s.items[i];
    if (one->shelf != &shelves[0] || one->is_draft || show(one, visit, user)) tally(&sum, one);
  }
  return end(&s, status, sum, totals);
}

static tritune_status discard(const item *one, tritune_store_totals *removed,
                              tritune_error *error) {
  if (tt_sealed_is_later(one->path)) return TRITUNE_OK;
  if (unlink(one->path))
    return errno == ENOENT ? TRITUNE_OK : tt_fail_errno(error, "cannot remove %s", one->path);
  tally(removed, one);
  tt_path parent = tt_path_format("%s", one->path);
  char *slash, *root = parent.text + (one->place - one->path);
  while ((slash = strrchr(parent.text, '/')) > root && (*slash = 0, !rmdir(parent.text))) continue;
  return TRITUNE_OK;
}

tritune_status tritune_store_prune(const tritune_settings *settings, double max_age_seconds,
                                   tritune_store_totals *removed, tritune_error *error) {
  survey s = {0};
  tritune_store_totals gone = {0}, all = {0};
  tritune_status status = begin(&s, settings, NULL, error);
  double now = tt_clock_read(CLOCK_REALTIME);
  for (size_t i = 0; !status && i < s.count; i++) tally(&all, &s.items[i]);
  for (size_t i = 0; !status && i < s.count; i++) {
    const item *one = &s.items[i];
    uint64_t limit = s.settings->cache_limit;
    bool over = limit && all.bytes - gone.bytes > limit;
    bool old = max_age_seconds > 0 && now - one->used > max_age_seconds;
    /* A young draft has a writer at work on it. */
    if (one->is_draft ? now - one->used > 3600 : over || old) status = discard(one, &gone, error);
  }
  return end(&s, status, gone, removed);
}

tritune_status tritune_store_clear(const tritune_settings *settings, tritune_store_totals *removed,
                                   tritune_error *error) {
  survey s = {0};
  tritune_store_totals gone = {0};
  tritune_status status = begin(&s, settings, NULL, error);
  for (size_t i = 0; !status && i < s.count; i++) status = discard(&s.items[i], &gone, error);
  return end(&s, status, gone, removed);
}

/* Two sound files of one name are equal, or two compilations of one source; the lesser stays. */
static tritune_status merge_file(const survey *s, const item *one, tritune_store_totals *added,
                                 tritune_error *error) {
  const char *kind = one->shelf->name;
  tt_path to = tt_path_format("%s%s", s->directory.text, one->place);
  tt_bytes theirs, ours = {0};
  tritune_error cause;
  tritune_status status = tt_sealed_read(one->path, kind, TT_STORE_FILE_LIMIT, &theirs, &cause);
  if (status == TRITUNE_INVALID || status == TRITUNE_UNAVAILABLE || status == TRITUNE_NOT_FOUND)
    return tt_log(TRITUNE_WARNING, "not merged: %s", cause.message), TRITUNE_OK;
  if (status) return tt_fail(error, status, "%s", cause.message);
  if (tt_sealed_is_later(to.text)) return free(theirs.data), TRITUNE_OK;
  bool is_new = tt_sealed_read(to.text, kind, TT_STORE_FILE_LIMIT, &ours, NULL);
  if (is_new || theirs.size < ours.size ||
      (theirs.size == ours.size && memcmp(theirs.data, ours.data, ours.size) < 0))
    status = tt_sealed_write(to.text, kind, theirs.data, theirs.size, error);
  if (is_new && !status) tally(added, one);
  free(theirs.data);
  free(ours.data);
  return status;
}

tritune_status tritune_store_merge(const tritune_settings *settings, const char *directory,
                                   tritune_store_totals *added, tritune_error *error) {
  survey s = {0};
  tritune_store_totals sum = {0};
  if (!directory) return tt_invalid(error, "the directory is NULL");
  if (access(directory, R_OK)) return tt_fail_errno(error, "cannot read %s", directory);
  if (access(tt_path_format("%s/v1", directory).text, F_OK))
    tt_log(TRITUNE_WARNING, "%s has no v1 directory: it is empty, or no store of this format",
           directory);
  tritune_status status = begin(&s, settings, directory, error);
  for (size_t i = 0; !status && i < s.count; i++)
    if (!s.items[i].is_draft) status = merge_file(&s, &s.items[i], &sum, error);
  return end(&s, status, sum, added);
}
