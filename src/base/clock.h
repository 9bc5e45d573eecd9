/* Time, in seconds. */
#ifndef TT_BASE_CLOCK_H
#define TT_BASE_CLOCK_H

#include <time.h>

static inline double tt_clock_read(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double tt_now(void) {
  return tt_clock_read(CLOCK_MONOTONIC);
}

/* Measures a wait that looks at least ten times a second. A longer gap between two looks means that
 * the process was suspended, with whatever it waits for, and does not count. Starts with `last` at
 * the time now. */
typedef struct tt_stopwatch {
  double last, seconds;
} tt_stopwatch;

static inline double tt_stopwatch_read(tt_stopwatch *watch) {
  double now = tt_now();
  watch->seconds += now - watch->last < 0.25 ? now - watch->last : 0.25;
  watch->last = now;
  return watch->seconds;
}

static inline struct timespec tt_timespec(double seconds) {
  time_t whole = (time_t)seconds;
  return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

static inline void tt_sleep(double seconds) {
  struct timespec time = tt_timespec(seconds > 0 ? seconds : 0);
  nanosleep(&time, NULL);
}

/* A deadline for the pthread functions that wait. */
static inline struct timespec tt_after(double seconds) {
  return tt_timespec(tt_clock_read(CLOCK_REALTIME) + seconds);
}

#endif
