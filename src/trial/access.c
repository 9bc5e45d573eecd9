/* What may be assumed of each argument, from the caller's promises, the code and the addresses. */
#include <stdio.h>

#include "trial/memory.h"
#include "trial/tolerance.h"

tt_param_label tt_trial_label(const tt_trial_memory *m, size_t index) {
  tt_param_label label;
  if (m->arguments[index].name)
    snprintf(label.text, sizeof label.text, "argument '%.60s'", m->arguments[index].name);
  else
    snprintf(label.text, sizeof label.text, "buffer %zu", index);
  return label;
}

tt_param_label tt_trial_name(const tt_trial_memory *m, size_t index) {
  tt_param_label label;
  if (m->arguments[index].name)
    snprintf(label.text, sizeof label.text, "%.60s", m->arguments[index].name);
  else
    snprintf(label.text, sizeof label.text, "%zu", index);
  return label;
}

bool tt_argument_may_be_written(const tt_argument *a) {
  if (a->promise == TRITUNE_READ) return (a->use & TRITUNE_WRITE) && a->use != TT_USE_UNKNOWN;
  return a->promise || (a->use & TRITUNE_WRITE);
}

/* The index of the parameter that takes a buffer, or TT_NONE. */
static size_t param_of(const tritune_kernel *kernel, size_t buffer) {
  for (size_t i = 0; kernel && i < kernel->spec.param_count; i++)
    if (tt_type_takes_buffer(kernel->spec.params[i].type) && !buffer--) return i;
  return TT_NONE;
}

static const char *name_of(const tt_trial_memory *m, size_t buffer) {
  for (const tt_code *c = m->codes; c < m->codes + m->code_count; c++) {
    size_t param = param_of(c->config ? c->kernel : NULL, buffer);
    const char *name = param == TT_NONE ? NULL : c->kernel->spec.params[param].name;
    if (name && *name) return name;
  }
  return NULL;
}

/* Calls `mark` for each argument that a setting such as "out, 3, kernel:lse" names. Returns whether
 * it names any. A name also covers the members of a tuple. */
static bool mark_named(tt_trial_memory *m, const char *setting, const char *list,
                       void (*mark)(tt_argument *a)) {
  bool any = false;
  bool is_qualified;
  char *rest = tt_pool_string(&m->pool, list), number[24];
  for (const char *name; (name = tt_next_argument_name(&rest, m->problem->name, &is_qualified));) {
    bool found = false;
    for (size_t i = 0, length = strlen(name); i < m->count; i++) {
      const char *own = m->arguments[i].name ? m->arguments[i].name : "";
      snprintf(number, sizeof number, "%zu", i);
      bool named = !strncmp(own, name, length) && (own[length] ? own[length] == '[' : length > 0);
      if (!named && strcmp(number, name) != 0) continue;
      mark(&m->arguments[i]);
      found = true;
    }
    any |= found;
    /* A bare name may be meant for another kernel of the process. */
    if (!found && is_qualified && m->progress)
      tt_progress_note(m->progress, "%s names %s, which is no buffer of this kernel", setting,
                       name);
  }
  return any;
}

static void mark_output(tt_argument *a) {
  a->is_named_output = true;
}

static void mark_uncompared(tt_argument *a) {
  a->excluded = true;
}

static void mark_overwritable(tt_argument *a) {
  a->overwritable = true;
}

static void apply_settings(tt_trial_memory *m) {
  const tritune_settings *settings = m->problem->settings;
  bool outputs_are_named = mark_named(m, "outputs", settings->outputs, mark_output);
  mark_named(m, "uncompared", settings->uncompared, mark_uncompared);
  mark_named(m, "overwritable", settings->overwritable, mark_overwritable);
  TT_EACH_ARGUMENT(a, m) {
    a->is_input &= !a->is_named_output && !a->excluded && !a->overwritable;
    a->excluded |= outputs_are_named && !a->is_named_output;
  }
}

static uint64_t bytes_zeroed(const tritune_config *config, size_t buffer) {
  for (size_t i = 0, next = 0; i < config->arg_count; i++)
    if (tt_type_takes_buffer(config->args[i].type) && next++ == buffer)
      return config->args[i].type == TRITUNE_POINTER ? config->args[i].value.bytes_to_zero : 0;
  return 0;
}

typedef struct usage {
  tt_use use;
  size_t only_read, readers, candidates, all; /* `candidates` counts those that touch it */
  bool is_read_back;
} usage;

/* A front end may declare a parameter that the code never touches as one that it reads. Only the
 * PTX tells them apart, and it matters only where another candidate writes the buffer. */
