/* Why the store has no result for a problem, from its nearest record. */
#include "tune/problem.h"

typedef struct neighbour {
  const tt_problem *problem;
  json_object *record;
  uint64_t distance;
} neighbour;

static const char *key_part(json_object *record, size_t part) {
  return tt_json_string(tt_json_get(record, "key", json_type_object), tt_key_part_names[part]);
}

/* Counts our candidates that the record lacks, and names the first few in `text`, if given. */
static size_t find_missing(const tt_problem *p, json_object *record, tt_text *text) {
  json_object *entries = tt_json_get(record, "candidates", json_type_array);
  bool seen[TT_MAX_CONFIGS] = {0};
  size_t cursor = 0, missing = 0;
  for (size_t i = 0; i < tt_json_length(entries); i++) {
    tt_finding found;
    if (!tt_finding_read(json_object_array_get_idx(entries, i), NULL, &found)) continue;
    const tt_candidate *c = tt_candidate_find(p, found.identity, &cursor);
    if (c) seen[c - p->candidates] = true;
  }
  for (size_t i = 0; i < p->count; i++)
    if (!seen[i] && missing++ < 3 && text)
      tt_text_add(text, "%s\"%s\"", missing > 1 ? ", " : "",
                  p->candidates[i].found.outcome.description);
  if (missing > 3 && text) tt_text_add(text, " and %zu more", missing - 3);
  return missing;
}

/* By the parts that differ, then by how early in them; under our own key, by what it lacks. */
static void measure_distance(void *user, tt_hash id, const char *json) {
  (void)id;
  neighbour *nearest = user;
  json_object *record = tt_json_parse(json), *beaten = record;
  uint64_t distance = 0;
  for (size_t part = 0; part < TT_KEY_PARTS; part++) {
    const char *ours = nearest->problem->key[part], *theirs = key_part(record, part);
    size_t same = 0;
    while (ours[same] && ours[same] == theirs[same]) same++;
    if (ours[same] != theirs[same]) distance += ((uint64_t)1 << 32) - same;
  }
  if (!distance) distance = find_missing(nearest->problem, record, NULL);
  if (tt_json_count(record, "format", 2) == 1 && distance < nearest->distance) {
    beaten = nearest->record;
    *nearest = (neighbour){nearest->problem, record, distance};
  }
  json_object_put(beaten);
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
    const char *ours = p->key[part], *theirs = key_part(nearest->record, part);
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
  find_missing(p, nearest->record, text);
}

void tt_explain_miss(tt_problem *p, tt_text *text) {
  tt_path directory;
  tritune_error error;
  if (!p->settings->cache) return tt_text_add(text, "the cache setting is off");
  if (tt_store_directory(p->settings, &directory, &error))
    return tt_text_add(text, "%s", error.message);
  neighbour nearest = {p, NULL, UINT64_MAX};
  tt_store_visit(p->settings, p->address, measure_distance, &nearest);
  if (!nearest.record)
    tt_store_visit_neighbours(p->settings, p->address, measure_distance, &nearest);
  if (!nearest.record) return tt_text_add(text, "%s has no record of that name", directory.text);
  compare(p, &nearest, text);
  json_object_put(nearest.record);
}
