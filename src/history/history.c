#include "history/history.h"

#include <stdlib.h>

#include "history/former.h"
#include "problem/key.h"
#include "problem/points.h"

typedef struct found_record {
  tt_record record;
  tt_match match;
  tt_address address;
} found_record;

static bool is_fault(const tt_entry *entry) {
  return entry->outcome.verdict == TRITUNE_VERDICT_EXECUTION_FAILED && tt_is_final(entry);
}

/* Every edit of a kernel leaves a record under the same key, so those are passed over unparsed. */
static bool may_concern(const tt_space *space, const char *json) {
  static const char label[] = "\"identity\":\"";
  size_t cursor = 0;
  for (const char *at = json; (at = strstr(at, label));) {
    tt_hash identity;
    at += strlen(label);
    if (tt_hash_read(at, &identity) && tt_space_find(space, identity, &cursor) != TT_NONE)
      return true;
  }
  return false;
}

/* A search's key need not change with the kernel's code. One of its points shows whether that has.
 */
static bool has_same_code(tt_history *h, const tt_record *record) {
  tt_point point;
  for (const tt_entry *e = record->entries; e < record->entries + record->entry_count; e++)
    if (tt_points_read(h->space, e, &point))
      return tt_points_is_unchanged(h->problem, h->space, point, e->identity);
  return false;
}

/* The result is zeroed if the text is no record of this problem. A fault that a record knows of is
 * marked in the ledger, whether or not the record is used. */
static found_record read_record(tt_history *h, tt_address address, tt_hash id, const char *json) {
  found_record found = {.address = address};
  tt_record *record = &found.record;
  bool is_search = h->space->searched;
  if (!(is_search || may_concern(h->space, json)) || !tt_record_read(json, record)) return found;
  if (!tt_hash_equal(record->problem, address.problem) ||
      (is_search && !has_same_code(h, record))) {
    tt_record_free(record);
    return found;
  }
  found.match = tt_match_record(record, id, h->space, h->problem->settings);
  tt_match_evidence(&found.match, &record->evidence, &h->now);
  for (size_t i = 0, cursor = 0; i < record->entry_count; i++) {
    if (!is_fault(&record->entries[i])) continue;
    size_t index = tt_space_find(h->space, record->entries[i].identity, &cursor);
    if (index != TT_NONE) tt_ledger_mark_faulted_before(h->ledger, index);
  }
  return found;
}

static void take_evidence(tt_history *h, const tt_evidence *stored, bool as_answer) {
  tt_evidence *own = h->evidence;
  tt_evidence taken = *stored;
  taken.buffers = own->buffers;
  taken.count = own->count;
  taken.overwritable = own->overwritable;
  *own = taken;
  for (size_t i = 0; i < TT_MIN(own->count, stored->count); i++) {
    uint64_t bytes = own->buffers[i].bytes;
    own->buffers[i] = stored->buffers[i];
    if (!as_answer) own->buffers[i].bytes = bytes;
  }
  h->says_nothing_of_evidence = as_answer && !stored->buffers;
}

/* An outdated record stays for the processes that it suits. Only what the compiler said holds. */
static void restore_compile_failures(tt_history *h, const tt_record *record) {
  size_t cursor = 0;
  for (const tt_entry *e = record->entries; e < record->entries + record->entry_count; e++) {
    size_t index = tt_space_find(h->space, e->identity, &cursor);
    if (index != TT_NONE && tt_is_final(e) && e->outcome.verdict == TRITUNE_VERDICT_COMPILE_FAILED)
      tt_ledger_restore(h->ledger, index, e);
  }
}

/* Makes candidates of the record's points. Another process's answer takes the place of all that
 * this one has found. A search in which nothing passed starts again, like a list. */
static void restore_search(tt_history *h, const tt_record *record, bool as_answer,
                           bool any_passed) {
  tritune_error *error = tt_error_new();
  tt_point point;
  for (size_t i = 0; as_answer && i < h->ledger->count; i++) tt_ledger_reopen(h->ledger, i, NULL);
  for (size_t i = 0, index; error && i < record->entry_count; i++)
    if (tt_points_read(h->space, &record->entries[i], &point) &&
        !tt_points_admit(h->problem, h->space, h->ledger, point, &index, error) &&
        is_fault(&record->entries[i]))
      tt_ledger_mark_faulted_before(h->ledger, index);
  free(error);
  if (!any_passed) return;
  *h->trail = record->trail;
  h->trail->steps =
      tt_pool_copy(&h->ledger->pool, record->trail.steps, record->trail.count * sizeof(tt_step));
  if (!h->trail->steps) h->trail->count = 0;
}

