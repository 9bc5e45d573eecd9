/* Launching a bundle's kernel by name. This path takes no lock, allocates no host memory and asks
 * the driver nothing. Every check comes before the first work on the stream. */
#include "launch/launch.h"

#include <inttypes.h>

#include "bundle/bundle.h"

enum { WORKSPACE_ALIGNMENT = 256 };

/* One launch's arguments. `values` has each as an integer, for expressions. */
typedef struct request {
  const tt_bundle_kernel *kernel;
  const tritune_arg *args;
  const int64_t *values;
  void *stream;
  const tritune_workspace *workspace;
} request;

static inline int64_t integer_of(const tritune_arg *arg) {
  if (arg->type == TRITUNE_I32) return arg->value.i32;
  if (arg->type == TRITUNE_POINTER) return arg->value.i64;
  if (arg->type == TRITUNE_I16) return arg->value.i16;
  return arg->type == TRITUNE_I8 ? (int64_t)arg->value.i8 : (int64_t)tt_arg_bits(arg);
}

/* For an expression of one value. */
static bool evaluate(const request *r, tt_grid_expression expression, int64_t *value) {
  int64_t results[TT_MAX_GRID_STEPS];
  if (tt_grid_evaluate(expression, r->values, r->kernel->param_count, results) != 1) return false;
  *value = results[0];
  return true;
}

static bool holds(const request *r, const tt_row_guard *guard) {
  int64_t value;
  return evaluate(r, guard->expression, &value) &&
         (value >= guard->least && value <= guard->most) != guard->negated;
}

static const tt_row_guard *first_failing(const request *r, const tt_bundle_row *row) {
  for (size_t i = 0; i < row->guard_count; i++)
    if (!holds(r, &row->guards[i])) return &row->guards[i];
  return NULL;
}

static inline bool passes(const int64_t *values, const tt_bit_test *test) {
  return ((uint64_t)values[test->param] & test->mask) - test->least <= test->span;
}

static inline bool passes_all(const int64_t *values, tt_bit_tests tests) {
  for (size_t i = 0; i < tests.count; i++)
    if (!passes(values, &tests.items[i])) return false;
  return true;
}

/* Less for a row that has fewer failing guards, and then for one that they miss by less. */
static double distance(const request *r, const tt_bundle_row *row) {
  double failures = 0, gap = 0;
  for (size_t i = 0; i < row->guard_count; i++) {
    const tt_row_guard *guard = &row->guards[i];
    int64_t value;
    if (holds(r, guard)) continue;
    failures++;
    if (!guard->negated && evaluate(r, guard->expression, &value))
      gap += TT_MAX((double)guard->least - (double)value, (double)value - (double)guard->most);
  }
  return failures + gap / (gap + 1);
}

__attribute__((cold)) static tritune_status refuse_arguments(const request *r,
                                                             tritune_error *error) {
  const tt_bundle_kernel *kernel = r->kernel;
  const tt_bundle_row *nearest = kernel->bound[0].row;
  for (size_t i = 1; i < kernel->bound_count; i++)
    if (distance(r, kernel->bound[i].row) < distance(r, nearest)) nearest = kernel->bound[i].row;
  const tt_row_guard *guard = first_failing(r, nearest);
  tt_text values = {0};
  for (size_t param = 0; param < kernel->param_count; param++) {
    bool is_named = false;
    for (size_t i = 0; i < guard->expression.count; i++)
      is_named |= guard->expression.steps[i].op == TT_GRID_SIZE &&
                  guard->expression.steps[i].operand == (int64_t)param;
    if (is_named)
      tt_text_add(&values, "%s %s is %" PRId64, values.length ? " and" : ", but",
                  kernel->params[param].name, r->values[param]);
  }
  tt_error_set(error, "no row takes these arguments: the nearest needs %.*s%s", guard->text_length,
               guard->text, tt_text_get(&values));
  tt_text_free(&values);
  return TRITUNE_NOT_FOUND;
}

