#include "evaluate/race.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "problem/rank.h"

enum { LEAST_ROUNDS = 3, ROUNDS_FOR_BOUNDS = 5 };
/* How long a race may run once it has bounds, and once it has the least rounds. */
#define USUAL_SECONDS 0.1
#define MOST_SECONDS 1.0
/* A choice that may lose both this share and so many microseconds is worth a longer race. */
#define UNSURE_SHARE 0.05
#define UNSURE_MICROSECONDS 20.0
#define UNSURE_SECONDS 2.0
/* The most that the choice may lose to the best, in margins. */
#define REGRET 1.25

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

static summary summarize(const tt_series *one) {
  double sorted[TT_MAX_ROUNDS];
  uint32_t n = one->count;
  sort(memcpy(sorted, one->samples, n * sizeof *sorted), n);
  return (summary){sorted[0], (sorted[(n - 1) / 2] + sorted[n / 2]) / 2,
                   (sorted[n - 1 - n / 4] - sorted[n / 4]) / 2};
}

/* A series's time over the leader's in the same rounds, which cancels the drift of the clocks. */
typedef struct ratio {
  double least, usual, error;
} ratio;

/* A trimmed mean, and its standard error. Unlike a median it does not move in ticks of the clock,
 * or jump between the humps that a short kernel's times fall into. */
static ratio against(const tt_series *one, const tt_series *leader) {
  double logs[TT_MAX_ROUNDS], sum = 0, squares = 0;
  uint32_t n = TT_MIN(one->count, leader->count), cut = (n + 1) / 4, kept = n - 2 * cut;
  for (uint32_t i = 0; i < n; i++)
    logs[i] = log(fmax(one->samples[i], 1e-3) / fmax(leader->samples[i], 1e-3));
  double least = *sort(logs, n), low = logs[cut], high = logs[n - 1 - cut];
  for (uint32_t i = cut; i < n - cut; i++) sum += logs[i];
  double centre = (sum + cut * (low + high)) / n;
  for (uint32_t i = 0; i < n; i++) squares += pow(fmin(fmax(logs[i], low), high) - centre, 2);
  double error = kept > 1 ? sqrt(squares / kept / (kept - 1)) : INFINITY;
  return (ratio){exp(least), exp(sum / kept), error};
}

static tt_series *find_leader(const tt_race *race) {
  tt_series *leader = NULL;
  for (tt_series *one = race->series; one < race->series + race->count; one++) {
    if (!one->racing || !one->count) continue;
    if (!leader || one->last_resort < leader->last_resort ||
        (one->last_resort == leader->last_resort && against(one, leader).usual < 1))
      leader = one;
  }
  return leader;
}

/* A few samples can agree by luck, so no series counts as steadier than the field's average. */
static double usual_error(const tt_race *race, const tt_series *leader) {
  double sum = 0, count = 0;
  for (const tt_series *one = race->series; one < race->series + race->count; one++)
    if (one->racing && one != leader) sum += sqrt(against(one, leader).error), count++;
  return count ? pow(sum / count, 2) : 0;
}

/* How much slower than the best the series that the ranking would choose now may be. */
static double most_regret(const tt_race *race, const tt_series *leader, double floor,
                          double sureness) {
  const tt_series *chosen = race->series, *end = race->series + race->count;
  double most = 0;
  while (chosen != leader && (!chosen->racing || chosen->last_resort ||
                              chosen->time > leader->time + tt_tie_margin(leader->time)))
    chosen++;
  for (const tt_series *one = race->series; one < end; one++) {
    if (!one->racing || one->last_resort || one == chosen) continue;
    double doubt = sureness * fmax(against(one, chosen).error, floor) * chosen->time;
    most = fmax(most, doubt - (race->window > 0 ? 0 : one->time - chosen->time));
  }
  return most;
}

/* How far a series' samples usually lie above its best, as a share. Another process's turns on the
 * device make this large, and then a few slow samples say little. */
static double usual_scatter(const tt_race *race) {
  double sum = 0, count = 0;
  for (const tt_series *one = race->series; one < race->series + race->count; one++) {
    if (!one->racing || !one->count) continue;
    summary own = summarize(one);
    sum += sqrt(fmax(own.median / fmax(own.least, 1e-3) - 1, 0));
    count++;
  }
  return pow(sum / count, 2);
}

bool tt_race_update(tt_race *race, double seconds) {
  uint32_t rounds = 0;
  for (const tt_series *one = race->series; one < race->series + race->count; one++)
    if (one->racing) rounds = TT_MAX(rounds, one->count);
  bool over = rounds == TT_MAX_ROUNDS || (rounds >= LEAST_ROUNDS && seconds > MOST_SECONDS) ||
              (rounds >= ROUNDS_FOR_BOUNDS && seconds > USUAL_SECONDS);
  /* Each look is another chance to be misled, and one more sample says less and less. */
  if (!over && rounds % (rounds <= 8 ? 1 : rounds <= 32 ? 4 : 16)) return false;
  tt_series *leader = find_leader(race);
  if (!leader) return true;
  double best = summarize(leader).median, margin = tt_tie_margin(best);
  double far_ratio = fmax(1.2, 1 + 6 * usual_scatter(race));
  double floor = usual_error(race, leader), sureness = 2.25 + 5.0 / rounds; /* standard errors */
  for (tt_series *one = race->series; one < race->series + race->count; one++) {
    if (one->failed || !one->count) continue;
    summary own = summarize(one);
    ratio gap = against(one, leader);
    one->time = best * gap.usual;
    one->spread = own.half_range;
    if (one == leader) continue;
    double slower = best + fmax(one < leader ? margin : 0, race->window); /* it would win a tie */
    if (one->racing) {
      /* Noise only adds time, so a series is judged early by its best sample, and never by one. */
      bool far =
          rounds >= 2 && own.least > far_ratio * slower + 0.5 && best * gap.least > 1.1 * slower;
      bool behind = rounds >= ROUNDS_FOR_BOUNDS &&
                    one->time * exp(-sureness * fmax(gap.error, floor)) > slower;
      one->racing = !far && !behind;
    }
    if (!one->racing) one->time = fmax(one->time, slower * 1.001);
  }
  double regret = fmin(most_regret(race, leader, floor, sureness), best);
  race->doubt = regret / fmax(best, 1e-3);
  race->is_unsure =
      rounds >= LEAST_ROUNDS && race->doubt > UNSURE_SHARE && regret > UNSURE_MICROSECONDS;
  if (race->is_unsure && rounds < TT_MAX_ROUNDS && seconds < UNSURE_SECONDS) return false;
  return over || (rounds >= ROUNDS_FOR_BOUNDS && regret <= REGRET * margin);
}
