#include "trial/fold.h"

enum { PAGE = 4096, HUGE_BYTES = 512 << 20, LEAST_PARTS = 4 };
enum { NEAR_BYTES = 1 << 20, EDGE_FOLD_BYTES = 32 << 20 };

/* A prime, so that rows whose distance is a power of two land apart. */
static size_t prime_below(size_t limit) {
  for (size_t n = limit; n > 2; n--) {
    size_t divisor = 2;
    while (divisor * divisor <= n && n % divisor) divisor++;
    if (divisor * divisor > n) return n;
  }
  return 0;
}

/* Wider integers may be indices or offsets, which hold only in their own places. */
static bool holds_plain_data(const tt_trial_memory *m, size_t region) {
  const tt_view *first = NULL;
  for (size_t i = 0; i < m->count; i++) {
    const tt_view *view = &m->inputs->views[i];
    if (m->region_of[i] != region) continue;
    if (!first) first = view;
    if (view->type != first->type) return false;
  }
  return first && (tt_type_is_float(first->type) || tritune_type_size(first->type) == 1);
}

static bool can_fold(const tt_trial_memory *m, size_t region, uint64_t least_extent) {
  for (size_t i = 0; i < m->count; i++)
    if (m->region_of[i] == region && m->arguments[i].promise == TRITUNE_WRITE) return false;
  return m->regions[region].extent >= least_extent && holds_plain_data(m, region);
}

bool tt_fold_choose(tt_trial_memory *m, tt_view *views) {
  const tt_context *context = m->problem->context;
  bool fits = m->room_needed <= m->device_room, any = false;
  uint64_t least_extent = fits ? HUGE_BYTES : TT_MIN(m->device_room / 4, HUGE_BYTES), count = 0;
  for (size_t i = 0; i < m->region_count; i++) count += can_fold(m, i, least_extent);
  if (!context->driver->fold || !count) return false;
  /* Each needs as much again for the kept output, and the rest need room too. */
  uint64_t most = TT_MIN(m->fold_bytes, m->device_room / 4 / count);
  size_t size = prime_below(most / context->granule) * context->granule;
  for (size_t r = 0; size >= NEAR_BYTES && r < m->region_count; r++) {
    tt_trial_region *region = &m->regions[r];
    if (!can_fold(m, r, TT_MAX(least_extent, LEAST_PARTS * size))) continue;
    any = true;
    region->extent = size;
    for (size_t i = 0; i < m->count; i++)
      if (m->region_of[i] == r)
        views[i] = (tt_view){.sized = true,
                             .type = views[i].type,
                             .low = region->low,
                             .extent = size,
                             .count = size / tritune_type_size(views[i].type)};
  }
  return any;
}

tritune_status tt_fold_place(tt_trial_memory *m, tt_trial_region *region, tritune_error *error) {
  tt_memory *fold;
  TT_TRY(tt_trial_add_fold(m, region->extent, region->whole_extent + 3 * (size_t)NEAR_BYTES, &fold,
                           error));
  region->copy = fold->data + NEAR_BYTES + (uintptr_t)region->low % PAGE;
  return TRITUNE_OK;
}

/* The bytes from the end of a region that trials read to unmapped memory, or TT_NONE if far. */
static size_t slack_of(const tt_trial_memory *m, size_t region) {
  const tt_driver *driver = m->problem->context->driver;
  uintptr_t end = (uintptr_t)m->regions[region].low + m->regions[region].whole_extent;
  uintptr_t shift = 0;
  bool is_read = false;
  for (size_t i = 0; i < m->count; i++) {
    if (m->region_of[i] != region) continue;
    is_read |= m->arguments[i].use & TRITUNE_READ;
    if (m->inputs->originals)
      shift = (uintptr_t)m->inputs->originals[i].data - (uintptr_t)m->inputs->buffers[i].data;
  }
  end += shift;
  uintptr_t edge = tt_trial_footprint(m, end);
  if (!is_read || !m->regions[region].extent || edge - end > NEAR_BYTES) return TT_NONE;
  return driver->is_pointer(edge) ? TT_NONE : edge - end;
}

/* Plain data does not steer a kernel's reads, so all such regions share one fold of zeros. */
tritune_status tt_fold_move_to_edges(tt_trial_memory *m, const char **labels,
                                     tritune_error *error) {
  const tt_driver *driver = m->problem->context->driver;
  tt_memory *shared = NULL;
  size_t longest = 0;
  *labels = NULL;
  for (size_t r = 0; r < m->region_count; r++)
    if (holds_plain_data(m, r)) longest = TT_MAX(longest, m->regions[r].whole_extent);
  for (size_t r = 0; driver->fold && r < m->region_count; r++) {
    const tt_trial_region *region = &m->regions[r];
    size_t slack = slack_of(m, r);
    if (slack == TT_NONE) continue;
    bool plain = holds_plain_data(m, r);
    size_t span =
        tt_trial_footprint(m, (plain ? longest : region->extent) + 2 * (size_t)NEAR_BYTES);
    tt_memory *fold = plain ? shared : NULL;
    if (!fold) {
      TT_TRY(
          tt_trial_add_fold(m, plain ? TT_MIN(span, EDGE_FOLD_BYTES) : span, span, &fold, error));
      TT_TRY(driver->fill(fold->data, 0, fold->size, m->stream, error));
    }
    char *low = fold->data + fold->span - slack - region->whole_extent;
    if (plain)
      shared = fold;
    else
      TT_TRY(tt_trial_copy(m, low, region->origin, region->extent, error));
    for (size_t i = 0; i < m->count; i++) {
      if (m->region_of[i] != r) continue;
      m->buffers[i].data = low + ((char *)m->inputs->buffers[i].data - region->low);
      *labels = tt_pool_format(&m->pool, "%s%s%s", *labels ? *labels : "", *labels ? " or " : "",
                               tt_trial_label(m, i).text);
    }
  }
  return TRITUNE_OK;
}
