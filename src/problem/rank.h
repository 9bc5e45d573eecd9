/* The order of candidates that have been timed. Times are in microseconds. Pure. */
#ifndef TT_PROBLEM_RANK_H
#define TT_PROBLEM_RANK_H

#include "base/settings.h"

/* Times closer than this to `time` tie with it. */
double tt_tie_margin(double time);

/* The time that the settings give up for less scratch; 0 if they do not prefer it. */
double tt_scratch_window(const tritune_settings *settings);

typedef struct tt_entrant {
  double time;
  uint64_t scratch_bytes;
  bool last_resort, loses_ties;
  size_t rank; /* the result: 0 for the winner */
} tt_entrant;

/* Ranks by time. A tie goes to the earliest that does not lose ties, or else to the fastest. If
 * `window` is positive, the least scratch within that much of the fastest comes first. */
void tt_rank(tt_entrant *entrants, size_t count, double window);

#endif
