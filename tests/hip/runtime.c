/* AMD's real runtime, on a machine that has no AMD device. */
#include <dlfcn.h>
#include <unistd.h>

#include "driver/hip_api.h"
#include "rig.h"

static void *loaded_runtime(void) {
  void *library = NULL;
  for (int major = 7; !library && major >= 5; major--)
    library = dlopen(format("libamdhip64.so.%d", major), RTLD_NOW | RTLD_NOLOAD);
  return library;
}

static void it_is_loaded_and_finds_no_device(void **state) {
  int count;
  tritune_device *device;
  if (!access("/dev/kfd", F_OK)) print_message("this machine has an AMD device\n"), skip();
  assert_int_equal(tritune_device_count("hip", &count, &rig.error), TRITUNE_UNAVAILABLE);
  if (!strncmp(rig.error.message, "no ROCm", 7)) print_message("%s\n", rig.error.message), skip();
  SAYS(rig.error.message, "there is no AMD device");
  FAILS(tritune_device_open("hip", 0, &device, &rig.error), TRITUNE_UNAVAILABLE, "no AMD device");
  void *library = loaded_runtime();
  assert_non_null(library);
#define EXPORTED(result, name, parameters)                                                         \
  if (!dlsym(library, #name)) fail_msg("there is no " #name);
  TT_HIP_LATER_FUNCTIONS(EXPORTED)
}

int main(int argc, char **argv) {
  (void)argc;
  rig_start(1, argv);
  const struct CMUnitTest tests[] = {TEST(it_is_loaded_and_finds_no_device)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
