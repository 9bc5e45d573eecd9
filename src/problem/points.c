#include "problem/points.h"

#include <stdlib.h>

#include "problem/key.h"

/* A config that its backend refuses gets a candidate too, which stands for nothing else. */
static tritune_status list(const tt_problem *p, tt_space *space, tt_point point, tt_candidate *c,
                           tt_failure *refusal, tritune_error *error) {
  const tritune_backend *backend = space->searched;
  tritune_call *listing = space->listings[backend - p->call->backends];
  uint32_t indices[TT_MAX_AXES];
  tt_text text = {0};
  tt_point_describe(space->config_space, point, &text);
  *c = (tt_candidate){.backend = backend, .is_point = true, .point = point};
  c->description = tt_pool_string(&space->pool, text.failed ? NULL : tt_text_get(&text));
  tt_text_free(&text);
  if (!c->description) return tt_no_memory(error);
  size_t before = listing->config_count;
  tt_point_unpack(space->config_space, point, indices);
  tt_error_set(error, "it gave no reason");
  tritune_status status = backend->list_point(backend->user, indices, listing, error);
  if (status == TRITUNE_COMPILE_FAILED || status == TRITUNE_DOES_NOT_FIT) {
    *refusal = tt_failure_to_build(status, tt_pool_format(&space->pool, "%s", error->message));
    before = listing->config_count;
    tritune_config stand_in = {sizeof stand_in, .grid = {1, 1, 1}, .identity = "refused"};
    status = tritune_call_add(listing, &stand_in, error);
  }
  if (!status && listing->config_count != before + 1)
    status = tt_invalid(error, "list_point must add exactly one config");
  if (status)
    return tt_within(status, error, "backend %s, on \"%s\"", backend->name, c->description);
  c->listed = listing->configs[before];
  if (!refusal->status) TT_TRY(tt_space_check_config(c->listed, backend, error));
  c->identity = tt_key_identify(p, c->listed);
  tt_hash_add_string(&c->identity, c->description);
  return TRITUNE_OK;
}

tritune_status tt_points_admit(const tt_problem *p, tt_space *space, tt_ledger *ledger,
                               tt_point point, size_t *index, tritune_error *error) {
  for (*index = space->listed_count; *index < space->count; ++*index)
    if (space->candidates[*index].point == point) return TRITUNE_OK;
  if (space->count == space->capacity)
    return tt_invalid(error, "there are more candidates than the limit of %d", TT_MAX_CONFIGS);
  tt_candidate *c = &space->candidates[*index];
  tt_failure refusal = {0};
  TT_TRY(list(p, space, point, c, &refusal, error));
  c->is_default = *index == space->listed_count;
  tritune_outcome names = {c->description, c->backend->name, c->listed->tag};
  if (!tt_ledger_add(ledger, c->identity, names, false)) return tt_no_memory(error);
  space->count++;
  if (refusal.status) tt_ledger_reject(ledger, *index, refusal);
  return TRITUNE_OK;
}

tritune_status tt_points_admit_described(const tt_problem *p, tt_space *space, tt_ledger *ledger,
                                         const char *description, size_t *index,
                                         tritune_error *error) {
  tt_point point;
  bool is_allowed = false;
  *index = tt_space_find_described(space, description);
  if (*index == TT_NONE && space->searched &&
      tt_point_read(space->config_space, description, &point))
    TT_TRY(tt_point_is_allowed(space->config_space, point, &is_allowed, error));
  return is_allowed ? tt_points_admit(p, space, ledger, point, index, error) : TRITUNE_OK;
}

bool tt_points_read(const tt_space *space, const tt_entry *entry, tt_point *point) {
  size_t cursor = 0, index = tt_space_find(space, entry->identity, &cursor);
  return space->searched && (index == TT_NONE || space->candidates[index].is_point) &&
         !strcmp(entry->outcome.backend, space->searched->name) &&
         tt_point_read(space->config_space, entry->outcome.description, point);
}

bool tt_points_is_unchanged(const tt_problem *p, tt_space *space, tt_point point,
                            tt_hash identity) {
  tt_candidate now;
  tritune_error *error = tt_error_new();
  bool is_listed = error && !list(p, space, point, &now, &(tt_failure){0}, error);
  free(error);
  return is_listed && tt_hash_equal(now.identity, identity);
}
