#include "search/cut.h"

#include <math.h>

#include "search/algebra.h"

enum { LEAST_LEADERS = 2, LEAST_FOR_A_TREND = 4 };
#define USUAL_SECONDS 2.0
/* Two leaders are often just the two smallest configs. */
#define ALLOWANCE_FOR_FEW 1.5
/* A trend is a longest compile and its time that are so many times the leader's. */
#define TREND_IN_COMPILES 2.0
#define TREND_IN_TIMES 1.5
#define LIMIT_OVER_LEADERS_IN_A_TREND 4.0
/* Compiling again costs all that was spent, so a cut stands unless the limit has grown this far. */
#define LIMIT_OVER_STANDING_CUT 1.5

/* Identical code was compiled and timed once, and counts once. */
static bool has_same_code(const tt_entry *a, const tt_entry *b) {
  return a->compile_seconds == b->compile_seconds && a->outcome.time_us == b->outcome.time_us;
}

/* Writes the leaders' compile times. There are none if the first's is not known.
 * A trusted backend's compiles say nothing about the others'. */
static size_t list_leaders(const tt_ledger *ledger, double seconds[TT_CUT_LEADERS]) {
  const tt_entry *last = NULL;
  size_t count = 0;
  for (size_t i = tt_ledger_leader(ledger); i != TT_NONE && count < TT_CUT_LEADERS;
       i = tt_ledger_next_in_rank(ledger, i)) {
    const tt_entry *entry = &ledger->entries[i];
    if (entry->trusted || (last && (!entry->compile_seconds || has_same_code(entry, last))))
      continue;
    if (!entry->compile_seconds) break;
    seconds[count++] = entry->compile_seconds;
    last = entry;
  }
  return count;
}

/* Whether the timed candidates already show that longer compiles give slower code. */
static bool has_trend(const tt_ledger *ledger) {
  const tt_entry *leader = &ledger->entries[tt_ledger_leader(ledger)], *longest = leader;
  for (const tt_entry *e = ledger->entries; e < ledger->entries + ledger->count; e++)
    if (e->state == TT_RANKED && e->compile_seconds > longest->compile_seconds) longest = e;
  return !leader->trusted &&
         longest->compile_seconds >= TREND_IN_COMPILES * leader->compile_seconds &&
         longest->outcome.time_us >= TREND_IN_TIMES * leader->outcome.time_us;
}

double tt_cut_usual_limit(double seconds) {
  return fmax(USUAL_SECONDS, TT_CUT_OVER_LEADERS * seconds);
}

double tt_cut_limit(const tt_ledger *ledger, const tritune_settings *settings, double untimed) {
  double seconds[TT_CUT_LEADERS];
  size_t count = list_leaders(ledger, seconds);
  if (settings->effort == TT_EXHAUSTIVE || count < LEAST_LEADERS) return INFINITY;
  tt_sort(seconds, count);
  double median = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
  double base = fmax(median, untimed), limit = tt_cut_usual_limit(base);
  if (count == LEAST_LEADERS) return ALLOWANCE_FOR_FEW * limit;
  if (count < LEAST_FOR_A_TREND || !has_trend(ledger)) return limit;
  return fmin(limit, fmax(TT_LEAST_CUT_SECONDS, LIMIT_OVER_LEADERS_IN_A_TREND * base));
}

void tt_cut_review(tt_ledger *ledger, const tritune_settings *settings) {
  double limit = tt_cut_limit(ledger, settings, 0);
  for (size_t i = 0; i < ledger->count; i++) {
    const tt_entry *entry = &ledger->entries[i];
    if (entry->outcome.verdict == TRITUNE_VERDICT_COMPILE_CUT &&
        LIMIT_OVER_STANDING_CUT * entry->compile_seconds < limit)
      tt_ledger_reopen(ledger, i, NULL);
  }
}
