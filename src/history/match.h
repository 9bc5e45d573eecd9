/* A match says how well a record answers a space. A problem can have several records, from other
 * lists of configs or from processes that raced. The one that is chosen depends only on the set of
 * them, never on the order in which they are read. Pure. */
#ifndef TT_HISTORY_MATCH_H
#define TT_HISTORY_MATCH_H

#include "history/record.h"

typedef enum tt_coverage {
  TT_COVERS_NOTHING,
  TT_COVERS_SOME,   /* it has verdicts for some candidates */
  TT_COVERS_USABLY, /* it has a winner among all of them, though some deserve another try */
  TT_COVERS_ALL
} tt_coverage;

typedef struct tt_match {
  tt_coverage coverage;
  size_t settled; /* our candidates, or a search's points, that it has a lasting verdict for */
  size_t untimed; /* those of them that passed and have no rank */
  size_t foreign; /* entries for other candidates */
  size_t leader;  /* our candidate of least rank, or TT_NONE; of a search, a hash of it */
  bool any_passed;
  bool is_outdated;  /* a tuning now would have better evidence, or arguments of other sizes */
  size_t weaknesses; /* of its evidence */
  double size_ratio; /* the most that a buffer is larger or smaller now; 1 if it does not say */
  double created;
  tt_hash id; /* of the record's file */
} tt_match;

/* What a tuning would have to go on now. The functions are asked only about a weak record. */
typedef struct tt_circumstances {
  const tt_evidence *given; /* only the sizes, and what is overwritable */
  bool (*varies)(void *user, size_t buffer);
  uint64_t (*device_room)(void *user);
  void *user;
  bool made_up_inputs;
} tt_circumstances;

/* Whether a stored verdict holds under these settings. */
bool tt_verdict_lasts(const tt_entry *entry, const tritune_settings *settings);
tt_match tt_match_record(const tt_record *record, tt_hash id, const tt_space *space,
                         const tritune_settings *settings);
void tt_match_evidence(tt_match *match, const tt_evidence *evidence, const tt_circumstances *now);
/* Where there will be no tuning, an outdated answer is better than none. */
bool tt_match_is_better(const tt_match *a, const tt_match *b, bool will_tune);

#endif
