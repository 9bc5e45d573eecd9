/* XLA's two calling conventions. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <tritune/xla.h>

#include "driver/driver.h"
#include "xla/ffi.h"
#include "xla/site.h"

/* The state that XLA keeps with an executable. */
typedef struct site {
  tt_shared_call *shared;
  _Atomic(tt_shared_call *) own; /* its copy for this site's buffers, from the first execute */
  tt_attachments scratches;
  bool on_host;
  atomic_bool platform_checked;
} site;

static void delete_site(void *state) {
  site *s = state;
  tt_attachments_destroy(&s->scratches);
  tt_shared_release(s->shared);
  free(s);
}

static void *xla_error(const tt_xla_api *api, tritune_status status, tritune_error *error) {
  tt_error_prefix(error, "tritune");
  tt_xla_error_create args = {sizeof args, .message = error->message};
  switch (status) {
  case TRITUNE_INVALID: args.errc = TT_XLA_FFI_Error_Code_INVALID_ARGUMENT; break;
  case TRITUNE_CANCELLED: args.errc = TT_XLA_FFI_Error_Code_CANCELLED; break;
  case TRITUNE_NO_MEMORY:
  case TRITUNE_DOES_NOT_FIT: args.errc = TT_XLA_FFI_Error_Code_RESOURCE_EXHAUSTED; break;
  case TRITUNE_UNAVAILABLE:
  case TRITUNE_NOT_TUNED: args.errc = TT_XLA_FFI_Error_Code_FAILED_PRECONDITION; break;
  default: args.errc = TT_XLA_FFI_Error_Code_INTERNAL;
  }
  return api->XLA_FFI_Error_Create(&args);
}

/* jaxlib and each GPU plug-in have a copy of XLA, with its own numbers for state types. */
static struct runtime {
  _Atomic(const tt_xla_api *) api;
  int64_t type_id;
} runtimes[8];

static struct runtime *find_runtime(const tt_xla_api *api) {
  for (size_t i = 0; i < TT_COUNT(runtimes); i++)
    if (runtimes[i].api == api) return &runtimes[i];
  return NULL;
}

static void *register_type(const tt_xla_api *api) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static const tt_xla_type_info info = {sizeof info, .deleter = delete_site};
  void *failure = NULL;
  pthread_mutex_lock(&lock);
  struct runtime *vacant = find_runtime(api) ? NULL : find_runtime(NULL);
  if (vacant) {
    char name[64]; /* a process can hold two copies of tritune, too */
    size_t length = (size_t)snprintf(name, sizeof name, "tritune site %p", (void *)vacant);
    tt_xla_type_register args = {sizeof args, NULL, {name, length}, &vacant->type_id, &info};
    if (!(failure = api->XLA_FFI_Type_Register(&args))) vacant->api = api;
  }
  pthread_mutex_unlock(&lock);
  return failure;
}

static const tt_xla_span *string_attribute(const tt_xla_attrs *attrs, const char *name) {
  for (int64_t i = 0; i < attrs->size; i++)
    if (attrs->types[i] == TT_XLA_FFI_AttrType_STRING && attrs->names[i]->len == strlen(name) &&
        !memcmp(attrs->names[i]->ptr, name, strlen(name)))
      return attrs->attrs[i];
  return NULL;
}

/* NULL if there is no such attribute. */
static const char *copy_attribute(const tt_xla_attrs *attrs, const char *name, tt_pool *pool) {
  const tt_xla_span *text = string_attribute(attrs, name);
  return text ? tt_pool_format(pool, "%.*s", (int)text->len, text->ptr) : NULL;
}

static tritune_status acquire_call(const tt_xla_attrs *attrs, tt_shared_call **shared,
                                   tritune_error *error) {
  const tt_xla_span *opaque = string_attribute(attrs, "opaque");
  if (!opaque) return tt_invalid(error, "the custom call has no string attribute named \"opaque\"");
  tt_pool pool = {0};
  tt_site_spec spec = {.opaque = opaque->ptr, .size = opaque->len};
  spec.matmul = copy_attribute(attrs, "matmul", &pool);
  for (size_t i = 0; i < TT_SITE_SETTINGS; i++)
    spec.settings[i] = copy_attribute(attrs, tt_site_setting_names[i], &pool);
  spec.reference = copy_attribute(attrs, "reference", &pool);
  spec.reference_key = copy_attribute(attrs, "reference_key", &pool);
  spec.former = copy_attribute(attrs, "former", &pool);
  tritune_status status =
      pool.failed ? tt_no_memory(error) : tt_shared_acquire(&spec, shared, error);
  tt_pool_free(&pool);
  return status;
}

