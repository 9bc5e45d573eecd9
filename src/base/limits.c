#include "base/limits.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

/* Such files have no size to be read by. The text is empty if there is no file. */
static void read_text(const char *path, char *text, size_t room) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t length = file < 0 ? 0 : read(file, text, room - 1);
  if (file >= 0) close(file);
  text[TT_MAX(length, 0)] = 0;
}

/* A container may see its own group as the root, so each of the path's parents is tried too. */
static uint64_t least_along(const char *root, const char *group, size_t length, bool is_version_1) {
  uint64_t least = UINT64_MAX;
  for (size_t end = 0; end <= length; end++) {
    char text[32], *rest;
    if (end < length && group[end] != '/') continue;
    tt_path path = tt_path_format("%s%s%.*s/memory.%s", root, is_version_1 ? "/memory" : "",
                                  (int)end, group, is_version_1 ? "limit_in_bytes" : "max");
    read_text(path.text, text, sizeof text);
    uint64_t limit = strtoull(text, &rest, 10);
    if (rest != text) least = TT_MIN(least, limit);
  }
  return least;
}

uint64_t tt_cgroup_memory_limit(const char *membership, const char *root) {
  const char *const marks[] = {"0::", ":memory:"};
  uint64_t least = UINT64_MAX;
  for (size_t i = 0; i < TT_COUNT(marks); i++) {
    const char *line = strstr(membership, marks[i]), *group = line ? line + strlen(marks[i]) : NULL;
    uint64_t limit = group ? least_along(root, group, strcspn(group, "\n"), i) : UINT64_MAX;
    least = TT_MIN(least, limit);
  }
  return least;
}

uint64_t tt_memory_limit(void) {
  char membership[4096];
  read_text("/proc/self/cgroup", membership, sizeof membership);
  uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
  uint64_t limit = tt_cgroup_memory_limit(membership, "/sys/fs/cgroup");
  return TT_MIN(machine, limit);
}
