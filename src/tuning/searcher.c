#include "tuning/searcher.h"

#include <math.h>

#include "base/clock.h"
#include "base/thread_pool.h"
#include "problem/points.h"

/* So many must pass to fix the answer, if they agree and if they do not. */
enum { AGREEING_VOTERS = 6, DISSENTING_VOTERS = 10 };
enum { MOST_FINALISTS = 12, LEAST_OUTSTANDING = 16, STORED_BEST = 8, STORED_REJECTED = 4 };
#define FINALIST_OVER_LEADER 1.1

static tritune_status tell(tt_searcher *s, const tt_step *step, tritune_error *error) {
  return tt_search_tell(s->search, step->point, tt_step_has_time(step) ? step->time_us : INFINITY,
                        step->compile_seconds, error);
}

/* A failure that may not recur is tried again. So is a cut compile, by an exhaustive search. */
static tritune_status take_over_steps(tt_searcher *s, tritune_error *error) {
  tt_trail *trail = s->trail;
  size_t kept = 0;
  for (const tt_step *step = trail->steps; step < trail->steps + trail->count; step++) {
    if (step->point >= s->space->config_space->size ||
        step->verdict == TRITUNE_VERDICT_NOT_REACHED ||
        (step->verdict == TRITUNE_VERDICT_COMPILE_CUT && trail->effort == TT_EXHAUSTIVE))
      continue;
    TT_TRY(tell(s, step, error));
    s->began = fmin(s->began, tt_now() - step->seconds);
    trail->steps[kept++] = *step;
  }
  trail->count = kept;
  return TRITUNE_OK;
}

static tritune_status learn_from_neighbours(tt_searcher *s, tritune_error *error) {
  tt_neighbours *n = &s->neighbours;
  tt_point point;
  tt_neighbours_find(s->problem, s->space, &s->pool, n);
  TT_TRY(tt_search_follow(s->search, n->precedents, n->precedent_count, error));
  for (size_t i = 0; i < n->best_count; i++)
    if (tt_point_read(s->space->config_space, n->best[i], &point))
      TT_TRY(tt_search_suggest(s->search, point, error));
  return TRITUNE_OK;
}

/* Every problem has the same seed, so those of one kernel open with the same code. */
static tritune_status begin(tt_searcher *s, tritune_error *error) {
  const tt_config_space *space = s->space->config_space;
  tt_trail *trail = s->trail;
  s->began = tt_now();
  tt_step *steps = TT_NEW(&s->pool, tt_step, trail->count + s->space->capacity);
  s->step_of = TT_NEW(&s->pool, size_t, s->space->capacity);
  if (!steps || !s->step_of) return tt_no_memory(error);
  if (trail->count) memcpy(steps, trail->steps, trail->count * sizeof *steps);
  *trail = (tt_trail){
      true, s->problem->settings->effort, false, trail->thinking_seconds, steps, trail->count};
  TT_TRY(tt_search_create(space, trail->effort, 0, &s->search, error));
  if (trail->effort == TT_EXHAUSTIVE && tt_search_allowed(s->search) > TT_MAX_CONFIGS)
    return tt_invalid(error,
                      "the space has about %.0f points, and effort=exhaustive can try only %d; "
                      "use effort=full, or a smaller space",
                      tt_search_allowed(s->search), TT_MAX_CONFIGS);
  TT_TRY(take_over_steps(s, error));
  TT_TRY(learn_from_neighbours(s, error));
  s->wants_more = true;
  s->answer_is_fixed = s->problem->has_reference;
  /* Stored winners agreed with the answer that their own search had fixed. */
  if (trail->count && tt_ledger_leader(s->ledger) != TT_NONE) {
    s->answer_is_fixed = true;
    tt_ledger_fix_answer(s->ledger);
  }
  return TRITUNE_OK;
}

