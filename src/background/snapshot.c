#include "background/snapshot.h"

/* Trial memory reads so much of a storage beyond a view, for its guards. */
enum { PAGE = 4096, SURROUNDINGS = (1 << 20) + PAGE };

static void add_surroundings(const tt_arguments *a, tt_region *region) {
  for (const tt_view *s = a->views + a->count; s < a->views + a->count + a->storage_count; s++) {
    size_t before = (uintptr_t)region->low - (uintptr_t)s->low;
    if (before >= s->extent || region->extent > s->extent - before) continue;
    size_t after = TT_MIN(s->extent - before - region->extent, (size_t)SURROUNDINGS);
    before = TT_MIN(before, (size_t)SURROUNDINGS);
    *region = (tt_region){region->low - before, before + region->extent + after};
    return;
  }
}

tritune_status tt_snapshot_measure(tt_snapshot *s, const tritune_buffer *buffers, size_t count,
                                   tritune_error *error) {
  const tt_arguments *a = &s->originals;
  TT_TRY(tt_arguments_read(buffers, count, &s->pool, &s->originals, error));
  for (size_t i = 0; i < a->count; i++)
    if (!a->views[i].sized || a->views[i].type == TRITUNE_POINTER)
      return tt_fail(error, TRITUNE_UNAVAILABLE, "buffer %zu %s", i,
                     a->views[i].sized ? "holds pointers" : "has no size");
  s->regions = TT_NEW(&s->pool, tt_region, a->count);
  s->region_of = TT_NEW(&s->pool, size_t, a->count);
  s->copies = TT_NEW(&s->pool, tritune_buffer, 2 * a->count);
  if (s->pool.failed) return tt_no_memory(error);
  s->region_count = tt_regions_of(a->views, a->count, s->regions, s->region_of);
  for (tt_region *region = s->regions; region < s->regions + s->region_count; region++) {
    add_surroundings(a, region);
    s->bytes += region->extent + PAGE;
  }
  return TRITUNE_OK;
}

static void place_buffers(tt_snapshot *s, size_t index, char *copy) {
  const tt_arguments *a = &s->originals;
  const tt_region *region = &s->regions[index];
  size_t low = region->extent, high = 0; /* of the buffers, within the region */
  for (size_t i = 0; i < a->count; i++) {
    if (s->region_of[i] != index) continue;
    s->copies[i] = a->buffers[i];
    if (!a->buffers[i].data) continue;
    s->copies[i].data = copy + ((char *)a->buffers[i].data - region->low);
    size_t start = (size_t)(a->views[i].low - region->low);
    low = TT_MIN(low, start);
    high = TT_MAX(high, start + a->views[i].extent);
  }
  if (low || high < region->extent)
    s->copies[s->count++] = (tritune_buffer){copy, region->extent, .access = TRITUNE_STORAGE};
}

tritune_status tt_snapshot_take(tt_snapshot *s, const tt_context *context, char *memory,
                                void *stream, tritune_error *error) {
  const tt_driver *driver = context->driver;
  char *next = memory;
  s->count = s->originals.count;
  for (size_t i = 0; i < s->region_count; next += s->regions[i++].extent) {
    const tt_region *region = &s->regions[i];
    next += ((uintptr_t)region->low - (uintptr_t)next) % PAGE;
    place_buffers(s, i, next);
    if (region->extent) TT_TRY(driver->copy(next, region->low, region->extent, stream, error));
  }
  return driver->event_record ? driver->event_record(stream, &s->event, error) : TRITUNE_OK;
}

tritune_status tt_snapshot_is_ready(const tt_snapshot *s, const tt_context *context, bool *is_ready,
                                    tritune_error *error) {
  *is_ready = true;
  return s->event ? context->driver->event_query(s->event, is_ready, error) : TRITUNE_OK;
}

void tt_snapshot_release(tt_snapshot *s, const tt_context *context) {
  if (s->event) context->driver->event_destroy(s->event);
  s->event = NULL;
}
