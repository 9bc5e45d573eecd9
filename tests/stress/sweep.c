#include "sweep.h"

#include <dirent.h>
#include <dlfcn.h>
#include <ftw.h>

#include "../standin/standin.h"
#include "base/json.h"
#include "worker/worker.h"

tritune_buffer xy[2];
bytes candidates;
static standin_state *gpu;
static const char *wrong;
static long wrong_runs;
static char worker[4096];

void expect(bool condition, const char *what) {
  if (!condition && !wrong) wrong = what;
}

void expect_sound(const tritune_report *report) {
  int kinds = atomic_exchange(&faults->kinds, 0);
  json_object *record = json_tokener_parse(report->json);
  expect(tt_json_length(tt_json_get(record, "candidates", json_type_array)) ==
             report->outcome_count,
         "the report's JSON is damaged");
  json_object_put(record);
  faults->kinds = kinds;
  bool warned = strstr(rig.warnings, "could go unseen") || strstr(rig.warnings, "not compared");
  expect(!report->winner || warned || strcmp(report->winner->description, "skipper") != 0,
         "the skipper won");
  /* What a driver says of a candidate is believed. A shortage is no verdict on it. */
  if (!kinds && !strstr(faults->failed, "(driver)"))
    for (size_t i = 0; i < report->outcome_count; i++)
      expect(report->outcomes[i]->verdict ==
                     (i ? TRITUNE_VERDICT_PASSED : TRITUNE_VERDICT_WRONG_RESULT) ||
                 report->outcome_count == 1,
             "a failure that has passed is remembered");
}

const char *work_path(const char *name) {
  static char path[512];
  snprintf(path, sizeof path, "%s/work/%s", rig.directory, name);
  return path;
}

static void add_on_standin(const standin_launch *l) {
  const float *x = *(float **)l->params[0];
  float *y = *(float **)l->params[1];
  for (size_t i = 0; i < 64 * l->grid[0]; i++) y[i] += x[i];
}

static bytes make_candidates(void) {
  static const char *const names[] = {"skipper", "a", "b", "c"};
  const char *source =
      gpu ? ptx_of(".param .u64 x, .param .u64 y, .param .u64 scratch", "")
          : "void k(const tritune_program *p, const float *x, float *y) {"
            "  for (uint32_t i = 64 * p->id[0]; i < 64 * p->id[0] + 64; i++) y[i] += x[i]; }";
  tritune_call *call = new_call("add"), *compiled = call;
  for (uint32_t i = 0; i < COUNT(names); i++) {
    tritune_kernel *kernel = make_kernel(
        SPEC(.driver = rig.driver, .source = source, .num_warps = 1 << i, .scratch_bytes = 8,
             PARAMS({TRITUNE_POINTER, TRITUNE_READ}, {TRITUNE_POINTER, TRITUNE_READ_WRITE})),
        0);
    tritune_config config = {sizeof config, names[i],
                             kernel,        {N / 64 - !i, 1, 1},
                             i == 1,        ARGS({TRITUNE_POINTER}, {TRITUNE_POINTER})};
    OK(tritune_call_add(call, &config, &rig.error));
  }
  if (!gpu) OK(tritune_call_compile(call, NULL, &compiled, &rig.error)), keep_call(compiled);
  return save_call(compiled, TRITUNE_FORMAT_CALL);
}

void sweep_start(int argc, char **argv) {
  clear_variables();
  faults_start(false);
  snprintf(worker, sizeof worker, "%s-worker", argv[0]);
  if (argc > 1 && !strcmp(argv[1], "cuda")) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library || !(gpu = dlsym(library, "standin")))
      puts("skipped: this test is for the stand-in libcuda"), exit(SKIPPED);
    gpu->on_launch = add_on_standin;
  }
  rig_start(argc, argv);
}

int sweep_setup(void **state) {
  rig_setup(state);
  set("ptxas", "none");
  set("compile_threads", "1");
  set("worker", worker);
  set("isolate", "off");
  xy[0] = upload_ramp(N, 1, 0);
  xy[1] = upload_ramp(N, 2, 0);
  candidates = make_candidates();
  set("cache_dir", work_path("store"));
  return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  return remove(path);
}

/* On both devices the memory is the host's. */
static bool holds(tritune_buffer buffer, float factor) {
  for (size_t i = 0; i < N; i++)
    if (((float *)buffer.data)[i] != factor * (float)(1 + i % 251)) return false;
  return true;
}

typedef struct holdings {
  long descriptors, on_host, in_worker;
  standin_live on_standin;
} holdings;

