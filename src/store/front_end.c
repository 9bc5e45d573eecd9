/* A front end's own compiled code, and the means to carry it to another store.
 *
 * Code that a store does not take, because it is off or cannot be written, is kept in this
 * process's memory, and answers later requests to that store alone. */
#include <stdlib.h>

#include "base/fork.h"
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

static void record_traffic(tt_hash key, const void *data, size_t size, bool put) {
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

enum { MEMORY_BYTES = 64 << 20, MEMORY_ENTRIES = 4096 };

typedef struct memory_entry {
  struct memory_entry *next;
  tt_hash key;
  size_t size;
  char data[];
} memory_entry;

static pthread_mutex_t memory_lock = PTHREAD_MUTEX_INITIALIZER;
static memory_entry *memory; /* the most recently used first */

TT_FORKS_WAIT_FOR(memory_lock)

static tt_hash memory_key(const tritune_settings *settings, tt_hash key) {
  tt_hash_add_number(&key, settings->cache);
  tt_hash_add_string(&key, settings->cache_dir);
  return key;
}

/* Takes the entry out of the list, if it is there. The caller holds the lock. */
static memory_entry *unlink_entry(tt_hash key) {
  memory_entry **link = &memory;
  while (*link && !tt_hash_equal((*link)->key, key)) link = &(*link)->next;
  memory_entry *entry = *link;
  if (entry) *link = entry->next;
  return entry;
}

/* Frees the least recently used entries until the limits hold. The caller holds the lock. */
static void trim_memory(void) {
  size_t bytes = 0, count = 0;
  for (memory_entry **link = &memory; *link;) {
    memory_entry *entry = *link;
    bytes += entry->size;
    count++;
    if (bytes <= MEMORY_BYTES && count <= MEMORY_ENTRIES) {
      link = &entry->next;
    } else {
      *link = entry->next;
      free(entry);
    }
  }
}

static void memory_put(tt_hash key, const void *data, size_t size) {
  memory_entry *entry = size <= MEMORY_BYTES ? malloc(sizeof *entry + size) : NULL;
  pthread_mutex_lock(&memory_lock);
  free(unlink_entry(key));
  if (entry) {
    *entry = (memory_entry){.next = memory, .key = key, .size = size};
    if (size) memcpy(entry->data, data, size);
    memory = entry;
    trim_memory();
  }
  pthread_mutex_unlock(&memory_lock);
}

static void memory_remove(tt_hash key) {
  pthread_mutex_lock(&memory_lock);
  free(unlink_entry(key));
  pthread_mutex_unlock(&memory_lock);
}

/* Gives a copy, which ends in a zero byte as a file's does. */
static bool memory_get(tt_hash key, tt_bytes *bytes) {
  char *copy = NULL;
  pthread_mutex_lock(&memory_lock);
  memory_entry *entry = unlink_entry(key);
  if (entry) {
    entry->next = memory;
    memory = entry;
    copy = calloc(1, entry->size + 1);
  }
  if (copy) {
    bytes->data = memcpy(copy, entry->data, entry->size);
    bytes->size = entry->size;
  }
  pthread_mutex_unlock(&memory_lock);
  return copy != NULL;
}

/* Returns whether the store now holds something under the key. */
static bool write_through(const tritune_settings *settings, const char *shelf, tt_hash key,
                          const void *data, size_t size) {
  tt_bytes written;
  tt_store_put(settings, shelf, key, data, size);
  if (!tt_store_get(settings, shelf, key, &written)) return false;
  free(written.data);
  return true;
}

bool tt_store_recall(const tritune_settings *settings, const char *shelf, tt_hash key,
                     tt_bytes *bytes) {
  if (tt_store_get(settings, shelf, key, bytes)) return true;
  if (!memory_get(memory_key(settings, key), bytes)) return false;
  /* The store may have become writable. */
  if (write_through(settings, shelf, key, bytes->data, bytes->size))
    memory_remove(memory_key(settings, key));
  return true;
}

void tt_store_keep(const tritune_settings *settings, const char *shelf, tt_hash key,
                   const void *data, size_t size) {
  if (write_through(settings, shelf, key, data, size))
    memory_remove(memory_key(settings, key));
  else
    memory_put(memory_key(settings, key), data, size);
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
  bool found = tt_store_recall(own, "images", front_end_key(key), &held);
  tritune_settings_free(own);
  if (!found) return tt_fail(error, TRITUNE_NOT_FOUND, "nothing is stored under that key");
  record_traffic(front_end_key(key), held.data, held.size, false);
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
  tt_store_keep(own, "images", front_end_key(key), bytes, size);
  record_traffic(front_end_key(key), bytes, size, true);
  tritune_settings_free(own);
  return TRITUNE_OK;
}
