#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "call/call.h"
#include "call/ptx.h"

tt_attachment *tt_attachment_add(tt_attachments *list, tt_attachment *attachment) {
  attachment->next = atomic_load(list);
  do {
    tt_attachment *earlier = tt_attachment_find(list, attachment->context);
    if (earlier) return attachment->destroy(attachment), earlier;
  } while (!atomic_compare_exchange_weak(list, &attachment->next, attachment));
  return attachment;
}

void tt_attachments_destroy(tt_attachments *list) {
  for (tt_attachment *at = atomic_exchange(list, NULL), *next; at; at = next) {
    next = at->next;
    at->destroy(at);
  }
}

bool tt_kernel_is_host(const tritune_kernel *kernel) {
  return !strcmp(kernel->spec.driver, "host");
}

bool tt_kernel_is_hip(const tritune_kernel *kernel) {
  return !strcmp(kernel->spec.driver, "hip");
}

bool tt_kernel_image_suits(const tritune_kernel *kernel, uint32_t capability) {
  uint32_t built = kernel->image_capability;
  if (!kernel->spec.image) return false;
  if (!built || built == capability) return true;
  /* A cubin runs on later minor versions, unless it has the "a" suffix: from 9.0 on, it may. */
  return built / 10 == capability / 10 && built < capability &&
         (built < 90 || !*kernel->spec.source);
}

tritune_status tt_kernel_check_arch(const tritune_kernel *kernel, const char *arch,
                                    tritune_error *error) {
  const char *built = kernel->spec.image_arch;
  /* Which devices a family such as gfx11-generic covers is for the loader to say. */
  if (!tt_kernel_is_hip(kernel) || !*built || strstr(built, "generic") || !strcmp(built, arch))
    return TRITUNE_OK;
  return tt_fail(error, TRITUNE_DOES_NOT_FIT,
                 "kernel %s holds an hsaco for %s, but the target is %s", kernel->spec.name, built,
                 arch);
}

tt_param_label tt_kernel_param_label(const tritune_kernel *kernel, size_t index) {
  tt_param_label label;
  const char *name = kernel->spec.params[index].name;
  snprintf(label.text, sizeof label.text, name ? "argument %zu (%.60s)" : "argument %zu", index,
           name);
  return label;
}

static tritune_status check_param(const tritune_kernel *kernel, const tritune_param *param,
                                  tritune_error *error) {
  tritune_type type = param->type;
  if (!tritune_type_name(type)) return tt_invalid(error, "its type %d is unknown", (int)type);
  if (type == TRITUNE_BYTES || type == TRITUNE_F8E4M3 || type == TRITUNE_F8E5M2)
    return tt_invalid(error, "%s is a type for buffers, not for parameters", tt_type_label(type));
  if ((unsigned)param->access > TRITUNE_READ_WRITE)
    return tt_invalid(error, "its access %d is unknown", (int)param->access);
  if (param->divisibility > 1 && !tt_type_is_integer(type) && !tt_type_takes_buffer(type))
    return tt_invalid(error, "a %s has no divisibility", tt_type_label(type));
  if (param->layout && (param->layout->rank < 1 || param->layout->rank > 5))
    return tt_invalid(error, "its layout's rank is %u, outside 1 to 5", param->layout->rank);
  if (type == TRITUNE_DESCRIPTOR && strcmp(kernel->spec.driver, "cuda") != 0)
    return tt_fail(error, TRITUNE_UNAVAILABLE, "descriptors are not supported on the %s driver",
                   kernel->spec.driver);
  return TRITUNE_OK;
}

