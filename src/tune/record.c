/* Findings as JSON, and the report. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tune/problem.h"

static const char *const verdict_names[] = {
    "passed",           "compile failed", "does not fit the device", "spills",
    "execution failed", "timed out",      "wrote out of bounds",     "wrong result",
    "not reached"};

const char *tritune_verdict_name(tritune_verdict verdict) {
  return (size_t)verdict < TT_COUNT(verdict_names) ? verdict_names[verdict] : NULL;
}

#define PUT(to, key, kind, value) tt_json_put(to, key, json_object_new_##kind(value), failed)
#define PUT_DECIMAL(to, key, value) tt_json_put(to, key, tt_json_decimal(value), failed)

json_object *tt_finding_write(const tt_finding *found, bool *failed) {
  const tritune_outcome *outcome = &found->outcome;
  json_object *entry = json_object_new_object();
  PUT(entry, "description", string, outcome->description);
  PUT(entry, "backend", string, outcome->backend);
  PUT(entry, "identity", string, tt_hash_hex(found->identity).text);
  PUT(entry, "verdict", string, verdict_names[outcome->verdict]);
  PUT(entry, "message", string, outcome->message);
  if (found->rank != TT_NO_RANK) PUT(entry, "rank", int64, (int64_t)found->rank);
  PUT_DECIMAL(entry, "time_us", outcome->time_us);
  PUT_DECIMAL(entry, "spread_us", outcome->spread_us);
  PUT(entry, "samples", int64, outcome->samples);
  PUT(entry, "registers", int64, outcome->registers);
  PUT(entry, "spill_bytes", int64, outcome->spill_bytes);
  PUT(entry, "scratch_bytes", int64, (int64_t)outcome->scratch_bytes);
  PUT(entry, "stored", boolean, outcome->stored);
  if (found->trusted) PUT(entry, "trusted", boolean, true);
  if (found->passing) PUT(entry, "retry", boolean, true);
  if (found->limit > 0) PUT_DECIMAL(entry, "limit_seconds", found->limit);
  return entry;
}

bool tt_hash_read(const char *hex, tt_hash *hash) {
  if (strspn(hex, "0123456789abcdef") != 32) return false;
  char high[17] = "";
  memcpy(high, hex, 16);
  *hash = (tt_hash){strtoull(high, NULL, 16), strtoull(hex + 16, NULL, 16)};
  return true;
}

/* Within what a record is written with, so that a ratio of two is finite. */
static double read_time(json_object *entry, const char *key) {
  double microseconds = tt_json_number(entry, key, 0);
  return microseconds < 1e-4 ? 0 : TT_MIN(microseconds, 1e15);
}

/* With no pool, the strings stay the entry's. */
bool tt_finding_read(json_object *entry, tt_pool *pool, tt_finding *found) {
  tritune_verdict verdict = TRITUNE_VERDICT_PASSED;
  while (tritune_verdict_name(verdict) &&
         strcmp(verdict_names[verdict], tt_json_string(entry, "verdict")) != 0)
    verdict++;
  bool ranked = verdict == TRITUNE_VERDICT_PASSED && tt_json_get(entry, "rank", json_type_int);
  *found = (tt_finding){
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
      .rank = ranked ? tt_json_count(entry, "rank", UINT32_MAX) : TT_NO_RANK,
      .trusted = tt_json_flag(entry, "trusted"),
      .passing = tt_json_flag(entry, "retry") || verdict == TRITUNE_VERDICT_NOT_REACHED,
      .limit = tt_json_number(entry, "limit_seconds", 0)};
  const char **strings[] = {&found->outcome.description, &found->outcome.backend,
                            &found->outcome.message};
  for (size_t i = 0; pool && i < TT_COUNT(strings); i++)
    *strings[i] = tt_pool_format(pool, "%s", *strings[i]);
  return tritune_verdict_name(verdict) &&
         tt_hash_read(tt_json_string(entry, "identity"), &found->identity);
}

static uint32_t compiled_by(tt_problem *p) {
  return p->compiler.runs + p->backend_compiles;
}