static bool never_touches(const tt_code *c, size_t buffer) {
  size_t param = param_of(c->kernel, buffer);
  if (c->uses[buffer] != TRITUNE_READ || param == TT_NONE ||
      strcmp(c->kernel->spec.driver, "cuda") != 0)
    return !c->uses[buffer];
  tt_use from_code[TT_MAX_PARAMS];
  tt_ptx_uses(c->kernel->spec.source, c->kernel->spec.name, from_code, c->kernel->spec.param_count);
  return !from_code[param];
}

/* A buffer that is cleared first is written, and what it held is not read. */
static usage usage_of(tt_trial_memory *m, size_t index, const tt_view *view) {
  usage s = {0};
  bool any_writes = false;
  for (const tt_code *c = m->codes; c < m->codes + m->code_count; c++)
    any_writes |= c->config && c->uses[index] & TRITUNE_WRITE;
  for (size_t i = 0; i < m->code_count; i++) {
    const tt_code *c = &m->codes[i];
    if (!c->config) continue;
    s.all++;
    uint64_t zeroed = bytes_zeroed(c->config, index);
    if ((m->unused[i * m->count + index] = any_writes && !zeroed && never_touches(c, index)))
      continue;
    tt_use use = zeroed && zeroed >= view->extent ? TRITUNE_WRITE
                                                  : c->uses[index] | (zeroed ? TRITUNE_WRITE : 0);
    s.use |= use;
    s.only_read += use == TRITUNE_READ;
    s.readers += (use & TRITUNE_READ) != 0;
    s.is_read_back |= c->uses[index] == TRITUNE_READ_WRITE;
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
    a->is_named_output |= other->is_named_output;
    a->excluded &= other->excluded || other->is_input;
    a->overwritable |= other->overwritable;
    other->watched = false;
  }
  bool other_only_reads = m->inputs->buffers[j].access
                              ? m->inputs->buffers[j].access == TRITUNE_READ
                              : !(other->use & TRITUNE_WRITE);
  a->is_input = a->is_input && other_only_reads;
}

static double operand_tolerance_of(const tt_trial_memory *m) {
  double most = 0;
  for (const tt_code *c = m->codes; c < m->codes + m->code_count; c++) {
    double own = c->config && c->kernel ? tt_operand_tolerance(c->kernel->spec.source) : 0;
    most = TT_MAX(most, own);
  }
  return most;
}

tritune_status tt_trial_classify(tt_trial_memory *m, const tt_view *views, tritune_error *error) {
  const tt_problem *p = m->problem;
  m->count = m->inputs->used_count;
  m->arguments = TT_NEW(&m->pool, tt_argument, m->count);
  m->unused = TT_NEW(&m->pool, bool, m->code_count * m->count);
  if (!m->arguments || !m->unused) {
    m->count = 0;
    return tt_no_memory(error);
  }
  for (size_t i = 0; i < m->count; i++)
    m->arguments[i] = (tt_argument){
        .view = views[i], .name = name_of(m, i), .promise = m->inputs->buffers[i].access};
  size_by_aliases(m);
  m->operand_tolerance = operand_tolerance_of(m);
  for (size_t i = 0; i < m->count; i++) {
    tt_argument *a = &m->arguments[i];
    usage s = usage_of(m, i, &a->view);
    a->use = s.use;
    a->is_read_back = s.is_read_back;
    a->is_accumulator = s.is_read_back && s.readers < s.all;
    a->watched = a->view.extent > 0;
    a->is_input =
        a->promise ? a->promise == TRITUNE_READ : s.only_read && 2 * s.only_read >= s.candidates;
    a->work = a->origin = a->view.low;
    a->folded =
        a->view.sized && a->view.extent != m->inputs->views[i].extent && views != m->inputs->views;
    m->rounds_floats |= tt_type_is_float(a->view.type);
  }
  apply_settings(m);
  for (size_t i = 0; i < m->count; i++)
    for (size_t j = 0; j < m->inputs->count; j++)
      if (j != i && tt_views_overlap(&views[i], &views[j])) weigh_overlap(m, i, j);
  for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++)
    a->poisoned = a->watched && p->settings->check && is_pure_output(a);
  for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++)
    for (const tt_argument *b = m->arguments; b < m->arguments + m->count; b++)
      a->under_poison |=
          a->watched && !a->poisoned && b->poisoned && tt_views_overlap(&a->view, &b->view);
  return m->pool.failed ? tt_no_memory(error) : TRITUNE_OK;
}
