/* What the HIP driver's files share. */
#ifndef TT_DRIVER_HIP_H
#define TT_DRIVER_HIP_H

#include "driver/driver.h"
#include "driver/hip_api.h"

enum { TT_HIP_GRANULE = 2 << 20 };

/* HIP has one context for each device. */
typedef struct tt_hip_context {
  tt_context base;
  struct tt_hip_context *next;
  char features[128];
  pthread_mutex_t lock; /* for making the pool, and for making and using the stage */
  void *scratch_pool;
  char *stage;
} tt_hip_context;

tritune_status tt_hip_count(int *count, tritune_error *error);
/* A context that is met for the first time gets `driver` as its table. */
tritune_status tt_hip_open(const tt_driver *driver, int index, tt_context **context,
                           tritune_error *error);
tritune_status tt_hip_locate(const tt_driver *driver, void *stream, const void *pointer,
                             tt_context **context, bool *capturing, tritune_error *error);
tritune_status tt_hip_enter(tt_context *context, tt_scope *scope, tritune_error *error);
void tt_hip_leave(tt_scope *scope);

tritune_status tt_hip_scan(tt_context *base, const tt_scan_job *job, void *stream,
                           tritune_error *error);
tritune_status tt_hip_timer_create(tt_context *context, tt_timer **created, tritune_error *error);
void tt_hip_timer_destroy(tt_timer *timer);
tritune_status tt_hip_timer_mark(tt_timer *timer, size_t mark, void *stream, tritune_error *error);
tritune_status tt_hip_timer_read(tt_timer *timer, size_t mark, double *microseconds,
                                 tritune_error *error);
tritune_status tt_hip_gate_close(tt_timer *timer, void *stream, tritune_error *error);
void tt_hip_gate_open(tt_timer *timer);

#endif
