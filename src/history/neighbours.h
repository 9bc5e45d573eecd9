/* What the store knows of a problem's neighbours: other shapes and other devices, with a list or a
 * space, under the same name. */
#ifndef TT_HISTORY_NEIGHBOURS_H
#define TT_HISTORY_NEIGHBOURS_H

#include "problem/problem.h"
#include "problem/trail.h"

enum { TT_NEIGHBOURS = 6, TT_BEST_OF_A_NEIGHBOUR = 4 };

typedef struct tt_neighbours {
  /* Descriptions of configs that the space has: each neighbour's best, the nearest neighbour first,
   * then each one's second, and so on. Some may be equal. */
  const char *best[TT_NEIGHBOURS * TT_BEST_OF_A_NEIGHBOUR];
  size_t best_count;
  tt_precedent precedents[TT_NEIGHBOURS]; /* the nearest first */
  size_t precedent_count;
} tt_neighbours;

/* What cannot be read is left out. The result points into the pool. */
void tt_neighbours_find(const tt_problem *problem, const tt_space *space, tt_pool *pool,
                        tt_neighbours *found);

#endif
