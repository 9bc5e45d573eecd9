/* The buffers that --in, --out and --inout list, from the command line to the device and back. */
#ifndef CLI_BUFFERS_H
#define CLI_BUFFERS_H

#include "array.h"
#include "files.h"
#include "options.h"

extern const Flag in_flag, out_flag, inout_flag, save_flag, expect_flag, seed_flag;

typedef struct {
  Array array, expected;
  bool has_expected;
  Output *saved;
} Buffer;

typedef struct {
  size_t count;
  Buffer *items;
  tritune_buffer *views;
  uint64_t seed;
  bool has_expected, has_saved;
  tritune_device *device;
} Buffers;

/* Reads the flags and the files' headers, and claims the outputs. */
int buffers_parse(const Arguments *arguments, Buffers *buffers);
/* Fails unless the call takes just so many buffers. */
int buffers_match(const Buffers *buffers, const tritune_call *call);
int buffers_upload(Buffers *buffers, tritune_device *device);
/* A tritune_reference_fn, with the Buffers as `user`, that gives the --expect arrays. */
tritune_status buffers_reference(void *user, void *stream, const tritune_buffer *copies,
                                 size_t count, tritune_error *error);
int buffers_save(Buffers *buffers);
void buffers_free(Buffers *buffers);

#endif
