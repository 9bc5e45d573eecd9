#include "call/config_space.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_TEXT = 256 };

static bool is_name(const char *name) {
  const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  for (const char *at = name; *at; at++)
    if (!strchr(letters, *at) && (unsigned char)*at < 0x80) return false;
  return *name && strlen(name) <= MOST_TEXT;
}

/* Only what reads alike in every locale. */
static bool read_number(const char *text, double *number) {
  char *end;
  *number = (double)strtoll(text, &end, 10);
  if (end == text || *end != '.') return end != text && !*end;
  const char *digits = end + 1;
  double fraction = (double)strtoull(digits, &end, 10) / pow(10, (double)strlen(digits));
  *number += *text == '-' ? -fraction : fraction;
  return !*end && isfinite(*number);
}

static tritune_status read_axis(const tritune_parameter *given, tt_pool *pool, tt_axis *axis,
                                tritune_error *error) {
  if (!given->name || !is_name(given->name))
    return tt_invalid(error, "a parameter's name must be letters, digits and underscores");
  if (!given->value_count || !given->values)
    return tt_invalid(error, "the space is empty, since %s has no values", given->name);
  if (given->value_count > TT_MAX_VALUES)
    return tt_invalid(error, "%s has %zu values; the limit is %d", given->name, given->value_count,
                      TT_MAX_VALUES);
  const char **values = TT_NEW(pool, const char *, given->value_count);
  double *numbers = TT_NEW(pool, double, given->value_count);
  if (!values || !numbers) return tt_no_memory(error);
  *axis =
      (tt_axis){tt_pool_string(pool, given->name), values, (uint32_t)given->value_count, numbers};
  for (size_t i = 0; i < axis->count; i++) {
    if (!given->values[i] || strlen(given->values[i]) > MOST_TEXT)
      return tt_invalid(error, "value %zu of %s is NULL or has over %d bytes", i, given->name,
                        MOST_TEXT);
    values[i] = tt_pool_format(pool, "%s", given->values[i]);
    if (pool->failed) return tt_no_memory(error);
    for (size_t j = 0; j < i; j++)
      if (!strcmp(values[i], values[j]))
        return tt_invalid(error, "%s has the value %s twice", given->name, values[i]);
    if (!read_number(values[i], &numbers[i])) axis->numbers = NULL;
  }
  return TRITUNE_OK;
}

static tritune_status read_axes(const tritune_space *own, tt_pool *pool, tt_config_space *space,
                                tritune_error *error) {
  space->size = 1;
  for (size_t i = space->axis_count; i--;) {
    tt_axis *axis = &space->axes[i];
    TT_TRY(read_axis(&own->parameters[i], pool, axis, error));
    for (size_t j = i + 1; j < space->axis_count; j++)
      if (!strcmp(axis->name, space->axes[j].name))
        return tt_invalid(error, "the space has the parameter %s twice", axis->name);
    if (space->size > ((uint64_t)1 << 53) / axis->count) /* so that JSON can hold a point */
      return tt_invalid(error, "the space has more points than the limit of 2^53");
    axis->stride = space->size;
    space->size *= axis->count;
  }
  return TRITUNE_OK;
}

tritune_status tt_config_space_read(const tritune_space *given, tt_pool *pool,
                                    const tt_config_space **read, tritune_error *error) {
  tritune_space own;
  TT_TRY(TT_STRUCT_READ(tritune_space, user, &own, given, error));
  if (!own.parameter_count || !own.parameters)
    return tt_invalid(error, "the space is empty, since it has no parameters");
  if (own.parameter_count > TT_MAX_AXES)
    return tt_invalid(error, "the space has %zu parameters; the limit is %d", own.parameter_count,
                      TT_MAX_AXES);
  if (own.start_count > TT_MAX_STARTS || (own.start_count && !own.starts))
    return tt_invalid(error, "the space's starts are NULL, or more than the limit of %d",
                      TT_MAX_STARTS);
  tt_config_space *space = TT_NEW(pool, tt_config_space, 1);
  if (!space) return tt_no_memory(error);
  *space = (tt_config_space){.axes = TT_NEW(pool, tt_axis, own.parameter_count),
                             .axis_count = own.parameter_count,
                             .starts = TT_NEW(pool, tt_point, own.start_count),
                             .start_count = own.start_count,
                             .allows = own.allows,
                             .user = own.user};
  if (pool->failed) return tt_no_memory(error);
  TT_TRY(read_axes(&own, pool, space, error));
  for (size_t i = 0; i < own.start_count; i++)
    TT_TRY(tt_point_pack(space, &own.starts[i * own.parameter_count], &space->starts[i], error));
  *read = space;
  return TRITUNE_OK;
}

