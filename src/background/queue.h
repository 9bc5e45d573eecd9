/* The process has one queue of tunings in the background. One thread runs them in order, so they
 * share one set of compile threads, and each finds the code of those before it. The thread ends
 * when the queue is empty. Any thread may call these functions. */
#ifndef TT_BACKGROUND_QUEUE_H
#define TT_BACKGROUND_QUEUE_H

#include "base/error.h"

/* As tritune_tune_later. `owner` is what the job's functions depend on, or NULL. */
tritune_status tt_queue_add(const tritune_later *later, const void *owner, void *stream,
                            const tritune_buffer *buffers, size_t count, tritune_error *error);
/* Ends the owner's jobs, and returns when they have called `done`. */
void tt_queue_cancel(const void *owner);

#endif
