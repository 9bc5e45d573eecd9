/* Grid expressions. */
#include "launch/grid.h"

#include "common.h"

#define NUMBER(value)                                                                              \
  { TT_GRID_CONSTANT, value }
#define STEPS(...)                                                                                 \
  (tt_grid_expression) {                                                                           \
    (tt_grid_step[]){__VA_ARGS__}, COUNT(((tt_grid_step[]){__VA_ARGS__}))                          \
  }

static const int64_t sizes[] = {1000, -7};
static uint32_t grid[3];

static bool computes(tt_grid_expression expression) {
  return tt_grid_compute(expression, sizes, COUNT(sizes), grid);
}

static void axes_come_from_sizes_and_the_rest_are_one(void **state) {
  assert_true(computes(STEPS({TT_GRID_SIZE, 0}, NUMBER(128), {TT_GRID_DIVIDE_UP}, NUMBER(132),
                             {TT_GRID_SIZE, 0}, {TT_GRID_MIN})));
  assert_memory_equal(grid, ((uint32_t[]){8, 132, 1}), sizeof grid);
}

static void division_of_a_negative_rounds_as_in_python(void **state) {
  assert_true(computes(STEPS({TT_GRID_SIZE, 1}, NUMBER(2), {TT_GRID_DIVIDE_DOWN}, {TT_GRID_NEGATE},
                             {TT_GRID_SIZE, 1}, NUMBER(2), {TT_GRID_DIVIDE_UP}, {TT_GRID_NEGATE},
                             {TT_GRID_SIZE, 1}, NUMBER(5), {TT_GRID_REMAINDER})));
  assert_memory_equal(grid, ((uint32_t[]){4, 3, 3}), sizeof grid);
}

static void what_is_malformed_or_out_of_range_is_refused(void **state) {
  assert_false(computes(STEPS(NUMBER(1), {TT_GRID_ADD})));
  assert_false(computes(STEPS({TT_GRID_SIZE, 2})));
  assert_false(computes(STEPS({TT_GRID_SIZE, 1})));
  assert_false(computes(STEPS(NUMBER(1), NUMBER(0), {TT_GRID_DIVIDE_DOWN})));
  assert_false(computes(STEPS(NUMBER(INT64_MIN), NUMBER(2), {TT_GRID_MULTIPLY})));
  assert_false(computes(STEPS(NUMBER(1ll << 32))));
  assert_false(computes(STEPS(NUMBER(1), NUMBER(1), NUMBER(1), NUMBER(1))));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(axes_come_from_sizes_and_the_rest_are_one),
      cmocka_unit_test(division_of_a_negative_rounds_as_in_python),
      cmocka_unit_test(what_is_malformed_or_out_of_range_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
