/* Writing a problem to a capture. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/capture.h"
#include "call/envelope.h"
#include "problem/key.h"
#include "store/sealed.h"
#include "trial/memory.h"
#include "tuning/report.h"

#define PUT(to, key, kind, value) tt_json_put(to, key, json_object_new_##kind(value), failed)

static void put_numbers(json_object *to, const char *key, const int64_t *numbers, uint32_t count,
                        bool *failed) {
  json_object *array = numbers ? PUT(to, key, array, ) : NULL;
  for (uint32_t i = 0; array && i < count; i++) PUT(array, NULL, int64, numbers[i]);
}

static void describe_buffers(const tt_arguments *a, json_object *header, bool *failed) {
  json_object *buffers = PUT(header, "buffers", array, );
  for (const tritune_buffer *b = a->buffers; b < a->buffers + a->count; b++) {
    json_object *one = PUT(buffers, NULL, object, );
    PUT(one, "address", int64, (intptr_t)b->data);
    PUT(one, "type", string, tritune_type_name(b->type));
    PUT(one, "access", int, b->access);
    PUT(one, "bytes", int64, b->shape ? 0 : (int64_t)b->bytes);
    put_numbers(one, "shape", b->shape, b->rank, failed);
    put_numbers(one, "strides", b->strides, b->rank, failed);
  }
}

/* Each config as it was listed, or as its backend made it. What is left to compile is left to the
 * batch, whose store then has the images. */
static tritune_status gather_configs(tt_tuning *t, tritune_call *call, json_object *header,
                                     tt_text *front_end_code, bool *failed, tritune_error *error) {
  const tt_problem *p = t->problem;
  json_object *rejected = PUT(header, "rejected", array, ),
              *by_backend = PUT(header, "by_backend", array, );
  for (size_t i = 0; i < t->space.count; i++) {
    const tt_candidate *c = &t->space.candidates[i];
    const tt_build *build = &t->builder.builds[i];
    const tritune_config *made = build->made ? tritune_call_config(build->made, 0) : NULL;
    if (tt_call_saves_backend(p->call, c->backend)) continue;
    if (c->listed->kernel) {
      TT_TRY(tritune_call_add(call, c->listed, error));
    } else if (made && !made->launched_by_backend) {
      tritune_config config = *made;
      config.description = c->description;
      config.identity = c->listed->identity;
      config.is_default = c->listed->is_default;
      PUT(by_backend, NULL, int64, (int64_t)call->config_count);
      TT_TRY(tritune_call_add(call, &config, error));
      tt_text_add_bytes(front_end_code, build->front_end_code.data, build->front_end_code.length);
      *failed |= build->front_end_code.failed || front_end_code->failed;
    } else if (build->code.config) {
      return tt_invalid(error, "backend %s launches its configs itself", c->backend->name);
    } else {
      tt_json_put(rejected, NULL, tt_entry_write(&t->ledger.entries[i], failed), failed);
    }
  }
  if (p->call->matmul) return tritune_call_add_matmul(call, p->call->matmul, error);
  return call->config_count ? TRITUNE_OK : tt_invalid(error, "none of its configs compiles");
}

/* Integers first, since indices and counts steer a kernel; then the smallest. */
static bool matters_more(const tt_argument *a, const tt_argument *b) {
  bool a_steers = !tt_type_is_float(a->view.type), b_steers = !tt_type_is_float(b->view.type);
  return a_steers != b_steers ? a_steers : a->view.extent < b->view.extent;
}

/* Appends the data that fits under the limit, and lists where each piece belongs. */
static tritune_status gather_data(tt_trial_memory *m, json_object *pieces, tt_text *data,
                                  bool *failed, tritune_error *error) {
  const tt_problem *p = m->problem;
  for (uint64_t room = p->settings->capture_limit;;) {
    tt_argument *next = NULL;
    for (tt_argument *a = m->arguments; a < m->arguments + m->count; a++)
      if (a->watched && a->promise != TRITUNE_WRITE && a->view.extent <= room &&
          (!next || matters_more(a, next)))
        next = a;
    if (!next) return TRITUNE_OK;
    next->watched = false;
    room -= next->view.extent;
    char *bytes = malloc(next->view.extent);
    tritune_status status =
        bytes ? tt_copy_now(p->context, bytes, next->view.low, next->view.extent, m->stream, error)
              : tt_no_memory(error);
    if (!status) tt_text_add_bytes(data, bytes, next->view.extent);
    free(bytes);
    if (status) return status;
    PUT(pieces, NULL, int64, next - m->arguments);
  }
}

