/* The rig on the stand-in's device 0, with the driver's JIT for a compiler. */
#ifndef TESTS_STANDIN_FIXTURE_H
#define TESTS_STANDIN_FIXTURE_H

#include "common.h"
#include "cuda.h"
#include "standin.h"

extern standin_state *gpu;

void fixture_start(int argc, char **argv);
int fixture_setup(void **state);
/* Fails the test if the driver was misused, or if anything of it is left. */
int fixture_teardown(void **state);
#define ON_STANDIN(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

#define GRID(...) ((uint32_t[3]){__VA_ARGS__})
#define HOLDS(array, ...)                                                                          \
  assert_memory_equal(array, ((__typeof__((array)[0])[]){__VA_ARGS__}),                            \
                      sizeof((__typeof__((array)[0])[]){__VA_ARGS__}))

tritune_status try_bind(tritune_kernel *kernel, void *stream);
const tritune_launcher *bound(tritune_kernel *kernel, void *stream);
tritune_buffer device_buffer(size_t size);
/* The names of the driver calls since the last use, with a space between them. */
const char *calls_made(void);
/* Makes a device's primary context current, until `pop_context`. */
void push_context(int device);
void pop_context(void);

#endif
