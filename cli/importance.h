/* How much each parameter matters to a search's times.
 *
 * A search tries good values together, so a parameter's own averages would take credit for what
 * the others do. The logarithms of the times are instead fitted by least squares as a sum of one
 * term for each parameter's value. A parameter's share is the variance that the fit loses without
 * it, less what a parameter with no effect could well lose by chance. */
#ifndef CLI_IMPORTANCE_H
#define CLI_IMPORTANCE_H

#include "search.h"

typedef struct {
  size_t times;                   /* that were fitted */
  double explained;               /* by the whole fit, from 0 to 1 */
  double shares[MOST_PARAMETERS]; /* from 0 to 1 */
  bool varies[MOST_PARAMETERS];   /* among those times */
} Importance;

/* Returns false if the times are too few for the parameters, or all equal. */
bool importance_estimate(const Search *search, Importance *importance);

#endif
