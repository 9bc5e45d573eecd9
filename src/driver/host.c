/* The host driver: kernels are C functions in shared objects, run at once on the calling thread. */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/fork.h"
#include "base/limits.h"
#include "base/text.h"
#include "driver/driver.h"
#include "driver/host_abi.h"

static tt_context host = {.driver = &tt_host_driver,
                          .name = "CPU",
                          .identity = "host",
                          .max_cluster = 1,
                          .modules_lock = PTHREAD_MUTEX_INITIALIZER};

/* It is held around dlopen and dlclose, whose own lock a fork does not wait for. */
TT_FORKS_WAIT_FOR(host.modules_lock)

static void describe(void) {
  struct utsname system;
  uname(&system);
  snprintf(host.arch, sizeof host.arch, "%s", system.machine);
  FILE *cpus = fopen("/proc/cpuinfo", "re");
  for (char line[512]; cpus && fgets(line, sizeof line, cpus);)
    if (sscanf(line, "model name : %255[^\n]", host.name) == 1) break;
  if (cpus) fclose(cpus);
  host.granule = (size_t)sysconf(_SC_PAGESIZE);
  long l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
  /* A GPU's limits on threads and grids apply here too, so that the same configs fit on both. */
  host.info =
      (tritune_device_info){.driver = "host",
                            .features = "",
                            .name = host.name,
                            .arch = host.arch,
                            .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * host.granule,
                            .l2_bytes = l2 > 0 ? (uint64_t)l2 : 1 << 20,
                            .cores = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
                            .warp_size = 32,
                            .max_threads = 1024,
                            .max_shared_bytes = 64 << 10,
                            .max_grid = {INT32_MAX, 65535, 65535}};
}

/* Most of what follows cannot fail. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static tritune_status count(int *devices, tritune_error *error) {
  *devices = 1;
  return TRITUNE_OK;
}

static tritune_status open_device(int index, tt_context **context, tritune_error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe);
  *context = &host;
  return TRITUNE_OK;
}

static tritune_status locate(void *stream, const void *pointer, tt_context **context,
                             bool *capturing, tritune_error *error) {
  *capturing = false;
  return open_device(0, context, error);
}

static tritune_status enter(tt_context *context, tt_scope *scope, tritune_error *error) {
  return TRITUNE_OK;
}

static void leave(tt_scope *scope) {}

static tritune_status launch(tt_context *context, const tt_dispatch *dispatch, void *stream,
                             tritune_error *error) {
  void (*entry)(const tritune_program *, void **) = dispatch->function;
  const uint32_t *grid = dispatch->grid;
  void *shared = dispatch->shared_bytes ? alloca(dispatch->shared_bytes) : NULL;
  char *scratch = dispatch->scratch;
  for (uint32_t z = 0; z < grid[2]; z++)
    for (uint32_t y = 0; y < grid[1]; y++)
      for (uint32_t x = 0; x < grid[0]; x++) {
        entry(&(tritune_program){{x, y, z}, {grid[0], grid[1], grid[2]}, scratch, shared},
              dispatch->params);
        if (scratch) scratch += dispatch->scratch_step;
      }
  return TRITUNE_OK;
}

static tritune_status stream_create(void **stream, tritune_error *error) {
  *stream = NULL;
  return TRITUNE_OK;
}

static void stream_destroy(void *stream) {}

static tritune_status wait_for(void *stream, tritune_error *error) {
  return TRITUNE_OK;
}

static tritune_status map(tt_memory *memory, tritune_error *error) {
  void *data = mmap(NULL, memory->size, PROT_READ | PROT_WRITE, MAP_SHARED, memory->file, 0);
  if (data == MAP_FAILED) return tt_error_set_errno(error, "mmap"), TRITUNE_NO_MEMORY;
  memory->data = data;
  return TRITUNE_OK;
}

static tritune_status alloc(tt_memory *memory, tritune_error *error) {
  if (memory->size > host.info.memory_bytes) return tt_no_memory(error);
  if (memory->kind != TT_SHARED_MEMORY)
    return posix_memalign((void **)&memory->data, 256, memory->size) ? tt_no_memory(error)
                                                                     : TRITUNE_OK;
  TT_TRY(tt_file_in_memory(NULL, 0, &memory->file, error));
  tritune_status status =
      ftruncate(memory->file, (off_t)memory->size) ? tt_no_memory(error) : map(memory, error);
  if (status) close(memory->file);
  return status;
}

static void dealloc(tt_memory *memory) {
  if (memory->kind == TT_DEVICE_MEMORY || memory->kind == TT_HOST_MEMORY)
    free(memory->data);
  else
    munmap(memory->data, memory->size);
  if (memory->kind == TT_SHARED_MEMORY) close(memory->file);
}

static void unfold(tt_memory *memory) {
  munmap(memory->data - host.granule, memory->span + 2 * host.granule);
  close(memory->file);
}

static tritune_status fold(const tt_context *context, tt_memory *memory, tritune_error *error) {
  bool is_new = memory->file < 0;
  if (is_new) TT_TRY(tt_file_in_memory(NULL, 0, &memory->file, error));
  size_t reserved = memory->span + 2 * host.granule;
  char *base = mmap(NULL, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  bool mapped = base != MAP_FAILED && !(is_new && ftruncate(memory->file, (off_t)memory->size));
  for (size_t at = 0; mapped && at < memory->span; at += memory->size)
    mapped = mmap(base + host.granule + at, memory->size, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_FIXED, memory->file, 0) != MAP_FAILED;
  memory->data = mapped ? base + host.granule : NULL;
  if (mapped) return TRITUNE_OK;
  tt_error_set_errno(error, "mmap");
  if (base != MAP_FAILED) munmap(base, reserved);
  if (is_new) close(memory->file);
  return TRITUNE_NO_MEMORY;
}

static uint64_t free_bytes(void) {
  return tt_memory_limit() / 2; /* what is free says little beside the page cache */
}

