/* A record's `search` member: a space, and the points of it that were tried. */
#ifndef CLI_SEARCH_H
#define CLI_SEARCH_H

#include <json-c/json.h>
#include <tritune/tritune.h>

enum { MOST_PARAMETERS = 32 };

typedef struct {
  const char *name;
  json_object *values; /* an array of strings */
  uint64_t count, stride;
} Parameter;

typedef struct {
  uint64_t point; /* less than the space's size */
  tritune_verdict verdict;
  double time_us; /* 0 unless it passed */
  double compile_seconds;
  double seconds; /* since the search began; never less than an earlier step's */
} Step;

typedef struct {
  Parameter parameters[MOST_PARAMETERS];
  size_t parameter_count;
  uint64_t size; /* before any conditions */
  const char *effort;
  size_t count, timed;
  const Step *best; /* NULL if none was timed */
  Step steps[];
} Search;

/* Leaves out steps that are damaged or have no result, and returns NULL if none is left or the
 * parameters are damaged. The search refers to the JSON, and is released with free(). */
Search *search_read(json_object *json);

uint64_t parameter_index(const Parameter *parameter, uint64_t point);
/* Empty where the point leaves the parameter out. */
const char *parameter_value(const Parameter *parameter, uint64_t point);

#endif
