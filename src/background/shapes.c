#include "background/shapes.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "problem/sizes.h"
#include "tuning/report.h"

enum { MOST_SHAPES = 1024, MOST_BORROWED = 4 };
#define SECONDS_BETWEEN_TRIES 0.05

struct tt_shape {
  tt_news news;
  tt_shape *next;
  const tt_context *context;
  tt_hash identity, family;
  const char *name, *arguments; /* as in its key */
  bool is_keyed, is_revisited; /* the latter: it is a stored search, which its neighbours improve */

  const tritune_report *report; /* the latest with a winner, or NULL */
  const char **ran;             /* the interim configs that have served it */
  size_t ran_count;
  bool is_tuned, has_job, needs_foreground;
  bool needs_in_place; /* it, or the shape that it would have borrowed from, cannot run on copies */
  double next_try;
  tt_pool pool;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static tt_shape *shapes; /* the most recently used first */

static void lock(void) {
  pthread_mutex_lock(&mutex);
}

static void unlock(void) {
  pthread_mutex_unlock(&mutex);
}

static void forget_jobs(void) {
  for (tt_shape *shape = shapes; shape; shape = shape->next) {
    if (shape->has_job) shape->news.wants_snapshot = true;
    shape->has_job = false;
  }
  unlock();
}

static void watch_forks(void) {
  pthread_atfork(lock, unlock, forget_jobs);
}

tt_news *tt_shape_news(tt_shape *shape) {
  return &shape->news;
}

tt_shape *tt_shape_of_news(tt_news *news) {
  return (tt_shape *)news;
}

bool tt_shape_is_keyed(const tt_shape *shape) {
  return shape->is_keyed;
}

static void destroy(tt_news *news) {
  tt_shape *shape = tt_shape_of_news(news);
  tritune_report_free(shape->report);
  tt_pool_free(&shape->pool);
  free(shape);
}

/* A result that came from one store must not keep another from getting it. */
static tt_hash for_store(tt_hash hash, const tritune_settings *settings) {
  if (!tt_hash_equal(hash, (tt_hash){0}))
    tt_hash_add_string(&hash, settings->cache ? settings->cache_dir : "\n");
  return hash;
}

static tt_shape *create(const tt_tuning *t) {
  const tt_problem *p = t->problem;
  tt_shape *shape = malloc(sizeof *shape);
  if (!shape) return NULL;
  *shape = (tt_shape){.news = {.references = 1, .destroy = destroy},
                      .context = p->context,
                      .identity = for_store(t->identity, p->settings),
                      .family = for_store(p->family, p->settings),
                      .is_keyed = p->is_keyed,
                      .is_revisited = t->space.searched && p->settings->cache};
  shape->name = tt_pool_string(&shape->pool, p->name);
  shape->arguments = tt_pool_string(&shape->pool, p->key[TT_KEY_ARGUMENTS]);
  if (!shape->pool.failed) return shape;
  destroy(&shape->news);
  return NULL;
}

/* A shape that leaves the list lasts as long as its rows and its job. */
tt_shape *tt_shape_of(const tt_tuning *t) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  tt_hash identity = for_store(t->identity, t->problem->settings);
  lock();
  tt_shape **link = &shapes, *shape;
  bool found = false;
  for (size_t count = 1; (shape = *link); link = &shape->next, count++) {
    found = shape->context == t->problem->context && tt_hash_equal(shape->identity, identity);
    if (found || count == MOST_SHAPES) break;
  }
  if (shape) *link = shape->next;
  if (shape && !found) tt_news_release(&shape->news);
  if (found || (shape = create(t))) {
    shape->next = shapes;
    shapes = shape;
    shape->news.references++;
  }
  unlock();
  return shape;
}

/* Infinite unless they are two shapes of one family. */
static double distance_between(const tt_shape *a, const tt_shape *b) {
  if (a == b || a->context != b->context || tt_hash_equal(a->family, (tt_hash){0}) ||
      !tt_hash_equal(a->family, b->family))
    return INFINITY;
  return tt_sizes_distance(a->arguments, b->arguments).doublings;
}

/* NULL unless the report says that running the config does harm. */
static const tritune_outcome *find_fault(const tritune_report *report, const char *description) {
  for (size_t i = 0; report && i < report->outcome_count; i++) {
    const tritune_outcome *outcome = report->outcomes[i];
    if (outcome->verdict >= TRITUNE_VERDICT_EXECUTION_FAILED &&
        outcome->verdict <= TRITUNE_VERDICT_WRONG_RESULT &&
        !strcmp(outcome->description, description))
      return outcome;
  }
  return NULL;
}

static bool is_faulty_in_family(const tt_shape *own, const char *description) {
  for (const tt_shape *other = shapes; other; other = other->next)
    if (other->is_tuned && isfinite(distance_between(own, other)) &&
        find_fault(other->report, description))
      return true;
  return false;
}

/* The nearest that is tuned, or else the nearest that has checked a config. */
static const tt_shape *find_lender(const tt_shape *own) {
  const tt_shape *lender = NULL;
  double least = INFINITY;
  for (const tt_shape *other = shapes; other; other = other->next) {
    double distance = distance_between(own, other);
    if (!other->report || isinf(distance) || (lender && lender->is_tuned > other->is_tuned))
      continue;
    if (lender && lender->is_tuned == other->is_tuned && distance >= least) continue;
    lender = other;
    least = distance;
  }
  return lender;
}

