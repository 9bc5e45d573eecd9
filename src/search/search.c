#include "search/search.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "search/algebra.h"
#include "search/attempts.h"
#include "search/cut.h"
#include "search/precedents.h"
#include "search/prospects.h"

enum { LEAST_OPENING = 8, LEAST_TIMED = 4, QUICK_ATTEMPTS = 64, NEIGHBOUR_EVERY = 8 };
enum { FIRST_PROSPECTS = 1024, FEW_PROSPECTS = 64, FRESH_PROSPECTS = 4, MOST_SUGGESTIONS = 16 };
enum { LEAST_OUTSTANDING = 4 };
enum { ATTEMPTS_PER_PAUSE = 128, KEPT_PROSPECTS = 512 };
/* The caller's condition is asked about so many points before a space counts as too sparse. */
enum { MOST_TRIES = 100000, LEAST_FOUND = 8, USUAL_TRIES = 256 };

enum { PROBES = 4 };

struct tt_search {
  const tt_config_space *space;
  tt_setting_effort effort;
  tt_sampler sampler;
  tt_prospects prospects;
  tt_attempts attempts;
  double allowed;
  size_t next_start;
  tt_point suggestions[TT_MOST_BEST + MOST_SUGGESTIONS];
  size_t suggestion_count, next_suggestion, most_suggestions;
  bool is_closed;
  const tt_precedent *precedents;
  size_t precedent_count, next_step; /* the latter is in the nearest one */
  size_t from_pool;                  /* so many of the attempts cost no compile */
  size_t probes;                     /* so many of their failures have been tried here */
  bool knows_failures;               /* of the precedents */
};

/* Draws the first prospects, which also shows whether the condition leaves enough to be found. */
static tritune_status survey(tt_search *s, tritune_error *error) {
  tt_prospects *p = &s->prospects;
  TT_TRY(tt_prospects_draw(p, FIRST_PROSPECTS, 8 * (size_t)FIRST_PROSPECTS, error));
  if (p->count < FEW_PROSPECTS)
    TT_TRY(tt_prospects_draw(p, FEW_PROSPECTS, MOST_TRIES - s->sampler.drawn, error));
  bool saw_all = s->sampler.drawn == s->space->size;
  s->allowed = (double)p->count * (double)s->space->size / (double)s->sampler.drawn;
  if (s->space->start_count || p->count >= (saw_all ? 1 : LEAST_FOUND)) return TRITUNE_OK;
  if (saw_all)
    return tt_invalid(
        error, "the space is empty, since its conditions allow none of its %" PRIu64 " points",
        s->space->size);
  return tt_invalid(error,
                    "the space's conditions allow only %zu of %d points that were drawn at random; "
                    "remove values that are never allowed, or loosen the conditions",
                    p->count, MOST_TRIES);
}

tritune_status tt_search_create(const tt_config_space *space, tt_setting_effort effort,
                                uint64_t seed, tt_search **search, tritune_error *error) {
  tt_search *s = calloc(1, sizeof *s);
  if (!s) return tt_no_memory(error);
  s->space = space;
  s->effort = effort;
  s->most_suggestions = MOST_SUGGESTIONS;
  s->sampler = (tt_sampler){.space = space, .random = seed * 0x9e3779b97f4a7c15};
  s->prospects.sampler = &s->sampler;
  tritune_status status =
      tt_attempts_init(&s->attempts, space) ? survey(s, error) : tt_no_memory(error);
  if (status)
    tt_search_free(s);
  else
    *search = s;
  return status;
}

tritune_status tt_search_suggest(tt_search *s, tt_point point, tritune_error *error) {
  tt_known_point *found;
  for (size_t i = 0; i < s->suggestion_count; i++)
    if (s->suggestions[i] == point) return TRITUNE_OK;
  TT_TRY(tt_sampler_judge(&s->sampler, point, &found, error));
  if (found && s->suggestion_count < s->most_suggestions)
    s->suggestions[s->suggestion_count++] = point;
  return TRITUNE_OK;
}

static bool says_the_code_fails(const tt_step *step) {
  return step->verdict == TRITUNE_VERDICT_COMPILE_FAILED ||
         step->verdict == TRITUNE_VERDICT_SPILLS || step->verdict == TRITUNE_VERDICT_DOES_NOT_FIT ||
         step->verdict == TRITUNE_VERDICT_COMPILE_CUT;
}

