#include "worker/worker.h"

#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/hash.h"
#include "base/process.h"

struct tt_worker {
  struct tt_worker *next;
  const tt_context *context; /* the first one seen on the device */
  pid_t owner;               /* a forked child must start a worker of its own */
  pid_t pid;                 /* 0 if it is not running */
  int socket;
  bool greeted;
  tt_hash setting; /* the `worker` setting that it was started under */
};

tt_lock tt_device_lock(const tt_context *context) {
  return (tt_lock){.level = TT_LOCK_DEVICE,
                   .key = tt_hash_of(context->identity, strlen(context->identity))};
}

static pthread_mutex_t workers_lock = PTHREAD_MUTEX_INITIALIZER;
TT_FORKS_WAIT_FOR(workers_lock)

tt_worker *tt_worker_of(const tt_context *context) {
  static tt_worker *workers;
  pthread_mutex_lock(&workers_lock);
  tt_worker *worker = workers;
  while (worker &&
         (worker->owner != getpid() || strcmp(worker->context->identity, context->identity) != 0))
    worker = worker->next;
  if (!worker && (worker = calloc(1, sizeof *worker))) {
    *worker = (tt_worker){workers, context, getpid()};
    workers = worker;
  }
  pthread_mutex_unlock(&workers_lock);
  return worker;
}

static tt_path own_directory;

/* Runs at load time, while a relative path to the library still leads to it. */
__attribute__((constructor)) static void find_own_directory(void) {
  Dl_info info;
  struct link_map *module = NULL;
  dladdr1(&own_directory, &info, (void **)&module, RTLD_DL_LINKMAP);
  const char *file = module && *module->l_name ? module->l_name : "/proc/self/exe";
  if (realpath(file, own_directory.text)) *strrchr(own_directory.text, '/') = 0;
}

static tritune_status find_program(const tritune_settings *settings, tt_path *path,
                                   tritune_error *error) {
  if (*settings->worker)
    return tt_process_find(settings->worker, path)
               ? TRITUNE_OK
               : tt_fail(error, TRITUNE_UNAVAILABLE,
                         "the worker setting is %s, which is not a program", settings->worker);
  const char *own = own_directory.text;
  const char *const folders[][2] = {
      {own, ""}, {own, "/" TT_WORKER_FROM_LIBRARY}, {TT_WORKER_INSTALLED, ""}};
  for (size_t i = 0; i < TT_COUNT(folders); i++) {
    *path = tt_path_format("%s%s/tritune-worker", folders[i][0], folders[i][1]);
    if (!access(path->text, X_OK)) return TRITUNE_OK;
  }
  return tt_fail(error, TRITUNE_UNAVAILABLE,
                 "there is no %s/tritune-worker, %s%s/tritune-worker or %s; set TRITUNE_WORKER",
                 own, own, folders[1][1], path->text);
}

static tritune_status start_process(tt_worker *worker, const tritune_settings *settings,
                                    tritune_error *error) {
  tt_path path;
  int ends[2];
  char index[64], parent[16];
  TT_TRY(find_program(settings, &path, error));
  tt_file_hold_standard();
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
    return tt_fail_errno(error, "cannot make a socket for the worker");
  struct timeval stall = {10, 0}; /* within a message, the worker is never busy */
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &stall, sizeof stall);
  setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &stall, sizeof stall);
  snprintf(index, sizeof index, "%d:%s", worker->context->info.index, worker->context->identity);
  snprintf(parent, sizeof parent, "%d", (int)worker->owner);
  const char *argv[] = {path.text, (TT_PROTOCOL), worker->context->driver->name,
                        index,     parent,        worker->context->library,
                        NULL};
  pid_t pid;
  tritune_status status =
      tt_process_start(argv, (tt_child_files){ends[1], -1, -1, -1}, &pid, error);
  close(ends[1]);
  if (status) return close(ends[0]), status;
  worker->pid = pid;
  worker->socket = ends[0];
  worker->greeted = false;
  return TRITUNE_OK;
}

/* Gives it `seconds` to end by itself. Returns its wait status. */
static int reap(tt_worker *worker, double seconds) {
  int ending = 0;
  if (!worker->pid) return ending;
  tt_process_wait(worker->pid, seconds, NULL, &ending);
  close(worker->socket);
  worker->pid = 0;
  return ending;
}

void tt_worker_kill(tt_worker *worker) {
  reap(worker, 0);
}

bool tt_worker_is_running(const tt_worker *worker) {
  return worker->pid;
}

