#include "search/time_model.h"

#include <math.h>
#include <stdlib.h>

#include "search/algebra.h"

/* The weights are the features', and then the variances of these three parts. */
enum { JOINT, ADDITIVE, NOISE, MORE_WEIGHTS, MAX_WEIGHTS = TT_MAX_FEATURES + MORE_WEIGHTS };
enum { MATRIX = TT_MODEL_ROWS * (TT_MODEL_ROWS + 1) / 2, FIT_STEPS = 8 };
_Static_assert(TT_MAX_FEATURES % TT_LANES == 0, "features are compared in whole sets of lanes");
/* The variance of the unknown mean, and the least of the noise. */
#define MEAN_VARIANCE 1.0
#define LEAST_NOISE 1e-4
/* Both are for the logarithm of a weight. */
#define PRIOR_VARIANCE 2.25
#define FIRST_STEP 0.35
/* The model is surer than it should be, since it was fitted to the same rows. */
#define CURIOSITY 1.5

struct tt_time_model {
  const tt_features *features;
  size_t generation; /* changes when the forecasts are void */
  double weights[MAX_WEIGHTS], log_priors[MAX_WEIGHTS];
  float scales[TT_MAX_FEATURES]; /* the features' weights again, and zeros after them */

  size_t row_count, timed_count;
  float rows[TT_MODEL_ROWS][TT_MAX_FEATURES];
  double times[TT_MODEL_ROWS]; /* NaN while outstanding */
  size_t timed[TT_MODEL_ROWS]; /* the rows that have a time, in the order told */
  /* The Cholesky factors of the covariance among all rows, and among the timed. */
  double factor[MATRIX], timed_factor[MATRIX];
  size_t factored, timed_factored;

  bool is_solved;
  double scores[TT_MODEL_ROWS], best_score; /* of the timed; lower is faster */
  double time_terms[TT_MODEL_ROWS], failure_terms[TT_MODEL_ROWS];
};

tt_time_model *tt_time_model_new(const tt_features *features, tt_pool *pool) {
  tt_time_model *m = TT_NEW(pool, tt_time_model, 1);
  if (!m) return NULL;
  m->features = features;
  memcpy(m->weights, features->priors, sizeof features->priors);
  m->weights[features->count + JOINT] = 0.5;
  m->weights[features->count + ADDITIVE] = 0.2;
  m->weights[features->count + NOISE] = 0.01;
  for (size_t i = 0; i < features->count + MORE_WEIGHTS; i++) m->log_priors[i] = log(m->weights[i]);
  return m;
}

static void void_forecasts(tt_time_model *m) {
  for (size_t i = 0; i < m->features->count; i++) m->scales[i] = (float)m->weights[i];
  m->generation++;
  m->factored = m->timed_factored = 0;
  m->is_solved = false;
}

void tt_time_model_clear(tt_time_model *m) {
  m->row_count = m->timed_count = 0;
  void_forecasts(m);
}

size_t tt_time_model_add(tt_time_model *m, tt_point point) {
  if (m->row_count == TT_MODEL_ROWS) return SIZE_MAX;
  tt_features_of(m->features, point, m->rows[m->row_count]);
  m->times[m->row_count] = NAN;
  m->is_solved = false;
  return m->row_count++;
}

void tt_time_model_tell(tt_time_model *m, size_t row, double time) {
  m->times[row] = time;
  if (isfinite(time)) m->timed[m->timed_count++] = row;
  m->is_solved = false;
}

/* How far apart two features are, up to 1. It has no branch, so that many go at once. */
static inline float gap_of(float a, float b) {
  float gap = fabsf(a - b);
  return (gap + 1 - fabsf(gap - 1)) / 2;
}

static double weight(const tt_time_model *m, size_t which) {
  return m->weights[m->features->count + which];
}

typedef struct relation {
  float distance, likeness;
} relation;

static relation relate(const tt_time_model *m, const float *a, const float *b) {
  float squares[TT_LANES] = {0}, likes[TT_LANES] = {0};
  for (size_t i = 0; i < m->features->count; i += TT_LANES) {
    /* At -O3, GCC would unroll this loop first, and then make much slower code of it. */
#pragma GCC unroll 1
    for (size_t j = 0; j < TT_LANES; j++) {
      float gap = gap_of(a[i + j], b[i + j]);
      squares[j] += m->scales[i + j] * gap * gap;
      likes[j] += m->scales[i + j] * (1 - gap);
    }
  }
  return (relation){sqrtf(3 * TT_SUM_OF_LANES(squares)), TT_SUM_OF_LANES(likes)};
}

static double covariance(const tt_time_model *m, const float *a, const float *b) {
  relation r = relate(m, a, b);
  return weight(m, JOINT) * (1 + r.distance) * expf(-r.distance) +
         weight(m, ADDITIVE) * r.likeness + MEAN_VARIANCE;
}

/* `order` says which rows the factor is of; NULL for all. */
TT_ALSO_FOR_AVX2 static void extend_factor(const tt_time_model *m, double *factor, size_t *done,
                                           const size_t *order, size_t count) {
  for (; *done < count; ++*done) {
    double *row = factor + tt_row_start(*done);
    const float *own = m->rows[order ? order[*done] : *done];
    for (size_t i = 0; i <= *done; i++) row[i] = covariance(m, own, m->rows[order ? order[i] : i]);
    row[*done] += weight(m, NOISE) + LEAST_NOISE;
    tt_factor_row(factor, *done);
  }
}

/* Scores have a mean of 0 and a variance of 1. They spread the fast times out, since only those
 * have to be told apart, and squeeze the slow ones together. */
