#include "history/match.h"

bool tt_verdict_lasts(const tt_entry *entry, const tritune_settings *settings) {
  bool has_more_time = entry->outcome.verdict == TRITUNE_VERDICT_TIMED_OUT &&
                       tt_limit(settings->candidate_timeout) > entry->limit + 1e-4;
  bool has_more_effort =
      entry->outcome.verdict == TRITUNE_VERDICT_COMPILE_CUT && settings->effort == TT_EXHAUSTIVE;
  return tt_is_final(entry) && !has_more_time && !has_more_effort;
}

static bool is_omitted(const tt_space *space, tt_hash identity) {
  for (size_t i = 0; i < space->omitted_count; i++)
    if (tt_hash_equal(space->omitted[i].identity, identity)) return true;
  return false;
}

/* A budget that is no larger would not get further. */
static bool had_the_time(const tt_record *record, const tritune_settings *settings) {
  return record->time_budget > 0 && settings->time_budget > 0 &&
         settings->time_budget < record->time_budget + 1e-4;
}

/* A search's record answers any request for no more effort than it had. */
static tt_match match_search(tt_match m, const tt_record *record, const tt_space *space,
                             const tritune_settings *settings) {
  size_t listed = 0, cursor = 0, best_rank = TT_NONE;
  if (!record->trail.exists) return m;
  for (const tt_entry *e = record->entries; e < record->entries + record->entry_count; e++) {
    listed += tt_space_find(space, e->identity, &cursor) < space->listed_count;
    m.any_passed |= tt_has_passed(e);
    if (e->rank < best_rank) m.leader = e->identity.low >> 1;
    best_rank = TT_MIN(best_rank, e->rank);
  }
  m.settled = record->trail.count;
  if (m.any_passed || m.settled) m.coverage = TT_COVERS_SOME;
  if (m.leader == TT_NONE || record->winner == TT_NONE || listed < space->listed_count) return m;
  bool had_the_effort = record->trail.is_finished && record->trail.effort >= settings->effort;
  m.coverage = had_the_effort || had_the_time(record, settings) ? TT_COVERS_ALL : TT_COVERS_USABLY;
  return m;
}

tt_match tt_match_record(const tt_record *record, tt_hash id, const tt_space *space,
                         const tritune_settings *settings) {
  tt_match m = {.leader = TT_NONE, .size_ratio = 1, .created = record->created, .id = id};
  if (space->searched) return match_search(m, record, space, settings);
  bool seen[TT_MAX_CONFIGS] = {0};
  size_t mentioned = 0, untried = 0, cursor = 0, best_rank = TT_NONE;
  for (const tt_entry *e = record->entries; e < record->entries + record->entry_count; e++) {
    size_t index = tt_space_find(space, e->identity, &cursor);
    m.foreign += index == TT_NONE;
    mentioned += index == TT_NONE ? is_omitted(space, e->identity) : !seen[index];
    if (index == TT_NONE || seen[index]) continue;
    seen[index] = true;
    m.settled += tt_verdict_lasts(e, settings);
    m.any_passed |= tt_has_passed(e);
    untried += e->state == TT_UNTRIED;
    m.untimed += e->state == TT_PASSED;
    if (e->rank < best_rank) m.leader = index;
    best_rank = TT_MIN(best_rank, e->rank);
  }
  if (m.settled) m.coverage = TT_COVERS_SOME;
  if (m.leader == TT_NONE || m.untimed || mentioned != space->count + space->omitted_count)
    return m;
  if (m.settled + (had_the_time(record, settings) ? untried : 0) == space->count)
    m.coverage = TT_COVERS_ALL;
  else if (record->winner != TT_NONE || !untried)
    m.coverage = TT_COVERS_USABLY;
  return m;
}

static const char *overwritable(const tt_evidence *evidence) {
  return evidence->overwritable ? evidence->overwritable : "";
}

void tt_match_evidence(tt_match *m, const tt_evidence *evidence, const tt_circumstances *now) {
  enum { SMALL_BYTES = 4096, MOST_RATIO = 4 }; /* all small buffers count as equal */
  m->weaknesses = evidence->disturbed + evidence->made_up_inputs + (evidence->room_needed > 0);
  for (size_t i = 0; i < TT_MIN(evidence->count, now->given->count); i++) {
    double then = (double)TT_MAX(evidence->buffers[i].bytes, SMALL_BYTES);
    double bytes = (double)TT_MAX(now->given->buffers[i].bytes, SMALL_BYTES);
    m->size_ratio = TT_MAX(m->size_ratio, TT_MAX(then / bytes, bytes / then));
    m->weaknesses += evidence->buffers[i].constant;
  }
  m->is_outdated =
      m->size_ratio > MOST_RATIO || (evidence->made_up_inputs && !now->made_up_inputs) ||
      (evidence->buffers && strcmp(overwritable(evidence), overwritable(now->given)) != 0);
  if (!m->is_outdated && evidence->room_needed)
    m->is_outdated = now->device_room(now->user) >= evidence->room_needed;
  for (size_t i = 0; !m->is_outdated && i < TT_MIN(evidence->count, now->given->count); i++)
    m->is_outdated = evidence->buffers[i].constant && now->varies(now->user, i);
}

/* Among equals the earliest stands, so a later tuning never changes an answer that was given. */
bool tt_match_is_better(const tt_match *a, const tt_match *b, bool will_tune) {
  bool both_answer = a->coverage >= TT_COVERS_USABLY && b->coverage >= TT_COVERS_USABLY;
  if (!a->coverage || !b->coverage) return a->coverage;
  if (a->is_outdated != b->is_outdated && (will_tune || both_answer)) return b->is_outdated;
  if (a->is_outdated && both_answer && a->size_ratio != b->size_ratio)
    return a->size_ratio < b->size_ratio;
  if (a->coverage != b->coverage) return a->coverage > b->coverage;
  if (a->any_passed != b->any_passed) return a->any_passed;
  if (a->settled != b->settled) return a->settled > b->settled;
  if (a->untimed != b->untimed) return a->untimed < b->untimed;
  if (a->weaknesses != b->weaknesses) return a->weaknesses < b->weaknesses;
  if (a->created != b->created) return a->created < b->created;
  return a->id.high < b->id.high;
}
