/* Talking to the other processes through the caller's key-value store. */
#include <stdio.h>

#include "tune/problem.h"

typedef struct exchange_key {
  char text[96];
} exchange_key;

static exchange_key key_for(const tt_problem *p, const char *topic) {
  exchange_key key;
  snprintf(key.text, sizeof key.text, "tritune/1/%s/%s", tt_hash_hex(p->identity).text, topic);
  return key;
}

static void give_up(tt_problem *p, const tritune_error *error) {
  tt_problem_note(p, "the exchange failed, so this process may not agree with the others: %s",
                  error->message);
  p->settings->exchange.put = NULL;
  p->settings->exchange.get = NULL;
}

void tt_exchange_put(tt_problem *p, const char *topic, const char *value) {
  const tritune_exchange *exchange = &p->settings->exchange;
  tritune_error error = {"it gave no reason"};
  if (exchange->put && exchange->put(exchange->user, key_for(p, topic).text, value, &error))
    give_up(p, &error);
}

char *tt_exchange_get(tt_problem *p, const char *topic, double seconds) {
  const tritune_exchange *exchange = &p->settings->exchange;
  if (!exchange->get) return NULL;
  tritune_error error = {"it gave no reason"};
  char *value = NULL;
  tritune_status status =
      exchange->get(exchange->user, key_for(p, topic).text, seconds, &value, &error);
  if (status && status != TRITUNE_NOT_FOUND) give_up(p, &error);
  return status ? NULL : value;
}
