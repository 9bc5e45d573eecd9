/* What the stand-in's files share. */
#ifndef TESTS_STANDIN_INSIDE_H
#define TESTS_STANDIN_INSIDE_H

#include <stdlib.h>
#include <string.h>

#include "standin.h"

#pragma GCC visibility push(default)
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define PROTOTYPE(name, parameters) int name parameters;
TT_CU_FUNCTIONS(PROTOTYPE)
int cuStreamGetCaptureInfo_v3(void *stream, int *status, uint64_t *id, void **graph,
                              const void **dependencies, const void **edges, size_t *count);
int cuMemcpy2DAsync_v2(const cuda_copy_2d *copy, void *stream);
int cuMemsetD2D8Async(void *to, size_t pitch, unsigned char byte, size_t width, size_t height,
                      void *stream);
int cuStreamAddCallback(void *stream, void (*callback)(void *, int, void *), void *user,
                        unsigned flags);
int cuCtxGetDevResource(void *context, void *resource, int type);
extern standin_state standin;
#pragma GCC visibility pop

enum {
  NO_DEVICE = 100,
  INVALID_IMAGE = 200,
  NO_BINARY_FOR_GPU = 209,
  NOT_FOUND = 500,
  NOT_SUPPORTED = 801,
  CAPTURE_UNSUPPORTED = 900
};

enum {
  IN_CONTEXT = 1, /* needs a current context */
  BLOCKS = 2,     /* may wait for the device: not behind a closed gate, nor during a capture */
  RELEASES = 4    /* an injected failure is reported, but the work is done */
};

/* Holds the stand-in's lock until the function returns. `injected` is what it is to return. */
#define CALL(traits)                                                                               \
  __attribute__((cleanup(end_call))) int injected = begin_call(__func__, traits);                  \
  if (injected && !((traits)&RELEASES)) return injected
int begin_call(const char *name, int traits);
void end_call(const int *unused);

/* Notes the misuse, and returns `result`. */
int misused(int result, const char *what);
/* -1 if there is no current context. */
int current_device(void);
int device_of(const void *stream);
bool is_capturing(const void *stream);
bool gate_is_closed(void);
void forget_gate(void);
/* A callback counts as a closed gate until a wait for its stream runs it. */
void run_callback(void);

/* Handles are looked up, so that a stale one is a misuse and no crash. */
typedef enum kind { MEMORY, HOST_MEMORY, SCRATCH, MODULE, EVENT, STREAM, POOL } kind;
typedef struct object {
  struct object *next;
  kind kind;
  int device, *tally;
  size_t size;
  char *data, *block;
} object;
/* Returns `size` bytes that are aligned to 256 and to no more. `tally` may be NULL. */
void *object_new(kind of, size_t size, int *tally);
object *object_at(kind of, const void *address);
int object_free(kind of, const void *address);

#endif
