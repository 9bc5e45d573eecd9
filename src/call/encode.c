/* From kernels and calls to messages. The messages borrow their strings and arrays. */
#include "call/call.h"
#include "call/envelope.h"
#include "wire.pb-c.h"

typedef struct writer {
  tt_pool pool;
  bool native;    /* inside the container, where tritune's own fields count */
  bool code_only; /* leave out the source of a kernel that has an image */
} writer;

static Wire__Nvidia *write_descriptor(writer *w, const tritune_descriptor *from) {
  Wire__Nvidia *to = tt_wire_new(&w->pool, &wire__nvidia__descriptor);
  if (!to) return NULL;
  to->elem_type = from->element;
  to->swizzle = from->swizzle;
  to->oob_fill = from->oob_fill;
  to->n_shape = to->n_strides = to->n_block_shape = from->rank;
  to->shape = (uint64_t *)from->shape;
  to->strides = (uint64_t *)from->strides;
  to->block_shape = (uint32_t *)from->block;
  return to;
}

static Wire__Parameter *write_arg(writer *w, const tritune_param *param, const tritune_arg *arg) {
  Wire__Parameter *to = tt_wire_new(&w->pool, &wire__parameter__descriptor);
  if (!to) return NULL;
#define SCALAR(NAME, field, type)                                                                  \
  case type:                                                                                       \
    to->value_case = WIRE__PARAMETER__VALUE_##NAME;                                                \
    to->field = arg->value.field;                                                                  \
    break
  switch (arg->type) {
    SCALAR(BOOLEAN, boolean, TRITUNE_BOOL);
    SCALAR(I32, i32, TRITUNE_I32);
    SCALAR(U32, u32, TRITUNE_U32);
    SCALAR(I64, i64, TRITUNE_I64);
    SCALAR(U64, u64, TRITUNE_U64);
    SCALAR(F32, f32, TRITUNE_F32);
    SCALAR(F64, f64, TRITUNE_F64);
  case TRITUNE_POINTER:
    to->value_case = WIRE__PARAMETER__VALUE_ARRAY;
    if (!(to->array = tt_wire_new(&w->pool, &wire__array__descriptor))) return NULL;
    to->array->bytes_to_zero = arg->value.bytes_to_zero;
    to->array->ptr_divisibility = param->divisibility;
    break;
  case TRITUNE_DESCRIPTOR:
    to->value_case = WIRE__PARAMETER__VALUE_TENSOR_DESCRIPTOR;
    if (!(to->tensor_descriptor = tt_wire_new(&w->pool, &wire__tensor_descriptor__descriptor)))
      return NULL;
    to->tensor_descriptor->nvidia = write_descriptor(w, arg->value.descriptor);
    break;
  default: to->value_case = WIRE__PARAMETER__VALUE_NARROW; to->narrow = (uint32_t)tt_arg_bits(arg);
  }
  return to;
}

static void write_native_fields(writer *w, const tritune_kernel_spec *spec, Wire__Kernel *to) {
  to->driver = tt_wire_text(spec->driver);
  to->options = spec->options;
  to->metadata = tt_wire_text(spec->metadata);
  to->registers = spec->registers;
  to->spill_bytes = spec->spill_bytes;
  to->n_declarations = spec->param_count;
  to->declarations = TT_NEW(&w->pool, Wire__Declaration *, spec->param_count);
  for (size_t i = 0; to->declarations && i < spec->param_count; i++) {
    const tritune_param *param = &spec->params[i];
    Wire__Declaration *one = to->declarations[i] =
        tt_wire_new(&w->pool, &wire__declaration__descriptor);
    if (!one) return;
    one->type = param->type;
    one->access = param->access;
    one->divisibility = param->divisibility;
    one->name = tt_wire_text(param->name);
    if (param->layout) one->layout = write_descriptor(w, param->layout);
  }
}

