/* What the store knows about a problem. A problem can have several records, from other candidate
 * lists or from processes that raced. The one that is used depends only on the set of them. */
#include <stdlib.h>

#include "base/clock.h"
#include "tune/capture.h"

#define CHECKPOINT_SECONDS 0.25

typedef struct appraisal {
  json_object *record; /* NULL if it is not this problem's, or is in another format */
  tt_address address;
  tt_hash id;
  tt_recalled level;
  size_t settled; /* our candidates that it has a lasting verdict for */
  size_t untimed; /* those of them that passed and have no rank */
  size_t foreign; /* entries for other candidates */
  const tt_candidate *leader;
  bool any_passed;
  double created;
} appraisal;

static bool lasts(const tt_problem *p, const tt_finding *found) {
  if (found->outcome.verdict == TRITUNE_VERDICT_TIMED_OUT)
    return !found->passing && tt_limit(p->settings->candidate_timeout) <= found->limit + 1e-4;
  return !found->passing;
}

static bool is_fault(const tt_finding *found) {
  return found->outcome.verdict == TRITUNE_VERDICT_EXECUTION_FAILED && !found->passing;
}

static json_object *entries_of(json_object *record) {
  return tt_json_get(record, "candidates", json_type_array);
}

/* Every edit of a kernel leaves a record under the same key, so those are passed over unparsed. */
static bool may_concern(const tt_problem *p, const char *json) {
  static const char label[] = "\"identity\":\"";
  size_t cursor = 0;
  for (const char *at = json; (at = strstr(at, label));) {
    tt_hash identity;
    at += strlen(label);
    if (tt_hash_read(at, &identity) && tt_candidate_find(p, identity, &cursor)) return true;
  }
  return false;
}

/* The program that wrote a capture will look for the configs that did not compile, too. */
static bool is_rejected_in_capture(const tt_problem *p, tt_hash identity) {
  for (size_t i = 0; p->capture && i < p->capture->rejected_count; i++)
    if (tt_hash_equal(p->capture->rejected[i].identity, identity)) return true;
  return false;
}

/* Also marks the candidates that the record knows to have faulted. */
static appraisal appraise(tt_problem *p, tt_address address, tt_hash id, const char *json) {
  appraisal a = {may_concern(p, json) ? tt_json_parse(json) : NULL, address, id};
  if (strcmp(tt_json_string(a.record, "problem"), tt_hash_hex(address.problem).text) != 0 ||
      tt_json_count(a.record, "format", 2) != 1)
    return json_object_put(a.record), (appraisal){0};
  a.created = tt_json_number(a.record, "created", 0);
  json_object *entries = entries_of(a.record);
  bool seen[TT_MAX_CONFIGS] = {0};
  size_t mentioned = 0, cursor = 0, best_rank = TT_NO_RANK;
  for (size_t i = 0; i < tt_json_length(entries); i++) {
    tt_finding found;
    if (!tt_finding_read(json_object_array_get_idx(entries, i), NULL, &found)) continue;
    tt_candidate *c = tt_candidate_find(p, found.identity, &cursor);
    a.foreign += !c;
    mentioned += !c && is_rejected_in_capture(p, found.identity);
    if (!c || seen[c - p->candidates]) continue;
    seen[c - p->candidates] = true;
    tritune_verdict verdict = found.outcome.verdict;
    mentioned++;
    c->faulted_before |= is_fault(&found);
    a.settled += lasts(p, &found);
    a.any_passed |= verdict == TRITUNE_VERDICT_PASSED;
    a.untimed += verdict == TRITUNE_VERDICT_PASSED && found.rank == TT_NO_RANK;
    if (found.rank < best_rank) best_rank = found.rank, a.leader = c;
  }
  if (a.settled) a.level = TT_RECALLED_SOME;
  if (a.leader && !a.untimed &&
      mentioned == p->count + (p->capture ? p->capture->rejected_count : 0))
    a.level = a.settled == p->count ? TT_RECALLED_ALL : TT_RECALLED_USABLE;
  return a;
}

