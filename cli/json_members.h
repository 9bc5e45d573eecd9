/* Members of JSON that anyone may have written. One of the wrong type counts as missing. */
#ifndef CLI_JSON_MEMBERS_H
#define CLI_JSON_MEMBERS_H

#include <json-c/json.h>

static inline json_object *member(json_object *object, const char *key, json_type type) {
  json_object *value = NULL;
  json_object_object_get_ex(object, key, &value);
  return json_object_is_type(value, type) ? value : NULL;
}

static inline const char *get_text(json_object *object, const char *key) {
  json_object *value = member(object, key, json_type_string);
  return value ? json_object_get_string(value) : "";
}

/* Finite and positive, or else 0. */
static inline double as_number(json_object *value) {
  if (!json_object_is_type(value, json_type_double) && !json_object_is_type(value, json_type_int))
    return 0;
  double number = json_object_get_double(value);
  return number > 1e-9 && number < 1e18 ? number : 0;
}

static inline double get_number(json_object *object, const char *key) {
  json_object *value = NULL;
  json_object_object_get_ex(object, key, &value);
  return as_number(value);
}

#endif
