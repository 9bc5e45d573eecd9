#include "search/features.h"

#include <math.h>

/* The features of one axis. */
enum { HAS_PLACE = 1, HAS_IDENTITY = 2, HAS_POWER = 4 };

static bool is_power_of_two(double number) {
  int exponent;
  return frexp(number, &exponent) == 0.5;
}

static size_t count_powers_of_two(const tt_axis *axis) {
  size_t count = 0;
  for (size_t i = 0; axis->numbers && i < axis->count; i++)
    count += is_power_of_two(axis->numbers[i]);
  return count;
}

static bool measure_axis(tt_features *f, size_t index, tt_pool *pool) {
  const tt_axis *axis = &f->space->axes[index];
  double *sizes = TT_NEW(pool, double, axis->count), low = INFINITY, high = -INFINITY;
  if (!(f->sizes[index] = sizes) || !axis->numbers) return sizes;
  bool are_positive = true;
  for (size_t i = 0; i < axis->count; i++) are_positive &= axis->numbers[i] > 0;
  for (size_t i = 0; i < axis->count; i++) {
    if (are_positive) sizes[i] = log2(axis->numbers[i]);
    for (size_t j = 0; !are_positive && j < axis->count; j++)
      sizes[i] += axis->numbers[j] < axis->numbers[i];
    low = fmin(low, sizes[i]);
    high = fmax(high, sizes[i]);
  }
  for (size_t i = 0; i < axis->count; i++) sizes[i] -= (low + high) / 2;
  f->ranges[index] = high - low;
  return true;
}

static void add_axis_features(tt_features *f, size_t index) {
  const tt_axis *axis = &f->space->axes[index];
  size_t powers = count_powers_of_two(axis);
  if (axis->count > 2 && f->ranges[index] > 0) {
    f->kinds[index] |= HAS_PLACE;
    f->priors[f->count++] = 1.5;
  }
  if (axis->count > 1) {
    f->priors[f->count++] = f->kinds[index] ? 0.045 : 0.45;
    f->kinds[index] |= HAS_IDENTITY;
  }
  if (axis->count > 3 && powers > 1 && powers < axis->count) {
    f->kinds[index] |= HAS_POWER;
    f->priors[f->count++] = 0.3;
  }
}

/* Triton's tiles have sides that are powers of two, and their names are the user's. */
static bool is_tile_side(const tt_axis *axis) {
  double largest = 0;
  for (size_t i = 0; axis->numbers && i < axis->count; i++)
    largest = fmax(largest, axis->numbers[i]);
  return count_powers_of_two(axis) == axis->count && largest >= 32 && axis->count > 1 &&
         strncmp(axis->name, "num_", 4) != 0 && strcmp(axis->name, "maxnreg") != 0;
}

static void add_product(tt_features *f, tt_product product, double prior) {
  size_t factors = 0;
  for (size_t i = 0; i < f->space->axis_count; i++) {
    product.range += product.powers[i] ? f->ranges[i] : 0;
    factors += product.powers[i] && f->ranges[i] > 0;
  }
  if (factors < 2 || f->product_count == TT_MOST_PRODUCTS) return;
  f->products[f->product_count++] = product;
  f->priors[f->count++] = prior;
}

/* What a GPU runs out of is a product: registers go by two sides over the warps, and shared memory
 * by the sides and the stages. The first two sides are the likeliest to be the output's. */
static void add_products(tt_features *f) {
  size_t sides[TT_MAX_AXES], side_count = 0;
  tt_product per_warp = {0}, staged = {0};
  for (size_t i = 0; i < f->space->axis_count; i++) {
    const tt_axis *axis = &f->space->axes[i];
    if (!strcmp(axis->name, "num_warps")) per_warp.powers[i] = -1;
    if (!strcmp(axis->name, "num_stages") || is_tile_side(axis)) staged.powers[i] = 1;
    if (is_tile_side(axis)) sides[side_count++] = i;
    f->cost_priors[i] = (is_tile_side(axis) + per_warp.powers[i]) / 2.0;
  }
  add_product(f, staged, 3);
  for (size_t second = side_count > 1; second < side_count; second++)
    for (size_t first = 0; first < TT_MAX(second, 1); first++) {
      tt_product area = per_warp;
      area.powers[sides[first]] = area.powers[sides[second]] = 1;
      add_product(f, area, second < 2 ? 3 : 0.3);
    }
}

bool tt_features_init(tt_features *f, const tt_config_space *space, tt_pool *pool) {
  *f = (tt_features){.space = space};
  for (size_t i = 0; i < space->axis_count; i++) {
    if (!measure_axis(f, i, pool)) return false;
    add_axis_features(f, i);
  }
  add_products(f);
  return true;
}

void tt_features_sizes(const tt_features *f, tt_point point, double *sizes) {
  for (size_t i = 0; i < f->space->axis_count; i++)
    sizes[i] = f->sizes[i][tt_point_index(&f->space->axes[i], point)];
}

void tt_features_of(const tt_features *f, tt_point point, float *numbers) {
  double sizes[TT_MAX_AXES];
  size_t axis_count = f->space->axis_count;
  for (size_t i = 0; i < axis_count; i++) {
    const tt_axis *axis = &f->space->axes[i];
    uint32_t index = tt_point_index(axis, point);
    sizes[i] = f->sizes[i][index];
    if (f->kinds[i] & HAS_PLACE) *numbers++ = (float)(sizes[i] / f->ranges[i]);
    if (f->kinds[i] & HAS_IDENTITY) *numbers++ = (float)index;
    if (f->kinds[i] & HAS_POWER) *numbers++ = is_power_of_two(axis->numbers[index]);
  }
  for (const tt_product *p = f->products; p < f->products + f->product_count; p++) {
    double sum = 0;
    for (size_t i = 0; i < axis_count; i++) sum += p->powers[i] * sizes[i];
    *numbers++ = (float)(sum / p->range);
  }
}

double tt_features_distance(const tt_features *f, tt_point a, tt_point b) {
  float numbers[2][TT_MAX_FEATURES] = {0};
  double sum = 0;
  tt_features_of(f, a, numbers[0]);
  tt_features_of(f, b, numbers[1]);
  for (size_t i = 0; i < f->count; i++)
    sum += f->priors[i] * fmin(pow(numbers[0][i] - numbers[1][i], 2), 1);
  return sum;
}
