/* What the store knows about a problem. A problem can have several records, from other candidate
 * lists or from processes that raced. The one that is used depends only on the set of them. */
#include <stdlib.h>

#include "base/clock.h"
#include "tune/problem.h"

#define CHECKPOINT_SECONDS 0.25

typedef struct appraisal {
  json_object *record;
  tt_hash id;
  tt_recalled level;
  size_t settled; /* our candidates that it has a lasting verdict for */
  bool any_passed;
  double created;
} appraisal;

/* Entries are mostly in our order, so the search starts where the last one ended. */
static tt_candidate *match(const tt_problem *p, tt_hash identity, size_t *cursor) {
  for (size_t i = 0; i < p->count; i++, ++*cursor)
    if (tt_hash_equal(p->candidates[*cursor % p->count].found.identity, identity))
      return &p->candidates[*cursor % p->count];
  return NULL;
}

static bool lasts(const tt_problem *p, const tt_finding *found) {
  if (found->outcome.verdict == TRITUNE_VERDICT_TIMED_OUT)
    return !found->passing && tt_limit(p->settings->candidate_timeout) <= found->limit + 1e-4;
  return !found->passing;
}

static json_object *entries_of(json_object *record) {
  return tt_json_get(record, "candidates", json_type_array);
}

static appraisal appraise(const tt_problem *p, tt_hash id, const char *json) {
  appraisal a = {json_tokener_parse(json), id};
  if (strcmp(tt_json_string(a.record, "problem"), tt_hash_hex(p->address.problem).text) != 0 ||
      tt_json_count(a.record, "format", 2) != 1)
    return a;
  a.created = tt_json_number(a.record, "created", 0);
  json_object *entries = entries_of(a.record);
  bool seen[TT_MAX_CONFIGS] = {0}, any_ranked = false;
  size_t mentioned = 0, untimed = 0, cursor = 0;
  for (size_t i = 0; i < tt_json_length(entries); i++) {
    tt_finding found;
    if (!tt_finding_read(json_object_array_get_idx(entries, i), NULL, &found)) continue;
    const tt_candidate *c = match(p, found.identity, &cursor);
    if (!c || seen[c - p->candidates]) continue;
    seen[c - p->candidates] = true;
    bool passed = found.outcome.verdict == TRITUNE_VERDICT_PASSED;
    mentioned++;
    a.settled += lasts(p, &found);
    a.any_passed |= passed;
    any_ranked |= found.rank != TT_NO_RANK;
    untimed += passed && found.rank == TT_NO_RANK;
  }
  if (a.settled) a.level = TT_RECALLED_SOME;
  if (any_ranked && mentioned == p->count && !untimed)
    a.level = a.settled == p->count ? TT_RECALLED_ALL : TT_RECALLED_USABLE;
  return a;
}

/* Among equals the earliest stands, so a later tuning never changes an answer that was given. */
static bool is_better(const appraisal *a, const appraisal *b) {
  if (a->level != b->level) return a->level > b->level;
  if (a->any_passed != b->any_passed) return a->any_passed;
  if (a->settled != b->settled) return a->settled > b->settled;
  if (a->created != b->created) return a->created < b->created;
  return a->id.high < b->id.high;
}

static void take(tt_candidate *c, const tt_finding *found) {
  tt_finding own = c->found;
  c->found = *found;
  c->found.trusted = own.trusted;
  c->found.outcome.description = own.outcome.description;
  c->found.outcome.backend = own.outcome.backend;
  c->found.outcome.tag = own.outcome.tag;
  c->failure = TRITUNE_NO_CANDIDATE;
}

/* With `as_it_is`, failures that may pass are taken too. */
static void apply(tt_problem *p, const appraisal *a, bool as_it_is) {
  json_object *entries = entries_of(a->record);
  /* Where nothing passed, the fault may have been in that day's inputs. */
  bool hopeless = !a->any_passed && a->settled == p->count, whole = true;
  size_t cursor = 0;
  for (size_t i = 0; i < tt_json_length(entries); i++) {
    tt_finding found;
    if (!tt_finding_read(json_object_array_get_idx(entries, i), &p->pool, &found)) continue;
    tt_candidate *c = match(p, found.identity, &cursor);
    tritune_verdict verdict = found.outcome.verdict;
    if (!c && a->any_passed) tt_problem_add_absent(p, &found);
    whole = whole && (c || a->any_passed);
    if (!c) continue;
    c->faulted_before |= verdict == TRITUNE_VERDICT_EXECUTION_FAILED && !found.passing;
    bool unfounded = verdict == TRITUNE_VERDICT_WRONG_RESULT && !a->any_passed;
    if (as_it_is || (lasts(p, &found) && !hopeless && !unfounded)) take(c, &found);
  }
  p->superseded[0] = whole ? a->id : (tt_hash){0};
  if (!as_it_is) return;
  p->created = a->created;
  p->partial = a->settled < p->count && tt_json_flag(a->record, "partial");
}

typedef struct search {
  tt_problem *problem;
  appraisal best;
} search;

static void consider(void *user, tt_hash id, const char *json) {
  search *s = user;
  appraisal a = appraise(s->problem, id, json), beaten = a;
  if (a.level && is_better(&a, &s->best)) beaten = s->best, s->best = a;
  json_object_put(beaten.record);
}

tt_recalled tt_recall(tt_problem *p) {
  search s = {p};
  tt_store_visit(p->settings, p->address, consider, &s);
  const tritune_settings *settings = p->settings;
  bool will_tune = !settings->require_stored && !settings->default_config &&
                   !settings->first_config && !p->capturing;
  if (s.best.level == TT_RECALLED_USABLE && !will_tune) s.best.level = TT_RECALLED_ALL;
  if (s.best.level == TT_RECALLED_ALL || (s.best.level && will_tune))
    apply(p, &s.best, s.best.level == TT_RECALLED_ALL);
  json_object_put(s.best.record);
  return s.best.level;
}

