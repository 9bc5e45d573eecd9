/* What a tuning's result rests on. A record holds it, so that a later process with better evidence,
 * or with arguments of quite other sizes, tunes again. Pure. */
#ifndef TT_PROBLEM_EVIDENCE_H
#define TT_PROBLEM_EVIDENCE_H

#include "base/error.h"

/* What became of a buffer's contents. The later say less. */
typedef enum tt_comparison {
  TT_UNCHANGED,
  TT_COMPARED,
  TT_VARIES_BY_CONFIG, /* by design, so it was compared only within groups */
  TT_VARIES_BY_RUN,
  TT_EXCLUDED, /* by a setting, or as scratch */
  TT_NOT_COMPARED,
  TT_COMPARISONS
} tt_comparison;

typedef struct tt_buffer_evidence {
  uint64_t bytes; /* of its elements */
  tt_comparison comparison;
  bool constant; /* it held one value throughout, and that weakened the checks */
} tt_buffer_evidence;

typedef struct tt_evidence {
  tt_buffer_evidence *buffers; /* NULL in a record that does not say */
  size_t count;
  bool made_up;             /* the checks were repeated on made-up floats */
  uint64_t room_needed;     /* the device memory that fuller checks lacked, or 0 */
  double timing_doubt;      /* how much slower than the best the winner may be, as a share */
  bool disturbed;           /* by other work on the device, or by another writer of a buffer */
  const char *overwritable; /* the inputs that configs were allowed to change, or NULL for none */
  bool made_up_inputs;      /* the caller said that its own inputs were not real */
  bool needs_in_place;      /* trials cannot run on copies, however much room there is */
} tt_evidence;

#endif
