#include "base/json.h"

#include <math.h>

json_object *tt_json_put(json_object *to, const char *key, json_object *value, bool *failed) {
  if (to && value &&
      !(key ? json_object_object_add(to, key, value) : json_object_array_add(to, value)))
    return value;
  json_object_put(value);
  *failed = true;
  return NULL;
}

json_object *tt_json_decimal(double value) {
  json_object *number = json_object_new_double(isfinite(value) ? value : 0);
  if (number) json_object_set_serializer(number, json_object_double_to_json_string, "%.4f", NULL);
  return number;
}

const char *tt_json_line(json_object *object) {
  return json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
}

json_object *tt_json_get(json_object *object, const char *key, json_type type) {
  json_object *member = NULL;
  json_object_object_get_ex(object, key, &member);
  return json_object_is_type(member, type) ? member : NULL;
}

const char *tt_json_string(json_object *object, const char *key) {
  json_object *member = tt_json_get(object, key, json_type_string);
  return member ? json_object_get_string(member) : "";
}

double tt_json_number(json_object *object, const char *key, double otherwise) {
  json_object *member = tt_json_get(object, key, json_type_double);
  if (!member) member = tt_json_get(object, key, json_type_int);
  return member && isfinite(json_object_get_double(member)) ? json_object_get_double(member)
                                                            : otherwise;
}

uint64_t tt_json_count(json_object *object, const char *key, uint64_t most) {
  int64_t value = json_object_get_int64(tt_json_get(object, key, json_type_int));
  return value < 0 ? 0 : TT_MIN((uint64_t)value, most);
}

bool tt_json_flag(json_object *object, const char *key) {
  return json_object_get_boolean(tt_json_get(object, key, json_type_boolean));
}

size_t tt_json_length(json_object *array) {
  return array ? json_object_array_length(array) : 0;
}
