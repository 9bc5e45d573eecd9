#include "faults.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "driver/driver.h"

static struct faults before_start;
struct faults *faults = &before_start;
static bool is_worker;

static bool fails(fault_kind kind, const char *name) {
  if (!(faults->kinds & kind)) return false;
  long number = ++faults->steps;
  if (!faults->failing && number < MOST_STEPS) {
    void *callers[32];
    faults->stacks[number] = tt_hash_of(callers, backtrace(callers, 32) * sizeof *callers).low;
  }
  if (number != faults->failing) return false;
  snprintf(faults->failed, sizeof faults->failed, "%s%s", name, is_worker ? " in the worker" : "");
  errno = ENOMEM;
  return true;
}

/* CMakeLists.txt finds the names in these lines. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FALLIBLE(name, kind, type, failure, parameters, ...)                                       \
  type __real_##name parameters;                                                                   \
  type __wrap_##name parameters {                                                                  \
    return fails(kind, #name) ? failure : __real_##name(__VA_ARGS__);                              \
  }
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format off */
FALLIBLE(malloc, ALLOCATION, void *, NULL, (size_t a), a)
FALLIBLE(calloc, ALLOCATION, void *, NULL, (size_t a, size_t b), a, b)
FALLIBLE(realloc, ALLOCATION, void *, NULL, (void *a, size_t b), a, b)
FALLIBLE(strdup, ALLOCATION, char *, NULL, (const char *a), a)
FALLIBLE(posix_memalign, ALLOCATION, int, ENOMEM, (void **a, size_t b, size_t c), a, b, c)
FALLIBLE(open, SYSTEM_CALL, int, -1, (const char *a, int b, int c), a, b, c)
FALLIBLE(fstat, SYSTEM_CALL, int, -1, (int a, struct stat *b), a, b)
FALLIBLE(fcntl, SYSTEM_CALL, int, -1, (int a, int b, int c), a, b, c)
FALLIBLE(pread, SYSTEM_CALL, ssize_t, -1, (int a, void *b, size_t c, off_t d), a, b, c, d)
FALLIBLE(write, SYSTEM_CALL, ssize_t, -1, (int a, const void *b, size_t c), a, b, c)
FALLIBLE(rename, SYSTEM_CALL, int, -1, (const char *a, const char *b), a, b)
FALLIBLE(opendir, SYSTEM_CALL, DIR *, NULL, (const char *a), a)
FALLIBLE(scandir, SYSTEM_CALL, int, -1, (const char *a, void *b, void *c, void *d), a, b, c, d)
FALLIBLE(memfd_create, SYSTEM_CALL, int, -1, (const char *a, unsigned b), a, b)
FALLIBLE(ftruncate, SYSTEM_CALL, int, -1, (int a, off_t b), a, b)
FALLIBLE(mmap, SYSTEM_CALL, void *, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f),
         a, b, c, d, e, f)
FALLIBLE(socketpair, SYSTEM_CALL, int, -1, (int a, int b, int c, int *d), a, b, c, d)
FALLIBLE(sendmsg, SYSTEM_CALL, ssize_t, -1, (int a, const struct msghdr *b, int c), a, b, c)
FALLIBLE(recvmsg, SYSTEM_CALL, ssize_t, -1, (int a, struct msghdr *b, int c), a, b, c)
FALLIBLE(pthread_create, SYSTEM_CALL, int, EAGAIN, (void *a, void *b, void *c, void *d), a, b, c, d)
FALLIBLE(posix_spawn, SYSTEM_CALL, int, EAGAIN,
         (void *a, void *b, void *c, void *d, void *e, void *f), a, b, c, d, e, f)
/* clang-format on */

