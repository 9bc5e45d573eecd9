/* How each type is poisoned, compared and shown. */
#ifndef TT_TRIAL_TOLERANCE_H
#define TT_TRIAL_TOLERANCE_H

#include "driver/scan_jobs.h"

/* 0 for a type that is compared exactly. */
double tt_default_tolerance(tritune_type type);
/* What is added to every float's tolerance where the PTX rounds values to fp8 ahead of a matrix
 * product, and otherwise 0. */
double tt_operand_tolerance(const char *ptx);
/* A NaN that arithmetic does not produce, or an unlikely integer. */
uint64_t tt_poison_of(tritune_type type);
/* The median of the distinct, finite, nonzero magnitudes: a mask value that fills half of an output
 * counts once. Reorders the samples. */
double tt_typical_magnitude(tritune_type type, uint64_t *samples, size_t count);
tt_label tt_value_label(tritune_type type, uint64_t bits);

#endif
