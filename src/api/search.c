/* The search, for programs that compile and measure by themselves. */
#include <math.h>
#include <stdlib.h>

#include "search/search.h"

struct tritune_search {
  const tt_config_space *space;
  tt_search *search;
  tritune_error error; /* the caller's condition gets one even if the caller gave none */
  tt_pool pool;
};

static tritune_status pass_on(tritune_status status, const tritune_search *s,
                              tritune_error *error) {
  return status ? tt_fail(error, status, "%s", s->error.message) : TRITUNE_OK;
}

static tritune_status set_up(tritune_search *s, const tritune_space *space,
                             const tritune_settings *settings, uint64_t seed) {
  tritune_settings *copy;
  TT_TRY(tt_settings_copy(settings, &copy, &s->error));
  tt_setting_effort effort = copy->effort;
  tritune_settings_free(copy);
  TT_TRY(tt_config_space_read(space, &s->pool, &s->space, &s->error));
  return tt_search_create(s->space, effort, seed, &s->search, &s->error);
}

tritune_status tritune_search_create(const tritune_space *space, const tritune_settings *settings,
                                     uint64_t seed, tritune_search **search, tritune_error *error) {
  if (!search) return tt_invalid(error, "there is nowhere to put the search");
  tritune_search *s = calloc(1, sizeof *s);
  if (!s) return tt_no_memory(error);
  tritune_status status = pass_on(set_up(s, space, settings, seed), s, error);
  if (status)
    tritune_search_free(s);
  else
    *search = s;
  return status;
}

tritune_status tritune_search_ask(tritune_search *s, uint32_t *point, tritune_error *error) {
  tt_point number;
  bool found;
  if (!s || !point) return tt_invalid(error, "the search or the point is NULL");
  TT_TRY(pass_on(tt_search_ask(s->search, &number, &found, &s->error), s, error));
  if (!found) return tt_fail(error, TRITUNE_NOT_FOUND, "the search wants no more points");
  tt_point_unpack(s->space, number, point);
  return TRITUNE_OK;
}

tritune_status tritune_search_tell(tritune_search *s, const uint32_t *point, double time_us,
                                   double compile_seconds, tritune_error *error) {
  tt_point number;
  if (!s || !point) return tt_invalid(error, "the search or the point is NULL");
  if (!(time_us > 0)) return tt_invalid(error, "a time must be above 0, and %g is not", time_us);
  if (!(compile_seconds >= 0) || isinf(compile_seconds))
    return tt_invalid(error, "a compile cannot take %g seconds", compile_seconds);
  TT_TRY(tt_point_pack(s->space, point, &number, error));
  return tt_search_tell(s->search, number, time_us, compile_seconds, error);
}

double tritune_search_compile_limit(const tritune_search *s) {
  return s ? tt_search_compile_limit(s->search) : INFINITY;
}

void tritune_search_free(tritune_search *s) {
  if (!s) return;
  tt_search_free(s->search);
  tt_pool_free(&s->pool);
  free(s);
}
