/* Reads the expressions in a row's text, and turns them into the steps of launch/grid.h:
 *
 *   sum     = product {("+" | "-") product}
 *   product = factor {("*" | "//" | "%") factor}
 *   factor  = number | name | "-" factor | "(" sum ")"
 *           | ("cdiv" | "min" | "max") "(" sum "," sum ")"
 *
 * A name is a parameter's, and a step refers to it by its index. A parser is for one thread. */
#ifndef TT_BUNDLE_PARSER_H
#define TT_BUNDLE_PARSER_H

#include <tritune/bundle.h>

#include "base/pool.h"
#include "launch/grid.h"

typedef struct tt_parser {
  const char *at;
  const tritune_bundle_param *params;
  size_t param_count;
  tt_pool *pool;
  tritune_error *error;
  tt_grid_step steps[TT_MAX_GRID_STEPS]; /* those since the last `tt_parser_finish` */
  size_t step_count, nesting;
} tt_parser;

/* These three skip spaces first. The last two move on only if they find what they look for. */
bool tt_parser_at_end(tt_parser *parser);
bool tt_parser_take(tt_parser *parser, const char *symbol);
/* The function's name and its opening parenthesis. */
bool tt_parser_take_call(tt_parser *parser, const char *function);

/* Fails, and says what was wanted and what stands there. */
tritune_status tt_parser_refuse(tt_parser *parser, const char *wanted);
tritune_status tt_parser_expect(tt_parser *parser, const char *symbol);
tritune_status tt_parser_name(tt_parser *parser, size_t *param);
/* These two add steps. */
tritune_status tt_parser_sum(tt_parser *parser);
tritune_status tt_parser_add_step(tt_parser *parser, tt_grid_op op, int64_t operand);
/* Moves the steps to the pool. */
tritune_status tt_parser_finish(tt_parser *parser, tt_grid_expression *expression);

#endif
