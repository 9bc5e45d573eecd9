/* A precedent is a finished search of the same space, on the same device, for arguments of other
 * sizes. The points that precedents have timed are the kernel's pool of binaries: trying one costs
 * no compile. This says which of them a new search should time. Pure. */
#ifndef TT_SEARCH_PRECEDENTS_H
#define TT_SEARCH_PRECEDENTS_H

#include "problem/trail.h"

enum { TT_MOST_BEST = 64 };

/* Writes the pool's best points and returns how many there are. A point is as good as its best
 * showing, where a farther precedent counts for less. */
size_t tt_precedents_best(const tt_precedent *precedents, size_t count,
                          tt_point points[TT_MOST_BEST]);
/* The share of a search's usual compiles that is left to do. The nearest precedent is first. */
double tt_precedents_share(const tt_precedent *precedents, size_t count);

#endif
