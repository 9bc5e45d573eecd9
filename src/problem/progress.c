#include "problem/progress.h"

#include <stdarg.h>
#include <stdio.h>

void tt_progress_note(tt_progress *progress, const char *format, ...) {
  char text[2048];
  va_list list;
  va_start(list, format);
  vsnprintf(text, sizeof text, format, list);
  va_end(list);
  tt_text_scrub(text);
  for (size_t i = 0; i < progress->note_count; i++)
    if (!strcmp(progress->notes[i], text)) return;
  tt_log(TRITUNE_WARNING, "%s: %s", progress->now.name, text);
  const char **notes =
      tt_pool_grow(&progress->pool, progress->notes, progress->note_count, sizeof *notes);
  if (!notes) return;
  progress->notes = notes;
  notes[progress->note_count++] = tt_pool_format(&progress->pool, "%s", text);
}

tritune_status tt_progress_step(tt_progress *progress, const char *phase, size_t done, size_t total,
                                tritune_error *error) {
  if (phase) {
    progress->now.phase = progress->goal ? "searching" : phase;
    progress->now.done = progress->goal ? progress->tried : done;
    progress->now.total = progress->goal ? progress->goal : total;
  }
  if (progress->on_step) progress->on_step(progress->step_user);
  if (!progress->report || progress->report(progress->report_user, &progress->now))
    return TRITUNE_OK;
  return tt_fail(error, TRITUNE_CANCELLED, "tuning was cancelled");
}

tritune_status tt_progress_lock(tt_progress *progress, tt_lock *lock, tt_lock_result *result,
                                tritune_error *error) {
  while ((*result = tt_lock_take(lock, 0.1)) == TT_BUSY)
    TT_TRY(tt_progress_step(progress, "waiting", 0, 1, error));
  return TRITUNE_OK;
}