static tritune_status admit_one(tt_searcher *s, tritune_error *error) {
  tt_point point;
  size_t index;
  double start = tt_now();
  s->wants_more = s->space->count < s->space->capacity;
  if (s->wants_more) TT_TRY(tt_search_ask(s->search, &point, &s->wants_more, error));
  s->trail->thinking_seconds += tt_now() - start;
  if (!s->wants_more) return TRITUNE_OK;
  return tt_points_admit(s->problem, s->space, s->ledger, point, &index, error);
}

tritune_status tt_searcher_admit(tt_searcher *s, size_t count, tritune_error *error) {
  if (!s->search) TT_TRY(begin(s, error));
  for (size_t i = 0; i < count && s->wants_more; i++) TT_TRY(admit_one(s, error));
  return TRITUNE_OK;
}

tritune_status tt_searcher_revisit(tt_searcher *s, bool *has_more, tritune_error *error) {
  tt_trail stored = *s->trail;
  size_t before = s->space->count;
  *has_more = false;
  if (!stored.is_finished || stored.effort == TT_EXHAUSTIVE) return TRITUNE_OK;
  TT_TRY(begin(s, error));
  s->trail->effort = stored.effort;
  tt_search_close(s->search);
  TT_TRY(admit_one(s, error));
  *has_more = s->space->count > before;
  s->trail->is_finished = !*has_more;
  return TRITUNE_OK;
}

/* NULL if the candidate has none yet. A stored candidate's is in the stored part of the trail. */
static tt_step *find_step(tt_searcher *s, size_t index) {
  tt_trail *trail = s->trail;
  for (size_t i = 0; !s->step_of[index] && i < trail->count; i++)
    if (trail->steps[i].point == s->space->candidates[index].point) s->step_of[index] = i + 1;
  return s->step_of[index] ? &trail->steps[s->step_of[index] - 1] : NULL;
}

/* The ledger's times move with each race. The best candidate that has a step tells by how much. */
static double find_scale(tt_searcher *s) {
  const tt_ledger *ledger = s->ledger;
  for (size_t i = tt_ledger_leader(ledger); i != TT_NONE; i = tt_ledger_next_in_rank(ledger, i)) {
    const tt_step *step = s->space->candidates[i].is_point ? find_step(s, i) : NULL;
    if (step && step->time_us > 0 && ledger->entries[i].outcome.time_us > 0)
      return step->time_us / ledger->entries[i].outcome.time_us;
  }
  return 1;
}

static tritune_status tell_results(tt_searcher *s, bool tells_times, tritune_error *error) {
  double scale = find_scale(s);
  for (size_t i = s->space->listed_count; i < s->space->count; i++) {
    const tt_entry *entry = &s->ledger->entries[i];
    tritune_verdict verdict =
        tt_is_final(entry) ? entry->outcome.verdict : TRITUNE_VERDICT_NOT_REACHED;
    bool rests_on_vote = entry->state == TT_RANKED || verdict == TRITUNE_VERDICT_WRONG_RESULT;
    if (rests_on_vote ? !tells_times : !tt_has_failed(entry)) continue;
    tt_step *step = find_step(s, i);
    if (step && step->verdict == verdict) continue;
    if (!step) step = &s->trail->steps[s->trail->count++];
    double time = entry->state == TT_RANKED ? fmax(scale * entry->outcome.time_us, 1e-4) : 0;
    *step = (tt_step){s->space->candidates[i].point, verdict, time, entry->compile_seconds,
                      tt_now() - s->began};
    TT_TRY(tell(s, step, error));
  }
  return TRITUNE_OK;
}

/* The starts are the user's own list, which fixes the answer before anything else is tried. */
static bool waits_for_starts(const tt_searcher *s) {
  size_t starts = s->space->config_space->start_count;
  return !s->answer_is_fixed && starts > 1 && s->space->count - s->space->listed_count >= starts &&
         tt_ledger_count(s->ledger, TT_UNTRIED);
}

