/* The named parameters of some configs, read from descriptions such as "BLOCK=128, num_warps=4".
 * A description of any other form is the value of one parameter. A witness is a set of configs that
 * differ only in launch options such as warps and stages, and so would share a mistake. Pure. */
#ifndef TT_PROBLEM_PARAMETERS_H
#define TT_PROBLEM_PARAMETERS_H

#include "base/pool.h"

/* Those that come after so many names count as one. */
enum { TT_MAX_PARAMETERS = 32 };

typedef struct tt_parameters {
  uint64_t values[TT_MAX_PARAMETERS]; /* hashes, by the order of the names; 0 where it has none */
  uint64_t witness;                   /* equal for configs of one witness */
} tt_parameters;

/* The names that have been met. Starts zeroed. */
typedef struct tt_parameter_names {
  uint64_t hashes[TT_MAX_PARAMETERS];
  size_t count;
  uint32_t launch_options; /* a bit for each name */
} tt_parameter_names;

void tt_parameters_read(const char *description, tt_parameter_names *names, tt_parameters *read);
/* A bit for each parameter in which the two differ. */
uint32_t tt_parameters_differing(const tt_parameters *a, const tt_parameters *b);
/* A guess at each thread's work: the logarithm of the product of the values, over the warps. */
double tt_parameters_size(const char *description);

#endif
