/* Where the driver cannot start, every way in says why. argv[1] is the reason to expect. */
#include "common.h"

static const char *reason;

static void every_way_in_names_the_cause(void **state) {
  int count;
  tritune_device *device;
  const tritune_launcher *launcher;
  FAILS(tritune_device_count("cuda", &count, &rig.error), TRITUNE_UNAVAILABLE, reason);
  FAILS(tritune_device_open("cuda", 0, &device, &rig.error), TRITUNE_UNAVAILABLE, reason);
  FAILS(tritune_kernel_bind(make_kernel((tritune_kernel_spec){0}, 0), rig.settings, NULL, &launcher,
                            &rig.error),
        TRITUNE_UNAVAILABLE, reason);
  FAILS(
      tritune_call_launch(load_call(real_call("scalars")), NULL, BUFFERS({scrap(64)}), &rig.error),
      TRITUNE_UNAVAILABLE, reason);
}

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: test-standin-start REASON\n", stderr), 2;
  reason = argv[1];
  rig_start(1, argv);
  const struct CMUnitTest tests[] = {TEST(every_way_in_names_the_cause)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
