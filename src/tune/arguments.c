/* What may be assumed of each argument, from the caller's promises, the code and the addresses. */
#include <stdio.h>

#include "tune/arena.h"

tt_param_label tt_arena_label(const tt_arena *arena, size_t index) {
  const tt_problem *p = arena->problem;
  const char *name = NULL;
  for (size_t c = 0; !name && c < p->count; c++) {
    const tritune_config *config = p->candidates[c].config;
    for (size_t i = 0, next = 0; config && i < config->arg_count; i++)
      if (tt_type_takes_buffer(config->args[i].type) && next++ == index)
        name = config->kernel->spec.params[i].name;
  }
  tt_param_label label;
  snprintf(label.text, sizeof label.text, name ? "buffer %zu (%.60s)" : "buffer %zu", index, name);
  return label;
}

static uint64_t bytes_zeroed(const tritune_config *config, size_t buffer) {
  for (size_t i = 0, next = 0; i < config->arg_count; i++)
    if (tt_type_takes_buffer(config->args[i].type) && next++ == buffer)
      return config->args[i].type == TRITUNE_POINTER ? config->args[i].value.bytes_to_zero : 0;
  return 0;
}

typedef struct survey {
  tt_use use;
  size_t only_read, candidates;
} survey;

/* A buffer that is cleared first is written, and what it held is not read. */
static survey survey_uses(const tt_problem *p, size_t index, const tt_view *view) {
  survey s = {0};
  for (const tt_candidate *c = p->candidates; c < p->candidates + p->count; c++) {
    if (!c->config) continue;
    uint64_t zeroed = bytes_zeroed(c->config, index);
    tt_use use = zeroed && zeroed >= view->extent ? TRITUNE_WRITE
                                                  : c->uses[index] | (zeroed ? TRITUNE_WRITE : 0);
    s.use |= use;
    s.only_read += use == TRITUNE_READ;
    s.candidates++;
  }
  return s;
}

/* A declared alias gives a size to a buffer that has none. Which result it names is not needed. */
static void size_by_aliases(tt_arena *arena) {
  const tritune_call_spec *spec = &arena->problem->call->spec;
  for (const tritune_alias *alias = spec->aliases; alias < spec->aliases + spec->alias_count;
       alias++) {
    if (alias->input >= arena->problem->buffer_count || alias->bytes >> 56) continue;
    char *data = arena->problem->buffers[alias->input].data;
    for (tt_argument *a = arena->arguments; a < arena->arguments + arena->count; a++)
      if (!a->view.sized && a->view.low == data) {
        a->view = (tt_view){true, TRITUNE_BYTES, data, alias->bytes, alias->bytes};
        a->promise = TRITUNE_READ_WRITE;
      }
  }
}

static tritune_access merge_promises(tritune_access a, tritune_access b) {
  return a && b ? a | b : TRITUNE_ACCESS_UNKNOWN;
}

static bool is_pure_output(const tt_argument *a) {
  return a->promise ? a->promise == TRITUNE_WRITE : a->use == TRITUNE_WRITE;
}

/* What another buffer at the same addresses does to what may be assumed of this one. */
static void weigh_overlap(tt_arena *arena, size_t i, size_t j) {
  const tt_problem *p = arena->problem;
  tt_argument *a = &arena->arguments[i];
  if (j >= arena->count) { /* a surplus buffer: the other name of an in-place argument */
    if (p->buffers[j].access != a->promise)
      a->promise = merge_promises(a->promise, p->buffers[j].access);
    a->is_input = a->is_input && p->buffers[j].access == TRITUNE_READ;
    return;
  }
  tt_argument *other = &arena->arguments[j];
  if (j > i && other->watched && tt_views_equal(&a->view, &other->view)) {
    a->promise = merge_promises(a->promise, other->promise);
    a->use |= other->use;
    other->watched = false;
  }
  bool other_only_reads =
      p->buffers[j].access ? p->buffers[j].access == TRITUNE_READ : !(other->use & TRITUNE_WRITE);
  a->is_input = a->is_input && other_only_reads;
}

tritune_status tt_arena_classify(tt_arena *arena, tritune_error *error) {
  const tt_problem *p = arena->problem;
  arena->count = p->used_count;
  if (!(arena->arguments = TT_NEW(&arena->pool, tt_argument, arena->count)))
    return tt_no_memory(error);
  for (size_t i = 0; i < arena->count; i++)
    arena->arguments[i] = (tt_argument){.view = p->views[i], .promise = p->buffers[i].access};
  size_by_aliases(arena);
  for (size_t i = 0; i < arena->count; i++) {
    tt_argument *a = &arena->arguments[i];
    survey s = survey_uses(p, i, &a->view);
    a->use = s.use;
    a->watched = a->view.extent > 0;
    a->is_input =
        a->promise ? a->promise == TRITUNE_READ : s.only_read && 2 * s.only_read >= s.candidates;
    a->work = a->origin = a->view.low;
  }
  for (size_t i = 0; i < arena->count; i++)
    for (size_t j = 0; j < p->buffer_count; j++)
      if (j != i && tt_views_overlap(&p->views[i], &p->views[j])) weigh_overlap(arena, i, j);
  for (tt_argument *a = arena->arguments; a < arena->arguments + arena->count; a++)
    a->poisoned = a->watched && p->settings->check && is_pure_output(a);
  for (tt_argument *a = arena->arguments; a < arena->arguments + arena->count; a++)
    for (const tt_argument *b = arena->arguments; b < arena->arguments + arena->count; b++)
      a->shielded |=
          a->watched && !a->poisoned && b->poisoned && tt_views_overlap(&a->view, &b->view);
  return TRITUNE_OK;
}

/* A low address could be an index or a size, so it counts only if all the values are addresses. */
static bool holds_pointers(const tt_driver *driver, const uint64_t *values, size_t count) {
  size_t asked = 0, low_pointers = 0;
  bool all_low_are_pointers = true;
  for (size_t i = 0; i < count && asked < 512; i++) {
    uint64_t value = values[i];
    bool low = !(value >> 32);
    if (!value || (i && value == values[i - 1]) || (low && !all_low_are_pointers)) continue;
    bool is_pointer = value >> 16 && !(value >> 57) && (asked++, driver->is_pointer(value));
    if (is_pointer && !low) return true;
    low_pointers += is_pointer;
    all_low_are_pointers = all_low_are_pointers && is_pointer;
  }
  return low_pointers && all_low_are_pointers;
}

/* Sets `table` to the first buffer that leads to other memory, or to the count of buffers. */
tritune_status tt_arena_find_table(tt_arena *arena, size_t *table, tritune_error *error) {
  const tt_problem *p = arena->problem;
  enum { WINDOW = 1024, WINDOWS = 4 };
  uint64_t values[WINDOW];
  for (*table = 0; *table < arena->count; ++*table) {
    const tt_argument *a = &arena->arguments[*table];
    tritune_type type = a->view.type;
    if (type == TRITUNE_POINTER) return TRITUNE_OK;
    if ((type != TRITUNE_I64 && type != TRITUNE_U64) || !a->watched || is_pure_output(a)) continue;
    size_t words = a->view.extent / 8, count = TT_MIN(words, (size_t)WINDOW);
    for (size_t i = 0; i < (words > count ? WINDOWS : 1); i++) {
      const char *from = a->view.low + (words - count) * i / (WINDOWS - 1) * 8;
      TT_TRY(tt_copy_now(p->context, values, from, count * 8, p->stream, error));
      if (holds_pointers(p->context->driver, values, count)) return TRITUNE_OK;
    }
  }
  return TRITUNE_OK;
}
