/* Reading a capture, and giving its data to a tuning. */
#include <stdlib.h>

#include "api/capture.h"
#include "driver/scan_jobs.h"
#include "problem/key.h"
#include "store/sealed.h"

#define CAPTURE_FILE_LIMIT ((size_t)64 << 30)
enum { HEADER_LIMIT = 16 << 20, PAGE = 4096 };

typedef struct contents {
  tt_bytes body;
  json_object *header;
  const char *call, *code, *data;
  size_t call_size, code_size, data_size;
} contents;

static tritune_status read_contents(const char *path, contents *c, tritune_error *error) {
  TT_TRY(tt_sealed_read(path, "capture", CAPTURE_FILE_LIMIT, &c->body, error));
  char *newline = memchr(c->body.data, '\n', TT_MIN(c->body.size, (size_t)HEADER_LIMIT));
  if (newline) *newline = 0, c->header = tt_json_parse(c->body.data);
  if (!c->header) return tt_invalid(error, "%s has no header", path);
  c->call = newline + 1;
  size_t rest = c->body.size - (size_t)(c->call - c->body.data);
  c->call_size = tt_json_count(c->header, "call_bytes", rest);
  c->code = c->call + c->call_size;
  c->code_size = tt_json_count(c->header, "code_bytes", rest - c->call_size);
  c->data = c->code + c->code_size;
  c->data_size = rest - c->call_size - c->code_size;
  return TRITUNE_OK;
}

static void free_contents(contents *c) {
  json_object_put(c->header);
  free(c->body.data);
}

static const int64_t *read_numbers(json_object *array, size_t count, tt_pool *pool) {
  int64_t *numbers = array ? TT_NEW(pool, int64_t, count) : NULL;
  for (size_t i = 0; numbers && i < TT_MIN(count, tt_json_length(array)); i++)
    numbers[i] = json_object_get_int64(json_object_array_get_idx(array, i));
  return numbers;
}

static uint64_t index_at(json_object *array, size_t at) {
  return (uint64_t)json_object_get_int64(json_object_array_get_idx(array, at));
}

static tritune_status read_header(json_object *header, tt_capture *capture, tritune_error *error) {
  tt_pool *pool = &capture->pool;
  tt_captured *program = &capture->program;
  json_object *buffers = tt_json_get(header, "buffers", json_type_array);
  json_object *rejected = tt_json_get(header, "rejected", json_type_array);
  capture->buffer_count = tt_json_length(buffers);
  capture->buffers = TT_NEW(pool, tritune_buffer, capture->buffer_count);
  program->omitted = TT_NEW(pool, tt_entry, tt_json_length(rejected));
  program->by_backend = TT_NEW(pool, bool, capture->call->config_count);
  if (!capture->buffers || !program->omitted || !program->by_backend) return tt_no_memory(error);
  program->used_count = tt_json_count(header, "used_buffers", capture->buffer_count);
  json_object *key = tt_json_get(header, "key", json_type_object);
  for (size_t i = 0; i < TT_KEY_PARTS; i++)
    program->key[i] = tt_pool_string(pool, tt_json_string(key, tt_key_part_names[i]));
  json_object *by_backend = tt_json_get(header, "by_backend", json_type_array);
  for (size_t i = 0; i < tt_json_length(by_backend); i++) {
    uint64_t index = index_at(by_backend, i);
    if (index < capture->call->config_count) program->by_backend[index] = true;
  }
  for (size_t i = 0; i < capture->buffer_count; i++) {
    json_object *one = json_object_array_get_idx(buffers, i),
                *shape = tt_json_get(one, "shape", json_type_array);
    size_t rank = tt_json_length(shape);
    capture->buffers[i] =
        (tritune_buffer){(void *)tt_json_count(one, "address", 1ull << 60),
                         tt_json_count(one, "bytes", INT64_MAX),
                         tt_type_named(tt_json_string(one, "type")),
                         (tritune_access)tt_json_count(one, "access", TRITUNE_READ_WRITE),
                         (uint32_t)rank,
                         read_numbers(shape, rank, pool),
                         read_numbers(tt_json_get(one, "strides", json_type_array), rank, pool)};
  }
  for (size_t i = 0; i < tt_json_length(rejected); i++) {
    tt_entry *entry = &program->omitted[program->omitted_count];
    if (!tt_entry_read(json_object_array_get_idx(rejected, i), entry) || tt_has_passed(entry))
      continue;
    entry->outcome.description = tt_pool_format(pool, "%s", entry->outcome.description);
    entry->outcome.backend = tt_pool_format(pool, "%s", entry->outcome.backend);
    entry->outcome.message = tt_pool_format(pool, "%s", entry->outcome.message);
    program->omitted_count++;
  }
  return pool->failed ? tt_no_memory(error) : TRITUNE_OK;
}