/* As the answer, a record is taken whole. Otherwise only its verdicts that still hold are. */
static void restore(tt_history *h, const found_record *found, bool as_answer) {
  const tt_record *record = &found->record;
  bool any_passed = found->match.any_passed, all_settled = found->match.settled == h->space->count;
  if (h->space->searched) {
    restore_search(h, record, as_answer, any_passed);
    all_settled = !any_passed;
  }
  size_t cursor = 0;
  for (const tt_entry *e = record->entries; e < record->entries + record->entry_count; e++) {
    size_t index = tt_space_find(h->space, e->identity, &cursor);
    /* Where nothing passed, the fault may have been in that day's inputs. */
    bool in_doubt =
        !any_passed && (all_settled || e->outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT);
    bool holds = as_answer || (tt_verdict_lasts(e, h->problem->settings) && !in_doubt);
    if (index == TT_NONE ? any_passed && !h->space->searched : holds)
      tt_ledger_restore(h->ledger, index, e);
  }
  h->base = any_passed || !found->match.foreign ? found->match.id : (tt_hash){0};
  if (any_passed) take_evidence(h, &record->evidence, as_answer);
  if (!as_answer) return;
  h->created = record->created;
  h->partial = !all_settled && record->partial;
  h->time_budget = record->time_budget;
}

typedef struct search {
  tt_history *history;
  tt_address address;
  found_record best;
  bool will_tune;
  json_object *former;  /* the names, while it looks under those */
  tt_hash disturbed[2]; /* two finished records of these sizes whose tunings were disturbed */
} search;

static found_record read_former_record(const search *s, tt_hash id, const char *json) {
  const tt_history *h = s->history;
  found_record found = {.address = s->address};
  if (tt_record_read(json, &found.record) &&
      tt_hash_equal(found.record.problem, s->address.problem))
    found.match = tt_former_match(s->former, &found.record, id, h->problem, h->space);
  if (found.match.coverage && h->ledger->entries[found.match.leader].faulted_before)
    found.match = (tt_match){0};
  return found;
}

static void consider(void *user, tt_hash id, const char *json) {
  search *s = user;
  found_record found =
      s->former ? read_former_record(s, id, json) : read_record(s->history, s->address, id, json);
  if (found.record.evidence.disturbed && !found.match.is_outdated &&
      found.match.coverage >= TT_COVERS_USABLY && !tt_hash_equal(id, s->disturbed[0])) {
    s->disturbed[1] = s->disturbed[0];
    s->disturbed[0] = id;
  }
  bool better = tt_match_is_better(&found.match, &s->best.match, s->will_tune);
  tt_record_free(better ? &s->best.record : &found.record);
  if (better) s->best = found;
}

/* Returns whether the search is to go on elsewhere. */
static bool search_at(void *user, tt_address address) {
  search *s = user;
  s->address = address;
  tt_store_visit(s->history->problem->settings, address, consider, s);
  return s->best.match.coverage < TT_COVERS_USABLY;
}

/* A former result was found with other code, so a tuning does not take it. Nor do processes that
 * capture problems to share them out, which would agree on it beforehand. */
static void search_under_former_names(search *s) {
  const tt_problem *p = s->history->problem;
  if (!p->call->former || s->will_tune || (*p->settings->capture && p->settings->exchange.put))
    return;
  if ((s->former = tt_json_parse(p->call->former))) tt_former_visit(s->former, p, search_at, s);
  json_object_put(s->former);
}

static found_record find_best(tt_history *h, bool will_tune) {
  const tt_problem *p = h->problem;
  search s = {.history = h, .will_tune = will_tune};
  if (search_at(&s, p->address)) tt_key_visit_near(p, h->space, search_at, &s);
  if (s.best.match.coverage < TT_COVERS_USABLY) search_under_former_names(&s);
  /* A disturbed tuning gets one more chance, and no more: the device may always be shared. A
   * launch that waited for that tuning would meet the same disturbance. */
  s.best.match.is_outdated |= s.best.record.evidence.disturbed &&
                              s.best.record.created < h->asked &&
                              tt_hash_equal(s.disturbed[1], (tt_hash){0});
  if (s.best.match.coverage) tt_store_mark_used(p->settings, s.best.address, s.best.match.id);
  return s.best;
}

