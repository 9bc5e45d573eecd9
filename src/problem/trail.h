/* A trail is all that a search has tried, in the order of the results. It is much smaller than the
 * ledger's entries, so a record holds the whole trail and only the best few of those. Pure. */
#ifndef TT_PROBLEM_TRAIL_H
#define TT_PROBLEM_TRAIL_H

#include "base/settings.h"
#include "call/config_space.h"

typedef struct tt_step {
  tt_point point;
  tritune_verdict verdict;
  double time_us; /* on one scale throughout the trail; 0 unless it passed */
  double compile_seconds;
  double seconds; /* since the search began, over all the processes that took part */
} tt_step;

static inline bool tt_step_has_time(const tt_step *step) {
  return step->verdict == TRITUNE_VERDICT_PASSED && step->time_us > 0;
}

typedef struct tt_trail {
  bool exists;
  tt_setting_effort effort;
  bool is_finished; /* that effort was spent */
  double thinking_seconds;
  tt_step *steps;
  size_t count;
} tt_trail;

/* Another problem's trail; see search/precedents.h. */
typedef struct tt_precedent {
  const tt_step *steps;
  size_t count;
  double distance; /* between the problems, in doublings of a size */
} tt_precedent;

#endif
