/* tritune as an XLA custom call. The Python package registers these with JAX; another XLA host can
 * do so itself. XLA's types appear as void, so that this header needs none of XLA's. */
#ifndef TRITUNE_XLA_H
#define TRITUNE_XLA_H

#include <tritune/tritune.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An XLA_FFI_Handler, to be registered for both the instantiate and the execute stage, on a GPU
 * platform for cuda and hip calls and on the CPU for host calls. The string attribute "opaque"
 * holds the call, and its buffers are the operands, then the results. It can be part of a command
 * buffer. An optional string attribute "matmul" holds a formula for tritune_call_add_matmul. */
void *tritune_xla_handler(void *call_frame);

/* The legacy custom call. It is told no sizes, so it tunes in place, and it keeps every call that
 * it has seen. A failure goes to XlaCustomCallStatusSetFailure if the process exports that and
 * `status` is not NULL. Otherwise it goes to the log as a warning, and the outputs are unwritten.
 */
void tritune_xla_legacy(void *stream, void **buffers, const char *opaque, size_t length,
                        void *status);

/* Copies the settings for the calls that either entry point meets from now on. With NULL, the
 * default, each call reads the TRITUNE_* variables. */
tritune_status tritune_xla_configure(const tritune_settings *settings, tritune_error *error);

#ifdef __cplusplus
}
#endif

#endif
