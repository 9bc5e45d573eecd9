/* What the library and its worker say to each other over a socket. Both come from one build, so
 * structs travel as they are. Every request but a ping gets one reply, and the worker's first
 * message is an unasked reply that holds its device's identity. A failure's payload is its message.
 */
#ifndef TT_WORKER_PROTOCOL_H
#define TT_WORKER_PROTOCOL_H

#include "base/file.h"

#define TT_PROTOCOL "tritune " TRITUNE_VERSION " protocol 3"

/* The exit status of a worker that leaves for a reason that is no candidate's fault. */
enum { TT_WORKER_LEFT = 75 };
enum { TT_MAX_MAPS = 64 }; /* in one session */

typedef enum tt_request {
  TT_PING,      /* a double: stay for that many idle seconds, or for good if it is 0 */
  TT_MAP,       /* a tt_memory, with its file; replies with its address */
  TT_ADDRESSES, /* a tt_addresses, then the buffers' addresses, then the restoring scans */
  TT_LOAD,      /* a call of one config, for the slot */
  TT_RUN,       /* the slot */
  TT_TIME,      /* tt_sample; replies with a double for each */
  TT_END        /* unloads and unmaps everything */
} tt_request;

typedef struct tt_addresses {
  uint64_t buffer_count, restore_count, flush_bytes;
  char *scratch;
} tt_addresses;

typedef struct tt_header {
  uint32_t kind; /* a request, or a reply's status */
  uint32_t slot;
  uint64_t size;
} tt_header;

/* `file` is -1 for none. Never raises SIGPIPE. */
bool tt_send(int socket, tt_header header, const void *payload, int file);
/* The payload is the caller's to free, and `file`, which may be NULL, to close if it is not -1. */
bool tt_receive(int socket, size_t limit, tt_header *header, tt_bytes *payload, int *file);

#endif
