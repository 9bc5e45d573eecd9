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
 * buffer. These string attributes are optional:
 *
 *   matmul               a formula for tritune_call_add_matmul
 *   reference            a name for tritune_xla_set_reference
 *   reference_key        stands for the reference in the store's key; without it, the name does
 *   former               the problem's names in release 0.1.0, as JSON that tritune.jax writes
 *
 * So are outputs, uncompared, first_config, capture, buckets and background, which take the place
 * of those settings. */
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

/* As tritune_reference_fn. The device is lent until the function returns, and its stream is the
 * one to work on, so tritune_device_copy reads and writes the buffers. */
typedef tritune_status (*tritune_xla_reference_fn)(void *user, tritune_device *device,
                                                   const tritune_buffer *buffers,
                                                   size_t buffer_count, tritune_error *error);

/* Sets or replaces the function of the custom calls whose "reference" is `name`. NULL removes it,
 * and waits for its runs to end. A custom call that is instantiated while there is none takes a
 * result that was stored with the reference, or else warns and goes on without one. */
tritune_status tritune_xla_set_reference(const char *name, tritune_xla_reference_fn reference,
                                         void *user, tritune_error *error);

/* Gives a call the reference of a custom call whose "reference" is `name` and whose
 * "reference_key" is `key`, so that tuning the call stores the result that the other looks for. */
tritune_status tritune_xla_attach_reference(tritune_call *call, const char *name, const char *key,
                                            tritune_error *error);

#ifdef __cplusplus
}
#endif

#endif
