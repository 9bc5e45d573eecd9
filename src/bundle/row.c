#include "bundle/row.h"

#include "launch/launch.h"

enum { MAX_TEXT = 16 << 10 };

static bool is_constant_from(const tt_parser *parser, size_t first_step) {
  return parser->step_count == first_step + 1 && parser->steps[first_step].op == TT_GRID_CONSTANT;
}

/* The end of "1 <= M <= 64". The parser has the steps of the first two parts. */
static tritune_status read_range(tt_parser *parser, tt_row_guard *guard) {
  guard->least = parser->steps[0].operand;
  size_t count = --parser->step_count;
  memmove(parser->steps, parser->steps + 1, count * sizeof *parser->steps);
  TT_TRY(tt_parser_sum(parser));
  if (!is_constant_from(parser, count))
    return tt_invalid(parser->error, "a range must end with a number");
  guard->most = parser->steps[--parser->step_count].operand;
  return TRITUNE_OK;
}

static tritune_status read_comparison(tt_parser *parser, tt_row_guard *guard) {
  static const struct comparison {
    const char *symbol;
    bool sets_least, sets_most, negated;
  } comparisons[] = {{"<=", false, true, false}, {">=", true, false, false},
                     {"==", true, true, false},  {"!=", true, true, true},
                     {"<", true, false, true},   {">", false, true, true}};
  const struct comparison *found = comparisons, *at_most = &comparisons[0];
  TT_TRY(tt_parser_sum(parser));
  size_t left_steps = parser->step_count;
  bool starts_with_number = is_constant_from(parser, 0);
  while (!tt_parser_take(parser, found->symbol))
    if (++found == comparisons + TT_COUNT(comparisons))
      return tt_parser_refuse(parser, "a comparison");
  TT_TRY(tt_parser_sum(parser));
  if (starts_with_number && found == at_most && tt_parser_take(parser, "<="))
    return read_range(parser, guard);
  int64_t bound = 0;
  if (is_constant_from(parser, left_steps))
    bound = parser->steps[--parser->step_count].operand;
  else
    TT_TRY(tt_parser_add_step(parser, TT_GRID_SUBTRACT, 0));
  guard->least = found->sets_least ? bound : INT64_MIN;
  guard->most = found->sets_most ? bound : INT64_MAX;
  guard->negated = found->negated;
  return TRITUNE_OK;
}

static bool is_power_of_two(uint64_t value) {
  return value && !(value & (value - 1));
}

static tritune_status add_test(tt_parser *parser, tt_bit_tests *tests, tt_bit_test test) {
  tests->items = tt_pool_grow(parser->pool, tests->items, tests->count, sizeof test);
  if (!tests->items) return tt_no_memory(parser->error);
  tests->items[tests->count++] = test;
  return TRITUNE_OK;
}

/* A guard has a test if it bounds a parameter, or that parameter's remainder by a power of two. */
static tritune_status add_guard_test(tt_parser *parser, const tt_row_guard *guard,
                                     tt_bundle_row *row) {
  const tt_grid_step *steps = guard->expression.steps;
  bool is_remainder = guard->expression.count == 3 && steps[2].op == TT_GRID_REMAINDER &&
                      steps[1].op == TT_GRID_CONSTANT && steps[1].operand > 0 &&
                      is_power_of_two((uint64_t)steps[1].operand);
  uint64_t least = (uint64_t)guard->least, span = (uint64_t)guard->most - least;
  if (steps[0].op != TT_GRID_SIZE || !(is_remainder || guard->expression.count == 1) ||
      guard->least > guard->most || span == UINT64_MAX)
    return TRITUNE_OK;
  tt_bit_test test = {.param = (size_t)steps[0].operand,
                      .mask = is_remainder ? (uint64_t)steps[1].operand - 1 : UINT64_MAX,
                      .least = guard->negated ? least + span + 1 : least,
                      .span = guard->negated ? UINT64_MAX - span - 1 : span};
  return add_test(parser, &row->guard_tests, test);
}

