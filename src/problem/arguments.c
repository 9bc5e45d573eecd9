#include "problem/arguments.h"

tritune_status tt_arguments_read(const tritune_buffer *buffers, size_t count, tt_pool *pool,
                                 tt_arguments *arguments, tritune_error *error) {
  tt_view *views = TT_NEW(pool, tt_view, count);
  if (!views) return tt_no_memory(error);
  for (size_t i = 0; i < count; i++) {
    tritune_status status = tt_view_of(&buffers[i], &views[i], error);
    if (status) return tt_within(status, error, "buffer %zu", i);
  }
  arguments->views = views;
  arguments->count = count;
  arguments->buffers = tt_buffers_copy(buffers, count, pool);
  return arguments->buffers ? TRITUNE_OK : tt_no_memory(error);
}
