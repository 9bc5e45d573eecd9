#include "call/call.h"

#include <stdlib.h>

static tritune_status check_length(const char *text, const char *what, tritune_error *error) {
  if (!text || strlen(text) <= TT_MAX_NAME) return TRITUNE_OK;
  return tt_invalid(error, "%s is longer than the limit of %d bytes", what, TT_MAX_NAME);
}

/* Names reach JSON and messages, so they are kept as valid UTF-8. */
static const char *keep_name(tt_pool *pool, const char *name) {
  return name ? tt_pool_format(pool, "%s", name) : NULL;
}

tritune_status tritune_call_create(const tritune_call_spec *spec, tritune_call **call,
                                   tritune_error *error) {
  tritune_call_spec own;
  TT_TRY(TT_STRUCT_READ(tritune_call_spec, set_name, &own, spec, error));
  if (!own.driver) return tt_invalid(error, "a call needs a driver");
  if ((own.metadata_size && !own.metadata) || (own.alias_count && !own.aliases))
    return tt_invalid(error, "the call's metadata or aliases is NULL, with a size");
  if (own.alias_count > TT_MAX_PARAMS)
    return tt_invalid(error, "the call has %zu aliases; the limit is %d", own.alias_count,
                      TT_MAX_PARAMS);
  TT_TRY(check_length(own.name, "the call's name", error));
  TT_TRY(check_length(own.set_name, "the name of the candidate set", error));

  tritune_call *made = calloc(1, sizeof *made);
  if (!made) return tt_no_memory(error);
  tt_pool *pool = &made->pool;
  own.driver = keep_name(pool, own.driver);
  own.name = keep_name(pool, own.name ? own.name : "");
  own.set_name = keep_name(pool, own.set_name);
  own.key = tt_pool_string(pool, own.key);
  own.metadata = tt_pool_copy(pool, own.metadata, own.metadata_size);
  own.aliases = tt_pool_copy(pool, own.aliases, own.alias_count * sizeof *own.aliases);
  made->spec = own;
  if (pool->failed) return tritune_call_free(made), tt_no_memory(error);
  *call = made;
  return TRITUNE_OK;
}

static tritune_status check_unused(const tritune_call *call, tritune_error *error) {
  if (!call) return tt_invalid(error, "the call is NULL");
  if (!atomic_load(&call->tables)) return TRITUNE_OK;
  return tt_invalid(error, "call %s is in use, so it can gain no candidates", tt_call_name(call));
}

static tritune_status check_config(const tritune_call *call, const tritune_config *config,
                                   tritune_error *error) {
  if (call->config_count == TT_MAX_CONFIGS)
    return tt_invalid(error, "a call has more configs than the limit of %d", TT_MAX_CONFIGS);
  TT_TRY(check_length(config->description, "a config's description", error));
  const tritune_kernel *kernel = config->kernel;
  if (!kernel && !call->is_listing) return tt_invalid(error, "a config has no kernel");
  if (!kernel && !config->identity)
    return tt_invalid(error, "a config with no kernel needs an identity");
  if (!kernel) return TRITUNE_OK;
  if (strcmp(kernel->spec.driver, call->spec.driver) != 0)
    return tt_invalid(error, "kernel %s is for the %s driver, but the call is for %s",
                      kernel->spec.name, kernel->spec.driver, call->spec.driver);
  return tt_kernel_check_args(kernel, config->args, config->arg_count, false, error);
}

tritune_status tritune_call_add(tritune_call *call, const tritune_config *config,
                                tritune_error *error) {
  tritune_config own;
  TT_TRY(check_unused(call, error));
  TT_TRY(TT_STRUCT_READ(tritune_config, scratch_bytes, &own, config, error));
  TT_TRY(check_config(call, &own, error));

  tt_pool *pool = &call->pool;
  pool->failed = false;
  if (!own.kernel) own.arg_count = 0;
  tritune_arg *args = TT_NEW(pool, tritune_arg, own.arg_count);
  for (size_t i = 0; args && i < own.arg_count; i++) {
    const tritune_arg *arg = &own.args[i];
    args[i] = (tritune_arg){arg->type, {tt_arg_bits(arg)}};
    if (arg->type == TRITUNE_DESCRIPTOR)
      args[i].value.descriptor =
          tt_pool_copy(pool, arg->value.descriptor, sizeof(tritune_descriptor));
  }
  own.args = args;
  own.description = keep_name(pool, own.description ? own.description : "");
  own.identity = tt_pool_string(pool, own.identity);
  tritune_config *kept = tt_pool_copy(pool, &own, sizeof own);
  tritune_config **configs = tt_pool_grow(pool, call->configs, call->config_count, sizeof kept);
  if (pool->failed) return tt_no_memory(error);
  tt_kernel_retain(own.kernel);
  call->configs = configs;
  configs[call->config_count++] = kept;
  return TRITUNE_OK;
}

