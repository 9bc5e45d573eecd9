/* The process's table of the calls that XLA programs hold. */
#include <stdlib.h>
#include <tritune/xla.h>

#include "api/call.h"
#include "xla/reference.h"
#include "xla/site.h"

enum { BUCKETS = 1024 };

const char *const tt_site_setting_names[] = {"outputs", "uncompared", "first_config",
                                             "capture", "buckets",    "background"};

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

static tritune_status set_up(tritune_call *call, const tt_site_spec *spec, bool stored_only,
                             tritune_error *error) {
  TT_TRY(tritune_call_configure(call, configured, error));
  tritune_settings *settings = call->settings;
  for (size_t i = 0; i < TT_SITE_SETTINGS; i++)
    if (spec->settings[i])
      TT_TRY(tritune_settings_set(settings, tt_site_setting_names[i], spec->settings[i], error));
  if (stored_only) TT_TRY(tritune_settings_set(settings, "require_stored", "on", error));
  if (spec->matmul) TT_TRY(tritune_call_add_matmul(call, spec->matmul, error));
  if (spec->former && !(call->former = tt_pool_string(&call->pool, spec->former)))
    return tt_no_memory(error);
  if (!spec->reference) return TRITUNE_OK;
  const char *key = spec->reference_key ? spec->reference_key : spec->reference;
  return tritune_xla_attach_reference(call, spec->reference, key, error);
}

static tt_hash hash_spec(const tt_site_spec *spec) {
  tt_hash key = tt_hash_of(spec->opaque, spec->size);
  const char *texts[4 + TT_SITE_SETTINGS] = {spec->matmul, spec->reference, spec->reference_key,
                                             spec->former};
  memcpy(texts + 4, spec->settings, sizeof spec->settings);
  for (size_t i = 0; i < TT_COUNT(texts); i++) {
    if (!texts[i]) continue;
    tt_hash_add_number(&key, i);
    tt_hash_add_string(&key, texts[i]);
  }
  return key;
}

static tritune_status find_or_load(tt_hash key, const tt_site_spec *spec, bool stored_only,
                                   tt_shared_call **found, tritune_error *error) {
  tt_shared_call **bucket = &buckets[key.low % BUCKETS], *shared = *bucket;
  while (shared && !tt_hash_equal(shared->key, key)) shared = shared->next;
  if (shared) return *found = shared, TRITUNE_OK;
  tritune_call *call;
  TT_TRY(tritune_call_load(spec->opaque, spec->size, &call, error));
  tritune_status status = set_up(call, spec, stored_only, error);
  if (!status && !(shared = malloc(sizeof *shared))) status = tt_no_memory(error);
  if (status) return tritune_call_free(call), status;
  *shared = (tt_shared_call){*bucket, key, .call = call};
  *found = *bucket = shared;
  return TRITUNE_OK;
}

/* With `unreferenced`, each user of the result is also to be a user of that. */
static tritune_status acquire(const tt_site_spec *spec, tt_shared_call *unreferenced,
                              tt_shared_call **shared, tritune_error *error) {
  tt_hash key = hash_spec(spec);
  if (unreferenced) tt_hash_add(&key, &unreferenced->key, sizeof unreferenced->key);
  pthread_mutex_lock(&lock);
  /* The legacy entry point has no buffer sizes, so its winners were not checked as the handler's
   * are. */
  key.high ^= spec->is_legacy ? UINT64_MAX : generation;
  tritune_status status = find_or_load(key, spec, unreferenced, shared, error);
  if (!status && !(*shared)->users) (*shared)->unreferenced = unreferenced;
  if (!status) (*shared)->users++;
  pthread_mutex_unlock(&lock);
  return status;
}

static void destroy(tt_shared_call *shared) {
  for (tt_shared_call *copy = shared->copies, *next; copy; copy = next) {
    next = copy->next;
    destroy(copy);
  }
  tritune_call_free(shared->provisional);
  tritune_call_free(shared->call);
  free(shared);
}

