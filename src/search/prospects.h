/* Prospects are the untried points that a search weighs when it is asked for the next. They are a
 * changing sample of the space, together with the neighbours of the points that look best. A
 * neighbour differs in one parameter. */
#ifndef TT_SEARCH_PROSPECTS_H
#define TT_SEARCH_PROSPECTS_H

#include "search/sampler.h"
#include "search/time_model.h"

typedef struct tt_prospect {
  tt_point point;
  double worth; /* the search's to set */
  bool has_added_neighbours;
  tt_forecast *forecast;
} tt_prospect;

/* Set the sampler and zero the rest. */
typedef struct tt_prospects {
  tt_sampler *sampler;
  tt_prospect *all; /* those after `count` keep only their forecasts' memory */
  size_t count, capacity;
  bool has_dropped;
  tt_pool pool;
} tt_prospects;

/* Adds up to that many points at random, looking at no more than `tries`. */
tritune_status tt_prospects_draw(tt_prospects *prospects, size_t count, size_t tries,
                                 tritune_error *error);
tritune_status tt_prospects_add_neighbours(tt_prospects *prospects, tt_point point,
                                           tritune_error *error);
/* If there are over a quarter more than `kept`, drops those of least worth until `kept` remain. */
void tt_prospects_trim(tt_prospects *prospects, size_t kept);
/* Does nothing if the point is no prospect. */
void tt_prospects_remove(tt_prospects *prospects, tt_point point);
void tt_prospects_free(tt_prospects *prospects);

#endif
