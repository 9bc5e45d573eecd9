#include "problem/ledger.h"

#include <stdlib.h>

#include "base/assert.h"
#include "problem/rank.h"

static const char *const verdict_names[] = {
    "passed",           "compile failed", "does not fit the device", "spills",
    "execution failed", "timed out",      "wrote out of bounds",     "wrong result",
    "not reached",      "compile cut"};

const char *tritune_verdict_name(tritune_verdict verdict) {
  return (size_t)verdict < TT_COUNT(verdict_names) ? verdict_names[verdict] : NULL;
}

static inline bool is_sound(const tt_entry *entry) {
  tritune_verdict verdict = entry->outcome.verdict;
  return (verdict == TRITUNE_VERDICT_NOT_REACHED) == (entry->state == TT_UNTRIED) &&
         (verdict == TRITUNE_VERDICT_PASSED) == tt_has_passed(entry) &&
         (entry->rank != TT_NONE) == (entry->state == TT_RANKED);
}

static tt_entry *edit(tt_ledger *ledger, size_t index) {
  TT_ASSERT(index < ledger->total && is_sound(&ledger->entries[index]));
  return (tt_entry *)&ledger->entries[index];
}

static void set_verdict(tt_entry *entry, tt_state state, tritune_verdict verdict,
                        const char *message) {
  entry->state = state;
  entry->outcome.verdict = verdict;
  entry->outcome.message = message;
  entry->outcome.time_us = entry->outcome.spread_us = 0;
  entry->outcome.samples = 0;
  entry->outcome.stored = false;
  entry->rank = TT_NONE;
  entry->fixes_answer &= tt_has_passed(entry);
  entry->loses_ties = false;
  entry->limit = 0;
  entry->failure = TRITUNE_OK;
}

tt_failure tt_failure_of_cut(double seconds, tt_pool *pool) {
  return (tt_failure){.status = TRITUNE_TIMED_OUT,
                      .verdict = TRITUNE_VERDICT_COMPILE_CUT,
                      .message =
                          tt_pool_format(pool,
                                         "it compiled for %.1f s, far longer than the fastest "
                                         "configs; effort=exhaustive waits for it",
                                         seconds)};
}

tt_failure tt_failure_to_build(tritune_status status, const char *message) {
  return (tt_failure){.status = status,
                      .verdict = status == TRITUNE_DOES_NOT_FIT ? TRITUNE_VERDICT_DOES_NOT_FIT
                                                                : TRITUNE_VERDICT_COMPILE_FAILED,
                      .message = message,
                      .retry = status == TRITUNE_TIMED_OUT}; /* the machine may have been busy */
}

void tt_entry_derive_state(tt_entry *entry, bool retry) {
  if (entry->outcome.verdict == TRITUNE_VERDICT_PASSED) {
    entry->state = entry->rank == TT_NONE ? TT_PASSED : TT_RANKED;
    return;
  }
  bool untried = entry->outcome.verdict == TRITUNE_VERDICT_NOT_REACHED;
  entry->state = untried ? TT_UNTRIED : retry ? TT_TO_RETRY : TT_REJECTED;
  entry->rank = TT_NONE;
}

static tt_entry *append(tt_ledger *ledger) {
  tt_entry *all = tt_pool_grow(&ledger->pool, (void *)ledger->entries, ledger->total, sizeof *all);
  if (!all) return NULL;
  ledger->entries = all;
  return &all[ledger->total++];
}

bool tt_ledger_add(tt_ledger *ledger, tt_hash identity, tritune_outcome names, bool trusted) {
  TT_ASSERT(ledger->count == ledger->total);
  tt_entry *entry = append(ledger);
  if (!entry) return false;
  *entry = (tt_entry){.identity = identity, .outcome = names, .trusted = trusted};
  set_verdict(entry, TT_UNTRIED, TRITUNE_VERDICT_NOT_REACHED, "it was not tried");
  ledger->count++;
  return true;
}

void tt_ledger_restore(tt_ledger *ledger, size_t index, const tt_entry *stored) {
  TT_ASSERT(is_sound(stored));
  tt_pool *pool = &ledger->pool;
  tt_entry copy = *stored, *entry = NULL;
  copy.failure = TRITUNE_NO_CANDIDATE;
  copy.outcome.message = tt_pool_format(pool, "%s", stored->outcome.message);
  if (index != TT_NONE) {
    entry = edit(ledger, index);
    copy.trusted = entry->trusted;
    copy.faulted_before = entry->faulted_before;
    copy.outcome.description = entry->outcome.description;
    copy.outcome.backend = entry->outcome.backend;
    copy.outcome.tag = entry->outcome.tag;
  } else {
    copy.outcome.description = tt_pool_format(pool, "%s", stored->outcome.description);
    copy.outcome.backend = tt_pool_format(pool, "%s", stored->outcome.backend);
    for (size_t i = ledger->count; i < ledger->total; i++)
      if (tt_hash_equal(ledger->entries[i].identity, stored->identity)) entry = edit(ledger, i);
    if (!entry) entry = append(ledger);
  }
  if (entry) *entry = copy;
}

void tt_ledger_mark_faulted_before(tt_ledger *ledger, size_t index) {
  edit(ledger, index)->faulted_before = true;
}

void tt_ledger_set_resources(tt_ledger *ledger, size_t index, uint32_t registers,
                             uint32_t spill_bytes, uint64_t scratch_bytes) {
  tritune_outcome *outcome = &edit(ledger, index)->outcome;
  outcome->registers = registers;
  outcome->spill_bytes = spill_bytes;
  outcome->scratch_bytes = scratch_bytes;
}

