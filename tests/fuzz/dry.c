/* Stand-ins for all that would run an input as code. */
#include <math.h>

#include "base/json.h"
#include "base/process.h"
#include "fuzz.h"

struct child child = {.printed = {"release 1.0", 11}, .output = {"image", 5}};

tritune_status __wrap_tt_process_start(const char *const *argv, tt_child_files files, pid_t *pid,
                                       tritune_error *error) {
  if (files.output >= 0) tt_file_write_all(files.output, child.printed.data, child.printed.size);
  if (files.fourth >= 0) tt_file_write_all(files.fourth, child.output.data, child.output.size);
  if (child.on_start) child.on_start(files.third);
  *pid = INT32_MAX;
  return TRITUNE_OK;
}

tritune_status __wrap_tt_process_start_tethered(const char *const *argv, tt_child_files files,
                                                pid_t *pid, int *tether, tritune_error *error) {
  *tether = -1;
  return __wrap_tt_process_start(argv, files, pid, error);
}

tritune_status __wrap_tt_process_wait(pid_t pid, double seconds, tt_meter *meter, int *ending) {
  *ending = child.ending;
  return TRITUNE_OK;
}

void *__real_dlopen(const char *path, int flags);
void *__wrap_dlopen(const char *path, int flags) {
  return __real_dlopen("/dev/null", flags);
}

/* A call for ROCm names a file. */
tritune_status __real_tt_file_read(const char *path, size_t limit, tt_bytes *bytes,
                                   tritune_error *error);
tritune_status __wrap_tt_file_read(const char *path, size_t limit, tt_bytes *bytes,
                                   tritune_error *error) {
  const tt_path own = scratch_path("");
  if (*path == '/' && (strncmp(path, own.text, strlen(own.text)) != 0 || strstr(path, "..")))
    path = "tests/data/hsaco/add_gfx942.hsaco";
  return __real_tt_file_read(path, limit, bytes, error);
}

size_t launches_left;

static tritune_status load(const void *image, size_t size, const char *name, tt_function *function,
                           tritune_error *error) {
  *function = (tt_function){function, function, 1024};
  return TRITUNE_OK;
}

static void unload(tt_function *function) {}

static tritune_status launch(tt_context *context, const tt_dispatch *dispatch, void *stream,
                             tritune_error *error) {
  if (!launches_left) return tt_fail(error, TRITUNE_DRIVER, "too many launches");
  launches_left--;
  return TRITUNE_OK;
}

static tritune_status timer_mark(tt_timer *timer, size_t mark, void *stream, tritune_error *error) {
  return TRITUNE_OK;
}

static tritune_status timer_read(tt_timer *timer, size_t mark, double *microseconds,
                                 tritune_error *error) {
  *microseconds = 1000 + 1000 * (double)(mark % 3);
  return TRITUNE_OK;
}

void dry_rewind(void) {
  launches_left = 2000;
}

/* Guards are large, and scanning them would take nearly all of the time. */
static tritune_status scan(tt_context *context, const tt_scan_job *job, void *stream,
                           tritune_error *error) {
  return job->count < 4096 ? tt_host_driver.scan(context, job, stream, error) : TRITUNE_OK;
}

tt_driver dry_driver;
tt_context *dry_context;

void dry_start(void) {
  OK(tt_host_driver.open(0, &dry_context, &failure));
  dry_driver = tt_host_driver;
  dry_driver.load = load;
  dry_driver.unload = unload;
  dry_driver.launch = launch;
  dry_driver.scan = scan;
  dry_driver.timer_mark = timer_mark;
  dry_driver.timer_read = timer_read;
  dry_context->driver = &dry_driver;
  dry_context->info.memory_bytes = 8 << 20;
  dry_context->info.l2_bytes = 64;
  memcpy(dry_context->name, "dry", 4); /* so that a corpus serves on any machine */
  dry_rewind();
}

tritune_call *dry_call(void) {
  const tritune_param params[] = {
      {TRITUNE_POINTER, TRITUNE_READ}, {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32}};
  const tritune_arg args[] = {{TRITUNE_POINTER},
                              {TRITUNE_POINTER},
                              {TRITUNE_POINTER, {.bytes_to_zero = 4}},
                              {TRITUNE_I32, {.i32 = 7}}};
  tritune_kernel_spec kernel = {
      sizeof kernel, "host", "k", NULL, "image", 5, params, TT_COUNT(params), .scratch_bytes = 8};
  tritune_config config = {sizeof config, NULL, NULL, {1, 1, 1}, false, args, TT_COUNT(args)};
  tritune_call *call;
  const tritune_alias alias = {0, 0, 1 << 20}; /* it counts only for a buffer with no size */
  tritune_call_spec spec = {sizeof spec, "host", "dry", .aliases = &alias, .alias_count = 1};
  OK(tritune_call_create(&spec, &call, &failure));
  OK(tritune_call_configure(call, settings, &failure));
  OK(tritune_kernel_create(&kernel, &config.kernel, &failure));
  for (; config.grid[0] <= 3; config.grid[0]++) OK(tritune_call_add(call, &config, &failure));
  tritune_kernel_free(config.kernel);
  return call;
}

static _Alignas(256) char memory[128] = "the caller's data";
const tritune_buffer dry_buffers[] = {
    {memory, 16, TRITUNE_I32, TRITUNE_READ},
    {memory + 32, 0, TRITUNE_F32, 0, 2, (const int64_t[]){2, 3}, (const int64_t[]){4, 1}},
    {memory + 96, 0, TRITUNE_F16, 0, 1, (const int64_t[]){8}}};

void check_report(const tritune_report *report, bool tuned) {
  CHECK(report && tuned == (report->winner != NULL));
  CHECK(!tuned || report->winner->verdict == TRITUNE_VERDICT_PASSED);
  CHECK(!report->partial || strcmp(report->choice, "tuned") != 0); /* there is no time budget */
  for (size_t i = 0; i < report->outcome_count; i++) {
    const tritune_outcome *outcome = report->outcomes[i];
    CHECK(isfinite(outcome->time_us) && outcome->time_us >= 0);
    CHECK(isfinite(outcome->spread_us) && outcome->spread_us >= 0);
    CHECK(outcome->verdict == TRITUNE_VERDICT_PASSED || outcome->stored || *outcome->message);
  }
  json_object *parsed = json_tokener_parse(report->json);
  CHECK(parsed && !strchr(report->json, '\n'));
  json_object_put(parsed);
}

bool dry_tune(const char *wanted_choice) {
  char before[sizeof memory];
  memcpy(before, memory, sizeof memory);
  const tritune_report *report;
  tritune_call *call = dry_call();
  bool tuned =
      succeeded(tritune_call_tune(call, NULL, dry_buffers, DRY_BUFFERS, &report, &failure));
  CHECK(!memcmp(before, memory, sizeof memory));
  check_report(report, tuned);
  bool as_wanted = !strcmp(report->choice, wanted_choice);
  tritune_report_free(report);
  tritune_call_free(call);
  return as_wanted;
}
