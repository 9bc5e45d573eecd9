/* A call's table says which plan a launch takes. Each row has a plan and guards, which are the
 * conditions under which the plan is known to be safe. A launch takes the first row of its context
 * whose guards hold. Most calls have one row.
 *
 * A table never changes. Each update swaps a new one in atomically, and the old ones last as long
 * as the call, so a launch takes no lock and a captured graph keeps its code. */
#ifndef TT_LAUNCH_TABLE_H
#define TT_LAUNCH_TABLE_H

#include "launch/plan.h"

/* Holds unless the buffer is declared to reach fewer bytes than these past its address. */
typedef struct tt_guard {
  size_t buffer;
  uint64_t least_bytes;
} tt_guard;

/* Tells the rows that follow it when a launch is to do more than take their plans. It is counted.
 */
typedef struct tt_news {
  atomic_uint version;        /* grows when they are to choose again */
  atomic_bool wants_snapshot; /* the next launch's arguments are needed for a tuning */
  atomic_size_t references;
  void (*destroy)(struct tt_news *news);
} tt_news;

typedef struct tt_row {
  tt_plan *plan;
  const tritune_report *report; /* of the choice of the plan */
  tt_hash problem;              /* the identity of what the plan was chosen for */
  bool is_interim;              /* the problem has not been tuned yet */
  tt_news *news;                /* NULL unless it may be tuned in the background */
  unsigned version;             /* of the news, when the plan was chosen */
  void (*destroy)(struct tt_row *row);
  size_t guard_count;
  tt_guard guards[];
} tt_row;

/* Whether its guards hold. */
bool tt_row_fits(const tt_row *row, const tritune_buffer *buffers, size_t count);

static inline bool tt_row_is_outdated(const tt_row *row) {
  return row->news && row->news->version != row->version;
}

static inline bool tt_row_is_final(const tt_row *row) {
  return !row->is_interim && !tt_row_is_outdated(row);
}

static inline bool tt_row_has_news(const tt_row *row) {
  return row->news && (tt_row_is_outdated(row) || row->news->wants_snapshot);
}

/* Also takes NULL. */
static inline void tt_news_release(tt_news *news) {
  if (news && !--news->references) news->destroy(news);
}

/* The driver that the call's rows run on, or NULL if it has none. */
const tt_driver *tt_table_driver(tritune_call *call);
/* NULL if no row fits. With no buffers, this is the context's first row. */
const tt_row *tt_table_find(tritune_call *call, const tt_context *context,
                            const tritune_buffer *buffers, size_t count);
const tt_row *tt_table_find_problem(tritune_call *call, const tt_context *context, tt_hash problem);
/* Puts the row in the place of the one for that problem, or else last. The call then owns the
 * row. Returns false if memory ran out. */
bool tt_table_add(tritune_call *call, tt_row *row, tt_hash problem);
/* Makes the next launch in each context choose again. No other thread is using the call. */
void tt_table_clear(tritune_call *call);

#endif
