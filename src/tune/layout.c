/* Deciding between copies and working in place, within the memory caps, and laying either out. */
#include "tune/arena.h"
#include "tune/tolerance.h"

enum { PAGE = 4096, LEAST_GUARD = 64 << 10, MOST_GUARD = 1 << 20, ALL_GUARDS = 16 << 20 };
enum { PATTERN_BYTES = MOST_GUARD + 16 * PAGE, CHEAP_ON_HOST = 128 << 20 };

static size_t whole_pages(size_t size) {
  return (size + PAGE - 1) / PAGE * PAGE;
}

static uint64_t footprint(const tt_arena *arena, uint64_t size) {
  size_t granule = arena->problem->context->driver->granule;
  return (size + granule - 1) / granule * granule;
}

tritune_status tt_arena_alloc_on_device(tt_arena *arena, tt_memory_kind kind, size_t size,
                                        tt_memory *memory, tritune_error *error) {
  if (footprint(arena, size) > arena->device_room)
    return tt_fail(error, TRITUNE_NO_MEMORY, "%s is needed and %s is left",
                   tt_label_bytes(size).text, tt_label_bytes(arena->device_room).text);
  TT_TRY(tt_memory_alloc(arena->problem->context, kind, size, memory, error));
  arena->device_room -= footprint(arena, size);
  return TRITUNE_OK;
}

tritune_status tt_arena_alloc(tt_arena *arena, size_t size, tt_memory *memory,
                              tritune_error *error) {
  tritune_status status = tt_arena_alloc_on_device(arena, TT_DEVICE_MEMORY, size, memory, error);
  if (status != TRITUNE_NO_MEMORY) return status;
  if (size > arena->host_room)
    return tt_fail(error, status, "%s fits neither under the memory_cap nor under the backup_cap",
                   tt_label_bytes(size).text);
  TT_TRY(tt_memory_alloc(arena->problem->context, TT_HOST_MEMORY, size, memory, error));
  arena->host_room -= size;
  return TRITUNE_OK;
}

void tt_arena_release(tt_arena *arena, tt_memory *memory) {
  if (memory->kind == TT_HOST_MEMORY)
    arena->host_room += memory->size;
  else
    arena->device_room += footprint(arena, memory->size);
  tt_memory_free(arena->problem->context, memory);
}

static bool may_be_written(const tt_argument *a) {
  if (a->promise == TRITUNE_READ) return (a->use & TRITUNE_WRITE) && a->use != TT_USE_UNKNOWN;
  return a->promise || (a->use & TRITUNE_WRITE);
}

static tritune_status open_notebook(tt_arena *arena, size_t pattern_bytes, tritune_error *error) {
  size_t results = 3 * arena->count + 2,
         results_bytes = whole_pages(results * sizeof(tt_scan_result));
  size_t samples_bytes = TT_SCAN_SAMPLES * sizeof *arena->samples;
  if (!(arena->read_results = TT_NEW(&arena->pool, tt_scan_result, results)))
    return tt_no_memory(error);
  TT_TRY(tt_memory_alloc(arena->problem->context, TT_DEVICE_MEMORY,
                         pattern_bytes + samples_bytes + results_bytes, &arena->notebook, error));
  arena->device_room -= TT_MIN(footprint(arena, arena->notebook.size), arena->device_room);
  arena->samples = (uint64_t *)(arena->notebook.data + pattern_bytes);
  arena->results = (tt_scan_result *)(arena->notebook.data + pattern_bytes + samples_bytes);
  tt_view words = {true, TRITUNE_U64, .count = pattern_bytes / 8};
  return tt_arena_queue(arena, tt_scan_of(TT_SCAN_PATTERN, &words, arena->notebook.data, NULL),
                        error);
}

/* Places one region or the scratch between its guards, at the same offset in a page as `like`.
 * With no memory yet, it only measures. */
static char *place(tt_arena *arena, size_t slot, size_t extent, const void *like, size_t *used) {
  size_t share = TT_MIN(ALL_GUARDS, arena->problem->settings->memory_cap
                                        ? arena->problem->settings->memory_cap / 8
                                        : ALL_GUARDS);
  size_t guard =
      TT_MIN(TT_MAX(extent, LEAST_GUARD), TT_MIN(MOST_GUARD, share / arena->guard_count));
  guard = TT_MAX(guard / PAGE, 1) * PAGE;
  size_t start = *used, at = start + guard + (uintptr_t)like % PAGE;
  *used = whole_pages(at + extent + guard);
  if (!arena->notebook.data) return NULL;
  /* Each guard has its own stretch of the pattern, so that copying one to another shows. */
  char *base = (char *)whole_pages((uintptr_t)arena->trial.data);
  const char *pattern = arena->notebook.data + slot % 1024 * 48;
  arena->guards[2 * slot] = (tt_guard){base + start, at - start, pattern};
  arena->guards[2 * slot + 1] = (tt_guard){base + at + extent, guard, pattern + 24};
  return base + at;
}

