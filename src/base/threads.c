#include "base/threads.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"

static pthread_mutex_t claims_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t claim_dropped = PTHREAD_COND_INITIALIZER;
static tt_claim *claims;

/* The threads that held claims do not exist in a forked child. */
static void forget_claims(void) {
  claims = NULL;
  pthread_mutex_init(&claims_lock, NULL);
  pthread_cond_init(&claim_dropped, NULL);
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_claims);
}

tt_claim_result tt_claim_take(tt_claim *claim, tt_hash key, double seconds) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  struct timespec deadline = tt_after(seconds);
  tt_claim_result result;
  pthread_mutex_lock(&claims_lock);
  do {
    tt_claim *other = claims;
    while (other && !tt_hash_equal(other->key, key)) other = other->next;
    result = !other                                         ? TT_TAKEN
             : pthread_equal(other->holder, pthread_self()) ? TT_HELD_BY_THIS_THREAD
                                                            : TT_BUSY;
  } while (result == TT_BUSY && !pthread_cond_timedwait(&claim_dropped, &claims_lock, &deadline));
  if (result == TT_TAKEN) {
    *claim = (tt_claim){claims, key, pthread_self(), true};
    claims = claim;
  }
  pthread_mutex_unlock(&claims_lock);
  return result;
}

void tt_claim_drop(tt_claim *claim) {
  if (!claim->held) return;
  pthread_mutex_lock(&claims_lock);
  tt_claim **link = &claims;
  while (*link && *link != claim) link = &(*link)->next;
  if (*link) *link = claim->next;
  claim->held = false;
  pthread_cond_broadcast(&claim_dropped);
  pthread_mutex_unlock(&claims_lock);
}

struct tt_crew {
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
  tt_crew *crew = argument;
  for (size_t index; !crew->stop && (index = crew->next++) < crew->count;) {
    crew->job(crew->user, index, &crew->stop);
    pthread_mutex_lock(&crew->lock);
    crew->done++;
    pthread_cond_signal(&crew->progressed);
    pthread_mutex_unlock(&crew->lock);
  }
  return NULL;
}

tritune_status tt_crew_start(tt_job job, void *user, size_t count, size_t threads,
                             tt_crew **started, tritune_error *error) {
  cpu_set_t cores;
  if (!threads) threads = sched_getaffinity(0, sizeof cores, &cores) ? 8 : CPU_COUNT(&cores);
  threads = TT_MIN(threads, count);
  tt_crew *crew = calloc(1, sizeof *crew + threads * sizeof(pthread_t));
  if (!crew) return tt_no_memory(error);
  crew->job = job;
  crew->user = user;
  crew->count = count;
  pthread_mutex_init(&crew->lock, NULL);
  pthread_cond_init(&crew->progressed, NULL);
  int cause = 0;
  while (crew->started < threads &&
         !(cause = pthread_create(&crew->threads[crew->started], NULL, work, crew)))
    crew->started++;
  if (cause && !crew->started) {
    tt_crew_join(crew);
    errno = cause;
    return tt_fail_errno(error, "cannot start a thread");
  }
  *started = crew;
  return TRITUNE_OK;
}

size_t tt_crew_wait(tt_crew *crew, size_t seen, double seconds) {
  struct timespec deadline = tt_after(seconds);
  pthread_mutex_lock(&crew->lock);
  while (crew->done <= seen && crew->done < crew->count &&
         !pthread_cond_timedwait(&crew->progressed, &crew->lock, &deadline))
    continue;
  size_t done = crew->done;
  pthread_mutex_unlock(&crew->lock);
  return done;
}

void tt_crew_stop(tt_crew *crew) {
  crew->stop = true;
}

void tt_crew_join(tt_crew *crew) {
  for (size_t i = 0; i < crew->started; i++) pthread_join(crew->threads[i], NULL);
  pthread_cond_destroy(&crew->progressed);
  pthread_mutex_destroy(&crew->lock);
  free(crew);
}
