/* A problem is the question that a tuning answers: which config is best for this call, with
 * arguments of this layout, in this context and under these settings. It has no stream, clock or
 * candidates. It is constant and counted, so any thread may hold it. Its call must outlive it.
 *
 * In this folder and all later ones, an `error` argument is never NULL, and its message may be
 * overwritten on success. The functions in api/ see to that. */
#ifndef TT_PROBLEM_PROBLEM_H
#define TT_PROBLEM_PROBLEM_H

#include "compile/toolchain.h"
#include "driver/driver.h"
#include "problem/space.h"
#include "store/store.h"

/* The key names a problem in the store. Its parts are text, so that a miss can be explained. */
enum {
  TT_KEY_NAME,
  TT_KEY_ARGUMENTS,
  TT_KEY_SCALARS,
  TT_KEY_DEVICE,
  TT_KEY_COMPILER,
  TT_KEY_SETTINGS,
  TT_KEY_PARTS
};

typedef struct tt_problem {
  tritune_call *call;
  const char *name;
  tt_context *context;
  const tritune_settings *settings;
  tt_arguments arguments; /* the addresses tell only how buffers overlap and are aligned */
  tritune_reference_fn reference;
  void *reference_user;
  bool has_reference;  /* that function, or a trusted candidate */
  bool needs_no_check; /* it has one candidate and no reference */
  bool is_keyed;       /* a front end's key stands for the arguments */
  const char *key[TT_KEY_PARTS];
  tt_address address;
  tt_hash family; /* equal for keys that differ only in bucketed sizes; zero if it has none */
  tt_toolchain toolchain; /* zeroed unless the key names it */
  atomic_size_t references;
  tt_pool pool;
} tt_problem;

/* What a capture says of the program that wrote it, which must find the result later. */
typedef struct tt_captured {
  const char *key[TT_KEY_PARTS];
  bool *by_backend; /* for each config: whether it was listed without a kernel */
  size_t used_count;
  tt_entry *omitted; /* see tt_space */
  size_t omitted_count;
} tt_captured;

/* What a problem is posed from. */
typedef struct tt_question {
  tritune_call *call;
  void *stream;
  const tritune_buffer *buffers;
  size_t count;
  bool ignores_key;                 /* the call's own key is known not to stand for these buffers */
  const tt_captured *captured;      /* optional */
  const tritune_settings *settings; /* optional, in the place of the call's */
} tt_question;

/* Lists the space, which is the caller's to free whatever the status, and makes the key. Reads no
 * device memory. `capturing` is set if the stream is capturing a graph. */
tritune_status tt_problem_pose(const tt_question *question, tt_progress *progress,
                               const tt_problem **problem, tt_space *space, bool *capturing,
                               tritune_error *error);
const tt_problem *tt_problem_retain(const tt_problem *problem);
/* Also takes NULL. */
void tt_problem_release(const tt_problem *problem);

#endif
