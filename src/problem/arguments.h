/* A launch's buffers, copied and validated. They never change afterwards. */
#ifndef TT_PROBLEM_ARGUMENTS_H
#define TT_PROBLEM_ARGUMENTS_H

#include "call/view.h"

typedef struct tt_arguments {
  const tritune_buffer *buffers;
  const tt_view *views;
  size_t count;         /* all that were given, but for the storages */
  size_t used_count;    /* those that the candidates or the reference take */
  size_t storage_count; /* those that follow, with the access TRITUNE_STORAGE */
  /* Where the buffers are a snapshot: the caller's own. Only their addresses still mean anything.
   */
  const tritune_buffer *originals;
} tt_arguments;

/* Sets all but `used_count`. Reads no device memory. */
tritune_status tt_arguments_read(const tritune_buffer *buffers, size_t count, tt_pool *pool,
                                 tt_arguments *arguments, tritune_error *error);

/* Takes the next name that may be that kernel's from a setting such as "out, 3, kernel:lse", which
 * it cuts up. NULL at its end. `is_qualified`, if given, is set if the name came with a kernel. */
const char *tt_next_argument_name(char **rest, const char *kernel, bool *is_qualified);

#endif
