/* Makes one step of the library fail, here or in its worker. The linker sends allocations and
 * system calls through faults.c, and the host's context its driver calls. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum fault_kind { ALLOCATION = 1, SYSTEM_CALL = 2, DRIVER_CALL = 4 } fault_kind;

enum { MOST_STEPS = 1 << 13 };

/* Shared with the worker. */
extern struct faults {
  atomic_int kinds;  /* of the steps that count */
  atomic_long steps; /* so far */
  long failing;      /* the number of the step to fail, from 1; or 0, to fill in `stacks` */
  char failed[48];   /* its name */
  uint64_t stacks[MOST_STEPS]; /* by number: a hash of the calls that led to the step */
  /* Memory, modules, timers and scopes that the host has yet to get back: here, and in the worker.
   */
  atomic_long outstanding[2];
} * faults;

/* Also gives the host a clock that is the same on every run: a launch takes 1 us a thread. */
void faults_start(bool in_worker);

#endif
