/* Which compiler, with which flags, for which target. */
#ifndef TT_COMPILE_TOOLCHAIN_H
#define TT_COMPILE_TOOLCHAIN_H

#include "base/process.h"
#include "call/call.h"

typedef struct tt_toolchain {
  const char *name;     /* "ptxas", "the C compiler" */
  const char **argv;    /* reads descriptor 3 and writes 4; NULL where the driver's JIT serves */
  const char *identity; /* the version and the flags, for the store's keys */
} tt_toolchain;

/* `capability` is 0 for the host. */
tritune_status tt_toolchain_find(const tritune_settings *settings, uint32_t capability,
                                 tt_pool *pool, tt_toolchain *toolchain, tritune_error *error);

/* Runs a program on `input`, and returns what it wrote and what it printed. They are the caller's
 * to free whatever the status. A refusal or a crash is TRITUNE_COMPILE_FAILED. */
typedef struct tt_tool_run {
  const char *name, *const *argv, *input;
  double seconds;
  tt_meter *meter; /* optional */
  tt_bytes output, printed;
} tt_tool_run;
tritune_status tt_tool_execute(tt_tool_run *run, tritune_error *error);

/* The translation unit for a host kernel: its source between a prelude and an entry point. */
void tt_host_unit(const tritune_kernel *kernel, tt_text *unit);

#endif
