/* A shape is what this process knows of one problem under the `buckets` or `background` setting:
 * which configs have run for it, and its record once it is tuned. Calls with equal problems share
 * one. A family is the shapes that differ only in bucketed sizes, which lend each other configs.
 *
 * The process lists the shapes that it has used most recently. One mutex guards them all, so any
 * thread may call these functions. */
#ifndef TT_BACKGROUND_SHAPES_H
#define TT_BACKGROUND_SHAPES_H

#include "tuning/choose.h"

typedef struct tt_shape tt_shape;

/* The tuning's shape, to be released through its news. NULL if memory ran out. */
tt_shape *tt_shape_of(const tt_tuning *tuning);
tt_news *tt_shape_news(tt_shape *shape);
tt_shape *tt_shape_of_news(tt_news *news);
/* Whether its problem goes by its call's key. */
bool tt_shape_is_keyed(const tt_shape *shape);

/* Says what a choice for the shape may go by. Its texts are put in the pool. */
tt_choice tt_shape_advise(tt_shape *shape, tt_pool *pool);
/* Takes note of a launching thread's choice, and of whether its kernel cannot run on copies. */
void tt_shape_note_choice(tt_shape *shape, const tritune_report *report, bool needs_in_place);

/* Whether this thread is to give the shape a job now. If so, it must end with the next function. */
bool tt_shape_claim_job(tt_shape *shape);
/* The report is that of the job's tuning, or NULL if that did not get so far. */
void tt_shape_end_job(tt_shape *shape, tritune_status status, const tritune_report *report,
                      const char *failure);

#endif
