/* Finding arguments that lead to memory which none of them names: addresses that are passed as
 * integers, and distances from an argument to other arrays. Copies would not serve such a kernel.
 */
#include <stdlib.h>

#include "trial/memory.h"

enum { WINDOW = 1024, WINDOWS = 4, MOST_QUESTIONS = 512, ARRAY_ALIGNMENT = 16 };

/* A low address could be an index or a size, so it counts only if all the values are addresses. */
static bool holds_pointers(const tt_driver *driver, const uint64_t *values, size_t count) {
  size_t asked = 0, low_pointers = 0;
  bool all_low_are_pointers = true;
  for (size_t i = 0; i < count && asked < MOST_QUESTIONS; i++) {
    uint64_t value = values[i];
    bool low = !(value >> 32), plausible = value >> 16 && !(value >> 57);
    if (!value || (i && value == values[i - 1]) || (low && !all_low_are_pointers)) continue;
    asked += plausible;
    bool is_pointer = plausible && driver->is_pointer(value);
    if (is_pointer && !low) return true;
    low_pointers += is_pointer;
    all_low_are_pointers = all_low_are_pointers && is_pointer;
  }
  return low_pointers && all_low_are_pointers;
}

/* Whether each value leads from the base to an aligned address that is mapped, and one of them out
 * of the base's own extent by more than an index or a stride could. */
static bool leads_elsewhere(const tt_trial_memory *m, size_t base, size_t unit,
                            const uint64_t *values, size_t count) {
  const tt_view *view = &m->inputs->views[base];
  uint64_t largest = 0;
  bool any_far = false;
  for (size_t i = 0; i < m->inputs->count + m->inputs->storage_count; i++)
    largest = TT_MAX(largest, m->inputs->views[i].extent);
  for (size_t i = 0; i < TT_MIN(count, (size_t)MOST_QUESTIONS); i++) {
    uint64_t address = (uintptr_t)m->inputs->buffers[base].data + values[i] * unit;
    if (!values[i]) continue;
    if (address % ARRAY_ALIGNMENT || (values[i] + (1ull << 48)) >> 49 ||
        !m->problem->context->driver->is_pointer(address))
      return false;
    bool outside = address - (uintptr_t)view->low > view->extent;
    any_far |= outside && ((int64_t)values[i] < -1024 || values[i] * unit > 2 * largest);
  }
  return any_far;
}

/* The buffer that the values are distances from, in its elements or in bytes, or TT_NONE. */
static size_t find_base(const tt_trial_memory *m, size_t except, const uint64_t *values,
                        size_t count) {
  for (size_t base = 0; base < m->count; base++) {
    size_t width = tritune_type_size(m->inputs->views[base].type);
    if (base != except && m->inputs->buffers[base].data &&
        (leads_elsewhere(m, base, width, values, count) ||
         leads_elsewhere(m, base, 1, values, count)))
      return base;
  }
  return TT_NONE;
}

static const char *check_values(tt_trial_memory *m, const char *label, size_t buffer,
                                const uint64_t *values, size_t count, bool may_be_distances) {
  if (holds_pointers(m->problem->context->driver, values, count))
    return tt_pool_format(&m->pool, "%s holds %s", label,
                          buffer == TT_NONE ? "an address" : "pointers");
  size_t base = may_be_distances ? find_base(m, buffer, values, count) : TT_NONE;
  if (base == TT_NONE) return NULL;
  return tt_pool_format(&m->pool, "%s holds distances from %s to other arrays", label,
                        tt_trial_label(m, base).text);
}

static const char *check_scalars(tt_trial_memory *m, const tritune_config *config,
                                 bool on_suspicion) {
  for (size_t i = 0; i < config->arg_count; i++) {
    const tritune_arg *arg = &config->args[i];
    bool wide = arg->type == TRITUNE_I64 || arg->type == TRITUNE_U64;
    if (!wide && !(arg->type == TRITUNE_I32 && on_suspicion)) continue;
    uint64_t value = wide ? arg->value.u64 : (uint64_t)(int64_t)arg->value.i32;
    bool large = (value + (1ull << 31)) >> 32;
    const char *cause = large || on_suspicion
                            ? check_values(m, tt_kernel_param_label(config->kernel, i).text,
                                           TT_NONE, &value, 1, true)
                            : NULL;
    if (cause) return cause;
  }
  return NULL;
}

static tritune_status check_table(tt_trial_memory *m, size_t index, uint64_t *values,
                                  const char **cause, tritune_error *error) {
  const tt_view *view = &m->arguments[index].view;
  size_t words = view->extent / 8, count = TT_MIN(words, (size_t)WINDOW);
  for (size_t i = 0; !*cause && i < (words > count ? WINDOWS : 1); i++) {
    const char *from = view->low + (words - count) * i / (WINDOWS - 1) * 8;
    TT_TRY(tt_copy_now(m->problem->context, values, from, count * 8, m->stream, error));
    *cause = check_values(m, tt_trial_label(m, index).text, index, values, count, words == count);
  }
  return TRITUNE_OK;
}

tritune_status tt_trial_find_addresses(tt_trial_memory *m, bool on_suspicion, const char **cause,
                                       tritune_error *error) {
  uint64_t *values = TT_NEW(&m->pool, uint64_t, WINDOW);
  if (!values) return tt_no_memory(error);
  *cause = NULL;
  for (size_t i = 0; !*cause && i < m->count; i++) {
    const tt_argument *a = &m->arguments[i];
    tritune_type type = a->view.type;
    bool is_read = a->promise ? a->promise & TRITUNE_READ : a->use != TRITUNE_WRITE;
    if (type == TRITUNE_POINTER)
      *cause = tt_pool_format(&m->pool, "%s holds pointers", tt_trial_label(m, i).text);
    else if ((type == TRITUNE_I64 || type == TRITUNE_U64) && a->watched && is_read)
      TT_TRY(check_table(m, i, values, cause, error));
  }
  for (size_t i = 0; !*cause && i < m->code_count; i++) {
    const tritune_config *config = m->codes[i].config;
    if (config && config->kernel) *cause = check_scalars(m, config, on_suspicion);
  }
  return TRITUNE_OK;
}