static tritune_status make_site(const tt_xla_frame *frame, site **made, tritune_error *error) {
  site *s = calloc(1, sizeof *s);
  if (!s) return tt_no_memory(error);
  tritune_status status = acquire_call(&frame->attrs, &s->shared, error);
  if (status) return free(s), status;
  s->on_host = !strcmp(s->shared->call->spec.driver, tt_host_driver.name);
  *made = s;
  return TRITUNE_OK;
}

static void *instantiate(const tt_xla_frame *frame) {
  const tt_xla_api *api = frame->api;
  tritune_error error;
  site *s;
  if (!api->api_version.major_version && api->api_version.minor_version < 3)
    return xla_error(api, tt_fail(&error, TRITUNE_UNAVAILABLE, "this XLA's FFI is older than 0.3"),
                     &error);
  void *failure = register_type(api);
  if (failure) return failure;
  struct runtime *runtime = find_runtime(api);
  tritune_status status =
      runtime ? make_site(frame, &s, &error)
              : tt_fail(&error, TRITUNE_UNAVAILABLE, "the process has too many copies of XLA");
  if (status) return xla_error(api, status, &error);
  tt_xla_state args = {sizeof args,       NULL, frame->ctx, TT_XLA_FFI_ExecutionStage_INSTANTIATE,
                       &runtime->type_id, s};
  if ((failure = api->XLA_FFI_State_Set(&args))) delete_site(s);
  return failure;
}

/* A type of less than `least_bits` gets no size, and neither does one that a later XLA adds. */
static tritune_buffer describe(const tt_xla_buffer *from, tritune_access access,
                               size_t least_bits) {
#define TYPE(name, number, type, bits) [number] = {type, bits},
  static const struct {
    tritune_type type;
    size_t bits;
  } types[] = {TT_XLA_TYPES(TYPE)};
  tritune_buffer to = {from->data, .access = access};
  if ((size_t)from->dtype >= TT_COUNT(types) || types[from->dtype].bits < least_bits) return to;
  size_t bits = types[from->dtype].bits;
  to.type = types[from->dtype].type;
  if (from->rank && from->rank <= TRITUNE_MAX_RANK && bits == 8 * tritune_type_size(to.type)) {
    to.rank = (uint32_t)from->rank;
    to.shape = from->dims;
    return to;
  }
  for (int64_t axis = 0; axis < from->rank; axis++) bits *= (size_t)from->dims[axis];
  to.bytes = (bits + 7) / 8;
  if (!to.bytes) to.data = NULL; /* empty, and not of unknown size */
  return to;
}

/* The operands, then the results, without the tokens. Returns how many there are. */
static size_t describe_all(const tt_xla_frame *frame, size_t least_bits, tritune_buffer *buffers) {
  size_t count = 0;
  for (int64_t i = 0; i < frame->args.size + frame->rets.size; i++) {
    bool is_operand = i < frame->args.size;
    const tt_xla_buffer *from =
        is_operand ? frame->args.buffers[i] : frame->rets.buffers[i - frame->args.size];
    if (from->dtype != TT_XLA_FFI_DataType_TOKEN)
      buffers[count++] = describe(from, is_operand ? TRITUNE_READ : TRITUNE_WRITE, least_bits);
  }
  return count;
}

static size_t count_unsized(const tritune_buffer *buffers, size_t count) {
  size_t unsized = 0;
  for (size_t i = 0; i < count; i++)
    unsized += buffers[i].data && !buffers[i].shape && !buffers[i].bytes;
  return unsized;
}

/* Only a GPU platform has a stream, so asking for it also tells the platform. */
static tritune_status find_stream(const tt_xla_frame *frame, site *s, void **stream,
                                  tritune_error *error) {
  if (s->on_host && s->platform_checked) return TRITUNE_OK;
  tt_xla_stream_get args = {sizeof args, .ctx = frame->ctx};
  void *failure = frame->api->XLA_FFI_Stream_Get(&args);
  if (failure)
    frame->api->XLA_FFI_Error_Destroy(
        &(tt_xla_error_destroy){sizeof(tt_xla_error_destroy), .error = failure});
  if (s->on_host != (failure != NULL))
    return tt_invalid(error, "%s is a call for the %s driver, but XLA runs it on %s",
                      tt_call_name(s->shared->call), s->shared->call->spec.driver,
                      failure ? "the CPU" : "a GPU");
  if (s->on_host) s->platform_checked = true;
  *stream = args.stream;
  return TRITUNE_OK;
}

