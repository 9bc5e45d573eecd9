/* Process-wide locks on keys. They keep two threads from doing the same work, or from measuring on
 * one device at once.
 *
 * Each lock has a level, and a thread waits only for a lock of a later level than all that it
 * holds. A callback may launch another call, and so ask for a lock out of order. It gets that lock
 * if it is free and otherwise goes on without it, so no threads can wait for each other. */
#ifndef TT_BASE_LOCK_H
#define TT_BASE_LOCK_H

#include <pthread.h>

#include "base/hash.h"

typedef enum {
  TT_LOCK_CALL,
  TT_LOCK_PROBLEM,
  TT_LOCK_DEVICE,
  TT_LOCK_KERNEL,
  TT_LOCK_SOURCE
} tt_lock_level;

/* The taker fills in the first two fields and zeroes the rest. */
typedef struct tt_lock {
  tt_lock_level level;
  tt_hash key;
  struct tt_lock *next;
  pthread_t holder;
  bool held;
  _Atomic bool is_wanted; /* another thread has waited for it since it was taken */
} tt_lock;

typedef enum {
  TT_TAKEN,
  TT_BUSY, /* another thread held it for all of the time given */
  TT_HELD_BY_THIS_THREAD,
  TT_OUT_OF_ORDER /* another thread holds it, and this one may not wait */
} tt_lock_result;

tt_lock_result tt_lock_take(tt_lock *lock, double seconds);
/* Also takes a lock that is not held. */
void tt_lock_release(tt_lock *lock);

#endif