void tt_ledger_set_compile_seconds(tt_ledger *ledger, size_t index, double seconds) {
  edit(ledger, index)->compile_seconds = seconds;
}

void tt_ledger_pass(tt_ledger *ledger, size_t index) {
  tt_entry *entry = edit(ledger, index);
  TT_ASSERT(!tt_has_failed(entry));
  if (entry->state != TT_UNTRIED) return;
  set_verdict(entry, TT_PASSED, TRITUNE_VERDICT_PASSED, "");
  ledger->changes++;
}

void tt_ledger_reject(tt_ledger *ledger, size_t index, tt_failure failure) {
  tritune_status status = failure.status;
  bool retry = failure.retry || status == TRITUNE_NO_MEMORY || status == TRITUNE_SYSTEM ||
               status == TRITUNE_UNAVAILABLE || status == TRITUNE_INVALID ||
               status == TRITUNE_CANCELLED;
  tt_entry *entry = edit(ledger, index);
  set_verdict(entry, retry ? TT_TO_RETRY : TT_REJECTED, failure.verdict,
              tt_pool_format(&ledger->pool, "%.2047s", failure.message));
  entry->failure = status;
  entry->limit = failure.limit;
  ledger->changes += !retry;
  TT_ASSERT(status && is_sound(entry));
}

void tt_ledger_reopen(tt_ledger *ledger, size_t index, const char *why) {
  set_verdict(edit(ledger, index), TT_UNTRIED, TRITUNE_VERDICT_NOT_REACHED,
              why ? why : "it was not tried");
}

bool tt_ledger_reopen_votes(tt_ledger *ledger, bool stored_only) {
  bool any = false;
  ledger->total = ledger->count;
  for (size_t i = 0; i < ledger->count; i++) {
    const tt_entry *entry = &ledger->entries[i];
    bool voted = tt_has_passed(entry) || entry->outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT;
    if (!voted || (stored_only && !entry->outcome.stored)) continue;
    any |= entry->outcome.stored;
    tt_ledger_reopen(ledger, i, NULL);
  }
  return any;
}

void tt_ledger_fix_answer(tt_ledger *ledger) {
  for (size_t i = 0; i < ledger->count; i++)
    edit(ledger, i)->fixes_answer = tt_has_passed(&ledger->entries[i]);
}

bool tt_ledger_has_fixed_answer(const tt_ledger *ledger) {
  for (size_t i = 0; i < ledger->count; i++)
    if (ledger->entries[i].fixes_answer) return true;
  return false;
}

void tt_ledger_forget_time(tt_ledger *ledger, size_t index) {
  TT_ASSERT(ledger->entries[index].state == TT_RANKED);
  set_verdict(edit(ledger, index), TT_PASSED, TRITUNE_VERDICT_PASSED, "");
}

void tt_ledger_set_time(tt_ledger *ledger, size_t index, double time_us, double spread_us,
                        uint32_t samples) {
  tt_entry *entry = edit(ledger, index);
  TT_ASSERT(tt_has_passed(entry) || entry->outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT);
  entry->outcome.time_us = time_us;
  entry->outcome.spread_us = spread_us;
  entry->outcome.samples = samples;
  entry->outcome.stored = false;
  ledger->changes++;
}

void tt_ledger_lose_ties(tt_ledger *ledger, size_t index) {
  edit(ledger, index)->loses_ties = true;
}

void tt_ledger_rescale(tt_ledger *ledger, double factor) {
  for (size_t i = 0; i < ledger->total; i++) {
    tritune_outcome *outcome = &edit(ledger, i)->outcome;
    outcome->time_us *= factor;
    outcome->spread_us *= factor;
  }
}

bool tt_ledger_rank(tt_ledger *ledger, const tritune_settings *settings) {
  tt_entrant *entrants = calloc(ledger->total + 1, sizeof *entrants), *next = entrants;
  if (!entrants) return false;
  for (const tt_entry *e = ledger->entries; e < ledger->entries + ledger->total; e++)
    if (tt_has_passed(e) && e->outcome.samples)
      *next++ = (tt_entrant){.time = e->outcome.time_us,
                             .scratch_bytes = e->outcome.scratch_bytes,
                             .last_resort = tt_is_last_resort(e, settings),
                             .loses_ties = e->loses_ties};
  tt_rank(entrants, (size_t)(next - entrants), tt_scratch_window(settings));
  next = entrants;
  for (size_t i = 0; i < ledger->total; i++) {
    tt_entry *entry = edit(ledger, i);
    if (!tt_has_passed(entry)) continue;
    entry->rank = entry->outcome.samples ? (next++)->rank : TT_NONE;
    tt_entry_derive_state(entry, false);
  }
  free(entrants);
  return true;
}

static size_t first_from_rank(const tt_ledger *ledger, size_t least) {
  size_t first = TT_NONE;
  for (size_t i = 0, best = TT_NONE; i < ledger->count; i++) {
    if (ledger->entries[i].rank >= best || ledger->entries[i].rank < least) continue;
    best = ledger->entries[i].rank;
    first = i;
  }
  return first;
}

size_t tt_ledger_leader(const tt_ledger *ledger) {
  return first_from_rank(ledger, 0);
}

size_t tt_ledger_next_in_rank(const tt_ledger *ledger, size_t index) {
  return first_from_rank(ledger, ledger->entries[index].rank + 1);
}

size_t tt_ledger_count(const tt_ledger *ledger, tt_state state) {
  size_t count = 0;
  for (size_t i = 0; i < ledger->count; i++) count += ledger->entries[i].state == state;
  return count;
}

void tt_ledger_free(tt_ledger *ledger) {
  tt_pool_free(&ledger->pool);
}
