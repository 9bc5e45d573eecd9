/* The process's table of the calls that XLA programs hold. */
#include <stdlib.h>
#include <tritune/xla.h>

#include "api/call.h"
#include "xla/site.h"

enum { BUCKETS = 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tt_shared_call *buckets[BUCKETS];
static tritune_settings *configured;
static uint64_t generation; /* of the settings: calls made under other settings are not shared */

tritune_status tritune_xla_configure(const tritune_settings *settings, tritune_error *error) {
  tritune_settings *copy = NULL;
  if (settings) TT_TRY(tt_settings_copy(settings, &copy, error));
  pthread_mutex_lock(&lock);
  tritune_settings_free(configured);
  configured = copy;
  generation++;
  pthread_mutex_unlock(&lock);
  return TRITUNE_OK;
}

static tritune_status find_or_load(tt_hash key, const void *opaque, size_t size, const char *matmul,
                                   tt_shared_call **found, tritune_error *error) {
  tt_shared_call **bucket = &buckets[key.low % BUCKETS], *shared = *bucket;
  while (shared && !tt_hash_equal(shared->key, key)) shared = shared->next;
  if (shared) return *found = shared, TRITUNE_OK;
  tritune_call *call;
  TT_TRY(tritune_call_load(opaque, size, &call, error));
  tritune_status status = tritune_call_configure(call, configured, error);
  if (!status && matmul) status = tritune_call_add_matmul(call, matmul, error);
  if (!status && !(shared = malloc(sizeof *shared))) status = tt_no_memory(error);
  if (status) return tritune_call_free(call), status;
  *shared = (tt_shared_call){*bucket, key, .call = call};
  *found = *bucket = shared;
  return TRITUNE_OK;
}

tritune_status tt_shared_acquire(const void *opaque, size_t size, const char *matmul,
                                 bool permanent, tt_shared_call **shared, tritune_error *error) {
  tt_hash key = tt_hash_of(opaque, size);
  if (matmul) tt_hash_add_string(&key, matmul);
  pthread_mutex_lock(&lock);
  /* The legacy entry point has no buffer sizes, so its winners were not checked as the handler's
   * are. */
  key.high ^= permanent ? UINT64_MAX : generation;
  tritune_status status = find_or_load(key, opaque, size, matmul, shared, error);
  if (!status && !permanent) (*shared)->users++;
  pthread_mutex_unlock(&lock);
  return status;
}

void tt_shared_release(tt_shared_call *shared) {
  pthread_mutex_lock(&lock);
  bool last = !--shared->users;
  tt_shared_call **link = &buckets[shared->key.low % BUCKETS];
  while (last && *link != shared) link = &(*link)->next;
  if (last) *link = shared->next;
  pthread_mutex_unlock(&lock);
  if (!last) return;
  tritune_call_free(shared->call);
  tritune_call_free(shared->provisional);
  free(shared);
}

/* What is chosen on made-up data is neither stored, published nor captured. */
static tritune_status make_provisional(const tritune_call *call, tritune_call **made,
                                       tritune_error *error) {
  tritune_call *copy;
  TT_TRY(tt_call_empty_copy(call, &copy, error));
  tritune_status status = tritune_settings_set(copy->settings, "cache", "off", error);
  if (!status) status = tritune_settings_set(copy->settings, "capture", "", error);
  if (!status) status = tritune_settings_set_exchange(copy->settings, NULL, error);
  for (size_t i = 0; !status && i < call->config_count; i++)
    status = tritune_call_add(copy, call->configs[i], error);
  if (status) return tritune_call_free(copy), status;
  *made = copy;
  return TRITUNE_OK;
}

tritune_status tt_shared_provisional(tt_shared_call *shared, tritune_call **provisional,
                                     tritune_error *error) {
  pthread_mutex_lock(&lock);
  tritune_status status = shared->provisional
                              ? TRITUNE_OK
                              : make_provisional(shared->call, &shared->provisional, error);
  *provisional = shared->provisional;
  pthread_mutex_unlock(&lock);
  return status;
}
