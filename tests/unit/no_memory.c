/* Each host allocation fails in turn. Under the sanitizers, a leak fails the test too. */
#include <stdatomic.h>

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

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {TEST(loading_and_saving_give_the_same_bytes_or_an_error)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
