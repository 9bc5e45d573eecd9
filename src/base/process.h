/* Child processes, started without a shell. */
#ifndef TT_BASE_PROCESS_H
#define TT_BASE_PROCESS_H

#include <sys/types.h>

#include "base/file.h"
#include "base/meter.h"
#include "base/text.h"

/* What a child sees as its descriptors 3, 4 and 5, and as its output; -1 for nothing. */
typedef struct tt_child_files {
  int third, fourth, fifth, output;
} tt_child_files;

/* The child leads its own process group: Ctrl-C does not reach it, and a kill takes its children.
 */
tritune_status tt_process_start(const char *const *argv, tt_child_files files, pid_t *child,
                                tritune_error *error);
/* The child's whole group is killed when `*tether` is closed, and so however this process ends. It
 * takes the child's fifth descriptor. The kill can be arranged only once the child has an ID, so if
 * this process is killed during the call, the child may run to its own end. */
tritune_status tt_process_start_tethered(const char *const *argv, tt_child_files files,
                                         pid_t *child, int *tether, tritune_error *error);
/* The host program reaped the child first, or ignores SIGCHLD. */
enum { TT_ENDING_UNKNOWN = -1 };
/* Waits for the child's wait status, which may be unknown. Kills it with
 * TRITUNE_TIMED_OUT after `seconds`, or with TRITUNE_CANCELLED once the meter, if given, says so.
 */
tritune_status tt_process_wait(pid_t child, double seconds, tt_meter *meter, int *ending);
/* "exited with status 1", "was killed by SIGSEGV" */
tt_label tt_process_ending(int ending);
/* Whether something else may have ended it, such as a user or the kernel when short of memory. */
bool tt_process_was_stopped(int ending);
/* Looks a program up as execvp would. */
bool tt_process_find(const char *name, tt_path *path);

#endif