/* The winner, and then the others by their times. */
static void borrow(const tt_shape *own, const tritune_report *report, tt_choice *choice,
                   tt_pool *pool) {
  const char **borrowed = TT_NEW(pool, const char *, MOST_BORROWED);
  choice->borrowed = borrowed;
  const tritune_outcome *next = report->winner;
  for (double above = 0; borrowed && next && choice->borrowed_count < MOST_BORROWED;) {
    if (!is_faulty_in_family(own, next->description))
      borrowed[choice->borrowed_count++] = tt_pool_format(pool, "%s", next->description);
    if (next != report->winner) above = next->time_us;
    next = NULL;
    for (size_t i = 0; i < report->outcome_count; i++) {
      const tritune_outcome *one = report->outcomes[i];
      if (one != report->winner && one->verdict == TRITUNE_VERDICT_PASSED && one->time_us > above &&
          (!next || one->time_us < next->time_us))
        next = one;
    }
  }
}

tt_choice tt_shape_advise(tt_shape *shape, tt_pool *pool) {
  lock();
  tt_choice choice = {.shared = shape->is_tuned ? tt_pool_string(pool, shape->report->json) : NULL,
                      .may_be_interim = !shape->is_tuned && !shape->needs_foreground,
                      .news = &shape->news,
                      .version = shape->news.version};
  const tt_shape *lender = choice.may_be_interim ? find_lender(shape) : NULL;
  if (lender && lender->needs_in_place) {
    shape->needs_in_place = true;
    choice.may_be_interim = false;
  }
  if (choice.may_be_interim && (lender || shape->report))
    borrow(shape, lender && (lender->is_tuned || !shape->report) ? lender->report : shape->report,
           &choice, pool);
  unlock();
  return choice;
}

static void keep_report(tt_shape *shape, const tritune_report *report) {
  tritune_report_free(shape->report);
  shape->report = tt_report_retain(report);
}

/* The rest of the family chooses again if it has borrowed, since there may now be a nearer lender
 * or a known fault. Searches that are near try a new winner. */
static void take_result(tt_shape *shape, const tritune_report *report) {
  bool is_new = !shape->is_tuned && !strcmp(report->choice, "tuned");
  size_t revisits = 0;
  keep_report(shape, report);
  if (shape->ran_count || shape->has_job) shape->news.version++;
  shape->is_tuned = true;
  shape->news.wants_snapshot = false;
  for (tt_shape *other = shapes; other; other = other->next) {
    if (isinf(distance_between(shape, other))) continue;
    if (!other->is_tuned && other->ran_count)
      other->news.version++;
    else if (is_new && other->is_revisited && other->is_tuned && !other->has_job &&
             revisits++ < TT_NEIGHBOURS)
      other->news.wants_snapshot = true;
  }
}

/* The log callback must not run under the mutex. Nothing is added to `ran` once a shape is tuned.
 */
static void warn_of_faults(const tt_shape *shape, size_t ran_count, const tritune_report *report) {
  for (size_t i = 0; i < ran_count; i++) {
    const tritune_outcome *fault = find_fault(report, shape->ran[i]);
    if (fault)
      tt_log(TRITUNE_WARNING,
             "%s: \"%s\" has already run for %s, and is now rejected, so those launches may have "
             "given wrong results: %s",
             shape->name, fault->description, shape->arguments, fault->message);
  }
}

static void note_interim(tt_shape *shape, const tritune_report *report) {
  const char *description = report->winner->description;
  if (!strcmp(report->choice, TT_INTERIM)) keep_report(shape, report);
  shape->news.wants_snapshot = !shape->has_job && !shape->needs_foreground;
  for (size_t i = 0; i < shape->ran_count; i++)
    if (!strcmp(shape->ran[i], description)) return;
  const char **ran = tt_pool_grow(&shape->pool, shape->ran, shape->ran_count, sizeof *ran);
  if (!ran) return;
  shape->ran = ran;
  ran[shape->ran_count++] = tt_pool_format(&shape->pool, "%s", description);
}

void tt_shape_note_choice(tt_shape *shape, const tritune_report *report, bool needs_in_place) {
  size_t ran_count = 0;
  lock();
  shape->needs_in_place |= needs_in_place;
  if (!shape->is_tuned && tt_choice_is_interim(report->choice)) {
    note_interim(shape, report);
  } else if (!shape->is_tuned && report->winner->samples) {
    take_result(shape, report);
    ran_count = shape->ran_count;
  }
  unlock();
  warn_of_faults(shape, ran_count, report);
}

bool tt_shape_claim_job(tt_shape *shape) {
  lock();
  bool claims = shape->news.wants_snapshot && tt_now() >= shape->next_try;
  if (claims) {
    shape->has_job = true;
    shape->news.wants_snapshot = false;
    shape->news.references++;
  }
  unlock();
  return claims;
}

void tt_shape_end_job(tt_shape *shape, tritune_status status, const tritune_report *report,
                      const char *failure) {
  bool is_retried = status == TRITUNE_CANCELLED || status == TRITUNE_NO_MEMORY;
  lock();
  size_t ran_count = status || shape->is_tuned ? 0 : shape->ran_count;
  bool falls_back = status && !is_retried && !shape->is_tuned;
  if (!status) take_result(shape, report);
  shape->has_job = false;
  shape->news.wants_snapshot = is_retried;
  shape->next_try = is_retried ? tt_now() + SECONDS_BETWEEN_TRIES : 0;
  shape->needs_foreground |= falls_back;
  shape->news.version += falls_back;
  unlock();
  warn_of_faults(shape, ran_count, report);
  if (falls_back)
    tt_log(TRITUNE_WARNING, "%s cannot be tuned in the background, so its next launch waits: %s",
           shape->name, failure);
  tt_news_release(&shape->news);
}
