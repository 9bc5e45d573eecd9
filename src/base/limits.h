/* What this process may use of the machine. */
#ifndef TT_BASE_LIMITS_H
#define TT_BASE_LIMITS_H

#include "base/error.h"

/* The machine's memory, or less if a control group limits it, as in a container. */
uint64_t tt_memory_limit(void);
/* The least limit of the groups that `membership`, the text of /proc/self/cgroup, names below
 * `root`, and of their parents. UINT64_MAX if there is none. */
uint64_t tt_cgroup_memory_limit(const char *membership, const char *root);

#endif
