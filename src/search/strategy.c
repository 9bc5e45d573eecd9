#include "search/strategy.h"

#include <math.h>
#include <stdlib.h>

#include "problem/parameters.h"

enum { MOST_SCOUTS = 8, LEAST_FOR_A_ROUND = 2, ENOUGH_FOR_A_VOTE = 3 };
#define HURRIED_SECONDS 0.05
#define QUIET_SECONDS 0.1
#define USUAL_SECONDS 0.25
#define PATIENT_SECONDS 1.0

/* Grows with the time that a compile is likely to take. */
static double guess_size(const tt_candidate *candidate) {
  const tritune_kernel *kernel = candidate->listed->kernel;
  return kernel ? log1p((double)strlen(kernel->spec.source))
                : tt_parameters_size(candidate->description);
}

/* Configs tend to be listed from small to large. */
static int largest_first(const void *a, const void *b, void *user) {
  const tt_candidate *candidates = user;
  size_t x = *(const size_t *)a, y = *(const size_t *)b;
  if (candidates[x].trusted != candidates[y].trusted) return candidates[x].trusted ? -1 : 1;
  double gap = guess_size(&candidates[x]) - guess_size(&candidates[y]);
  return (gap ? gap < 0 : x < y) ? 1 : -1;
}

static void move_ahead(size_t *indices, size_t from, size_t to) {
  size_t moved = indices[from];
  memmove(indices + to + 1, indices + to, (from - to) * sizeof *indices);
  indices[to] = moved;
}

/* With the longest compiles first, all threads end together. But no compile can be cut until there
 * are leaders, so a few from the smaller three quarters go ahead, the smallest first. */
static void order_compiles(const tt_space *space, size_t *indices, size_t count) {
  qsort_r(indices, count, sizeof *indices, largest_first, space->candidates);
  size_t scouts = TT_MIN(MOST_SCOUTS, 3 * count / 4);
  for (size_t i = 0; i < scouts; i++) {
    move_ahead(indices, count - 1 - (3 * count / 4 - scouts) * i / scouts, i);
  }
}

static int smallest_first(const void *a, const void *b, void *user) {
  return largest_first(b, a, user);
}

void tt_strategy_order_for_interim(const tt_space *space, size_t *indices) {
  for (size_t i = 0; i < space->count; i++) indices[i] = i;
  qsort_r(indices, space->count, sizeof *indices, smallest_first, space->candidates);
  if (space->count) move_ahead(indices, space->count / 2, 0);
  for (size_t i = 0; i < space->count; i++)
    if (space->candidates[indices[i]].is_default) move_ahead(indices, i, 0);
}

size_t tt_strategy_propose(const tt_space *space, const tt_ledger *ledger,
                           const tritune_settings *settings, size_t *indices) {
  size_t count = 0, leader = tt_ledger_leader(ledger);
  for (size_t i = 0; i < ledger->count; i++) {
    const tt_entry *entry = &ledger->entries[i];
    if (entry->state == TT_RANKED ? i == leader || entry->trusted || entry->fixes_answer
                                  : !tt_has_failed(entry))
      indices[count++] = i;
  }
  /* Under a budget, those that are listed first are to be reached first. */
  if (settings->time_budget <= 0 && !space->searched) order_compiles(space, indices, count);
  return count;
}

/* A round has a fixed cost, so it waits for a lull, and for as long as the last one took. A
 * search learns only from rounds, so it waits for no lull. */
bool tt_strategy_round_is_due(tt_backlog backlog) {
  if (backlog.ready < LEAST_FOR_A_ROUND) return false;
  if (backlog.is_searching) return backlog.since_round >= fmax(HURRIED_SECONDS, backlog.last_round);
  if (backlog.delays_a_cut) return backlog.oldest >= HURRIED_SECONDS;
  double least = backlog.newest >= QUIET_SECONDS ? USUAL_SECONDS : PATIENT_SECONDS;
  return backlog.oldest >= fmax(least, backlog.last_round);
}

bool tt_strategy_may_stop_compiling(const tt_ledger *ledger, size_t made) {
  size_t agreeing = 0;
  for (const tt_entry *e = ledger->entries; e < ledger->entries + ledger->count; e++)
    agreeing += tt_has_passed(e) && !e->outcome.stored;
  return made >= ENOUGH_FOR_A_VOTE || agreeing >= LEAST_FOR_A_ROUND;
}

bool tt_strategy_continues(const tt_ledger *ledger, bool has_time) {
  return tt_ledger_count(ledger, TT_UNTRIED) && (has_time || tt_ledger_leader(ledger) == TT_NONE);
}

size_t tt_strategy_default(const tt_space *space) {
  for (size_t i = 0; i < space->count; i++)
    if (space->candidates[i].is_default) return i;
  return TT_NONE;
}

tt_deadlines tt_strategy_deadlines(const tritune_settings *settings, bool is_searching,
                                   double start) {
  double seconds = tt_limit(settings->time_budget);
  if (is_searching) /* it has little left to check at any time */
    return (tt_deadlines){start + 0.9 * seconds, start + 0.95 * seconds, start + seconds};
  return (tt_deadlines){
      .compiles = start + 0.6 * seconds, .checks = start + 0.85 * seconds, .end = start + seconds};
}
