/* A search chooses which points of a config space to try. It is asked for one at a time, and told
 * the results in any order, so that no compile has to wait for another.
 *
 * It opens with the space's starts, and then with points that are unlike each other. Points that
 * were good elsewhere follow. After that a point is worth the gain that the time model expects of
 * it, for each second that it will take to compile. Every eighth point is a neighbour of the best,
 * in case the model is wrong.
 *
 * With precedents, it opens as the nearest one did and times the best of the pool. Only then does
 * it compile anything, and far less than a first search does. Seeded, and otherwise pure. */
#ifndef TT_SEARCH_SEARCH_H
#define TT_SEARCH_SEARCH_H

#include "problem/trail.h"

typedef struct tt_search tt_search;

/* Fails if the condition leaves too few points to find. The space must outlive the search. */
tritune_status tt_search_create(const tt_config_space *space, tt_setting_effort effort,
                                uint64_t seed, tt_search **search, tritune_error *error);
/* Names a point that was good elsewhere. */
tritune_status tt_search_suggest(tt_search *search, tt_point point, tritune_error *error);
/* Gives it precedents, the nearest first, which must outlive it. */
tritune_status tt_search_follow(tt_search *search, const tt_precedent *precedents, size_t count,
                                tritune_error *error);
/* From now on it asks only for the points that were good elsewhere. */
void tt_search_close(tt_search *search);
/* Sets `found` unless the effort is spent or no point is left. */
tritune_status tt_search_ask(tt_search *search, tt_point *point, bool *found, tritune_error *error);
/* The time is infinite for a failure. A point may be told again, and need not have been asked. */
tritune_status tt_search_tell(tt_search *search, tt_point point, double time,
                              double compile_seconds, tritune_error *error);

/* Whether the next point is chosen without regard to speed. */
bool tt_search_is_opening(const tt_search *search);
/* How many points it will have asked for in all, if it gains nothing more. */
size_t tt_search_goal(const tt_search *search);
/* About how many points the condition allows. */
double tt_search_allowed(const tt_search *search);
/* The seconds after which a compile is no longer worth waiting for. */
double tt_search_compile_limit(const tt_search *search);
void tt_search_free(tt_search *search);

#endif
