/* A container's limits, read from a made-up tree of control groups. */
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

static uint64_t memory_of(const char *membership) {
  return tt_cgroup_read(membership, rig.directory).memory_bytes;
}

static void a_quota_counts_as_whole_cores(void **state) {
  put("/pod", "cpu.max", "max 100000\n");
  assert_true(tt_cgroup_read("0::/pod/a\n", rig.directory).cores == UINT64_MAX);
  put("/pod/a", "cpu.max", "250000 100000\n");
  assert_int_equal(tt_cgroup_read("0::/pod/a\n", rig.directory).cores, 3);
  put("/cpu,cpuacct", "cpu.cfs_period_us", "100000\n");
  put("/cpu,cpuacct", "cpu.cfs_quota_us", "-1\n");
  assert_true(tt_cgroup_read("3:cpu,cpuacct:/b\n", rig.directory).cores == UINT64_MAX);
  put("/cpu,cpuacct", "cpu.cfs_quota_us", "50000\n");
  assert_int_equal(tt_cgroup_read("junk\n3:cpu,cpuacct:/b\n", rig.directory).cores, 1);
}

static void the_least_limit_along_the_path_counts(void **state) {
  assert_true(memory_of("0::/job/step\n") == UINT64_MAX);
  put("/job", "memory.max", "5000\n");
  put("/job/step", "memory.max", "max\n");
  assert_int_equal(memory_of("0::/job/step\n"), 5000);
  put("", "memory.max", "3000\n");
  assert_int_equal(memory_of("0::/not/visible\n"), 3000);
}

static void the_first_version_of_control_groups_is_read_too(void **state) {
  put("/memory", "memory.limit_in_bytes", "7000\n");
  assert_int_equal(memory_of("5:cpu:/a\n4:memory:/a\n"), 7000);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {TEST(a_quota_counts_as_whole_cores),
                                     TEST(the_least_limit_along_the_path_counts),
                                     TEST(the_first_version_of_control_groups_is_read_too)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
