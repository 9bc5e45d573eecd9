/* What may be assumed of each argument, from the caller's promises, the code and the addresses. */
#include <stdio.h>

#include "trial/memory.h"

tt_param_label tt_trial_label(const tt_trial_memory *m, size_t index) {
  const char *name = NULL;
  for (size_t c = 0; !name && c < m->code_count; c++) {
    const tritune_config *config = m->codes[c].config;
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

typedef struct usage {
  tt_use use;
  size_t only_read, candidates;
} usage;

/* A buffer that is cleared first is written, and what it held is not read. */
static usage usage_of(const tt_trial_memory *m, size_t index, const tt_view *view) {
  usage s = {0};
  for (const tt_code *c = m->codes; c < m->codes + m->code_count; c++) {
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
static void size_by_aliases(tt_trial_memory *m) {
  const tritune_call_spec *spec = &m->problem->call->spec;
  for (const tritune_alias *alias = spec->aliases; alias < spec->aliases + spec->alias_count;
       alias++) {
    if (alias->input >= m->inputs->count || alias->bytes >> 56) continue;
    char *data = m->inputs->buffers[alias->input].data;
    for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++)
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
static void weigh_overlap(tt_trial_memory *m, size_t i, size_t j) {
  tt_argument *a = &m->arguments[i];
  if (j >= m->count) { /* a surplus buffer: the other name of an in-place argument */
    if (m->inputs->buffers[j].access != a->promise)
      a->promise = merge_promises(a->promise, m->inputs->buffers[j].access);
    a->is_input = a->is_input && m->inputs->buffers[j].access == TRITUNE_READ;
    return;
  }
  tt_argument *other = &m->arguments[j];
  if (j > i && other->watched && tt_views_equal(&a->view, &other->view)) {
    a->promise = merge_promises(a->promise, other->promise);
    a->use |= other->use;
    other->watched = false;
  }
  bool other_only_reads = m->inputs->buffers[j].access
                              ? m->inputs->buffers[j].access == TRITUNE_READ
                              : !(other->use & TRITUNE_WRITE);
  a->is_input = a->is_input && other_only_reads;
}

tritune_status tt_trial_classify(tt_trial_memory *m, tritune_error *error) {
  const tt_problem *p = m->problem;
  m->count = m->inputs->used_count;
  if (!(m->arguments = TT_NEW(&m->pool, tt_argument, m->count))) return tt_no_memory(error);
  for (size_t i = 0; i < m->count; i++)
    m->arguments[i] =
        (tt_argument){.view = m->inputs->views[i], .promise = m->inputs->buffers[i].access};
  size_by_aliases(m);
  for (size_t i = 0; i < m->count; i++) {
    tt_argument *a = &m->arguments[i];
    usage s = usage_of(m, i, &a->view);
    a->use = s.use;
    a->watched = a->view.extent > 0;
    a->is_input =
        a->promise ? a->promise == TRITUNE_READ : s.only_read && 2 * s.only_read >= s.candidates;
    a->work = a->origin = a->view.low;
  }
  for (size_t i = 0; i < m->count; i++)
    for (size_t j = 0; j < m->inputs->count; j++)
      if (j != i && tt_views_overlap(&m->inputs->views[i], &m->inputs->views[j]))
        weigh_overlap(m, i, j);
  for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++)
    a->poisoned = a->watched && p->settings->check && is_pure_output(a);
  for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++)
    for (const tt_argument *b = m->arguments; b < m->arguments + m->count; b++)
      a->under_poison |=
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
tritune_status tt_trial_find_table(tt_trial_memory *m, size_t *table, tritune_error *error) {
  const tt_problem *p = m->problem;
  enum { WINDOW = 1024, WINDOWS = 4 };
  uint64_t values[WINDOW];
  for (*table = 0; *table < m->count; ++*table) {
    const tt_argument *a = &m->arguments[*table];
    tritune_type type = a->view.type;
    if (type == TRITUNE_POINTER) return TRITUNE_OK;
    if ((type != TRITUNE_I64 && type != TRITUNE_U64) || !a->watched || is_pure_output(a)) continue;
    size_t words = a->view.extent / 8, count = TT_MIN(words, (size_t)WINDOW);
    for (size_t i = 0; i < (words > count ? WINDOWS : 1); i++) {
      const char *from = a->view.low + (words - count) * i / (WINDOWS - 1) * 8;
      TT_TRY(tt_copy_now(p->context, values, from, count * 8, m->stream, error));
      if (holds_pointers(p->context->driver, values, count)) return TRITUNE_OK;
    }
  }
  return TRITUNE_OK;
}
