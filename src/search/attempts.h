/* A search's attempts are the points that it has asked for or been told of. This keeps them, knows
 * the fastest, and keeps the models of time and cost in step with them. Pure. */
#ifndef TT_SEARCH_ATTEMPTS_H
#define TT_SEARCH_ATTEMPTS_H

#include "search/cost_model.h"
#include "search/time_model.h"

enum { TT_LEADERS = 8 };

typedef struct tt_attempt {
  tt_point point;
  double time; /* NaN while it is outstanding, and infinite if it failed */
  double compile_seconds;
  double asked_at;
  size_t row; /* in the time model, or SIZE_MAX */
  bool has_added_neighbours;
} tt_attempt;

typedef struct tt_attempts {
  tt_attempt *all;
  size_t count, timed;
  size_t leaders[TT_LEADERS]; /* the fastest first, as many as are timed */
  double mark;                /* the best time, as of its last gain of a hundredth */
  size_t count_at_mark;
  /* No clock is read. If a compile took a second, a second has passed since it was asked for. */
  double now;

  tt_features features;
  tt_time_model *times;
  tt_cost_model costs;
  size_t timed_at_fit;
  bool rows_are_stale;
  tt_pool pool;
} tt_attempts;

/* These three return false if memory ran out. The attempts start zeroed, and must not move. */
bool tt_attempts_init(tt_attempts *attempts, const tt_config_space *space);
bool tt_attempts_add(tt_attempts *attempts, tt_point point);
/* Brings the models up to date. Some attempt must have a time. */
bool tt_attempts_renew_models(tt_attempts *attempts);
void tt_attempts_tell(tt_attempts *attempts, size_t index, double time, double compile_seconds);

#endif
