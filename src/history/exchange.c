#include "history/exchange.h"

#include <stdio.h>

typedef struct exchange_key {
  char text[96];
} exchange_key;

static exchange_key key_for(const tt_exchange *e, const char *topic) {
  exchange_key key;
  snprintf(key.text, sizeof key.text, "tritune/1/%s/%s", tt_hash_hex(e->identity).text, topic);
  return key;
}

static void give_up(tt_exchange *e, const tritune_error *error) {
  tt_progress_note(e->progress,
                   "the exchange failed, so this process may not agree with the others: %s",
                   error->message);
  e->with.put = NULL;
  e->with.get = NULL;
}

void tt_exchange_put(tt_exchange *e, const char *topic, const char *value, tritune_error *error) {
  if (!e->with.put) return;
  tt_error_set(error, "it gave no reason");
  if (e->with.put(e->with.user, key_for(e, topic).text, value, error)) give_up(e, error);
}

char *tt_exchange_get(tt_exchange *e, const char *topic, double seconds, tritune_error *error) {
  char *value = NULL;
  if (!e->with.get) return NULL;
  tt_error_set(error, "it gave no reason");
  tritune_status status = e->with.get(e->with.user, key_for(e, topic).text, seconds, &value, error);
  if (status && status != TRITUNE_NOT_FOUND) give_up(e, error);
  return status ? NULL : value;
}
