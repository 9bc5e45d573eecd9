/* The race decides which candidates are still worth timing. Each has a series of samples, and a
 * round of the race adds one to each series that is still racing. Pure. */
#ifndef TT_EVALUATE_RACE_H
#define TT_EVALUATE_RACE_H

#include "base/error.h"

enum { TT_MAX_ROUNDS = 256 };

/* Times are in microseconds. Every series that is racing has one sample from each round. */
typedef struct tt_series {
  double samples[TT_MAX_ROUNDS];
  uint32_t count;
  bool racing;
  bool failed;      /* out of the race, and its samples void */
  bool last_resort; /* timed, but never the leader while there is another */
  double time, spread;
} tt_series;

typedef struct tt_race {
  tt_series *series;
  size_t count;
  double window;  /* a series this close to the leader may still be chosen */
  double doubt;   /* how much slower than the best the choice may be, as a share */
  bool is_unsure; /* that is more than the clock and ordinary noise explain */
} tt_race;

/* After a round: updates each series's time and spread, and drops those that are clearly slower.
 * Returns whether the race is over. `seconds` is how long it has run. */
bool tt_race_update(tt_race *race, double seconds);

#endif
