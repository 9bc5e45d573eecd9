/* A forked child has only the thread that forked. A mutex that another thread held at that moment
 * would stay locked in the child for ever. */
#ifndef TT_BASE_FORK_H
#define TT_BASE_FORK_H

#include <pthread.h>

/* Makes every fork wait until the mutex is free. It is for one mutex in a file, which is held only
 * briefly, and under which no other is taken and no caller's code runs. */
#define TT_FORKS_WAIT_FOR(mutex)                                                                   \
  static void before_fork(void) {                                                                  \
    pthread_mutex_lock(&(mutex));                                                                  \
  }                                                                                                \
  static void after_fork(void) {                                                                   \
    pthread_mutex_unlock(&(mutex));                                                                \
  }                                                                                                \
  __attribute__((constructor)) static void watch_forks(void) {                                     \
    pthread_atfork(before_fork, after_fork, after_fork);                                           \
  }

#endif