static size_t place_all(tt_arena *arena) {
  size_t used = 0;
  for (size_t i = 0; i < arena->region_count; i++)
    arena->region_copies[i] =
        place(arena, i, arena->regions[i].extent, arena->regions[i].low, &used);
  arena->scratch = place(arena, arena->region_count, arena->scratch_bytes, NULL, &used);
  return used + PAGE;
}

static tritune_status open_copies(tt_arena *arena, tritune_error *error) {
  tt_problem *p = arena->problem;
  tt_pool *pool = &arena->pool;
  arena->regions = TT_NEW(pool, tt_region, arena->count);
  arena->region_of = TT_NEW(pool, size_t, arena->count);
  arena->region_copies = TT_NEW(pool, char *, arena->count);
  arena->guards = TT_NEW(pool, tt_guard, 2 * arena->count + 2);
  if (pool->failed) return tt_no_memory(error);
  arena->region_count = tt_regions_of(p->views, arena->count, arena->regions, arena->region_of);
  arena->guard_count = 2 * arena->region_count + 2;
  uint64_t size = place_all(arena), need = footprint(arena, size) + footprint(arena, PATTERN_BYTES);
  for (const tt_argument *a = arena->arguments; a < arena->arguments + arena->count; a++)
    need += a->watched && may_be_written(a) ? footprint(arena, a->view.extent) : 0;
  if (need > arena->device_room)
    return tt_fail(error, TRITUNE_NO_MEMORY, "copies of the arguments would take %s, and %s %s",
                   tt_label_bytes(need).text,
                   p->settings->memory_cap ? "the memory_cap leaves" : "the device can spare",
                   tt_label_bytes(arena->device_room).text);
  TT_TRY(tt_arena_alloc_on_device(arena, p->settings->isolate ? TT_SHARED_MEMORY : TT_DEVICE_MEMORY,
                                  size, &arena->trial, error));
  TT_TRY(open_notebook(arena, PATTERN_BYTES, error));
  place_all(arena);
  for (size_t i = 0; i < arena->count; i++) {
    tt_argument *a = &arena->arguments[i];
    size_t region = arena->region_of[i];
    if (!p->buffers[i].data) continue;
    a->work = arena->region_copies[region] + (a->view.low - arena->regions[region].low);
    arena->buffers[i].data = a->work + ((char *)p->buffers[i].data - a->view.low);
  }
  arena->spoiled = true;
  return TRITUNE_OK;
}

static tritune_status back_up(tt_arena *arena, tt_argument *a, tritune_error *error) {
  const tt_problem *p = arena->problem;
  tt_memory backup;
  TT_TRY(tt_arena_alloc(arena, a->view.extent, &backup, error));
  tritune_status status =
      tt_copy_now(p->context, backup.data, a->view.low, a->view.extent, p->stream, error);
  if (status) return tt_arena_release(arena, &backup), status;
  a->backup = backup;
  a->origin = backup.data;
  return TRITUNE_OK;
}

static tritune_status open_in_place(tt_arena *arena, tritune_error *error) {
  tt_argument *end = arena->arguments + arena->count;
  arena->in_place = true;
  arena->guard_count = arena->region_count = 0;
  for (tt_argument *a = arena->arguments; a < end; a++) {
    bool updated = a->promise == TRITUNE_READ_WRITE ||
                   (a->promise != TRITUNE_WRITE && a->use == TRITUNE_READ_WRITE);
    if (!a->view.sized && updated)
      return tt_fail(error, TRITUNE_NOT_TUNED,
                     "%s is updated in place and has no size or alias, so it could not be restored",
                     tt_arena_label(arena, (size_t)(a - arena->arguments)).text);
  }
  TT_TRY(open_notebook(arena, 0, error));
  tritune_status status = TRITUNE_OK;
  if (arena->scratch_bytes)
    status = tt_arena_alloc_on_device(arena, TT_DEVICE_MEMORY, arena->scratch_bytes, &arena->trial,
                                      error);
  arena->scratch = arena->trial.data;
  for (tt_argument *a = arena->arguments; !status && a < end; a++)
    if (a->watched && may_be_written(a)) status = back_up(arena, a, error);
  if (status == TRITUNE_NO_MEMORY) status = TRITUNE_NOT_TUNED;
  if (status) return tt_within(status, error, "there is no room to tune, even in place");
  /* An input that only a promise protects is backed up too, where that comes cheap. */
  for (tt_argument *a = arena->arguments; a < end; a++) {
    if (a->watched && !a->backup.data && a->use == TT_USE_UNKNOWN &&
        a->view.extent <= TT_MAX(arena->device_room, TT_MIN(arena->host_room, CHEAP_ON_HOST)) / 2)
      back_up(arena, a, NULL);
    a->watched = a->backup.data;
  }
  for (tt_argument *a = arena->arguments; a < end; a++)
    for (const tt_argument *b = arena->arguments; b < end; b++)
      if (a->poisoned && b->shielded && !b->watched && tt_views_overlap(&a->view, &b->view))
        a->poisoned = false;
  return TRITUNE_OK;
}

