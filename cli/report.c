/* tritune report */
#include "commands.h"
#include "console.h"
#include "files.h"
#include "html.h"
#include "t4.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BAD_LINES = 1000, MOST_NAMED = 20 };

static const Flag page_flag = {"output", "FILE", "Where to write the page", 'o'};
static const Flag t4_flag = {"t4", "FILE",
                             "Write one problem's results in Kernel Tuner's T4 format"};
static const Flag id_flag = {"id", "ID", "Only the problem whose id starts with this"};

/* A killed writer leaves half a line, which must not cost the rest of the log. */
static int read_log(const char *path, Records *records) {
  char *bytes;
  size_t size, good = 0, bad = 0, first_bad = 0;
  if (input_read(path, &bytes, &size)) return FAILED;
  const char *reason = NULL;
  char *line = bytes + (strncmp(bytes, "\xef\xbb\xbf", 3) ? 0 : 3), *stop = bytes + size;
  for (size_t number = 1; line < stop && bad < MOST_BAD_LINES; number++) {
    char *end = line;
    while (end < stop && *end != '\n' && *end != '\r') end++;
    end += end + 1 < stop && end[0] == '\r' && end[1] == '\n';
    *end = 0;
    line += strspn(line, " \t\r");
    const char *problem = line < end ? records_add(records, line) : NULL;
    good += line < end && !problem;
    if (problem && !bad++) {
      first_bad = number;
      reason = problem;
    }
    line = end + 1;
  }
  free(bytes);
  if (!good && !bad) return fail("%s is empty", path);
  if (!good || bad == MOST_BAD_LINES)
    return fail("%s is not a tritune log; on line %zu, %s", path, first_bad, reason);
  if (bad)
    print_warning("skipped %s of %s; on line %zu, %s", phrase_count(bad, "line").text, path,
                  first_bad, reason);
  return 0;
}

/* How much a record has to show: a measurement beats a look-up, which beats an untimed choice. */
static int worth(const Record *record) {
  return (record->timed > 0) + (record->timed_launches > 0);
}

/* A log has a line for every process that met a problem. Keeps the last of the most telling. */
static void keep_one_each(Records *records) {
  records_sort(records);
  size_t kept = 0;
  for (size_t i = 0; i < records->count; i++) {
    Record *record = &records->items[i], *last = &records->items[kept ? kept - 1 : 0];
    if (!kept || !*record->problem || strcmp(record->problem, last->problem) != 0) {
      records->items[kept++] = *record;
    } else if (worth(record) >= worth(last)) {
      record_free(last);
      *last = *record;
    } else {
      record_free(record);
    }
  }
  records->count = kept;
}

static int keep_id(const char *start, Records *records) {
  size_t kept = 0;
  for (size_t i = 0; i < records->count; i++) {
    if (!strncmp(record_id(&records->items[i]), start, strlen(start)))
      records->items[kept++] = records->items[i];
    else
      record_free(&records->items[i]);
  }
  records->count = kept;
  return kept ? 0 : fail("no problem's id starts with '%s'", start);
}

static int read_records(const Arguments *arguments, Records *records) {
  for (size_t i = 0; i < arguments->operand_count; i++)
    if (read_log(arguments->operands[i], records)) return FAILED;
  if (arguments->operand_count)
    keep_one_each(records);
  else if (records_add_store(records, arguments->settings, NULL))
    return FAILED;
  if (!records->count)
    return records->filter ? fail("no problem's name matches '%s'", records->filter)
                           : fail("the store has no results; tune something, or name a log file");
  const char *id = option_text(arguments, &id_flag);
  return id ? keep_id(id, records) : 0;
}

static int refuse_several(const Records *records) {
  print_error("a T4 file holds one problem, and there are %zu; choose with --filter or --id",
              records->count);
  for (size_t i = 0; i < records->count && i < MOST_NAMED; i++) {
    const Record *record = &records->items[i];
    char *line = format_text("  %.12s  %s  %s  %s", record_id(record), record->name,
                             record->arguments, record->device);
    text_print(stderr, line);
    fputc('\n', stderr);
    free(line);
  }
  return FAILED;
}

static int report(const Arguments *arguments) {
  const char *page_path = option_text(arguments, &page_flag);
  const char *t4_path = option_text(arguments, &t4_flag);
  if (!page_path && !t4_path) return misuse("report needs -o FILE or --t4 FILE");
  Output *page = NULL, *t4 = NULL;
  Records records = {.filter = option_text(arguments, &filter_flag)};
  FILE *stream = NULL;
  int status = page_path ? output_claim(page_path, &page) : 0;
  if (!status && t4_path) status = output_claim(t4_path, &t4);
  if (!status) status = read_records(arguments, &records);
  if (!status && t4)
    status = records.count > 1 ? refuse_several(&records) : output_stream(t4, &stream);
  if (!status && t4) status = t4_print(stream, records.items);
  if (!status && page) status = output_stream(page, &stream);
  if (!status && page) html_print(stream, &records);
  records_free(&records);
  return status;
}

const Command report_command = {
    .name = "report",
    .operands = "[LOG]...",
    .most = SIZE_MAX,
    .summary = "Write an HTML page with a chart for each problem in logs or in the store",
    .details =
        "A LOG is what --log-file or TRITUNE_LOG_FILE wrote. With none, the store is read.\n",
    .flags = {&page_flag, &t4_flag, &filter_flag, &id_flag},
    .settings = "cache_dir",
    .run = report,
};
