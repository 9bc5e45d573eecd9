/* The order of choice: a stored or shared result, the default or first config, an interim config,
 * or else a tuning's rounds. The winner becomes a plan, in a row of its call's table. */
#ifndef TT_TUNING_CHOOSE_H
#define TT_TUNING_CHOOSE_H

#include "launch/table.h"
#include "tuning/tuning.h"

/* What a choice may go by, besides the store. All of it is optional. */
typedef struct tt_choice {
  const char *shared;     /* an equal problem's record */
  const tt_row *replaced; /* the new row takes its place, whatever its problem was */
  bool may_be_interim;
  /* Descriptions of configs that may serve as the interim one with no check, the best first. */
  const char *const *borrowed;
  size_t borrowed_count;
  tt_news *news; /* the row follows it, and has seen it up to `version` */
  unsigned version;
} tt_choice;

/* Gives the call a row for the tuning's problem, unless it has one that stands. The report is set
 * on failure too, where there is memory for it. */
tritune_status tt_choose(tt_tuning *tuning, const tt_choice *choice, const tritune_report **report,
                         tritune_error *error);
/* Starts compiling what tt_choose will need. */
void tt_choose_look_ahead(tt_tuning *tuning, tritune_error *error);

#endif
