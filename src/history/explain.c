/* Why the store has no result for a problem, from its nearest record. */
#include "history/history.h"
#include "problem/key.h"

typedef struct neighbour {
  const tt_history *history;
  tt_record record;
  uint64_t distance;
} neighbour;

/* Counts our candidates that the record lacks, and names the first few in `text`, if given. */
static size_t find_missing(const tt_space *space, const tt_record *record, tt_text *text) {
  bool seen[TT_MAX_CONFIGS] = {0};
  size_t cursor = 0, missing = 0;
  for (size_t i = 0; i < record->entry_count; i++) {
    size_t index = tt_space_find(space, record->entries[i].identity, &cursor);
    if (index != TT_NONE) seen[index] = true;
  }
  for (size_t i = 0; i < space->count; i++)
    if (!seen[i] && missing++ < 3 && text)
      tt_text_add(text, "%s\"%s\"", missing > 1 ? ", " : "", space->candidates[i].description);
  if (missing > 3 && text) tt_text_add(text, " and %zu more", missing - 3);
  return missing;
}

/* By the parts that differ, then by how early in them; under our own key, by what it lacks. */
static void measure_distance(void *user, tt_hash id, const char *json) {
  (void)id;
  neighbour *nearest = user, next = {.history = nearest->history};
  if (!tt_record_read(json, &next.record)) return;
  for (size_t part = 0; part < TT_KEY_PARTS; part++) {
    const char *ours = next.history->problem->key[part], *theirs = next.record.key[part];
    size_t same = 0;
    while (ours[same] && ours[same] == theirs[same]) same++;
    if (ours[same] != theirs[same]) next.distance += ((uint64_t)1 << 32) - same;
  }
  if (!next.distance) next.distance = find_missing(next.history->space, &next.record, NULL);
  bool nearer = next.distance < nearest->distance;
  tt_record_free(nearer ? &nearest->record : &next.record);
  if (nearer) *nearest = next;
}

/* Both lists have the same settings in the same order; this adds those that differ. */
static void add_differing_words(tt_text *text, const char *words, const char *others) {
  for (const char *gap = ""; *words; words += *words == ' ', others += *others == ' ') {
    size_t length = strcspn(words, " "), other_length = strcspn(others, " ");
    if (length != other_length || strncmp(words, others, length) != 0)
      tt_text_add(text, "%s%.*s", gap, (int)length, words), gap = " ";
    words += length;
    others += other_length;
  }
}

static void add_part(tt_text *text, size_t part, const char *value, const char *other) {
  tt_text_add(text, "\"");
  if (part == TT_KEY_SETTINGS)
    add_differing_words(text, value, other);
  else
    tt_text_add(text, "%s", value);
  tt_text_add(text, "\"");
}

static void compare(const tt_problem *p, const neighbour *nearest, tt_text *text) {
  size_t told = 0;
  for (size_t part = 0; part < TT_KEY_PARTS; part++) {
    const char *ours = p->key[part], *theirs = nearest->record.key[part];
    if (!strcmp(ours, theirs)) continue;
    tt_text_add(text, "%s %s: ", told++ ? "; and in" : "the nearest record differs in",
                tt_key_part_names[part]);
    add_part(text, part, theirs, ours);
    tt_text_add(text, " there, ");
    add_part(text, part, ours, theirs);
    tt_text_add(text, " here");
  }
  if (told) return;
  tt_text_add(text, "the key matches a record, but %s",
              nearest->distance ? "it has no verdict for the code of "
                                : "its tuning did not finish with a winner among these configs");
  find_missing(nearest->history->space, &nearest->record, text);
}

void tt_history_explain_miss(const tt_history *history, tritune_error *error) {
  const tt_problem *p = history->problem;
  tt_path directory;
  if (!p->settings->cache) return tt_error_set(error, "the cache setting is off");
  if (tt_store_directory(p->settings, &directory, error)) return;
  neighbour nearest = {.history = history, .distance = UINT64_MAX};
  tt_store_visit(p->settings, p->address, measure_distance, &nearest);
  if (!nearest.record.parsed)
    tt_store_visit_neighbours(p->settings, p->address, measure_distance, &nearest);
  if (!nearest.record.parsed)
    return tt_error_set(error, "%s has no record of that name", directory.text);
  tt_text text = {0};
  compare(p, &nearest, &text);
  tt_error_set(error, "%s", tt_text_get(&text));
  tt_text_free(&text);
  tt_record_free(&nearest.record);
}
