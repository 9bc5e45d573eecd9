#include "search/algebra.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double *tt_sort(double *values, size_t count) {
  qsort(values, count, sizeof *values, ascending);
  return values;
}

/* Several sums at once, which a compiler may not arrange by itself. */
static inline double dot(const double *a, const double *b, size_t count) {
  double sums[TT_LANES] = {0}, rest = 0;
  size_t i = 0;
  for (; i + TT_LANES <= count; i += TT_LANES)
    for (size_t j = 0; j < TT_LANES; j++) sums[j] += a[i + j] * b[i + j];
  for (; i < count; i++) rest += a[i] * b[i];
  return TT_SUM_OF_LANES(sums) + rest;
}

TT_ALSO_FOR_AVX2 double tt_dot(const double *a, const double *b, size_t count) {
  return dot(a, b, count);
}

TT_ALSO_FOR_AVX2 void tt_solve_forward(const double *factor, double *values, size_t from,
                                       size_t count) {
  for (size_t i = from; i < count; i++) {
    const double *row = factor + tt_row_start(i);
    values[i] = (values[i] - dot(row, values, i)) / row[i];
  }
}

void tt_factor_row(double *factor, size_t row) {
  double *own = factor + tt_row_start(row);
  tt_solve_forward(factor, own, 0, row);
  own[row] = sqrt(fmax(own[row] - tt_dot(own, own, row), 1e-9));
}

static void add_multiple(double *restrict to, const double *restrict from, double factor,
                         size_t count) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4)
    for (size_t j = 0; j < 4; j++) to[i + j] += factor * from[i + j];
  for (; i < count; i++) to[i] += factor * from[i];
}

TT_ALSO_FOR_AVX2 void tt_solve(const double *factor, double *values, size_t count) {
  tt_solve_forward(factor, values, 0, count);
  for (size_t i = count; i--;) {
    const double *row = factor + tt_row_start(i);
    values[i] /= row[i];
    add_multiple(values, row, -values[i], i);
  }
}

/* First the factor is inverted, and then multiplied by its transpose. */
TT_ALSO_FOR_AVX2 void tt_invert(double *factor, double *spare, size_t count) {
  for (size_t i = 0; i < count; i++) {
    double *row = factor + tt_row_start(i);
    memset(spare, 0, i * sizeof *spare);
    for (size_t k = 0; k < i; k++)
      add_multiple(spare, factor + tt_row_start(k), -row[k] / row[i], k + 1);
    memcpy(row, spare, i * sizeof *spare);
    row[i] = 1 / row[i];
  }
  for (size_t i = 0; i < count; i++) {
    memset(spare, 0, (i + 1) * sizeof *spare);
    for (size_t k = i; k < count; k++)
      add_multiple(spare, factor + tt_row_start(k), factor[tt_row_start(k) + i], i + 1);
    memcpy(factor + tt_row_start(i), spare, (i + 1) * sizeof *spare);
  }
}
