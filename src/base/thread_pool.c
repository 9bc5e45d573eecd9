#include "base/thread_pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/limits.h"

struct tt_thread_pool {
  tt_job job;
  void *user;
  size_t *queue, capacity; /* a ring */
  size_t added, begun, done;
  size_t started, most; /* of the threads */
  atomic_bool stop;
  pthread_mutex_t lock;
  pthread_cond_t has_work, progressed;
  pthread_t threads[];
};

static void *work(void *argument) {
  tt_thread_pool *pool = argument;
  pthread_mutex_lock(&pool->lock);
  while (!pool->stop) {
    if (pool->begun == pool->added) {
      pthread_cond_wait(&pool->has_work, &pool->lock);
      continue;
    }
    size_t index = pool->queue[pool->begun++ % pool->capacity];
    pthread_mutex_unlock(&pool->lock);
    pool->job(pool->user, index, &pool->stop);
    pthread_mutex_lock(&pool->lock);
    pool->done++;
    pthread_cond_signal(&pool->progressed);
  }
  pthread_mutex_unlock(&pool->lock);
  return NULL;
}

size_t tt_thread_pool_size(size_t threads) {
  if (!threads) threads = tt_compile_limit();
  /* A job that runs a compiler holds several descriptors, and the program needs some too. */
  struct rlimit files;
  if (!getrlimit(RLIMIT_NOFILE, &files)) threads = TT_MIN(threads, files.rlim_cur / 16 + 1);
  return threads;
}

tritune_status tt_thread_pool_create(tt_job job, void *user, size_t capacity, size_t threads,
                                     tt_thread_pool **created, tritune_error *error) {
  threads = TT_MIN(tt_thread_pool_size(threads), capacity);
  tt_thread_pool *pool = calloc(1, sizeof *pool + threads * sizeof(pthread_t));
  size_t *queue = pool ? calloc(capacity, sizeof *queue) : NULL;
  if (!queue) return free(pool), tt_no_memory(error);
  pool->job = job;
  pool->user = user;
  pool->queue = queue;
  pool->capacity = capacity;
  pool->most = threads;
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->has_work, NULL);
  pthread_cond_init(&pool->progressed, NULL);
  *created = pool;
  return TRITUNE_OK;
}

tritune_status tt_thread_pool_add(tt_thread_pool *pool, size_t index, tritune_error *error) {
  pthread_mutex_lock(&pool->lock);
  bool needs_thread = pool->added - pool->done >= pool->started && pool->started < pool->most;
  pthread_mutex_unlock(&pool->lock);
  int cause = needs_thread ? pthread_create(&pool->threads[pool->started], NULL, work, pool) : 0;
  pool->started += needs_thread && !cause;
  if (!pool->started) {
    errno = cause;
    return tt_fail_errno(error, "cannot start a thread");
  }
  pthread_mutex_lock(&pool->lock);
  pool->queue[pool->added++ % pool->capacity] = index;
  pthread_cond_signal(&pool->has_work);
  pthread_mutex_unlock(&pool->lock);
  return TRITUNE_OK;
}

bool tt_thread_pool_has_queue(tt_thread_pool *pool) {
  pthread_mutex_lock(&pool->lock);
  bool has_queue = pool->added - pool->done > pool->started;
  pthread_mutex_unlock(&pool->lock);
  return has_queue;
}

size_t tt_thread_pool_wait(tt_thread_pool *pool, size_t seen, double seconds) {
  struct timespec deadline = tt_after(seconds);
  pthread_mutex_lock(&pool->lock);
  while (pool->done <= seen && pool->done < pool->added &&
         !pthread_cond_timedwait(&pool->progressed, &pool->lock, &deadline))
    continue;
  size_t done = pool->done;
  pthread_mutex_unlock(&pool->lock);
  return done;
}

bool tt_thread_pool_stop(tt_thread_pool *pool) {
  pthread_mutex_lock(&pool->lock);
  pool->stop = true;
  bool is_busy = pool->done < pool->begun;
  pthread_cond_broadcast(&pool->has_work);
  pthread_mutex_unlock(&pool->lock);
  return is_busy;
}

void tt_thread_pool_join(tt_thread_pool *pool) {
  for (size_t i = 0; i < pool->started; i++) pthread_join(pool->threads[i], NULL);
  pthread_cond_destroy(&pool->progressed);
  pthread_cond_destroy(&pool->has_work);
  pthread_mutex_destroy(&pool->lock);
  free(pool->queue);
  free(pool);
}
