/* The builder is where compiles are scheduled. It makes candidates ready to load, on a pool of
 * threads, and checks all that can be checked without running them. Each of those threads writes
 * only its own build. The tuning's thread calls the functions here, which collect the finished
 * builds and tell the ledger of their failures. */
#ifndef TT_TUNING_BUILDER_H
#define TT_TUNING_BUILDER_H

#include "base/thread_pool.h"
#include "compile/compile.h"
#include "problem/problem.h"

typedef enum tt_build_state {
  TT_BUILD_IDLE,
  TT_BUILD_PENDING, /* it waits for a thread, or is under way */
  TT_BUILD_ENDED    /* and has not been collected */
} tt_build_state;

typedef struct tt_build {
  tt_code code;
  uint32_t registers, spill_bytes;
  tt_failure failure;
  tt_meter meter;
  _Atomic tt_build_state state;
  tritune_call *made;     /* holds what its backend compiled */
  tritune_call *compiled; /* holds its compiled form, if it has a kernel */
  tt_text front_end_code; /* what the backend kept in the store, for a capture */
  tt_pool pool;
} tt_build;

/* The candidates that have got code since the tuning last zeroed this. */
typedef struct tt_arrivals {
  size_t count;
  double first, last; /* on the monotonic clock */
  double longest;     /* of their compiles */
} tt_arrivals;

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
  _Atomic double limit;    /* the tuning's to set: a compile is cut past so much processor time */
  size_t pending;
  size_t done, made; /* since it set to work: the builds that have ended, and those with code */
  tt_arrivals arrivals;
  double longest_under_way; /* the processor time of a compile */
  double woken;             /* when it last kept the worker awake */
  double seconds;           /* that the tuning has waited for it */
  tt_pool pool;
} tt_builder;

/* The builder starts zeroed, and is to be destroyed whatever the status. */
tritune_status tt_builder_init(tt_builder *builder, const tt_problem *problem,
                               const tt_space *space, tt_ledger *ledger, tt_progress *progress,
                               tritune_error *error);
/* Queues those of the candidates that have no code, and are not pending. */
tritune_status tt_builder_start(tt_builder *builder, const size_t *indices, size_t count,
                                tritune_error *error);
/* Whether a build waits for a thread. */
bool tt_builder_has_queue(const tt_builder *builder);
/* Waits until a build ends or for `seconds`, and collects those that have ended. */
tritune_status tt_builder_wait(tt_builder *builder, double seconds, tritune_error *error);
/* Waits for them all. */
tritune_status tt_builder_finish(tt_builder *builder, tritune_error *error);
/* Builds one candidate on this thread, unless it has code. That stops the others. */
void tt_builder_build_now(tt_builder *builder, size_t index, tritune_error *error);
/* The pending candidates stay untried. */
void tt_builder_stop(tt_builder *builder);
/* How often a compiler has run. */
uint32_t tt_builder_compiles(const tt_builder *builder);
void tt_builder_destroy(tt_builder *builder);

#endif
