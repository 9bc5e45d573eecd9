/* The host has no streams, and replays a graph by calling its function again. */
#include "device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct recording {
  void (*enqueue)(void *user);
  void *user;
} recording;

void *stream_create(void) {
  return NULL;
}

void stream_destroy(void *stream) {
  (void)stream;
}

void *memory_alloc(size_t bytes) {
  void *memory = malloc(bytes);
  if (memory) return memory;
  fputs("out of memory\n", stderr);
  exit(1);
}

void memory_free(void *memory) {
  free(memory);
}

void memory_copy(void *stream, void *to, const void *from, size_t bytes) {
  (void)stream;
  memcpy(to, from, bytes);
}

void *graph_record(void *stream, void (*enqueue)(void *user), void *user) {
  (void)stream;
  recording *graph = memory_alloc(sizeof *graph);
  *graph = (recording){enqueue, user};
  return graph;
}

void graph_replay(void *graph, void *stream) {
  (void)stream;
  recording *recorded = graph;
  recorded->enqueue(recorded->user);
}

void graph_destroy(void *graph) {
  free(graph);
}
