/* The server's own GPU runtime, which has nothing to do with tritune. device_cuda.c implements it
 * with CUDA's driver, and device_host.c with plain memory. A failure ends the program. */
#ifndef SERVER_DEVICE_H
#define SERVER_DEVICE_H

#include <stddef.h>

/* Each thread calls this first. */
void *stream_create(void);
void stream_destroy(void *stream);

void *memory_alloc(size_t bytes);
void memory_free(void *memory);
/* Copies in either direction, after the stream's earlier work, and waits. */
void memory_copy(void *stream, void *to, const void *from, size_t bytes);

/* A graph is the work that `enqueue` puts on the stream, recorded so that it can be replayed. */
void *graph_record(void *stream, void (*enqueue)(void *user), void *user);
void graph_replay(void *graph, void *stream);
void graph_destroy(void *graph);

#endif
