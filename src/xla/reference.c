#include "xla/reference.h"

#include <stdlib.h>
#include <tritune/xla.h>

#include "driver/driver.h"

/* It lasts until its function is removed. */
typedef struct entry {
  struct entry *next;
  tt_hash name;
  tritune_xla_reference_fn function;
  void *user;
  size_t running;
} entry;

/* What a call knows of its reference. */
typedef struct binding {
  tt_hash name;
  const char *driver;
} binding;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t run_ended = PTHREAD_COND_INITIALIZER;
static entry *entries;

static tt_hash hash_name(const char *name) {
  return tt_hash_of(name, strlen(name));
}

/* The link to the entry, or else the NULL at the list's end. */
static entry **find(tt_hash name) {
  entry **link = &entries;
  while (*link && !tt_hash_equal((*link)->name, name)) link = &(*link)->next;
  return link;
}

static void remove_entry(entry **link) {
  entry *removed = *link;
  if (!removed) return;
  *link = removed->next;
  while (removed->running) pthread_cond_wait(&run_ended, &lock);
  free(removed);
}

static tritune_status put_entry(entry **link, entry wanted, tritune_error *error) {
  if (!*link) *link = calloc(1, sizeof **link);
  if (!*link) return tt_no_memory(error);
  (*link)->name = wanted.name;
  (*link)->function = wanted.function;
  (*link)->user = wanted.user;
  return TRITUNE_OK;
}

tritune_status tritune_xla_set_reference(const char *name, tritune_xla_reference_fn reference,
                                         void *user, tritune_error *error) {
  if (!name) return tt_invalid(error, "the reference's name is NULL");
  entry wanted = {.name = hash_name(name), .function = reference, .user = user};
  tritune_status status = TRITUNE_OK;
  pthread_mutex_lock(&lock);
  if (reference)
    status = put_entry(find(wanted.name), wanted, error);
  else
    remove_entry(find(wanted.name));
  pthread_mutex_unlock(&lock);
  return status;
}

bool tt_reference_is_set(const char *name) {
  pthread_mutex_lock(&lock);
  bool is_set = *find(hash_name(name));
  pthread_mutex_unlock(&lock);
  return is_set;
}

static tritune_status run_entry(tt_hash name, tritune_device *device, const tritune_buffer *buffers,
                                size_t count, tritune_error *error) {
  pthread_mutex_lock(&lock);
  entry *found = *find(name);
  entry now = found ? *found : (entry){0};
  if (found) found->running++;
  pthread_mutex_unlock(&lock);
  if (!found) return tt_fail(error, TRITUNE_UNAVAILABLE, "its function has been removed");
  tritune_status status = now.function(now.user, device, buffers, count, error);
  pthread_mutex_lock(&lock);
  found->running--;
  pthread_cond_broadcast(&run_ended);
  pthread_mutex_unlock(&lock);
  return status;
}

static tritune_status run(void *user, void *stream, const tritune_buffer *buffers, size_t count,
                          tritune_error *error) {
  const binding *bound = user;
  const tt_driver *driver;
  tritune_device device = {.stream = stream};
  bool capturing;
  TT_TRY(tt_driver_find(bound->driver, &driver, error));
  TT_TRY(driver->locate(stream, NULL, &device.context, &capturing, error));
  return run_entry(bound->name, &device, buffers, count, error);
}

tritune_status tritune_xla_attach_reference(tritune_call *call, const char *name, const char *key,
                                            tritune_error *error) {
  if (!call || !name || !key) return tt_invalid(error, "the call, the name or the key is NULL");
  binding *bound = TT_NEW(&call->pool, binding, 1);
  call->reference_key = tt_pool_string(&call->pool, key);
  if (!bound || !call->reference_key) return tt_no_memory(error);
  *bound = (binding){hash_name(name), call->spec.driver};
  tritune_call_set_reference(call, run, bound);
  return TRITUNE_OK;
}
