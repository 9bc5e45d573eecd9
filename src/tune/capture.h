/* Problems written to files, to be tuned elsewhere. docs/formats.md describes the form. */
#ifndef TT_TUNE_CAPTURE_H
#define TT_TUNE_CAPTURE_H

#include "tune/problem.h"

/* Fails only if the caller cancels; anything else costs a warning. */
tritune_status tt_capture_write(tt_problem *p, tritune_error *error);
/* Writes a call to the dump_dir, if there is one. */
void tt_dump(tt_problem *p, const char *when, const tritune_call *call);

/* A capture without its data, which is read again when it is needed. */
typedef struct tt_capture {
  const char *path;
  tritune_call *call;
  tritune_buffer *buffers; /* at the addresses that they had, which mean nothing here */
  size_t buffer_count, used_count;
  const char *key[TT_KEY_PARTS]; /* the capturing program's */
  bool *by_backend;              /* for each config: whether it was listed without a kernel */
  tt_bytes front_end_code;       /* for tt_store_replay */
  tt_finding *rejected;          /* configs that did not compile, and so are not in the call */
  size_t rejected_count;
  tt_memory memory;
  tt_pool pool;
} tt_capture;

/* The call gets `settings`, but for those that shape its key. */
tritune_status tt_capture_open(const char *path, const tritune_settings *settings,
                               tt_capture *capture, tritune_error *error);
/* Before the problem's key is made. */
void tt_capture_attach(tt_capture *capture, tt_problem *p);
/* Readies the store for the capturing program, or warns that it will not find the result. */
void tt_capture_deliver(const tt_capture *capture, tt_problem *p);
/* Puts the data on the problem's device, once, and moves the problem's buffers there. */
tritune_status tt_capture_upload(tt_capture *capture, tt_problem *p, tritune_error *error);
void tt_capture_unload(tt_capture *capture, tt_context *context);
void tt_capture_close(tt_capture *capture);

#endif
