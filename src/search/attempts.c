#include "search/attempts.h"

#include <math.h>
#include <stdlib.h>

#include "search/algebra.h"

/* The time model is fitted again when the timed attempts have grown by this factor. */
#define GROWTH_BETWEEN_FITS 1.3
/* A compile that was not seen to end is taken to last so much longer than it was seen to. */
#define UNSEEN_FACTOR 1.5

bool tt_attempts_init(tt_attempts *a, const tt_config_space *space) {
  a->mark = INFINITY;
  return tt_features_init(&a->features, space, &a->pool) &&
         (a->times = tt_time_model_new(&a->features, &a->pool));
}

bool tt_attempts_add(tt_attempts *a, tt_point point) {
  tt_attempt *all = tt_pool_grow(&a->pool, a->all, a->count, sizeof *all);
  if (!all) return false;
  a->all = all;
  all[a->count] =
      (tt_attempt){point, NAN, .asked_at = a->now, .row = tt_time_model_add(a->times, point)};
  a->rows_are_stale |= all[a->count++].row == SIZE_MAX;
  return true;
}

static void enter_time(tt_attempts *a, size_t index) {
  if (!isfinite(a->all[index].time)) return;
  size_t at = TT_MIN(a->timed, (size_t)TT_LEADERS);
  a->timed++;
  for (; at && a->all[a->leaders[at - 1]].time > a->all[index].time; at--)
    if (at < TT_LEADERS) a->leaders[at] = a->leaders[at - 1];
  if (at < TT_LEADERS) a->leaders[at] = index;
}

void tt_attempts_tell(tt_attempts *a, size_t index, double time, double compile_seconds) {
  tt_attempt *told = &a->all[index];
  bool is_new = isnan(told->time);
  told->time = time;
  told->compile_seconds = compile_seconds;
  if (is_new) {
    a->now = fmax(a->now, told->asked_at + compile_seconds);
    if (told->row != SIZE_MAX) tt_time_model_tell(a->times, told->row, time);
    enter_time(a, index);
  } else {
    a->rows_are_stale = true;
    a->timed = 0;
    for (size_t i = 0; i < a->count; i++) enter_time(a, i);
    a->mark = fmax(a->mark, a->timed ? a->all[*a->leaders].time : INFINITY);
  }
  if (!(time < 0.99 * a->mark)) return;
  a->mark = time;
  a->count_at_mark = a->count;
}

/* A compile that failed or is outstanding says only that it takes no less than so far. A quick
 * failure must not make its neighbours look cheap. */
static void fit_costs(tt_attempts *a) {
  tt_cost_model_clear(&a->costs, &a->features);
  for (const tt_attempt *one = a->all; one < a->all + a->count; one++)
    if (isfinite(one->time) && one->compile_seconds > 0)
      tt_cost_model_add(&a->costs, one->point, one->compile_seconds);
  if (!a->costs.count) return;
  tt_cost_model_fit(&a->costs);
  for (const tt_attempt *one = a->all; one < a->all + a->count; one++) {
    double seen = isnan(one->time) ? a->now - one->asked_at : one->compile_seconds;
    if (!isfinite(one->time) && UNSEEN_FACTOR * seen > tt_cost_model_seconds(&a->costs, one->point))
      tt_cost_model_add(&a->costs, one->point, UNSEEN_FACTOR * seen);
  }
  tt_cost_model_fit(&a->costs);
}

/* Of more attempts than it has rows, the model keeps the fastest and the latest. */
static bool refill_rows(tt_attempts *a) {
  enum { FASTEST = TT_MODEL_ROWS / 2, LATEST = TT_MODEL_ROWS / 4 };
  double *times = malloc(a->count * sizeof *times);
  if (!times) return false;
  for (size_t i = 0; i < a->count; i++) times[i] = fmin(a->all[i].time, INFINITY);
  bool keeps_all = a->count <= TT_MODEL_ROWS;
  double slowest = keeps_all ? 0 : tt_sort(times, a->count)[FASTEST];
  free(times);
  tt_time_model_clear(a->times);
  for (size_t i = 0; i < a->count; i++) {
    tt_attempt *one = &a->all[i];
    bool is_kept = keeps_all || one->time < slowest || i + LATEST >= a->count || i == *a->leaders;
    one->row = is_kept ? tt_time_model_add(a->times, one->point) : SIZE_MAX;
    if (is_kept && !isnan(one->time)) tt_time_model_tell(a->times, one->row, one->time);
  }
  a->rows_are_stale = false;
  return true;
}

bool tt_attempts_renew_models(tt_attempts *a) {
  if (a->rows_are_stale && !refill_rows(a)) return false;
  if ((double)a->timed >= GROWTH_BETWEEN_FITS * (double)a->timed_at_fit + 4) {
    a->timed_at_fit = a->timed;
    tt_time_model_fit(a->times);
  }
  fit_costs(a);
  return true;
}