bool tt_history_look_up(tt_history *h, bool will_tune) {
  found_record best = find_best(h, will_tune);
  bool starts_anew = will_tune && best.match.is_outdated;
  bool answers =
      !starts_anew && best.match.coverage >= (will_tune ? TT_COVERS_ALL : TT_COVERS_USABLY);
  if (starts_anew)
    restore_compile_failures(h, &best.record);
  else if (answers || (best.match.coverage && will_tune))
    restore(h, &best, answers);
  tt_record_free(&best.record);
  return answers;
}

/* Removes a record that would be chosen over the agreed one, and has another winner. */
static void evict_rival(void *user, tt_hash id, const char *json) {
  search *s = user;
  found_record found = read_record(s->history, s->address, id, json);
  const tt_match *rival = &found.match, *agreed = &s->best.match;
  if (rival->coverage == agreed->coverage && rival->leader != agreed->leader &&
      !rival->is_outdated && tt_match_is_better(rival, agreed, true))
    tt_store_remove(s->history->problem->settings, s->address, id);
  tt_record_free(&found.record);
}

bool tt_history_take_shared(tt_history *h, const char *json) {
  const tt_problem *p = h->problem;
  found_record theirs = read_record(h, p->address, tt_hash_of(json, strlen(json)), json);
  bool usable = theirs.match.coverage >= TT_COVERS_USABLY;
  if (usable) {
    restore(h, &theirs, true);
    found_record ours = find_best(h, true);
    bool known =
        ours.match.coverage >= theirs.match.coverage && ours.match.leader == theirs.match.leader;
    if (!known && tt_store_add(p->settings, p->address, json))
      tt_store_visit(p->settings, p->address, evict_rival, &(search){h, p->address, theirs});
    tt_record_free(&ours.record);
  }
  tt_record_free(&theirs.record);
  return usable;
}

static void remove_record(const tt_problem *p, tt_hash *id, tt_hash unless) {
  if (!tt_hash_equal(*id, (tt_hash){0}) && !tt_hash_equal(*id, unless))
    tt_store_remove(p->settings, p->address, *id);
  *id = (tt_hash){0};
}

void tt_history_write(tt_history *h, const tt_record *record) {
  const tt_problem *p = h->problem;
  tt_pool pool = {0};
  const char *json =
      !p->settings->cache || h->ledger->pool.failed ? NULL : tt_record_write(record, &pool);
  if (json && tt_store_add(p->settings, p->address, json)) {
    tt_hash id = tt_hash_of(json, strlen(json));
    /* Until there is a winner, the base serves its own list of configs. */
    if (record->winner != TT_NONE) remove_record(p, &h->base, id);
    remove_record(p, &h->latest, id);
    h->latest = id;
  }
  tt_pool_free(&pool);
}

/* Removes what killed or failed tunings of these candidates left. */
static void evict_unfinished(void *user, tt_hash id, const char *json) {
  tt_history *h = user;
  found_record found = read_record(h, h->problem->address, id, json);
  if (found.record.parsed && !found.match.foreign && found.record.winner == TT_NONE)
    remove_record(h->problem, &id, h->latest);
  tt_record_free(&found.record);
}

void tt_history_conclude(tt_history *h, const tt_record *record) {
  /* With no winner, a fault must still be known to the next process. */
  bool worth_keeping = record->winner != TT_NONE;
  for (size_t i = 0; i < h->ledger->count; i++) worth_keeping |= is_fault(&h->ledger->entries[i]);
  if (!worth_keeping) return tt_history_remove_checkpoint(h);
  tt_history_write(h, record);
  if (!record->partial && !tt_hash_equal(h->latest, (tt_hash){0}))
    tt_store_visit(h->problem->settings, h->problem->address, evict_unfinished, h);
}

void tt_history_remove_checkpoint(tt_history *h) {
  remove_record(h->problem, &h->latest, (tt_hash){0});
}
