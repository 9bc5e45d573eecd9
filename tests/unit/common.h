/* Small kernels, files and messages for the tests that need no real device. */
#ifndef TESTS_COMMON_H
#define TESTS_COMMON_H

#include "rig.h"

typedef struct bytes {
  char *data;
  size_t size;
} bytes;

/* The calls in tests/data/calls. */
extern const char *const real_calls[10];
bytes real_call(const char *name);
/* One of tests/data/cubins: "sm_80". */
bytes cubin(const char *arch);

/* What these return lasts until the end of the test. */
tritune_call *load_call(bytes from);
bytes save_call(const tritune_call *call, tritune_format as);

/* Protobuf, written by hand so that the tests do not share the library's schema. */
bytes number(uint32_t tag, uint64_t value);
bytes field(uint32_t tag, bytes content);
bytes text_field(uint32_t tag, const char *text);
bytes join(const bytes *parts, size_t count);
#define JOIN(...) join((bytes[]){__VA_ARGS__}, COUNT(((bytes[]){__VA_ARGS__})))
bytes repeat(bytes part, size_t times);
bytes deflated(bytes plain);
/* Of at most 1 MiB. */
bytes inflated(bytes packed);
void assert_same_bytes(bytes a, bytes b);

/* PTX for an entry named k. */
char *ptx_of(const char *params, const char *body);
/* Fills in what `spec` leaves out: a cuda kernel named k, of 4 warps. Unless `spec` has code of its
 * own, it gets PTX that declares the parameters and `hidden` pointers. */
tritune_status try_kernel(tritune_kernel_spec spec, int hidden, tritune_kernel **kernel);
tritune_kernel *make_kernel(tritune_kernel_spec spec, int hidden);
#define PARAMS(...)                                                                                \
  .params = (tritune_param[]){__VA_ARGS__}, .param_count = COUNT(((tritune_param[]){__VA_ARGS__}))
#define SPEC(...) ((tritune_kernel_spec){__VA_ARGS__})
#define ARGS(...) (tritune_arg[]){__VA_ARGS__}, COUNT(((tritune_arg[]){__VA_ARGS__}))
/* Kernel `probe` of tests/data/cubins, with no code yet. */
tritune_kernel_spec probe_spec(void);

/* Configured with rig.settings. */
tritune_call *cuda_call(tritune_call_spec spec);
/* With a grid of (3, 2, 1). */
tritune_status try_add(tritune_call *call, tritune_kernel *kernel, const tritune_arg *args,
                       size_t count);

/* Seeded: the same on every run. */
uint32_t random_below(uint32_t bound);

/* Ends the test as skipped unless there is a ptxas on the PATH. */
void need_ptxas(void);
/* The tests of settings and flags must not depend on the variables of whoever runs them. */
void clear_variables(void);

#endif