/* The program that wrote the capture must find the result, so its key's settings stand. */
static tritune_status configure(tritune_call *call, json_object *header,
                                const tritune_settings *settings, tritune_error *error) {
  json_object *kept = tt_json_get(header, "settings", json_type_object);
  TT_TRY(tritune_call_configure(call, settings, error));
  for (const char *const *name = tt_key_settings; *name; name++)
    if (*tt_json_string(kept, *name))
      TT_TRY(tritune_settings_set(call->settings, *name, tt_json_string(kept, *name), error));
  const char *const texts[] = {"ptxas_flags", "cc_flags", "outputs", "uncompared", "overwritable"};
  for (size_t i = 0; i < TT_COUNT(texts); i++)
    TT_TRY(tritune_settings_set(call->settings, texts[i], tt_json_string(kept, texts[i]), error));
  return tritune_settings_set(call->settings, "capture", "", error);
}

tritune_status tt_capture_open(const char *path, const tritune_settings *settings,
                               tt_capture *capture, tritune_error *error) {
  contents c = {0};
  *capture = (tt_capture){0};
  capture->path = tt_pool_string(&capture->pool, path);
  tritune_status status = read_contents(path, &c, error);
  if (status) return free_contents(&c), status;
  capture->front_end_code =
      (tt_bytes){tt_pool_copy(&capture->pool, c.code, c.code_size), c.code_size};
  status = tritune_call_load(c.call, c.call_size, &capture->call, error);
  if (!status) status = read_header(c.header, capture, error);
  if (!status) status = configure(capture->call, c.header, settings, error);
  free_contents(&c);
  return tt_within(status, error, "%s", path);
}

/* One allocation, in which the buffers overlap and are aligned as they were. */
static tritune_status relocate(tt_capture *capture, tt_tuning *t, tritune_error *error) {
  const tt_problem *p = t->problem;
  const tt_arguments *inputs = &p->arguments;
  size_t count = inputs->count, total = 0;
  tt_region *regions = TT_NEW(&capture->pool, tt_region, count);
  size_t *region_of = TT_NEW(&capture->pool, size_t, count),
         *offsets = TT_NEW(&capture->pool, size_t, count);
  tritune_buffer *moved = tt_pool_copy(&capture->pool, inputs->buffers, count * sizeof *moved);
  if (!regions || !region_of || !offsets || !moved) return tt_no_memory(error);
  for (size_t i = 0, n = tt_regions_of(inputs->views, count, regions, region_of);
       i < n && !(total >> 60); i++) {
    offsets[i] = total + (uintptr_t)regions[i].low % PAGE;
    total = (offsets[i] + regions[i].extent) / PAGE * PAGE + PAGE;
  }
  TT_TRY(tt_memory_alloc(p->context, TT_DEVICE_MEMORY, total + PAGE, &capture->memory, error));
  uintptr_t base = ((uintptr_t)capture->memory.data + PAGE - 1) / PAGE * PAGE;
  for (size_t i = 0; i < count; i++)
    if (moved[i].data)
      moved[i].data = (void *)(base + offsets[region_of[i]] +
                               ((uintptr_t)moved[i].data - (uintptr_t)regions[region_of[i]].low));
  TT_TRY(p->context->driver->fill(capture->memory.data, 0, capture->memory.size,
                                  t->evaluator.stream, error));
  return tt_arguments_read(moved, count, &capture->pool, &t->evaluator.inputs, error);
}

