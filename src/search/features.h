/* Features turn a point into numbers, such that points with like numbers take like times. Pure. */
#ifndef TT_SEARCH_FEATURES_H
#define TT_SEARCH_FEATURES_H

#include "call/config_space.h"

enum { TT_MOST_PRODUCTS = 8, TT_MAX_FEATURES = 3 * TT_MAX_AXES + TT_MOST_PRODUCTS };

/* The logarithm of a product of parameters, such as a tile's area for each warp. */
typedef struct tt_product {
  signed char powers[TT_MAX_AXES];
  double range;
} tt_product;

typedef struct tt_features {
  const tt_config_space *space;
  size_t count;
  double priors[TT_MAX_FEATURES]; /* how much each is thought to matter before any is measured */
  /* For each axis and value: its logarithm, or else its rank, about the middle of their range. It
   * is 0 for values that are no numbers. */
  const double *sizes[TT_MAX_AXES];
  double ranges[TT_MAX_AXES];
  double cost_priors[TT_MAX_AXES]; /* the same guess for how a size raises the compile time */
  unsigned char kinds[TT_MAX_AXES];
  tt_product products[TT_MOST_PRODUCTS];
  size_t product_count;
} tt_features;

/* Returns false if memory ran out. */
bool tt_features_init(tt_features *features, const tt_config_space *space, tt_pool *pool);
/* Writes `count` numbers. Two that are 1 or more apart count as wholly unlike. */
void tt_features_of(const tt_features *features, tt_point point, float *numbers);
/* The square of the distance between two points, with each feature weighed by its prior. */
double tt_features_distance(const tt_features *features, tt_point a, tt_point b);
/* Writes the size of each of the point's values. */
void tt_features_sizes(const tt_features *features, tt_point point, double *sizes);

#endif
