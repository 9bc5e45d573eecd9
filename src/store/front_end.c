/* A front end's own compiled code, and the means to carry it to another store. */
#include <stdlib.h>

#include "store/store.h"

static _Thread_local tt_traffic *watching;

tt_traffic *tt_store_watch(tt_traffic *traffic) {
  tt_traffic *before = watching;
  watching = traffic;
  return before;
}

typedef struct entry_header {
  tt_hash key;
  uint64_t size;
} entry_header;

static void witness(tt_hash key, const void *data, size_t size, bool put) {
  if (!watching) return;
  *(put ? &watching->put : &watching->found) = true;
  if (!watching->entries) return;
  tt_text_add_bytes(watching->entries, &(entry_header){key, size}, sizeof(entry_header));
  tt_text_add_bytes(watching->entries, data, size);
}

void tt_store_replay(const tritune_settings *settings, const char *entries, size_t size) {
  entry_header header;
  for (size_t at = 0; size - at >= sizeof header; at += header.size) {
    memcpy(&header, entries + at, sizeof header);
    at += sizeof header;
    if (header.size > size - at) return;
    tt_bytes held;
    if (tt_store_get(settings, "images", header.key, &held))
      free(held.data);
    else
      tt_store_put(settings, "images", header.key, entries + at, header.size);
  }
}

static tt_hash front_end_key(const char *key) {
  tt_hash hash = {0};
  tt_hash_add_string(&hash, "front end");
  tt_hash_add_string(&hash, key);
  return hash;
}

tritune_status tritune_store_get(const tritune_settings *settings, const char *key, void **bytes,
                                 size_t *size, tritune_error *error) {
  tritune_settings *own;
  tt_bytes held;
  if (!key) return tt_invalid(error, "the key is NULL");
  TT_TRY(tt_settings_copy(settings, &own, error));
  bool found = tt_store_get(own, "images", front_end_key(key), &held);
  tritune_settings_free(own);
  if (!found) return tt_fail(error, TRITUNE_NOT_FOUND, "nothing is stored under that key");
  witness(front_end_key(key), held.data, held.size, false);
  *bytes = held.data;
  *size = held.size;
  return TRITUNE_OK;
}

tritune_status tritune_store_put(const tritune_settings *settings, const char *key,
                                 const void *bytes, size_t size, tritune_error *error) {
  tritune_settings *own;
  if (!key || (size && !bytes)) return tt_invalid(error, "the key or the bytes are NULL");
  if (size > TT_STORE_FILE_LIMIT / 2)
    return tt_invalid(error, "%s is past the limit of %s", tt_label_bytes(size).text,
                      tt_label_bytes(TT_STORE_FILE_LIMIT / 2).text);
  TT_TRY(tt_settings_copy(settings, &own, error));
  tt_store_put(own, "images", front_end_key(key), bytes, size);
  witness(front_end_key(key), bytes, size, true);
  tritune_settings_free(own);
  return TRITUNE_OK;
}
