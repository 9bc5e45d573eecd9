/* The configs that were best for a problem's neighbours: other shapes and other devices, with a
 * list or a space, under the same name. */
#ifndef TT_HISTORY_NEIGHBOURS_H
#define TT_HISTORY_NEIGHBOURS_H

#include "problem/problem.h"

enum { TT_NEIGHBOURS = 6, TT_POINTS_OF_A_NEIGHBOUR = 4 };

/* Writes those that are points of the space: each neighbour's best, the nearest neighbour first,
 * then each one's second, and so on. Returns how many there are; some may be equal. */
size_t tt_neighbours_best(const tt_problem *problem, const tt_config_space *space,
                          tt_point points[TT_NEIGHBOURS * TT_POINTS_OF_A_NEIGHBOUR]);

#endif