static void release(tt_shared_call *shared) {
  pthread_mutex_lock(&lock);
  bool last = !--shared->users;
  tt_shared_call **link = &buckets[shared->key.low % BUCKETS];
  while (last && *link != shared) link = &(*link)->next;
  if (last) *link = shared->next;
  pthread_mutex_unlock(&lock);
  if (last) destroy(shared);
}

tritune_status tt_shared_acquire(const tt_site_spec *spec, tt_shared_call **shared,
                                 tritune_error *error) {
  if (!spec->reference || tt_reference_is_set(spec->reference))
    return acquire(spec, NULL, shared, error);
  tt_site_spec without = *spec;
  without.reference = without.reference_key = NULL;
  tt_shared_call *unreferenced;
  TT_TRY(acquire(&without, NULL, &unreferenced, error));
  tritune_status status = acquire(spec, unreferenced, shared, error);
  if (status) release(unreferenced);
  return status;
}

void tt_shared_release(tt_shared_call *shared) {
  tt_shared_call *unreferenced = shared->unreferenced;
  release(shared);
  if (unreferenced) release(unreferenced);
}

/* The copy has the call's kernels and its reference, which must outlast it. */
static tritune_status copy_call(const tritune_call *call, tritune_call **made,
                                tritune_error *error) {
  tritune_call *copy;
  TT_TRY(tt_call_empty_copy(call, &copy, error));
  tritune_call_set_reference(copy, call->reference, call->reference_user);
  copy->reference_key = call->reference_key;
  copy->former = call->former;
  tritune_status status = TRITUNE_OK;
  for (size_t i = 0; !status && i < call->config_count; i++)
    status = tritune_call_add(copy, call->configs[i], error);
  if (status) return tritune_call_free(copy), status;
  *made = copy;
  return TRITUNE_OK;
}

static tt_hash hash_layout(const tritune_buffer *buffers, size_t count) {
  tt_hash layout = {0};
  for (const tritune_buffer *b = buffers; b < buffers + count; b++) {
    size_t twin = 0;
    while (buffers[twin].data != b->data) twin++;
    tt_hash_add(&layout, (uint64_t[]){twin, b->type, b->bytes, b->rank}, 4 * sizeof(uint64_t));
    if (b->rank) tt_hash_add(&layout, b->shape, b->rank * sizeof *b->shape);
  }
  return layout;
}

static tritune_status find_or_copy(tt_shared_call *shared, tt_hash layout, tt_shared_call **found,
                                   tritune_error *error) {
  tt_shared_call *copy = shared->copies, *unreferenced = NULL;
  while (copy && !tt_hash_equal(copy->key, layout)) copy = copy->next;
  if (copy) return *found = copy, TRITUNE_OK;
  if (shared->unreferenced)
    TT_TRY(find_or_copy(shared->unreferenced, layout, &unreferenced, error));
  tritune_call *call;
  TT_TRY(copy_call(shared->call, &call, error));
  if (!(copy = malloc(sizeof *copy))) return tritune_call_free(call), tt_no_memory(error);
  *copy = (tt_shared_call){shared->copies, layout, .call = call, .unreferenced = unreferenced};
  *found = shared->copies = copy;
  return TRITUNE_OK;
}

tritune_status tt_shared_for_layout(tt_shared_call *shared, const tritune_buffer *buffers,
                                    size_t count, tt_shared_call **copy, tritune_error *error) {
  tt_hash layout = hash_layout(buffers, count);
  pthread_mutex_lock(&lock);
  tritune_status status = find_or_copy(shared, layout, copy, error);
  pthread_mutex_unlock(&lock);
  return status;
}

/* What is chosen on made-up data is neither stored, published nor captured. */
static tritune_status make_provisional(const tritune_call *call, tritune_call **made,
                                       tritune_error *error) {
  tritune_call *copy;
  TT_TRY(copy_call(call, &copy, error));
  tritune_status status = tritune_settings_set(copy->settings, "cache", "off", error);
  if (!status) status = tritune_settings_set(copy->settings, "capture", "", error);
  if (!status) status = tritune_settings_set_exchange(copy->settings, NULL, error);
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
