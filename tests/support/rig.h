/* What the C tests share: a device, buffers on it, and calls made of the kernels in kernels.h. */
#ifndef TESTS_RIG_H
#define TESTS_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <tritune/tritune.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The exit status by which CTest knows a skipped program. */
enum { SKIPPED = 77 };

extern struct rig {
  const char *driver;
  bool memcheck; /* under compute-sanitizer, beside other programs, so that times mean nothing */
  bool is_gpu, is_cuda;
  tritune_device *device;
  void *stream;
  tritune_settings *settings; /* fresh for each test, with a store of its own */
  char directory[256];        /* likewise; the store is in it */
  char warnings[8192];        /* a line for each */
  size_t warning_count;
  tritune_error error;
} rig;

/* Opens the driver named by argv[1], "host" by default, or exits as skipped, saying why.
 * argv[2] is a pattern for the tests to run. */
void rig_start(int argc, char **argv);
int rig_setup(void **state);
int rig_teardown(void **state);
#define TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

void skip_under_memcheck(const char *reason);

void check_status(tritune_status got, tritune_status wanted, const char *file, int line);
void check_text(const char *text, const char *part, const char *file, int line);
/* These are for calls that were given &rig.error. */
#define OK(call) check_status(call, TRITUNE_OK, __FILE__, __LINE__)
#define FAILS(call, status, part)                                                                  \
  (check_status(call, status, __FILE__, __LINE__), SAYS(rig.error.message, part))
#define SAYS(text, part) check_text(text, part, __FILE__, __LINE__)

/* Moves to an empty store that shares the compiled images of the tests before. */
void forget_verdicts(void);
void set(const char *name, const char *value);
double seconds_now(void);

/* What these return lasts until the end of the test. */
void *scrap(size_t bytes);
/* What all of them hold on the heap. */
size_t scrap_bytes(void);
char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));
/* A file under tests/, followed by a zero byte. `size` may be NULL. */
char *read_test_file(const char *path, size_t *size);
char *read_file(const char *path, size_t *size);
/* Writes an executable shell script into the test's directory, and returns its path. */
char *write_script(const char *name, const char *body);
tritune_buffer upload(const void *bytes, size_t size, tritune_type type, tritune_access access);
void *download(tritune_buffer buffer);
/* n floats: factor * (1 + i % 251). */
float *ramp(size_t n, float factor);
tritune_buffer upload_ramp(size_t n, float factor, tritune_access access);
void check_ramp(tritune_buffer buffer, float factor, float offset, const char *file, int line);
#define HOLDS_RAMP(buffer, factor) check_ramp(buffer, factor, 0, __FILE__, __LINE__)
#define HOLDS_RAMP_PLUS(buffer, factor, offset)                                                    \
  check_ramp(buffer, factor, offset, __FILE__, __LINE__)

/* A config of one of the tiled kernels. Zeros take defaults. */
typedef struct variant {
  const char *description, *kernel;
  int32_t us, knob;
  int32_t tile;     /* 256 */
  uint32_t buffers; /* 2 */
  uint32_t programs, num_warps, shared_bytes, scratch_bytes;
  uint64_t bytes_to_zero; /* of the last buffer */
  const char *source;     /* in place of kernels.h */
  const char *uses;       /* what the code does to each buffer: r, w, or b for both */
} variant;

const char *kernel_source(void);
/* Sets the driver and the code. The hip driver gets PTX as its image, which only the forwarding
 * libamdhip64 loads. */
void give_code(tritune_kernel_spec *spec, const char *source);
tritune_kernel *keep_kernel(tritune_kernel *kernel);
tritune_call *keep_call(tritune_call *call);
/* Configured with rig.settings as they are now. */
tritune_call *new_call(const char *name);
void add_variant(tritune_call *call, int32_t n, variant one);
tritune_call *call_of(const char *name, int32_t n, const variant *variants, size_t count);
#define CALL(n, ...) call_of("test", n, (variant[]){__VA_ARGS__}, COUNT(((variant[]){__VA_ARGS__})))

#define BUFFERS(...) (tritune_buffer[]){__VA_ARGS__}, COUNT(((tritune_buffer[]){__VA_ARGS__}))
/* Tunes, and leaves the report in `report`, which may be NULL. */
tritune_status try_tune(tritune_call *call, const tritune_buffer *buffers, size_t count,
                        const tritune_report **report);
/* Launches, which must succeed, and returns the call's report. */
const tritune_report *launch(tritune_call *call, const tritune_buffer *buffers, size_t count);

/* The length of a search's trail. */
size_t count_steps(const tritune_report *report);
const tritune_outcome *outcome_of(const tritune_report *report, const char *description);
void check_verdict(const tritune_report *report, const char *description, tritune_verdict verdict,
                   const char *part, const char *file, int line);
#define VERDICT(report, description, verdict, part)                                                \
  check_verdict(report, description, TRITUNE_VERDICT_##verdict, part, __FILE__, __LINE__)
#define WINNER(report, name)                                                                       \
  (rig.memcheck ? VERDICT(report, name, PASSED, "")                                                \
                : assert_string_equal((report)->winner->description, name))

#endif