/* Some builds wait in the queue, so that the threads have work while a round runs. More threads
 * than a quarter of the search would leave too little of it to learn from. */
tritune_status tt_searcher_advance(tt_searcher *s, size_t compiling, bool may_ask,
                                   tritune_error *error) {
  const tritune_settings *settings = s->problem->settings;
  if (!s->search) TT_TRY(begin(s, error));
  TT_TRY(tell_results(s, s->answer_is_fixed || s->is_in_final, error));
  size_t threads = tt_thread_pool_size(settings->compile_threads);
  threads = TT_MIN(threads, TT_MAX(tt_search_goal(s->search) / 4, (size_t)LEAST_OUTSTANDING));
  size_t most_untried = TT_MAX(2 * threads, (size_t)LEAST_OUTSTANDING);
  for (; may_ask && !s->is_in_final && compiling <= threads + threads / 8; compiling++) {
    if (waits_for_starts(s) || tt_ledger_count(s->ledger, TT_UNTRIED) >= most_untried) break;
    TT_TRY(admit_one(s, error));
    if (!s->wants_more) break;
  }
  return TRITUNE_OK;
}

void tt_searcher_weigh_vote(tt_searcher *s, bool has_dissent) {
  size_t passed = tt_ledger_count(s->ledger, TT_RANKED),
         starts = s->space->config_space->start_count;
  bool starts_have_voted = starts > 1 && s->space->count - s->space->listed_count >= starts &&
                           !tt_ledger_count(s->ledger, TT_UNTRIED);
  size_t least = starts_have_voted ? 1 : has_dissent ? DISSENTING_VOTERS : AGREEING_VOTERS;
  if (s->answer_is_fixed || passed < least) return;
  s->answer_is_fixed = true;
  tt_ledger_fix_answer(s->ledger);
}

void tt_searcher_begin_final(tt_searcher *s) {
  tt_ledger *ledger = s->ledger;
  size_t finalists[MOST_FINALISTS], count = 0, leader = tt_ledger_leader(ledger);
  s->is_in_final = true;
  s->trail->is_finished = !s->wants_more && !tt_ledger_count(ledger, TT_UNTRIED);
  if (leader == TT_NONE) return;
  double slowest = FINALIST_OVER_LEADER * ledger->entries[leader].outcome.time_us;
  for (size_t i = leader; count < MOST_FINALISTS; finalists[count++] = i)
    if ((i = tt_ledger_next_in_rank(ledger, i)) == TT_NONE ||
        (count && ledger->entries[i].outcome.time_us > slowest))
      break;
  for (size_t i = 0; i < count; i++) tt_ledger_forget_time(ledger, finalists[i]);
}

/* The listed candidates, the best points, a few that were rejected, and at least one point. */
size_t tt_searcher_select(const tt_searcher *s, tt_entry *selected, size_t *winner) {
  const tt_ledger *ledger = s->ledger;
  size_t count = 0, rejected = 0, own_winner = *winner;
  for (size_t i = 0; i < ledger->count; i++) {
    const tt_entry *e = &ledger->entries[i];
    tritune_verdict verdict = e->outcome.verdict;
    bool is_faulty = verdict == TRITUNE_VERDICT_WRONG_RESULT ||
                     verdict == TRITUNE_VERDICT_OUT_OF_BOUNDS ||
                     verdict == TRITUNE_VERDICT_EXECUTION_FAILED;
    bool is_last_chance = i + 1 == ledger->count && count == s->space->listed_count;
    if (i >= s->space->listed_count && e->rank >= STORED_BEST && e->state != TT_PASSED &&
        i != own_winner && !(is_faulty && rejected++ < STORED_REJECTED) && !is_last_chance)
      continue;
    if (i == own_winner) *winner = count;
    selected[count++] = *e;
  }
  return count;
}

void tt_searcher_destroy(tt_searcher *s) {
  tt_search_free(s->search);
  tt_pool_free(&s->pool);
}
