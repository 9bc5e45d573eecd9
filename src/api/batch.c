/* Many problems: each distinct one tuned once, by one of the processes that share them. */
#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/capture.h"
#include "base/clock.h"
#include "tuning/choose.h"

enum { LOOK_AHEAD = 2 };

typedef struct item {
  tritune_call *call;
  void *stream;
  tritune_buffer *buffers;
  size_t buffer_count;
  tt_capture *capture;    /* if it is one: it owns the call, and has the buffers */
  const char *unreadable; /* why it is none */
  tritune_status status;
  tt_tuning *tuning; /* while the batch is being tuned */
  struct item *twin; /* the next equal problem */
  size_t order;
} item;

struct tritune_batch {
  tritune_settings *settings;
  item *items;
  size_t count;
  tritune_device **devices;
  size_t device_count;
  tt_pool pool;
};

tritune_status tritune_batch_create(const tritune_settings *settings, tritune_batch **batch,
                                    tritune_error *error) {
  tritune_batch *made = calloc(1, sizeof *made);
  tritune_status status =
      made ? tt_settings_copy(settings, &made->settings, error) : tt_no_memory(error);
  if (status) return free(made), status;
  *batch = made;
  return TRITUNE_OK;
}

static tritune_status add(tritune_batch *batch, item one, tritune_error *error) {
  item *items = tt_pool_grow(&batch->pool, batch->items, batch->count, sizeof one);
  if (!items) return tt_no_memory(error);
  batch->items = items;
  one.order = batch->count;
  items[batch->count++] = one;
  return TRITUNE_OK;
}

tritune_status tritune_batch_add(tritune_batch *batch, tritune_call *call, void *stream,
                                 const tritune_buffer *buffers, size_t count,
                                 tritune_error *error) {
  if (!batch || !call || (count && !buffers))
    return tt_invalid(error, "the batch, the call or the buffers are NULL");
  tritune_buffer *kept = tt_buffers_copy(buffers, count, &batch->pool);
  return kept ? add(batch, (item){call, stream, kept, count}, error) : tt_no_memory(error);
}

static tritune_status stream_for(tritune_batch *batch, const char *driver, int index, void **stream,
                                 tritune_error *error) {
  size_t at = 0;
  for (; at < batch->device_count; at++) {
    const tritune_device_info *info = tritune_device_describe(batch->devices[at]);
    if (!strcmp(info->driver, driver) && info->index == index) break;
  }
  if (at == batch->device_count) {
    tritune_device **devices = tt_pool_grow(&batch->pool, batch->devices, at, sizeof *devices);
    if (!devices) return tt_no_memory(error);
    batch->devices = devices;
    TT_TRY(tritune_device_open(driver, index, &devices[at], error));
    batch->device_count++;
  }
  *stream = tritune_device_stream(batch->devices[at]);
  return TRITUNE_OK;
}

/* A file that cannot be used is a problem that fails, and does not stop the others. */
static tritune_status add_capture(tritune_batch *batch, const char *path, int device_index,
                                  tritune_error *error) {
  tt_capture *capture = TT_NEW(&batch->pool, tt_capture, 1);
  tritune_error *cause = capture ? tt_error_new() : NULL;
  if (!cause) return tt_no_memory(error);
  item one = {.capture = capture, .status = tt_capture_open(path, batch->settings, capture, cause)};
  if (!one.status && (one.status = stream_for(batch, capture->call->spec.driver, device_index,
                                              &one.stream, cause)))
    tt_error_prefix(cause, "%s", path);
  if (one.status) one.unreadable = tt_pool_format(&batch->pool, "%s", cause->message);
  free(cause);
  one.call = capture->call;
  tritune_status status = add(batch, one, error);
  if (status) tt_capture_close(capture);
  return status;
}

static int is_capture(const struct dirent *entry) {
  return !fnmatch("*.capture", entry->d_name, FNM_PERIOD);
}

