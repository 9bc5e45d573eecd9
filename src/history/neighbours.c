#include "history/neighbours.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "history/record.h"

/* A distance is in doublings of a size. */
enum { OTHER_DEVICE = 3, OTHER_TEXT = 6, MOST_RECORDS = 256 };

typedef struct neighbour {
  double distance;
  tt_point points[TT_POINTS_OF_A_NEIGHBOUR];
  size_t count;
} neighbour;

typedef struct survey {
  const tt_problem *problem;
  const tt_config_space *space;
  neighbour nearest[TT_NEIGHBOURS + 1];
  size_t count, records;
} survey;

/* The texts are walked side by side, until they differ in something other than a number. */
static double distance_between(const char *a, const char *b) {
  double distance = 0;
  while (*a && *b) {
    if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
      double x = (double)strtoull(a, (char **)&a, 10), y = (double)strtoull(b, (char **)&b, 10);
      distance += fabs(log2((x + 1) / (y + 1)));
    } else if (*a++ != *b++) {
      return distance + OTHER_TEXT;
    }
  }
  return distance;
}

static neighbour read_neighbour(const survey *s, const tt_record *record) {
  const char *const *ours = s->problem->key;
  neighbour n = {distance_between(ours[TT_KEY_ARGUMENTS], record->key[TT_KEY_ARGUMENTS])};
  if (strcmp(ours[TT_KEY_DEVICE], record->key[TT_KEY_DEVICE]) != 0) n.distance += OTHER_DEVICE;
  for (size_t rank = 0; rank < 2 * (size_t)TT_POINTS_OF_A_NEIGHBOUR; rank++)
    for (const tt_entry *e = record->entries; e < record->entries + record->entry_count; e++)
      if (e->rank == rank && n.count < TT_POINTS_OF_A_NEIGHBOUR)
        n.count += tt_point_read(s->space, e->outcome.description, &n.points[n.count]);
  return n;
}

static void consider(void *user, tt_hash id, const char *json) {
  (void)id;
  survey *s = user;
  tt_record record;
  if (s->records++ >= MOST_RECORDS || !tt_record_read(json, &record)) return;
  neighbour n = read_neighbour(s, &record);
  tt_record_free(&record);
  if (!n.count) return;
  size_t at = s->count;
  for (; at && s->nearest[at - 1].distance > n.distance; at--) s->nearest[at] = s->nearest[at - 1];
  s->nearest[at] = n;
  s->count += s->count < TT_NEIGHBOURS;
}

size_t tt_neighbours_best(const tt_problem *p, const tt_config_space *space,
                          tt_point points[TT_NEIGHBOURS * TT_POINTS_OF_A_NEIGHBOUR]) {
  survey s = {p, space};
  size_t count = 0;
  tt_store_visit_neighbours(p->settings, p->address, consider, &s);
  for (size_t rank = 0; rank < TT_POINTS_OF_A_NEIGHBOUR; rank++)
    for (const neighbour *n = s.nearest; n < s.nearest + s.count; n++)
      if (rank < n->count) points[count++] = n->points[rank];
  return count;
}
