#include "history/former.h"

#include "problem/key.h"

/* NULL if the list has no such text. */
static const char *text_at(json_object *names, const char *list, size_t index) {
  json_object *texts = tt_json_get(names, list, json_type_array);
  json_object *text =
      index < tt_json_length(texts) ? json_object_array_get_idx(texts, index) : NULL;
  return json_object_is_type(text, json_type_string) ? json_object_get_string(text) : NULL;
}

void tt_former_visit(json_object *names, const tt_problem *p,
                     bool (*visit)(void *user, tt_address address), void *user) {
  const char *buffers[p->arguments.count + 1];
  for (size_t i = 0; i < p->arguments.count; i++) buffers[i] = text_at(names, "buffers", i);
  json_object *scalars = tt_json_get(names, "scalars", json_type_string);
  tt_key_visit_restated(p, buffers, json_object_get_string(scalars), visit, user);
}

static bool rename_entry(tt_record *record, const char *former, tt_hash identity) {
  tt_hash wanted = {0};
  tt_hash_add_string(&wanted, former);
  /* A config that is listed twice has two entries. */
  for (size_t twins = 0; twins < record->entry_count; twins++) {
    for (size_t i = 0; i < record->entry_count; i++) {
      tt_entry *entry = (tt_entry *)&record->entries[i];
      if (tt_hash_equal(entry->identity, wanted)) return entry->identity = identity, true;
    }
    tt_hash_add_string(&wanted, "again");
  }
  return false;
}

/* The record must know all of the call's own configs. A backend may propose others now. */
tt_match tt_former_match(json_object *names, tt_record *record, tt_hash id, const tt_problem *p,
                         const tt_space *space) {
  for (const tt_candidate *c = space->candidates; c < space->candidates + space->count; c++) {
    const char *former = c->backend ? NULL : text_at(names, "identities", c->listed->tag);
    if (former && !rename_entry(record, former, c->identity)) return (tt_match){0};
  }
  tt_match m = tt_match_record(record, id, space, p->settings);
  if (m.leader == TT_NONE || m.untimed || record->winner == TT_NONE) return (tt_match){0};
  m.coverage = TT_COVERS_USABLY;
  return m;
}