static tritune_status launch(const tt_xla_frame *frame, site *s, tritune_error *error) {
  size_t total = (size_t)(frame->args.size + frame->rets.size);
  if (total > 2 * (size_t)TT_MAX_PARAMS)
    return tt_invalid(error, "there are %zu buffers; the limit is %d", total, 2 * TT_MAX_PARAMS);
  tritune_buffer buffers[total + 1];
  size_t count = describe_all(frame, 1, buffers);
  void *stream = NULL;
  TT_TRY(find_stream(frame, s, &stream, error));
  tt_shared_call *own = s->own;
  if (!own) {
    TT_TRY(tt_shared_for_layout(s->shared, buffers, count, &own, error));
    s->own = own;
  }
  tritune_status status = tt_site_launch(own, &s->scratches, stream, buffers, count, error);
  if (status != TRITUNE_NOT_TUNED || !s->shared->call->settings->require_stored) return status;
  /* The records of version 0.1.0 give packed buffers no size. They were not checked, so they serve
   * only where tuning is not allowed. */
  size_t unsized = count_unsized(buffers, count);
  count = describe_all(frame, 8, buffers);
  if (count_unsized(buffers, count) == unsized) return status;
  tritune_error *ignored = tt_error_new();
  if (ignored && !tt_site_launch(own, &s->scratches, stream, buffers, count, ignored))
    status = TRITUNE_OK;
  free(ignored);
  return status;
}

static void *execute(const tt_xla_frame *frame) {
  tritune_error error;
  struct runtime *runtime = find_runtime(frame->api);
  if (!runtime)
    return xla_error(frame->api,
                     tt_invalid(&error, "the handler is not registered for the instantiate stage"),
                     &error);
  tt_xla_state args = {sizeof args, NULL, frame->ctx, TT_XLA_FFI_ExecutionStage_INSTANTIATE,
                       &runtime->type_id};
  void *failure = frame->api->XLA_FFI_State_Get(&args);
  if (failure) return failure;
  tritune_status status = launch(frame, args.state, &error);
  return status ? xla_error(frame->api, status, &error) : NULL;
}

void *tritune_xla_handler(void *call_frame) {
  const tt_xla_frame *frame = call_frame;
  for (const tt_xla_extension *at = frame->extension_start; at; at = at->next) {
    if (at->type != TT_XLA_FFI_Extension_Metadata) continue;
    at->metadata->api_version = (tt_xla_version){sizeof(tt_xla_version), NULL, 0, 3};
    at->metadata->traits = TT_XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
    return NULL;
  }
  if (frame->stage == TT_XLA_FFI_ExecutionStage_INSTANTIATE) return instantiate(frame);
  return frame->stage == TT_XLA_FFI_ExecutionStage_EXECUTE ? execute(frame) : NULL;
}

static tritune_status launch_legacy(void *stream, void **pointers, const char *opaque,
                                    size_t length, tritune_error *error) {
  tt_shared_call *shared;
  tt_site_spec spec = {.opaque = opaque, .size = length, .is_legacy = true};
  TT_TRY(tt_shared_acquire(&spec, &shared, error));
  size_t count = 0;
  for (size_t i = 0; i < shared->call->config_count; i++)
    count = TT_MAX(count, shared->call->configs[i]->kernel->buffer_count);
  tritune_buffer buffers[count + 1];
  for (size_t i = 0; i < count; i++) buffers[i] = (tritune_buffer){pointers[i]};
  return tt_site_launch(shared, NULL, stream, buffers, count, error);
}

void tritune_xla_legacy(void *stream, void **buffers, const char *opaque, size_t length,
                        void *status) {
  tritune_error error;
  if (!launch_legacy(stream, buffers, opaque, length, &error)) return;
  void (*set_failure)(void *, const char *, size_t) =
      dlsym(RTLD_DEFAULT, "XlaCustomCallStatusSetFailure");
  if (set_failure && status)
    set_failure(status, error.message, strlen(error.message));
  else
    tt_log(TRITUNE_WARNING, "an XLA custom call failed, and left its outputs unwritten: %s",
           error.message);
}
