#include "search/prospects.h"

#include <stdlib.h>

enum { MOST_NEIGHBOURS_ON_AN_AXIS = 32 };

static tritune_status add(tt_prospects *p, tt_known_point *known, tritune_error *error) {
  if (!known || known->is_prospect) return TRITUNE_OK;
  if (p->count == p->capacity) {
    tt_prospect *all = tt_pool_grow(&p->pool, p->all, p->capacity, sizeof *all);
    if (!all) return tt_no_memory(error);
    p->all = all;
    if (!(all[p->capacity].forecast = malloc(sizeof(tt_forecast)))) return tt_no_memory(error);
    p->capacity++;
  }
  tt_prospect *added = &p->all[p->count++];
  *added = (tt_prospect){.point = known->point, .forecast = added->forecast};
  added->forecast->generation = 0;
  known->is_prospect = true;
  return TRITUNE_OK;
}

tritune_status tt_prospects_draw(tt_prospects *p, size_t count, size_t tries,
                                 tritune_error *error) {
  tt_sampler *sampler = p->sampler;
  tt_known_point *found;
  /* A second walk through the space meets those that were dropped. */
  if (sampler->drawn == sampler->space->size && p->has_dropped) {
    sampler->drawn = 0;
    p->has_dropped = false;
  }
  uint64_t end = sampler->drawn + TT_MIN(tries, sampler->space->size - sampler->drawn);
  for (size_t wanted = p->count + count; p->count < wanted && sampler->drawn < end;) {
    TT_TRY(tt_sampler_draw(sampler, end - sampler->drawn, &found, error));
    TT_TRY(add(p, found, error));
  }
  return TRITUNE_OK;
}

/* Of an axis with very many values, half are the nearest and half are drawn at random. */
tritune_status tt_prospects_add_neighbours(tt_prospects *p, tt_point point, tritune_error *error) {
  const tt_config_space *space = p->sampler->space;
  const uint32_t most = MOST_NEIGHBOURS_ON_AN_AXIS;
  for (const tt_axis *axis = space->axes; axis < space->axes + space->axis_count; axis++) {
    for (uint32_t i = 0; i < TT_MIN(axis->count, most); i++) {
      uint32_t index =
          axis->count <= most ? i
          : i % 2             ? (uint32_t)tt_sampler_random(p->sampler, axis->count)
                  : (tt_point_index(axis, point) + axis->count + i / 2 - most / 4) % axis->count;
      tt_known_point *found;
      TT_TRY(tt_sampler_judge(p->sampler, tt_point_with(axis, point, index), &found, error));
      TT_TRY(add(p, found, error));
    }
  }
  return TRITUNE_OK;
}

static int by_falling_worth(const void *a, const void *b) {
  const tt_prospect *x = a, *y = b;
  return (x->worth != y->worth ? x->worth < y->worth : x->point > y->point) ? 1 : -1;
}

static void remove_at(tt_prospects *p, size_t index) {
  tt_prospect removed = p->all[index];
  tt_sampler_meet(p->sampler, removed.point)->is_prospect = false;
  p->all[index] = p->all[--p->count];
  p->all[p->count] = removed;
}

void tt_prospects_trim(tt_prospects *p, size_t kept) {
  if (p->count <= kept + kept / 4) return;
  qsort(p->all, p->count, sizeof *p->all, by_falling_worth);
  while (p->count > kept) remove_at(p, p->count - 1);
  p->has_dropped = true;
}

void tt_prospects_remove(tt_prospects *p, tt_point point) {
  for (size_t i = 0; i < p->count; i++)
    if (p->all[i].point == point) return remove_at(p, i);
}

void tt_prospects_free(tt_prospects *p) {
  for (size_t i = 0; i < p->capacity; i++) free(p->all[i].forecast);
  tt_pool_free(&p->pool);
}
