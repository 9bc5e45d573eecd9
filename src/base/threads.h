/* Locks by name, and jobs across threads. */
#ifndef TT_BASE_THREADS_H
#define TT_BASE_THREADS_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"

/* A process-wide lock on a key. Starts zeroed. */
typedef struct tt_claim {
  struct tt_claim *next;
  tt_hash key;
  pthread_t holder;
  bool held;
} tt_claim;

typedef enum { TT_TAKEN, TT_BUSY, TT_HELD_BY_THIS_THREAD } tt_claim_result;

tt_claim_result tt_claim_take(tt_claim *claim, tt_hash key, double seconds);
/* Also takes a claim that is not held. */
void tt_claim_drop(tt_claim *claim);

typedef struct tt_crew tt_crew;
/* `stop` asks a job under way to give up. */
typedef void (*tt_job)(void *user, size_t index, const atomic_bool *stop);

/* Starts jobs 0 to count - 1 in order, on `threads` threads, or one for each core if that is 0. */
tritune_status tt_crew_start(tt_job job, void *user, size_t count, size_t threads,
                             tt_crew **started, tritune_error *error);
/* Waits until more than `seen` jobs are done, or for `seconds`. Returns how many are done. */
size_t tt_crew_wait(tt_crew *crew, size_t seen, double seconds);
void tt_crew_stop(tt_crew *crew);
/* Waits for the threads, and frees the crew. */
void tt_crew_join(tt_crew *crew);

#endif
