/* From messages to kernels and calls, through the same constructors that a C program uses. */
#include <stdlib.h>

#include "base/file.h"
#include "call/call.h"
#include "call/envelope.h"
#include "wire.pb-c.h"

typedef struct reader {
  tt_pool pool;
  bool native;  /* inside the container, where tritune's own fields count */
  bool has_nul; /* some string held a zero byte */
  tritune_error *error;
  const char *formula; /* of a matmul */
} reader;

static const char *text(reader *r, ProtobufCBinaryData data) {
  return tt_wire_read_text(data, &r->has_nul);
}

static const char *native_text(reader *r, ProtobufCBinaryData data) {
  return r->native && data.len ? text(r, data) : NULL;
}

static tritune_status read_descriptor(reader *r, const Wire__Nvidia *from,
                                      const tritune_descriptor **descriptor) {
  if (!from) return tt_invalid(r->error, "its descriptor is of an unknown kind");
  size_t rank = from->n_shape;
  if (from->n_strides != rank || from->n_block_shape != rank)
    return tt_invalid(r->error,
                      "the descriptor's shape, strides and block have different lengths: %zu, %zu "
                      "and %zu",
                      rank, from->n_strides, from->n_block_shape);
  if (rank < 1 || rank > 5)
    return tt_invalid(r->error, "the descriptor's rank is %zu, outside 1 to 5", rank);
  tritune_descriptor to = {NULL, from->elem_type, from->swizzle, from->oob_fill, (uint32_t)rank};
  memcpy(to.shape, from->shape, rank * sizeof *to.shape);
  memcpy(to.strides, from->strides, rank * sizeof *to.strides);
  memcpy(to.block, from->block_shape, rank * sizeof *to.block);
  *descriptor = tt_pool_copy(&r->pool, &to, sizeof to);
  return *descriptor ? TRITUNE_OK : tt_no_memory(r->error);
}

static tritune_status read_arg(reader *r, const Wire__Parameter *from, tritune_type declared,
                               tritune_arg *arg) {
#define SCALAR(NAME, field, type)                                                                  \
  case WIRE__PARAMETER__VALUE_##NAME:                                                              \
    *arg = (tritune_arg){type, {.field = from->field}};                                            \
    return TRITUNE_OK
  switch (from->value_case) {
    SCALAR(BOOLEAN, boolean, TRITUNE_BOOL);
    SCALAR(I32, i32, TRITUNE_I32);
    SCALAR(U32, u32, TRITUNE_U32);
    SCALAR(I64, i64, TRITUNE_I64);
    SCALAR(U64, u64, TRITUNE_U64);
    SCALAR(F32, f32, TRITUNE_F32);
    SCALAR(F64, f64, TRITUNE_F64);
  case WIRE__PARAMETER__VALUE_ARRAY:
    *arg = (tritune_arg){TRITUNE_POINTER, {.bytes_to_zero = from->array->bytes_to_zero}};
    return TRITUNE_OK;
  case WIRE__PARAMETER__VALUE_TENSOR_DESCRIPTOR:
    arg->type = TRITUNE_DESCRIPTOR;
    return read_descriptor(r, from->tensor_descriptor->nvidia, &arg->value.descriptor);
  case WIRE__PARAMETER__VALUE_NARROW:
    if (declared <= TRITUNE_BOOL || tritune_type_size(declared) > 2) break;
    *arg = (tritune_arg){declared, {.u32 = from->narrow}};
    return TRITUNE_OK;
  default: break;
  }
  if (!from->base.n_unknown_fields) return tt_invalid(r->error, "unknown parameter type");
  return tt_invalid(r->error, "unknown parameter type (field %u)", from->base.unknown_fields->tag);
}

static tritune_status read_declarations(reader *r, const Wire__Kernel *from,
                                        tritune_kernel_spec *spec) {
  tritune_param *params = TT_NEW(&r->pool, tritune_param, from->n_declarations);
  if (!params) return tt_no_memory(r->error);
  for (size_t i = 0; i < from->n_declarations; i++) {
    const Wire__Declaration *one = from->declarations[i];
    params[i] = (tritune_param){one->type, one->access, one->divisibility, text(r, one->name)};
    if (one->layout) TT_TRY(read_descriptor(r, one->layout, &params[i].layout));
  }
  spec->params = params;
  spec->param_count = from->n_declarations;
  return TRITUNE_OK;
}

/* On ROCm, jaxlib has an hsaco's path in place of PTX, and no compute capability. */
static bool names_a_file(reader *r, const Wire__Kernel *from) {
  const char *source = text(r, from->ptx);
  return !from->compute_capability && *source == '/' && !strchr(source, '\n');
}

static const char *driver_of(reader *r, const Wire__Kernel *from) {
  if (r->native) return text(r, from->driver);
  const Wire__ModuleImage *image = from->module_image;
  bool is_hsaco = image && tt_image_is_hsaco(image->object_file.data, image->object_file.len);
  return is_hsaco || names_a_file(r, from) ? "hip" : "cuda";
}