const char *tt_record_write(tt_problem *p, bool with_absent, tt_pool *pool) {
  bool any_failure = false, *failed = &any_failure;
  json_object *record = json_object_new_object();
  PUT(record, "format", int, 1);
  PUT(record, "name", string, p->key[TT_KEY_NAME]);
  PUT(record, "device", string, p->context->name);
  PUT(record, "choice", string, p->choice);
  PUT_DECIMAL(record, "created",
              with_absent && p->created ? p->created : tt_clock_read(CLOCK_REALTIME));
  PUT(record, "problem", string, tt_hash_hex(p->address.problem).text);
  json_object *key = PUT(record, "key", object, );
  for (size_t i = 0; i < TT_KEY_PARTS; i++) PUT(key, tt_key_part_names[i], string, p->key[i]);
  if (p->winner)
    PUT(record, "winner", int64, p->winner - p->candidates);
  else
    any_failure |=
        !record || json_object_object_add_ex(record, "winner", NULL, JSON_C_OBJECT_KEY_IS_CONSTANT);
  PUT(record, "partial", boolean, p->partial);
  json_object *notes = PUT(record, "notes", array, );
  for (size_t i = 0; i < p->note_count; i++) PUT(notes, NULL, string, p->notes[i]);
  PUT(record, "compiled", int64, compiled_by(p));
  PUT(record, "timed_launches", int64, p->timed_launches);
  PUT_DECIMAL(record, "compile_seconds", p->compile_seconds);
  PUT_DECIMAL(record, "measure_seconds", p->measure_seconds);
  json_object *entries = PUT(record, "candidates", array, );
  for (size_t i = 0; i < p->count + (with_absent ? p->absent_count : 0); i++) {
    const tt_finding *found = i < p->count ? &p->candidates[i].found : &p->absent[i - p->count];
    tt_json_put(entries, NULL, tt_finding_write(found, failed), failed);
  }
  const char *line = any_failure ? NULL : tt_pool_string(pool, tt_json_line(record));
  json_object_put(record);
  return line;
}

typedef struct owned_report {
  tritune_report report;
  atomic_size_t references;
  tt_pool pool;
} owned_report;

const tritune_report *tt_report_make(tt_problem *p) {
  owned_report *owned = calloc(1, sizeof *owned);
  if (!owned) return NULL;
  tt_pool *pool = &owned->pool;
  atomic_init(&owned->references, 1);
  const tritune_outcome **outcomes = TT_NEW(pool, const tritune_outcome *, p->count);
  const char **notes = TT_NEW(pool, const char *, p->note_count);
  for (size_t i = 0; outcomes && i < p->count; i++) {
    tritune_outcome outcome = p->candidates[i].found.outcome;
    outcome.description = tt_pool_string(pool, outcome.description);
    outcome.backend = tt_pool_string(pool, outcome.backend);
    outcome.message = tt_pool_string(pool, outcome.message);
    outcomes[i] = tt_pool_copy(pool, &outcome, sizeof outcome);
  }
  for (size_t i = 0; notes && i < p->note_count; i++) notes[i] = tt_pool_string(pool, p->notes[i]);
  owned->report =
      (tritune_report){.name = tt_pool_string(pool, p->key[TT_KEY_NAME]),
                       .device = p->context->name,
                       .choice = p->choice,
                       .winner = outcomes && p->winner ? outcomes[p->winner - p->candidates] : NULL,
                       .outcomes = outcomes,
                       .outcome_count = p->count,
                       .notes = notes,
                       .note_count = p->note_count,
                       .partial = p->partial,
                       .compiled = compiled_by(p),
                       .timed_launches = p->timed_launches,
                       .compile_seconds = p->compile_seconds,
                       .measure_seconds = p->measure_seconds,
                       .json = tt_record_write(p, false, pool)};
  if (pool->failed || !owned->report.json) return tritune_report_free(&owned->report), NULL;
  return &owned->report;
}

const tritune_report *tt_report_retain(const tritune_report *report) {
  if (report) atomic_fetch_add(&((owned_report *)report)->references, 1);
  return report;
}

void tritune_report_free(const tritune_report *report) {
  owned_report *owned = (owned_report *)report;
  if (!owned || atomic_fetch_sub(&owned->references, 1) > 1) return;
  tt_pool_free(&owned->pool);
  free(owned);
}