tritune_status tt_search_follow(tt_search *s, const tt_precedent *precedents, size_t count,
                                tritune_error *error) {
  tt_point best[TT_MOST_BEST];
  s->precedents = precedents;
  s->precedent_count = count;
  for (const tt_precedent *p = precedents; p < precedents + count; p++)
    for (const tt_step *step = p->steps; step < p->steps + p->count; step++) {
      tt_known_point *known = tt_sampler_meet(&s->sampler, step->point);
      if (!known) return tt_no_memory(error);
      s->from_pool += known->attempt && !known->is_in_pool;
      known->is_in_pool = true;
    }
  size_t found = tt_precedents_best(precedents, count, best);
  s->most_suggestions += found;
  for (size_t i = 0; i < found; i++) TT_TRY(tt_search_suggest(s, best[i], error));
  return TRITUNE_OK;
}

void tt_search_close(tt_search *s) {
  s->is_closed = true;
}

static tritune_status find_attempt(tt_search *s, tt_point point, size_t *index,
                                   tritune_error *error) {
  tt_known_point *known = tt_sampler_meet(&s->sampler, point);
  if (!known || (!known->attempt && !tt_attempts_add(&s->attempts, point)))
    return tt_no_memory(error);
  s->from_pool += !known->attempt && known->is_in_pool;
  if (!known->attempt) known->attempt = (uint32_t)s->attempts.count;
  *index = known->attempt - 1;
  if (known->is_prospect) tt_prospects_remove(&s->prospects, point);
  return TRITUNE_OK;
}

tritune_status tt_search_tell(tt_search *s, tt_point point, double time, double compile_seconds,
                              tritune_error *error) {
  size_t index;
  TT_TRY(find_attempt(s, point, &index, error));
  tt_attempts_tell(&s->attempts, index, time, compile_seconds);
  return TRITUNE_OK;
}

double tt_search_compile_limit(const tt_search *s) {
  const tt_attempts *a = &s->attempts;
  double seconds[TT_CUT_LEADERS];
  if (a->timed < TT_LEADERS || s->effort == TT_EXHAUSTIVE) return INFINITY;
  for (size_t i = 0; i < TT_CUT_LEADERS; i++) seconds[i] = a->all[a->leaders[i]].compile_seconds;
  return tt_cut_usual_limit(tt_sort(seconds, TT_CUT_LEADERS)[TT_CUT_LEADERS / 2]);
}

/* The neighbours of the prospect that looked best last time let the search climb the model. As the
 * model grows, each prospect costs more to weigh, so it climbs less often and keeps fewer. */
static tritune_status renew_prospects(tt_search *s, tritune_error *error) {
  tt_prospects *p = &s->prospects;
  tt_prospect *best = NULL;
  size_t period = 1 + s->attempts.count / ATTEMPTS_PER_PAUSE;
  tt_prospects_trim(p, period == 1 ? KEPT_PROSPECTS : KEPT_PROSPECTS / 2);
  for (tt_prospect *one = p->all; one < p->all + p->count; one++)
    if (!one->has_added_neighbours && (!best || one->worth > best->worth)) best = one;
  if (best && s->attempts.count % period == 0) {
    best->has_added_neighbours = true;
    TT_TRY(tt_prospects_add_neighbours(p, best->point, error));
  }
  for (size_t i = 0; i < TT_MIN(s->attempts.timed, (size_t)TT_LEADERS); i++) {
    tt_attempt *leader = &s->attempts.all[s->attempts.leaders[i]];
    if (!i || !leader->has_added_neighbours)
      TT_TRY(tt_prospects_add_neighbours(p, leader->point, error));
    leader->has_added_neighbours = true;
  }
  return tt_prospects_draw(p, FRESH_PROSPECTS, USUAL_TRIES, error);
}

static bool are_neighbours(const tt_config_space *space, tt_point a, tt_point b) {
  size_t differences = 0;
  for (size_t i = 0; differences < 2 && i < space->axis_count; i++)
    differences += tt_point_index(&space->axes[i], a) != tt_point_index(&space->axes[i], b);
  return differences == 1;
}

/* A compile that is no slower than the leaders' costs the same as any other such. */
static double worth_of(tt_search *s, const tt_prospect *p, double limit) {
  tt_attempts *a = &s->attempts;
  double promise = tt_time_model_promise(a->times, p->point, p->forecast);
  if (!a->costs.count || isinf(limit)) return promise;
  double seconds = tt_cost_model_seconds(&a->costs, p->point);
  return promise * tt_cost_model_chance(&a->costs, seconds, limit) /
         fmax(seconds, limit / TT_CUT_OVER_LEADERS);
}