static tritune_status read_hsaco(reader *r, const char *path, tritune_kernel_spec *spec) {
  tt_bytes file;
  tritune_status status = tt_file_read(path, TT_MAX_MESSAGE, &file, r->error);
  if (status) return status;
  spec->image = tt_pool_copy(&r->pool, file.data, file.size);
  spec->image_size = file.size;
  free(file.data);
  if (!spec->image) return tt_no_memory(r->error);
  return tt_image_is_hsaco(spec->image, file.size)
             ? TRITUNE_OK
             : tt_invalid(r->error, "%s is not an hsaco", path);
}

/* In jaxlib's format the signature, `params`, comes from the call. */
static tritune_status read_kernel(reader *r, const Wire__Kernel *from, const tritune_param *params,
                                  size_t count, tritune_kernel **kernel) {
  tritune_kernel_spec spec = {.size = sizeof spec,
                              .driver = driver_of(r, from),
                              .name = text(r, from->kernel_name),
                              .source = text(r, from->ptx),
                              .params = params,
                              .param_count = count,
                              .num_warps = from->num_warps,
                              .num_ctas = from->num_ctas,
                              .shared_bytes = from->shared_mem_bytes,
                              .scratch_bytes = from->global_scratch_size,
                              .scratch_align = from->global_scratch_align,
                              .compute_capability = from->compute_capability,
                              .ttir = text(r, from->ttir)};
  const Wire__ModuleImage *image = from->module_image;
  if (image) {
    spec.image = image->object_file.data;
    spec.image_size = image->object_file.len;
    if (!*spec.name) spec.name = text(r, image->kernel_name);
    spec.shared_bytes = TT_MAX(spec.shared_bytes, image->shared_mem_bytes);
  }
  if (r->native) {
    spec.options = from->options;
    spec.metadata = text(r, from->metadata);
    spec.registers = from->registers;
    spec.spill_bytes = from->spill_bytes;
    TT_TRY(read_declarations(r, from, &spec));
  } else if (names_a_file(r, from)) {
    tritune_status status = spec.image_size ? TRITUNE_OK : read_hsaco(r, spec.source, &spec);
    if (status) return tt_within(status, r->error, "kernel %s", spec.name);
    spec.source = "";
  }
  tt_wire_form form = {from->has_num_ctas_case != 0,
                       from->has_scratch_size_case != 0,
                       from->has_scratch_align_case != 0,
                       {from->cluster_dim_0, from->cluster_dim_1, from->cluster_dim_2}};
  return tt_kernel_create(&spec, &form, kernel, r->error);
}

static tritune_status read_config(reader *r, const Wire__Config *from, tritune_call *call) {
  const Wire__KernelCall *launch = from->kernel_call;
  if (!launch || !launch->kernel) return tt_invalid(r->error, "it has no kernel");
  size_t count = launch->n_parameters;
  if (count > TT_MAX_PARAMS)
    return tt_invalid(r->error, "it has %zu parameters; the limit is %d", count, TT_MAX_PARAMS);
  tritune_arg *args = TT_NEW(&r->pool, tritune_arg, count);
  tritune_param *params = TT_NEW(&r->pool, tritune_param, count);
  if (!args || !params) return tt_no_memory(r->error);
  for (size_t i = 0; i < count; i++) {
    bool declared = r->native && i < launch->kernel->n_declarations;
    tritune_type type = declared ? launch->kernel->declarations[i]->type : TRITUNE_BYTES;
    tritune_status status = read_arg(r, launch->parameters[i], type, &args[i]);
    if (status) return tt_within(status, r->error, "parameter %zu", i);
    params[i].type = args[i].type;
    if (args[i].type == TRITUNE_POINTER)
      params[i].divisibility = launch->parameters[i]->array->ptr_divisibility;
  }
  tritune_config config = {.size = sizeof config,
                           .description = text(r, from->description),
                           .grid = {launch->grid_0, launch->grid_1, launch->grid_2},
                           .is_default = r->native && from->is_default,
                           .args = args,
                           .arg_count = count,
                           .identity = native_text(r, from->identity),
                           .tag = r->native ? from->tag : 0};
  TT_TRY(read_kernel(r, launch->kernel, params, count, &config.kernel));
  tritune_status status = tritune_call_add(call, &config, r->error);
  tritune_kernel_free(config.kernel);
  return status;
}

