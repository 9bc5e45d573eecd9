/* A bundle's row with its text parsed. It does not change once its bundle is bound. */
#ifndef TT_BUNDLE_ROW_H
#define TT_BUNDLE_ROW_H

#include "bundle/parser.h"
#include "call/call.h"

/* It holds if the expression has a value, and that is within the bounds or, if it is negated,
 * outside them. */
typedef struct tt_row_guard {
  tt_grid_expression expression;
  int64_t least, most;
  bool negated;
  int text_length;
  const char *text;
} tt_row_guard;

/* The form in which a launch checks most conditions. It passes if the parameter's bits under the
 * mask are at most `span` past `least`, counted modulo 2^64. */
typedef struct tt_bit_test {
  size_t param;
  uint64_t mask, least, span;
} tt_bit_test;

typedef struct tt_bit_tests {
  tt_bit_test *items;
  size_t count;
} tt_bit_tests;

typedef enum tt_row_arg_kind {
  TT_ARG_COPIED,   /* the launch's argument `param` */
  TT_ARG_COMPUTED, /* the expression's value */
  TT_ARG_ZEROED,   /* the pointer `param`, where as many bytes as the expression says are cleared */
  TT_ARG_DESCRIPTOR /* over the pointer `param`; the expression gives the shape, then the strides */
} tt_row_arg_kind;

/* What one of the image's parameters is given. */
typedef struct tt_row_arg {
  tt_row_arg_kind kind;
  size_t param;
  tt_grid_expression expression;
} tt_row_arg;

typedef struct tt_bundle_row {
  tritune_row given; /* no string is NULL */
  tt_hash purpose;   /* of its guards, its device and its image's architecture */
  tt_row_guard *guards;
  size_t guard_count;
  tt_bit_tests guard_tests; /* of the guards that have that form */
  tt_grid_expression grid;
  tt_row_arg *args;
  /* A plain row only passes arguments on and takes no scratch, and `arg_tests` is all that its
   * image requires of them. */
  bool is_plain;
  tt_bit_tests arg_tests;
  uint64_t workspace_bytes;
  const tritune_launcher *launcher; /* once it is bound */
  tt_pool pool;
} tt_bundle_row;

/* Checks and parses the row, and copies its text. It borrows the name, the parameters and the
 * kernel, which the caller has checked. */
tritune_status tt_bundle_row_create(const tritune_row *given, tt_bundle_row **row,
                                    tritune_error *error);
void tt_bundle_row_free(tt_bundle_row *row);

#endif
