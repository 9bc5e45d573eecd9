/* The search by ask and tell, on made-up spaces. */
#include <math.h>

#include "call/config_space.h"
#include "common.h"
#include "search/algebra.h"

static const char *const sides[] = {"1", "2", "4", "8", "16", "32", "64", "128", "256", "512"};
static const tritune_parameter nine[] = {{"A", sides, 10}, {"B", sides, 10}, {"C", sides, 10},
                                         {"D", sides, 10}, {"E", sides, 10}, {"F", sides, 10},
                                         {"G", sides, 10}, {"H", sides, 10}, {"I", sides, 10}};
#define SPACE(count, ...) (&(tritune_space){sizeof(tritune_space), nine, count, __VA_ARGS__})

static tritune_search *search_of(const tritune_space *space, uint64_t seed) {
  tritune_search *search;
  OK(tritune_search_create(space, rig.settings, seed, &search, &rig.error));
  return search;
}

/* A bowl whose bottom is 100, with a cliff beside it where everything fails. */
static double time_of(const uint32_t *point, size_t count) {
  double time = 100;
  for (size_t i = 0; i < count; i++)
    time *= 1 + 0.05 * pow((double)point[i] - (double)(3 + i % 4), 2);
  return point[0] + point[1] > 9 ? INFINITY : time;
}

typedef struct run {
  size_t asked;
  double best;
  uint64_t checksum;
} run;

/* Keeps `width` points outstanding, and answers the oldest. */
static run play(const tritune_space *space, uint64_t seed, size_t width) {
  tritune_search *search = search_of(space, seed);
  uint32_t points[16][COUNT(nine)] = {0};
  run r = {.best = INFINITY};
  for (size_t told = 0;; told++) {
    while (r.asked - told < width && !tritune_search_ask(search, points[r.asked % 16], NULL))
      r.asked++;
    if (told == r.asked) break;
    double time = time_of(points[told % 16], space->parameter_count);
    OK(tritune_search_tell(search, points[told % 16], time, 0.5, &rig.error));
    r.best = fmin(r.best, time);
    r.checksum = 31 * r.checksum + tt_hash_of(points[told % 16], sizeof *points).low;
  }
  tritune_search_free(search);
  return r;
}

static void a_quick_search_finds_the_best_of_a_thousand(void **state) {
  set("effort", "quick");
  for (uint64_t seed = 0; seed < 5; seed++) {
    run r = play(SPACE(3), seed, 8);
    assert_int_equal(r.asked, 64);
    assert_true(r.best == 100);
  }
}

static void a_full_one_finds_the_best_of_a_billion_and_ends(void **state) {
  run r = play(SPACE(9), 0, 16);
  assert_true(r.best == 100);
  assert_in_range(r.asked, 400, 1200);
}

static void the_seed_decides_the_questions(void **state) {
  set("effort", "quick");
  assert_true(play(SPACE(4), 1, 4).checksum == play(SPACE(4), 1, 4).checksum);
  assert_true(play(SPACE(4), 1, 4).checksum != play(SPACE(4), 2, 4).checksum);
}

static tritune_status allows_rarely(void *user, const uint32_t *point, bool *allowed,
                                    tritune_error *error) {
  *allowed = true;
  for (size_t i = 0; i < *(size_t *)user; i++) *allowed &= point[i] == point[i + 1];
  return TRITUNE_OK;
}

static void an_exhaustive_one_asks_for_each_allowed_point_once(void **state) {
  set("effort", "exhaustive");
  tritune_search *search = search_of(SPACE(4, .allows = allows_rarely, .user = &(size_t){1}), 0);
  bool seen[10][10][10] = {0};
  uint32_t point[4];
  size_t count = 0;
  for (; !tritune_search_ask(search, point, NULL); count++) {
    assert_true(point[0] == point[1] && !seen[point[1]][point[2]][point[3]]);
    seen[point[1]][point[2]][point[3]] = true;
  }
  tritune_search_free(search);
  assert_int_equal(count, 1000);
}

static void asking_without_telling_comes_to_an_end(void **state) {
  tritune_search *search = search_of(SPACE(9), 0);
  uint32_t point[COUNT(nine)];
  size_t count = 0;
  while (!tritune_search_ask(search, point, NULL)) count++;
  assert_in_range(count, 64, 1000);
  OK(tritune_search_tell(search, point, 5, 0, &rig.error));
  OK(tritune_search_ask(search, point, &rig.error));
  tritune_search_free(search);
}