typedef struct eviction {
  tt_problem *problem;
  tt_hash kept;
} eviction;

static void evict_rival(void *user, tt_hash id, const char *json) {
  eviction *e = user;
  appraisal a = appraise(e->problem, id, json);
  if (a.level >= TT_RECALLED_USABLE && !tt_hash_equal(id, e->kept))
    tt_store_remove(e->problem->settings, e->problem->address, id);
  json_object_put(a.record);
}

bool tt_recall_shared(tt_problem *p, const char *json) {
  appraisal a = appraise(p, tt_hash_of(json, strlen(json)), json);
  bool usable = a.level >= TT_RECALLED_USABLE;
  if (usable) apply(p, &a, true);
  if (usable && tt_store_add(p->settings, p->address, json))
    tt_store_visit(p->settings, p->address, evict_rival, &(eviction){p, a.id});
  json_object_put(a.record);
  return usable;
}

static void remove_superseded(tt_problem *p, size_t which, tt_hash unless) {
  tt_hash id = p->superseded[which];
  if (!tt_hash_equal(id, (tt_hash){0}) && !tt_hash_equal(id, unless))
    tt_store_remove(p->settings, p->address, id);
  p->superseded[which] = (tt_hash){0};
}

void tt_remember(tt_problem *p) {
  if (!p->settings->cache) return;
  tt_pool pool = {0};
  const char *json = p->pool.failed ? NULL : tt_record_write(p, true, &pool);
  if (json && tt_store_add(p->settings, p->address, json)) {
    tt_hash id = tt_hash_of(json, strlen(json));
    if (p->winner) remove_superseded(p, 0, id); /* the base serves its own list until then */
    remove_superseded(p, 1, id);
    p->superseded[1] = id;
  }
  tt_pool_free(&pool);
  p->checkpointed = tt_now();
}

void tt_checkpoint(tt_problem *p) {
  if (tt_now() - TT_MAX(p->checkpointed, p->started) > CHECKPOINT_SECONDS) tt_remember(p);
}

void tt_forget_checkpoint(tt_problem *p) {
  remove_superseded(p, 1, (tt_hash){0});
}

typedef struct neighbour {
  const tt_problem *problem;
  json_object *record;
  size_t distance;
} neighbour;

static const char *key_part(json_object *record, size_t part) {
  return tt_json_string(tt_json_get(record, "key", json_type_object), tt_key_part_names[part]);
}

static void measure_distance(void *user, tt_hash id, const char *json) {
  (void)id;
  neighbour *nearest = user;
  json_object *record = json_tokener_parse(json), *beaten = record;
  size_t distance = 0; /* parts that differ, then how early in them */
  for (size_t part = 0; part < TT_KEY_PARTS; part++) {
    const char *ours = nearest->problem->key[part], *theirs = key_part(record, part);
    size_t same = 0;
    while (ours[same] && ours[same] == theirs[same]) same++;
    if (ours[same] != theirs[same]) distance += ((size_t)1 << 32) - same;
  }
  if (record && distance < nearest->distance) {
    beaten = nearest->record;
    *nearest = (neighbour){nearest->problem, record, distance};
  }
  json_object_put(beaten);
}

static void name_missing(const tt_problem *p, json_object *record, tt_text *text) {
  json_object *entries = entries_of(record);
  bool seen[TT_MAX_CONFIGS] = {0};
  size_t cursor = 0, missing = 0;
  for (size_t i = 0; i < tt_json_length(entries); i++) {
    tt_finding found;
    if (!tt_finding_read(json_object_array_get_idx(entries, i), NULL, &found)) continue;
    const tt_candidate *c = match(p, found.identity, &cursor);
    if (c) seen[c - p->candidates] = true;
  }
  for (size_t i = 0; i < p->count; i++)
    if (!seen[i] && missing++ < 3)
      tt_text_add(text, "%s\"%s\"",
                  missing > 1 ? ", "
                              : "the key matches a record, but it has no verdict for the code of ",
                  p->candidates[i].found.outcome.description);
  if (missing > 3) tt_text_add(text, " and %zu more", missing - 3);
  if (!missing)
    tt_text_add(text, "the key matches a record, but its tuning did not finish with a winner among "
                      "these configs");
}

void tt_explain_miss(tt_problem *p, tt_text *text) {
  tt_path directory;
  tritune_error error;
  if (!p->settings->cache) return tt_text_add(text, "the cache setting is off");
  if (tt_store_directory(p->settings, &directory, &error))
    return tt_text_add(text, "%s", error.message);
  neighbour nearest = {p, NULL, SIZE_MAX};
  tt_store_visit(p->settings, p->address, measure_distance, &nearest);
  if (!nearest.record)
    tt_store_visit_neighbours(p->settings, p->address, measure_distance, &nearest);
  if (!nearest.record) return tt_text_add(text, "%s has no record of that name", directory.text);
  if (!nearest.distance) name_missing(p, nearest.record, text);
  for (size_t part = 0, told = 0; part < TT_KEY_PARTS; part++)
    if (strcmp(p->key[part], key_part(nearest.record, part)) != 0)
      tt_text_add(text, "%s %s: \"%s\" there, \"%s\" here",
                  told++ ? "; and in" : "the nearest record differs in", tt_key_part_names[part],
                  key_part(nearest.record, part), p->key[part]);
  json_object_put(nearest.record);
}
