/* What a stored result costs: a new process's first launch, and a look-up in a small store beside a
 * large one. Run in the repository's root, as `bench-store DRIVER`. */
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

enum { CANDIDATES = 36, PROCESSES = 7, LOOK_UPS = 1001, N = 1000 };

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_times(const char *what, double *seconds, size_t count) {
  qsort(seconds, count, sizeof *seconds, ascending);
  printf("  %-38s median %7.3f ms, from %7.3f to %7.3f\n", what, seconds[count / 2] * 1e3,
         seconds[0] * 1e3, seconds[count - 1] * 1e3);
}

static bool runs_triton(void) {
  return !strcmp(tritune_device_describe(rig.device)->arch, "sm_90");
}

/* Four configs of Triton's matmul, or else one test kernel, made into 36 sources by comments. */
static tritune_call *make_candidates(void) {
  tritune_call *model = NULL, *call = new_call("many");
  size_t size = 0;
  if (runs_triton()) {
    const char *bytes = read_test_file("data/calls/matmul_autotuned.call", &size);
    OK(tritune_call_load(bytes, size, &model, &rig.error));
    keep_call(model);
  } else {
    model = CALL(N, {"", "twice"});
  }
  for (int i = 0; i < CANDIDATES; i++) {
    tritune_config config = *tritune_call_config(model, runs_triton() ? i % 4 : 0);
    tritune_kernel_spec spec = *tritune_kernel_describe(config.kernel);
    spec.source = format("%s\n// %d\n", spec.source, i);
    OK(tritune_kernel_create(&spec, &config.kernel, &rig.error));
    keep_kernel(config.kernel);
    OK(tritune_call_add(call, &config, &rig.error));
  }
  return call;
}

static size_t make_buffers(tritune_buffer buffers[3]) {
  size_t count = runs_triton() ? 3 : 2, matrix = 256 * 256 * sizeof(uint16_t);
  for (size_t i = 0; i < count; i++) {
    tritune_access access = i + 1 < count ? TRITUNE_READ : TRITUNE_WRITE;
    buffers[i] = runs_triton()
                     ? upload(memset(scrap(matrix), 0x2c, matrix), matrix, TRITUNE_F16, access)
                     : upload_ramp(N, 1, access);
  }
  return count;
}

/* With its context and buffers ready, it reads the call, launches it and waits. It writes the
 * seconds to its standard output. */
static int second_process(const char *directory) {
  tritune_buffer buffers[3];
  size_t count = make_buffers(buffers), size = 0;
  tritune_call *call = NULL;
  double start = seconds_now();
  const char *bytes = read_file(format("%s/many.call", directory), &size);
  OK(tritune_call_load(bytes, size, &call, &rig.error));
  double loaded = seconds_now();
  const tritune_report *report = launch(keep_call(call), buffers, count);
  double seconds[] = {loaded - start, seconds_now() - start};
  if (strcmp(report->choice, "stored") != 0 || report->compiled || report->timed_launches) return 1;
  assert_int_equal(write(STDOUT_FILENO, seconds, sizeof seconds), sizeof seconds);
  return rig_teardown(NULL);
}

static void time_process(char *program, double *loading, double *whole) {
  int ends[2], status = 0;
  pid_t child;
  double seconds[2] = {0};
  posix_spawn_file_actions_t actions;
  assert_int_equal(pipe(ends), 0);
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  char *argv[] = {program, (char *)rig.driver, rig.directory, NULL};
  assert_int_equal(posix_spawn(&child, program, &actions, NULL, argv, environ), 0);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  assert_int_equal(read(ends[0], seconds, sizeof seconds), sizeof seconds);
  close(ends[0]);
  waitpid(child, &status, 0);
  *loading = seconds[0];
  *whole = seconds[1];
}

