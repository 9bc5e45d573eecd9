/* The library's end of the worker process: one for each device, kept between tunings. */
#ifndef TT_TUNE_WORKER_H
#define TT_TUNE_WORKER_H

#include "base/settings.h"
#include "driver/driver.h"
#include "tune/protocol.h"

/* Whoever calls these holds the device's claim. */
typedef struct tt_worker tt_worker;

/* How long to wait for a reply. `tick` is called while waiting, and its failure ends the wait. */
typedef struct tt_patience {
  double seconds;
  tritune_status (*tick)(void *user, tritune_error *error);
  void *user;
} tt_patience;

/* NULL if memory ran out. */
tt_worker *tt_worker_of(const tt_context *context);
/* Keeps a running worker from going idle; with `start`, starts one if need be. Does not wait. */
tritune_status tt_worker_wake(tt_worker *worker, const tritune_settings *settings, bool start,
                              tritune_error *error);
bool tt_worker_is_running(const tt_worker *worker);
/* Returns the worker's own status. If it crashes or loses its context (TRITUNE_CONTEXT_LOST), is
 * killed (TRITUNE_SYSTEM) or outlasts the patience, it is gone afterwards. `reply` takes exactly
 * `reply_size` bytes. */
tritune_status tt_worker_ask(tt_worker *worker, tt_header header, const void *payload, int file,
                             tt_patience patience, void *reply, size_t reply_size,
                             tritune_error *error);
void tt_worker_kill(tt_worker *worker);

#endif
