#include "problem/space.h"

tritune_status tt_space_check_config(const tritune_config *config, const tritune_backend *backend,
                                     tritune_error *error) {
  if (config->kernel || !backend || backend->compile || backend->launch) return TRITUNE_OK;
  return tt_invalid(error, "backend %s lists a config that it can neither compile nor launch",
                    backend->name);
}

static tritune_status add_candidates(tt_space *space, const tritune_call *from,
                                     const tritune_backend *backend, tritune_error *error) {
  size_t marked = 0;
  while (marked < from->config_count && !from->configs[marked]->is_default) marked++;
  if (!backend && marked == from->config_count) marked = 0;
  for (size_t i = 0; i < from->config_count; i++) {
    const tritune_config *config = from->configs[i];
    if (space->count == TT_MAX_CONFIGS)
      return tt_invalid(error, "there are more candidates than the limit of %d", TT_MAX_CONFIGS);
    TT_TRY(tt_space_check_config(config, backend, error));
    tt_candidate *all = tt_pool_grow(&space->pool, space->candidates, space->count, sizeof *all);
    if (!all) return tt_no_memory(error);
    space->candidates = all;
    all[space->count++] = (tt_candidate){
        .listed = config,
        .backend = backend,
        .description = *config->description ? config->description
                                            : tt_pool_format(&space->pool, "config %zu", i),
        .is_default = i == marked,
        .trusted = backend && backend->trusted};
  }
  return space->pool.failed ? tt_no_memory(error) : TRITUNE_OK;
}

static tritune_status make_room_for_points(tt_space *space, tritune_error *error) {
  space->capacity = TT_MIN(space->count + space->config_space->size, (uint64_t)TT_MAX_CONFIGS);
  tt_candidate *all = TT_NEW(&space->pool, tt_candidate, space->capacity);
  if (!all) return tt_no_memory(error);
  if (space->count) memcpy(all, space->candidates, space->count * sizeof *all);
  space->candidates = all;
  return TRITUNE_OK;
}

tritune_status tt_space_list(tt_space *space, const tritune_call *call, void *stream,
                             const tt_arguments *arguments, tt_progress *progress,
                             tritune_error *error) {
  space->listings = TT_NEW(&space->pool, tritune_call *, call->backend_count);
  if (!space->listings) return tt_no_memory(error);
  TT_TRY(add_candidates(space, call, NULL, error));
  for (size_t i = 0; i < call->backend_count; i++) {
    const tritune_backend *backend = &call->backends[i];
    tritune_call_spec spec = {.size = sizeof spec, .driver = call->spec.driver};
    TT_TRY(tritune_call_create(&spec, &space->listings[i], error));
    space->listing_count++;
    space->listings[i]->is_listing = true;
    if (backend->list_point) space->searched = backend;
    if (!backend->list) continue;
    tt_error_set(error, "it gave no reason");
    tritune_status status = backend->list(backend->user, stream, arguments->buffers,
                                          arguments->count, space->listings[i], error);
    if (status == TRITUNE_UNAVAILABLE && !backend->list_point)
      tt_progress_note(progress, "tuning without backend %s: %s", backend->name, error->message);
    else if (status)
      return tt_within(status, error, "backend %s", backend->name);
    else
      TT_TRY(add_candidates(space, space->listings[i], backend, error));
  }
  space->listed_count = space->capacity = space->count;
  space->config_space = call->config_space;
  if (space->searched) return make_room_for_points(space, error);
  if (!space->count && progress->note_count)
    return tt_fail(error, TRITUNE_UNAVAILABLE, "the call has no configs when %s",
                   progress->notes[0]);
  return space->count ? TRITUNE_OK : tt_invalid(error, "the call has no configs");
}

size_t tt_space_find(const tt_space *space, tt_hash identity, size_t *cursor) {
  for (size_t i = 0; i < space->count; i++, ++*cursor)
    if (tt_hash_equal(space->candidates[*cursor % space->count].identity, identity))
      return *cursor % space->count;
  return TT_NONE;
}

size_t tt_space_find_described(const tt_space *space, const char *description) {
  for (size_t i = 0; i < space->count; i++)
    if (!strcmp(space->candidates[i].description, description)) return i;
  return TT_NONE;
}

void tt_space_free(tt_space *space) {
  for (size_t i = 0; i < space->listing_count; i++) tritune_call_free(space->listings[i]);
  tt_pool_free(&space->pool);
}