static tritune_status read_guards(tt_parser *parser, tt_bundle_row *row) {
  while (!tt_parser_at_end(parser)) {
    if (row->guard_count) TT_TRY(tt_parser_expect(parser, ","));
    row->guards = tt_pool_grow(&row->pool, row->guards, row->guard_count, sizeof *row->guards);
    if (!row->guards) return tt_no_memory(parser->error);
    tt_row_guard *guard = &row->guards[row->guard_count++];
    guard->text = parser->at + strspn(parser->at, " ");
    TT_TRY(read_comparison(parser, guard));
    guard->text_length = (int)(parser->at - guard->text);
    TT_TRY(tt_parser_finish(parser, &guard->expression));
    TT_TRY(add_guard_test(parser, guard, row));
  }
  return TRITUNE_OK;
}

static tritune_status read_grid(tt_parser *parser, tt_bundle_row *row) {
  TT_TRY(tt_parser_sum(parser));
  for (int axis = 1; axis < 3 && tt_parser_take(parser, ","); axis++) TT_TRY(tt_parser_sum(parser));
  if (!tt_parser_at_end(parser)) return tt_parser_refuse(parser, "the end of one to three axes");
  return tt_parser_finish(parser, &row->grid);
}

static tritune_status read_name_of_type(tt_parser *parser, tritune_type type, tt_row_arg *arg) {
  TT_TRY(tt_parser_name(parser, &arg->param));
  const tritune_bundle_param *param = &parser->params[arg->param];
  if (param->type == type) return TRITUNE_OK;
  return tt_invalid(parser->error, "%s is %s, not %s", param->name, tt_type_label(param->type),
                    tt_type_label(type));
}

/* What follows "zeroed(" or "descriptor(": a pointer and so many expressions. */
static tritune_status read_call(tt_parser *parser, size_t expressions, tt_row_arg *arg) {
  TT_TRY(read_name_of_type(parser, TRITUNE_POINTER, arg));
  while (expressions--) {
    TT_TRY(tt_parser_expect(parser, ","));
    TT_TRY(tt_parser_sum(parser));
  }
  TT_TRY(tt_parser_expect(parser, ")"));
  return tt_parser_finish(parser, &arg->expression);
}

static tritune_status read_arg(tt_parser *parser, const tritune_param *wanted, tt_row_arg *arg) {
  if (wanted->type == TRITUNE_DESCRIPTOR) {
    if (!wanted->layout) return tt_invalid(parser->error, "the image does not state its layout");
    if (!tt_parser_take_call(parser, "descriptor"))
      return tt_parser_refuse(parser, "descriptor(POINTER, SHAPE, STRIDES)");
    arg->kind = TT_ARG_DESCRIPTOR;
    return read_call(parser, 2 * (size_t)wanted->layout->rank, arg);
  }
  if (wanted->type == TRITUNE_POINTER && tt_parser_take_call(parser, "zeroed")) {
    arg->kind = TT_ARG_ZEROED;
    return read_call(parser, 1, arg);
  }
  arg->kind = TT_ARG_COPIED;
  if (wanted->type == TRITUNE_POINTER || tt_type_is_float(wanted->type))
    return read_name_of_type(parser, wanted->type, arg);
  TT_TRY(tt_parser_sum(parser));
  const tt_grid_step *first = parser->steps;
  if (parser->step_count == 1 && first->op == TT_GRID_SIZE &&
      parser->params[first->operand].type == wanted->type)
    arg->param = (size_t)first->operand;
  else
    arg->kind = TT_ARG_COMPUTED;
  return tt_parser_finish(parser, &arg->expression);
}

