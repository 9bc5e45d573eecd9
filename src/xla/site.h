/* A custom call in an XLA program. Sites with equal attributes share one loaded call. Those whose
 * buffers are laid out alike too share one copy of it, and so one tuning. */
#ifndef TT_XLA_SITE_H
#define TT_XLA_SITE_H

#include "call/call.h"

/* The attributes that take the place of the settings of their names. */
enum { TT_SITE_SETTINGS = 6 };
extern const char *const tt_site_setting_names[TT_SITE_SETTINGS];

/* A site's attributes, as xla.h describes them. A text that it lacks is NULL. */
typedef struct tt_site_spec {
  const void *opaque;
  size_t size;
  const char *matmul, *reference, *reference_key, *former, *settings[TT_SITE_SETTINGS];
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
  struct tt_shared_call *copies; /* a list, with one for each layout; they last as long as this */
} tt_shared_call;

/* shared.c */
tritune_status tt_shared_acquire(const tt_site_spec *spec, tt_shared_call **shared,
                                 tritune_error *error);
void tt_shared_release(tt_shared_call *shared);
/* The copy for buffers of these types and shapes, of which the same ones share an address. */
tritune_status tt_shared_for_layout(tt_shared_call *shared, const tritune_buffer *buffers,
                                    size_t count, tt_shared_call **copy, tritune_error *error);
tritune_status tt_shared_provisional(tt_shared_call *shared, tritune_call **provisional,
                                     tritune_error *error);

/* site.c. `scratches` holds the site's scratch for captured launches; with NULL it is the graph's.
 */
tritune_status tt_site_launch(tt_shared_call *shared, tt_attachments *scratches, void *stream,
                              const tritune_buffer *buffers, size_t count, tritune_error *error);

#endif