static tritune_status check_declared(tritune_kernel *kernel, const tt_declared *declared,
                                     tritune_error *error) {
  const tritune_kernel_spec *spec = &kernel->spec;
  if (declared->count < spec->param_count || declared->count > spec->param_count + TT_MAX_HIDDEN)
    return tt_invalid(error,
                      "its code declares %zu parameters, of which at most 2 are hidden pointers, "
                      "but %zu are given",
                      declared->count, spec->param_count);
  for (size_t i = 0; i < declared->count; i++) {
    bool hidden = i >= spec->param_count;
    tritune_type type = hidden ? TRITUNE_POINTER : spec->params[i].type;
    bool is_pointer = declared->params[i].is_pointer, is_float = declared->params[i].is_float;
    bool is_integer = declared->params[i].is_integer;
    if (declared->params[i].size == tritune_type_size(type) &&
        (!is_pointer || type == TRITUNE_POINTER) && (!is_float || tt_type_is_float(type)) &&
        (!is_integer || (type != TRITUNE_F32 && type != TRITUNE_F64)))
      continue;
    return tt_invalid(error, "its code declares parameter %zu as a %u-byte %s, but it is %s%s", i,
                      declared->params[i].size,
                      is_pointer   ? "pointer"
                      : is_float   ? "float"
                      : is_integer ? "integer"
                                   : "value",
                      hidden ? "not given" : "given as ", hidden ? "" : tt_type_label(type));
  }
  kernel->hidden_count = declared->count - spec->param_count;
  if (spec->scratch_bytes && !kernel->hidden_count)
    return tt_invalid(error, "it needs global scratch, but its code has no parameter left for it");
  return TRITUNE_OK;
}

static tritune_status check_code(tritune_kernel *kernel, tritune_error *error) {
  tritune_kernel_spec *spec = &kernel->spec;
  tt_declared declared = {0};
  if (spec->image) {
    tt_image_facts facts;
    TT_TRY(tt_image_inspect(spec->image, spec->image_size, spec->name, &facts, &declared, error));
    if (tt_kernel_is_hip(kernel) ? facts.compute_capability
                                 : tt_image_is_hsaco(spec->image, spec->image_size))
      return tt_invalid(error, "its image is %s, but its driver is %s",
                        facts.compute_capability ? "a cubin" : "an hsaco", spec->driver);
    if (facts.warp_size && facts.warp_size != 32 && facts.warp_size != 64)
      return tt_invalid(error, "its hsaco has wavefronts of %u threads", facts.warp_size);
    kernel->image_capability = facts.compute_capability;
    kernel->warp_size = facts.warp_size;
    spec->image_arch = tt_pool_string(&kernel->pool, facts.arch);
    if (kernel->pool.failed) return tt_no_memory(error);
    /* An image does not record the bytes spilled; its stack frame is where they go. */
    if (!spec->registers && !spec->spill_bytes) spec->spill_bytes = facts.frame_bytes;
    if (!spec->registers) spec->registers = facts.registers;
  }
  if (tt_kernel_is_host(kernel)) return TRITUNE_OK;
  kernel->hidden_count = TT_MAX_HIDDEN; /* where the code cannot be read; a surplus is harmless */
  if (declared.known) TT_TRY(check_declared(kernel, &declared, error));
  const char *text = *spec->source || !spec->image ? spec->source : spec->image;
  if (!tt_ptx_entry(text, spec->name, &declared, NULL)) return TRITUNE_OK;
  return check_declared(kernel, &declared, error);
}

static tritune_status check(tritune_kernel *kernel, tritune_error *error) {
  const tritune_kernel_spec *spec = &kernel->spec;
  const uint32_t *cluster = kernel->cluster;
  if (!*spec->source && !spec->image) return tt_invalid(error, "it has no source and no image");
  if (!spec->num_warps) return tt_invalid(error, "num_warps is 0");
  if (spec->scratch_align & (spec->scratch_align - 1))
    return tt_invalid(error, "its scratch alignment %u is no power of two", spec->scratch_align);
  if (spec->options & ~(uint32_t)(TRITUNE_COOPERATIVE | TRITUNE_DEPENDENT))
    return tt_invalid(error, "its launch options 0x%x are unknown", spec->options);
  if (TT_MAX(cluster[0], TT_MAX(cluster[1], cluster[2])) > 1024)
    return tt_invalid(error, "its cluster of (%u, %u, %u) blocks is beyond any device", cluster[0],
                      cluster[1], cluster[2]);
  if (tt_kernel_is_host(kernel)) {
    if (spec->name[tt_identifier_length(spec->name)])
      return tt_invalid(error, "its name is not a C identifier");
    if (spec->num_ctas > 1 || spec->options)
      return tt_fail(error, TRITUNE_UNAVAILABLE,
                     "clusters and launch options are not supported on the host driver");
  }
  if (tt_kernel_is_hip(kernel)) {
    if (*spec->source)
      return tt_invalid(error, "the hip driver compiles no source: give an hsaco as the image");
    if (spec->num_ctas > 1 || spec->options & TRITUNE_DEPENDENT)
      return tt_fail(error, TRITUNE_UNAVAILABLE,
                     "clusters and dependent launches are not supported on the hip driver");
  }
  for (size_t i = 0; i < spec->param_count; i++) {
    tritune_status status = check_param(kernel, &spec->params[i], error);
    if (status) return tt_within(status, error, "parameter %zu", i);
    kernel->buffer_count += tt_type_takes_buffer(spec->params[i].type);
  }
  return check_code(kernel, error);
}

