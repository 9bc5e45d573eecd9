/* Memory on any driver. */
#include "base/text.h"
#include "driver/driver.h"

tritune_status tt_memory_alloc(const tt_context *context, tt_memory_kind kind, size_t size,
                               tt_memory *memory, tritune_error *error) {
  tt_memory made = {.size = TT_MAX(size, 1), .kind = kind, .file = -1};
  tritune_status status = size > SIZE_MAX / 4 ? tt_fail(error, TRITUNE_NO_MEMORY, "out of memory")
                                              : context->driver->alloc(&made, error);
  if (!status) *memory = made;
  return tt_within(status, error, "cannot allocate %s", tt_label_bytes(size).text);
}

void tt_memory_free(const tt_context *context, tt_memory *memory) {
  if (memory->data) (memory->span ? context->driver->unfold : context->driver->dealloc)(memory);
  *memory = (tt_memory){0};
}

tritune_status tt_copy_now(const tt_context *context, void *to, const void *from, size_t size,
                           void *stream, tritune_error *error) {
  if (size) TT_TRY(context->driver->copy(to, from, size, stream, error));
  return context->driver->wait(stream, error);
}
