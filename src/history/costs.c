#include "history/costs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/store.h"

static tt_hash key_of(const tt_problem *p, const tt_candidate *c) {
  tt_hash key = c->listed->kernel ? c->listed->kernel->source_hash : c->identity;
  if (!c->listed->kernel) {
    tt_hash_add_string(&key, p->name);
    tt_hash_add_string(&key, c->backend->name);
  }
  tt_hash_add_string(&key, p->context->arch);
  tt_hash_add_string(&key, p->key[TT_KEY_COMPILER]);
  return key;
}

tt_cost tt_cost_recall(const tt_problem *p, const tt_candidate *c) {
  tt_bytes stored;
  if (!tt_store_recall(p->settings, "costs", key_of(p, c), &stored)) return (tt_cost){0};
  char *rest;
  tt_cost cost = {.seconds = (double)strtoull(stored.data, &rest, 10) / 1e6};
  cost.was_cut = !strcmp(rest, " us, cut");
  free(stored.data);
  return cost;
}

void tt_cost_remember(const tt_problem *p, const tt_candidate *c, tt_cost cost) {
  char text[40];
  snprintf(text, sizeof text, "%" PRIu64 " us%s", (uint64_t)(cost.seconds * 1e6),
           cost.was_cut ? ", cut" : "");
  tt_store_keep(p->settings, "costs", key_of(p, c), text, strlen(text));
}
