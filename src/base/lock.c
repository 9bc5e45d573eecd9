#include "base/lock.h"

#include "base/assert.h"
#include "base/clock.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static tt_lock *held;

/* The threads that held locks do not exist in a forked child. */
static void forget_locks(void) {
  held = NULL;
  pthread_mutex_init(&mutex, NULL);
  pthread_cond_init(&released, NULL);
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_locks);
}

static tt_lock_result availability(const tt_lock *wanted, bool will_wait) {
  tt_lock *busy = NULL;
  bool may_wait = true;
  for (tt_lock *other = held; other; other = other->next) {
    bool same = other->level == wanted->level && tt_hash_equal(other->key, wanted->key);
    bool ours = pthread_equal(other->holder, pthread_self());
    if (same && ours) return TT_HELD_BY_THIS_THREAD;
    if (same) busy = other;
    if (ours && other->level >= wanted->level) may_wait = false;
  }
  if (busy && may_wait && will_wait) busy->is_wanted = true;
  return !busy ? TT_TAKEN : may_wait ? TT_BUSY : TT_OUT_OF_ORDER;
}

tt_lock_result tt_lock_take(tt_lock *lock, double seconds) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  TT_ASSERT(!lock->held);
  pthread_once(&once, watch_forks);
  struct timespec deadline = tt_after(seconds);
  tt_lock_result result;
  pthread_mutex_lock(&mutex);
  while ((result = availability(lock, seconds > 0)) == TT_BUSY &&
         !pthread_cond_timedwait(&released, &mutex, &deadline))
    continue;
  if (result == TT_TAKEN) {
    lock->holder = pthread_self();
    lock->held = true;
    lock->is_wanted = false;
    lock->next = held;
    held = lock;
  }
  pthread_mutex_unlock(&mutex);
  return result;
}

void tt_lock_release(tt_lock *lock) {
  if (!lock->held) return;
  TT_ASSERT(pthread_equal(lock->holder, pthread_self()));
  pthread_mutex_lock(&mutex);
  tt_lock **link = &held;
  while (*link && *link != lock) link = &(*link)->next;
  if (*link) *link = lock->next;
  lock->held = false;
  pthread_cond_broadcast(&released);
  pthread_mutex_unlock(&mutex);
}