static void score_times(tt_time_model *m) {
  size_t n = m->timed_count;
  double *scores = m->scores, sum = 0, squares = 0;
  for (size_t i = 0; i < n; i++) scores[i] = m->times[m->timed[i]];
  tt_sort(scores, n);
  double best = scores[0], scale = log(scores[n / 4] / best) + 1e-3;
  for (size_t i = 0; i < n; i++)
    sum += scores[i] = log1p(log(m->times[m->timed[i]] / best) / scale);
  for (size_t i = 0; i < n; i++) squares += pow(scores[i] - sum / (double)n, 2);
  double deviation = sqrt(squares / (double)n) + 1e-12;
  for (size_t i = 0; i < n; i++) scores[i] = (scores[i] - sum / (double)n) / deviation;
  m->best_score = -sum / (double)n / deviation;
}

/* The gradient of the timed rows' log likelihood, by the logarithm of each weight. */
TT_ALSO_FOR_AVX2 static void find_gradient(tt_time_model *m, double *gradient) {
  size_t n = m->timed_count, count = m->features->count;
  double *inverse = m->timed_factor, *terms = m->time_terms;
  void_forecasts(m);
  extend_factor(m, inverse, &m->timed_factored, m->timed, n);
  tt_solve(inverse, memcpy(terms, m->scores, n * sizeof *terms), n);
  tt_invert(inverse, m->failure_terms, n);
  memset(gradient, 0, (count + MORE_WEIGHTS) * sizeof *gradient);
  for (size_t i = 0; i < n; i++) {
    for (size_t j = 0; j <= i; j++) {
      const float *a = m->rows[m->timed[i]], *b = m->rows[m->timed[j]];
      relation r = relate(m, a, b);
      double pull = (terms[i] * terms[j] - inverse[tt_row_start(i) + j]) / (i == j ? 2 : 1);
      double joint = pull * expf(-r.distance);
      gradient[count + JOINT] += joint * (1 + r.distance);
      gradient[count + ADDITIVE] += pull * r.likeness;
      gradient[count + NOISE] += i == j ? pull : 0;
      for (size_t f = 0; f < count; f++) {
        double gap = gap_of(a[f], b[f]);
        gradient[f] +=
            pull * weight(m, ADDITIVE) * (1 - gap) - 1.5 * joint * weight(m, JOINT) * gap * gap;
      }
    }
  }
  for (size_t i = 0; i < count + MORE_WEIGHTS; i++) gradient[i] *= m->weights[i];
}

/* Each weight climbs by steps that grow while its gradient keeps its sign, and shrink when it
 * turns. A normal prior on the logarithms holds them back while there are few rows. */
void tt_time_model_fit(tt_time_model *m) {
  size_t count = m->features->count + MORE_WEIGHTS;
  double gradient[MAX_WEIGHTS], steps[MAX_WEIGHTS] = {0};
  score_times(m);
  for (int turn = 0; turn < FIT_STEPS; turn++) {
    find_gradient(m, gradient);
    for (size_t i = 0; i < count; i++) {
      double slope = gradient[i] - (log(m->weights[i]) - m->log_priors[i]) / PRIOR_VARIANCE;
      double size = turn ? fabs(steps[i]) * (slope * steps[i] > 0 ? 1.2 : 0.5) : FIRST_STEP;
      steps[i] = copysign(size, slope);
      m->weights[i] *= exp(steps[i]);
    }
  }
  void_forecasts(m);
}

static void solve(tt_time_model *m) {
  double *terms = m->failure_terms;
  extend_factor(m, m->factor, &m->factored, NULL, m->row_count);
  extend_factor(m, m->timed_factor, &m->timed_factored, m->timed, m->timed_count);
  score_times(m);
  tt_solve(m->timed_factor, memcpy(terms, m->scores, m->timed_count * sizeof *terms),
           m->timed_count);
  memset(m->time_terms, 0, sizeof m->time_terms);
  for (size_t i = 0; i < m->timed_count; i++) m->time_terms[m->timed[i]] = terms[i];
  for (size_t i = 0; i < m->row_count; i++) terms[i] = isinf(m->times[i]) ? 1 : 0;
  tt_solve(m->factor, terms, m->row_count);
  m->is_solved = true;
}

TT_ALSO_FOR_AVX2 static void renew(const tt_time_model *m, tt_point point, tt_forecast *f) {
  if (!f->generation)
    tt_features_of(m->features, point, memset(f->features, 0, sizeof f->features));
  if (f->generation != m->generation) {
    f->generation = m->generation;
    f->rows = 0;
    f->variance = covariance(m, f->features, f->features);
  }
  for (size_t i = f->rows; i < m->row_count; i++)
    f->solved[i] = f->covariances[i] = covariance(m, f->features, m->rows[i]);
  tt_solve_forward(m->factor, f->solved, f->rows, m->row_count);
  f->variance -= tt_dot(f->solved + f->rows, f->solved + f->rows, m->row_count - f->rows);
  f->rows = m->row_count;
}

double tt_time_model_promise(tt_time_model *m, tt_point point, tt_forecast *f) {
  if (!m->is_solved) solve(m);
  renew(m, point, f);
  double deviation = CURIOSITY * sqrt(fmax(f->variance, 1e-9));
  double z = (m->best_score - tt_dot(f->covariances, m->time_terms, f->rows)) / deviation;
  double gain = deviation * (z * erfc(-z * M_SQRT1_2) / 2 + exp(-z * z / 2) / sqrt(2 * M_PI));
  double success = fmin(fmax(1 - tt_dot(f->covariances, m->failure_terms, f->rows), 0.02), 1);
  return gain * success * success;
}
