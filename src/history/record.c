#include "history/record.h"

#include <stdlib.h>

#include "history/trail_record.h"
#include "problem/key.h"

#define PUT(to, key, kind, value) tt_json_put(to, key, json_object_new_##kind(value), failed)
#define PUT_DECIMAL(to, key, value) tt_json_put(to, key, tt_json_decimal(value), failed)

json_object *tt_entry_write(const tt_entry *found, bool *failed) {
  const tritune_outcome *outcome = &found->outcome;
  json_object *entry = json_object_new_object();
  PUT(entry, "description", string, outcome->description);
  PUT(entry, "backend", string, outcome->backend);
  PUT(entry, "identity", string, tt_hash_hex(found->identity).text);
  PUT(entry, "verdict", string, tritune_verdict_name(outcome->verdict));
  PUT(entry, "message", string, outcome->message);
  if (found->rank != TT_NONE) PUT(entry, "rank", int64, (int64_t)found->rank);
  PUT_DECIMAL(entry, "time_us", outcome->time_us);
  PUT_DECIMAL(entry, "spread_us", outcome->spread_us);
  PUT(entry, "samples", int64, outcome->samples);
  PUT(entry, "registers", int64, outcome->registers);
  PUT(entry, "spill_bytes", int64, outcome->spill_bytes);
  PUT(entry, "scratch_bytes", int64, (int64_t)outcome->scratch_bytes);
  PUT(entry, "stored", boolean, outcome->stored);
  if (found->trusted) PUT(entry, "trusted", boolean, true);
  if (found->loses_ties) PUT(entry, "loses_ties", boolean, true);
  if (!tt_is_final(found)) PUT(entry, "retry", boolean, true);
  if (found->limit > 0) PUT_DECIMAL(entry, "limit_seconds", found->limit);
  if (found->compile_seconds > 0) PUT_DECIMAL(entry, "compile_seconds", found->compile_seconds);
  return entry;
}

/* Within what a record is written with, so that a ratio of two is finite. */
static double read_time(json_object *entry, const char *key) {
  double time = tt_json_number(entry, key, 0);
  return time < 1e-4 ? 0 : TT_MIN(time, 1e15);
}

bool tt_entry_read(json_object *entry, tt_entry *found) {
  tritune_verdict verdict = TRITUNE_VERDICT_PASSED;
  while (tritune_verdict_name(verdict) &&
         strcmp(tritune_verdict_name(verdict), tt_json_string(entry, "verdict")) != 0)
    verdict++;
  bool ranked = tt_json_get(entry, "rank", json_type_int);
  *found = (tt_entry){
      .outcome = {.description = tt_json_string(entry, "description"),
                  .backend = tt_json_string(entry, "backend"),
                  .verdict = verdict,
                  .message = tt_json_string(entry, "message"),
                  .time_us = read_time(entry, "time_us"),
                  .spread_us = read_time(entry, "spread_us"),
                  .samples = (uint32_t)tt_json_count(entry, "samples", UINT32_MAX),
                  .registers = (uint32_t)tt_json_count(entry, "registers", UINT32_MAX),
                  .spill_bytes = (uint32_t)tt_json_count(entry, "spill_bytes", UINT32_MAX),
                  .scratch_bytes = tt_json_count(entry, "scratch_bytes", INT64_MAX),
                  .stored = true},
      .rank = ranked ? tt_json_count(entry, "rank", UINT32_MAX) : TT_NONE,
      .trusted = tt_json_flag(entry, "trusted"),
      .loses_ties = tt_json_flag(entry, "loses_ties"),
      .limit = tt_json_number(entry, "limit_seconds", 0),
      .compile_seconds = read_time(entry, "compile_seconds")};
  tt_entry_derive_state(found, tt_json_flag(entry, "retry"));
  return tritune_verdict_name(verdict) &&
         tt_hash_read(tt_json_string(entry, "identity"), &found->identity);
}

static const char *const comparison_names[TT_COMPARISONS] = {
    "unchanged", "compared", "varies by config", "varies by run", "excluded", "not compared"};

static void write_evidence(json_object *record, const tt_evidence *evidence, bool *failed) {
  json_object *object = PUT(record, "evidence", object, ), *list = PUT(object, "buffers", array, );
  for (const tt_buffer_evidence *b = evidence->buffers; b < evidence->buffers + evidence->count;
       b++) {
    json_object *one = PUT(list, NULL, object, );
    PUT(one, "bytes", int64, (int64_t)b->bytes);
    PUT(one, "contents", string, comparison_names[b->comparison]);
    if (b->constant) PUT(one, "constant", boolean, true);
  }
  PUT(object, "made_up", boolean, evidence->made_up);
  if (evidence->made_up_inputs) PUT(object, "made_up_inputs", boolean, true);
  if (evidence->needs_in_place) PUT(object, "needs_in_place", boolean, true);
  PUT(object, "room_needed", int64, (int64_t)evidence->room_needed);
  PUT_DECIMAL(object, "timing_doubt", evidence->timing_doubt);
  PUT(object, "disturbed", boolean, evidence->disturbed);
  if (evidence->overwritable) PUT(object, "overwritable", string, evidence->overwritable);
}

