/* The values that trials start from. They are the caller's, read from the caller's memory. A region
 * gets a private origin if something else writes that memory meanwhile, or while the checks are
 * repeated on other values. */
#ifndef TT_TRIAL_ORIGINS_H
#define TT_TRIAL_ORIGINS_H

#include "trial/memory.h"

/* Notes what the caller's memory holds when trials begin. */
tritune_status tt_origins_remember(tt_trial_memory *m, tritune_error *error);
/* Sets `changed` if something else has written it since. */
tritune_status tt_origins_check(tt_trial_memory *m, bool *changed, tritune_error *error);
/* Gives each region that has changed a snapshot. Where that cannot be, sets `has_other_writer`. */
tritune_status tt_origins_freeze(tt_trial_memory *m, tritune_error *error);

/* Whether a summary is of one value, or of none that is finite and not zero. */
static inline bool tt_summary_is_constant(const tt_scan_result *summary) {
  return !summary->count || summary->high == ~summary->not_low;
}

/* Sets, for each argument, whether it is a constant array that trials read, of floats or else of
 * any other type. A single element counts as constant only if it is zero or not finite. */
tritune_status tt_origins_find_constant(tt_trial_memory *m, bool floats, bool *constant,
                                        tritune_error *error);
/* Makes trials start from other floats in the chosen arguments: made-up ones in those that are
 * constant, small unless `are_large`, and the caller's own, changed a little, in the rest. Integers
 * stay, since they may be indices. TRITUNE_NO_MEMORY if there is no room for them. */
tritune_status tt_origins_alter(tt_trial_memory *m, const bool *chosen, const bool *constant,
                                bool are_large, tritune_error *error);
/* Goes back to the caller's values. */
void tt_origins_unalter(tt_trial_memory *m);

/* Whether a few elements of a buffer show that it is not constant. It needs no trial memory. */
bool tt_buffer_varies(tt_context *context, const tt_view *view, void *stream);

#endif
