/* tritune-worker: runs candidates for its parent, so that a fault or a hang costs only this
 * process. */
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "worker/executor.h"
#include "worker/protocol.h"

enum { SOCKET = 3 };

static struct {
  tt_executor executor;
  tt_slot slots[TT_MAX_CONFIGS];
  tritune_call *calls[TT_MAX_CONFIGS];
  tt_memory maps[TT_MAX_MAPS];
  size_t map_count;
  tt_pool pool;
  double idle_seconds;
  pid_t parent;
} state;

/* The main thread may be stuck in a kernel. The socket alone does not tell that the parent is gone,
 * since its forked children hold it open, and PR_SET_PDEATHSIG follows a thread, not a process. */
static void *watch_parent(void *unused) {
  (void)unused;
  struct pollfd socket = {SOCKET, POLLRDHUP, 0};
  while (getppid() == state.parent && poll(&socket, 1, 100) <= 0) continue;
  _exit(TT_WORKER_LEFT);
}

static tritune_status map(tt_bytes request, int file, tt_text *reply, tritune_error *error) {
  if (request.size != sizeof(tt_memory) || state.map_count == TT_MAX_MAPS)
    return tt_invalid(error, "bad request to map memory");
  tt_memory *memory = memcpy(&state.maps[state.map_count], request.data, sizeof *memory);
  memory->kind = TT_MAPPED_MEMORY;
  tt_context *context = state.executor.context;
  if (memory->span && (!context->driver->fold || file < 0 || !memory->size))
    return tt_invalid(error, "bad request to fold memory");
  memory->file = memory->span ? dup(file) : file;
  TT_TRY(memory->span ? context->driver->fold(context, memory, error)
                      : context->driver->map(memory, error));
  state.map_count++;
  tt_text_add_bytes(reply, &memory->data, sizeof memory->data);
  return TRITUNE_OK;
}

static tritune_status set_addresses(tt_bytes request, tritune_error *error) {
  const tt_addresses *given = (tt_addresses *)request.data;
  if (request.size < sizeof *given || given->buffer_count > request.size ||
      given->restore_count > request.size ||
      request.size != sizeof *given + given->buffer_count * sizeof(void *) +
                          given->restore_count * sizeof(tt_scan_job))
    return tt_invalid(error, "bad request to set the addresses");
  void *const *addresses = (void *const *)(given + 1);
  tritune_buffer *buffers = TT_NEW(&state.pool, tritune_buffer, given->buffer_count);
  const tt_scan_job *restores = tt_pool_copy(&state.pool, addresses + given->buffer_count,
                                             given->restore_count * sizeof *restores);
  if (!buffers || !restores) return tt_no_memory(error);
  for (size_t i = 0; i < given->buffer_count; i++) buffers[i].data = addresses[i];
  tt_executor *executor = &state.executor;
  executor->buffers = buffers;
  executor->buffer_count = given->buffer_count;
  executor->scratch = given->scratch;
  executor->restores = restores;
  executor->restore_count = given->restore_count;
  executor->flush_bytes = given->flush_bytes;
  return TRITUNE_OK;
}

static tritune_status load(uint32_t slot, tt_bytes request, tritune_error *error) {
  if (slot >= TT_MAX_CONFIGS) return tt_invalid(error, "bad request to load a slot");
  state.executor.slot_count = TT_MAX(state.executor.slot_count, slot + 1);
  const char *formula;
  if (!state.calls[slot])
    TT_TRY(tt_call_load(request.data, request.size, &state.calls[slot], &formula, error));
  if (!state.calls[slot]->config_count) return tt_invalid(error, "bad request to load a slot");
  state.slots[slot].config = state.calls[slot]->configs[0];
  return tt_executor_load(&state.executor, &state.slots[slot], error);
}

static tritune_status check_loaded(uint32_t slot, tritune_error *error) {
  if (slot < TT_MAX_CONFIGS && state.slots[slot].launcher) return TRITUNE_OK;
  return tt_invalid(error, "slot %u is not loaded", slot);
}

static tritune_status time_samples(tt_bytes request, tt_text *reply, tritune_error *error) {
  static double times[TT_MAX_CONFIGS];
  const tt_sample *samples = (tt_sample *)request.data;
  size_t count = TT_MIN(request.size / sizeof *samples, TT_COUNT(times));
  for (size_t i = 0; i < count; i++) TT_TRY(check_loaded(samples[i].slot, error));
  TT_TRY(tt_executor_time(&state.executor, samples, count, times, error));
  tt_text_add_bytes(reply, times, count * sizeof *times);
  return TRITUNE_OK;
}

static void end(void) {
  tt_executor_clear(&state.executor);
  for (size_t i = 0; i < state.executor.slot_count; i++) {
    tritune_call_free(state.calls[i]);
    state.calls[i] = NULL;
  }
  while (state.map_count) tt_memory_free(state.executor.context, &state.maps[--state.map_count]);
  state.executor.slot_count = state.executor.buffer_count = state.executor.restore_count = 0;
  tt_pool_free(&state.pool);
}

