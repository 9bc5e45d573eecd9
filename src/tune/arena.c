/* Giving every trial the same starting bytes. */
#include "tune/arena.h"

#include "tune/bench.h"
#include "tune/tolerance.h"

tritune_status tt_arena_queue(tt_arena *arena, tt_scan_job job, tritune_error *error) {
  return tt_scan_queue(arena->problem->context, &job, arena->problem->stream, error);
}

tritune_status tt_arena_restore(tt_arena *arena, const tt_argument *a, tritune_error *error) {
  return tt_arena_queue(arena, tt_scan_of(TT_SCAN_COPY, &a->view, a->work, a->origin), error);
}

static tritune_status copy(tt_arena *arena, void *to, const void *from, size_t size,
                           tritune_error *error) {
  const tt_problem *p = arena->problem;
  return size ? p->context->driver->copy(to, from, size, p->stream, error) : TRITUNE_OK;
}

static tritune_status rebuild(tt_arena *arena, tritune_error *error) {
  for (size_t i = 0; i < arena->region_count; i++)
    TT_TRY(copy(arena, arena->region_copies[i], arena->regions[i].low, arena->regions[i].extent,
                error));
  for (size_t i = 0; i < arena->guard_count; i++) {
    const tt_guard *guard = &arena->guards[i];
    TT_TRY(copy(arena, guard->start, guard->pattern, guard->size, error));
  }
  for (tt_argument *a = arena->arguments; a < arena->arguments + arena->count; a++)
    a->dirty = a->backup.data;
  arena->spoiled = false;
  return TRITUNE_OK;
}

/* The guard after the scratch follows the end of this candidate's own. */
static tritune_status reset_scratch(tt_arena *arena, uint64_t size, tritune_error *error) {
  const tt_problem *p = arena->problem;
  if (size) TT_TRY(p->context->driver->fill(arena->scratch, 0xa5, size, p->stream, error));
  if (!arena->guard_count) return TRITUNE_OK;
  tt_guard *after = &arena->guards[arena->guard_count - 1];
  if (after->start == arena->scratch + size) return TRITUNE_OK;
  after->start = arena->scratch + size;
  return copy(arena, after->start, after->pattern, after->size, error);
}

tritune_status tt_arena_reset(tt_arena *arena, uint64_t scratch_bytes, tritune_error *error) {
  const tt_problem *p = arena->problem;
  tt_argument *end = arena->arguments + arena->count;
  if (arena->spoiled) TT_TRY(rebuild(arena, error));
  TT_TRY(reset_scratch(arena, scratch_bytes, error));
  for (tt_argument *a = arena->arguments; a < end; a++) {
    if (!a->poisoned) continue;
    tt_scan_job fill = tt_scan_of(TT_SCAN_FILL, &a->view, a->work, NULL);
    fill.poison = tt_poison_of(a->view.type);
    TT_TRY(tt_arena_queue(arena, fill, error));
  }
  for (tt_argument *a = arena->arguments; a < end; a++) {
    if (a->watched && !a->poisoned && (a->dirty || a->shielded || a->disturbed.data))
      TT_TRY(tt_arena_restore(arena, a, error));
    a->dirty = false;
  }
  arena->spoiled = true; /* until what the trial did has been observed */
  TT_TRY(tt_arena_flip(arena, error));
  return p->context->driver->wait(p->stream, error);
}

bool tt_arena_can_disturb(const tt_arena *arena, const tt_argument *a) {
  for (const tt_argument *b = arena->arguments; b < arena->arguments + arena->count; b++)
    if (tt_views_overlap(&a->view, &b->view) && !tt_views_equal(&a->view, &b->view)) return false;
  return a->watched && tt_type_is_float(a->view.type);
}

tritune_status tt_arena_flip(tt_arena *arena, tritune_error *error) {
  for (const tt_argument *a = arena->arguments; a < arena->arguments + arena->count; a++)
    if (a->flipped)
      TT_TRY(tt_arena_queue(arena, tt_scan_of(TT_SCAN_DISTURB, &a->view, a->work, a->work), error));
  return TRITUNE_OK;
}

tritune_status tt_arena_disturb(tt_arena *arena, tt_argument *a, tritune_error *error) {
  const char *origin = a->origin;
  TT_TRY(tt_arena_alloc(arena, a->view.extent, &a->disturbed, error));
  a->origin = a->disturbed.data;
  return tt_arena_queue(arena, tt_scan_of(TT_SCAN_DISTURB, &a->view, a->origin, origin), error);
}

void tt_arena_settle(tt_arena *arena, tt_argument *a) {
  if (!a->disturbed.data) return;
  arena->problem->context->driver->wait(arena->problem->stream, NULL);
  tt_arena_release(arena, &a->disturbed);
  a->origin = a->backup.data ? a->backup.data : a->view.low;
  arena->spoiled = true;
}
