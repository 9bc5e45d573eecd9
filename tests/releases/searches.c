/* A search under a bucketed key, as each release from 0.2.0 on stored it, must serve whole. */
#include <glob.h>
#include <unistd.h>

#include "../standin/fixture.h"
#include "../store/support.h"

static const char *store;
static const char *const warps[] = {"8", "4", "2", "64"}, *const programs[] = {"1", "2"};
static const tritune_parameter parameters[] = {{"WARPS", warps, COUNT(warps)},
                                               {"PROGRAMS", programs, COUNT(programs)}};

/* On the stand-in, fewer warps are faster, and 64 do not fit. */
static tritune_status list_point(void *user, const uint32_t *point, tritune_call *configs,
                                 tritune_error *error) {
  tritune_kernel_spec spec =
      SPEC(.num_warps = (uint32_t)strtol(warps[point[0]], NULL, 10), PARAMS({TRITUNE_POINTER}));
  tritune_config config = {sizeof config,        "",    make_kernel(spec, 0),
                           {1 + point[1], 1, 1}, false, ARGS({TRITUNE_POINTER})};
  return tritune_call_add(configs, &config, error);
}

static const tritune_report *search(const char *key) {
  static const tritune_space space = {sizeof space, parameters, COUNT(parameters)};
  tritune_backend backend = {sizeof backend, "space", .space = &space, .list_point = list_point};
  set("cache", "on");
  set("buckets", "n=pow2");
  tritune_call *call = cuda_call((tritune_call_spec){.name = "searched", .key = key});
  OK(tritune_call_add_backend(call, &backend, &rig.error));
  return launch(call, BUFFERS(device_buffer(N)));
}

static void write_this_release(void **state) {
  assert_int_not_equal(access(store, F_OK), 0); /* what a release wrote is never replaced */
  set("cache_dir", store);
  CHOICE(search("n=1000"), "tuned");
}

static void its_search_serves_another_size_of_the_bucket(void **state) {
  copy_files(store, use_store("store"));
  set("require_stored", "on");
  const tritune_report *report = search("n=600");
  STORED(report);
  assert_non_null(strstr(report->winner->description, "WARPS=2"));
  assert_int_equal(count_steps(report), COUNT(warps) * COUNT(programs));
  assert_non_null(strstr(report->json, "\"evidence\":{\"buffers\":[{\"bytes\":1000,"));
  assert_string_equal(rig.warnings, "");
}

int main(int argc, char **argv) {
  const struct CMUnitTest writing[] = {ON_STANDIN(write_this_release)};
  const struct CMUnitTest tests[] = {ON_STANDIN(its_search_serves_another_size_of_the_bucket)};
  bool writes = argc > 1 && !strcmp(argv[1], "--write");
  fixture_start(writes ? 1 : argc, argv);
  store = "tests/data/releases/" TRITUNE_VERSION "/searches";
  if (writes) return cmocka_run_group_tests(writing, NULL, NULL);

  glob_t all;
  int failures = glob("tests/data/releases/*/searches", 0, NULL, &all) != 0;
  for (size_t i = 0; !failures && i < all.gl_pathc; i++) {
    print_message("%s\n", store = all.gl_pathv[i]);
    failures = cmocka_run_group_tests(tests, NULL, NULL);
  }
  globfree(&all);
  return failures;
}