/* False if the type cannot hold the value. Writing `i64` sets the narrower members too, since the
 * machine is little-endian. */
static bool make_integer(tritune_type type, int64_t value, tritune_arg *arg) {
  *arg = (tritune_arg){type, {.i64 = value}};
  return integer_of(arg) == value && (type != TRITUNE_BOOL || value <= 1);
}

static bool make_descriptor(const request *r, const tt_row_arg *from,
                            const tritune_descriptor *layout, tritune_descriptor *to) {
  int64_t extents[TT_MAX_GRID_STEPS];
  if (tt_grid_evaluate(from->expression, r->values, r->kernel->param_count, extents) < 0)
    return false;
  *to = *layout;
  to->data = r->args[from->param].value.pointer;
  for (uint32_t axis = 0; axis < layout->rank; axis++) {
    to->shape[axis] = (uint64_t)extents[axis];
    to->strides[axis] = (uint64_t)extents[layout->rank + axis];
  }
  return true;
}

/* Gives the image its arguments. `cleared` gets the bytes to clear for each that is zeroed. */
static tritune_status make_args(const request *r, const tt_bundle_row *row, tritune_arg *args,
                                tritune_descriptor *descriptors, int64_t *cleared,
                                tritune_error *error) {
  const tritune_kernel *image = row->given.kernel;
  for (size_t i = 0; i < image->spec.param_count; i++) {
    const tt_row_arg *from = &row->args[i];
    args[i] = from->kind == TT_ARG_COMPUTED ? (tritune_arg){0} : r->args[from->param];
    if (from->kind == TT_ARG_COPIED) continue;
    const tritune_param *param = &image->spec.params[i];
    int64_t value;
    bool fits;
    if (from->kind == TT_ARG_COMPUTED) {
      fits = evaluate(r, from->expression, &value) && make_integer(param->type, value, &args[i]);
    } else if (from->kind == TT_ARG_ZEROED) {
      fits = evaluate(r, from->expression, &cleared[i]) && cleared[i] >= 0;
    } else {
      fits = make_descriptor(r, from, param->layout, descriptors);
      args[i] = (tritune_arg){TRITUNE_DESCRIPTOR, {.descriptor = descriptors++}};
    }
    if (!fits)
      return tt_invalid(error, "the expression for %s is out of range",
                        tt_kernel_param_label(image, i).text);
  }
  return tt_kernel_check_args(image, args, image->spec.param_count, true, error);
}

static tritune_status check_workspace(const tritune_kernel *image, const uint32_t grid[3],
                                      const tritune_workspace *workspace, tritune_error *error) {
  uint64_t need;
  TT_TRY(tt_scratch_size(image, grid, &need, error));
  if (need > (workspace->data ? workspace->bytes : 0))
    return tt_invalid(error, "it needs a workspace of %" PRIu64 " bytes, and is given %zu", need,
                      workspace->data ? workspace->bytes : 0);
  if ((uintptr_t)workspace->data % WORKSPACE_ALIGNMENT)
    return tt_invalid(error, "the workspace at %p is not aligned to %d bytes", workspace->data,
                      WORKSPACE_ALIGNMENT);
  return TRITUNE_OK;
}

/* For any row. */
__attribute__((noinline)) static tritune_status compute_and_launch(const request *r,
                                                                   const tt_bundle_row *row,
                                                                   const uint32_t grid[3],
                                                                   tritune_error *error) {
  const tritune_kernel *image = row->given.kernel;
  tt_context *context = row->launcher->attachment.context;
  if (r->workspace && image->spec.scratch_bytes)
    TT_TRY(check_workspace(image, grid, r->workspace, error));
  size_t count = image->spec.param_count;
  tritune_arg args[count + 1];
  int64_t cleared[count + 1];
  tritune_descriptor descriptors[row->launcher->descriptor_count + 1];
  TT_TRY(make_args(r, row, args, descriptors, cleared, error));
  for (size_t i = 0; i < count; i++) {
    if (row->args[i].kind != TT_ARG_ZEROED || !cleared[i]) continue;
    TT_TRY(tt_check_fit(image, context, grid, error));
    TT_TRY(tt_clear(context, args[i].value.pointer, (size_t)cleared[i], r->stream, error));
  }
  void *scratch = r->workspace ? r->workspace->data : NULL;
  return tt_launch_checked(row->launcher, r->stream, grid, args, scratch, error);
}

