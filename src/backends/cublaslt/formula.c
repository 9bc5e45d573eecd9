#include "backends/cublaslt/formula.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool take(const char **at, const char *word) {
  *at += strspn(*at, " ");
  if (strncmp(*at, word, strlen(word)) != 0) return false;
  *at += strlen(word);
  return true;
}

static bool take_operand(const char **at, tt_formula *formula, int which) {
  *at += strspn(*at, " ");
  size_t digits = strspn(*at, "0123456789");
  if (!digits || digits > 9) return false;
  formula->buffer[which] = (uint32_t)strtoul(*at, NULL, 10);
  *at += digits;
  formula->transposed[which] = take(at, ".T");
  return true;
}

static bool take_option(const char **at, tt_formula *formula) {
  if (take(at, "tf32")) return formula->tf32 = true;
  if (!take(at, "algorithm ")) return false;
  size_t length = strspn(*at, "0123456789.");
  if (!length || length >= sizeof formula->algorithm.text) return false;
  snprintf(formula->algorithm.text, length + 1, "%s", *at);
  *at += length;
  return true;
}

tritune_status tt_formula_read(const char *text, tt_formula *formula, tritune_error *error) {
  if (!text) return tt_invalid(error, "the matmul is NULL");
  const char *at = text;
  *formula = (tt_formula){0};
  bool sound = take_operand(&at, formula, TT_C) &&
               ((formula->accumulates = take(&at, "+=")) || take(&at, "=")) &&
               take_operand(&at, formula, TT_A) && take(&at, "@") &&
               take_operand(&at, formula, TT_B);
  while (sound && take(&at, ",")) sound = take_option(&at, formula);
  if (!sound || *at)
    return tt_invalid(error,
                      "the matmul \"%.200s\" cannot be read from character %zu on; it names "
                      "buffers by number, as in \"2 = 0 @ 1\" or \"2 += 0 @ 1.T, tf32\"",
                      text, (size_t)(at - text) + 1);
  const uint32_t *buffer = formula->buffer;
  if (buffer[TT_C] == buffer[TT_A] || buffer[TT_C] == buffer[TT_B])
    return tt_invalid(error, "the matmul \"%.200s\" writes to one of its factors", text);
  return TRITUNE_OK;
}

tt_formula_text tt_formula_write(const tt_formula *f) {
  tt_formula_text out;
  const char *const marks[] = {"", ".T"};
  snprintf(out.text, sizeof out.text, "%u%s %s %u%s @ %u%s%s%s%s", f->buffer[TT_C],
           marks[f->transposed[TT_C]], f->accumulates ? "+=" : "=", f->buffer[TT_A],
           marks[f->transposed[TT_A]], f->buffer[TT_B], marks[f->transposed[TT_B]],
           f->tf32 ? ", tf32" : "", *f->algorithm.text ? ", algorithm " : "", f->algorithm.text);
  return out;
}
