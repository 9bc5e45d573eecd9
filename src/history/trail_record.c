#include "history/trail_record.h"

#include <math.h>
#include <stdlib.h>

#define PUT(to, key, kind, value) tt_json_put(to, key, json_object_new_##kind(value), failed)
#define PUT_DECIMAL(to, key, value) tt_json_put(to, key, tt_json_decimal(value), failed)

json_object *tt_trail_write(const tt_trail *trail, const tt_config_space *space, bool *failed) {
  json_object *object = json_object_new_object();
  PUT(object, "effort", string, tt_effort_names[trail->effort]);
  PUT(object, "finished", boolean, trail->is_finished);
  PUT_DECIMAL(object, "thinking_seconds", trail->thinking_seconds);
  json_object *parameters = PUT(object, "parameters", array, );
  for (const tt_axis *axis = space->axes; axis < space->axes + space->axis_count; axis++) {
    json_object *parameter = PUT(parameters, NULL, object, );
    PUT(parameter, "name", string, axis->name);
    json_object *values = PUT(parameter, "values", array, );
    for (size_t i = 0; i < axis->count; i++) PUT(values, NULL, string, axis->values[i]);
  }
  json_object *steps = PUT(object, "trail", array, );
  for (const tt_step *step = trail->steps; step < trail->steps + trail->count; step++) {
    json_object *one = PUT(steps, NULL, array, );
    PUT(one, NULL, int64, (int64_t)step->point);
    PUT(one, NULL, int, step->verdict);
    PUT_DECIMAL(one, NULL, step->time_us);
    PUT_DECIMAL(one, NULL, step->compile_seconds);
    PUT_DECIMAL(one, NULL, step->seconds);
  }
  return object;
}

/* Finite, and not negative. */
static double number_at(json_object *array, size_t index) {
  return fmin(fmax(json_object_get_double(json_object_array_get_idx(array, index)), 0), 0x1p53);
}

bool tt_trail_read(json_object *object, tt_trail *trail) {
  json_object *steps = tt_json_get(object, "trail", json_type_array);
  if (!steps) return true;
  *trail = (tt_trail){.exists = true,
                      .effort = TT_EXHAUSTIVE,
                      .is_finished = tt_json_flag(object, "finished"),
                      .thinking_seconds = tt_json_number(object, "thinking_seconds", 0),
                      .steps = calloc(tt_json_length(steps) + 1, sizeof *trail->steps)};
  while (trail->effort &&
         strcmp(tt_effort_names[trail->effort], tt_json_string(object, "effort")) != 0)
    trail->effort--;
  for (size_t i = 0; trail->steps && i < tt_json_length(steps); i++) {
    json_object *one = json_object_array_get_idx(steps, i);
    if (!json_object_is_type(one, json_type_array)) continue;
    tritune_verdict verdict = (tritune_verdict)fmin(number_at(one, 1), 99);
    if (tritune_verdict_name(verdict))
      trail->steps[trail->count++] =
          (tt_step){(tt_point)number_at(one, 0), verdict, number_at(one, 2), number_at(one, 3),
                    number_at(one, 4)};
  }
  return trail->steps;
}