static tritune_status choose_by_models(tt_search *s, const tt_prospect **chosen,
                                       tritune_error *error) {
  tt_attempts *a = &s->attempts;
  if (!tt_attempts_renew_models(a)) return tt_no_memory(error);
  TT_TRY(renew_prospects(s, error));
  double limit = tt_search_compile_limit(s);
  const tt_prospect *near = NULL;
  for (tt_prospect *p = s->prospects.all; p < s->prospects.all + s->prospects.count; p++) {
    p->worth = worth_of(s, p, limit);
    if (!*chosen || p->worth > (*chosen)->worth) *chosen = p;
    if (a->count % NEIGHBOUR_EVERY == 0 && (!near || p->worth > near->worth) &&
        are_neighbours(s->space, p->point, a->all[*a->leaders].point))
      near = p;
  }
  if (near) *chosen = near;
  return TRITUNE_OK;
}

static double distance_from_latest(const tt_attempts *a, tt_point point) {
  enum { LATEST = 32 };
  double least = INFINITY;
  for (size_t i = a->count - TT_MIN(a->count, (size_t)LATEST); i < a->count; i++)
    least = fmin(least, tt_features_distance(&a->features, point, a->all[i].point));
  return least;
}

/* The farthest from the attempts among a few, which are drawn so that slow compiles are rare. */
static const tt_prospect *choose_unlike(tt_search *s) {
  enum { DRAWS = 4, ODDS = 1024 };
  tt_attempts *a = &s->attempts;
  const tt_prospect *chosen = NULL;
  double farthest = -1;
  tt_cost_model_clear(&a->costs, &a->features);
  for (size_t kept = 0, tries = 0; kept < DRAWS && s->prospects.count; tries++) {
    const tt_prospect *p = &s->prospects.all[tt_sampler_random(&s->sampler, s->prospects.count)];
    double odds = ODDS / pow(tt_cost_model_seconds(&a->costs, p->point), 2);
    if (tries < USUAL_TRIES && (double)tt_sampler_random(&s->sampler, ODDS) >= odds) continue;
    double distance = distance_from_latest(a, p->point);
    kept++;
    if (distance > farthest) farthest = distance, chosen = p;
  }
  return chosen;
}

bool tt_search_is_opening(const tt_search *s) {
  return s->next_start < s->space->start_count || s->attempts.count < LEAST_OPENING ||
         s->attempts.timed < LEAST_TIMED;
}

double tt_search_allowed(const tt_search *s) {
  return s->allowed;
}

/* A larger space takes longer to be sure of. */
size_t tt_search_goal(const tt_search *s) {
  size_t starts = s->space->start_count;
  if (s->effort == TT_EXHAUSTIVE) return SIZE_MAX;
  if (s->is_closed) return s->attempts.count;
  double share = tt_precedents_share(s->precedents, s->precedent_count);
  if (s->effort == TT_QUICK && s->precedent_count)
    return s->from_pool + (size_t)ceil(share * QUICK_ATTEMPTS);
  if (s->effort == TT_QUICK) return TT_MAX((size_t)QUICK_ATTEMPTS, starts + QUICK_ATTEMPTS / 2);
  double patience = fmax(QUICK_ATTEMPTS, 20 * (log2(s->allowed + 1) - 6));
  return TT_MAX(s->attempts.count_at_mark, TT_MAX(starts, s->from_pool)) +
         (size_t)ceil(sqrt(share) * patience);
}

/* Takes the next of a list of points that has not been asked for. */
static tritune_status take_listed(tt_search *s, const tt_point *list, size_t count, size_t *next,
                                  tt_point *point, bool *found, tritune_error *error) {
  while (!*found && *next < count) {
    const tt_known_point *known = tt_sampler_meet(&s->sampler, *point = list[(*next)++]);
    if (!known) return tt_no_memory(error);
    *found = !known->attempt;
  }
  return TRITUNE_OK;
}

/* A trail begins with its opening. */
static tritune_status open_as_before(tt_search *s, tt_point *point, bool *found,
                                     tritune_error *error) {
  while (!*found && s->precedent_count && s->next_step < s->precedents->count) {
    const tt_step *step = &s->precedents->steps[s->next_step++];
    tt_known_point *known = NULL;
    if (tt_step_has_time(step)) TT_TRY(tt_sampler_judge(&s->sampler, step->point, &known, error));
    if ((*found = known)) *point = step->point;
  }
  return TRITUNE_OK;
}

/* A few of the precedents' failures, from all over their trails, are tried again. */
static tritune_status probe_failures(tt_search *s, tt_point *point, bool *found,
                                     tritune_error *error) {
  for (; !*found && s->probes < PROBES; s->probes++) {
    const tt_precedent *p = &s->precedents[s->probes % s->precedent_count];
    for (size_t i = 0; !*found && i < p->count; i++) {
      const tt_step *step = &p->steps[(i + s->probes * p->count / PROBES) % p->count];
      tt_known_point *known = NULL;
      if (says_the_code_fails(step))
        TT_TRY(tt_sampler_judge(&s->sampler, step->point, &known, error));
      if ((*found = known)) *point = step->point;
    }
  }
  return TRITUNE_OK;
}

