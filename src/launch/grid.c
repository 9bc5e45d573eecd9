#include "launch/grid.h"

static inline bool divide(tt_grid_op op, int64_t x, int64_t y, int64_t *result) {
  if (y <= 0) return false;
  int64_t quotient = x / y, remainder = x % y; /* C rounds toward zero */
  if (op == TT_GRID_DIVIDE_UP)
    *result = quotient + (remainder > 0);
  else if (op == TT_GRID_DIVIDE_DOWN)
    *result = quotient - (remainder < 0);
  else
    *result = remainder < 0 ? remainder + y : remainder;
  return true;
}

static inline bool combine(tt_grid_op op, int64_t x, int64_t y, int64_t *result) {
  switch (op) {
  case TT_GRID_ADD: return !__builtin_add_overflow(x, y, result);
  case TT_GRID_SUBTRACT: return !__builtin_sub_overflow(x, y, result);
  case TT_GRID_MULTIPLY: return !__builtin_mul_overflow(x, y, result);
  case TT_GRID_DIVIDE_DOWN:
  case TT_GRID_DIVIDE_UP:
  case TT_GRID_REMAINDER: return divide(op, x, y, result);
  case TT_GRID_MIN: *result = x < y ? x : y; return true;
  case TT_GRID_MAX: *result = x > y ? x : y; return true;
  default: return false;
  }
}

static inline int evaluate(tt_grid_expression expression, const int64_t *sizes, size_t size_count,
                           int64_t *stack) {
  int depth = 0;
  if (expression.count > TT_MAX_GRID_STEPS) return -1;
  for (const tt_grid_step *step = expression.steps; expression.count--; step++) {
    if (step->op == TT_GRID_CONSTANT) {
      stack[depth++] = step->operand;
    } else if (step->op == TT_GRID_SIZE) {
      if ((uint64_t)step->operand >= size_count) return -1;
      stack[depth++] = sizes[step->operand];
    } else if (step->op == TT_GRID_NEGATE) {
      if (!depth || !combine(TT_GRID_SUBTRACT, 0, stack[depth - 1], &stack[depth - 1])) return -1;
    } else {
      if (depth < 2 || !combine(step->op, stack[depth - 2], stack[depth - 1], &stack[depth - 2]))
        return -1;
      depth--;
    }
  }
  return depth;
}

int tt_grid_evaluate(tt_grid_expression expression, const int64_t *sizes, size_t size_count,
                     int64_t values[TT_MAX_GRID_STEPS]) {
  return evaluate(expression, sizes, size_count, values);
}

bool tt_grid_compute(tt_grid_expression expression, const int64_t *sizes, size_t size_count,
                     uint32_t grid[3]) {
  int64_t values[TT_MAX_GRID_STEPS];
  int count = evaluate(expression, sizes, size_count, values);
  if (count < 0 || count > 3) return false;
  for (int axis = 0; axis < 3; axis++) {
    int64_t size = axis < count ? values[axis] : 1;
    if (size < 0 || size > UINT32_MAX) return false;
    grid[axis] = (uint32_t)size;
  }
  return true;
}
