#include "t4.h"

#include "console.h"
#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static json_object *add(json_object *object, const char *key, json_object *value) {
  if (key)
    json_object_object_add(object, key, must(value));
  else
    json_object_array_add(object, must(value));
  return value;
}

static json_object *new_decimal(double value) {
  Phrase text;
  snprintf(text.text, sizeof text.text, "%.9g", value);
  return json_object_new_double_s(value, text.text);
}

/* A record holds values as text. Those that Python would read as numbers or bools become such. */
static json_object *new_value(const char *text) {
  if (!strcmp(text, "True") || !strcmp(text, "False")) return json_object_new_boolean(*text == 'T');
  const char *digits = text + (*text == '-');
  bool is_numeral = isdigit((unsigned char)*digits) && !digits[strspn(digits, "0123456789.e+-")] &&
                    !(*digits == '0' && isdigit((unsigned char)digits[1]));
  char *end;
  errno = 0;
  long long whole = strtoll(text, &end, 10);
  if (is_numeral && !*end)
    return errno ? json_object_new_string(text) : json_object_new_int64(whole);
  double number = strtod(text, &end);
  return is_numeral && !*end && isfinite(number) ? json_object_new_double(number)
                                                 : json_object_new_string(text);
}

/* Returns where the value starts, if the text starts with "name=", or with "name: " where that is
 * allowed. */
static const char *after_name(const char *text, bool allows_colon, size_t *length) {
  *length = 0;
  while (isalnum((unsigned char)text[*length]) || text[*length] == '_') ++*length;
  if (!*length || isdigit((unsigned char)*text)) return NULL;
  if (text[*length] == '=') return text + *length + 1;
  return allows_colon && !strncmp(text + *length, ": ", 2) ? text + *length + 2 : NULL;
}

/* Reads "BM=64, BN=32", "BM=64 BN=32" and Triton's "BM: 64, BN: 32". */
static bool add_pairs(json_object *config, const char *text) {
  for (size_t length, ignored; *text;) {
    const char *value = after_name(text, true, &length), *next = value;
    if (!value) return false;
    while (*next && !(next[-1] == ' ' && after_name(next, next[-2] == ',', &ignored))) next++;
    const char *end = next;
    while (*next && end > value && strchr(", ", end[-1])) end--;
    char *name = must(strndup(text, length)), *written = must(strndup(value, end - value));
    bool is_new = !json_object_object_get_ex(config, name, NULL);
    if (is_new) add(config, name, new_value(written));
    free(name);
    free(written);
    if (!is_new) return false;
    text = next;
  }
  return true;
}

static json_object *config_of_candidate(const Candidate *candidate) {
  json_object *config = must(json_object_new_object());
  if (add_pairs(config, candidate->description)) return config;
  json_object_put(config);
  config = must(json_object_new_object());
  json_set_text(config, "config", candidate->description);
  return config;
}

static json_object *config_of_point(const Search *search, uint64_t point) {
  json_object *config = must(json_object_new_object());
  for (size_t p = 0; p < search->parameter_count; p++) {
    const char *value = parameter_value(&search->parameters[p], point);
    if (*value) add(config, search->parameters[p].name, new_value(value));
  }
  return config;
}

static const char *invalidity_of(const char *verdict) {
  static const struct {
    tritune_verdict verdict;
    const char *invalidity;
  } table[] = {
      {TRITUNE_VERDICT_PASSED, "correct"},           {TRITUNE_VERDICT_COMPILE_FAILED, "compile"},
      {TRITUNE_VERDICT_DOES_NOT_FIT, "compile"},     {TRITUNE_VERDICT_SPILLS, "compile"},
      {TRITUNE_VERDICT_COMPILE_CUT, "timeout"},      {TRITUNE_VERDICT_TIMED_OUT, "timeout"},
      {TRITUNE_VERDICT_WRONG_RESULT, "correctness"}, {TRITUNE_VERDICT_OUT_OF_BOUNDS, "correctness"},
  };
  for (size_t i = 0; i < sizeof table / sizeof *table; i++)
    if (!strcmp(verdict, tritune_verdict_name(table[i].verdict))) return table[i].invalidity;
  return "runtime";
}

/* The schema's name for the compile time is not the one that Kernel Tuner uses, so both are there.
 * As in Kernel Tuner's files, a failure's time is a text that names it. */
static void add_result(json_object *results, json_object *config, const char *verdict,
                       double time_us, double compile_seconds) {
  json_object *result = add(results, NULL, json_object_new_object());
  add(result, "configuration", config);
  json_object *times = add(result, "times", json_object_new_object());
  add(times, "compilation_time", new_decimal(1e3 * compile_seconds));
  add(times, "compilation", new_decimal(1e3 * compile_seconds));
  json_object *runtimes = add(times, "runtimes", json_object_new_array());
  if (time_us > 0) add(runtimes, NULL, new_decimal(time_us / 1e3));
  json_set_text(result, "invalidity", invalidity_of(verdict));
  json_set_count(result, "correctness", time_us > 0);
  json_object *measurements = add(result, "measurements", json_object_new_array());
  json_object *time = add(measurements, NULL, json_object_new_object());
  json_set_text(time, "name", "time");
  add(time, "value", time_us > 0 ? new_decimal(time_us / 1e3) : json_object_new_string(verdict));
  json_set_text(time, "unit", "ms");
  add(add(result, "objectives", json_object_new_array()), NULL, json_object_new_string("time"));
}

static int compare_places(const void *left, const void *right) {
  const Candidate *a = left, *b = right;
  return (a->index > b->index) - (a->index < b->index);
}

static void add_candidates(json_object *results, const Record *record) {
  Candidate *listed = must(calloc(record->count + 1, sizeof *listed));
  memcpy(listed, record->candidates, record->count * sizeof *listed);
  qsort(listed, record->count, sizeof *listed, compare_places);
  for (const Candidate *c = listed; c < listed + record->count; c++)
    if (c->rejected || c->time_us > 0)
      add_result(results, config_of_candidate(c), c->verdict, c->time_us, c->compile_seconds);
  free(listed);
}

static void add_trail(json_object *results, const Search *search) {
  for (const Step *step = search->steps; step < search->steps + search->count; step++)
    add_result(results, config_of_point(search, step->point), tritune_verdict_name(step->verdict),
               step->time_us, step->compile_seconds);
}

int t4_print(FILE *to, const Record *record) {
  json_object *json = must(json_object_new_object());
  json_set_text(json, "schema_version", "1.0.0");
  json_object *metadata = add(json, "metadata", json_object_new_object());
  json_set_text(metadata, "timeunit", "milliseconds");
  json_set_text(metadata, "kernel_name", record->name);
  json_set_text(metadata, "arguments", record->arguments);
  json_set_text(metadata, "device_name", record->device);
  json_object *results = add(json, "results", json_object_new_array());
  if (record->search)
    add_trail(results, record->search);
  else
    add_candidates(results, record);
  bool is_empty = !json_object_array_length(results);
  if (!is_empty) json_print(to, json);
  json_object_put(json);
  return is_empty ? fail("no candidate of %s was timed or rejected", record->name) : 0;
}
