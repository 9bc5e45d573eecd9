#include "problem/rank.h"

#include <math.h>

double tt_tie_margin(double time) {
  return fmax(0.01 * time, 0.04); /* the floor is about one tick of a GPU's event clock */
}

double tt_scratch_window(const tritune_settings *settings) {
  return settings->prefer_less_scratch ? fmax(settings->scratch_window * 1e6, 1e-9) : 0;
}

static tt_entrant *next_best(tt_entrant *entrants, size_t count, double window) {
  tt_entrant *fastest = NULL, *chosen = NULL, *end = entrants + count;
  for (tt_entrant *e = entrants; e < end; e++)
    if (e->rank == SIZE_MAX &&
        (!fastest || e->last_resort < fastest->last_resort ||
         (e->last_resort == fastest->last_resort && e->time < fastest->time)))
      fastest = e;
  if (!fastest) return NULL;
  uint64_t scratch = UINT64_MAX;
  double time = INFINITY; /* the best among those with the least scratch */
  for (tt_entrant *e = entrants; e < end; e++) {
    if (e->rank != SIZE_MAX || e->last_resort != fastest->last_resort ||
        e->time > fastest->time + window)
      continue;
    if (e->scratch_bytes < scratch || (e->scratch_bytes == scratch && e->time < time))
      scratch = e->scratch_bytes, time = e->time;
  }
  for (tt_entrant *e = entrants; !chosen && e < end; e++)
    if (e->rank == SIZE_MAX && e->last_resort == fastest->last_resort && !e->loses_ties &&
        e->time <= time + tt_tie_margin(time) && (window <= 0 || e->scratch_bytes == scratch))
      chosen = e;
  return chosen ? chosen : fastest;
}

void tt_rank(tt_entrant *entrants, size_t count, double window) {
  for (size_t i = 0; i < count; i++) entrants[i].rank = SIZE_MAX;
  size_t rank = 0;
  for (tt_entrant *next; (next = next_best(entrants, count, window));) next->rank = rank++;
}
