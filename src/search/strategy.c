#include "search/strategy.h"

#include <stdlib.h>

/* Longer source takes longer, and configs tend to be listed from small to large. */
static int slowest_first(const void *a, const void *b, void *user) {
  const tt_candidate *candidates = user;
  size_t index[] = {*(const size_t *)a, *(const size_t *)b}, size[2];
  for (int i = 0; i < 2; i++) {
    const tritune_kernel *kernel = candidates[index[i]].listed->kernel;
    size[i] = kernel ? strlen(kernel->spec.source) : SIZE_MAX;
  }
  return (size[0] != size[1] ? size[0] < size[1] : index[0] < index[1]) ? 1 : -1;
}

size_t tt_strategy_propose(const tt_space *space, const tt_ledger *ledger,
                           const tritune_settings *settings, size_t *indices) {
  size_t count = 0, leader = tt_ledger_leader(ledger);
  for (size_t i = 0; i < ledger->count; i++) {
    const tt_entry *entry = &ledger->entries[i];
    if (entry->state == TT_RANKED ? i == leader || entry->trusted : !tt_has_failed(entry))
      indices[count++] = i;
  }
  /* Under a budget, those that are listed first are to be reached first. */
  if (settings->time_budget <= 0)
    qsort_r(indices, count, sizeof *indices, slowest_first, space->candidates);
  return count;
}

bool tt_strategy_continues(const tt_ledger *ledger) {
  return tt_ledger_leader(ledger) == TT_NONE && tt_ledger_count(ledger, TT_UNTRIED);
}

size_t tt_strategy_default(const tt_space *space) {
  for (size_t i = 0; i < space->count; i++)
    if (space->candidates[i].is_default) return i;
  return TT_NONE;
}

tt_deadlines tt_strategy_deadlines(const tritune_settings *settings, double start) {
  double seconds = tt_limit(settings->time_budget);
  return (tt_deadlines){
      .compiles = start + 0.6 * seconds, .checks = start + 0.85 * seconds, .end = start + seconds};
}