tritune_status tritune_batch_add_captures(tritune_batch *batch, const char *directory,
                                          int device_index, tritune_error *error) {
  struct dirent **names;
  if (!batch || !directory) return tt_invalid(error, "the batch or the directory is NULL");
  int count = scandir(directory, &names, is_capture, versionsort);
  if (count < 0) return tt_fail_errno(error, "cannot read %s", directory);
  tritune_status status =
      count ? TRITUNE_OK
            : tt_fail(error, TRITUNE_NOT_FOUND, "%s holds no .capture files", directory);
  for (int i = 0; i < count; i++) {
    if (!status)
      status = add_capture(batch, tt_path_format("%s/%s", directory, names[i]->d_name).text,
                           device_index, error);
    free(names[i]);
  }
  free(names);
  /* A front end that compiles before it makes its call leaves that code in a store of its own. */
  tt_path code = tt_path_format("%s/store", directory);
  if (status || access(code.text, F_OK)) return status;
  return tritune_store_merge(batch->settings, code.text, NULL, error);
}

/* One tuning of the batch. `queue` holds the first item of each distinct problem, ours first. */
typedef struct run {
  tritune_batch *batch;
  tritune_report_fn done;
  void *user;
  item **sorted, **queue;
  size_t sorted_count, queue_length, own_count, at;
  tritune_status status;
  tritune_error *error; /* the caller's, for the first failure */
  tritune_error *cause; /* of each problem's in turn */
  tt_pool pool;
} run;

static void conclude(run *r, const char *name, const tritune_report *report, tritune_status status,
                     const char *failure) {
  tritune_report none = {name, "", "none", .json = "{}"};
  if (r->done) r->done(r->user, report ? report : &none, status ? failure : NULL);
  if (status && (!r->status || status == TRITUNE_CANCELLED))
    r->status = tt_fail(r->error, status, "%s", failure);
}

static void open_item(run *r, item *one, const char *filter) {
  const tritune_settings *settings = r->batch->settings;
  const char *name = one->call            ? tt_call_name(one->call)
                     : one->capture->path ? one->capture->path
                                          : "";
  if (one->call && filter && fnmatch(filter, name, 0)) return;
  if (one->status) return conclude(r, name, NULL, one->status, one->unreadable);
  const tt_capture *capture = one->capture;
  tt_question question = {.call = one->call,
                          .stream = one->stream,
                          .buffers = capture ? capture->buffers : one->buffers,
                          .count = capture ? capture->buffer_count : one->buffer_count,
                          .captured = capture ? &capture->program : NULL};
  tritune_status status = tt_tuning_open(&question, &one->tuning, r->cause);
  if (status && capture) tt_error_prefix(r->cause, "%s", capture->path);
  if (status) return conclude(r, name, NULL, status, r->cause->message);
  tt_tuning *t = one->tuning;
  t->before_choice.run = tt_capture_write;
  t->is_of_capture = capture;
  if (settings->exchange.ranks) t->exchange.with = settings->exchange;
  if (settings->progress) {
    t->progress.report = settings->progress;
    t->progress.report_user = settings->progress_user;
  }
  one->twin = NULL;
  r->sorted[r->sorted_count++] = one;
}

static int by_key(const void *a, const void *b) {
  const item *x = *(item *const *)a, *y = *(item *const *)b;
  int order = memcmp(&x->tuning->identity, &y->tuning->identity, sizeof(tt_hash));
  return order ? order : (x->order > y->order) - (x->order < y->order);
}

/* The others' shares follow ours, each process starting at another place in them, so that those
 * that are left divide the share of one that is missing. */
static void order_the_work(run *r) {
  const tritune_exchange *exchange = &r->batch->settings->exchange;
  size_t ranks = TT_MAX(exchange->ranks, 1), distinct = 0;
  item **firsts = r->queue + r->sorted_count;
  for (size_t i = 0; i < r->sorted_count; i++)
    if (!i || !tt_hash_equal(r->sorted[i]->tuning->identity, r->sorted[i - 1]->tuning->identity))
      firsts[distinct++] = r->sorted[i];
    else
      r->sorted[i - 1]->twin = r->sorted[i];
  for (size_t i = exchange->rank; i < distinct; i += ranks) r->queue[r->queue_length++] = firsts[i];
  r->own_count = r->queue_length;
  for (size_t step = 0; exchange->get && step < distinct; step++) {
    size_t i = (step + distinct * exchange->rank / ranks) % distinct;
    if (i % ranks != exchange->rank) r->queue[r->queue_length++] = firsts[i];
  }
}

/* While one problem is on the device, the next ones compile. */
static tritune_status before_trials(void *user, tt_tuning *t, tritune_error *error) {
  run *r = user;
  for (size_t i = r->at + 1; i <= r->at + LOOK_AHEAD && i < r->own_count; i++)
    tt_choose_look_ahead(r->queue[i]->tuning, error);
  tt_capture *capture = r->queue[r->at]->capture;
  return capture ? tt_capture_upload(capture, t, error) : TRITUNE_OK;
}

