#include "search/cost_model.h"

#include <math.h>

#include "search/algebra.h"

/* Differences among times shorter than this mean nothing. */
#define LEAST_SECONDS 0.05

/* The prior is as strong as one compile for each axis. */
void tt_cost_model_clear(tt_cost_model *m, const tt_features *features) {
  size_t axes = features->space->axis_count;
  *m = (tt_cost_model){.features = features};
  for (size_t i = 0; i < axes; i++) {
    m->matrix[tt_row_start(i) + i] = 1;
    m->slopes[i] = m->sums[i] = features->cost_priors[i];
    m->squares += m->sums[i] * m->sums[i];
  }
  m->matrix[tt_row_start(axes) + axes] = 1e-3;
}

static size_t terms_of(const tt_cost_model *m, tt_point point, double *terms) {
  size_t axes = m->features->space->axis_count;
  tt_features_sizes(m->features, point, terms);
  terms[axes] = 1;
  return axes + 1;
}

void tt_cost_model_add(tt_cost_model *m, tt_point point, double seconds) {
  double terms[TT_COST_TERMS], cost = log2(seconds + LEAST_SECONDS);
  for (size_t i = 0, count = terms_of(m, point, terms); i < count; i++) {
    for (size_t j = 0; j <= i; j++) m->matrix[tt_row_start(i) + j] += terms[i] * terms[j];
    m->sums[i] += terms[i] * cost;
  }
  m->squares += cost * cost;
  m->count++;
}

void tt_cost_model_fit(tt_cost_model *m) {
  size_t count = m->features->space->axis_count + 1;
  double factor[TT_COUNT(m->matrix)];
  memcpy(factor, m->matrix, sizeof factor);
  for (size_t i = 0; i < count; i++) tt_factor_row(factor, i);
  tt_solve(factor, memcpy(m->slopes, m->sums, sizeof m->sums), count);
  double unexplained = fmax(m->squares - tt_dot(m->slopes, m->sums, count), 0);
  double freedom = (double)(m->count > count ? m->count - count : 0) + 2;
  m->deviation = sqrt((unexplained + 0.5) / freedom * (1 + (double)count / (double)(m->count + 1)));
}

double tt_cost_model_seconds(const tt_cost_model *m, tt_point point) {
  double terms[TT_COST_TERMS];
  size_t count = terms_of(m, point, terms);
  return exp2(tt_dot(terms, m->slopes, count));
}

double tt_cost_model_chance(const tt_cost_model *m, double seconds, double limit) {
  return erfc(log2(seconds / limit) / m->deviation * M_SQRT1_2) / 2;
}
