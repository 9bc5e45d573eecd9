/* The library's end of the worker process: one for each device, kept between tunings. */
#ifndef TT_WORKER_WORKER_H
#define TT_WORKER_WORKER_H

#include "base/lock.h"
#include "base/settings.h"
#include "driver/driver.h"
#include "worker/protocol.h"

/* The lock, not yet taken, that a thread holds while it measures on the context's device. */
tt_lock tt_device_lock(const tt_context *context);
/* As tt_worker_wake, if the settings ask for a worker and nobody holds the device's lock. */
void tt_worker_wake_if_free(const tt_context *context, const tritune_settings *settings,
                            bool start);

/* Whoever calls the functions below holds the device's lock. */
typedef struct tt_worker tt_worker;

/* How long to wait for a reply. `tick` is called while waiting, and its failure ends the wait. */
typedef struct tt_wait {
  double seconds;
  tritune_status (*tick)(void *user, tritune_error *error);
  void *user;
} tt_wait;

/* NULL if memory ran out. */
tt_worker *tt_worker_of(const tt_context *context);
/* Keeps a running worker from going idle; with `start`, starts one if need be. Does not wait. */
tritune_status tt_worker_wake(tt_worker *worker, const tritune_settings *settings, bool start,
                              tritune_error *error);
bool tt_worker_is_running(const tt_worker *worker);
/* Returns the worker's own status. If it crashes or loses its context (TRITUNE_CONTEXT_LOST), is
 * killed (TRITUNE_SYSTEM) or outlasts the wait, it is gone afterwards. `reply` takes exactly
 * `reply_size` bytes. */
tritune_status tt_worker_ask(tt_worker *worker, tt_header header, const void *payload, int file,
                             tt_wait wait, void *reply, size_t reply_size, tritune_error *error);
void tt_worker_kill(tt_worker *worker);

#endif
