#include "problem/key.h"

#include <inttypes.h>

#include "problem/sizes.h"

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

/* Empty text counts as none, as it does in a saved call. */
static bool is_given(const char *text) {
  return text && *text;
}

static tt_hash hash_config(const tt_problem *p, const tritune_config *config, bool keyed) {
  const tritune_kernel *kernel = config->kernel;
  const tritune_kernel_spec *spec = &kernel->spec;
  tt_hash hash = tt_kernel_image_suits(kernel, p->context->capability) ? kernel->image_hash
                                                                       : kernel->source_hash;
  uint32_t options[] = {spec->num_warps,     kernel->cluster[0], kernel->cluster[1],
                        kernel->cluster[2],  spec->shared_bytes, spec->scratch_bytes,
                        spec->scratch_align, spec->options};
  tt_hash_add_string(&hash, spec->name);
  tt_hash_add(&hash, options, sizeof options);
  /* Under a front end's key the grid and scalars vary, and the description tells configs apart. */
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

tt_hash tt_key_launch(const tt_problem *p, const tritune_config *config) {
  return hash_config(p, config, false);
}

tt_hash tt_key_identify(const tt_problem *p, const tritune_config *config) {
  if (config->kernel && !is_given(config->identity)) return hash_config(p, config, p->is_keyed);
  tt_hash hash = {0};
  tt_hash_add_string(&hash, config->identity);
  return hash;
}

static bool is_only_read(const tt_arguments *a, size_t index) {
  for (size_t i = 0; i < a->count; i++)
    if (a->buffers[i].access != TRITUNE_READ && tt_views_overlap(&a->views[i], &a->views[index]))
      return false;
  return true;
}

/* With `inputs_apart`, as if the memory that is only read had a copy for each of its buffers.
 * `stated` is NULL, or has for each buffer NULL or a description to use. */
static void describe_layout(const tt_arguments *a, bool inputs_apart, const char *const *stated,
                            tt_text *text) {
  for (size_t i = 0; i < a->used_count; i++) {
    if (i) tt_text_add(text, ", ");
    if (stated && stated[i])
      tt_text_add(text, "%s", stated[i]);
    else
      tt_buffer_describe(&a->buffers[i], text);
    /* A config can be right on separate buffers and wrong in place. */
    size_t other = 0;
    while (other < i && !tt_views_overlap(&a->views[other], &a->views[i])) other++;
    if (other < i && !(inputs_apart && is_only_read(a, i)))
      tt_text_add(text, " at buffer %zu%+" PRIdPTR, other,
                  (intptr_t)a->buffers[i].data - (intptr_t)a->buffers[other].data);
  }
}

static void describe_arguments(const tt_arguments *a, tt_text *text) {
  describe_layout(a, false, NULL, text);
}

/* The first candidate whose argument differs from that of candidate `from`, or TT_NONE. */
static size_t find_differing(const tt_space *space, size_t from, size_t without, size_t index) {
  const tritune_arg *arg = &space->candidates[from].listed->args[index];
  for (size_t c = from + 1; c < space->count; c++) {
    const tritune_config *other = space->candidates[c].listed;
    if (c != without && other->kernel &&
        (index >= other->arg_count || other->args[index].type != arg->type ||
         other->args[index].value.u64 != arg->value.u64))
      return c;
  }
  return TT_NONE;
}

/* Another list of candidates: one lacks a candidate, or has one more that varies an argument. */
typedef struct variation {
  size_t without, varied;
} variation;

/* The scalars that all candidates share. One that varies belongs to the candidates' identities. */
static void describe_scalars(const tt_space *space, variation list, tt_text *text) {
  size_t from = list.without == 0;
  const tritune_config *first = space->candidates[from].listed;
  for (size_t i = 0; i < first->arg_count; i++) {
    const tritune_arg *arg = &first->args[i];
    if (tt_type_takes_buffer(arg->type)) continue;
    bool shared = i != list.varied && find_differing(space, from, list.without, i) == TT_NONE;
    tt_text_add(text, "%s%s ", text->length ? ", " : "", tt_type_label(arg->type));
    if (!shared)
      tt_text_add(text, "*");
    else if (arg->type == TRITUNE_I32)
      tt_text_add(text, "%" PRId32, arg->value.i32);
    else if (arg->type == TRITUNE_I64)
      tt_text_add(text, "%" PRId64, arg->value.i64);
    else if (tt_type_is_float(arg->type))
      tt_text_add(text, "0x%" PRIx64, arg->value.u64); /* exact, and the same in every locale */
    else
      tt_text_add(text, "%" PRIu64, arg->value.u64);
  }
}

/* A backend's identities stand for its own compiler. Ours may yet be given its source, so the flags
 * count, but it is not run to ask for its version. */
static tritune_status describe_compiler(tt_problem *p, const tt_space *space,
                                        const tt_captured *captured, tt_text *text,
                                        tritune_error *error) {
  bool deferred = space->omitted_count || space->searched;
  for (size_t i = 0; i < space->count; i++) {
    const tt_candidate *c = &space->candidates[i];
    const tritune_kernel *kernel = c->listed->kernel;
    if (kernel ? captured && captured->by_backend[i] : c->backend->compile != NULL) {
      deferred = true;
      continue;
    }
    if (!kernel || !*kernel->spec.source || tt_kernel_image_suits(kernel, p->context->capability))
      continue;
    TT_TRY(tt_toolchain_find(p->settings, p->context->capability, &p->pool, &p->toolchain, error));
    tt_text_add(text, "%s", p->toolchain.identity);
    if (!p->toolchain.argv) tt_text_add(text, " %d", p->context->runtime_version);
    return TRITUNE_OK;
  }
  const char *flags = p->context->capability                  ? p->settings->ptxas_flags
                      : p->context->driver == &tt_host_driver ? p->settings->cc_flags
                                                              : "";
  tt_text_add(text, "%s", deferred ? "a backend's" : "none");
  if (deferred && *flags) tt_text_add(text, " %s", flags);
  return TRITUNE_OK;
}

/* Only names that may be this kernel's count, so that naming another's keeps this one's results. */
static void describe_names(const tt_problem *p, const char *setting, const char *list,
                           tt_text *text) {
  tt_pool pool = {0};
  char *rest = tt_pool_string(&pool, list);
  const char *name = tt_next_argument_name(&rest, p->name, NULL);
  if (name) tt_text_add(text, " %s=%s", setting, name);
  while ((name = tt_next_argument_name(&rest, p->name, NULL))) tt_text_add(text, ",%s", name);
  text->failed |= pool.failed;
  tt_pool_free(&pool);
}

static void describe_settings(const tt_problem *p, tt_text *text) {
  for (const char *const *name = tt_key_settings; *name; name++)
    tt_text_add(text, "%s=%s ", *name, tritune_settings_get(p->settings, *name));
  tt_text_add(text, "reference=%d", p->has_reference);
  describe_names(p, "outputs", p->settings->outputs, text);
  describe_names(p, "uncompared", p->settings->uncompared, text);
}

/* With other texts for the parts that have one. */
static tt_hash hash_key_with(const tt_problem *p, const char *const texts[TT_KEY_PARTS]) {
  tt_hash hash = {0};
  for (size_t i = 0; i < TT_KEY_PARTS; i++)
    tt_hash_add_string(&hash, texts[i] ? texts[i] : p->key[i]);
  return hash;
}

/* With other text for one part. */
static tt_hash hash_key(const tt_problem *p, size_t part, const char *text) {
  const char *texts[TT_KEY_PARTS] = {0};
  texts[part] = text;
  return hash_key_with(p, texts);
}

/* A config that is right on separate inputs is right where one array is given for several. Returns
 * whether to go on. */
static bool visit_with_inputs_apart(const tt_problem *p,
                                    bool (*visit)(void *user, tt_address address), void *user) {
  tt_text own = {0}, apart = {0};
  const char *whole = p->key[TT_KEY_ARGUMENTS];
  bool go_on = true;
  describe_arguments(&p->arguments, &own);
  describe_layout(&p->arguments, true, NULL, &apart);
  if (apart.length < own.length && !strncmp(whole, tt_text_get(&own), own.length)) {
    tt_text_add(&apart, "%s", whole + own.length);
    tt_hash problem = hash_key(p, TT_KEY_ARGUMENTS, tt_text_get(&apart));
    go_on = visit(user, (tt_address){p->address.name, problem});
  }
  tt_text_free(&own);
  tt_text_free(&apart);
  return go_on;
}

void tt_key_visit_restated(const tt_problem *p, const char *const *buffers, const char *scalars,
                           bool (*visit)(void *user, tt_address address), void *user) {
  const char *backends = strstr(p->key[TT_KEY_ARGUMENTS], "; ");
  tt_hash last = {0};
  bool go_on = !p->is_keyed;
  for (int inputs_apart = 0; go_on && inputs_apart < 2; inputs_apart++) {
    tt_text arguments = {0};
    describe_layout(&p->arguments, inputs_apart, buffers, &arguments);
    tt_text_add(&arguments, "%s", backends ? backends : "");
    const char *texts[TT_KEY_PARTS] = {
        [TT_KEY_ARGUMENTS] = tt_text_get(&arguments), [TT_KEY_SCALARS] = scalars};
    tt_hash problem = hash_key_with(p, texts);
    go_on = !tt_hash_equal(problem, last) && visit(user, (tt_address){p->address.name, problem});
    last = problem;
    tt_text_free(&arguments);
  }
}

static void apply_buckets(tt_problem *p) {
  tt_text rounded = {0}, family = {0};
  if (tt_sizes_round(p->key[TT_KEY_ARGUMENTS], p->settings->buckets, p->name, &rounded, &family)) {
    p->key[TT_KEY_ARGUMENTS] = tt_pool_format(&p->pool, "%s", tt_text_get(&rounded));
    p->family = hash_key(p, TT_KEY_ARGUMENTS, tt_text_get(&family));
  }
  p->pool.failed |= rounded.failed || family.failed;
  tt_text_free(&rounded);
  tt_text_free(&family);
}

void tt_key_visit_near(const tt_problem *p, const tt_space *space,
                       bool (*visit)(void *user, tt_address address), void *user) {
  if (!visit_with_inputs_apart(p, visit, user) || space->searched) return;
  const tritune_config *first = space->candidates[0].listed;
  bool go_on = *p->key[TT_KEY_SCALARS] && space->count > 1;
  for (size_t i = 0; go_on && i <= first->arg_count; i++) {
    variation other = {0, TT_NONE};
    if (i < first->arg_count && tt_type_takes_buffer(first->args[i].type)) continue;
    if (i < first->arg_count) other.without = find_differing(space, 0, TT_NONE, i);
    if (other.without == TT_NONE) other.varied = i;
    tt_text scalars = {0};
    describe_scalars(space, other, &scalars);
    if (strcmp(tt_text_get(&scalars), p->key[TT_KEY_SCALARS]) != 0)
      go_on = visit(
          user, (tt_address){p->address.name, hash_key(p, TT_KEY_SCALARS, tt_text_get(&scalars))});
    tt_text_free(&scalars);
  }
}

tritune_status tt_key_make(tt_problem *p, tt_space *space, const tt_question *question,
                           tritune_error *error) {
  const tt_captured *captured = question->captured;
  p->is_keyed = is_given(p->call->spec.key) && !question->ignores_key;
  tt_text parts[TT_KEY_PARTS] = {0};
  TT_TRY(describe_compiler(p, space, captured, &parts[TT_KEY_COMPILER], error));
  tt_text_add(&parts[TT_KEY_NAME], "%s", p->name);
  if (captured) { /* as the program made them, which did not know what its backends compile */
    tt_text_add(&parts[TT_KEY_ARGUMENTS], "%s", captured->key[TT_KEY_ARGUMENTS]);
    tt_text_add(&parts[TT_KEY_SCALARS], "%s", captured->key[TT_KEY_SCALARS]);
  } else if (p->is_keyed) {
    const char *key = p->call->spec.key;
    if (!strcmp(key, tt_pool_format(&p->pool, "%s", key)))
      tt_text_add(&parts[TT_KEY_ARGUMENTS], "%s", key);
    else /* it is not UTF-8 */
      tt_text_add_escaped(&parts[TT_KEY_ARGUMENTS], key, strlen(key));
  } else {
    describe_arguments(&p->arguments, &parts[TT_KEY_ARGUMENTS]);
    if (space->count)
      describe_scalars(space, (variation){TT_NONE, TT_NONE}, &parts[TT_KEY_SCALARS]);
  }
  for (size_t i = 0; !captured && i < p->call->backend_count; i++)
    if (is_given(p->call->backends[i].key))
      tt_text_add(&parts[TT_KEY_ARGUMENTS], "; %s", p->call->backends[i].key);
  if (space->searched)
    tt_text_add(&parts[TT_KEY_ARGUMENTS], "; space %.16s",
                tt_hash_hex(tt_config_space_hash(space->config_space)).text);
  if (p->call->reference_key)
    tt_text_add(&parts[TT_KEY_ARGUMENTS], "; reference %s", p->call->reference_key);
  tt_text_add(&parts[TT_KEY_DEVICE], "%s, %s", p->context->name, p->context->arch);
  /* A partitioned GPU keeps its name. */
  if (p->context->driver != &tt_host_driver)
    tt_text_add(&parts[TT_KEY_DEVICE], ", %u cores", p->context->info.cores);
  describe_settings(p, &parts[TT_KEY_SETTINGS]);
  tt_hash_add_string(&p->address.name, p->name);
  for (size_t i = 0; i < TT_KEY_PARTS; i++) {
    p->pool.failed |= parts[i].failed;
    p->key[i] = tt_pool_format(&p->pool, "%s", tt_text_get(&parts[i]));
    tt_text_free(&parts[i]);
  }
  if (p->is_keyed && *p->settings->buckets) apply_buckets(p);
  p->address.problem = hash_key(p, TT_KEY_NAME, p->key[TT_KEY_NAME]);

  for (size_t i = 0; i < space->count; i++) {
    tt_hash *identity = &space->candidates[i].identity;
    *identity = tt_key_identify(p, space->candidates[i].listed);
    for (size_t j = 0; j < i; j++) /* a config that is listed twice is two candidates */
      if (tt_hash_equal(*identity, space->candidates[j].identity))
        tt_hash_add_string(identity, "again");
  }
  return p->pool.failed ? tt_no_memory(error) : TRITUNE_OK;
}

tt_hash tt_key_identity(const tt_problem *p, const tt_space *space) {
  tt_hash sum = {0}, identity = p->address.problem; /* a sum, since the order does not count */
  for (size_t i = 0; i < space->count + space->omitted_count; i++) {
    tt_hash one = i < space->count ? space->candidates[i].identity
                                   : space->omitted[i - space->count].identity;
    sum = (tt_hash){sum.high + one.high, sum.low + one.low};
  }
  tt_hash_add(&identity, &sum, sizeof sum);
  return identity;
}
