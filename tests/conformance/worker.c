/* The worker's life: started once, reused, idle, dead with its parent, or not there at all. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

enum { N = 4000 };
static char *program;

/* The process's state letter and parent, or 0 if it is gone. */
static char state_of(long pid, long *parent) {
  char path[64], line[512] = "";
  snprintf(path, sizeof path, "/proc/%ld/stat", pid);
  FILE *file = fopen(path, "r");
  if (!file) return 0;
  const char *rest = fgets(line, sizeof line, file) ? strstr(line, "(tritune-worker) ") : NULL;
  fclose(file);
  if (!rest) return 0;
  *parent = strtol(rest + 19, NULL, 10);
  return rest[17];
}

static bool is_alive(long pid) {
  long parent;
  char state = state_of(pid, &parent);
  return state && state != 'Z';
}

static long worker_of(long wanted) {
  glob_t all;
  long found = 0, parent = 0;
  assert_int_equal(glob("/proc/[0-9]*", 0, NULL, &all), 0);
  for (size_t i = 0; i < all.gl_pathc; i++) {
    long pid = strtol(all.gl_pathv[i] + 6, NULL, 10);
    if (is_alive(pid) && state_of(pid, &parent) && parent == wanted) found = pid;
  }
  globfree(&all);
  return found;
}

static void await_end(long pid) {
  for (double end = seconds_now() + 10; is_alive(pid) && seconds_now() < end;) usleep(10000);
  assert_false(is_alive(pid));
}

static const tritune_report *tune_anew(int32_t us) {
  forget_verdicts();
  tritune_buffer y = upload_ramp(N, 0, 0);
  const tritune_report *report =
      launch(CALL(N, {"a", "twice"}, {"b", "twice", us}), BUFFERS(upload_ramp(N, 1, 0), y));
  HOLDS_RAMP(y, 2);
  VERDICT(report, "b", PASSED, "");
  return report;
}

static void one_worker_serves_many_tunings_and_is_replaced_if_killed(void **state) {
  tune_anew(100);
  long first = worker_of(getpid());
  assert_true(first);
  tune_anew(100);
  assert_int_equal(worker_of(getpid()), first);
  kill((pid_t)first, SIGKILL);
  tune_anew(100);
  assert_true(worker_of(getpid()) && worker_of(getpid()) != first);
  assert_string_equal(rig.warnings, "");
}

static void a_program_that_ignores_its_children_is_tuned_as_any_other(void **state) {
  signal(SIGCHLD, SIG_IGN);
  set("cache_dir", format("%s/empty", rig.directory));
  const tritune_report *report =
      launch(CALL(N, {"a", "twice"}, {"b", "twice", 100}, {"faulty", "twice_and_trap"}),
             BUFFERS(upload_ramp(N, 1, 0), upload_ramp(N, 0, 0)));
  signal(SIGCHLD, SIG_DFL);
  VERDICT(report, "b", PASSED, "");
  VERDICT(report, "faulty", EXECUTION_FAILED, "");
}

/* Once, while a launch is awaited, stops the worker and this thread for longer than the limit. */
static bool pause_once(void *user, const tritune_progress *progress) {
  int *ticks = user;
  if (strcmp(progress->phase, "checking") != 0 || progress->done != 1 || ++*ticks != 2) return true;
  pid_t worker = (pid_t)worker_of(getpid());
  if (!worker) return false;
  kill(worker, SIGSTOP);
  sleep(4);
  return !kill(worker, SIGCONT);
}

static void time_in_which_the_job_was_paused_does_not_count_against_a_launch(void **state) {
  int ticks = 0;
  set("candidate_timeout", "3s");
  tritune_settings_set_progress(rig.settings, pause_once, &ticks);
  tune_anew(150000);
  assert_true(ticks >= 2);
}

static void the_worker_holds_none_of_the_programs_pipes(void **state) {
  int ends[2];
  char byte;
  tune_anew(100);
  long first = worker_of(getpid());
  assert_true(first);
  kill((pid_t)first, SIGKILL);
  assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
  tune_anew(100);
  assert_true(worker_of(getpid()));
  close(ends[1]);
  assert_int_equal(read(ends[0], &byte, 1), 0);
  close(ends[0]);
}

static void an_idle_worker_exits(void **state) {
  tune_anew(100);
  long worker = worker_of(getpid());
  set("worker_idle", "300ms");
  tune_anew(100);
  await_end(worker);
  tune_anew(100);
  assert_string_equal(rig.warnings, "");
}

static void without_a_worker_tuning_runs_in_process_and_says_so(void **state) {
  set("worker", "/no/such/worker");
  assert_int_equal(tune_anew(100)->note_count, 1);
  SAYS(rig.warnings, "tuning in process");
  SAYS(rig.warnings, "/no/such/worker");
  set("worker", write_script("quitter", "exit 3"));
  SAYS(tune_anew(100)->notes[0], "exited with status 3");
  assert_false(worker_of(getpid()));
}

/* Once the worker is in the middle of a long launch, leaves a forked child holding its socket. */
static bool report_when_stuck(void *user, const tritune_progress *progress) {
  static int ticks;
  (void)user;
  if (strcmp(progress->phase, "checking") != 0 || progress->done != 1 || ++ticks != 2) return true;
  if (!fork()) sleep(4), _exit(0);
  return write(3, "!", 1) == 1;
}

static void a_busy_worker_dies_with_its_parent(void **state) {
  int ends[2];
  pid_t child;
  char mark;
  posix_spawn_file_actions_t actions;
  assert_int_equal(pipe(ends), 0);
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], 3);
  char *argv[] = {program, (char *)rig.driver, "--be-killed", NULL};
  setenv("TMPDIR", rig.directory, 1);
  assert_int_equal(posix_spawn(&child, program, &actions, NULL, argv, environ), 0);
  unsetenv("TMPDIR");
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  assert_int_equal(read(ends[0], &mark, 1), 1);
  close(ends[0]);
  long worker = worker_of(child);
  assert_true(worker);
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
  await_end(worker);
}

int main(int argc, char **argv) {
  program = argv[0];
  rig_start(argc, argv);
  if (argc > 2 && !strcmp(argv[2], "--be-killed")) {
    rig_setup(NULL);
    set("candidate_timeout", "0");
    tritune_settings_set_progress(rig.settings, report_when_stuck, NULL);
    tune_anew(rig.is_gpu ? 4000000 : 60000000);
    return 1;
  }
  const struct CMUnitTest tests[] = {
      TEST(one_worker_serves_many_tunings_and_is_replaced_if_killed),
      TEST(a_program_that_ignores_its_children_is_tuned_as_any_other),
      TEST(time_in_which_the_job_was_paused_does_not_count_against_a_launch),
      TEST(the_worker_holds_none_of_the_programs_pipes),
      TEST(an_idle_worker_exits),
      TEST(without_a_worker_tuning_runs_in_process_and_says_so),
      TEST(a_busy_worker_dies_with_its_parent),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