static tritune_status measure_room(tt_arena *arena, tritune_error *error) {
  const tt_problem *p = arena->problem;
  const tritune_settings *settings = p->settings;
  tt_context *host;
  TT_TRY(tt_host_driver.open(0, &host, error));
  arena->host_room = settings->backup_cap ? settings->backup_cap : host->info.memory_bytes / 2;
  arena->device_room = p->context->driver->free_bytes() / 10 * 9;
  if (settings->memory_cap) arena->device_room = TT_MIN(arena->device_room, settings->memory_cap);
  arena->device_room -= arena->device_room % p->context->driver->granule;
  return TRITUNE_OK;
}

/* Under a cap, scratch that does not fit costs its candidate, and nothing more. */
static void measure_scratch(tt_arena *arena) {
  tt_problem *p = arena->problem;
  const tt_candidate *leader = tt_problem_leader(p);
  for (tt_candidate *c = p->candidates; c < p->candidates + p->count; c++) {
    uint64_t bytes = c->found.outcome.scratch_bytes;
    if (!c->config || !tt_is_wanted(c, leader)) continue;
    if (bytes > arena->device_room && tt_is_undecided(c))
      tt_reject(c, TRITUNE_VERDICT_DOES_NOT_FIT, TRITUNE_NO_MEMORY,
                "it needs %s of scratch, and tuning has %s to use", tt_label_bytes(bytes).text,
                tt_label_bytes(arena->device_room).text);
    else
      arena->scratch_bytes = TT_MAX(arena->scratch_bytes, bytes);
  }
}

tritune_status tt_arena_open(tt_arena *arena, tt_problem *p, tritune_error *error) {
  *arena = (tt_arena){.problem = p, .compares = p->settings->check && p->settings->compare};
  if (p->context->driver->warm_up) TT_TRY(p->context->driver->warm_up(p->context, error));
  TT_TRY(measure_room(arena, error));
  measure_scratch(arena);
  TT_TRY(tt_arena_classify(arena, error));
  if (!(arena->buffers = tt_pool_copy(&arena->pool, p->buffers, arena->count * sizeof *p->buffers)))
    return tt_no_memory(error);
  if (p->settings->in_place) return open_in_place(arena, error);

  size_t unsized = 0, table;
  while (unsized < arena->count && p->views[unsized].sized) unsized++;
  TT_TRY(tt_arena_find_table(arena, &table, error));
  tritune_error cause;
  if (unsized < arena->count) {
    arena->compares = false;
    tt_error_set(&cause,
                 "%s has no size; only sized buffers and declared aliases are restored, and "
                 "outputs are not compared",
                 tt_arena_label(arena, unsized).text);
  } else if (table < arena->count) {
    tt_error_set(&cause,
                 "%s holds pointers; the memory behind them is neither restored nor checked",
                 tt_arena_label(arena, table).text);
  } else {
    tritune_status status = open_copies(arena, &cause);
    if (status != TRITUNE_NO_MEMORY || arena->pool.failed)
      return status ? tt_fail(error, status, "%s", cause.message) : TRITUNE_OK;
    tt_arena_release(arena, &arena->trial);
    tt_arena_release(arena, &arena->notebook);
  }
  TT_TRY(open_in_place(arena, error));
  tt_problem_note(p, "tuning in place and in process, with no guards or isolation: %s",
                  cause.message);
  return TRITUNE_OK;
}

tritune_status tt_arena_close(tt_arena *arena, tritune_error *error) {
  const tt_problem *p = arena->problem;
  tt_argument *end = arena->arguments ? arena->arguments + arena->count : NULL;
  tritune_status status = TRITUNE_OK;
  for (tt_argument *a = arena->arguments; arena->in_place && a < end; a++) {
    if (!a->backup.data || !(a->dirty || a->poisoned || arena->spoiled)) continue;
    tritune_status restored = tt_arena_restore(arena, a, error);
    if (restored) restored = tt_arena_restore(arena, a, error); /* the caller's data deserves it */
    if (restored) status = tt_within(restored, error, "the buffers could not be restored");
  }
  tritune_status waited = p->context->driver->wait(p->stream, status ? NULL : error);
  for (tt_argument *a = arena->arguments; a < end; a++) {
    tt_memory_free(p->context, &a->backup);
    tt_memory_free(p->context, &a->kept);
  }
  tt_memory_free(p->context, &arena->notebook);
  tt_memory_free(p->context, &arena->trial);
  tt_pool_free(&arena->pool);
  return status ? status : waited;
}
