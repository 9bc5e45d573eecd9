/* Problems written to files, to be tuned elsewhere. docs/formats.md describes the form. */
#ifndef TT_API_CAPTURE_H
#define TT_API_CAPTURE_H

#include "tuning/tuning.h"

/* A tuning's hook, which writes its problem if the settings ask for that. Fails only if the caller
 * cancels; anything else costs a warning. */
tritune_status tt_capture_write(void *unused, tt_tuning *tuning, tritune_error *error);

/* A capture without its data, which is read again when it is needed. */
typedef struct tt_capture {
  const char *path;
  tritune_call *call;
  tritune_buffer *buffers; /* at the addresses that they had, which mean nothing here */
  size_t buffer_count;
  tt_captured program;
  tt_bytes front_end_code; /* for tt_store_replay */
  tt_memory memory;
  tt_pool pool;
} tt_capture;

/* The call gets `settings`, but for those that shape its key. */
tritune_status tt_capture_open(const char *path, const tritune_settings *settings,
                               tt_capture *capture, tritune_error *error);
/* Readies the store for the capturing program, or warns that it will not find the result. */
void tt_capture_deliver(const tt_capture *capture, tt_tuning *tuning);
/* Puts the data on the problem's device, once, and makes it the tuning's inputs. */
tritune_status tt_capture_upload(tt_capture *capture, tt_tuning *tuning, tritune_error *error);
void tt_capture_unload(tt_capture *capture, tt_context *context);
void tt_capture_close(tt_capture *capture);

#endif