/* Takes `plain` if there is one, else `set`. */
static tritune_status read_call(reader *r, tritune_call_spec spec, Wire__KernelCall *plain,
                                const Wire__AutotunedCall *set, tritune_call **call) {
  Wire__Config only = WIRE__CONFIG__INIT, *only_list[] = {&only}, **configs = only_list;
  size_t count = 1;
  only.kernel_call = plain;
  if (!plain) {
    if (!set) return tt_invalid(r->error, "it is not a Triton call: it holds no kernel call");
    configs = set->configs;
    count = set->n_configs;
    if (!count) return tt_invalid(r->error, "its candidate set has no configs");
    if (count > TT_MAX_CONFIGS)
      return tt_invalid(r->error, "it has %zu configs; the limit is %d", count, TT_MAX_CONFIGS);
    tritune_alias *aliases = TT_NEW(&r->pool, tritune_alias, set->n_input_output_aliases);
    if (!aliases) return tt_no_memory(r->error);
    for (size_t i = 0; i < set->n_input_output_aliases; i++) {
      const Wire__Alias *alias = set->input_output_aliases[i];
      aliases[i] = (tritune_alias){alias->input_buffer_idx, alias->output_buffer_idx,
                                   alias->buffer_size_bytes};
    }
    spec.aliases = aliases;
    spec.alias_count = set->n_input_output_aliases;
    spec.set_name = text(r, set->name);
  }
  const Wire__KernelCall *first = configs[0]->kernel_call;
  spec.driver = first && first->kernel ? driver_of(r, first->kernel) : "cuda";
  TT_TRY(tritune_call_create(&spec, call, r->error));
  for (size_t i = 0; i < count; i++) {
    tritune_status status = read_config(r, configs[i], *call);
    if (status) return plain ? status : tt_within(status, r->error, "config %zu", i);
  }
  return TRITUNE_OK;
}

static tritune_status read_message(reader *r, ProtobufCMessage *message, tritune_call **call) {
  tritune_call_spec spec = {.size = sizeof spec};
  if (message->descriptor == &wire__state__descriptor) {
    const Wire__State *state = (Wire__State *)message;
    if (state->version != 2)
      return tt_invalid(r->error, "its state message has version %d, not 2", state->version);
    return read_call(r, spec, state->kernel_call, state->autotuning_kernel_candidates, call);
  }
  const Wire__AnyCall *any = (Wire__AnyCall *)message;
  if (message->descriptor == &wire__container__descriptor) {
    const Wire__Container *container = (Wire__Container *)message;
    if (container->content_case == WIRE__CONTAINER__CONTENT_BUNDLE)
      return tt_invalid(r->error, "it holds a bundle, not a call");
    if (container->content_case != WIRE__CONTAINER__CONTENT_CALL)
      return tt_invalid(r->error, "it holds a kernel with no grid or arguments, not a call");
    any = container->call;
    r->native = true;
  }
  spec.name = text(r, any->name);
  spec.metadata = any->metadata.data;
  spec.metadata_size = any->metadata.len;
  spec.key = native_text(r, any->key);
  bool plain = any->value_case == WIRE__ANY_CALL__VALUE_KERNEL_CALL;
  const char *matmul = native_text(r, any->matmul);
  spec.driver = "cuda";
  TT_TRY(matmul && !any->value_case ? tritune_call_create(&spec, call, r->error)
                                    : read_call(r, spec, plain ? any->kernel_call : NULL,
                                                any->autotuned_kernel_call, call));
  r->formula = tt_pool_string(&(*call)->pool, matmul);
  return matmul && !r->formula ? tt_no_memory(r->error) : TRITUNE_OK;
}

static tritune_status finish(reader *r, tritune_status status, const char *what) {
  if (!status && r->has_nul) status = tt_invalid(r->error, "a name or source holds a zero byte");
  tt_pool_free(&r->pool);
  return tt_within(status, r->error, "cannot load the %s", what);
}

tritune_status tt_call_load(const void *bytes, size_t size, tritune_call **call,
                            const char **formula, tritune_error *error) {
  reader r = {.error = error};
  ProtobufCMessage *message;
  tritune_call *made = NULL;
  tritune_status status = tt_envelope_open(bytes, size, &r.pool, &message, error);
  if (!status) status = read_message(&r, message, &made);
  status = finish(&r, status, "call");
  if (status) return tritune_call_free(made), status;
  *call = made;
  *formula = r.formula;
  return TRITUNE_OK;
}

tritune_status tt_kernel_from_wire(const ProtobufCMessage *message, tritune_kernel **kernel,
                                   tritune_error *error) {
  reader r = {.native = true, .error = error};
  tritune_kernel *made = NULL;
  tritune_status status = read_kernel(&r, (const Wire__Kernel *)message, NULL, 0, &made);
  status = finish(&r, status, "kernel");
  if (status)
    tritune_kernel_free(made);
  else
    *kernel = made;
  return status;
}

tritune_status tritune_kernel_load(const void *bytes, size_t size, tritune_kernel **kernel,
                                   tritune_error *error) {
  tt_pool pool = {0};
  ProtobufCMessage *message = NULL;
  tritune_status status = tt_envelope_open(bytes, size, &pool, &message, error);
  const Wire__Container *container = (Wire__Container *)message;
  if (!status && (message->descriptor != &wire__container__descriptor ||
                  container->content_case != WIRE__CONTAINER__CONTENT_KERNEL))
    status = tt_invalid(error, "it is not a kernel file; it may be a call or a bundle");
  status = status ? tt_within(status, error, "cannot load the kernel")
                  : tt_kernel_from_wire(&container->kernel->base, kernel, error);
  tt_pool_free(&pool);
  return status;
}
