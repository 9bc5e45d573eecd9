/* Timers and the gate on HIP. */
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>

#include "driver/hip.h"

struct tt_timer {
  sem_t opened;
  void *events[TT_TIMER_MARKS];
};

tritune_status tt_hip_timer_create(tt_context *context, tt_timer **created, tritune_error *error) {
  (void)context;
  tt_timer *timer = calloc(1, sizeof *timer);
  if (!timer) return tt_no_memory(error);
  sem_init(&timer->opened, 0, 0);
  tritune_status status = TRITUNE_OK;
  for (size_t i = 0; !status && i < TT_TIMER_MARKS; i++)
    status = TT_HIP(hipEventCreate, &timer->events[i]);
  if (status) return tt_hip_timer_destroy(timer), status;
  *created = timer;
  return TRITUNE_OK;
}

void tt_hip_timer_destroy(tt_timer *timer) {
  for (size_t i = 0; i < TT_TIMER_MARKS && timer->events[i]; i++)
    tt_hip.hipEventDestroy(timer->events[i]);
  sem_destroy(&timer->opened);
  free(timer);
}

tritune_status tt_hip_timer_mark(tt_timer *timer, size_t mark, void *stream, tritune_error *error) {
  return TT_HIP(hipEventRecord, timer->events[mark], stream);
}

tritune_status tt_hip_timer_read(tt_timer *timer, size_t mark, double *microseconds,
                                 tritune_error *error) {
  float milliseconds;
  TT_TRY(TT_HIP(hipEventElapsedTime, &milliseconds, timer->events[mark], timer->events[mark + 1]));
  *microseconds = milliseconds * 1e3;
  return TRITUNE_OK;
}

/* Runs on the runtime's thread. A stream does not go on until its callback returns. */
static void hold(void *stream, int status, void *user) {
  (void)stream, (void)status;
  struct timespec limit;
  clock_gettime(CLOCK_REALTIME, &limit); /* older C libraries have no sem_clockwait */
  limit.tv_nsec += (long)(TT_GATE_SECONDS * 1e9);
  limit = (struct timespec){limit.tv_sec + limit.tv_nsec / 1000000000, limit.tv_nsec % 1000000000};
  while (sem_timedwait(user, &limit) && errno == EINTR) continue;
}

tritune_status tt_hip_gate_close(tt_timer *timer, void *stream, tritune_error *error) {
  while (!sem_trywait(&timer->opened)) continue; /* left by a gate that opened by itself */
  return TT_HIP(hipStreamAddCallback, stream, hold, &timer->opened, 0);
}

void tt_hip_gate_open(tt_timer *timer) {
  sem_post(&timer->opened);
}
