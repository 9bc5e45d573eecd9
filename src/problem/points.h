/* How the points of a backend's config space become candidates. */
#ifndef TT_PROBLEM_POINTS_H
#define TT_PROBLEM_POINTS_H

#include "problem/problem.h"

/* Sets `index` to the point's candidate, which is added to the space and the ledger if it is new.
 * It is rejected at once if its backend says that it cannot work. The space must have room. */
tritune_status tt_points_admit(const tt_problem *problem, tt_space *space, tt_ledger *ledger,
                               tt_point point, size_t *index, tritune_error *error);
/* The same for the candidate with that description, in a list too. The index is TT_NONE if the
 * space has none, or its condition leaves that out. */
tritune_status tt_points_admit_described(const tt_problem *problem, tt_space *space,
                                         tt_ledger *ledger, const char *description, size_t *index,
                                         tritune_error *error);
/* Whether an entry of a record is of a point of the space, and of which. */
bool tt_points_read(const tt_space *space, const tt_entry *entry, tt_point *point);
/* Whether the point's config is still the one that had this identity. Admits nothing. */
bool tt_points_is_unchanged(const tt_problem *problem, tt_space *space, tt_point point,
                            tt_hash identity);

#endif
