/* Draws points of a space, and remembers what is known of each one that it has met. The caller's
 * condition is asked only once about a point. Seeded, and otherwise pure. */
#ifndef TT_SEARCH_SAMPLER_H
#define TT_SEARCH_SAMPLER_H

#include "call/config_space.h"

typedef struct tt_known_point {
  tt_point point;
  uint32_t attempt; /* 1 plus its number among those that were asked for, or 0 */
  bool is_used;     /* this slot of the table */
  bool is_judged, is_allowed;
  bool is_prospect; /* the search is weighing it */
  bool is_in_pool;  /* a precedent has compiled it, or failed to */
} tt_known_point;

/* Set the first two and zero the rest. */
typedef struct tt_sampler {
  const tt_config_space *space;
  uint64_t random;
  tt_known_point *table;
  size_t capacity, count;
  uint64_t drawn, key; /* of the shuffled order */
} tt_sampler;

/* A number below the limit. */
uint64_t tt_sampler_random(tt_sampler *sampler, uint64_t limit);
/* The pointer lasts until the next point is met. NULL if memory ran out. */
tt_known_point *tt_sampler_meet(tt_sampler *sampler, tt_point point);
/* Sets `found` to NULL unless the point is allowed and has not been asked for. */
tritune_status tt_sampler_judge(tt_sampler *sampler, tt_point point, tt_known_point **found,
                                tritune_error *error);
/* The same for the next such point in a shuffled order of the whole space. It gives up after
 * `tries` points, and at the end of that order. */
tritune_status tt_sampler_draw(tt_sampler *sampler, size_t tries, tt_known_point **found,
                               tritune_error *error);
void tt_sampler_free(tt_sampler *sampler);

#endif
