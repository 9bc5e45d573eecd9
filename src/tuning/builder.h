/* The builder is where compiles are scheduled. It makes candidates ready to load, on a pool of
 * threads, and checks all that can be checked without running them. Each of those threads writes
 * only its own build. The tuning's thread calls the functions here, which collect the finished
 * builds and tell the ledger of their failures. */
#ifndef TT_TUNING_BUILDER_H
#define TT_TUNING_BUILDER_H

#include "base/thread_pool.h"
#include "compile/compile.h"
#include "problem/problem.h"

typedef struct tt_build {
  tt_code code;
  uint32_t registers, spill_bytes;
  tt_failure failure;
  atomic_bool is_new;     /* it has ended, and has not been collected */
  tritune_call *made;     /* holds what its backend compiled */
  tritune_call *compiled; /* holds its compiled form, if it has a kernel */
  tt_text front_end_code; /* what the backend kept in the store, for a capture */
  tt_pool pool;
} tt_build;

typedef struct tt_builder {
  const tt_problem *problem;
  const tt_space *space;
  tt_ledger *ledger;
  tt_progress *progress;
  tt_code *codes; /* of the builds that have been collected */
  tt_build *builds;
  tt_compiler compiler;
  atomic_uint backend_compiles;
  tt_thread_pool *threads; /* NULL unless it is at work */
  size_t *queue, queue_length;
  double seconds; /* that the tuning has waited for it */
  tt_pool pool;
} tt_builder;

/* The builder starts zeroed, and is to be destroyed whatever the status. */
tritune_status tt_builder_init(tt_builder *builder, const tt_problem *problem,
                               const tt_space *space, tt_ledger *ledger, tt_progress *progress,
                               tritune_error *error);
/* Starts on those of the candidates that have no code. Does nothing if it is at work. */
tritune_status tt_builder_start(tt_builder *builder, const size_t *indices, size_t count,
                                tritune_error *error);
/* Waits for them all or, after the deadline, for enough to hold a vote. The rest stay untried. */
tritune_status tt_builder_finish(tt_builder *builder, double deadline, tritune_error *error);
/* Builds one candidate on this thread, unless it has code. The builder is not at work. */
void tt_builder_build_now(tt_builder *builder, size_t index, tritune_error *error);
void tt_builder_stop(tt_builder *builder);
/* How often a compiler has run. */
uint32_t tt_builder_compiles(const tt_builder *builder);
void tt_builder_destroy(tt_builder *builder);

#endif