/* Returns false if memory ran out. */
static bool read_evidence(json_object *object, tt_evidence *evidence) {
  json_object *list = tt_json_get(object, "buffers", json_type_array);
  if (!list) return true;
  *evidence = (tt_evidence){.buffers = calloc(tt_json_length(list) + 1, sizeof *evidence->buffers),
                            .count = tt_json_length(list),
                            .made_up = tt_json_flag(object, "made_up"),
                            .room_needed = tt_json_count(object, "room_needed", INT64_MAX),
                            .timing_doubt = tt_json_number(object, "timing_doubt", 0),
                            .disturbed = tt_json_flag(object, "disturbed"),
                            .overwritable = tt_json_string(object, "overwritable"),
                            .made_up_inputs = tt_json_flag(object, "made_up_inputs"),
                            .needs_in_place = tt_json_flag(object, "needs_in_place")};
  for (size_t i = 0; evidence->buffers && i < evidence->count; i++) {
    json_object *one = json_object_array_get_idx(list, i);
    tt_buffer_evidence *b = &evidence->buffers[i];
    b->bytes = tt_json_count(one, "bytes", INT64_MAX);
    b->constant = tt_json_flag(one, "constant");
    while (b->comparison < TT_NOT_COMPARED &&
           strcmp(comparison_names[b->comparison], tt_json_string(one, "contents")) != 0)
      b->comparison++;
  }
  return evidence->buffers;
}

bool tt_record_read(const char *json, tt_record *record) {
  json_object *parsed = tt_json_parse(json);
  json_object *list = tt_json_get(parsed, "candidates", json_type_array);
  json_object *key = tt_json_get(parsed, "key", json_type_object);
  tt_entry *entries = calloc(tt_json_length(list) + 1, sizeof *entries);
  *record = (tt_record){.created = tt_json_number(parsed, "created", 0),
                        .winner = tt_json_get(parsed, "winner", json_type_int)
                                      ? tt_json_count(parsed, "winner", UINT32_MAX)
                                      : TT_NONE,
                        .partial = tt_json_flag(parsed, "partial"),
                        .time_budget = read_time(parsed, "time_budget"),
                        .entries = entries,
                        .parsed = parsed};
  tt_hash_read(tt_json_string(parsed, "problem"), &record->problem);
  for (size_t i = 0; i < TT_KEY_PARTS; i++)
    record->key[i] = tt_json_string(key, tt_key_part_names[i]);
  for (size_t i = 0; entries && i < tt_json_length(list); i++)
    record->entry_count +=
        tt_entry_read(json_object_array_get_idx(list, i), &entries[record->entry_count]);
  if (entries && tt_json_count(parsed, "format", 2) == 1 &&
      read_evidence(tt_json_get(parsed, "evidence", json_type_object), &record->evidence) &&
      tt_trail_read(tt_json_get(parsed, "search", json_type_object), &record->trail))
    return true;
  tt_record_free(record);
  return false;
}

void tt_record_free(tt_record *record) {
  json_object_put(record->parsed);
  free((void *)record->entries);
  free(record->evidence.buffers);
  free(record->trail.steps);
  *record = (tt_record){0};
}

const char *tt_record_write(const tt_record *r, tt_pool *pool) {
  bool any_failure = false, *failed = &any_failure;
  json_object *record = json_object_new_object();
  PUT(record, "format", int, 1);
  PUT(record, "name", string, r->key[TT_KEY_NAME]);
  PUT(record, "device", string, r->device);
  PUT(record, "choice", string, r->choice);
  PUT_DECIMAL(record, "created", r->created);
  PUT(record, "problem", string, tt_hash_hex(r->problem).text);
  json_object *key = PUT(record, "key", object, );
  for (size_t i = 0; i < TT_KEY_PARTS; i++) PUT(key, tt_key_part_names[i], string, r->key[i]);
  if (r->winner != TT_NONE)
    PUT(record, "winner", int64, (int64_t)r->winner);
  else
    any_failure |=
        !record || json_object_object_add_ex(record, "winner", NULL, JSON_C_OBJECT_KEY_IS_CONSTANT);
  PUT(record, "partial", boolean, r->partial);
  if (r->partial && r->time_budget > 0)
    PUT_DECIMAL(record, "time_budget", TT_MAX(r->time_budget, 1e-4));
  json_object *notes = PUT(record, "notes", array, );
  for (size_t i = 0; i < r->note_count; i++) PUT(notes, NULL, string, r->notes[i]);
  PUT(record, "compiled", int64, r->compiled);
  PUT(record, "timed_launches", int64, r->timed_launches);
  PUT_DECIMAL(record, "compile_seconds", r->compile_seconds);
  PUT_DECIMAL(record, "measure_seconds", r->measure_seconds);
  if (r->evidence.buffers) write_evidence(record, &r->evidence, failed);
  if (r->trail.exists)
    tt_json_put(record, "search", tt_trail_write(&r->trail, r->config_space, failed), failed);
  json_object *entries = PUT(record, "candidates", array, );
  for (size_t i = 0; i < r->entry_count; i++)
    tt_json_put(entries, NULL, tt_entry_write(&r->entries[i], failed), failed);
  const char *line = any_failure ? NULL : tt_pool_string(pool, tt_json_line(record));
  json_object_put(record);
  return line;
}
