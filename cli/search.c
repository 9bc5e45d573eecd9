#include "search.h"

#include "console.h"
#include "json_members.h"

#include <math.h>
#include <stdlib.h>

static const uint64_t most_points = (uint64_t)1 << 53;

static bool read_parameter(json_object *json, Parameter *parameter) {
  json_object *values = member(json, "values", json_type_array);
  *parameter =
      (Parameter){get_text(json, "name"), values, values ? json_object_array_length(values) : 0};
  for (size_t i = 0; i < parameter->count; i++)
    if (!json_object_is_type(json_object_array_get_idx(values, i), json_type_string)) return false;
  return parameter->count && *parameter->name;
}

static bool read_parameters(json_object *list, Search *search) {
  search->parameter_count = json_object_array_length(list);
  search->size = 1;
  if (!search->parameter_count || search->parameter_count > MOST_PARAMETERS) return false;
  for (size_t i = search->parameter_count; i--;) {
    Parameter *parameter = &search->parameters[i];
    if (!read_parameter(json_object_array_get_idx(list, i), parameter) ||
        parameter->count > most_points / search->size)
      return false;
    parameter->stride = search->size;
    search->size *= parameter->count;
  }
  return true;
}

/* UINT64_MAX if it is no whole number. */
static uint64_t count_at(json_object *array, size_t index) {
  json_object *value = json_object_array_get_idx(array, index);
  int64_t count = json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : -1;
  return count < 0 ? UINT64_MAX : (uint64_t)count;
}

static double number_at(json_object *array, size_t index) {
  return as_number(json_object_array_get_idx(array, index));
}

static void add_step(json_object *json, Search *search) {
  if (!json_object_is_type(json, json_type_array) || json_object_array_length(json) < 5) return;
  uint64_t point = count_at(json, 0), verdict = count_at(json, 1);
  double time = verdict == TRITUNE_VERDICT_PASSED ? number_at(json, 2) : 0;
  if (point >= search->size || verdict > UINT8_MAX ||
      !tritune_verdict_name((tritune_verdict)verdict) || verdict == TRITUNE_VERDICT_NOT_REACHED ||
      (verdict == TRITUNE_VERDICT_PASSED && time == 0))
    return;
  double earlier = search->count ? search->steps[search->count - 1].seconds : 0;
  Step *step = &search->steps[search->count++];
  *step = (Step){point, (tritune_verdict)verdict, time, number_at(json, 3),
                 fmax(earlier, number_at(json, 4))};
  search->timed += time > 0;
  if (time > 0 && (!search->best || time < search->best->time_us)) search->best = step;
}

Search *search_read(json_object *json) {
  json_object *parameters = member(json, "parameters", json_type_array);
  json_object *trail = member(json, "trail", json_type_array);
  if (!parameters || !trail) return NULL;
  size_t length = json_object_array_length(trail);
  Search *search = must(calloc(1, sizeof *search + length * sizeof(Step)));
  search->effort = get_text(json, "effort");
  if (read_parameters(parameters, search))
    for (size_t i = 0; i < length; i++) add_step(json_object_array_get_idx(trail, i), search);
  if (search->count) return search;
  free(search);
  return NULL;
}

uint64_t parameter_index(const Parameter *parameter, uint64_t point) {
  return point / parameter->stride % parameter->count;
}

const char *parameter_value(const Parameter *parameter, uint64_t point) {
  return json_object_get_string(
      json_object_array_get_idx(parameter->values, parameter_index(parameter, point)));
}