/* What was past the capture_limit becomes small floats, or zeros. */
static tritune_status fill(tt_tuning *t, const contents *c, tritune_error *error) {
  const tt_problem *p = t->problem;
  const tt_arguments *inputs = &t->evaluator.inputs;
  const tt_driver *driver = p->context->driver;
  json_object *pieces = tt_json_get(c->header, "data", json_type_array);
  if (driver->warm_up) TT_TRY(driver->warm_up(p->context, error));
  for (size_t i = 0; i < inputs->used_count; i++) {
    const tt_view *view = &inputs->views[i];
    bool kept = inputs->buffers[i].access == TRITUNE_WRITE || !view->extent;
    for (size_t j = 0; j < tt_json_length(pieces); j++) {
      uint64_t index = index_at(pieces, j);
      kept |= index < inputs->count && tt_views_equal(view, &inputs->views[index]);
    }
    if (kept) continue;
    tt_progress_note(&t->progress,
                     "buffer %zu was past the capture_limit, so it holds made-up values", i);
    tt_scan_job job = tt_scan_of(TT_SCAN_PATTERN, view, view->low, NULL);
    if (tt_type_is_float(view->type))
      TT_TRY(tt_scan_queue(p->context, &job, t->evaluator.stream, error));
  }
  size_t used = 0;
  for (size_t j = 0; j < tt_json_length(pieces); j++) {
    uint64_t index = index_at(pieces, j);
    if (index >= inputs->count || inputs->views[index].extent > c->data_size - used)
      return tt_invalid(error, "its data does not match its buffers");
    TT_TRY(tt_copy_now(p->context, inputs->views[index].low, c->data + used,
                       inputs->views[index].extent, t->evaluator.stream, error));
    used += inputs->views[index].extent;
  }
  return TRITUNE_OK;
}

void tt_capture_deliver(const tt_capture *capture, tt_tuning *t) {
  const tt_problem *p = t->problem;
  tt_store_replay(p->settings, capture->front_end_code.data, capture->front_end_code.size);
  const char *theirs = capture->program.key[TT_KEY_COMPILER], *ours = p->key[TT_KEY_COMPILER];
  if (!strcmp(capture->program.key[TT_KEY_DEVICE], p->key[TT_KEY_DEVICE]) &&
      strcmp(theirs, ours) != 0)
    tt_progress_note(&t->progress,
                     "it was captured under the compiler \"%s\", but the result serves only "
                     "programs that have \"%s\"",
                     theirs, ours);
}

tritune_status tt_capture_upload(tt_capture *capture, tt_tuning *t, tritune_error *error) {
  const tt_arguments *inputs = &t->problem->arguments;
  if (capture->memory.data) return TRITUNE_OK;
  for (size_t i = 0; i < inputs->used_count;
       i++) /* an alias or a zeroing would reach past its copy */
    if (!inputs->views[i].sized)
      return tt_invalid(error, "%s: buffer %zu has no size", capture->path, i);
  contents c = {0};
  tritune_status status = read_contents(capture->path, &c, error);
  if (!status) status = relocate(capture, t, error);
  if (!status) status = fill(t, &c, error);
  free_contents(&c);
  return tt_within(status, error, "%s", capture->path);
}

void tt_capture_unload(tt_capture *capture, tt_context *context) {
  tt_scope scope;
  if (!capture->memory.data || context->driver->enter(context, &scope, NULL)) return;
  tt_memory_free(context, &capture->memory);
  context->driver->leave(&scope);
}

void tt_capture_close(tt_capture *capture) {
  tritune_call_free(capture->call);
  tt_pool_free(&capture->pool);
}
