/* What makes two problems, or two candidates, the same. Changing a recipe here orphans stored
 * records. The key's parts are text, so that a miss can be explained. */
#include <inttypes.h>

#include "tune/problem.h"

const char *const tt_key_part_names[TT_KEY_PARTS] = {"name",   "arguments", "scalars",
                                                     "device", "compiler",  "settings"};
const char *const tt_key_settings[] = {"check",
                                       "compare",
                                       "tolerance",
                                       "fail_on_check",
                                       "reference_only",
                                       "allow_spills",
                                       "prefer_less_scratch",
                                       "scratch_window",
                                       "l2",
                                       NULL};

static void hash_arg(tt_hash *hash, const tritune_arg *arg) {
  if (arg->type != TRITUNE_DESCRIPTOR) return tt_hash_add_number(hash, arg->value.u64);
  const tritune_descriptor *d = arg->value.descriptor;
  tt_hash_add(hash, (uint32_t[]){d->element, d->swizzle, d->oob_fill}, 3 * sizeof(uint32_t));
  tt_hash_add(hash, d->shape, d->rank * sizeof *d->shape);
  tt_hash_add(hash, d->strides, d->rank * sizeof *d->strides);
  tt_hash_add(hash, d->block, d->rank * sizeof *d->block);
}

static tt_hash identify(const tt_problem *p, const tritune_config *config) {
  tt_hash hash = {0};
  if (config->identity) return tt_hash_add_string(&hash, config->identity), hash;
  const tritune_kernel *kernel = config->kernel;
  const tritune_kernel_spec *spec = &kernel->spec;
  hash = tt_kernel_image_suits(kernel, p->context->capability) ? kernel->image_hash
                                                               : kernel->source_hash;
  uint32_t options[] = {spec->num_warps,     kernel->cluster[0], kernel->cluster[1],
                        kernel->cluster[2],  spec->shared_bytes, spec->scratch_bytes,
                        spec->scratch_align, spec->options};
  tt_hash_add_string(&hash, spec->name);
  tt_hash_add(&hash, options, sizeof options);
  /* Under a front end's key the grid and scalars vary, and the description tells configs apart. */
  bool keyed = p->call->spec.key;
  if (keyed)
    tt_hash_add_string(&hash, config->description);
  else
    tt_hash_add(&hash, config->grid, sizeof config->grid);
  for (size_t i = 0; i < config->arg_count; i++) {
    tt_hash_add_number(&hash, config->args[i].type);
    if (!keyed) hash_arg(&hash, &config->args[i]);
  }
  return hash;
}

static void describe_arguments(const tt_problem *p, tt_text *text) {
  for (size_t i = 0; i < p->used_count; i++) {
    if (i) tt_text_add(text, ", ");
    tt_buffer_describe(&p->buffers[i], text);
    /* A config can be right on separate buffers and wrong in place. */
    size_t other = 0;
    while (other < i && !tt_views_overlap(&p->views[other], &p->views[i])) other++;
    if (other < i)
      tt_text_add(text, " at buffer %zu%+" PRIdPTR, other,
                  (intptr_t)p->buffers[i].data - (intptr_t)p->buffers[other].data);
  }
}

/* The scalars that all candidates share. One that varies belongs to the candidates' identities. */
static void describe_scalars(const tt_problem *p, tt_text *text) {
  const tritune_config *first = p->candidates[0].listed;
  for (size_t i = 0; i < first->arg_count; i++) {
    const tritune_arg *arg = &first->args[i];
    if (tt_type_takes_buffer(arg->type)) continue;
    bool shared = true;
    for (size_t c = 1; shared && c < p->count; c++) {
      const tritune_config *other = p->candidates[c].listed;
      shared = !other->kernel || (i < other->arg_count && other->args[i].type == arg->type &&
                                  other->args[i].value.u64 == arg->value.u64);
    }
    tt_text_add(text, "%s%s ", text->length ? ", " : "", tt_type_label(arg->type));
    if (!shared)
      tt_text_add(text, "*");
    else if (arg->type == TRITUNE_I32)
      tt_text_add(text, "%" PRId32, arg->value.i32);
    else if (arg->type == TRITUNE_I64)
      tt_text_add(text, "%" PRId64, arg->value.i64);
    else if (tt_type_is_float(arg->type))
      tt_text_add(text, "0x%" PRIx64, arg->value.u64);
    else
      tt_text_add(text, "%" PRIu64, arg->value.u64);
  }
}

static tritune_status describe_compiler(tt_problem *p, tt_text *text, tritune_error *error) {
  for (size_t i = 0; i < p->count; i++) {
    const tritune_kernel *kernel = p->candidates[i].listed->kernel;
    if (!kernel || !*kernel->spec.source || tt_kernel_image_suits(kernel, p->context->capability))
      continue;
    const tt_toolchain *toolchain;
    TT_TRY(tt_compiler_toolchain(&p->compiler, &toolchain, error));
    tt_text_add(text, "%s", toolchain->identity);
    if (!toolchain->argv) tt_text_add(text, " %d", p->context->runtime_version);
    return TRITUNE_OK;
  }
  tt_text_add(text, "none");
  return TRITUNE_OK;
}

static void describe_settings(const tt_problem *p, tt_text *text) {
  for (const char *const *name = tt_key_settings; *name; name++)
    tt_text_add(text, "%s=%s ", *name, tritune_settings_get(p->settings, *name));
  tt_text_add(text, "reference=%d", tt_problem_has_reference(p));
}

tritune_status tt_problem_make_key(tt_problem *p, tritune_error *error) {
  tt_text parts[TT_KEY_PARTS] = {0};
  TT_TRY(describe_compiler(p, &parts[TT_KEY_COMPILER], error));
  tt_text_add(&parts[TT_KEY_NAME], "%s", p->name);
  if (p->call->spec.key) {
    tt_text_add(&parts[TT_KEY_ARGUMENTS], "%s", p->call->spec.key);
  } else {
    describe_arguments(p, &parts[TT_KEY_ARGUMENTS]);
    describe_scalars(p, &parts[TT_KEY_SCALARS]);
  }
  tt_text_add(&parts[TT_KEY_DEVICE], "%s, %s", p->context->name, p->context->arch);
  /* A partitioned GPU keeps its name. */
  if (p->context->capability)
    tt_text_add(&parts[TT_KEY_DEVICE], ", %u cores", p->context->info.cores);
  describe_settings(p, &parts[TT_KEY_SETTINGS]);
  tt_hash_add_string(&p->address.name, p->name);
  for (size_t i = 0; i < TT_KEY_PARTS; i++) {
    p->pool.failed |= parts[i].failed;
    p->key[i] = tt_pool_format(&p->pool, "%s", tt_text_get(&parts[i]));
    tt_hash_add_string(&p->address.problem, tt_text_get(&parts[i]));
    tt_text_free(&parts[i]);
  }

  tt_hash set = {0}; /* a sum, since the order of the candidates does not count */
  for (size_t i = 0; i < p->count; i++) {
    tt_hash *identity = &p->candidates[i].found.identity;
    *identity = identify(p, p->candidates[i].listed);
    for (size_t j = 0; j < i; j++) /* a config that is listed twice is two candidates */
      if (tt_hash_equal(*identity, p->candidates[j].found.identity))
        tt_hash_add_string(identity, "again");
    set = (tt_hash){set.high + identity->high, set.low + identity->low};
  }
  p->identity = p->address.problem;
  tt_hash_add(&p->identity, &set, sizeof set);
  return p->pool.failed ? tt_no_memory(error) : TRITUNE_OK;
}
