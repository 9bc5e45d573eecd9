#include "search/sampler.h"

#include <stdlib.h>

#include "driver/scan.h"

uint64_t tt_sampler_random(tt_sampler *s, uint64_t limit) {
  return tt_scan_mix(tt_scan_mix(s->random++)) % limit;
}

static tt_known_point *slot_of(const tt_sampler *s, tt_point point) {
  size_t at = tt_scan_mix(point) & (s->capacity - 1);
  while (s->table[at].is_used && s->table[at].point != point) at = (at + 1) & (s->capacity - 1);
  return &s->table[at];
}

static bool grow(tt_sampler *s) {
  size_t old_capacity = s->capacity, capacity = TT_MAX(2 * old_capacity, 1024);
  tt_known_point *old = s->table, *table = calloc(capacity, sizeof *table);
  if (!table) return false;
  s->table = table;
  s->capacity = capacity;
  for (size_t i = 0; old && i < old_capacity; i++)
    if (old[i].is_used) *slot_of(s, old[i].point) = old[i];
  free(old);
  return true;
}

tt_known_point *tt_sampler_meet(tt_sampler *s, tt_point point) {
  tt_known_point *known = s->table ? slot_of(s, point) : NULL;
  if (known && known->is_used) return known;
  if ((!known || 2 * s->count >= s->capacity) && !grow(s)) return NULL;
  s->count++;
  known = slot_of(s, point);
  *known = (tt_known_point){.point = point, .is_used = true};
  return known;
}

tritune_status tt_sampler_judge(tt_sampler *s, tt_point point, tt_known_point **found,
                                tritune_error *error) {
  tt_known_point *known = tt_sampler_meet(s, point);
  *found = NULL;
  if (!known) return tt_no_memory(error);
  if (known->attempt) return TRITUNE_OK;
  if (!known->is_judged) TT_TRY(tt_point_is_allowed(s->space, point, &known->is_allowed, error));
  known->is_judged = true;
  if (known->is_allowed) *found = known;
  return TRITUNE_OK;
}

/* Each step can be undone, so this permutes the numbers of that many bits. Repeating it until the
 * result is a point permutes the points. */
static tt_point shuffle(const tt_sampler *s, uint64_t number) {
  unsigned bits = 2;
  while ((s->space->size - 1) >> bits) bits++;
  uint64_t mask = ((uint64_t)1 << bits) - 1;
  do {
    for (uint64_t round = 0; round < 4; round++) {
      uint64_t key = tt_scan_mix(s->key + round);
      number = ((number + (key >> 32)) * (key | 1)) & mask;
      number ^= number >> (bits / 2);
    }
  } while (number >= s->space->size);
  return number;
}

tritune_status tt_sampler_draw(tt_sampler *s, size_t tries, tt_known_point **found,
                               tritune_error *error) {
  if (!s->drawn) s->key = tt_sampler_random(s, UINT64_MAX);
  for (*found = NULL; !*found && tries-- && s->drawn < s->space->size; s->drawn++)
    TT_TRY(tt_sampler_judge(s, shuffle(s, s->drawn), found, error));
  return TRITUNE_OK;
}

void tt_sampler_free(tt_sampler *s) {
  free(s->table);
}