/* A size may be a constant in the code. That shows where a point fares otherwise than it did. */
static bool has_other_code(tt_search *s, const tt_precedent *p) {
  for (const tt_step *step = p->steps; step < p->steps + p->count; step++) {
    size_t attempt = tt_sampler_meet(&s->sampler, step->point)->attempt;
    double time = attempt ? s->attempts.all[attempt - 1].time : NAN;
    if (isfinite(time) ? says_the_code_fails(step) : isinf(time) && tt_step_has_time(step))
      return true;
  }
  return false;
}

/* Code that did not compile or fit for other sizes is not tried again, and the models learn so.
 * Where the code is not the same, the search goes on as if it had no precedents. */
static tritune_status take_over_failures(tt_search *s, tritune_error *error) {
  s->knows_failures = true;
  for (size_t i = 0; i < s->precedent_count; i++)
    if (has_other_code(s, &s->precedents[i])) s->precedent_count = 0;
  for (const tt_precedent *p = s->precedents; p < s->precedents + s->precedent_count; p++)
    for (const tt_step *step = p->steps; step < p->steps + p->count; step++) {
      tt_known_point *known = NULL;
      if (says_the_code_fails(step))
        TT_TRY(tt_sampler_judge(&s->sampler, step->point, &known, error));
      if (known) TT_TRY(tt_search_tell(s, step->point, INFINITY, step->compile_seconds, error));
    }
  return TRITUNE_OK;
}

/* The pool's times come quickly, and a search with few compiles must learn from each. */
static bool waits_for_answers(tt_search *s) {
  const tt_attempts *a = &s->attempts;
  size_t outstanding = 0;
  for (const tt_attempt *one = a->all; one < a->all + a->count; one++) {
    if (!isnan(one->time)) continue;
    if (tt_sampler_meet(&s->sampler, one->point)->is_in_pool) return true;
    outstanding++;
  }
  return outstanding >= TT_MAX(tt_search_goal(s) - a->count, (size_t)LEAST_OUTSTANDING);
}

static tritune_status choose(tt_search *s, tt_point *point, bool *found, tritune_error *error) {
  tt_prospects *p = &s->prospects;
  const tt_prospect *chosen = NULL;
  TT_TRY(
      take_listed(s, s->space->starts, s->space->start_count, &s->next_start, point, found, error));
  bool follows = s->precedent_count && s->effort != TT_EXHAUSTIVE;
  if (tt_search_is_opening(s) && !s->is_closed)
    TT_TRY(open_as_before(s, point, found, error));
  else if (follows || s->is_closed || s->attempts.count < tt_search_goal(s))
    TT_TRY(take_listed(s, s->suggestions, s->suggestion_count, &s->next_suggestion, point, found,
                       error));
  if (*found || s->attempts.count >= tt_search_goal(s)) return TRITUNE_OK;
  if (follows && waits_for_answers(s)) return TRITUNE_OK;
  if (follows) TT_TRY(probe_failures(s, point, found, error));
  if (*found) return TRITUNE_OK;
  if (follows && !s->knows_failures) TT_TRY(take_over_failures(s, error));
  if (p->count < FEW_PROSPECTS) TT_TRY(tt_prospects_draw(p, FEW_PROSPECTS, USUAL_TRIES, error));
  for (int walk = 0; !p->count && walk < 2; walk++)
    TT_TRY(tt_prospects_draw(p, 1, s->effort == TT_EXHAUSTIVE ? SIZE_MAX : MOST_TRIES, error));
  if (tt_search_is_opening(s) || s->effort == TT_EXHAUSTIVE)
    chosen = choose_unlike(s);
  else
    TT_TRY(choose_by_models(s, &chosen, error));
  if ((*found = chosen)) *point = chosen->point;
  return TRITUNE_OK;
}

tritune_status tt_search_ask(tt_search *s, tt_point *point, bool *found, tritune_error *error) {
  size_t index;
  *found = false;
  TT_TRY(choose(s, point, found, error));
  return *found ? find_attempt(s, *point, &index, error) : TRITUNE_OK;
}

void tt_search_free(tt_search *s) {
  if (!s) return;
  tt_prospects_free(&s->prospects);
  tt_sampler_free(&s->sampler);
  tt_pool_free(&s->attempts.pool);
  free(s);
}
