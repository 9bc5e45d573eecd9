/* The little arithmetic on arrays that the search needs. A matrix is the lower triangle of a
 * symmetric one, stored row after row. Pure. */
#ifndef TT_SEARCH_ALGEBRA_H
#define TT_SEARCH_ALGEBRA_H

#include <stddef.h>

/* A long sum is kept in so many parts, its lanes, which a processor adds to at once. */
enum { TT_LANES = 8 };
#define TT_SUM_OF_LANES(x)                                                                         \
  ((((x)[0] + (x)[4]) + ((x)[2] + (x)[6])) + (((x)[1] + (x)[5]) + ((x)[3] + (x)[7])))

/* Marks a function that GCC compiles a second time for AVX2, with the same results. The loader's
 * choice between the two would crash under ThreadSanitizer, which has not started by then. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define TT_ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default"), flatten))
#else
#define TT_ALSO_FOR_AVX2
#endif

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
