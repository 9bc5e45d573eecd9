/* Which candidates are still worth timing, and their order at the end. Pure logic over samples. */
#ifndef TT_TUNE_RACE_H
#define TT_TUNE_RACE_H

#include "base/error.h"

enum { TT_MAX_ROUNDS = 256 };

/* Times are in microseconds. Every lane that is racing has one sample from each round. */
typedef struct tt_lane {
  double samples[TT_MAX_ROUNDS];
  uint32_t count;
  bool racing;
  bool failed;    /* out of the race, and its samples void */
  bool bystander; /* timed, but never the leader while there is another */
  double time, spread;
} tt_lane;

typedef struct tt_race {
  tt_lane *lanes;
  size_t count;
  double window; /* a lane this close to the leader may still be chosen */
} tt_race;

/* After a round: updates each lane's time and spread, and drops those that are clearly slower.
 * Returns whether the race is over. `seconds` is how long it has run. */
bool tt_race_update(tt_race *race, double seconds);

typedef struct tt_entrant {
  double time;
  uint64_t scratch_bytes;
  bool last_resort;
  size_t rank; /* the result: 0 for the winner */
} tt_entrant;

/* Ranks by time, with ties going to the earlier. If `window` is positive, the least scratch within
 * that much of the fastest comes first. */
void tt_rank(tt_entrant *entrants, size_t count, double window);

#endif