/* Among equals the earliest stands, so a later tuning never changes an answer that was given. */
static bool is_better(const appraisal *a, const appraisal *b) {
  if (a->level != b->level) return a->level > b->level;
  if (a->any_passed != b->any_passed) return a->any_passed;
  if (a->settled != b->settled) return a->settled > b->settled;
  if (a->untimed != b->untimed) return a->untimed < b->untimed;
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
    tt_candidate *c = tt_candidate_find(p, found.identity, &cursor);
    tritune_verdict verdict = found.outcome.verdict;
    if (!c && a->any_passed) tt_problem_add_absent(p, &found);
    whole = whole && (c || a->any_passed);
    if (!c) continue;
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
  tt_address address;
  appraisal best;
} search;

static void consider(void *user, tt_hash id, const char *json) {
  search *s = user;
  appraisal a = appraise(s->problem, s->address, id, json), beaten = a;
  if (a.level && is_better(&a, &s->best)) beaten = s->best, s->best = a;
  json_object_put(beaten.record);
}

/* Returns whether the search is to go on elsewhere. */
static bool search_at(void *user, tt_address address) {
  search *s = user;
  s->address = address;
  tt_store_visit(s->problem->settings, address, consider, s);
  return s->best.level < TT_RECALLED_USABLE;
}

static appraisal find_best(tt_problem *p) {
  search s = {p};
  if (search_at(&s, p->address)) tt_problem_visit_near_keys(p, search_at, &s);
  if (s.best.level) tt_store_mark_used(p->settings, s.best.address, s.best.id);
  return s.best;
}

tt_recalled tt_recall(tt_problem *p) {
  appraisal best = find_best(p);
  const tritune_settings *settings = p->settings;
  bool will_tune = !settings->require_stored && !settings->default_config &&
                   !settings->first_config && !p->capturing;
  if (best.level == TT_RECALLED_USABLE && !will_tune) best.level = TT_RECALLED_ALL;
  if (best.level == TT_RECALLED_ALL || (best.level && will_tune))
    apply(p, &best, best.level == TT_RECALLED_ALL);
  json_object_put(best.record);
  return best.level;
}

/* Removes a record that would be chosen over the agreed one, and has another winner. */
static void evict_rival(void *user, tt_hash id, const char *json) {
  search *s = user;
  appraisal a = appraise(s->problem, s->address, id, json);
  if (a.level == s->best.level && a.leader != s->best.leader && is_better(&a, &s->best))
    tt_store_remove(s->problem->settings, s->address, id);
  json_object_put(a.record);
}

bool tt_recall_shared(tt_problem *p, const char *json) {
  appraisal theirs = appraise(p, p->address, tt_hash_of(json, strlen(json)), json);
  bool usable = theirs.level >= TT_RECALLED_USABLE;
  if (usable) {
    apply(p, &theirs, true);
    appraisal ours = find_best(p);
    bool known = ours.level >= theirs.level && ours.leader == theirs.leader;
    if (!known && tt_store_add(p->settings, p->address, json))
      tt_store_visit(p->settings, p->address, evict_rival, &(search){p, p->address, theirs});
    json_object_put(ours.record);
  }
  json_object_put(theirs.record);
  return usable;
}

/* Removes what killed or failed tunings of these candidates left. */
static void evict_unfinished(void *user, tt_hash id, const char *json) {
  tt_problem *p = user;
  appraisal a = appraise(p, p->address, id, json);
  if (a.record && !a.foreign && !tt_hash_equal(id, p->superseded[1]) &&
      !tt_json_get(a.record, "winner", json_type_int))
    tt_store_remove(p->settings, p->address, id);
  json_object_put(a.record);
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
  for (size_t i = 0; p->capture && i < p->capture->rejected_count; i++)
    tt_problem_add_absent(p, &p->capture->rejected[i]);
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

void tt_remember_outcome(tt_problem *p) {
  bool worth_keeping = p->winner; /* with none, a fault must still be known to the next process */
  for (const tt_candidate *c = p->candidates; c < p->candidates + p->count; c++)
    worth_keeping |= is_fault(&c->found);
  if (!worth_keeping) return tt_forget_checkpoint(p);
  tt_remember(p);
  if (!p->partial && !tt_hash_equal(p->superseded[1], (tt_hash){0}))
    tt_store_visit(p->settings, p->address, evict_unfinished, p);
}

void tt_checkpoint(tt_problem *p) {
  if (tt_now() - TT_MAX(p->checkpointed, p->started) > CHECKPOINT_SECONDS) tt_remember(p);
}

void tt_forget_checkpoint(tt_problem *p) {
  remove_superseded(p, 1, (tt_hash){0});
}