/* `gain` is what a success leaves outstanding. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DRIVER(name, gain, parameters, ...)                                                        \
  static tritune_status watched_##name parameters {                                                \
    if (fails(DRIVER_CALL, #name))                                                                 \
      return tt_fail(error, TRITUNE_DRIVER, #name " is made to fail");                             \
    TT_TRY(tt_host_driver.name(__VA_ARGS__, error));                                               \
    faults->outstanding[is_worker] += gain;                                                        \
    return TRITUNE_OK;                                                                             \
  }
#define RELEASE(name, parameters, ...)                                                             \
  static void watched_##name parameters {                                                          \
    tt_host_driver.name(__VA_ARGS__);                                                              \
    faults->outstanding[is_worker]--;                                                              \
  }
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format off */
#define ERROR tritune_error *error
DRIVER(launch, 0, (tt_context *a, const tt_dispatch *b, void *c, ERROR), a, b, c)
DRIVER(wait, 0, (void *a, ERROR), a)
DRIVER(alloc, 1, (tt_memory *a, ERROR), a)
DRIVER(map, 1, (tt_memory *a, ERROR), a)
DRIVER(copy, 0, (void *a, const void *b, size_t c, void *d, ERROR), a, b, c, d)
DRIVER(fill, 0, (void *a, uint8_t b, size_t c, void *d, ERROR), a, b, c, d)
DRIVER(scratch_alloc, 0 /* through alloc */, (tt_context *a, size_t b, void *c, void **d, ERROR), a, b, c, d)
DRIVER(load, 1, (const void *a, size_t b, const char *c, tt_function *d, ERROR), a, b, c, d)
DRIVER(scan, 0, (tt_context *a, const tt_scan_job *b, void *c, ERROR), a, b, c)
DRIVER(timer_create, 1, (tt_context *a, tt_timer **b, ERROR), a, b)
DRIVER(timer_mark, 0, (tt_timer *a, size_t b, void *c, ERROR), a, b, c)
DRIVER(timer_read, 0, (tt_timer *a, size_t b, double *c, ERROR), a, b, c)
RELEASE(leave, (tt_scope *a), a)
RELEASE(dealloc, (tt_memory *a), a)
RELEASE(scratch_free, (void *a, void *b), a, b)
RELEASE(unload, (tt_function *a), a)
RELEASE(timer_destroy, (tt_timer *a), a)
/* clang-format on */

/* Only a GPU can refuse this, and then nothing can be given back to it. */
static tritune_status watched_enter(tt_context *context, tt_scope *scope, ERROR) {
  faults->outstanding[is_worker]++;
  return TRITUNE_OK;
}

static double now, marks[TT_TIMER_MARKS];

static tritune_status launch(tt_context *context, const tt_dispatch *work, void *stream, ERROR) {
  now += work->threads;
  return watched_launch(context, work, stream, error);
}

static tritune_status timer_mark(tt_timer *timer, size_t mark, void *stream, ERROR) {
  marks[mark] = now;
  return watched_timer_mark(timer, mark, stream, error);
}

static tritune_status timer_read(tt_timer *timer, size_t mark, double *microseconds, ERROR) {
  TT_TRY(watched_timer_read(timer, mark, microseconds, error));
  return *microseconds = marks[mark + 1] - marks[mark], TRITUNE_OK;
}

static void watch_host(void) {
  static tt_driver watched;
  tt_context *context;
  tt_host_driver.open(0, &context, NULL);
  watched = tt_host_driver;
#define WATCH(name) watched.name = watched_##name
  WATCH(enter), WATCH(wait), WATCH(alloc), WATCH(map), WATCH(copy), WATCH(fill), WATCH(load);
  WATCH(scan), WATCH(scratch_alloc), WATCH(timer_create);
  WATCH(leave), WATCH(dealloc), WATCH(scratch_free), WATCH(unload), WATCH(timer_destroy);
  watched.launch = launch;
  watched.timer_mark = timer_mark;
  watched.timer_read = timer_read;
  context->driver = &watched;
}

void faults_start(bool in_worker) {
  char path[64];
  const char *parents = in_worker ? getenv("FAULTS_FILE") : NULL;
  int file = parents ? open(parents, O_RDWR) : memfd_create("faults", 0);
  if (ftruncate(file, sizeof *faults)) abort();
  snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), file);
  setenv("FAULTS_FILE", path, 0);
  struct faults *shared = mmap(NULL, sizeof *faults, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  is_worker = in_worker;
  shared->outstanding[is_worker] = 0;
  watch_host();
  faults = shared;
}
