#include "problem/arguments.h"

#include <fnmatch.h>
#include <string.h>

tritune_status tt_arguments_read(const tritune_buffer *buffers, size_t count, tt_pool *pool,
                                 tt_arguments *arguments, tritune_error *error) {
  tt_view *views = TT_NEW(pool, tt_view, count);
  if (!views) return tt_no_memory(error);
  size_t storages = 0;
  while (storages < count && buffers[count - storages - 1].access == TRITUNE_STORAGE) storages++;
  for (size_t i = 0; i < count; i++) {
    tritune_buffer buffer = buffers[i];
    if (i >= count - storages) buffer.access = TRITUNE_READ;
    tritune_status status = tt_view_of(&buffer, &views[i], error);
    if (status) return tt_within(status, error, "buffer %zu", i);
  }
  arguments->views = views;
  arguments->count = count - storages;
  arguments->storage_count = storages;
  arguments->buffers = tt_buffers_copy(buffers, count, pool);
  return arguments->buffers ? TRITUNE_OK : tt_no_memory(error);
}

const char *tt_next_argument_name(char **rest, const char *kernel, bool *is_qualified) {
  for (char *item; (item = strsep(rest, ", "));) {
    char *colon = strrchr(item, ':');
    if (colon) *colon = 0;
    if (is_qualified) *is_qualified = colon;
    if (*item && !(colon && fnmatch(item, kernel, 0))) return colon ? colon + 1 : item;
  }
  return NULL;
}
