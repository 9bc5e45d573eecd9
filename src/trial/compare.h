/* Keeping a trial's outputs, and comparing a later trial's with them. Both follow the scan for what
 * the trial wrote. */
#ifndef TT_TRIAL_COMPARE_H
#define TT_TRIAL_COMPARE_H

#include "trial/observe.h"

tritune_status tt_trial_keep(tt_trial_memory *m, tt_purpose purpose, tritune_error *error);
tritune_status tt_trial_compare(tt_trial_memory *m, tt_trial_result *result, tritune_error *error);
/* Sets `where` and `shown` from the first element that a scan of the argument against `other`
 * counted. */
tritune_status tt_trial_locate(tt_trial_memory *m, size_t index, const tt_scan_result *scan,
                               const char *other, tt_difference *found, tritune_error *error);
/* Whether an argument may say which of some floats was selected, as in argmax or top-k. */
bool tt_trial_may_hold_indices(const tt_trial_memory *m, const tt_argument *a);

#endif
