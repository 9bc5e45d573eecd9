/* A custom call in an XLA program. Sites with equal attributes share one call, and so one tuning.
 */
#ifndef TT_XLA_SITE_H
#define TT_XLA_SITE_H

#include "call/call.h"

/* A site's attributes, as xla.h describes them. A text that it lacks is NULL. */
typedef struct tt_site_spec {
  const void *opaque;
  size_t size;
  const char *matmul, *outputs, *uncompared, *reference, *reference_key;
  bool is_legacy; /* its call needs no release */
} tt_site_spec;

typedef struct tt_shared_call {
  struct tt_shared_call *next;
  tt_hash key;
  size_t users;
  tritune_call *call;
  /* The same configs, chosen among on made-up data, for launches that are captured before the call
   * has met real data. NULL until then. */
  tritune_call *provisional;
  /* Where the process lacks the site's reference, `call` only takes stored results, and this is
   * the call without the reference. Otherwise NULL. */
  struct tt_shared_call *unreferenced;
} tt_shared_call;

/* shared.c */
tritune_status tt_shared_acquire(const tt_site_spec *spec, tt_shared_call **shared,
                                 tritune_error *error);
void tt_shared_release(tt_shared_call *shared);
tritune_status tt_shared_provisional(tt_shared_call *shared, tritune_call **provisional,
                                     tritune_error *error);

/* site.c. `scratches` holds the site's scratch for captured launches; with NULL it is the graph's.
 */
tritune_status tt_site_launch(tt_shared_call *shared, tt_attachments *scratches, void *stream,
                              const tritune_buffer *buffers, size_t count, tritune_error *error);

#endif