static bool is_pointer(uint64_t value) {
  /* This reads the address before it refuses its first argument, and changes nothing. */
  return value >= 8 && syscall(SYS_rt_sigprocmask, -1, value / 8 * 8, NULL, 8) && errno != EFAULT;
}

static tritune_status copy(void *to, const void *from, size_t size, void *stream,
                           tritune_error *error) {
  memmove(to, from, size);
  return TRITUNE_OK;
}

static tritune_status fill(void *to, uint8_t byte, size_t size, void *stream,
                           tritune_error *error) {
  memset(to, byte, size);
  return TRITUNE_OK;
}

static tritune_status scratch_alloc(tt_context *context, size_t size, void *stream, void **scratch,
                                    tritune_error *error) {
  tt_memory memory;
  TT_TRY(tt_memory_alloc(context, TT_DEVICE_MEMORY, size, &memory, error));
  *scratch = memory.data;
  return TRITUNE_OK;
}

static void scratch_free(void *scratch, void *stream) {
  free(scratch);
}

/* dlopen takes a path that it has seen for the same object, and descriptors get reused. So each
 * load spells its path differently, with a serial number's bits as "./" and "//". */
static tt_path fresh_path(int file) {
  static atomic_ullong serial;
  char spelling[129] = "", *at = spelling;
  for (unsigned long long bits = ++serial; bits; bits /= 2) at = stpcpy(at, bits % 2 ? "./" : "//");
  return tt_path_format("/proc/%d/fd/%s%d", (int)getpid(), spelling, file);
}