static void copy_spec(tritune_kernel *kernel) {
  tritune_kernel_spec *spec = &kernel->spec;
  tt_pool *pool = &kernel->pool;
  const char **strings[] = {&spec->driver, &spec->name, &spec->source, &spec->ttir,
                            &spec->metadata};
  for (size_t i = 0; i < TT_COUNT(strings); i++)
    *strings[i] = tt_pool_string(pool, *strings[i] ? *strings[i] : "");
  spec->image_arch = "";
  spec->image = spec->image_size ? tt_pool_copy(pool, spec->image, spec->image_size) : NULL;
  tritune_param *params = tt_pool_copy(pool, spec->params, spec->param_count * sizeof *params);
  for (size_t i = 0; params && i < spec->param_count; i++) {
    tritune_param *param = &params[i];
    param->name = param->name && *param->name ? tt_pool_format(pool, "%s", param->name) : NULL;
    if (param->layout) param->layout = tt_pool_copy(pool, param->layout, sizeof *param->layout);
  }
  spec->params = params;
}

static void settle_cluster(tritune_kernel *kernel, const tt_wire_form *form) {
  tritune_kernel_spec *spec = &kernel->spec;
  kernel->form = form ? *form : (tt_wire_form){true, spec->scratch_bytes, spec->scratch_align};
  for (int axis = 0; axis < 3; axis++) {
    uint32_t stated = axis ? 1 : spec->num_ctas;
    if (!kernel->form.has_num_ctas) stated = kernel->form.old_cluster[axis];
    kernel->cluster[axis] = TT_MAX(stated, 1);
  }
  spec->num_ctas = kernel->cluster[0] * kernel->cluster[1] * kernel->cluster[2];
}

tritune_status tt_kernel_create(const tritune_kernel_spec *given, const tt_wire_form *form,
                                tritune_kernel **created, tritune_error *error) {
  tritune_kernel_spec spec;
  TT_TRY(TT_STRUCT_READ(tritune_kernel_spec, metadata, &spec, given, error));
  if (!spec.name || !*spec.name) return tt_invalid(error, "a kernel has no name");
  if (strlen(spec.name) > TT_MAX_NAME)
    return tt_invalid(error, "a kernel's name is longer than the limit of %d", TT_MAX_NAME);
  for (const unsigned char *at = (const unsigned char *)spec.name; *at; at++)
    if (*at <= ' ' || *at > '~')
      return tt_invalid(error, "a kernel's name holds the byte 0x%02x, which no symbol does", *at);
  if (!spec.driver || (strcmp(spec.driver, "cuda") != 0 && strcmp(spec.driver, "hip") != 0 &&
                       strcmp(spec.driver, "host") != 0))
    return tt_invalid(error, "kernel %s: its driver is \"%s\", not \"cuda\", \"hip\" or \"host\"",
                      spec.name, spec.driver ? spec.driver : "");
  if (spec.param_count > TT_MAX_PARAMS)
    return tt_invalid(error, "kernel %s has %zu parameters; the limit is %d", spec.name,
                      spec.param_count, TT_MAX_PARAMS);
  if ((spec.param_count && !spec.params) || (spec.image_size && !spec.image))
    return tt_invalid(error, "kernel %s: its params or image is NULL, with a size", spec.name);

  tritune_kernel *kernel = calloc(1, sizeof *kernel);
  if (!kernel) return tt_no_memory(error);
  kernel->spec = spec;
  atomic_init(&kernel->references, 1);
  if (!spec.num_warps && tt_kernel_is_host(kernel)) kernel->spec.num_warps = 1;
  copy_spec(kernel);
  settle_cluster(kernel, form);
  tritune_status status = kernel->pool.failed ? tt_no_memory(error) : check(kernel, error);
  if (status) return tritune_kernel_free(kernel), tt_within(status, error, "kernel %s", spec.name);
  kernel->source_hash = tt_hash_of(kernel->spec.source, strlen(kernel->spec.source));
  kernel->image_hash = tt_hash_of(spec.image, spec.image_size);
  *created = kernel;
  return TRITUNE_OK;
}