static Wire__Kernel *write_kernel(writer *w, const tritune_kernel *kernel) {
  const tritune_kernel_spec *spec = &kernel->spec;
  const tt_wire_form *form = &kernel->form;
  Wire__Kernel *to = tt_wire_new(&w->pool, &wire__kernel__descriptor);
  if (!to) return NULL;
  to->kernel_name = tt_wire_text(spec->name);
  to->num_warps = spec->num_warps;
  to->shared_mem_bytes = spec->shared_bytes;
  if (!w->code_only || !spec->image) to->ptx = tt_wire_text(spec->source);
  if (!w->code_only) to->ttir = tt_wire_text(spec->ttir);
  to->compute_capability = spec->compute_capability;
  to->cluster_dim_0 = form->old_cluster[0];
  to->cluster_dim_1 = form->old_cluster[1];
  to->cluster_dim_2 = form->old_cluster[2];
  to->num_ctas = spec->num_ctas;
  to->global_scratch_size = spec->scratch_bytes;
  to->global_scratch_align = spec->scratch_align;
  if (form->has_num_ctas) to->has_num_ctas_case = WIRE__KERNEL__HAS_NUM_CTAS_NUM_CTAS;
  if (form->has_scratch_size)
    to->has_scratch_size_case = WIRE__KERNEL__HAS_SCRATCH_SIZE_GLOBAL_SCRATCH_SIZE;
  if (form->has_scratch_align)
    to->has_scratch_align_case = WIRE__KERNEL__HAS_SCRATCH_ALIGN_GLOBAL_SCRATCH_ALIGN;
  if (spec->image && (to->module_image = tt_wire_new(&w->pool, &wire__module_image__descriptor))) {
    to->module_image->object_file = (ProtobufCBinaryData){spec->image_size, (uint8_t *)spec->image};
    to->module_image->kernel_name = to->kernel_name;
    to->module_image->shared_mem_bytes = spec->shared_bytes;
  }
  if (w->native) write_native_fields(w, spec, to);
  return to;
}

ProtobufCMessage *tt_kernel_to_wire(const tritune_kernel *kernel, tt_pool *pool) {
  writer w = {.pool = *pool, .native = true};
  Wire__Kernel *message = write_kernel(&w, kernel);
  *pool = w.pool;
  return (ProtobufCMessage *)message;
}

static Wire__KernelCall *write_launch(writer *w, const tritune_config *config) {
  Wire__KernelCall *to = tt_wire_new(&w->pool, &wire__kernel_call__descriptor);
  if (!to) return NULL;
  to->kernel = write_kernel(w, config->kernel);
  to->grid_0 = config->grid[0];
  to->grid_1 = config->grid[1];
  to->grid_2 = config->grid[2];
  to->n_parameters = config->arg_count;
  to->parameters = TT_NEW(&w->pool, Wire__Parameter *, config->arg_count);
  for (size_t i = 0; to->parameters && i < config->arg_count; i++)
    to->parameters[i] = write_arg(w, &config->kernel->spec.params[i], &config->args[i]);
  return to;
}

static Wire__AutotunedCall *write_set(writer *w, const tritune_call *call) {
  const tritune_call_spec *spec = &call->spec;
  Wire__AutotunedCall *to = tt_wire_new(&w->pool, &wire__autotuned_call__descriptor);
  Wire__Config **configs = TT_NEW(&w->pool, Wire__Config *, call->config_count);
  Wire__Alias **aliases = TT_NEW(&w->pool, Wire__Alias *, spec->alias_count);
  if (!to || !configs || !aliases) return NULL;
  for (size_t i = 0; i < call->config_count; i++) {
    const tritune_config *config = call->configs[i];
    if (!(configs[i] = tt_wire_new(&w->pool, &wire__config__descriptor))) return NULL;
    configs[i]->kernel_call = write_launch(w, config);
    configs[i]->description = tt_wire_text(config->description);
    if (!w->native) continue;
    configs[i]->identity = tt_wire_text(config->identity);
    configs[i]->is_default = config->is_default;
    configs[i]->tag = config->tag;
  }
  for (size_t i = 0; i < spec->alias_count; i++) {
    if (!(aliases[i] = tt_wire_new(&w->pool, &wire__alias__descriptor))) return NULL;
    aliases[i]->input_buffer_idx = spec->aliases[i].input;
    aliases[i]->output_buffer_idx = spec->aliases[i].output;
    aliases[i]->buffer_size_bytes = spec->aliases[i].bytes;
  }
  to->name = tt_wire_text(spec->set_name);
  to->configs = configs;
  to->n_configs = call->config_count;
  to->input_output_aliases = aliases;
  to->n_input_output_aliases = spec->alias_count;
  return to;
}

/* What in the call jaxlib's format cannot hold, or NULL. Hints (parameters' names and access, a
 * kernel's metadata, tags) do not count: that format drops them. */
static const char *beyond_jaxlib(const tritune_call *call) {
  if (!strcmp(call->spec.driver, "host")) return "host kernels";
  if (call->spec.key) return "a key";
  if (call->matmul) return "a matmul";
  for (size_t c = 0; c < call->config_count; c++) {
    const tritune_config *config = call->configs[c];
    const tritune_kernel_spec *kernel = &config->kernel->spec;
    if (tt_kernel_is_hip(config->kernel) && !tt_image_is_hsaco(kernel->image, kernel->image_size))
      return "a hip image that is no plain hsaco";
    if (kernel->options) return "launch options";
    if (config->identity) return "a config's identity";
    if (config->is_default && c) return "a default config other than the first";
    for (size_t i = 0; i < config->arg_count; i++)
      if (tritune_type_size(config->args[i].type) < 4 && config->args[i].type != TRITUNE_BOOL)
        return "8- and 16-bit scalars";
  }
  return NULL;
}

