/* How each type is stored, poisoned and compared. */
#ifndef TT_TUNE_TOLERANCE_H
#define TT_TUNE_TOLERANCE_H

#include "call/view.h"
#include "driver/scan.h"

tt_format tt_format_of(tritune_type type);
/* 0 for a type that is compared exactly. */
double tt_default_tolerance(tritune_type type);
/* A NaN that arithmetic does not produce, or an unlikely integer. */
uint64_t tt_poison_of(tritune_type type);
/* The median of the distinct, finite, nonzero magnitudes: a mask value that fills half of an output
 * counts once. Reorders the samples. */
double tt_typical_magnitude(tritune_type type, uint64_t *samples, size_t count);
tt_label tt_value_label(tritune_type type, uint64_t bits);

/* A scan over the view's elements, as they lie at `a` and `b`. */
tt_scan_job tt_scan_of(tt_scan_op op, const tt_view *view, char *a, const char *b);

#endif
