#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "call/envelope.h"
#include "store/sealed.h"
#include "tune/arena.h"
#include "tune/capture.h"

/* The name is there for people; the hash tells files apart. */
static tt_path file_for(const tt_problem *p, const char *directory, const char *suffix) {
  char name[65];
  snprintf(name, sizeof name, "%.64s", p->name);
  for (char *c = name; *c; c++)
    if (!((*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') || (*c >= '0' && *c <= '9')))
      *c = '_';
  return tt_path_format("%s/%s-%.16s.%s", directory, name, tt_hash_hex(p->identity).text, suffix);
}

void tt_dump(tt_problem *p, const char *when, const tritune_call *call) {
  if (!*p->settings->dump_dir || !call->config_count) return;
  tritune_error error;
  void *bytes = NULL;
  size_t size;
  tt_path path = file_for(p, p->settings->dump_dir, tt_path_format("%s.call", when).text);
  if (tritune_call_save(call, TRITUNE_FORMAT_CALL, &bytes, &size, &error) ||
      tt_file_write(path.text, bytes, size, &error))
    tt_problem_note(p, "the call is not dumped: %s", error.message);
  free(bytes);
}

#define PUT(to, key, kind, value) tt_json_put(to, key, json_object_new_##kind(value), failed)

static void put_numbers(json_object *to, const char *key, const int64_t *numbers, uint32_t count,
                        bool *failed) {
  json_object *array = numbers ? PUT(to, key, array, ) : NULL;
  for (uint32_t i = 0; array && i < count; i++) PUT(array, NULL, int64, numbers[i]);
}

static void describe_buffers(const tt_problem *p, json_object *header, bool *failed) {
  json_object *buffers = PUT(header, "buffers", array, );
  for (const tritune_buffer *b = p->buffers; b < p->buffers + p->buffer_count; b++) {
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
static tritune_status gather_configs(tt_problem *p, tritune_call *call, json_object *header,
                                     tt_text *front_end_code, bool *failed, tritune_error *error) {
  json_object *rejected = PUT(header, "rejected", array, ),
              *by_backend = PUT(header, "by_backend", array, );
  for (const tt_candidate *c = p->candidates; c < p->candidates + p->count; c++) {
    const tritune_config *made = c->made ? tritune_call_config(c->made, 0) : NULL;
    if (tt_call_saves_backend(p->call, c->backend)) continue;
    if (c->listed->kernel) {
      TT_TRY(tritune_call_add(call, c->listed, error));
    } else if (made) {
      tritune_config config = *made;
      config.description = c->found.outcome.description;
      config.identity = c->listed->identity;
      config.is_default = c->listed->is_default;
      PUT(by_backend, NULL, int64, (int64_t)call->config_count);
      TT_TRY(tritune_call_add(call, &config, error));
      tt_text_add_bytes(front_end_code, c->front_end_code.data, c->front_end_code.length);
      *failed |= c->front_end_code.failed || front_end_code->failed;
    } else if (c->config) {
      return tt_invalid(error, "backend %s launches its configs itself", c->backend->name);
    } else {
      tt_json_put(rejected, NULL, tt_finding_write(&c->found, failed), failed);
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
static tritune_status gather_data(tt_arena *arena, json_object *pieces, tt_text *data, bool *failed,
                                  tritune_error *error) {
  const tt_problem *p = arena->problem;
  for (uint64_t room = p->settings->capture_limit;;) {
    tt_argument *next = NULL;
    for (tt_argument *a = arena->arguments; a < arena->arguments + arena->count; a++)
      if (a->watched && a->promise != TRITUNE_WRITE && a->view.extent <= room &&
          (!next || matters_more(a, next)))
        next = a;
    if (!next) return TRITUNE_OK;
    next->watched = false;
    room -= next->view.extent;
    char *bytes = malloc(next->view.extent);
    tritune_status status =
        bytes ? tt_copy_now(p->context, bytes, next->view.low, next->view.extent, p->stream, error)
              : tt_no_memory(error);
    if (!status) tt_text_add_bytes(data, bytes, next->view.extent);
    free(bytes);
    if (status) return status;
    PUT(pieces, NULL, int64, next - arena->arguments);
  }
}

static tritune_status check_capturable(tt_problem *p, tt_arena *arena, tritune_error *error) {
  size_t table;
  TT_TRY(tt_arena_classify(arena, error));
  if (tt_problem_is_trivial(p)) return TRITUNE_OK; /* it only needs compiling */
  bool lost = p->call->reference;
  for (const tt_candidate *c = p->candidates; c < p->candidates + p->count; c++)
    lost |= c->found.trusted && !tt_call_saves_backend(p->call, c->backend);
  if (lost) return tt_invalid(error, "its reference cannot be written to a file");
  if (p->capturing)
    return tt_invalid(error, "its inputs cannot be read while its stream is capturing a graph");
  for (size_t i = 0; i < p->used_count; i++)
    if (!p->views[i].sized) return tt_invalid(error, "buffer %zu has no size", i);
  TT_TRY(tt_arena_find_table(arena, &table, error));
  return table < arena->count ? tt_invalid(error, "buffer %zu holds pointers", table) : TRITUNE_OK;
}

typedef struct draft {
  tt_arena arena; /* only its view of the arguments */
  tritune_call *call;
  json_object *header;
  void *saved;
  tt_text front_end_code, data, body;
} draft;

static tritune_status compose(tt_problem *p, draft *d, tritune_error *error) {
  bool any_failure = false, *failed = &any_failure;
  size_t saved_size;
  TT_TRY(check_capturable(p, &d->arena, error));
  TT_TRY(tt_prepare_start(p, true, error));
  TT_TRY(tt_prepare_finish(p, false, error));
  tritune_call_spec spec = p->call->spec;
  spec.name = p->name;
  TT_TRY(tritune_call_create(&spec, &d->call, error));
  d->header = json_object_new_object();
  json_object *key = PUT(d->header, "key", object, );
  for (size_t i = 0; i < TT_KEY_PARTS; i++) PUT(key, tt_key_part_names[i], string, p->key[i]);
  json_object *settings = PUT(d->header, "settings", object, );
  for (const char *const *name = tt_key_settings; *name; name++)
    PUT(settings, *name, string, tritune_settings_get(p->settings, *name));
  PUT(settings, "ptxas_flags", string, p->settings->ptxas_flags);
  PUT(settings, "cc_flags", string, p->settings->cc_flags);
  describe_buffers(p, d->header, failed);
  PUT(d->header, "used_buffers", int64, (int64_t)p->used_count);
  TT_TRY(gather_configs(p, d->call, d->header, &d->front_end_code, failed, error));
  json_object *pieces = PUT(d->header, "data", array, );
  if (!tt_problem_is_trivial(p)) TT_TRY(gather_data(&d->arena, pieces, &d->data, failed, error));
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

tritune_status tt_capture_write(tt_problem *p, tritune_error *error) {
  tt_path path = file_for(p, p->settings->capture, "capture");
  if (!access(path.text, F_OK)) return TRITUNE_OK;
  tritune_error cause;
  draft d = {{p}};
  tritune_status status = compose(p, &d, &cause);
  tt_text_free(&d.front_end_code);
  tt_text_free(&d.data);
  if (!status) status = tt_sealed_write(path.text, "capture", d.body.data, d.body.length, &cause);
  tt_text_free(&d.body);
  free(d.saved);
  json_object_put(d.header);
  tritune_call_free(d.call);
  tt_pool_free(&d.arena.pool);
  if (status == TRITUNE_CANCELLED) return tt_fail(error, status, "%s", cause.message);
  if (status) tt_problem_note(p, "the problem is not captured: %s", cause.message);
  return TRITUNE_OK;
}
