#include "launch/table.h"

#include <stdlib.h>

#include "call/view.h"

/* The first in the call's list is the current one. */
typedef struct table {
  tt_attachment attachment;
  tt_row *added; /* the one row that this table owns */
  size_t count;
  const tt_row *rows[];
} table;

static table *current(tritune_call *call) {
  return (table *)atomic_load_explicit(&call->tables, memory_order_acquire);
}

const tt_driver *tt_table_driver(tritune_call *call) {
  const table *t = current(call);
  return t ? t->attachment.context->driver : NULL;
}

bool tt_row_fits(const tt_row *row, const tritune_buffer *buffers, size_t count) {
  for (const tt_guard *guard = row->guards; guard < row->guards + row->guard_count; guard++)
    if (guard->buffer < count && tt_buffer_reach(&buffers[guard->buffer]) < guard->least_bytes)
      return false;
  return true;
}

const tt_row *tt_table_find(tritune_call *call, const tt_context *context,
                            const tritune_buffer *buffers, size_t count) {
  const table *t = current(call);
  for (size_t i = 0; t && i < t->count; i++)
    if (t->rows[i]->plan->context == context && tt_row_fits(t->rows[i], buffers, count))
      return t->rows[i];
  return NULL;
}

static size_t index_of(const table *t, const tt_context *context, tt_hash problem) {
  size_t at = 0;
  while (t && at < t->count &&
         (t->rows[at]->plan->context != context || !tt_hash_equal(t->rows[at]->problem, problem)))
    at++;
  return at;
}

const tt_row *tt_table_find_problem(tritune_call *call, const tt_context *context,
                                    tt_hash problem) {
  const table *t = current(call);
  size_t at = index_of(t, context, problem);
  return t && at < t->count ? t->rows[at] : NULL;
}

static void destroy(tt_attachment *attachment) {
  table *t = (table *)attachment;
  t->added->destroy(t->added);
  free(t);
}

bool tt_table_add(tritune_call *call, tt_row *row, tt_hash problem) {
  tt_context *context = row->plan->context;
  for (;;) {
    table *old = current(call);
    size_t count = old ? old->count : 0, at = index_of(old, context, problem);
    table *t = malloc(sizeof *t + (count + 1) * sizeof *t->rows);
    if (!t) return false;
    tt_attachment *expected = (tt_attachment *)old;
    *t = (table){
        .attachment = {expected, context, destroy}, .added = row, .count = TT_MAX(count, at + 1)};
    for (size_t i = 0; i < count; i++) t->rows[i] = old->rows[i];
    t->rows[at] = row;
    if (atomic_compare_exchange_strong(&call->tables, &expected, &t->attachment)) return true;
    free(t);
  }
}

void tt_table_clear(tritune_call *call) {
  table *t = current(call);
  if (t) t->count = 0;
}
