#include "tune/race.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_ROUNDS = 3, ROUNDS_FOR_BOUNDS = 5 };
/* How long a race may run once it has bounds, and once it has the least rounds. */
#define USUAL_SECONDS 0.1
#define MOST_SECONDS 1.0

/* Times closer than this are a tie. The floor is about one tick of a GPU's event clock. */
static double margin_at(double time) {
  return fmax(0.01 * time, 0.04);
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

typedef struct summary {
  double least, median, half_range;
  double low, high; /* order statistics that hold the true median, whatever the noise is like */
} summary;

static summary summarize(const double *values, uint32_t n) {
  double sorted[TT_MAX_ROUNDS];
  memcpy(sorted, values, n * sizeof *sorted);
  qsort(sorted, n, sizeof *sorted, ascending);
  uint32_t outside = (uint32_t)fmax(0, (n - 2.5 * sqrt(n)) / 2);
  return (summary){sorted[0], (sorted[(n - 1) / 2] + sorted[n / 2]) / 2,
                   (sorted[n - 1 - n / 4] - sorted[n / 4]) / 2, sorted[outside],
                   sorted[n - 1 - outside]};
}

/* A lane's time over the leader's in the same rounds, which cancels the drift of the clocks. */
static summary against(const tt_lane *lane, const tt_lane *leader) {
  double ratios[TT_MAX_ROUNDS];
  uint32_t n = TT_MIN(lane->count, leader->count);
  for (uint32_t i = 0; i < n; i++)
    ratios[i] = fmax(lane->samples[i], 1e-3) / fmax(leader->samples[i], 1e-3);
  return summarize(ratios, n);
}

static tt_lane *find_leader(const tt_race *race) {
  tt_lane *leader = NULL;
  for (tt_lane *lane = race->lanes; lane < race->lanes + race->count; lane++) {
    if (!lane->racing || !lane->count) continue;
    if (!leader || lane->bystander < leader->bystander ||
        (lane->bystander == leader->bystander && against(lane, leader).median < 1))
      leader = lane;
  }
  return leader;
}

bool tt_race_update(tt_race *race, double seconds) {
  tt_lane *leader = find_leader(race);
  if (!leader) return true;
  uint32_t rounds = leader->count;
  double best = summarize(leader->samples, rounds).median, margin = margin_at(best);
  double slower = best + fmax(margin, race->window);
  bool rivals = false, doubt = false;
  for (tt_lane *lane = race->lanes; lane < race->lanes + race->count; lane++) {
    if (lane->failed || !lane->count) continue;
    summary own = summarize(lane->samples, lane->count), ratio = against(lane, leader);
    lane->time = best * ratio.median;
    lane->spread = own.half_range;
    if (lane == leader) continue;
    if (lane->racing) {
      /* Noise only adds time, so a lane is judged early by its best sample, and never by one. */
      bool far = rounds >= 2 && own.least > 1.2 * slower + 0.5 && best * ratio.least > 1.1 * slower;
      bool behind = rounds >= ROUNDS_FOR_BOUNDS && best * ratio.low > slower;
      lane->racing = !far && !behind;
    }
    if (!lane->racing) {
      lane->time = fmax(lane->time, slower * 1.001);
    } else if (!lane->bystander) {
      rivals = true;
      doubt = doubt || best * (ratio.high - ratio.low) > margin;
    }
  }
  if (rounds == TT_MAX_ROUNDS) return true;
  if (rounds >= LEAST_ROUNDS && seconds > MOST_SECONDS) return true;
  if (rounds < ROUNDS_FOR_BOUNDS) return false;
  return !rivals || !doubt || seconds > USUAL_SECONDS;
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
    if (e->rank == SIZE_MAX && e->last_resort == fastest->last_resort &&
        e->time <= time + margin_at(time) && (window <= 0 || e->scratch_bytes == scratch))
      chosen = e;
  return chosen ? chosen : fastest;
}

void tt_rank(tt_entrant *entrants, size_t count, double window) {
  for (size_t i = 0; i < count; i++) entrants[i].rank = SIZE_MAX;
  size_t rank = 0;
  for (tt_entrant *next; (next = next_best(entrants, count, window));) next->rank = rank++;
}
