/* A grid as an expression of a launch's sizes. The expression is a list of steps that work on a
 * stack of 64-bit integers and leave the grid's axes on it. Axes that it leaves out are 1.
 *
 * This is pure and needs nothing else of the library, so the Python extension compiles it too. */
#ifndef TT_LAUNCH_GRID_H
#define TT_LAUNCH_GRID_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TT_MAX_GRID_STEPS = 64 };

typedef enum tt_grid_op {
  TT_GRID_CONSTANT, /* pushes the operand */
  TT_GRID_SIZE,     /* pushes the size whose index is the operand */
  TT_GRID_NEGATE,
  /* Each of the rest replaces the two topmost values with one. A divisor must be positive. */
  TT_GRID_ADD,
  TT_GRID_SUBTRACT,
  TT_GRID_MULTIPLY,
  TT_GRID_DIVIDE_DOWN,
  TT_GRID_DIVIDE_UP,
  TT_GRID_REMAINDER, /* of dividing down, so it is never negative */
  TT_GRID_MIN,
  TT_GRID_MAX
} tt_grid_op;

typedef struct tt_grid_step {
  tt_grid_op op;
  int64_t operand;
} tt_grid_step;

typedef struct tt_grid_expression {
  const tt_grid_step *steps;
  size_t count;
} tt_grid_expression;

/* Returns the count of values left, or -1 if the expression is malformed or a step overflows. */
int tt_grid_evaluate(tt_grid_expression expression, const int64_t *sizes, size_t size_count,
                     int64_t values[TT_MAX_GRID_STEPS]);
/* Returns false if the expression is malformed, a step overflows, or an axis is out of range. */
bool tt_grid_compute(tt_grid_expression expression, const int64_t *sizes, size_t size_count,
                     uint32_t grid[3]);

#endif
