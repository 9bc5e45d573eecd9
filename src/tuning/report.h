/* What a choice leaves for people: the report, the log's line, and dumps of the call. A report
 * never changes and is counted, so any thread may hold it. */
#ifndef TT_TUNING_REPORT_H
#define TT_TUNING_REPORT_H

#include "tuning/tuning.h"

/* The choices of a config that runs until its problem is tuned. */
#define TT_INTERIM "interim"
#define TT_BORROWED "borrowed"

static inline bool tt_choice_is_interim(const char *choice) {
  return !strcmp(choice, TT_INTERIM) || !strcmp(choice, TT_BORROWED);
}

/* Makes the report, also when there is no winner, and logs it. NULL if memory ran out. */
const tritune_report *tt_report_publish(tt_tuning *tuning);
/* Also takes NULL. */
const tritune_report *tt_report_retain(const tritune_report *report);
/* The path of a file about the tuning's problem. */
tt_path tt_report_path(const tt_tuning *tuning, const char *directory, const char *suffix);
/* Writes a call to the dump_dir, if there is one. A failure costs a note. */
void tt_report_dump(tt_tuning *tuning, const char *suffix, const tritune_call *call);

#endif