static holdings take_stock(void) {
  tt_context *host;
  OK(tt_host_driver.open(0, &host, &rig.error));
  bool running = tt_worker_is_running(tt_worker_of(host));
  /* An idle worker keeps its scope and its timer. */
  holdings now = {-running, faults->outstanding[0], running && faults->outstanding[1] > 2};
  if (gpu) now.on_standin = gpu->live;
  DIR *all = opendir("/proc/self/fd");
  while (readdir(all)) now.descriptors++;
  closedir(all);
  return now;
}

static tritune_status attempt(work w, int kinds, long number) {
  for (size_t i = 0; i < N; i++) ((float *)xy[1].data)[i] = 2 * (float)(1 + i % 251);
  *rig.warnings = *rig.error.message = 0;
  faults->steps = 0;
  faults->failing = number;
  faults->kinds = kinds;
  if (gpu && kinds == DRIVER_CALL) gpu->calls = 0, gpu->fail.call = (size_t)number;
  tritune_status status = w.run();
  faults->kinds = 0;
  if (gpu) gpu->fail.call = 0;
  expect(!status || *rig.error.message, "the error has no message");
  expect(holds(xy[0], 1), "the input is changed");
  expect(holds(xy[1], w.adds && !status ? 3 : 2) || strstr(rig.warnings, "could go unseen"),
         "the output is wrong");
  return status;
}

/* Returns whether there was a step of that number. */
static bool survives(work w, int kind, long number) {
  nftw(work_path(""), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
  *faults->failed = 0;
  wrong = NULL;
  if (w.prepare) w.prepare();
  holdings before = take_stock();
  if (gpu)
    gpu->failed = NULL,
    gpu->fail.result = number % 2 ? STANDIN_UNKNOWN : TT_CUDA_ERROR_OUT_OF_MEMORY;
  tritune_status status = attempt(w, kind, number);
  if (gpu && gpu->failed) snprintf(faults->failed, sizeof faults->failed, "%s", gpu->failed);
  bool reached = *faults->failed;
  if (kind == DRIVER_CALL) strncat(faults->failed, " (driver)", 10);
  static tritune_error first;
  first = rig.error;
  if (!wrong) expect(!attempt(w, 0, 0), "the next run fails");
  if (!wrong && w.check) w.check();
  holdings after = take_stock();
  /* Nothing can be given back to a context that cannot be entered. */
  bool shut_out = strstr(faults->failed, "cuCtxPush");
  expect(shut_out || !memcmp(&before, &after, sizeof after), "something is left behind");
  if (gpu) expect(!*gpu->misuse, gpu->misuse);
  if (wrong)
    print_error("%s after step %ld, %s, failed; status %d: %s\nthen: %s\n%s", wrong, number,
                faults->failed, status, first.message, rig.error.message, rig.warnings);
  wrong_runs += wrong != NULL;
  return reached;
}

static bool has_a_new_stack(long number) {
  for (long earlier = 1; faults->stacks[number] && earlier < number; earlier++)
    if (faults->stacks[earlier] == faults->stacks[number]) return false;
  return true;
}

void sweep(work w) {
  long steps = 0, tried = 0;
  wrong_runs = 0;
#ifdef __SANITIZE_ADDRESS__
  w.kinds &= ~EVERY_STEP; /* it is slow, and a leak shows the first time */
#endif
  bool every_step = w.kinds & EVERY_STEP || getenv("EVERY_STEP");
  for (int kind = ALLOCATION; kind <= DRIVER_CALL; kind *= 2) {
    if (!(w.kinds & kind)) continue;
    memset(faults->stacks, 0, sizeof faults->stacks);
    survives(w, kind, 0);
    /* The stand-in keeps no stacks, but its many calls for events come from a few loops. */
    for (size_t i = 0; gpu && kind == DRIVER_CALL && i < TT_MIN(gpu->calls, STANDIN_TRACE); i++)
      if (!strncmp(gpu->trace[i], "cuEvent", 7)) faults->stacks[i + 1] = (uintptr_t)gpu->trace[i];
    for (long number = 1; wrong_runs < 5; number++, steps++) {
      assert_true(number < MOST_STEPS);
      if (!every_step && !has_a_new_stack(number)) continue;
      if (!survives(w, kind, number)) break;
      tried++;
    }
  }
  print_message("%ld of %ld steps were made to fail\n", tried, steps);
  assert_int_equal(wrong_runs, 0);
  assert_true(steps >= w.least);
}
