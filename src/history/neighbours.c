#include "history/neighbours.h"

#include "history/record.h"
#include "problem/sizes.h"

/* A distance is in doublings of a size. */
enum { OTHER_DEVICE = 3, OTHER_TEXT = 6, MOST_RECORDS = 256 };

typedef struct neighbour {
  tt_record record;
  double distance;
  bool is_precedent;
  const char *best[TT_BEST_OF_A_NEIGHBOUR];
  size_t count;
} neighbour;

typedef struct survey {
  const tt_problem *problem;
  const tt_space *space;
  neighbour nearest[TT_NEIGHBOURS + 1];
  size_t count, records;
} survey;

static bool has_config(const tt_space *space, const char *description) {
  tt_point point;
  return space->searched ? tt_point_read(space->config_space, description, &point)
                         : tt_space_find_described(space, description) != TT_NONE;
}

/* The key of a search names its space, so texts that are alike have the same one. A record of these
 * very sizes that did not answer is of other code. */
static bool is_precedent(const survey *s, const tt_record *record, tt_distance distance) {
  const tt_trail *trail = &record->trail;
  if (!s->space->searched || !distance.is_alike || !distance.doublings || !trail->is_finished ||
      trail->effort < s->problem->settings->effort)
    return false;
  for (size_t part = TT_KEY_DEVICE; part < TT_KEY_PARTS; part++)
    if (strcmp(s->problem->key[part], record->key[part]) != 0) return false;
  for (const tt_step *step = trail->steps; step < trail->steps + trail->count; step++)
    if (step->point >= s->space->config_space->size) return false;
  return true;
}

static void weigh(const survey *s, neighbour *n) {
  const tt_record *record = &n->record;
  const char *const *ours = s->problem->key;
  tt_distance distance = tt_sizes_distance(ours[TT_KEY_ARGUMENTS], record->key[TT_KEY_ARGUMENTS]);
  n->distance = distance.doublings + (distance.is_alike ? 0 : OTHER_TEXT);
  if (strcmp(ours[TT_KEY_DEVICE], record->key[TT_KEY_DEVICE]) != 0) n->distance += OTHER_DEVICE;
  n->is_precedent = is_precedent(s, record, distance);
  for (size_t rank = 0; rank < 2 * (size_t)TT_BEST_OF_A_NEIGHBOUR; rank++)
    for (const tt_entry *e = record->entries; e < record->entries + record->entry_count; e++)
      if (e->rank == rank && n->count < TT_BEST_OF_A_NEIGHBOUR &&
          has_config(s->space, e->outcome.description))
        n->best[n->count++] = e->outcome.description;
}

static void consider(void *user, tt_hash id, const char *json) {
  (void)id;
  survey *s = user;
  neighbour n = {0};
  if (s->records++ >= MOST_RECORDS || !tt_record_read(json, &n.record)) return;
  weigh(s, &n);
  if (!n.count) return tt_record_free(&n.record);
  size_t at = s->count++;
  for (; at && s->nearest[at - 1].distance > n.distance; at--) s->nearest[at] = s->nearest[at - 1];
  s->nearest[at] = n;
  if (s->count > TT_NEIGHBOURS) tt_record_free(&s->nearest[--s->count].record);
}

void tt_neighbours_find(const tt_problem *p, const tt_space *space, tt_pool *pool,
                        tt_neighbours *found) {
  survey s = {p, space};
  found->best_count = found->precedent_count = 0;
  tt_store_visit_neighbours(p->settings, p->address, consider, &s);
  for (size_t rank = 0; rank < TT_BEST_OF_A_NEIGHBOUR; rank++)
    for (const neighbour *n = s.nearest; n < s.nearest + s.count; n++)
      if (rank < n->count)
        found->best[found->best_count++] = tt_pool_format(pool, "%s", n->best[rank]);
  for (neighbour *n = s.nearest; n < s.nearest + s.count; n++) {
    const tt_trail *trail = &n->record.trail;
    const tt_step *steps =
        n->is_precedent ? tt_pool_copy(pool, trail->steps, trail->count * sizeof *steps) : NULL;
    if (steps)
      found->precedents[found->precedent_count++] =
          (tt_precedent){steps, trail->count, n->distance};
    tt_record_free(&n->record);
  }
}
