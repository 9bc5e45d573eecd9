/* A container's memory limit, read from a made-up tree of control groups. */
#include "base/limits.h"

#include <sys/stat.h>

#include "common.h"

static void put(const char *folder, const char *name, const char *text) {
  mkdir(format("%s%s", rig.directory, folder), 0700);
  FILE *file = fopen(format("%s%s/%s", rig.directory, folder, name), "w");
  assert_non_null(file);
  fputs(text, file);
  fclose(file);
}

static void the_least_limit_along_the_path_counts(void **state) {
  assert_true(tt_cgroup_memory_limit("0::/job/step\n", rig.directory) == UINT64_MAX);
  put("/job", "memory.max", "5000\n");
  put("/job/step", "memory.max", "max\n");
  assert_int_equal(tt_cgroup_memory_limit("0::/job/step\n", rig.directory), 5000);
  put("", "memory.max", "3000\n");
  assert_int_equal(tt_cgroup_memory_limit("0::/not/visible\n", rig.directory), 3000);
}

static void the_first_version_of_control_groups_is_read_too(void **state) {
  put("/memory", "memory.limit_in_bytes", "7000\n");
  assert_int_equal(tt_cgroup_memory_limit("5:cpu:/a\n4:memory:/a\n", rig.directory), 7000);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {TEST(the_least_limit_along_the_path_counts),
                                     TEST(the_first_version_of_control_groups_is_read_too)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
