/* Runs numbered jobs on several threads. One thread creates a pool, adds to it and joins it. */
#ifndef TT_BASE_THREAD_POOL_H
#define TT_BASE_THREAD_POOL_H

#include <stdatomic.h>

#include "base/error.h"

typedef struct tt_thread_pool tt_thread_pool;
/* `stop` asks a job under way to give up. */
typedef void (*tt_job)(void *user, size_t index, const atomic_bool *stop);

/* How many threads a pool has at most, if `threads` are asked for. */
size_t tt_thread_pool_size(size_t threads);
/* For up to `capacity` waiting jobs, on `threads` threads, or one for each core if that is 0. */
tritune_status tt_thread_pool_create(tt_job job, void *user, size_t capacity, size_t threads,
                                     tt_thread_pool **created, tritune_error *error);
/* Jobs start in the order in which they are added. */
tritune_status tt_thread_pool_add(tt_thread_pool *pool, size_t index, tritune_error *error);
/* Whether a job waits for a thread. */
bool tt_thread_pool_has_queue(tt_thread_pool *pool);
/* Waits until more than `seen` jobs are done, or for `seconds`. Returns how many are done. */
size_t tt_thread_pool_wait(tt_thread_pool *pool, size_t seen, double seconds);
/* Starts no more jobs. Returns whether any is under way. */
bool tt_thread_pool_stop(tt_thread_pool *pool);
/* Waits for the threads of a pool that is stopped, and frees it. */
void tt_thread_pool_join(tt_thread_pool *pool);

#endif