static tritune_status load(const void *image, size_t size, const char *name, tt_function *function,
                           tritune_error *error) {
  int file;
  TT_TRY(tt_file_in_memory(image, size, &file, error));
  tt_path path = fresh_path(file);
  void *module = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
  close(file);
  void *entry = module ? dlsym(module, TT_HOST_ENTRY) : NULL;
  if (!entry) {
    const char *cause = dlerror(), *after_path = cause ? strstr(cause, ": ") : NULL;
    tt_error_set(error, "%s", after_path ? after_path + 2 : "dlopen failed");
    if (module) dlclose(module);
    return TRITUNE_DRIVER;
  }
  *function = (tt_function){module, entry, host.info.max_threads};
  return TRITUNE_OK;
}

static void unload(tt_function *function) {
  pthread_mutex_lock(&host.modules_lock);
  dlclose(function->module);
  pthread_mutex_unlock(&host.modules_lock);
}

static void scan_runs(tt_scan_job job) {
  tt_scan_result result = {0};
  for (uint64_t run = 0, runs = tt_scan_runs(&job); run < runs; run++)
    tt_scan_run(&job, run, &result);
  if (job.result) *job.result = result;
}

/* The usual layout gets a copy of the code in which the compiler knows it. */
__attribute__((flatten)) static tritune_status scan(tt_context *context, const tt_scan_job *job,
                                                    void *stream, tritune_error *error) {
  tt_scan_job dense = *job;
  dense.rank = 0;
  dense.format.width = 4;
  if (job->rank || job->format.width != 4)
    scan_runs(*job);
  else
    scan_runs(dense);
  return TRITUNE_OK;
}

typedef struct moment {
  double wall, running;
  long waits, preemptions;
} moment;

static tritune_status timer_new(tt_context *context, tt_timer **timer, tritune_error *error) {
  moment *marks = calloc(TT_TIMER_MARKS, sizeof *marks);
  *timer = (tt_timer *)marks;
  return marks ? TRITUNE_OK : tt_no_memory(error);
}

static void timer_free(tt_timer *timer) {
  free(timer);
}

/* Even marks start a sample and odd ones end it, so the system calls fall outside it. */
static tritune_status timer_mark(tt_timer *timer, size_t mark, void *stream, tritune_error *error) {
  double before = tt_now();
  struct rusage usage = {0};
  double running = mark % 2 ? tt_clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
  getrusage(RUSAGE_THREAD, &usage);
  if (mark % 2 == 0) running = tt_clock_read(CLOCK_THREAD_CPUTIME_ID);
  ((moment *)timer)[mark] =
      (moment){mark % 2 ? before : tt_now(), running, usage.ru_nvcsw, usage.ru_nivcsw};
  return TRITUNE_OK;
}

/* Time that the scheduler gave to others is not the kernel's. Time that it waited for others is. */
static tritune_status timer_read(tt_timer *timer, size_t mark, double *microseconds,
                                 tritune_error *error) {
  const moment *from = (moment *)timer + mark, *to = from + 1;
  bool only_preempted = to->preemptions > from->preemptions && to->waits == from->waits;
  *microseconds = (only_preempted ? to->running - from->running : to->wall - from->wall) * 1e6;
  return TRITUNE_OK;
}

const tt_driver tt_host_driver = {.name = "host",
                                  .bytes_per_microsecond = 1e4,
                                  .count = count,
                                  .open = open_device,
                                  .locate = locate,
                                  .enter = enter,
                                  .leave = leave,
                                  .launch = launch,
                                  .stream_create = stream_create,
                                  .stream_destroy = stream_destroy,
                                  .wait = wait_for,
                                  .alloc = alloc,
                                  .map = map,
                                  .dealloc = dealloc,
                                  .fold = fold,
                                  .unfold = unfold,
                                  .free_bytes = free_bytes,
                                  .is_pointer = is_pointer,
                                  .copy = copy,
                                  .fill = fill,
                                  .scratch_alloc = scratch_alloc,
                                  .scratch_free = scratch_free,
                                  .load = load,
                                  .unload = unload,
                                  .scan = scan,
                                  .timer_create = timer_new,
                                  .timer_destroy = timer_free,
                                  .timer_mark = timer_mark,
                                  .timer_read = timer_read};
