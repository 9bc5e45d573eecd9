/* A matmul in words: "2 += 0 @ 1.T, tf32". docs/matmul.md has the grammar. */
#ifndef TT_BACKENDS_CUBLASLT_FORMULA_H
#define TT_BACKENDS_CUBLASLT_FORMULA_H

#include "base/error.h"

enum { TT_A, TT_B, TT_C, TT_OPERANDS };

/* An algorithm's settings as numbers, with dots between them. */
typedef struct tt_algorithm_name {
  char text[112];
} tt_algorithm_name;

typedef struct tt_formula {
  uint32_t buffer[TT_OPERANDS];
  bool transposed[TT_OPERANDS];
  bool accumulates, tf32;
  tt_algorithm_name algorithm; /* empty to let them all race */
} tt_formula;

typedef struct tt_formula_text {
  char text[192];
} tt_formula_text;

tritune_status tt_formula_read(const char *text, tt_formula *formula, tritune_error *error);
/* Equal formulas have equal text. */
tt_formula_text tt_formula_write(const tt_formula *formula);

#endif