tritune_status tritune_kernel_create(const tritune_kernel_spec *spec, tritune_kernel **kernel,
                                     tritune_error *error) {
  return tt_kernel_create(spec, NULL, kernel, error);
}

const tritune_kernel_spec *tritune_kernel_describe(const tritune_kernel *kernel) {
  return &kernel->spec;
}

tritune_kernel *tt_kernel_retain(tritune_kernel *kernel) {
  if (kernel) atomic_fetch_add(&kernel->references, 1);
  return kernel;
}

void tritune_kernel_free(tritune_kernel *kernel) {
  if (!kernel || atomic_fetch_sub(&kernel->references, 1) > 1) return;
  tt_attachments_destroy(&kernel->launchers);
  tt_pool_free(&kernel->pool);
  free(kernel);
}

static uint64_t magnitude(const tritune_arg *arg) {
  switch (arg->type) {
  case TRITUNE_I8: return (uint64_t)abs(arg->value.i8);
  case TRITUNE_I16: return (uint64_t)abs(arg->value.i16);
  case TRITUNE_I32: return (uint64_t)llabs(arg->value.i32);
  case TRITUNE_I64: return arg->value.i64 < 0 ? -arg->value.u64 : arg->value.u64;
  default: return tt_arg_bits(arg);
  }
}

static tritune_status check_descriptor(const tritune_param *param, const tritune_descriptor *given,
                                       bool launching, tritune_error *error) {
  TT_TRY(tt_descriptor_validate(given, error));
  if (launching && (uintptr_t)given->data % 16)
    return tt_invalid(error, "the descriptor's base %p is not aligned to 16 bytes", given->data);
  const tritune_descriptor *layout = param->layout;
  if (layout && (layout->element != given->element || layout->swizzle != given->swizzle ||
                 layout->rank != given->rank ||
                 memcmp(layout->block, given->block, given->rank * sizeof *given->block) != 0))
    return tt_invalid(error, "the descriptor's element, swizzle, rank or block is not the one that "
                             "the kernel was compiled for");
  return TRITUNE_OK;
}

static inline tritune_status check_arg(const tritune_param *param, const tritune_arg *arg,
                                       bool launching, tritune_error *error) {
  if (arg->type != param->type)
    return tt_invalid(error, "it is %s, but the kernel takes %s", tt_type_label(arg->type),
                      tt_type_label(param->type));
  if (arg->type == TRITUNE_DESCRIPTOR)
    return check_descriptor(param, arg->value.descriptor, launching, error);
  if (param->divisibility <= 1) return TRITUNE_OK;
  if (arg->type == TRITUNE_POINTER) {
    if (!launching || tt_divides(param->divisibility, arg->value.u64)) return TRITUNE_OK;
    return tt_invalid(error, "the address %p is not aligned to %" PRIu64 " bytes",
                      arg->value.pointer, param->divisibility);
  }
  if (tt_divides(param->divisibility, magnitude(arg))) return TRITUNE_OK;
  return tt_invalid(error,
                    "the kernel was compiled for a multiple of %" PRIu64 ", not for %" PRIu64,
                    param->divisibility, magnitude(arg));
}

tritune_status tt_kernel_check_args(const tritune_kernel *kernel, const tritune_arg *args,
                                    size_t count, bool launching, tritune_error *error) {
  const tritune_kernel_spec *spec = &kernel->spec;
  if (count != spec->param_count || (count && !args))
    return tt_invalid(error, "kernel %s takes %zu arguments, but %zu are given", spec->name,
                      spec->param_count, args ? count : 0);
  for (size_t i = 0; i < count; i++) {
    tritune_status status = check_arg(&spec->params[i], &args[i], launching, error);
    if (status)
      return tt_within(status, error, "kernel %s, %s", spec->name,
                       tt_kernel_param_label(kernel, i).text);
  }
  return TRITUNE_OK;
}
