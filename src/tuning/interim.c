#include "tuning/interim.h"

#include "base/clock.h"
#include "problem/points.h"
#include "search/strategy.h"
#include "worker/worker.h"

enum { AGREEING = 2, FIRST_TRIED = 3, POINTS_TO_CHOOSE_FROM = 12 };
/* A wait this long may be for hopeless compiles, so another candidate joins them. */
#define PATIENT_SECONDS 1.0

const char *tt_settings_need_foreground(const tritune_settings *s) {
  if (s->require_stored || s->default_config || s->first_config) return "tuning is turned off";
  if (s->in_place) return "it is tuned in place";
  if (s->exchange.ranks) return "its winner is agreed with other processes";
  return *s->capture ? "its inputs are captured" : NULL;
}

/* What runs in this process cannot be timed beside the program's own work. */
const char *tt_tuning_needs_foreground(const tt_tuning *t) {
  const tt_problem *p = t->problem;
  if (p->has_reference) return "it has a reference";
  if (p->context->is_partition) return "its context has only a part of the device";
  for (size_t i = 0; i < p->call->backend_count; i++)
    if (p->call->backends[i].launch) return "a backend launches its configs";
  return tt_settings_need_foreground(p->settings);
}

typedef struct shortlist {
  size_t *order; /* a candidate may be in it twice */
  size_t count, next;
  bool *is_tried;
  size_t wanted; /* so many of those that are tried are not to have failed */
} shortlist;

/* The neighbours' best come first, since they are compiled already. The user's starts are the only
 * other points that are known to be meant. */
static tritune_status make_shortlist(tt_tuning *t, shortlist *list, tritune_error *error) {
  tt_neighbours found, *neighbours = t->space.searched ? &t->searcher.neighbours : &found;
  if (t->space.searched) {
    size_t starts = t->space.config_space->start_count;
    size_t count = TT_MIN(starts >= AGREEING ? starts : SIZE_MAX, (size_t)POINTS_TO_CHOOSE_FROM);
    TT_TRY(tt_searcher_admit(&t->searcher, count, error));
  } else {
    tt_neighbours_find(t->problem, &t->space, &t->pool, neighbours);
  }
  *list = (shortlist){.order = TT_NEW(&t->pool, size_t, t->space.capacity + FIRST_TRIED),
                      .is_tried = TT_NEW(&t->pool, bool, t->space.capacity),
                      .wanted = FIRST_TRIED};
  if (t->pool.failed) return tt_no_memory(error);
  for (size_t i = 0, index; i < TT_MIN(neighbours->best_count, (size_t)FIRST_TRIED); i++) {
    TT_TRY(tt_points_admit_described(t->problem, &t->space, &t->ledger, neighbours->best[i], &index,
                                     error));
    if (index != TT_NONE) list->order[list->count++] = index;
  }
  tt_strategy_order_for_interim(&t->space, list->order + list->count);
  list->count += t->space.count;
  return TRITUNE_OK;
}

static size_t count_live(const tt_tuning *t, const shortlist *list, bool with_code) {
  size_t count = 0;
  for (size_t i = 0; i < t->space.count; i++)
    count += list->is_tried[i] && !tt_has_failed(&t->ledger.entries[i]) &&
             (!with_code || t->builder.codes[i].config);
  return count;
}

static tritune_status start_builds(tt_tuning *t, shortlist *list, size_t spare,
                                   tritune_error *error) {
  while (list->next < list->count && count_live(t, list, false) < list->wanted + spare) {
    size_t index = list->order[list->next++];
    list->is_tried[index] = true;
    if (!tt_has_failed(&t->ledger.entries[index]))
      TT_TRY(tt_builder_start(&t->builder, &index, 1, error));
  }
  return TRITUNE_OK;
}

/* Waits for all but one of those that are wanted. */
static tritune_status await_code(tt_tuning *t, shortlist *list, tritune_error *error) {
  const tt_problem *p = t->problem;
  double start = tt_now();
  TT_TRY(start_builds(t, list, 0, error));
  if (p->context->driver->warm_up) p->context->driver->warm_up(p->context, NULL);
  while (t->builder.pending && count_live(t, list, true) + 1 < list->wanted) {
    TT_TRY(tt_builder_wait(&t->builder, 0.1, error));
    TT_TRY(start_builds(t, list, (size_t)((tt_now() - start) / PATIENT_SECONDS), error));
  }
  return TRITUNE_OK;
}

static tritune_status check_until_some_agree(tt_tuning *t, bool *found, tritune_error *error) {
  shortlist list;
  tt_worker_wake_if_free(t->problem->context, t->problem->settings, true);
  TT_TRY(make_shortlist(t, &list, error));
  do {
    TT_TRY(await_code(t, &list, error));
    TT_TRY(tt_evaluate(&t->evaluator, t->builder.codes, error));
    *found = tt_ledger_count(&t->ledger, TT_RANKED) >= AGREEING;
    list.wanted = TT_MAX(count_live(t, &list, true), 1) + AGREEING;
  } while (!*found && (list.next < list.count || t->builder.pending));
  return TRITUNE_OK;
}

tritune_status tt_interim_find(tt_tuning *t, bool *found, tritune_error *error) {
  tt_evaluator *e = &t->evaluator;
  *found = tt_ledger_leader(&t->ledger) != TT_NONE; /* from a tuning that was stopped */
  if (*found) return TRITUNE_OK;
  e->needs_copies = e->is_early = e->is_rough = true;
  tritune_status status = check_until_some_agree(t, found, error);
  e->needs_copies = false;
  for (size_t i = 0; !*found && i < t->ledger.count; i++)
    if (t->ledger.entries[i].state == TT_RANKED) tt_ledger_forget_time(&t->ledger, i);
  if (status == TRITUNE_CONTEXT_LOST) tt_tuning_keep_verdicts(t);
  bool lacks_copies = status == TRITUNE_UNAVAILABLE || status == TRITUNE_NO_MEMORY;
  return lacks_copies || e->unprotected ? TRITUNE_OK : status;
}
