/* What is read from a cubin. The figures are those that `ptxas -v` printed. */
#include "call/call.h"

#include "common.h"

static tt_image_facts facts;
static tt_declared declared;

static tritune_status inspect(bytes image, const char *kernel) {
  char *exact = memcpy(malloc(image.size), image.data, image.size); /* for ASan */
  tritune_status status =
      tt_image_inspect(exact, image.size, kernel, &facts, &declared, &rig.error);
  free(exact);
  return status;
}

static void check_probe(bytes image, uint32_t capability) {
  const uint32_t sizes[] = {8, 1, 2, 4, 128, 8};
  OK(inspect(image, "probe_more"));
  assert_true(facts.frame_bytes == 96 && declared.count == 2);
  OK(inspect(image, "probe"));
  assert_int_equal(facts.compute_capability, capability);
  assert_true(declared.known && declared.count == COUNT(sizes) && !facts.frame_bytes);
  for (size_t i = 0; i < COUNT(sizes); i++) assert_int_equal(declared.params[i].size, sizes[i]);
  FAILS(inspect(image, "prob"), TRITUNE_INVALID, "its cubin has no kernel of that name");
}

static void cubins_of_tritons_own_ptxas(void **state) {
  const char *names[] = {"sm_80", "sm_90a", "sm_100a"};
  for (uint32_t i = 0; i < COUNT(names); i++) {
    check_probe(cubin(names[i]), 80 + 10 * i);
    OK(inspect(cubin(names[i]), "probe"));
    assert_int_equal(facts.registers, 8);
    OK(inspect(cubin(names[i]), "probe_more"));
    assert_int_equal(facts.registers, 10);
  }
}

static void cubins_of_this_machines_ptxas(void **state) {
  need_ptxas();
  const char *path = format("%s/probe.cubin", rig.directory);
  const char *names[] = {"sm_80", "sm_90a", "sm_100a"};
  setenv("CUBIN", path, 1);
  for (uint32_t i = 0; i < COUNT(names); i++) {
    if (system(format("ptxas -arch=%s tests/data/cubins/probe.ptx -o \"$CUBIN\"", names[i])))
      print_message("this ptxas is older than 12.8\n"), skip();
    bytes image;
    image.data = read_file(path, &image.size);
    check_probe(image, 80 + 10 * i);
  }
}

static void a_cubin_cut_anywhere_is_refused(void **state) {
  bytes image = cubin("sm_90a");
  while (--image.size >= 4) FAILS(inspect(image, "probe"), TRITUNE_INVALID, "is cut short");
  char fat[24] = "\x50\xed\x55\xba\1\0\x10\0\x08";
  OK(inspect((bytes){fat, 24}, "probe"));
  FAILS(inspect((bytes){fat, 23}, "probe"), TRITUNE_INVALID,
        "a fat binary of 23 bytes, is cut short");
}

static tritune_kernel_spec spec_with(const char *arch, const char *source) {
  tritune_kernel_spec spec = probe_spec();
  bytes image = cubin(arch);
  spec.image = image.data;
  spec.image_size = image.size;
  spec.source = source;
  return spec;
}

static void parameters_must_agree_with_the_cubin(void **state) {
  tritune_kernel_spec spec = spec_with("sm_100a", NULL);
  spec.param_count = 4;
  FAILS(try_kernel(spec, 0, NULL), TRITUNE_INVALID, "parameter 4 as a 128-byte value");
  spec.param_count = 3;
  FAILS(try_kernel(spec, 0, NULL), TRITUNE_INVALID, "its code declares 6 parameters");
}

static void a_cubin_suits_its_own_generation(void **state) {
  const tritune_kernel *ampere = make_kernel(spec_with("sm_80", "ptx"), 0);
  assert_true(tt_kernel_image_suits(ampere, 80) && tt_kernel_image_suits(ampere, 89));
  assert_false(tt_kernel_image_suits(ampere, 75) || tt_kernel_image_suits(ampere, 90));
  /* It may be specific to 10.0, so PTX is preferred, but it is worth a try where there is none. */
  assert_false(tt_kernel_image_suits(make_kernel(spec_with("sm_100a", "ptx"), 0), 103));
  assert_true(tt_kernel_image_suits(make_kernel(spec_with("sm_100a", NULL), 0), 103));
}

int main(int argc, char **argv) {
  clear_variables();
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(cubins_of_tritons_own_ptxas),      TEST(cubins_of_this_machines_ptxas),
      TEST(a_cubin_cut_anywhere_is_refused),  TEST(parameters_must_agree_with_the_cubin),
      TEST(a_cubin_suits_its_own_generation),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
