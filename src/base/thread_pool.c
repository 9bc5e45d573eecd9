#include "base/thread_pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"

struct tt_thread_pool {
  tt_job job;
  void *user;
  size_t count, done, started;
  atomic_size_t next;
  atomic_bool stop;
  pthread_mutex_t lock;
  pthread_cond_t progressed;
  pthread_t threads[];
};

static void *work(void *argument) {
  tt_thread_pool *pool = argument;
  for (size_t index; !pool->stop && (index = pool->next++) < pool->count;) {
    pool->job(pool->user, index, &pool->stop);
    pthread_mutex_lock(&pool->lock);
    pool->done++;
    pthread_cond_signal(&pool->progressed);
    pthread_mutex_unlock(&pool->lock);
  }
  return NULL;
}

tritune_status tt_thread_pool_start(tt_job job, void *user, size_t count, size_t threads,
                                    tt_thread_pool **started, tritune_error *error) {
  cpu_set_t cores;
  if (!threads) threads = sched_getaffinity(0, sizeof cores, &cores) ? 8 : CPU_COUNT(&cores);
  /* A job that runs a compiler holds several descriptors, and the program needs some too. */
  struct rlimit files;
  if (!getrlimit(RLIMIT_NOFILE, &files)) threads = TT_MIN(threads, files.rlim_cur / 16 + 1);
  threads = TT_MIN(threads, count);
  tt_thread_pool *pool = calloc(1, sizeof *pool + threads * sizeof(pthread_t));
  if (!pool) return tt_no_memory(error);
  pool->job = job;
  pool->user = user;
  pool->count = count;
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->progressed, NULL);
  int cause = 0;
  while (pool->started < threads &&
         !(cause = pthread_create(&pool->threads[pool->started], NULL, work, pool)))
    pool->started++;
  if (cause && !pool->started) {
    tt_thread_pool_join(pool);
    errno = cause;
    return tt_fail_errno(error, "cannot start a thread");
  }
  *started = pool;
  return TRITUNE_OK;
}

size_t tt_thread_pool_wait(tt_thread_pool *pool, size_t seen, double seconds) {
  struct timespec deadline = tt_after(seconds);
  pthread_mutex_lock(&pool->lock);
  while (pool->done <= seen && pool->done < pool->count &&
         !pthread_cond_timedwait(&pool->progressed, &pool->lock, &deadline))
    continue;
  size_t done = pool->done;
  pthread_mutex_unlock(&pool->lock);
  return done;
}

void tt_thread_pool_stop(tt_thread_pool *pool) {
  pool->stop = true;
}

void tt_thread_pool_join(tt_thread_pool *pool) {
  for (size_t i = 0; i < pool->started; i++) pthread_join(pool->threads[i], NULL);
  pthread_cond_destroy(&pool->progressed);
  pthread_mutex_destroy(&pool->lock);
  free(pool);
}