static tritune_status seal(writer *w, const void *message, tt_envelope envelope, void **bytes,
                           size_t *size, tritune_error *error) {
  tritune_status status = w->pool.failed ? tt_no_memory(error)
                                         : tt_envelope_seal(message, envelope, bytes, size, error);
  tt_pool_free(&w->pool);
  return tt_within(status, error, "cannot save");
}

static tritune_status seal_call(writer *w, Wire__AnyCall *any, tt_envelope envelope, void **bytes,
                                size_t *size, tritune_error *error) {
  Wire__Container container = WIRE__CONTAINER__INIT;
  container.content_case = WIRE__CONTAINER__CONTENT_CALL;
  container.call = any;
  return seal(w, w->native ? &container.base : &any->base, envelope, bytes, size, error);
}

static Wire__AnyCall write_call(writer *w, const tritune_call *call) {
  const tritune_call_spec *spec = &call->spec;
  const tritune_config *first = tritune_call_config(call, 0);
  Wire__AnyCall any = WIRE__ANY_CALL__INIT;
  any.name = tt_wire_text(spec->name);
  any.metadata = (ProtobufCBinaryData){spec->metadata_size, (uint8_t *)spec->metadata};
  if (w->native) any.key = tt_wire_text(spec->key), any.matmul = tt_wire_text(call->matmul);
  if (!first) return any;
  if (call->config_count > 1 || spec->set_name || spec->alias_count || first->identity) {
    any.value_case = WIRE__ANY_CALL__VALUE_AUTOTUNED_KERNEL_CALL;
    any.autotuned_kernel_call = write_set(w, call);
  } else {
    any.value_case = WIRE__ANY_CALL__VALUE_KERNEL_CALL;
    any.kernel_call = write_launch(w, first);
  }
  return any;
}

tritune_status tt_call_save_whole(const tritune_call *call, void **bytes, size_t *size,
                                  tritune_error *error) {
  writer w = {.native = true};
  Wire__AnyCall any = write_call(&w, call);
  return seal_call(&w, &any, TT_CONTAINER, bytes, size, error);
}

tritune_status tritune_call_save(const tritune_call *call, tritune_format format, void **bytes,
                                 size_t *size, tritune_error *error) {
  if (!call || !(call->config_count || call->matmul))
    return tt_invalid(error, "cannot save a call with no configs");
  if ((unsigned)format > TRITUNE_FORMAT_STATE)
    return tt_invalid(error, "unknown format %d", format);
  const char *obstacle = beyond_jaxlib(call);
  if (obstacle && format == TRITUNE_FORMAT_CALL)
    return tt_call_save_whole(call, bytes, size, error);
  if (obstacle) return tt_invalid(error, "jaxlib's format cannot hold %s", obstacle);
  for (size_t i = 0; format == TRITUNE_FORMAT_STATE && i < call->config_count; i++)
    if (!call->configs[i]->kernel->spec.image)
      return tt_invalid(error, "config %zu has no image, which the state needs: compile it", i);

  writer w = {0};
  Wire__AnyCall any = write_call(&w, call);
  if (format != TRITUNE_FORMAT_STATE)
    return seal_call(&w, &any, format == TRITUNE_FORMAT_CALL ? TT_COMPRESSED : TT_BARE, bytes, size,
                     error);
  Wire__State state = WIRE__STATE__INIT;
  state.version = 2;
  if (any.value_case == WIRE__ANY_CALL__VALUE_KERNEL_CALL)
    state.kernel_call = any.kernel_call;
  else
    state.autotuning_kernel_candidates = any.autotuned_kernel_call;
  return seal(&w, &state, TT_BARE, bytes, size, error);
}

tritune_status tt_config_save(const tritune_config *config, void **bytes, size_t *size,
                              tritune_error *error) {
  writer w = {.native = true, .code_only = true};
  Wire__AnyCall any = WIRE__ANY_CALL__INIT;
  any.value_case = WIRE__ANY_CALL__VALUE_KERNEL_CALL;
  any.kernel_call = write_launch(&w, config);
  return seal_call(&w, &any, TT_QUICK_CONTAINER, bytes, size, error);
}

tritune_status tritune_kernel_save(const tritune_kernel *kernel, void **bytes, size_t *size,
                                   tritune_error *error) {
  if (!kernel) return tt_invalid(error, "the kernel is NULL");
  writer w = {.native = true};
  Wire__Container container = WIRE__CONTAINER__INIT;
  container.content_case = WIRE__CONTAINER__CONTENT_KERNEL;
  container.kernel = write_kernel(&w, kernel);
  return seal(&w, &container, TT_CONTAINER, bytes, size, error);
}