static inline tritune_status launch_row(const request *r, const tt_bundle_row *row,
                                        tritune_error *error) {
  uint32_t grid[3];
  if (!tt_grid_compute(row->grid, r->values, r->kernel->param_count, grid))
    return tt_invalid(error, "the grid (%s) is out of range", row->given.grid);
  if (!row->is_plain || !passes_all(r->values, row->arg_tests) ||
      !tt_can_dispatch(row->launcher, grid))
    return compute_and_launch(r, row, grid, error);
  size_t count = row->given.kernel->spec.param_count;
  void *params[count + TT_MAX_HIDDEN];
  for (size_t i = 0; i < count; i++) params[i] = (void *)&r->args[row->args[i].param].value;
  return tt_dispatch_params(row->launcher, r->stream, grid, params, NULL, error);
}

static inline tritune_status launch_kernel(const tt_bundle_kernel *kernel, void *stream,
                                           const tritune_workspace *workspace,
                                           const tritune_arg *args, size_t count,
                                           tritune_error *error) {
  if (count != kernel->param_count || (count && !args))
    return tt_invalid(error, "it takes %zu arguments, but %zu are given", kernel->param_count,
                      args ? count : 0);
  int64_t values[count + 1];
  values[0] = 0; /* a test of all zeros reads it, even if there are no parameters */
  for (size_t i = 0; i < count; i++) {
    const tritune_bundle_param *param = &kernel->params[i];
    if (args[i].type != param->type)
      return tt_invalid(error, "argument %zu (%s) is %s, but the kernel takes %s", i, param->name,
                        tt_type_label(args[i].type), tt_type_label(param->type));
    values[i] = integer_of(&args[i]);
  }
  request r = {
      .kernel = kernel, .args = args, .values = values, .stream = stream, .workspace = workspace};
  for (size_t i = 0; i < kernel->bound_count; i++) {
    if (!passes(values, &kernel->bound[i].first_test)) continue;
    const tt_bundle_row *row = kernel->bound[i].row;
    if (passes_all(values, row->guard_tests) &&
        (row->guard_tests.count == row->guard_count || !first_failing(&r, row)))
      return launch_row(&r, row, error);
  }
  return refuse_arguments(&r, error);
}

__attribute__((cold)) static tritune_status refuse_name(const tritune_bundle *bundle,
                                                        const char *name, tritune_error *error) {
  tt_text names = {0};
  for (size_t k = 0; k < bundle->kernel_count; k++)
    tt_text_add(&names, "%s%s", k ? ", " : "", bundle->kernels[k].name);
  tt_error_set(error, "the bundle has no kernel \"%.255s\"; it has %s", name, tt_text_get(&names));
  tt_text_free(&names);
  return TRITUNE_NOT_FOUND;
}

tritune_status tritune_bundle_launch(const tritune_bundle *bundle, const char *name, void *stream,
                                     const tritune_workspace *workspace, const tritune_arg *args,
                                     size_t arg_count, tritune_error *error) {
  size_t place;
  if (!bundle || !name) return tt_invalid(error, "the bundle or the name is NULL");
  if (!bundle->context) return tt_invalid(error, "call tritune_bundle_bind before a launch");
  const tt_bundle_kernel *kernel = tt_bundle_find(bundle, name, &place);
  if (!kernel) return refuse_name(bundle, name, error);
  tritune_status status = launch_kernel(kernel, stream, workspace, args, arg_count, error);
  return tt_within(status, error, "%s", name);
}
