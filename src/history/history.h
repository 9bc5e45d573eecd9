/* A problem's history is its records in the store. This reads them into the ledger, and replaces
 * them as a tuning learns more. A checkpoint is a record with no winner, from which a killed tuning
 * resumes. Nothing here fails: what cannot be read is a miss. The tuning's thread uses it. */
#ifndef TT_HISTORY_HISTORY_H
#define TT_HISTORY_HISTORY_H

#include "history/match.h"

/* The tuning fills in the first part and zeroes the rest. */
typedef struct tt_history {
  const tt_problem *problem;
  tt_space *space; /* gains the points that a search's record has entries for */
  tt_ledger *ledger;
  tt_evidence *evidence; /* gains what the verdicts that are taken over rest on */
  tt_trail *trail;       /* gains a search's stored steps, in the ledger's pool */
  tt_circumstances now;
  double asked; /* when the launch came, by the clock of a record's `created` */

  tt_hash base;   /* the record that the ledger grew from, if all of it was taken over */
  tt_hash latest; /* the record that this tuning wrote last */
  /* Of the record that was taken as the answer. */
  bool says_nothing_of_evidence;
  double created;
  bool partial;
  double time_budget;
} tt_history;

/* Reads the record that serves best, and returns whether it is the whole answer. If it is not and
 * the caller will tune, the ledger gets the verdicts that still hold. */
bool tt_history_look_up(tt_history *history, bool will_tune);
/* Takes an equal problem's record as the answer, if it has a winner, and makes the store give that
 * winner. */
bool tt_history_take_shared(tt_history *history, const char *json);
/* Writes a record in the place of those that it grew from. */
void tt_history_write(tt_history *history, const tt_record *record);
/* The same, for a tuning that has ended with or without a winner. */
void tt_history_conclude(tt_history *history, const tt_record *record);
void tt_history_remove_checkpoint(tt_history *history);
/* explain.c. Says why the store has no answer. */
void tt_history_explain_miss(const tt_history *history, tritune_error *error);

#endif