tritune_status tt_worker_wake(tt_worker *worker, const tritune_settings *settings, bool start,
                              tritune_error *error) {
  tt_hash setting = tt_hash_of(settings->worker, strlen(settings->worker));
  tt_header ping = {TT_PING, 0, sizeof settings->worker_idle};
  if (worker->pid && tt_hash_equal(setting, worker->setting) &&
      tt_send(worker->socket, ping, &settings->worker_idle, -1))
    return TRITUNE_OK;
  tt_worker_kill(worker);
  if (!start) return TRITUNE_OK;
  TT_TRY(start_process(worker, settings, error));
  worker->setting = setting;
  tt_send(worker->socket, ping, &settings->worker_idle, -1);
  return TRITUNE_OK;
}

void tt_worker_wake_if_free(const tt_context *context, const tritune_settings *settings,
                            bool start) {
  tt_lock device = tt_device_lock(context);
  if (!settings->isolate || tt_lock_take(&device, 0) != TT_TAKEN) return;
  tt_worker *worker = tt_worker_of(context);
  if (worker) tt_worker_wake(worker, settings, start, NULL);
  tt_lock_release(&device);
}

static tritune_status died(tt_worker *worker, tritune_error *error) {
  shutdown(worker->socket, SHUT_RDWR); /* if the failure was at this end, that sends it away */
  int ending = reap(worker, 1);
  if (WIFEXITED(ending) && WEXITSTATUS(ending) == TT_WORKER_LEFT)
    return tt_fail(error, TRITUNE_SYSTEM, "a message to or from the worker was lost");
  return tt_fail(error, tt_process_was_stopped(ending) ? TRITUNE_SYSTEM : TRITUNE_CONTEXT_LOST,
                 "the worker %s", tt_process_ending(ending).text);
}

static tritune_status receive_reply(tt_worker *worker, tt_wait wait, void *reply, size_t reply_size,
                                    tritune_error *error) {
  struct pollfd socket = {worker->socket, POLLIN, 0};
  for (tt_stopwatch watch = {.last = tt_now()};;) {
    double left = wait.seconds - tt_stopwatch_read(&watch);
    left = TT_MAX(left, 0);
    if (poll(&socket, 1, (int)(TT_MIN(left, 0.1) * 1000) + 1) > 0) break;
    tritune_status status = left > 0 ? wait.tick(wait.user, error)
                                     : tt_fail(error, TRITUNE_TIMED_OUT,
                                               "the worker gave no answer in %g s", wait.seconds);
    if (status) return tt_worker_kill(worker), status;
  }
  tt_header header;
  tt_bytes payload;
  if (!tt_receive(worker->socket, reply_size + sizeof error->message, &header, &payload, NULL))
    return died(worker, error);
  tritune_status status = header.kind;
  /* Running out of time is for this end to decide. */
  if (header.kind > TRITUNE_CONTEXT_LOST || status == TRITUNE_TIMED_OUT ||
      (status ? !*payload.data : payload.size != reply_size))
    status = tt_fail(error, TRITUNE_CONTEXT_LOST, "the worker's answer makes no sense");
  else if (status)
    tt_error_set(error, "%s", payload.data);
  else if (reply_size)
    memcpy(reply, payload.data, reply_size);
  free(payload.data);
  if (status == TRITUNE_CONTEXT_LOST) tt_worker_kill(worker);
  return status;
}

static tritune_status greet(tt_worker *worker, tt_wait wait, tritune_error *error) {
  const char *ours = worker->context->identity;
  char theirs[sizeof worker->context->identity] = "";
  wait.seconds = 60;
  TT_TRY(receive_reply(worker, wait, theirs, strlen(ours), error));
  worker->greeted = !strcmp(ours, theirs);
  return worker->greeted ? TRITUNE_OK
                         : tt_fail(error, TRITUNE_UNAVAILABLE,
                                   "the worker sees another device under the same index");
}

tritune_status tt_worker_ask(tt_worker *worker, tt_header header, const void *payload, int file,
                             tt_wait wait, void *reply, size_t reply_size, tritune_error *error) {
  if (!worker->pid) return tt_fail(error, TRITUNE_CONTEXT_LOST, "the worker is not running");
  tritune_status status = worker->greeted ? TRITUNE_OK : greet(worker, wait, error);
  if (status) return tt_worker_kill(worker), status;
  if (!tt_send(worker->socket, header, payload, file)) return died(worker, error);
  return receive_reply(worker, wait, reply, reply_size, error);
}
