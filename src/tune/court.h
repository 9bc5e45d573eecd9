/* What the two halves of judging share. */
#ifndef TT_TUNE_COURT_H
#define TT_TUNE_COURT_H

#include "tune/runner.h"

typedef struct entry {
  tt_candidate *candidate;
  tt_sighting seen;
  size_t votes;
  bool is_out;
  size_t group;    /* the index of the entry that it agrees with */
  bool fell_short; /* another wrote all that it did, and more that was owed */
  bool outwritten; /* the same, where more was not promised */
} entry;

typedef struct court {
  tt_runner *runner;
  tt_problem *problem;
  tt_arena *arena;
  entry *entries, *end;
  entry *kept;           /* whose output is kept, unless it is the caller's reference's */
  const char *kept_name; /* NULL if nothing is kept */
  bool by_reference, kept_is_idle;
  size_t passes;
  const char *tie, *warning; /* of the last vote */
} court;

#define EACH_LIVE(e, court)                                                                        \
  for (entry * (e) = (court)->entries; (e) < (court)->end; (e)++)                                  \
    if (!(e)->is_out)

/* judge.c. Hears the live entries, and rejects those that the reference or the vote goes against.
 */
tritune_status tt_court_decide(court *c, tritune_error *error);
/* probe.c. The same, and again if an output may have held its answer already. */
tritune_status tt_court_decide_and_probe(court *c, tritune_error *error);

#endif
