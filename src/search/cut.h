/* The cut ends compiles that run far beyond those of the fastest candidates. Such code mostly
 * spills, and is slow. docs/tuning.md has the evidence for the rule. Times are processor seconds.
 * Pure. */
#ifndef TT_SEARCH_CUT_H
#define TT_SEARCH_CUT_H

#include "problem/ledger.h"

/* No compile is cut sooner. */
#define TT_LEAST_CUT_SECONDS 1.0
/* The usual limit is this many times the median compile of up to so many leaders. */
#define TT_CUT_OVER_LEADERS 3.0
enum { TT_CUT_LEADERS = 5 };

/* From that median. */
double tt_cut_usual_limit(double seconds);
/* The time that a compile may take, which is infinite while there is too little to go by.
 * `untimed` is the longest compile among candidates that may yet turn out to lead, or 0. */
double tt_cut_limit(const tt_ledger *ledger, const tritune_settings *settings, double untimed);
/* Reopens the candidates that were cut too soon, by today's leaders. */
void tt_cut_review(tt_ledger *ledger, const tritune_settings *settings);

#endif
