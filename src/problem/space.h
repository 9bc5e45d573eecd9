/* A space is the set of configs that a tuning chooses among, and a candidate is one of them. The
 * space lists a call's own configs and then each backend's. Everything else refers to a candidate
 * by its index here. If a backend has a config space, the points that are tried follow, and are
 * added by the tuning's thread. A candidate never changes or moves, so any thread may read it. */
#ifndef TT_PROBLEM_SPACE_H
#define TT_PROBLEM_SPACE_H

#include "call/call.h"
#include "call/ptx.h"
#include "problem/arguments.h"
#include "problem/ledger.h"
#include "problem/progress.h"

typedef struct tt_candidate {
  const tritune_config *listed;
  const tritune_backend *backend; /* NULL for the call's own */
  const char *description;
  tt_hash identity; /* of its code and launch options; it names the candidate in the store */
  bool is_default, trusted, is_point;
  tt_point point;
} tt_candidate;

/* A candidate after compiling. */
typedef struct tt_code {
  const tritune_config *config; /* NULL until it is ready to load; no kernel if a backend runs it */
  const tritune_backend *backend;
  const tritune_kernel *kernel; /* what runs, whoever launches it; NULL if it is not known */
  const tt_use *uses;           /* for each buffer */
  uint64_t scratch_bytes;
  tt_hash launch; /* equal for configs with a kernel that give the device the same work */
} tt_code;

/* Starts zeroed. */
typedef struct tt_space {
  tt_candidate *candidates;
  size_t count, listed_count, capacity;
  const tritune_backend *searched; /* the backend that has a config space, or NULL */
  const tt_config_space *config_space;
  /* Configs that a captured program listed and could not compile. It will look for them too. */
  const tt_entry *omitted;
  size_t omitted_count;
  tritune_call **listings; /* one for each backend */
  size_t listing_count;
  tt_pool pool;
} tt_space;

/* The context is current. */
tritune_status tt_space_list(tt_space *space, const tritune_call *call, void *stream,
                             const tt_arguments *arguments, tt_progress *progress,
                             tritune_error *error);
/* Fails if the config could never run. */
tritune_status tt_space_check_config(const tritune_config *config, const tritune_backend *backend,
                                     tritune_error *error);
/* The candidate with that identity, or TT_NONE. A record's entries are mostly in the space's
 * order, so the search starts at `cursor`, which starts at 0. */
size_t tt_space_find(const tt_space *space, tt_hash identity, size_t *cursor);
/* The first candidate with that description, or TT_NONE. */
size_t tt_space_find_described(const tt_space *space, const char *description);
void tt_space_free(tt_space *space);

#endif
