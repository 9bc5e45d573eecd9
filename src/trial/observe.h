/* Finding out what a trial did to its memory, and putting that in words. To keep an output is to
 * copy it aside, so that later trials can be compared with it. */
#ifndef TT_TRIAL_OBSERVE_H
#define TT_TRIAL_OBSERVE_H

#include "trial/memory.h"

/* What a trial left behind. The messages are NULL where all is well. */
typedef struct tt_trial_result {
  uint64_t *changed; /* elements, for each argument */
  const char *out_of_bounds, *input_change;
  const char *mismatch; /* with the kept output */
  const char *stray;    /* a change to a buffer that the kept trial left alone */
  /* The mismatch is only in what one side did not write: it is this one, or the kept one. */
  bool wrote_less, wrote_more;
  bool owed;            /* and those buffers were promised to be written whole */
  bool changed_nothing; /* beyond the tolerance; set when keeping */
} tt_trial_result;

typedef enum tt_purpose { TT_WATCH, TT_KEEP, TT_KEEP_REFERENCE, TT_COMPARE } tt_purpose;

/* `kept_name` says in messages whose output is kept. */
tritune_status tt_trial_observe(tt_trial_memory *m, tt_purpose purpose, const char *kept_name,
                                tt_trial_result *result, tritune_error *error);

#endif
