/* What surrounds a message: nothing, a zlib stream, or tritune's container. */
#ifndef TT_CALL_ENVELOPE_H
#define TT_CALL_ENVELOPE_H

#include <protobuf-c/protobuf-c.h>

#include "base/pool.h"

typedef enum tt_envelope { TT_BARE, TT_COMPRESSED, TT_CONTAINER, TT_QUICK_CONTAINER } tt_envelope;

/* Unpacks an AnyCall, a State or a Container into the pool, within the stated limits. */
tritune_status tt_envelope_open(const void *given, size_t size, tt_pool *pool,
                                ProtobufCMessage **message, tritune_error *error);
/* A quick container is stored without compression. */
tritune_status tt_envelope_seal(const ProtobufCMessage *message, tt_envelope envelope, void **bytes,
                                size_t *size, tritune_error *error);

/* A config alone in a quick container, for the worker. */
tritune_status tt_config_save(const tritune_config *config, void **bytes, size_t *size,
                              tritune_error *error);
/* A call in the container, whether or not jaxlib's format could hold it. */
tritune_status tt_call_save_whole(const tritune_call *call, void **bytes, size_t *size,
                                  tritune_error *error);

#endif
