#include "tuning/report.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct owned_report {
  tritune_report report;
  atomic_size_t references;
  tt_pool pool;
} owned_report;

static void fill_in(tritune_report *report, const tt_record *r, tt_pool *pool) {
  const tritune_outcome **outcomes = TT_NEW(pool, const tritune_outcome *, r->entry_count);
  const char **notes = TT_NEW(pool, const char *, r->note_count);
  for (size_t i = 0; outcomes && i < r->entry_count; i++) {
    tritune_outcome outcome = r->entries[i].outcome;
    outcome.description = tt_pool_string(pool, outcome.description);
    outcome.backend = tt_pool_string(pool, outcome.backend);
    outcome.message = tt_pool_string(pool, outcome.message);
    outcomes[i] = tt_pool_copy(pool, &outcome, sizeof outcome);
  }
  for (size_t i = 0; notes && i < r->note_count; i++) notes[i] = tt_pool_string(pool, r->notes[i]);
  *report =
      (tritune_report){.name = tt_pool_string(pool, r->key[TT_KEY_NAME]),
                       .device = r->device,
                       .choice = r->choice,
                       .winner = outcomes && r->winner != TT_NONE ? outcomes[r->winner] : NULL,
                       .outcomes = outcomes,
                       .outcome_count = r->entry_count,
                       .notes = notes,
                       .note_count = r->note_count,
                       .partial = r->partial,
                       .compiled = r->compiled,
                       .timed_launches = r->timed_launches,
                       .compile_seconds = r->compile_seconds,
                       .measure_seconds = r->measure_seconds,
                       .json = tt_record_write(r, pool)};
}

static void log_choice(tt_tuning *t, const tritune_report *report) {
  const tt_problem *p = t->problem;
  if (report->winner)
    tt_log(p->needs_no_check ? TRITUNE_DEBUG : TRITUNE_INFO, "%s: chose \"%s\" (%s)", p->name,
           report->winner->description, report->choice);
  if (!*p->settings->log_file) return;
  tritune_error *error = tt_error_new();
  if (tt_file_append_line(p->settings->log_file, report->json, error) && error)
    tt_log(TRITUNE_WARNING, "%s", error->message);
  free(error);
}

const tritune_report *tt_report_publish(tt_tuning *t) {
  owned_report *owned = calloc(1, sizeof *owned);
  if (!owned) return NULL;
  atomic_init(&owned->references, 1);
  tt_record record = tt_tuning_record(t, false);
  fill_in(&owned->report, &record, &owned->pool);
  if (owned->pool.failed || !owned->report.json) {
    tritune_report_free(&owned->report);
    return NULL;
  }
  log_choice(t, &owned->report);
  return &owned->report;
}

const tritune_report *tt_report_retain(const tritune_report *report) {
  if (report) atomic_fetch_add(&((owned_report *)report)->references, 1);
  return report;
}

void tritune_report_free(const tritune_report *report) {
  owned_report *owned = (owned_report *)report;
  if (!owned || atomic_fetch_sub(&owned->references, 1) > 1) return;
  tt_pool_free(&owned->pool);
  free(owned);
}

/* The name is there for people; the hash tells files apart. */
tt_path tt_report_path(const tt_tuning *t, const char *directory, const char *suffix) {
  char name[65];
  snprintf(name, sizeof name, "%.64s", t->problem->name);
  for (char *c = name; *c; c++)
    if (!((*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') || (*c >= '0' && *c <= '9')))
      *c = '_';
  return tt_path_format("%s/%s-%.16s.%s", directory, name, tt_hash_hex(t->identity).text, suffix);
}

void tt_report_dump(tt_tuning *t, const char *suffix, const tritune_call *call) {
  const char *directory = t->problem->settings->dump_dir;
  if (!*directory || !call->config_count) return;
  tritune_error *error = tt_error_new();
  void *bytes = NULL;
  size_t size;
  if (!error || tritune_call_save(call, TRITUNE_FORMAT_CALL, &bytes, &size, error) ||
      tt_file_write(tt_report_path(t, directory, suffix).text, bytes, size, error))
    tt_progress_note(&t->progress, "the call is not dumped: %s",
                     error ? error->message : "out of host memory");
  free(bytes);
  free(error);
}
