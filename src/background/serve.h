/* How a call's launches use shapes and the queue. A row that may be tuned in the background follows
 * its shape's news: a launch gives the shape a snapshot when it wants one, and chooses again when
 * the tuning has ended. So every swap is made by a launching thread, between two launches. */
#ifndef TT_BACKGROUND_SERVE_H
#define TT_BACKGROUND_SERVE_H

#include "tuning/choose.h"

/* As tt_choose, with what the problem's shape knows, if the settings keep shapes. `replaced` is the
 * row that has served these buffers, or NULL. Only a launch settles for an interim config. */
tritune_status tt_serve_choose(tt_tuning *tuning, const tt_row *replaced, bool is_launch,
                               const tritune_report **report, tritune_error *error);
/* Queues a tuning on these buffers, if the row's shape wants one. */
void tt_serve_offer(tritune_call *call, const tt_row *row, void *stream,
                    const tritune_buffer *buffers, size_t count);

#endif
