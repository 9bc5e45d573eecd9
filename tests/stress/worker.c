/* tritune-worker, with steps that can fail. */
#include "faults.h"

#include "worker/worker_main.c" /* NOLINT(bugprone-suspicious-include) */

__attribute__((constructor)) static void watch(void) {
  faults_start(true);
}