/* Whether a guard fixes the bits that the test requires to be zero. */
static bool follows_from(tt_bit_tests guards, tt_bit_test zeros) {
  for (size_t i = 0; i < guards.count; i++) {
    const tt_bit_test *guard = &guards.items[i];
    if (guard->param == zeros.param && !guard->span &&
        !(zeros.mask & (~guard->mask | guard->least)))
      return true;
  }
  return false;
}

static tritune_status read_args(tt_parser *parser, tt_bundle_row *row) {
  const tritune_kernel *kernel = row->given.kernel;
  size_t count = kernel->spec.param_count;
  if (!(row->args = TT_NEW(&row->pool, tt_row_arg, count))) return tt_no_memory(parser->error);
  row->is_plain = !kernel->spec.scratch_bytes;
  for (size_t i = 0; i < count; i++) {
    tritune_status status = i ? tt_parser_expect(parser, ",") : TRITUNE_OK;
    if (!status) status = read_arg(parser, &kernel->spec.params[i], &row->args[i]);
    if (status)
      return tt_within(status, parser->error, "%s", tt_kernel_param_label(kernel, i).text);
    uint64_t divisor = TT_MAX(kernel->spec.params[i].divisibility, 1);
    row->is_plain &= row->args[i].kind == TT_ARG_COPIED && is_power_of_two(divisor);
    tt_bit_test is_multiple = {.param = row->args[i].param, .mask = divisor - 1};
    if (divisor > 1 && !follows_from(row->guard_tests, is_multiple))
      TT_TRY(add_test(parser, &row->arg_tests, is_multiple));
  }
  if (tt_parser_at_end(parser)) return TRITUNE_OK;
  return tt_invalid(parser->error, "the image takes only %zu", count);
}

static tritune_status fill_in(tt_bundle_row *row, tritune_error *error) {
  tritune_row *own = &row->given;
  const struct {
    const char *name, **text;
    tritune_status (*read)(tt_parser *parser, tt_bundle_row *row);
  } parts[] = {{"guards", &own->guards, read_guards},
               {"grid", &own->grid, read_grid},
               {"args", &own->args, read_args},
               {"device", &own->device},
               {"description", &own->description}};
  tt_parser parser = {
      .params = own->params, .param_count = own->param_count, .pool = &row->pool, .error = error};
  for (size_t i = 0; i < TT_COUNT(parts); i++) {
    const char *text = *parts[i].text ? *parts[i].text : "";
    if (strnlen(text, MAX_TEXT + 1) > MAX_TEXT)
      return tt_invalid(error, "its %s: the text is longer than the limit of %d bytes",
                        parts[i].name, MAX_TEXT);
    parser.at = *parts[i].text = tt_pool_format(&row->pool, "%s", text);
    if (row->pool.failed) return tt_no_memory(error);
    tritune_status status = parts[i].read ? parts[i].read(&parser, row) : TRITUNE_OK;
    if (status) return tt_within(status, error, "its %s", parts[i].name);
  }
  tt_hash_add_string(&row->purpose, own->guards);
  tt_hash_add_string(&row->purpose, own->device);
  tt_hash_add_string(&row->purpose, own->kernel->spec.image_arch);
  if (own->kernel->spec.scratch_bytes && !own->max_programs)
    return tt_invalid(error, "its image takes scratch, so it needs max_programs");
  return tt_scratch_size(own->kernel, (uint32_t[]){own->max_programs, 1, 1}, &row->workspace_bytes,
                         error);
}

tritune_status tt_bundle_row_create(const tritune_row *given, tt_bundle_row **row,
                                    tritune_error *error) {
  tt_pool pool = {0};
  tt_bundle_row *made = TT_NEW(&pool, tt_bundle_row, 1);
  if (!made) return tt_no_memory(error);
  *made = (tt_bundle_row){.given = *given, .pool = pool};
  tritune_status status = fill_in(made, error);
  if (status)
    tt_bundle_row_free(made);
  else
    *row = made;
  return status;
}

void tt_bundle_row_free(tt_bundle_row *row) {
  tt_pool_free(&row->pool);
}
