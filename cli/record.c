#include "record.h"

#include "console.h"
#include "text.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static json_object *member(json_object *object, const char *key, json_type type) {
  json_object *value = NULL;
  json_object_object_get_ex(object, key, &value);
  return json_object_is_type(value, type) ? value : NULL;
}

static const char *get_text(json_object *object, const char *key) {
  json_object *value = member(object, key, json_type_string);
  return value ? json_object_get_string(value) : "";
}

static double get_number(json_object *object, const char *key) {
  json_object *value = member(object, key, json_type_double);
  double number = json_object_get_double(value ? value : member(object, key, json_type_int));
  return number > 1e-9 && number < 1e18 ? number : 0;
}

static Candidate read_candidate(json_object *json, size_t index) {
  const char *description = get_text(json, "description"), *verdict = get_text(json, "verdict");
  bool passed = !strcmp(verdict, tritune_verdict_name(TRITUNE_VERDICT_PASSED));
  return (Candidate){
      .index = index,
      .description = *description ? must(strdup(description)) : format_text("candidate %zu", index),
      .verdict = verdict,
      .message = get_text(json, "message"),
      .passed = passed,
      .rejected =
          !passed && strcmp(verdict, tritune_verdict_name(TRITUNE_VERDICT_NOT_REACHED)) != 0,
      .time_us = passed ? get_number(json, "time_us") : 0,
      .spread_us = get_number(json, "spread_us"),
      .rank = member(json, "rank", json_type_int) ? (uint64_t)get_number(json, "rank") : UINT64_MAX,
      .samples = (uint64_t)get_number(json, "samples"),
      .registers = (uint64_t)get_number(json, "registers"),
      .spill_bytes = (uint64_t)get_number(json, "spill_bytes"),
      .scratch_bytes = (uint64_t)get_number(json, "scratch_bytes"),
  };
}

static int standing(const Candidate *candidate, size_t winner) {
  if (candidate->index == winner) return 0;
  return candidate->passed ? 1 : candidate->rejected ? 2 : 3;
}

static int compare_candidates(const void *left, const void *right, void *winner) {
  const Candidate *a = left, *b = right;
  int order = standing(a, *(size_t *)winner) - standing(b, *(size_t *)winner);
  if (order) return order;
  if (a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

static void read_candidates(json_object *list, Record *record) {
  record->count = json_object_array_length(list);
  record->candidates = must(calloc(record->count + 1, sizeof *record->candidates));
  for (size_t i = 0; i < record->count; i++) {
    Candidate *candidate = &record->candidates[i];
    *candidate = read_candidate(json_object_array_get_idx(list, i), i);
    record->passed += candidate->passed;
    record->rejected += candidate->rejected;
    record->timed += candidate->time_us > 0;
  }
  json_object *named = member(record->json, "winner", json_type_int);
  size_t winner = named ? (size_t)json_object_get_int64(named) : SIZE_MAX;
  qsort_r(record->candidates, record->count, sizeof(Candidate), compare_candidates, &winner);
  record->winner = winner < record->count ? record->candidates : NULL;
}

const char *record_parse(const char *text, Record *record) {
  json_object *json = *text == '{' ? json_tokener_parse(text) : NULL;
  if (!json) return "it is not a whole JSON object";
  json_object *list = member(json, "candidates", json_type_array);
  double format = get_number(json, "format");
  if (format != 1 || !list) {
    json_object_put(json);
    return format > 1 ? "it has a newer format" : "it is not a tuning result";
  }
  json_object *key = member(json, "key", json_type_object);
  const char *name = get_text(json, "name");
  *record = (Record){
      .json = json,
      .key = key,
      .notes = member(json, "notes", json_type_array),
      .id = get_text(json, "id"),
      .problem = get_text(json, "problem"),
      .name = *name ? name : "unnamed",
      .device = get_text(json, "device"),
      .choice = get_text(json, "choice"),
      .arguments = get_text(key, "arguments"),
      .created = get_number(json, "created"),
      .compile_seconds = get_number(json, "compile_seconds"),
      .measure_seconds = get_number(json, "measure_seconds"),
      .compiled = (uint64_t)get_number(json, "compiled"),
      .timed_launches = (uint64_t)get_number(json, "timed_launches"),
      .partial = json_object_get_boolean(member(json, "partial", json_type_boolean)),
  };
  read_candidates(list, record);
  return NULL;
}

void record_free(Record *record) {
  for (size_t i = 0; i < record->count; i++) free(record->candidates[i].description);
  free(record->candidates);
  json_object_put(record->json);
}

const char *record_note(const Record *record, size_t index) {
  if (!record->notes || index >= json_object_array_length(record->notes)) return NULL;
  json_object *note = json_object_array_get_idx(record->notes, index);
  return note ? json_object_get_string(note) : "";
}

char *record_summary(const Record *record) {
  static const char *const choices[][2] = {
      {"stored", "Taken from the store; nothing was measured."},
      {"shared", "Chosen by another process."},
      {"default", "The default config was taken; nothing was checked or timed."},
      {"first", "The first config that can launch was taken; nothing was checked or timed."},
      {"only", "There is one candidate; nothing was checked or timed."}};
  for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
    if (!strcmp(record->choice, choices[i][0])) return must(strdup(choices[i][1]));
  return format_text("%zu of %s passed. Compiling took %.2f s and measuring %.2f s.%s",
                     record->passed, phrase_count(record->count, "candidate").text,
                     record->compile_seconds, record->measure_seconds,
                     record->partial ? " The time budget ran out, so this result is partial." : "");
}

double record_longest(const Record *record) {
  double fastest = INFINITY, slowest = 0;
  for (size_t i = 0; i < record->count; i++) {
    double time = record->candidates[i].time_us;
    if (time > 0) fastest = fmin(fastest, time);
    slowest = fmax(slowest, time);
  }
  return fmin(slowest, 8 * fastest);
}

const char *records_add(Records *records, const char *text) {
  Record record;
  const char *problem = record_parse(text, &record);
  if (problem) return problem;
  if (records->filter && fnmatch(records->filter, record.name, 0)) {
    record_free(&record);
    return NULL;
  }
  if (records->count == records->capacity) {
    records->capacity = 2 * records->capacity + 16;
    records->items = must(reallocarray(records->items, records->capacity, sizeof record));
  }
  record.sequence = records->count;
  records->items[records->count++] = record;
  return NULL;
}

static void add_stored(void *records, const char *json) {
  const char *problem = records_add(records, json);
  if (problem) print_warning("skipped a record in the store: %s", problem);
}

int records_add_store(Records *records, const tritune_settings *settings,
                      tritune_store_totals *totals) {
  tritune_error error;
  if (tritune_store_list(settings, add_stored, records, totals, &error))
    return fail("%s", error.message);
  records_sort(records);
  return 0;
}

static int compare_records(const void *left, const void *right) {
  const Record *a = left, *b = right;
  int order = strverscmp(a->name, b->name);
  if (!order) order = strverscmp(a->arguments, b->arguments);
  if (!order) order = strcmp(a->device, b->device);
  if (!order) order = strcmp(a->problem, b->problem);
  if (!order) order = strcmp(a->id, b->id);
  return order ? order : (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

void records_sort(Records *records) {
  if (records->count) qsort(records->items, records->count, sizeof(Record), compare_records);
}

void records_free(Records *records) {
  for (size_t i = 0; i < records->count; i++) record_free(&records->items[i]);
  free(records->items);
}
