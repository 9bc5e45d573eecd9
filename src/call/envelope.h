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

/* An empty message of that type; NULL if memory ran out. */
void *tt_wire_new(tt_pool *pool, const ProtobufCMessageDescriptor *type);
/* A field that borrows the string, which may be NULL. */
ProtobufCBinaryData tt_wire_text(const char *string);
/* A field of an opened message as a string. Sets `has_nul` if it holds a zero byte. */
const char *tt_wire_read_text(ProtobufCBinaryData data, bool *has_nul);
/* A Kernel message as the container holds it. It is incomplete if the pool has failed. */
ProtobufCMessage *tt_kernel_to_wire(const tritune_kernel *kernel, tt_pool *pool);
tritune_status tt_kernel_from_wire(const ProtobufCMessage *message, tritune_kernel **kernel,
                                   tritune_error *error);

/* A config alone in a quick container, for the worker. */
tritune_status tt_config_save(const tritune_config *config, void **bytes, size_t *size,
                              tritune_error *error);
/* A call in the container, whether or not jaxlib's format could hold it. */
tritune_status tt_call_save_whole(const tritune_call *call, void **bytes, size_t *size,
                                  tritune_error *error);

#endif
