#include "search/precedents.h"

#include <math.h>

/* A precedent's time counts as slower by this share for each doubling of a size. */
#define DOUBT_FOR_A_DOUBLING 0.01
/* The share of the compiles grows from this, with the square of the distance, to all of them. */
#define LEAST_SHARE 0.09
#define DOUBLINGS_FOR_ALL 16.0

typedef struct ranking {
  tt_point *points;
  double losses[TT_MOST_BEST];
  size_t count;
} ranking;

static void enter(ranking *r, tt_point point, double loss) {
  size_t at = 0;
  while (at < r->count && r->points[at] != point) at++;
  if (at == TT_MOST_BEST) at--;
  if (at < r->count && r->losses[at] <= loss) return;
  r->count += at == r->count;
  for (; at && r->losses[at - 1] > loss; at--) {
    r->points[at] = r->points[at - 1];
    r->losses[at] = r->losses[at - 1];
  }
  r->points[at] = point;
  r->losses[at] = loss;
}

size_t tt_precedents_best(const tt_precedent *precedents, size_t count,
                          tt_point points[TT_MOST_BEST]) {
  ranking r = {points};
  for (const tt_precedent *p = precedents; p < precedents + count; p++) {
    double best = INFINITY;
    for (const tt_step *step = p->steps; step < p->steps + p->count; step++)
      if (tt_step_has_time(step)) best = fmin(best, step->time_us);
    for (const tt_step *step = p->steps; step < p->steps + p->count; step++)
      if (tt_step_has_time(step))
        enter(&r, step->point, log(step->time_us / best) + DOUBT_FOR_A_DOUBLING * p->distance);
  }
  return r.count;
}

double tt_precedents_share(const tt_precedent *precedents, size_t count) {
  return count ? fmin(LEAST_SHARE + pow(precedents->distance / DOUBLINGS_FOR_ALL, 2), 1) : 1;
}
