/* A model of how fast a point is, and of how likely it is to fail: a Gaussian process over the
 * features. Its covariance has a joint part (Matérn 3/2), for features that act together, and an
 * additive part, by which what one feature does in one place carries over to others.
 *
 * It learns from rows, each a point that has been asked for.
 * One that is outstanding or has failed makes the model surer near it, and does not move the time
 * that is expected there. Rows are only ever added, so a forecast is cheap to renew. Pure. */
#ifndef TT_SEARCH_TIME_MODEL_H
#define TT_SEARCH_TIME_MODEL_H

#include "search/features.h"

enum { TT_MODEL_ROWS = 224 };

/* What the model has worked out for one point. Starts with `generation` 0. */
typedef struct tt_forecast {
  size_t generation, rows;
  double variance;
  float features[TT_MAX_FEATURES];
  double covariances[TT_MODEL_ROWS], solved[TT_MODEL_ROWS];
} tt_forecast;

typedef struct tt_time_model tt_time_model;

/* NULL if memory ran out. */
tt_time_model *tt_time_model_new(const tt_features *features, tt_pool *pool);
/* Forgets the rows, and keeps what it has learned of how much each feature matters. */
void tt_time_model_clear(tt_time_model *model);
/* Adds an outstanding row, if there is room, and returns its number or SIZE_MAX. */
size_t tt_time_model_add(tt_time_model *model, tt_point point);
/* The time is infinite for a failure. */
void tt_time_model_tell(tt_time_model *model, size_t row, double time);
/* Learns from the timed rows how much each feature matters. */
void tt_time_model_fit(tt_time_model *model);
/* The gain over the best time that trying a point is expected to bring, on the model's own scale.
 * There must be a timed row. */
double tt_time_model_promise(tt_time_model *model, tt_point point, tt_forecast *forecast);

#endif
