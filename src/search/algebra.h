/* The little arithmetic on arrays that the search needs. A matrix is the lower triangle of a
 * symmetric one, stored row after row. Pure. */
#ifndef TT_SEARCH_ALGEBRA_H
#define TT_SEARCH_ALGEBRA_H

#include <stddef.h>

/* Where a row starts, and so the size of a matrix with that many rows. */
static inline size_t tt_row_start(size_t row) {
  return row * (row + 1) / 2;
}

/* Sorts in ascending order, and returns the values. */
double *tt_sort(double *values, size_t count);
double tt_dot(const double *a, const double *b, size_t count);
/* Turns one row of a matrix into that of its Cholesky factor. The rows above are done already. */
void tt_factor_row(double *factor, size_t row);
/* Solves factor * x = values in place. The entries before `from` are solved already. */
void tt_solve_forward(const double *factor, double *values, size_t from, size_t count);
/* Solves matrix * x = values in place, given the matrix's factor. */
void tt_solve(const double *factor, double *values, size_t count);
/* Turns a factor into the inverse of its matrix. `spare` has room for one row. */
void tt_invert(double *factor, double *spare, size_t count);

#endif
