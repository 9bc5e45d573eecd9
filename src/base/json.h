/* Building and reading json-c objects without a check at every step. */
#ifndef TT_BASE_JSON_H
#define TT_BASE_JSON_H

#include <json-c/json.h>

#include "base/error.h"

/* Gives `value` to an object, or to an array if `key` is NULL, and returns it. If either is NULL
 * or memory runs out, it sets `failed` and returns NULL. The key is not copied. */
json_object *tt_json_put(json_object *to, const char *key, json_object *value, bool *failed);
/* Written with a fixed number of decimals, so that equal records are equal text. */
json_object *tt_json_decimal(double value);
/* One line, owned by the object; NULL if memory ran out. */
const char *tt_json_line(json_object *object);
/* NULL if it is not JSON, or if memory ran out. */
json_object *tt_json_parse(const char *text);

/* A member of the wrong type reads as a missing one: NULL, "" or `otherwise`. */
json_object *tt_json_get(json_object *object, const char *key, json_type type);
const char *tt_json_string(json_object *object, const char *key);
double tt_json_number(json_object *object, const char *key, double otherwise);
/* Within 0 and `most`. */
uint64_t tt_json_count(json_object *object, const char *key, uint64_t most);
bool tt_json_flag(json_object *object, const char *key);
/* 0 for NULL. */
size_t tt_json_length(json_object *array);

#endif
