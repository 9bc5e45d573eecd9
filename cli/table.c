#include "table.h"

#include "console.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BAR_CELLS = 16, WIDEST_NAME = 56 };

typedef struct {
  FILE *to;
  const char *bold, *dim, *good, *bad, *plain;
  int name_width;
  double longest, best;
  bool has_registers;
} Table;

/* A bar that ends in an arrow is cut off. */
static void print_bar(FILE *to, double share) {
  static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
  int left = share > 0 ? (int)ceil(fmin(share, 1) * BAR_CELLS * 8) : 0;
  for (int cell = 1; cell <= BAR_CELLS; cell++, left -= 8)
    fputs(cell == BAR_CELLS && share > 1 ? "▶" : eighths[left < 0 ? 0 : left > 8 ? 8 : left], to);
}

static void print_timing(const Table *table, const Candidate *candidate, bool won) {
  FILE *to = table->to;
  Phrase time = phrase_time(candidate->time_us), spread;
  snprintf(spread.text, sizeof spread.text, "±%.1f%%",
           fmin(100 * candidate->spread_us / candidate->time_us, 999));
  fprintf(to, "%*s%s ", (int)fmax(0, 9 - text_print(NULL, time.text)), "", time.text);
  text_column(to, spread.text, 7);
  fprintf(to, " %s", won ? "" : table->dim);
  print_bar(to, candidate->time_us / table->longest);
  fprintf(to, "%s %6.2f×", won ? "" : table->plain, candidate->time_us / table->best);
  if (table->has_registers) fprintf(to, " %4" PRIu64, candidate->registers);
}

static void print_row(const Table *table, const Candidate *candidate, size_t place, bool won) {
  FILE *to = table->to;
  fputs(won ? table->good : "", to);
  if (candidate->time_us > 0)
    fprintf(to, "%3zu  ", place);
  else
    fprintf(to, "%s  %s%s  ", candidate->rejected ? table->bad : "",
            candidate->rejected ? "✗" : "-", won ? "" : table->plain);
  text_column(to, candidate->description, table->name_width);
  fputs("  ", to);
  if (candidate->time_us > 0) {
    print_timing(table, candidate, won);
    fputs("  ", to);
  }
  fputs(candidate->rejected ? table->bad : "", to);
  text_print(to, won ? "winner" : candidate->verdict);
  if (candidate->spill_bytes)
    fprintf(to, ", %s spilled", phrase_bytes(candidate->spill_bytes).text);
  if (candidate->scratch_bytes)
    fprintf(to, ", %s scratch", phrase_bytes(candidate->scratch_bytes).text);
  fprintf(to, "%s\n", table->plain);
  if (!candidate->rejected) return;
  fputs(table->dim, to);
  text_indented(to, candidate->message, 7);
  fputs(table->plain, to);
}

static void print_table(FILE *to, const Record *record) {
  Table table = {to, "", "", "", "", ""};
  if (console_has_color(to))
    table = (Table){to, "\033[1m", "\033[2m", "\033[32m", "\033[31m", "\033[0m"};
  table.name_width = (int)strlen("candidate");
  table.longest = record_longest(record);
  for (size_t i = 0; i < record->count; i++) {
    const Candidate *candidate = &record->candidates[i];
    int width = text_print(NULL, candidate->description);
    if (width > table.name_width) table.name_width = width < WIDEST_NAME ? width : WIDEST_NAME;
    if (table.best == 0) table.best = candidate->time_us;
    table.has_registers |= candidate->registers > 0;
  }

  fputs(table.bold, to);
  text_print(to, record->name);
  fprintf(to, "%s on ", table.plain);
  text_print(to, record->device);
  fputc('\n', to);
  text_print(to, record->arguments);
  fputs("\n\n", to);
  if (record->timed)
    fprintf(to, "%s  #  %-*s  %9s %-7s %*s %7s%s  verdict%s\n", table.dim, table.name_width,
            "candidate", "time", "spread", BAR_CELLS, "", "ratio",
            table.has_registers ? " regs" : "", table.plain);
  for (size_t i = 0; i < record->count; i++)
    print_row(&table, &record->candidates[i], i + 1, &record->candidates[i] == record->winner);
}

void table_print(FILE *to, const Record *record) {
  Candidate selected[MOST_SELECTED];
  Record shown = record->search ? record_select(record, selected) : *record;
  print_table(to, &shown);
  char *summary = record_summary(record);
  fprintf(to, "\n%s\n", summary);
  free(summary);
  if (record->search && shown.count < record->search->count)
    fprintf(to, "The table shows %zu of the configs.\n", shown.count);
}
