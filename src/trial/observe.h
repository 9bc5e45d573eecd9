/* Finding out what a trial did to its memory, and putting that in words. To keep an output is to
 * copy it aside, so that later trials can be compared with it. driver/scan.h defines a hole and a
 * value. */
#ifndef TT_TRIAL_OBSERVE_H
#define TT_TRIAL_OBSERVE_H

#include "trial/memory.h"

/* How one buffer differs between a trial, which is side 0, and the kept output, which is side 1. */
typedef struct tt_difference {
  uint64_t count;
  uint64_t holes[2], zeros[2]; /* of those, where that side wrote nothing, or zero */
  uint64_t values[2];          /* in all of the buffer */
  bool reordered;              /* both sides hold the same elements */
  const char *where;           /* of the first: "argument 'out' at [3, 5]" */
  tt_label shown[2];           /* that element on each side */
  const char *rule;            /* "tolerance 0.008" */
} tt_difference;

typedef struct tt_trial_result {
  uint64_t *written;                        /* elements, for each buffer */
  const tt_difference **differences;        /* for each buffer; NULL where there is none */
  const char *out_of_bounds, *input_change; /* NULL where all is well */
} tt_trial_result;

typedef enum tt_purpose { TT_WATCH, TT_KEEP, TT_KEEP_REFERENCE, TT_COMPARE } tt_purpose;

/* The result lasts as long as the memory. */
tritune_status tt_trial_observe(tt_trial_memory *m, tt_purpose purpose, tt_trial_result *result,
                                tritune_error *error);

#endif
