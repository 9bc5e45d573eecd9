#include "record.h"

#include "console.h"
#include "json_members.h"
#include "text.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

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
      .compile_seconds = get_number(json, "compile_seconds"),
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
      .search = search_read(member(json, "search", json_type_object)),
  };
  read_candidates(list, record);
  return NULL;
}

void record_free(Record *record) {
  for (size_t i = 0; i < record->count; i++) free(record->candidates[i].description);
  free(record->candidates);
  free(record->search);
  json_object_put(record->json);
}

const char *record_id(const Record *record) {
  return *record->id ? record->id : record->problem;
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
      {"borrowed", "Another bucket's config was taken, until this one is tuned in the background."},
      {"interim", "A few configs were checked, until all are tuned in the background."},
      {"only", "There is one candidate; nothing was checked or timed."}};
  const Search *search = record->search;
  char counts[128];
  if (search)
    snprintf(counts, sizeof counts, "A search tried %s, and %zu passed.",
             phrase_count(search->count, "config").text, search->timed);
  else
    snprintf(counts, sizeof counts, "%zu of %s passed.", record->passed,
             phrase_count(record->count, "candidate").text);
  for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
    if (!strcmp(record->choice, choices[i][0]))
      return format_text("%s%s%s", choices[i][1], search ? " " : "", search ? counts : "");
  return format_text("%s Compiling took %.2f s and measuring %.2f s.%s", counts,
                     record->compile_seconds, record->measure_seconds,
                     record->partial ? " The time budget ran out, so this result is partial." : "");
}

Counts record_counts(const Record *record) {
  const Search *search = record->search;
  return search ? (Counts){search->count, search->timed, search->count - search->timed}
                : (Counts){record->count, record->passed, record->rejected};
}

static bool went_wrong(const Candidate *candidate) {
  const tritune_verdict faults[] = {TRITUNE_VERDICT_WRONG_RESULT, TRITUNE_VERDICT_OUT_OF_BOUNDS,
                                    TRITUNE_VERDICT_EXECUTION_FAILED, TRITUNE_VERDICT_TIMED_OUT};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
    if (!strcmp(candidate->verdict, tritune_verdict_name(faults[i]))) return true;
  return false;
}

Record record_select(const Record *record, Candidate selected[MOST_SELECTED]) {
  Record few = *record;
  few.candidates = selected;
  few.winner = record->winner ? selected : NULL;
  few.count = few.timed = 0;
  const Candidate *first = record->candidates, *end = first + record->count;
  for (const Candidate *c = first; c < end && few.count < SELECTED_BEST; c++) {
    if (!c->passed && c != record->winner) continue;
    selected[few.count++] = *c;
    few.timed += c->time_us > 0;
  }
  size_t most = few.count + MOST_SELECTED - SELECTED_BEST;
  for (int pass = 0; pass < 2; pass++)
    for (const Candidate *c = first; c < end && few.count < most; c++)
      if (c->rejected && c != record->winner && went_wrong(c) == !pass) selected[few.count++] = *c;
  return few;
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

/* The candidates take nearly all of a record's memory. */
static void keep_only_winner(Record *record) {
  json_object *all = member(record->json, "candidates", json_type_array), *own = NULL;
  size_t kept = record->winner != NULL;
  if (kept) own = json_object_get(json_object_array_get_idx(all, record->winner->index));
  while (record->count > kept) free(record->candidates[--record->count].description);
  record->candidates = must(realloc(record->candidates, sizeof *record->candidates));
  record->winner = kept ? record->candidates : NULL;
  json_object_object_add(record->json, "candidates", own);
}

static bool is_kept(const Records *records, const Record *record) {
  const char *wanted = records->wanted;
  if (records->filter && fnmatch(records->filter, record->name, 0)) return false;
  return !wanted || !strcmp(record->name, wanted) || !strncmp(record->id, wanted, strlen(wanted));
}

const char *records_add(Records *records, const char *text) {
  Record record;
  const char *problem = record_parse(text, &record);
  if (problem) return problem;
  if (!is_kept(records, &record)) {
    record_free(&record);
    return NULL;
  }
  if (records->is_brief) keep_only_winner(&record);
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
