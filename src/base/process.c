#include "base/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

/* A look at a child's processor time walks all processes, and most children end before the first.
 */
#define FIRST_LOOK_SECONDS 1.0
#define SECONDS_BETWEEN_LOOKS 0.1

enum { GIVEN = 6 };

/* The host program's pipes must be able to close. The child cannot see to that itself, since a
 * profiler may have opened descriptors in it before it starts. */
static void close_inherited(posix_spawn_file_actions_t *actions) {
  DIR *all = opendir("/proc/self/fd");
  for (const struct dirent *entry; all && (entry = readdir(all));) {
    int file = (int)strtol(entry->d_name, NULL, 10);
    if (file >= GIVEN && !fcntl(file, F_GETFD)) posix_spawn_file_actions_addclose(actions, file);
  }
  if (all) closedir(all);
}

tritune_status tt_process_start(const char *const *argv, tt_child_files files, pid_t *child,
                                tritune_error *error) {
  int given[GIVEN] = {-1, files.output, files.output, files.third, files.fourth, files.fifth};
  int moved[GIVEN], cause = 0;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int to = 0; to < GIVEN; to++) {
    /* Moved out of the way first, so that no target overwrites a source. */
    moved[to] = given[to] < 0 ? -1 : fcntl(given[to], F_DUPFD_CLOEXEC, GIVEN);
    if (cause) continue;
    if (given[to] < 0)
      cause = posix_spawn_file_actions_addopen(&actions, to, "/dev/null", O_RDWR, 0);
    else
      cause = moved[to] < 0 ? errno : posix_spawn_file_actions_adddup2(&actions, moved[to], to);
  }
  close_inherited(&actions);
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  if (!cause)
    cause = posix_spawn(child, argv[0], &actions, &attributes, (char *const *)argv, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  for (int to = 0; to < GIVEN; to++)
    if (moved[to] >= 0) close(moved[to]);
  errno = cause;
  return cause ? tt_fail_errno(error, "cannot start %s", argv[0]) : TRITUNE_OK;
}

/* When a pipe loses its last writer, the kernel signals the owner of its other end. */
tritune_status tt_process_start_tethered(const char *const *argv, tt_child_files files,
                                         pid_t *child, int *tether, tritune_error *error) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return tt_fail_errno(error, "cannot make a pipe for %s", argv[0]);
  files.fifth = ends[0];
  tritune_status status = tt_process_start(argv, files, child, error);
  if (!status && !fcntl(ends[0], F_SETSIG, SIGKILL) && !fcntl(ends[0], F_SETOWN, -*child))
    fcntl(ends[0], F_SETFL, O_ASYNC);
  close(ends[0]);
  if (status) return close(ends[1]), status;
  *tether = ends[1];
  return TRITUNE_OK;
}

/* A process's own, and those of the children that it has waited for. */
static unsigned long long ticks_of(pid_t pid) {
  enum { FIRST_FIELD = 12, FIELDS = 4 }; /* after the program's name */
  char path[40], text[512];
  snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  ssize_t length = read(file, text, sizeof text - 1);
  close(file);
  text[TT_MAX(length, 0)] = 0;
  char *at = strrchr(text, ')');
  for (int i = 0; at && i < FIRST_FIELD; i++) at = strchr(at + 1, ' ');
  unsigned long long ticks = 0;
  for (int i = 0; at && i < FIELDS; i++) ticks += strtoull(at, &at, 10);
  return ticks;
}

/* The processor time of a child's group, or less where the system does not tell. */
static double group_seconds(pid_t group) {
  unsigned long long ticks = ticks_of(group);
  DIR *all = opendir("/proc");
  for (const struct dirent *entry; all && (entry = readdir(all));) {
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (pid > 0 && pid != group && getpgid(pid) == group) ticks += ticks_of(pid);
  }
  if (all) closedir(all);
  return (double)ticks / (double)sysconf(_SC_CLK_TCK);
}

static double seconds_of(struct timeval time) {
  return (double)time.tv_sec + (double)time.tv_usec * 1e-6;
}

tritune_status tt_process_wait(pid_t child, double seconds, tt_meter *meter, int *ending) {
  tt_stopwatch watch = {.last = tt_now()};
  struct rusage usage = {0};
  double used = 0, next_look = FIRST_LOOK_SECONDS;
  *ending = TT_ENDING_UNKNOWN;
  while (wait4(child, ending, WNOHANG, &usage) == 0) {
    double waited = tt_stopwatch_read(&watch);
    if (meter && waited >= next_look) {
      used = group_seconds(child);
      next_look = waited + SECONDS_BETWEEN_LOOKS;
    }
    bool stopped = !tt_meter_read(meter, used);
    if (stopped || waited >= seconds) {
      kill(-child, SIGKILL);
      TEMP_FAILURE_RETRY(waitpid(child, ending, 0));
      return stopped ? TRITUNE_CANCELLED : TRITUNE_TIMED_OUT;
    }
    struct timespec pause = tt_timespec(TT_MIN(1e-4 + waited / 50, 0.01));
    nanosleep(&pause, NULL);
  }
  tt_meter_read(meter, TT_MAX(used, seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime)));
  return TRITUNE_OK;
}

/* Older C libraries have no sigabbrev_np. */
static const char *name_signal(int number) {
#define NAME(name) [SIG##name] = #name
  static const char *const names[NSIG] = {
      NAME(HUP),  NAME(INT),  NAME(QUIT), NAME(ILL),  NAME(TRAP), NAME(ABRT),
      NAME(BUS),  NAME(FPE),  NAME(KILL), NAME(USR1), NAME(SEGV), NAME(USR2),
      NAME(PIPE), NAME(ALRM), NAME(TERM), NAME(XCPU), NAME(XFSZ), NAME(SYS)};
  return number < NSIG ? names[number] : NULL;
}

tt_label tt_process_ending(int ending) {
  tt_label label;
  if (ending == TT_ENDING_UNKNOWN) return (tt_label){"ended"};
  const char *name = WIFSIGNALED(ending) ? name_signal(WTERMSIG(ending)) : NULL;
  if (name)
    snprintf(label.text, sizeof label.text, "was killed by SIG%s", name);
  else if (WIFSIGNALED(ending))
    snprintf(label.text, sizeof label.text, "was killed by signal %d", WTERMSIG(ending));
  else
    snprintf(label.text, sizeof label.text, "exited with status %d", WEXITSTATUS(ending));
  return label;
}

bool tt_process_was_stopped(int ending) {
  if (ending == TT_ENDING_UNKNOWN) return true;
  return WIFSIGNALED(ending) && (WTERMSIG(ending) == SIGKILL || WTERMSIG(ending) == SIGTERM);
}

static bool is_program(const tt_path *path) {
  struct stat status;
  return !stat(path->text, &status) && S_ISREG(status.st_mode) && !access(path->text, X_OK);
}

bool tt_process_find(const char *name, tt_path *path) {
  *path = tt_path_format("%s", name);
  if (strchr(name, '/')) return is_program(path);
  const char *list = getenv("PATH");
  for (const char *at = list ? list : "/usr/bin:/bin"; *at; at += *at == ':') {
    int length = (int)strcspn(at, ":");
    *path = tt_path_format("%.*s/%s", length, at, name);
    if (length && is_program(path)) return true;
    at += length;
  }
  return false;
}