static tritune_status await_owner(tt_tuning *t, double deadline, tritune_error *error) {
  while (t->exchange.with.get) {
    double left = deadline - tt_now();
    char *done = tt_exchange_get(&t->exchange, "done", TT_MAX(TT_MIN(left, 0.1), 0), error);
    free(done);
    if (done) break;
    if (left <= 0) {
      tt_progress_note(
          &t->progress,
          "the process that was to tune it missed the shard_deadline, so this one does");
      break;
    }
    TT_TRY(tt_progress_step(&t->progress, "waiting", 0, 1, error));
  }
  return TRITUNE_OK;
}

static void close_item(item *one) {
  if (one->tuning && one->capture) {
    tt_capture_unload(one->capture, one->tuning->problem->context);
    tt_attachments_destroy(&one->call->tables); /* nobody will launch it */
  }
  tt_tuning_free(one->tuning);
  one->tuning = NULL;
}

static void tune_item(run *r, item *first, double deadline) {
  tt_tuning *t = first->tuning;
  const tritune_report *report = NULL;
  t->progress.now.problems_done = r->at;
  t->progress.now.problems_total = r->queue_length;
  t->before_trials = (tt_hook){before_trials, r};
  tritune_status status = tt_progress_step(&t->progress, "waiting", 0, 1, r->cause);
  if (!status && r->at >= r->own_count && !t->problem->needs_no_check)
    status = await_owner(t, deadline, r->cause);
  if (!status && first->capture) tt_capture_deliver(first->capture, t);
  if (!status) status = tt_choose(t, &(tt_choice){0}, &report, r->cause);
  /* Equal problems take its result, even with no store. */
  tt_record record = tt_tuning_record(t, true);
  const char *json = status || t->winner == TT_NONE ? NULL : tt_record_write(&record, &t->pool);
  for (item *twin = first->twin; twin; twin = twin->twin) {
    const tritune_report *unused = NULL;
    if (!status && !twin->capture)
      status = tt_choose(twin->tuning, &(tt_choice){.shared = json}, &unused, r->cause);
    tritune_report_free(unused);
    close_item(twin);
  }
  const char *failure = status ? tt_pool_format(&t->pool, "%s", r->cause->message) : NULL;
  if (status != TRITUNE_CANCELLED) tt_exchange_put(&t->exchange, "done", "1", r->cause);
  conclude(r, t->problem->name, report, status, failure);
  tritune_report_free(report);
  close_item(first);
}

static void tune_all(run *r, const char *filter) {
  for (size_t i = 0; i < r->batch->count; i++) open_item(r, &r->batch->items[i], filter);
  qsort(r->sorted, r->sorted_count, sizeof *r->sorted, by_key);
  order_the_work(r);
  for (double deadline = 0; r->at < r->queue_length && r->status != TRITUNE_CANCELLED; r->at++) {
    if (r->at == r->own_count) deadline = tt_now() + r->batch->settings->shard_deadline;
    tune_item(r, r->queue[r->at], deadline);
  }
  for (size_t i = 0; i < r->sorted_count; i++) close_item(r->sorted[i]);
}

tritune_status tritune_batch_tune(tritune_batch *batch, const char *filter, tritune_report_fn done,
                                  void *user, tritune_error *error) {
  if (!batch) return tt_invalid(error, "the batch is NULL");
  run r = {.batch = batch, .done = done, .user = user, .error = error};
  r.sorted = TT_NEW(&r.pool, item *, batch->count);
  r.queue = TT_NEW(&r.pool, item *, 2 * batch->count);
  r.cause = TT_NEW(&r.pool, tritune_error, 1);
  if (r.pool.failed)
    r.status = tt_no_memory(error);
  else
    tune_all(&r, filter);
  tt_pool_free(&r.pool);
  return r.status;
}

void tritune_batch_free(tritune_batch *batch) {
  if (!batch) return;
  for (size_t i = 0; i < batch->count; i++)
    if (batch->items[i].capture) tt_capture_close(batch->items[i].capture);
  for (size_t i = 0; i < batch->device_count; i++) tritune_device_free(batch->devices[i]);
  tritune_settings_free(batch->settings);
  tt_pool_free(&batch->pool);
  free(batch);
}
