/* What the other entry points need of a call, beyond the public header. */
#ifndef TT_API_CALL_H
#define TT_API_CALL_H

#include "launch/table.h"

/* The row of the call's table for this launch, which is chosen first if there is none. */
tritune_status tt_call_resolve(tritune_call *call, void *stream, const tritune_buffer *buffers,
                               size_t count, const tt_row **row, tritune_error *error);
/* A call with the same spec, settings and matmul, and no configs. */
tritune_status tt_call_empty_copy(const tritune_call *call, tritune_call **copy,
                                  tritune_error *error);

#endif
