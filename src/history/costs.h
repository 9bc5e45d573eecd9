/* What each candidate's compile has cost. The store keeps this apart from the records, since it
 * holds for every problem that has the same code. Any thread may use these. */
#ifndef TT_HISTORY_COSTS_H
#define TT_HISTORY_COSTS_H

#include "problem/problem.h"

typedef struct tt_cost {
  double seconds; /* of the processor; 0 if they are not known */
  bool was_cut;   /* so the whole compile would take longer */
} tt_cost;

tt_cost tt_cost_recall(const tt_problem *problem, const tt_candidate *candidate);
void tt_cost_remember(const tt_problem *problem, const tt_candidate *candidate, tt_cost cost);

#endif
