/* One problem's result, read from the JSON that reports, log lines and store records share. */
#ifndef CLI_RECORD_H
#define CLI_RECORD_H

#include "search.h"

#include <json-c/json.h>
#include <tritune/tritune.h>

typedef struct {
  size_t index; /* in the call's order */
  char *description;
  const char *verdict, *message;
  bool passed, rejected; /* neither, if it was not reached */
  double time_us, spread_us, compile_seconds;
  uint64_t rank, samples, registers, spill_bytes, scratch_bytes;
} Candidate;

/* Strings are never NULL, and numbers are finite and not negative. */
typedef struct {
  json_object *json, *key, *notes;
  const char *id, *problem, *name, *device, *choice, *arguments;
  double created, compile_seconds, measure_seconds;
  uint64_t compiled, timed_launches;
  bool partial;
  Candidate *candidates; /* the winner, the others that passed by rank, then the rest in order */
  size_t count, passed, rejected, timed;
  const Candidate *winner; /* may be NULL */
  Search *search;          /* NULL for a list */
  size_t sequence;         /* its place among the records as they were added */
} Record;

/* Returns NULL, or why the text is no record. */
const char *record_parse(const char *text, Record *record);
void record_free(Record *record);
/* That in the store, or for a line of a log the hash of its key. */
const char *record_id(const Record *record);
/* NULL past the last. */
const char *record_note(const Record *record, size_t index);
/* How the winner was chosen and what that cost, as a sentence to free(). */
char *record_summary(const Record *record);

typedef struct {
  size_t all, passed, rejected;
} Counts;

/* Of the candidates, or of all that a search tried, since its record may keep only a few. */
Counts record_counts(const Record *record);

enum { SELECTED_BEST = 8, MOST_SELECTED = 16 };

/* A view of a search's record with few enough candidates to show: the best, and some that were
 * rejected, first those that went wrong when they ran. It is not to be freed. */
Record record_select(const Record *record, Candidate selected[MOST_SELECTED]);
/* The time that a chart's axis should reach: very slow candidates are cut off. */
double record_longest(const Record *record);

typedef struct {
  const char *filter; /* a shell pattern for the names to keep; NULL for all */
  const char *wanted; /* if not NULL, a record is kept only for this name or this start of an id */
  bool is_brief;      /* a record keeps no candidate but its winner */
  Record *items;
  size_t count, capacity;
} Records;

/* Returns as record_parse does. */
const char *records_add(Records *records, const char *text);
/* Adds the store's records, and sorts. */
int records_add_store(Records *records, const tritune_settings *settings,
                      tritune_store_totals *totals);
/* By name, arguments and device; a problem's records end up together, in the order added. */
void records_sort(Records *records);
void records_free(Records *records);

#endif