static tritune_status check_capturable(tt_tuning *t, tt_trial_memory *m, tritune_error *error) {
  const tt_problem *p = t->problem;
  const char *cause;
  if (t->space.searched) return tt_invalid(error, "its space can only be searched by this program");
  TT_TRY(tt_trial_classify(m, p->arguments.views, error));
  if (p->needs_no_check) return TRITUNE_OK; /* it only needs compiling */
  bool lost = p->reference;
  for (const tt_candidate *c = t->space.candidates; c < t->space.candidates + t->space.count; c++)
    lost |= c->trusted && !tt_call_saves_backend(p->call, c->backend);
  if (lost) return tt_invalid(error, "its reference cannot be written to a file");
  if (t->capturing)
    return tt_invalid(error, "its inputs cannot be read while its stream is capturing a graph");
  for (size_t i = 0; i < p->arguments.used_count; i++)
    if (!p->arguments.views[i].sized) return tt_invalid(error, "buffer %zu has no size", i);
  TT_TRY(tt_trial_find_addresses(m, false, &cause, error));
  return cause ? tt_invalid(error, "%s", cause) : TRITUNE_OK;
}

typedef struct draft {
  tt_trial_memory memory; /* only its view of the arguments */
  tritune_call *call;
  json_object *header;
  void *saved;
  tt_text front_end_code, data, body;
} draft;

static tritune_status compose(tt_tuning *t, draft *d, tritune_error *error) {
  const tt_problem *p = t->problem;
  bool any_failure = false, *failed = &any_failure;
  size_t saved_size;
  TT_TRY(check_capturable(t, &d->memory, error));
  size_t kernelless = 0;
  for (size_t i = 0; i < t->space.count; i++)
    if (!t->space.candidates[i].listed->kernel && !tt_has_failed(&t->ledger.entries[i]))
      t->proposed[kernelless++] = i;
  TT_TRY(tt_builder_start(&t->builder, t->proposed, kernelless, error));
  TT_TRY(tt_builder_finish(&t->builder, error));
  tritune_call_spec spec = p->call->spec;
  spec.name = p->name;
  TT_TRY(tritune_call_create(&spec, &d->call, error));
  d->header = json_object_new_object();
  json_object *key = PUT(d->header, "key", object, );
  for (size_t i = 0; i < TT_KEY_PARTS; i++) PUT(key, tt_key_part_names[i], string, p->key[i]);
  json_object *settings = PUT(d->header, "settings", object, );
  for (const char *const *name = tt_key_settings; *name; name++)
    PUT(settings, *name, string, tritune_settings_get(p->settings, *name));
  const char *const lists[] = {"outputs", "uncompared", "overwritable"};
  for (size_t i = 0; i < TT_COUNT(lists); i++) {
    const char *names = tritune_settings_get(p->settings, lists[i]);
    if (*names) PUT(settings, lists[i], string, names);
  }
  PUT(settings, "ptxas_flags", string, p->settings->ptxas_flags);
  PUT(settings, "cc_flags", string, p->settings->cc_flags);
  describe_buffers(&p->arguments, d->header, failed);
  PUT(d->header, "used_buffers", int64, (int64_t)p->arguments.used_count);
  TT_TRY(gather_configs(t, d->call, d->header, &d->front_end_code, failed, error));
  json_object *pieces = PUT(d->header, "data", array, );
  if (!p->needs_no_check) TT_TRY(gather_data(&d->memory, pieces, &d->data, failed, error));
  TT_TRY(tt_call_save_whole(d->call, &d->saved, &saved_size, error));
  PUT(d->header, "call_bytes", int64, (int64_t)saved_size);
  PUT(d->header, "code_bytes", int64, (int64_t)d->front_end_code.length);
  const char *line = any_failure ? NULL : tt_json_line(d->header);
  if (!line) return tt_no_memory(error);
  tt_text_add(&d->body, "%s\n", line);
  tt_text_add_bytes(&d->body, d->saved, saved_size);
  tt_text_add_bytes(&d->body, d->front_end_code.data, d->front_end_code.length);
  tt_text_add_bytes(&d->body, d->data.data, d->data.length);
  return d->data.failed || d->body.failed ? tt_no_memory(error) : TRITUNE_OK;
}

tritune_status tt_capture_write(void *unused, tt_tuning *t, tritune_error *error) {
  (void)unused;
  const char *directory = t->problem->settings->capture;
  if (!*directory) return TRITUNE_OK;
  const char *path = tt_pool_string(&t->pool, tt_report_path(t, directory, "capture").text);
  if (path && !access(path, F_OK)) return TRITUNE_OK;
  draft d = {.memory = {.problem = t->problem,
                        .inputs = &t->evaluator.inputs,
                        .stream = t->evaluator.stream,
                        .codes = t->builder.codes,
                        .code_count = t->space.count}};
  tritune_status status = path ? compose(t, &d, error) : tt_no_memory(error);
  tt_text_free(&d.front_end_code);
  tt_text_free(&d.data);
  if (!status) status = tt_sealed_write(path, "capture", d.body.data, d.body.length, error);
  tt_text_free(&d.body);
  free(d.saved);
  json_object_put(d.header);
  tritune_call_free(d.call);
  tt_pool_free(&d.memory.pool);
  if (status == TRITUNE_CANCELLED) return status;
  if (status) tt_progress_note(&t->progress, "the problem is not captured: %s", error->message);
  return TRITUNE_OK;
}
