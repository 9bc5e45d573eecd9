#include "base/json.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

json_object *tt_json_put(json_object *to, const char *key, json_object *value, bool *failed) {
  if (to && value &&
      !(key ? json_object_object_add_ex(to, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT)
            : json_object_array_add(to, value)))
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

/* When memory runs out json-c leaves pieces out of the text, and only errno tells. */
const char *tt_json_line(json_object *object) {
  errno = 0;
  const char *line = json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
  return errno == ENOMEM ? NULL : line;
}

/* A member at a time, since json-c 0.16 goes on without a key that it could not copy, and crashes
 * at the end of its value.
 *
 * json-c copies the thread's locale. For any but the plain one, glibc then takes a lock, which a
 * forked child may have inherited in the locked state. */
json_object *tt_json_parse(const char *text) {
  locale_t previous = uselocale(tt_plain_locale());
  json_tokener *tokener = json_tokener_new();
  json_object *parsed = NULL;
  for (bool more = tokener; more;) {
    size_t length = strcspn(text, ":") + 1;
    errno = 0;
    parsed = json_tokener_parse_ex(tokener, text, (int)TT_MIN(length, INT_MAX));
    more = json_tokener_get_error(tokener) == json_tokener_continue && text[length - 1];
    if (errno == ENOMEM) json_object_put(parsed), parsed = NULL, more = false;
    text += length;
  }
  if (tokener) json_tokener_free(tokener);
  uselocale(previous);
  return parsed;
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
