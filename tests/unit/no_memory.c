/* Each host allocation fails in turn, where the outcome needs a closer look than tests/stress
 * takes. Under the sanitizers, a leak fails the test too. */
#include <errno.h>
#include <stdatomic.h>
#include <tritune/bundle.h>

#include "common.h"

/* The linker sends the library's allocations through these. The one that brings this to 0 fails. */
static atomic_long countdown;
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FALLIBLE(name, parameters, arguments)                                                      \
  void *__real_##name parameters;                                                                  \
  void *__wrap_##name parameters {                                                                 \
    return --countdown ? __real_##name arguments : NULL;                                           \
  }
/* NOLINTEND(bugprone-macro-parentheses) */
FALLIBLE(malloc, (size_t size), (size))
FALLIBLE(calloc, (size_t count, size_t size), (count, size))
FALLIBLE(realloc, (void *old, size_t size), (old, size))

int __real_posix_memalign(void **data, size_t alignment, size_t size);
int __wrap_posix_memalign(void **data, size_t alignment, size_t size) {
  return --countdown ? __real_posix_memalign(data, alignment, size) : ENOMEM;
}

static void loading_and_saving_give_the_same_bytes_or_an_error(void **state) {
  tritune_call *narrow = cuda_call((tritune_call_spec){.name = "narrow", .key = "key"});
  OK(try_add(narrow, make_kernel(SPEC(PARAMS({TRITUNE_I8, .name = "x"})), 0), ARGS({TRITUNE_I8})));
  const tritune_call *calls[] = {narrow, load_call(real_call("host_tma")),
                                 load_call(real_call("in_place_first"))};
  for (size_t i = 0; i < COUNT(calls); i++) {
    bytes file = save_call(calls[i], TRITUNE_FORMAT_CALL);
    long refusals = 0;
    for (long number = 1, left = 0; left <= 0; number++) {
      tritune_call *call = NULL;
      bytes saved = {0};
      countdown = number;
      tritune_status status = tritune_call_load(file.data, file.size, &call, &rig.error);
      if (!status) status = tritune_call_configure(call, rig.settings, &rig.error);
      if (!status)
        status = tritune_call_save(call, TRITUNE_FORMAT_CALL, (void **)&saved.data, &saved.size,
                                   &rig.error);
      left = atomic_exchange(&countdown, 0);
      tritune_call_free(call);
      refusals += status != TRITUNE_OK;
      if (status)
        FAILS(status, TRITUNE_NO_MEMORY, "out of host memory");
      else
        assert_same_bytes(saved, file);
      free(saved.data);
    }
    assert_true(refusals > 20);
  }
}

static void a_bundle_loads_and_saves_whole_or_gives_an_error(void **state) {
  size_t size;
  char *file = read_test_file("data/releases/bundles/1.bundle", &size);
  bytes whole = {0};
  long refusals = 0;
  for (long number = 0, left = 0; left <= 0; number++) {
    tritune_bundle *bundle = NULL;
    bytes saved = {0};
    countdown = number; /* at first none fails */
    tritune_status status = tritune_bundle_load(file, size, &bundle, &rig.error);
    if (!status)
      status = tritune_bundle_save(bundle, (void **)&saved.data, &saved.size, &rig.error);
    left = atomic_exchange(&countdown, 0);
    tritune_bundle_free(bundle);
    refusals += status != TRITUNE_OK;
    if (!number) whole = JOIN(saved);
    if (status)
      FAILS(status, TRITUNE_NO_MEMORY, "out of host memory");
    else
      assert_same_bytes(saved, whole);
    free(saved.data);
  }
  assert_true(refusals > 100);
}

/* Launches y = 2x, where y starts as 2x. Returns whether the allocation was reached. */
static bool launch_failing(long number, tritune_buffer x, tritune_buffer y) {
  enum { N = 1000 };
  forget_verdicts();
  tritune_call *call = CALL(N, {"skipper", "twice", .programs = 3}, {"a", "twice", 50},
                            {"b", "twice", 100}, {"c", "twice", 150});
  OK(tritune_device_copy(rig.device, y.data, ramp(N, 2), y.bytes, &rig.error));
  *rig.warnings = 0;
  countdown = number;
  tritune_status status = tritune_call_launch(call, rig.stream, BUFFERS(x, y), &rig.error);
  bool reached = atomic_exchange(&countdown, 0) <= 0;
  if (status) {
    FAILS(status, TRITUNE_NO_MEMORY, "memory");
    HOLDS_RAMP(y, 2);
    OK(tritune_call_launch(call, rig.stream, BUFFERS(x, y), &rig.error));
  }
  const tritune_report *report;
  OK(try_tune(call, BUFFERS(x, y), &report));
  if (!strcmp(report->winner->description, "skipper") && !strstr(rig.warnings, "could go unseen"))
    fail_msg("the skipper won when allocation %ld failed: %s", number, rig.warnings);
  HOLDS_RAMP(x, 1);
  HOLDS_RAMP(y, 2);
  return reached;
}

static void a_held_answer_hides_no_skipper_or_costs_a_warning(void **state) {
  tritune_buffer x = upload_ramp(1000, 1, 0), y = upload_ramp(1000, 2, 0);
  launch_failing(0, x, y); /* compiles */
  long number = 1;
  while (launch_failing(number, x, y)) number++;
  assert_true(number > 50);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {TEST(loading_and_saving_give_the_same_bytes_or_an_error),
                                     TEST(a_bundle_loads_and_saves_whole_or_gives_an_error),
                                     TEST(a_held_answer_hides_no_skipper_or_costs_a_warning)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