static void slow_compiles_are_avoided_and_have_a_limit(void **state) {
  size_t slow[2] = {0};
  set("effort", "quick");
  for (int costs = 0; costs < 2; costs++) {
    tritune_search *search = search_of(SPACE(4), 0);
    assert_true(isinf(tritune_search_compile_limit(search)));
    for (uint32_t point[4]; !tritune_search_ask(search, point, NULL);) {
      slow[costs] += point[3] > 6;
      OK(tritune_search_tell(search, point, time_of(point, 3), costs * exp2(point[3]) / 32, NULL));
    }
    assert_true(tritune_search_compile_limit(search) >= 2 &&
                tritune_search_compile_limit(search) < 50);
    tritune_search_free(search);
  }
  assert_true(2 * slow[1] < slow[0]);
}

static tritune_status fails(void *user, const uint32_t *point, bool *allowed,
                            tritune_error *error) {
  return snprintf(error->message, sizeof error->message, "by zero"), TRITUNE_NOT_FOUND;
}

static void a_bad_space_is_refused_with_the_cause(void **state) {
  tritune_search *search;
#define REFUSED(space, text)                                                                       \
  FAILS(tritune_search_create(space, NULL, 0, &search, &rig.error), TRITUNE_INVALID, text)
#define OF(...) (&(tritune_space){sizeof(tritune_space), (tritune_parameter[]){__VA_ARGS__}, 2})
  REFUSED(NULL, "NULL");
  REFUSED(SPACE(0), "no parameters");
  REFUSED(OF({"A", sides, 2}, {"B", sides, 0}), "B has no values");
  REFUSED(OF({"A", sides, 2}, {"A", sides, 2}), "A twice");
  REFUSED(OF({"A", sides, 2}, {"B, C", sides, 2}), "letters");
  REFUSED(OF({"A", sides, 2}, {"B", (const char *[]){"x", "x"}, 2}), "x twice");
  REFUSED(SPACE(1, (uint32_t[]){10}, 1), "value 10 of A");
  REFUSED(SPACE(2, .allows = fails), "by zero");
  REFUSED(SPACE(9, .allows = allows_rarely, .user = &(size_t){7}), "loosen the conditions");
  search = search_of(SPACE(1), 0);
  FAILS(tritune_search_tell(search, (uint32_t[]){1}, NAN, 0, &rig.error), TRITUNE_INVALID, "time");
  FAILS(tritune_search_tell(search, (uint32_t[]){1}, 1, -1, &rig.error), TRITUNE_INVALID, "-1");
  FAILS(tritune_search_tell(search, (uint32_t[]){10}, 1, 0, &rig.error), TRITUNE_INVALID, "of A");
  tritune_search_free(search);
}

static void every_description_reads_back_as_its_point(void **state) {
  const tritune_parameter odd[] = {{"SHAPE", (const char *[]){"(1, 2)", "(1, 2), 3", ""}, 3},
                                   {"S", (const char *[]){"1", "1.5", "-12", "S=1"}, 4}};
  const tt_config_space *space;
  tt_pool pool = {0};
  tt_point read;
  OK(tt_config_space_read(&(tritune_space){sizeof(tritune_space), odd, 2}, &pool, &space, NULL));
  for (tt_point point = 0; point < space->size; point++) {
    tt_text text = {0};
    tt_point_describe(space, point, &text);
    assert_true(tt_point_read(space, tt_text_get(&text), &read) && read == point);
    tt_text_free(&text);
  }
  assert_false(tt_point_read(space, "SHAPE=(1, 2)", &read));
  assert_false(tt_point_read(space, "S=1, T=1", &read));
  tt_pool_free(&pool);
}

static void a_factor_solves_and_inverts_its_matrix(void **state) {
  enum { ROWS = 7 };
  double matrix[ROWS][ROWS], factor[ROWS * ROWS], x[ROWS], spare[ROWS];
  for (size_t i = 0; i < ROWS; i++) {
    for (size_t j = 0; j <= i; j++)
      factor[tt_row_start(i) + j] = matrix[i][j] = matrix[j][i] = exp2(-(double)(i - j));
    tt_factor_row(factor, i);
    x[i] = (double)i;
  }
  tt_solve(factor, x, ROWS);
  tt_invert(factor, spare, ROWS);
  for (size_t i = 0; i < ROWS; i++) {
    double product = 0;
    for (size_t j = 0; j < ROWS; j++)
      product += (double)j * factor[tt_row_start(TT_MAX(i, j)) + TT_MIN(i, j)];
    assert_float_equal(tt_dot(matrix[i], x, ROWS), i, 1e-6);
    assert_float_equal(product, x[i], 1e-6);
  }
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(a_quick_search_finds_the_best_of_a_thousand),
      TEST(a_full_one_finds_the_best_of_a_billion_and_ends),
      TEST(the_seed_decides_the_questions),
      TEST(an_exhaustive_one_asks_for_each_allowed_point_once),
      TEST(asking_without_telling_comes_to_an_end),
      TEST(slow_compiles_are_avoided_and_have_a_limit),
      TEST(a_bad_space_is_refused_with_the_cause),
      TEST(every_description_reads_back_as_its_point),
      TEST(a_factor_solves_and_inverts_its_matrix),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