tritune_status tt_call_add_with(tritune_call *call, const tritune_config *config,
                                tritune_kernel *kernel, tritune_error *error) {
  tritune_config changed = *config;
  changed.kernel = kernel;
  return tritune_call_add(call, &changed, error);
}

tritune_status tritune_call_add_backend(tritune_call *call, const tritune_backend *backend,
                                        tritune_error *error) {
  tritune_backend own;
  TT_TRY(check_unused(call, error));
  TT_TRY(TT_STRUCT_READ(tritune_backend, release, &own, backend, error));
  if (!own.name || !(own.list || own.space))
    return tt_invalid(error, "a backend needs a name and a list or a space");
  if (!own.space != !own.list_point || (own.space && (call->config_space || own.trusted)))
    return tt_invalid(error, "a space needs a list_point, and only one backend of a call, which is "
                             "not trusted, may have them");
  call->pool.failed = false;
  const tt_config_space *space = call->config_space;
  if (own.space) TT_TRY(tt_config_space_read(own.space, &call->pool, &space, error));
  own.space = NULL;
  own.name = keep_name(&call->pool, own.name);
  own.key = keep_name(&call->pool, own.key);
  tritune_backend *backends =
      tt_pool_grow(&call->pool, call->backends, call->backend_count, sizeof own);
  if (call->pool.failed) return tt_no_memory(error);
  call->backends = backends;
  call->config_space = space;
  backends[call->backend_count++] = own;
  return TRITUNE_OK;
}

tritune_status tritune_call_configure(tritune_call *call, const tritune_settings *settings,
                                      tritune_error *error) {
  tritune_settings *copy;
  if (!call) return tt_invalid(error, "the call is NULL");
  TT_TRY(tt_settings_copy(settings, &copy, error));
  tritune_settings_free(call->settings);
  call->settings = copy;
  return TRITUNE_OK;
}

tritune_status tt_call_like(const tritune_call *call, bool plain, tritune_call **copy,
                            tritune_error *error) {
  tritune_call_spec spec = call->spec;
  if (plain) {
    spec.set_name = spec.key = NULL;
    spec.alias_count = 0;
    spec.name = tt_call_name(call);
  }
  tritune_call *made;
  TT_TRY(tritune_call_create(&spec, &made, error));
  tritune_status status =
      call->settings ? tritune_call_configure(made, call->settings, error) : TRITUNE_OK;
  if (status) return tritune_call_free(made), status;
  *copy = made;
  return TRITUNE_OK;
}

const tritune_call_spec *tritune_call_describe(const tritune_call *call) {
  return &call->spec;
}

const tritune_config *tritune_call_config(const tritune_call *call, size_t index) {
  return index < call->config_count ? call->configs[index] : NULL;
}

const char *tt_call_name(const tritune_call *call) {
  if (*call->spec.name) return call->spec.name;
  if (call->spec.set_name && *call->spec.set_name) return call->spec.set_name;
  bool has_kernel = call->config_count && call->configs[0]->kernel;
  return has_kernel ? call->configs[0]->kernel->spec.name : "unnamed";
}

void tritune_call_free(tritune_call *call) {
  if (!call) return;
  if (call->before_free) call->before_free(call);
  tt_attachments_destroy(&call->tables);
  for (size_t i = call->backend_count; i--;)
    if (call->backends[i].release) call->backends[i].release(call->backends[i].user);
  for (size_t i = 0; i < call->config_count; i++) tritune_kernel_free(call->configs[i]->kernel);
  tritune_settings_free(call->settings);
  tt_pool_free(&call->pool);
  free(call);
}
