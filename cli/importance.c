#include "importance.h"

#include "console.h"

#include <math.h>
#include <stdlib.h>

enum { LEAST_TIMES = 8, MOST_TIMES = 4096, MOST_GROUPS = 16, MOST_PASSES = 200 };

/* Where a parameter has too many values for the times, neighbouring ones share a term. */
typedef struct {
  size_t count, parameter_count;
  uint64_t points[MOST_TIMES];
  double logs[MOST_TIMES], residuals[MOST_TIMES]; /* about their mean */
  double total;                                   /* the sum of the logs' squares */
  uint8_t groups[MOST_PARAMETERS][MOST_TIMES];
  size_t members[MOST_PARAMETERS][MOST_GROUPS];
  size_t freedom[MOST_PARAMETERS];
} Fit;

static void take_times(const Search *search, Fit *fit) {
  double mean = 0;
  for (size_t i = 0; i < search->count && fit->count < MOST_TIMES; i++) {
    if (search->steps[i].time_us == 0) continue;
    fit->points[fit->count] = search->steps[i].point;
    double value = fit->logs[fit->count++] = log(search->steps[i].time_us);
    mean += (value - mean) / (double)fit->count;
  }
  for (size_t i = 0; i < fit->count; i++) {
    fit->logs[i] -= mean;
    fit->total += fit->logs[i] * fit->logs[i];
  }
}

/* Returns the fit's degrees of freedom. */
static size_t form_groups(const Search *search, uint64_t most, Fit *fit) {
  size_t freedom = 0;
  for (size_t p = 0; p < fit->parameter_count; p++) {
    const Parameter *parameter = &search->parameters[p];
    uint64_t groups = parameter->count < most ? parameter->count : most;
    size_t used = 0;
    for (size_t group = 0; group < MOST_GROUPS; group++) fit->members[p][group] = 0;
    for (size_t i = 0; i < fit->count; i++) {
      uint64_t group = parameter_index(parameter, fit->points[i]) * groups / parameter->count;
      fit->groups[p][i] = (uint8_t)group;
      used += !fit->members[p][group]++;
    }
    freedom += fit->freedom[p] = used - 1;
  }
  return freedom;
}

/* Takes each group's mean out of the residuals, and returns by how much their squares fell. */
static double fit_parameter(Fit *fit, size_t p) {
  double means[MOST_GROUPS] = {0}, gain = 0;
  for (size_t i = 0; i < fit->count; i++) means[fit->groups[p][i]] += fit->residuals[i];
  for (size_t group = 0; group < MOST_GROUPS; group++) {
    if (!fit->members[p][group]) continue;
    means[group] /= (double)fit->members[p][group];
    gain += means[group] * means[group] * (double)fit->members[p][group];
  }
  for (size_t i = 0; i < fit->count; i++) fit->residuals[i] -= means[fit->groups[p][i]];
  return gain;
}

/* The sum of the squared residuals. Fitting the parameters by turns converges to least squares. */
static double misfit_without(Fit *fit, size_t left_out) {
  double misfit = fit->total, gain = INFINITY;
  for (size_t i = 0; i < fit->count; i++) fit->residuals[i] = fit->logs[i];
  for (int pass = 0; pass < MOST_PASSES && gain > 1e-7 * fit->total; pass++) {
    gain = 0;
    for (size_t p = 0; p < fit->parameter_count; p++)
      if (p != left_out && fit->freedom[p]) gain += fit_parameter(fit, p);
    misfit -= gain;
  }
  return fmax(misfit, 0);
}

static bool estimate(const Search *search, Fit *fit, Importance *importance) {
  take_times(search, fit);
  if (fit->count < LEAST_TIMES || fit->total < 1e-12) return false;
  size_t freedom = SIZE_MAX;
  for (uint64_t most = MOST_GROUPS; most > 1 && freedom > fit->count / 2; most--)
    freedom = form_groups(search, most, fit);
  if (freedom > fit->count / 2) return false;

  double misfit = misfit_without(fit, SIZE_MAX);
  double noise = misfit / (double)(fit->count - freedom - 1);
  *importance =
      (Importance){fit->count, fmax(0, 1 - noise * (double)(fit->count - 1) / fit->total)};
  for (size_t p = 0; p < fit->parameter_count; p++) {
    for (size_t i = 1; i < fit->count && !importance->varies[p]; i++)
      importance->varies[p] = parameter_index(&search->parameters[p], fit->points[i]) !=
                              parameter_index(&search->parameters[p], fit->points[0]);
    /* The mean of a chi-squared variable, and two of its standard deviations. */
    double chance = (double)fit->freedom[p] + 2 * sqrt(2 * (double)fit->freedom[p]);
    double lost = misfit_without(fit, p) - misfit - noise * chance;
    importance->shares[p] = fmin(fmax(lost / fit->total, 0), 1);
  }
  return true;
}

bool importance_estimate(const Search *search, Importance *importance) {
  Fit *fit = must(calloc(1, sizeof *fit));
  fit->parameter_count = search->parameter_count;
  bool is_known = estimate(search, fit, importance);
  free(fit);
  return is_known;
}
