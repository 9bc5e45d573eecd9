/* What this process may use of the machine. It needs nothing else of the library, so that the
 * command and the Python extension can have it too. */
#ifndef TT_BASE_LIMITS_H
#define TT_BASE_LIMITS_H

#include <stddef.h>
#include <stdint.h>

/* The machine's memory, or less if a control group limits it, as in a container. */
uint64_t tt_memory_limit(void);
/* How many compiles may run at once: one for each core that the process's affinity and its control
 * groups allow, and no more than its memory holds. */
size_t tt_compile_limit(void);

typedef struct tt_cgroup_limits {
  uint64_t memory_bytes, cores; /* UINT64_MAX for no limit; a part of a core counts as one */
} tt_cgroup_limits;

/* The least limits of the groups that `membership`, the text of /proc/self/cgroup, names below
 * `root`, and of their parents. */
tt_cgroup_limits tt_cgroup_read(const char *membership, const char *root);

#endif
