/* From a kernel's source to a kernel with an image. */
#ifndef TT_COMPILE_COMPILE_H
#define TT_COMPILE_COMPILE_H

#include "compile/toolchain.h"

/* Compiles for one target, from any number of threads. Equal sources compile once. */
typedef struct tt_compiler {
  const tritune_settings *settings;
  uint32_t capability; /* 0 for the host */
  atomic_uint runs;    /* of the compiler proper */
  pthread_mutex_t lock;
  tt_toolchain toolchain; /* found when first needed */
  struct tt_compilation *done;
  tt_pool pool;
} tt_compiler;

void tt_compiler_init(tt_compiler *compiler, const tritune_settings *settings, uint32_t capability);
void tt_compiler_destroy(tt_compiler *compiler);
tritune_status tt_compiler_toolchain(tt_compiler *compiler, const tt_toolchain **toolchain,
                                     tritune_error *error);
/* Returns a new reference: to the kernel itself if its image suits or the driver's JIT is to serve.
 * `meter` may be NULL, but `error` may not. */
tritune_status tt_compile(tt_compiler *compiler, tritune_kernel *kernel, tt_meter *meter,
                          tritune_kernel **compiled, tritune_error *error);

/* The most spill stores that ptxas reported for any function. */
uint32_t tt_ptxas_spills(const char *printed);

#endif
