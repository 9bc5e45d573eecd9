/* A record is what one choice found, as one line of JSON. The same form serves as the stored
 * record, the log's line and the report's JSON; docs/formats.md describes it. This is the only
 * place that reads or writes that form. Pure. */
#ifndef TT_HISTORY_RECORD_H
#define TT_HISTORY_RECORD_H

#include "base/json.h"
#include "problem/evidence.h"
#include "problem/problem.h"
#include "problem/trail.h"

typedef struct tt_record {
  const char *key[TT_KEY_PARTS];
  tt_hash problem; /* the hash of the key */
  double created;
  size_t winner; /* TT_NONE after a failure and in a checkpoint */
  bool partial;
  double time_budget; /* that a partial one had; 0 if it does not say */
  const tt_entry *entries;
  size_t entry_count;
  tt_evidence evidence;
  tt_trail trail;

  /* These are written for people, and not read back. */
  const tt_config_space *config_space; /* needed with a trail */
  const char *device, *choice;
  const char *const *notes;
  size_t note_count;
  uint32_t compiled, timed_launches;
  double compile_seconds, measure_seconds;

  json_object *parsed; /* holds the strings of a record that was read */
} tt_record;

/* False, with the record zeroed, if the text is no record of this format or memory ran out. */
bool tt_record_read(const char *json, tt_record *record);
/* For a record that was read, or is zeroed. */
void tt_record_free(tt_record *record);
/* NULL if memory ran out. */
const char *tt_record_write(const tt_record *record, tt_pool *pool);

/* One candidate of a record. The strings that are read stay the JSON object's. */
bool tt_entry_read(json_object *entry, tt_entry *found);
json_object *tt_entry_write(const tt_entry *found, bool *failed);

#endif
