/* Runs numbered jobs on several threads. One thread starts, waits for and joins a pool. */
#ifndef TT_BASE_THREAD_POOL_H
#define TT_BASE_THREAD_POOL_H

#include <stdatomic.h>

#include "base/error.h"

typedef struct tt_thread_pool tt_thread_pool;
/* `stop` asks a job under way to give up. */
typedef void (*tt_job)(void *user, size_t index, const atomic_bool *stop);

/* Starts jobs 0 to count - 1 in order, on `threads` threads, or one for each core if that is 0. */
tritune_status tt_thread_pool_start(tt_job job, void *user, size_t count, size_t threads,
                                    tt_thread_pool **started, tritune_error *error);
/* Waits until more than `seen` jobs are done, or for `seconds`. Returns how many are done. */
size_t tt_thread_pool_wait(tt_thread_pool *pool, size_t seen, double seconds);
void tt_thread_pool_stop(tt_thread_pool *pool);
/* Waits for the threads, and frees the pool. */
void tt_thread_pool_join(tt_thread_pool *pool);

#endif