tt_hash tt_config_space_hash(const tt_config_space *space) {
  tt_hash hash = tt_hash_of(space->starts, space->start_count * sizeof *space->starts);
  for (const tt_axis *axis = space->axes; axis < space->axes + space->axis_count; axis++) {
    tt_hash_add_string(&hash, axis->name);
    tt_hash_add_number(&hash, axis->count);
    for (size_t i = 0; i < axis->count; i++) tt_hash_add_string(&hash, axis->values[i]);
  }
  return hash;
}

void tt_point_unpack(const tt_config_space *space, tt_point point, uint32_t *indices) {
  for (size_t i = 0; i < space->axis_count; i++)
    indices[i] = tt_point_index(&space->axes[i], point);
}

tritune_status tt_point_pack(const tt_config_space *space, const uint32_t *indices, tt_point *point,
                             tritune_error *error) {
  *point = 0;
  for (size_t i = 0; i < space->axis_count; i++) {
    const tt_axis *axis = &space->axes[i];
    if (indices[i] >= axis->count)
      return tt_invalid(error, "a point takes value %u of %s, which has only %u", indices[i],
                        axis->name, axis->count);
    *point += indices[i] * axis->stride;
  }
  return TRITUNE_OK;
}

tritune_status tt_point_is_allowed(const tt_config_space *space, tt_point point, bool *allowed,
                                   tritune_error *error) {
  uint32_t indices[TT_MAX_AXES];
  *allowed = true;
  if (!space->allows) return TRITUNE_OK;
  tt_point_unpack(space, point, indices);
  tritune_status status = space->allows(space->user, indices, allowed, error);
  if (!status) return TRITUNE_OK;
  tt_text text = {0};
  tt_point_describe(space, point, &text);
  tt_error_prefix(error, "the space's condition failed on \"%s\"", tt_text_get(&text));
  tt_text_free(&text);
  /* These two would be taken for the end of the search, and for a miss in the store. */
  return status == TRITUNE_NOT_FOUND || status == TRITUNE_NOT_TUNED ? TRITUNE_INVALID : status;
}

void tt_point_describe(const tt_config_space *space, tt_point point, tt_text *text) {
  const char *comma = "";
  for (const tt_axis *axis = space->axes; axis < space->axes + space->axis_count; axis++) {
    const char *value = axis->values[tt_point_index(axis, point)];
    if (!*value) continue;
    tt_text_add(text, "%s%s=%s", comma, axis->name, value);
    comma = ", ";
  }
}

/* The length of the longest "name=value" of the axis that the text starts with, or 0. */
static size_t read_value(const tt_axis *axis, const char *text, uint32_t *index) {
  size_t start = strlen(axis->name) + 1, longest = 0;
  if (strncmp(text, axis->name, start - 1) != 0 || text[start - 1] != '=') return 0;
  for (uint32_t i = 0; i < axis->count; i++) {
    size_t end = start + strlen(axis->values[i]);
    if (strncmp(text + start, axis->values[i], end - start) != 0 || end <= longest ||
        (text[end] && text[end] != ','))
      continue;
    longest = end;
    *index = i;
  }
  return longest;
}

bool tt_point_read(const tt_config_space *space, const char *description, tt_point *point) {
  uint32_t indices[TT_MAX_AXES];
  for (size_t i = 0; i < space->axis_count; i++)
    for (indices[i] = 0; indices[i] < space->axes[i].count && *space->axes[i].values[indices[i]];)
      indices[i]++;
  for (const char *at = description; *at; at += strspn(at, ", ")) {
    size_t length = 0;
    for (size_t i = 0; !length && i < space->axis_count; i++)
      length = read_value(&space->axes[i], at, &indices[i]);
    if (!length) return false;
    at += length;
  }
  return !tt_point_pack(space, indices, point, NULL);
}
