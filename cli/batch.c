/* tritune tune for a directory of captures */
#include "commands.h"
#include "console.h"
#include "record.h"
#include "text.h"

#include <string.h>
#include <sys/stat.h>

const Flag shard_flag = {"shard", "I/N",
                         "Only share I of N of a directory's problems; I is from 0"};

typedef struct {
  bool json;
  size_t total, done, stored, failed;
} Tally;

static bool on_progress(void *user, const tritune_progress *progress) {
  ((Tally *)user)->total = progress->problems_total;
  return console_progress(NULL, progress);
}

static void print_line(const Tally *tally, const Record *record) {
  printf(tally->total >= tally->done ? "[%zu/%zu] " : "[%zu] ", tally->done, tally->total);
  text_print(stdout, record->name);
  fputs("  ", stdout);
  text_print(stdout, record->arguments);
  fputs("\n    ", stdout);
  if (record->winner) {
    printf("%s: ", record->choice);
    text_print(stdout, record->winner->description);
    if (record->winner->time_us > 0) printf(", %s", phrase_time(record->winner->time_us).text);
  } else {
    fputs("no winner", stdout);
  }
  Counts counts = record_counts(record);
  if (record->search) printf("; a search of %s", phrase_count(counts.all, "config").text);
  if (counts.rejected) printf("; %zu of %zu rejected", counts.rejected, counts.all);
  puts(record->partial ? "; partial" : "");
}

static void warn_of_rejections(const Record *record) {
  for (const Candidate *c = record->candidates; c < record->candidates + record->count; c++)
    if (!strcmp(c->verdict, tritune_verdict_name(TRITUNE_VERDICT_WRONG_RESULT)) ||
        !strcmp(c->verdict, tritune_verdict_name(TRITUNE_VERDICT_OUT_OF_BOUNDS)))
      print_warning("%s: \"%s\" is rejected: %s", record->name, c->description, c->message);
}

static void on_report(void *user, const tritune_report *report, const char *failure) {
  Tally *tally = user;
  if (failure && work_interrupted()) return;
  tally->done++;
  tally->failed += failure != NULL;
  console_clear_progress();
  Record record;
  if (report && !record_parse(report->json, &record)) {
    tally->stored += !failure && !strcmp(record.choice, "stored");
    if (tally->json)
      json_print(stdout, record.json);
    else
      print_line(tally, &record);
    fflush(stdout);
    if (!strcmp(record.choice, "tuned")) warn_of_rejections(&record);
    record_free(&record);
  }
  if (failure) print_error("%s", failure);
}

static int apply_shard(const char *text, tritune_settings *settings) {
  const char *at = text;
  uint64_t rank, ranks;
  if (!scan_count(&at, UINT32_MAX, &rank) || *at++ != '/' || !scan_count(&at, UINT32_MAX, &ranks) ||
      *at || rank >= ranks)
    return misuse("--shard takes I/N with I from 0 to N-1, such as 0/4, not '%s'", text);
  tritune_exchange exchange = {sizeof exchange, (uint32_t)rank, (uint32_t)ranks};
  tritune_error error;
  return tritune_settings_set_exchange(settings, &exchange, &error) ? misuse("%s", error.message)
                                                                    : 0;
}

int tune_captures(const Arguments *arguments, int device_index) {
  const char *directory = arguments->operands[0];
  const char *shard = option_text(arguments, &shard_flag);
  const char *filter = option_text(arguments, &filter_flag);
  if (shard && apply_shard(shard, arguments->settings)) return MISUSED;
  Tally tally = {.json = option_text(arguments, &json_flag)};
  tritune_settings_set_progress(arguments->settings, on_progress, &tally);

  tritune_batch *batch = NULL;
  tritune_error error;
  work_begin();
  tritune_status status = tritune_batch_create(arguments->settings, &batch, &error);
  if (!status) status = tritune_batch_add_captures(batch, directory, device_index, &error);
  if (!status) status = tritune_batch_tune(batch, filter, on_report, &tally, &error);
  tritune_batch_free(batch);
  /* on_report has given each failure's cause. */
  if (tally.failed)
    snprintf(error.message, sizeof error.message, "%zu of %s failed", tally.failed,
             phrase_count(tally.done, "problem").text);
  /* A shard may well be empty, and still leaves a store to merge. An empty whole is a mistake. */
  if (!status && shard) mkdir(tritune_settings_get(arguments->settings, "cache_dir"), 0777);
  if (!status && !tally.done && !shard) {
    status = TRITUNE_NOT_FOUND;
    snprintf(error.message, sizeof error.message, "%s has no captured problem%s%s", directory,
             filter ? " whose name matches " : "", filter ? filter : "");
  }
  console_clear_progress();
  if (!tally.json && (tally.done || !status))
    printf("%s: %zu tuned, %zu already stored, %zu failed\n",
           phrase_count(tally.done, "problem").text, tally.done - tally.stored - tally.failed,
           tally.stored, tally.failed);
  fflush(stdout);
  return work_end(status, &error);
}
