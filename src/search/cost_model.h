/* A model of how long a point takes to compile: the logarithm of the time is linear in the sizes of
 * its values. Pure. */
#ifndef TT_SEARCH_COST_MODEL_H
#define TT_SEARCH_COST_MODEL_H

#include "search/features.h"

enum { TT_COST_TERMS = TT_MAX_AXES + 1 };

typedef struct tt_cost_model {
  const tt_features *features;
  size_t count; /* of the compiles that it has learned from */
  double matrix[TT_COST_TERMS * (TT_COST_TERMS + 1) / 2], sums[TT_COST_TERMS], squares;
  double slopes[TT_COST_TERMS], deviation;
} tt_cost_model;

void tt_cost_model_clear(tt_cost_model *model, const tt_features *features);
void tt_cost_model_add(tt_cost_model *model, tt_point point, double seconds);
/* Takes in what has been added. */
void tt_cost_model_fit(tt_cost_model *model);
/* The median. */
double tt_cost_model_seconds(const tt_cost_model *model, tt_point point);
/* The chance that a compile with that median ends within the limit. */
double tt_cost_model_chance(const tt_cost_model *model, double seconds, double limit);

#endif
