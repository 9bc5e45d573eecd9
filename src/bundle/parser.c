#include "bundle/parser.h"

#include <string.h>

#include "base/text.h"
#include "call/types.h"

enum { MAX_NESTING = 64 };

typedef struct operation {
  const char *text;
  tt_grid_op op;
} operation;

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool tt_parser_at_end(tt_parser *parser) {
  while (*parser->at == ' ') parser->at++;
  return !*parser->at;
}

bool tt_parser_take(tt_parser *parser, const char *symbol) {
  size_t length = strlen(symbol);
  if (tt_parser_at_end(parser) || strncmp(parser->at, symbol, length) != 0) return false;
  parser->at += length;
  return true;
}

bool tt_parser_take_call(tt_parser *parser, const char *function) {
  const char *start = parser->at;
  if (tt_parser_take(parser, function) && tt_parser_take(parser, "(")) return true;
  parser->at = start;
  return false;
}

tritune_status tt_parser_refuse(tt_parser *parser, const char *wanted) {
  if (tt_parser_at_end(parser)) return tt_invalid(parser->error, "expected %s at the end", wanted);
  return tt_invalid(parser->error, "expected %s at \"%.40s\"", wanted, parser->at);
}

tritune_status tt_parser_expect(tt_parser *parser, const char *symbol) {
  if (tt_parser_take(parser, symbol)) return TRITUNE_OK;
  return tt_parser_refuse(parser, tt_pool_format(parser->pool, "\"%s\"", symbol));
}

tritune_status tt_parser_name(tt_parser *parser, size_t *param) {
  size_t length = tt_parser_at_end(parser) ? 0 : tt_identifier_length(parser->at);
  for (size_t i = 0; length && i < parser->param_count; i++) {
    const char *name = parser->params[i].name;
    if (strncmp(name, parser->at, length) != 0 || name[length]) continue;
    parser->at += length;
    *param = i;
    return TRITUNE_OK;
  }
  return tt_parser_refuse(parser, "a parameter's name");
}

tritune_status tt_parser_add_step(tt_parser *parser, tt_grid_op op, int64_t operand) {
  if (parser->step_count == TT_MAX_GRID_STEPS)
    return tt_invalid(parser->error, "it has more than the limit of %d values and operations",
                      TT_MAX_GRID_STEPS);
  parser->steps[parser->step_count++] = (tt_grid_step){op, operand};
  return TRITUNE_OK;
}

static tritune_status read_number(tt_parser *parser, int sign) {
  int64_t value = 0;
  const char *end = parser->at;
  for (; is_digit(*end); end++)
    if (__builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, sign * (*end - '0'), &value))
      return tt_parser_refuse(parser, "a number that fits in 64 bits");
  parser->at = end;
  return tt_parser_add_step(parser, TT_GRID_CONSTANT, value);
}

static tritune_status read_parameter(tt_parser *parser) {
  size_t index;
  TT_TRY(tt_parser_name(parser, &index));
  const tritune_bundle_param *param = &parser->params[index];
  if (tt_type_is_float(param->type))
    return tt_invalid(parser->error, "%s is %s, and an expression takes only integers", param->name,
                      tt_type_label(param->type));
  return tt_parser_add_step(parser, TT_GRID_SIZE, (int64_t)index);
}

static tritune_status read_factor(tt_parser *parser);

static tritune_status read_nested(tt_parser *parser) {
  static const operation functions[] = {
      {"cdiv", TT_GRID_DIVIDE_UP}, {"min", TT_GRID_MIN}, {"max", TT_GRID_MAX}};
  if (tt_parser_take(parser, "-")) {
    if (is_digit(*parser->at)) return read_number(parser, -1);
    TT_TRY(read_factor(parser));
    return tt_parser_add_step(parser, TT_GRID_NEGATE, 0);
  }
  if (tt_parser_take(parser, "(")) {
    TT_TRY(tt_parser_sum(parser));
    return tt_parser_expect(parser, ")");
  }
  for (size_t i = 0; i < TT_COUNT(functions); i++) {
    if (!tt_parser_take_call(parser, functions[i].text)) continue;
    TT_TRY(tt_parser_sum(parser));
    TT_TRY(tt_parser_expect(parser, ","));
    TT_TRY(tt_parser_sum(parser));
    TT_TRY(tt_parser_expect(parser, ")"));
    return tt_parser_add_step(parser, functions[i].op, 0);
  }
  return !tt_parser_at_end(parser) && is_digit(*parser->at) ? read_number(parser, 1)
                                                            : read_parameter(parser);
}

static tritune_status read_factor(tt_parser *parser) {
  if (parser->nesting == MAX_NESTING)
    return tt_invalid(parser->error, "it nests deeper than the limit of %d", MAX_NESTING);
  parser->nesting++;
  tritune_status status = read_nested(parser);
  parser->nesting--;
  return status;
}

/* Operands with operations of one precedence between them, from left to right. */
static tritune_status read_chain(tt_parser *parser, tritune_status (*read_operand)(tt_parser *),
                                 const operation *operations, size_t count) {
  TT_TRY(read_operand(parser));
  for (;;) {
    size_t i = 0;
    while (i < count && !tt_parser_take(parser, operations[i].text)) i++;
    if (i == count) return TRITUNE_OK;
    TT_TRY(read_operand(parser));
    TT_TRY(tt_parser_add_step(parser, operations[i].op, 0));
  }
}

static tritune_status read_product(tt_parser *parser) {
  static const operation operations[] = {
      {"*", TT_GRID_MULTIPLY}, {"//", TT_GRID_DIVIDE_DOWN}, {"%", TT_GRID_REMAINDER}};
  return read_chain(parser, read_factor, operations, TT_COUNT(operations));
}

tritune_status tt_parser_sum(tt_parser *parser) {
  static const operation operations[] = {{"+", TT_GRID_ADD}, {"-", TT_GRID_SUBTRACT}};
  return read_chain(parser, read_product, operations, TT_COUNT(operations));
}

tritune_status tt_parser_finish(tt_parser *parser, tt_grid_expression *expression) {
  size_t count = parser->step_count;
  parser->step_count = 0;
  *expression = (tt_grid_expression){
      tt_pool_copy(parser->pool, parser->steps, count * sizeof *parser->steps), count};
  return expression->steps ? TRITUNE_OK : tt_no_memory(parser->error);
}