static void time_first_launch(char *program) {
  const char *store = format("%s/first", rig.directory);
  set("cache_dir", store);
  setenv("TRITUNE_CACHE_DIR", store, 1);
  tritune_call *call = make_candidates();
  tritune_buffer buffers[3];
  double start = seconds_now();
  const tritune_report *report = launch(call, buffers, make_buffers(buffers));
  printf("%d candidates of %s: the first process took %.2f s and compiled %u\n", CANDIDATES,
         runs_triton() ? "Triton's matmul" : "a test kernel", seconds_now() - start,
         report->compiled);
  void *bytes = NULL;
  size_t size = 0;
  OK(tritune_call_save(call, TRITUNE_FORMAT_CALL, &bytes, &size, &rig.error));
  FILE *file = fopen(format("%s/many.call", rig.directory), "wb");
  fwrite(bytes, 1, size, file);
  fclose(file);
  free(bytes);

  printf("a later process, from a ready context to the end of its launch (%d runs):\n", PROCESSES);
  double loading[PROCESSES], whole[PROCESSES];
  for (int i = 0; i < PROCESSES; i++) time_process(program, &loading[i], &whole[i]);
  print_times("in all", whole, PROCESSES);
  print_times("of that, reading the call", loading, PROCESSES);
  /* As on a machine that the store was copied to. */
  for (int i = 0; i < PROCESSES; i++) {
    rename(format("%s/v1/tools", store), format("%s/tools%d", store, i));
    time_process(program, &loading[i], &whole[i]);
  }
  print_times("in all, asking the compiler's version", whole, PROCESSES);
}

/* All the problems have one name, which puts them in one directory. Returns the seconds. */
static double choose(tritune_call *model, const tritune_buffer *buffers, int number,
                     const char *expected) {
  char key[16];
  snprintf(key, sizeof key, "%d", number);
  tritune_call *call = NULL;
  const tritune_report *report = NULL;
  tritune_call_spec spec = {sizeof spec, rig.driver, "pair", .key = key};
  OK(tritune_call_create(&spec, &call, &rig.error));
  OK(tritune_call_configure(call, rig.settings, &rig.error));
  for (size_t i = 0; i < 2; i++)
    OK(tritune_call_add(call, tritune_call_config(model, i), &rig.error));
  double start = seconds_now();
  OK(tritune_call_tune(call, rig.stream, buffers, 2, &report, &rig.error));
  double seconds = seconds_now() - start;
  assert_string_equal(report->choice, expected);
  tritune_report_free(report);
  tritune_call_free(call);
  return seconds;
}

static void time_look_ups(void) {
  const int sizes[] = {100, 10000};
  const char *stores[] = {format("%s/small", rig.directory), format("%s/large", rig.directory)};
  const tritune_buffer buffers[] = {upload_ramp(N, 1, TRITUNE_READ),
                                    upload_ramp(N, 0, TRITUNE_WRITE)};
  tritune_call *model = CALL(N, {"a", "twice"}, {"b", "twice", 20});
  set("isolate", "off"); /* these fill the stores sooner */
  set("check", "off");
  set("l2", "warm");
  for (int s = 0; s < 2; s++) {
    set("cache_dir", stores[s]);
    for (int i = 0; i < sizes[s]; i++) choose(model, buffers, i, "tuned");
  }
  set("first_config", "on");
  static double seconds[2][2][LOOK_UPS];
  for (int i = 0; i < LOOK_UPS; i++)
    for (int turn = 0; turn < 2; turn++) {
      int s = (i + turn) % 2;
      set("cache_dir", stores[s]);
      seconds[0][s][i] = choose(model, buffers, i * 7919 % sizes[s], "stored");
      seconds[1][s][i] = choose(model, buffers, -1 - i, "first");
    }
  printf("a look-up and the loading of one kernel, in turns (%d runs):\n", LOOK_UPS);
  for (int miss = 0; miss < 2; miss++)
    for (int s = 0; s < 2; s++)
      print_times(format("a %s among %d records", miss ? "miss" : "hit", sizes[s]),
                  seconds[miss][s], LOOK_UPS);
}

int main(int argc, char **argv) {
  setenv("CMOCKA_TEST_ABORT", "1", 1); /* so that a failed assertion says why */
  rig_start(argc > 1 ? 2 : 1, argv);
  if (argc > 2) return second_process(argv[2]);
  rig_setup(NULL);
  printf("%s\n", tritune_device_describe(rig.device)->name);
  time_first_launch(argv[0]);
  time_look_ups();
  return rig_teardown(NULL);
}