static tritune_status serve(tt_header header, tt_bytes request, int file, tt_text *reply,
                            tritune_error *error) {
  switch (header.kind) {
  case TT_MAP: return map(request, file, reply, error);
  case TT_ADDRESSES: return set_addresses(request, error);
  case TT_LOAD: return load(header.slot, request, error);
  case TT_RUN:
    TT_TRY(check_loaded(header.slot, error));
    return tt_executor_run(&state.executor, &state.slots[header.slot], error);
  case TT_TIME: return time_samples(request, reply, error);
  case TT_END: end(); return TRITUNE_OK;
  default: return tt_invalid(error, "unknown request %u", header.kind);
  }
}

/* An error that stays, whatever its code, would be blamed on every later candidate. */
static tritune_status with_lasting_error(tritune_status status) {
  bool stays = status && state.executor.context->driver->wait(state.executor.stream, NULL);
  return stays ? TRITUNE_CONTEXT_LOST : status;
}

static bool answer(tritune_status status, tt_text *reply, tritune_error *error) {
  if (!status && reply->failed) status = tt_no_memory(error);
  tt_header header = {status, 0, status ? strlen(error->message) : reply->length};
  bool sent = tt_send(SOCKET, header, status ? error->message : reply->data, -1);
  tt_text_free(reply);
  return sent;
}

/* The device is "INDEX:IDENTITY". The parent may have changed the variables that say which devices
 * a driver shows, which it reads only once. The worker then starts again with its own. */
static tritune_status open_device(const tt_driver *driver, char **argv, tt_context **context,
                                  tritune_error *error) {
  char *rest, first[64];
  int index = (int)strtol(argv[3], &rest, 10), count = 0;
  const char *identity = rest + (*rest == ':');
  tritune_status status = driver->count(&count, error);
  if (!status) status = driver->open(index, context, error);
  bool is_hidden = index >= count || (!status && strcmp((*context)->identity, identity) != 0);
  if (!is_hidden || !driver->show_only || !driver->show_only(identity)) return status;
  snprintf(first, sizeof first, "0:%s", identity);
  execv(argv[0], (char *[]){argv[0], argv[1], argv[2], first, argv[4], argv[5], NULL});
  return tt_fail_errno(error, "cannot start %s again", argv[0]);
}

static tritune_status start(char **argv, tt_text *reply, tritune_error *error) {
  const tt_driver *driver;
  tt_executor *executor = &state.executor;
  tt_scope scope;
  pthread_t watcher;
  if (strcmp(argv[1], TT_PROTOCOL) != 0)
    return tt_fail(error, TRITUNE_UNAVAILABLE, "%s is of " TT_PROTOCOL ", and the library of %s",
                   argv[0], argv[1]);
  if (pthread_create(&watcher, NULL, watch_parent, NULL))
    return tt_fail(error, TRITUNE_SYSTEM, "cannot start a thread");
  if (argv[5] && !dlopen(argv[5], RTLD_NOW | RTLD_LOCAL))
    return tt_fail(error, TRITUNE_UNAVAILABLE, "%s", dlerror());
  TT_TRY(tt_driver_find(argv[2], &driver, error));
  TT_TRY(open_device(driver, argv, &executor->context, error));
  TT_TRY(driver->enter(executor->context, &scope, error));
  TT_TRY(driver->stream_create(&executor->stream, error));
  TT_TRY(driver->timer_create(executor->context, &executor->timer, error));
  executor->slots = state.slots;
  executor->is_alone = true;
  tt_text_add(reply, "%s", executor->context->identity);
  return TRITUNE_OK;
}

int main(int argc, char **argv) {
  if (argc != 5 && argc != 6)
    return fputs("tritune-worker is started by libtritune, not by hand\n", stderr), 2;
  state.parent = (pid_t)strtol(argv[4], NULL, 10);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  signal(SIGSEGV, SIG_DFL); /* a sanitizer's handler would hide the cause from the parent */
  tritune_error error;
  tt_text reply = {0};
  tritune_status status = start(argv, &reply, &error);
  if (!answer(status, &reply, &error) || status) _exit(1);

  for (;;) {
    double seconds = state.map_count ? 0 : TT_MIN(state.idle_seconds, 1e6);
    struct pollfd socket = {SOCKET, POLLIN, 0};
    tt_header header;
    tt_bytes request;
    int file;
    if (!poll(&socket, 1, seconds > 0 ? (int)(seconds * 1000) + 1 : -1) ||
        !tt_receive(SOCKET, TT_MAX_MESSAGE, &header, &request, &file))
      _exit(TT_WORKER_LEFT);
    if (header.kind == TT_PING)
      memcpy(&state.idle_seconds, request.data, TT_MIN(request.size, sizeof state.idle_seconds));
    else if (!answer(with_lasting_error(serve(header, request, file, &reply, &error)), &reply,
                     &error))
      _exit(TT_WORKER_LEFT);
    if (file >= 0) close(file);
    free(request.data);
  }
}
