#include "base/limits.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BYTES_FOR_A_COMPILE = 512 << 20 };

static uint64_t least(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

/* Such files have no size to be read by. The text is empty if there is no file. */
static void read_text(const char *folder, const char *name, char *text, size_t room) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t length = file < 0 ? 0 : read(file, text, room - 1);
  if (file >= 0) close(file);
  text[length < 0 ? 0 : length] = 0;
}

/* The file's first or second word, or UINT64_MAX where that is "max", -1 or missing. */
static uint64_t read_number(const char *folder, const char *name, int word) {
  char text[64];
  read_text(folder, name, text, sizeof text);
  long long number = strtoll(text + (word ? strcspn(text, " ") : 0), NULL, 10);
  return number > 0 ? (uint64_t)number : UINT64_MAX;
}

static uint64_t cores_of(uint64_t quota, uint64_t period) {
  return quota == UINT64_MAX || period == UINT64_MAX ? UINT64_MAX : (quota - 1) / period + 1;
}

/* The two versions of control groups name their files differently. */
static void read_group(const char *at, tt_cgroup_limits *limits) {
  uint64_t bytes =
      least(read_number(at, "memory.max", 0), read_number(at, "memory.limit_in_bytes", 0));
  uint64_t cores = least(
      cores_of(read_number(at, "cpu.max", 0), read_number(at, "cpu.max", 1)),
      cores_of(read_number(at, "cpu.cfs_quota_us", 0), read_number(at, "cpu.cfs_period_us", 0)));
  *limits = (tt_cgroup_limits){least(limits->memory_bytes, bytes), least(limits->cores, cores)};
}

/* A line is "NUMBER:CONTROLLERS:PATH". A container may see its own group as the root, so each of
 * the path's parents is tried too. */
static void read_line(char *line, const char *root, tt_cgroup_limits *limits) {
  strsep(&line, ":");
  const char *controllers = strsep(&line, ":");
  if (!line || (*controllers && !strstr(controllers, "cpu") && !strstr(controllers, "memory")))
    return;
  for (size_t end = 0; end <= strlen(line); end++) {
    char folder[PATH_MAX];
    if (line[end] && line[end] != '/') continue;
    snprintf(folder, sizeof folder, "%s/%s%.*s", root, controllers, (int)end, line);
    read_group(folder, limits);
  }
}

tt_cgroup_limits tt_cgroup_read(const char *membership, const char *root) {
  tt_cgroup_limits limits = {UINT64_MAX, UINT64_MAX};
  char text[4096], *rest = text;
  snprintf(text, sizeof text, "%s", membership);
  while (rest) read_line(strsep(&rest, "\n"), root, &limits);
  return limits;
}

static tt_cgroup_limits own_limits(void) {
  char membership[4096];
  read_text("/proc/self", "cgroup", membership, sizeof membership);
  tt_cgroup_limits limits = tt_cgroup_read(membership, "/sys/fs/cgroup");
  uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
  limits.memory_bytes = least(limits.memory_bytes, machine);
  return limits;
}

uint64_t tt_memory_limit(void) {
  return own_limits().memory_bytes;
}

size_t tt_compile_limit(void) {
  static _Atomic uint64_t of_groups; /* read once, since a launch in the background mode asks */
  cpu_set_t cores;
  if (!of_groups) {
    tt_cgroup_limits limits = own_limits();
    uint64_t held = limits.memory_bytes / BYTES_FOR_A_COMPILE;
    of_groups = least(limits.cores, held ? held : 1);
  }
  return least(of_groups, sched_getaffinity(0, sizeof cores, &cores) ? 8 : CPU_COUNT(&cores));
}
