#include "tune/race.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_ROUNDS = 3, ROUNDS_FOR_BOUNDS = 5 };
/* How long a race may run once it has bounds, and once it has the least rounds. */
#define USUAL_SECONDS 0.1
#define MOST_SECONDS 1.0
/* The most that the choice may lose to the best, in margins. */
#define REGRET 1.25

/* Times closer than this are a tie. The floor is about one tick of a GPU's event clock. */
static double margin_at(double time) {
  return fmax(0.01 * time, 0.04);
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double *sort(double *values, size_t n) {
  qsort(values, n, sizeof *values, ascending);
  return values;
}

typedef struct summary {
  double least, median, half_range;
} summary;

static summary summarize(const tt_lane *lane) {
  double sorted[TT_MAX_ROUNDS];
  uint32_t n = lane->count;
  sort(memcpy(sorted, lane->samples, n * sizeof *sorted), n);
  return (summary){sorted[0], (sorted[(n - 1) / 2] + sorted[n / 2]) / 2,
                   (sorted[n - 1 - n / 4] - sorted[n / 4]) / 2};
}

/* A lane's time over the leader's in the same rounds, which cancels the drift of the clocks. */
typedef struct ratio {
  double least, usual, error;
} ratio;

/* A trimmed mean, and its standard error. Unlike a median it does not move in ticks of the clock,
 * or jump between the humps that a short kernel's times fall into. */
static ratio against(const tt_lane *lane, const tt_lane *leader) {
  double logs[TT_MAX_ROUNDS], sum = 0, squares = 0;
  uint32_t n = TT_MIN(lane->count, leader->count), cut = (n + 1) / 4, kept = n - 2 * cut;
  for (uint32_t i = 0; i < n; i++)
    logs[i] = log(fmax(lane->samples[i], 1e-3) / fmax(leader->samples[i], 1e-3));
  double least = *sort(logs, n), low = logs[cut], high = logs[n - 1 - cut];
  for (uint32_t i = cut; i < n - cut; i++) sum += logs[i];
  double centre = (sum + cut * (low + high)) / n;
  for (uint32_t i = 0; i < n; i++) squares += pow(fmin(fmax(logs[i], low), high) - centre, 2);
  double error = kept > 1 ? sqrt(squares / kept / (kept - 1)) : INFINITY;
  return (ratio){exp(least), exp(sum / kept), error};
}

static tt_lane *find_leader(const tt_race *race) {
  tt_lane *leader = NULL;
  for (tt_lane *lane = race->lanes; lane < race->lanes + race->count; lane++) {
    if (!lane->racing || !lane->count) continue;
    if (!leader || lane->bystander < leader->bystander ||
        (lane->bystander == leader->bystander && against(lane, leader).usual < 1))
      leader = lane;
  }
  return leader;
}

/* A few samples can agree by luck, so no lane counts as steadier than the field's average. */
static double usual_error(const tt_race *race, const tt_lane *leader) {
  double sum = 0, count = 0;
  for (const tt_lane *lane = race->lanes; lane < race->lanes + race->count; lane++)
    if (lane->racing && lane != leader) sum += sqrt(against(lane, leader).error), count++;
  return count ? pow(sum / count, 2) : 0;
}

/* Whether the lane that the ranking would choose now is surely close to the best. */
static bool is_settled(const tt_race *race, const tt_lane *leader, double floor, double sureness) {
  const tt_lane *chosen = race->lanes, *end = race->lanes + race->count;
  while (chosen != leader && (!chosen->racing || chosen->bystander ||
                              chosen->time > leader->time + margin_at(leader->time)))
    chosen++;
  for (const tt_lane *lane = race->lanes; lane < end; lane++) {
    if (!lane->racing || lane->bystander || lane == chosen) continue;
    double doubt = sureness * fmax(against(lane, chosen).error, floor) * chosen->time;
    double lead = race->window > 0 ? 0 : lane->time - chosen->time;
    if (doubt - lead > REGRET * margin_at(leader->time)) return false;
  }
  return true;
}

bool tt_race_update(tt_race *race, double seconds) {
  uint32_t rounds = 0;
  for (const tt_lane *lane = race->lanes; lane < race->lanes + race->count; lane++)
    if (lane->racing) rounds = TT_MAX(rounds, lane->count);
  bool over = rounds == TT_MAX_ROUNDS || (rounds >= LEAST_ROUNDS && seconds > MOST_SECONDS) ||
              (rounds >= ROUNDS_FOR_BOUNDS && seconds > USUAL_SECONDS);
  /* Each look is another chance to be misled, and one more sample says less and less. */
  if (!over && rounds % (rounds <= 8 ? 1 : rounds <= 32 ? 4 : 16)) return false;
  tt_lane *leader = find_leader(race);
  if (!leader) return true;
  double best = summarize(leader).median, margin = margin_at(best);
  double floor = usual_error(race, leader), sureness = 2.25 + 5.0 / rounds; /* standard errors */
  for (tt_lane *lane = race->lanes; lane < race->lanes + race->count; lane++) {
    if (lane->failed || !lane->count) continue;
    summary own = summarize(lane);
    ratio gap = against(lane, leader);
    lane->time = best * gap.usual;
    lane->spread = own.half_range;
    if (lane == leader) continue;
    double slower = best + fmax(lane < leader ? margin : 0, race->window); /* it would win a tie */
    if (lane->racing) {
      /* Noise only adds time, so a lane is judged early by its best sample, and never by one. */
      bool far = rounds >= 2 && own.least > 1.2 * slower + 0.5 && best * gap.least > 1.1 * slower;
      bool behind = rounds >= ROUNDS_FOR_BOUNDS &&
                    lane->time * exp(-sureness * fmax(gap.error, floor)) > slower;
      lane->racing = !far && !behind;
    }
    if (!lane->racing) lane->time = fmax(lane->time, slower * 1.001);
  }
  return over || (rounds >= ROUNDS_FOR_BOUNDS && is_settled(race, leader, floor, sureness));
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
