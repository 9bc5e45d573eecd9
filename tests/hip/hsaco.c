/* Real code objects from Triton's AMD back end, read with no device. */
#include "hsaco.h"

#include <unistd.h>

static tritune_status try_hsaco(tritune_kernel_spec spec) {
  tritune_kernel *kernel = NULL;
  tritune_status status = tritune_kernel_create(&spec, &kernel, &rig.error);
  tritune_kernel_free(kernel);
  return status;
}

static void target_registers_and_spills_are_read(void **state) {
  const struct {
    tritune_kernel_spec spec;
    const char *arch;
    uint32_t registers, spill_bytes;
  } cases[] = {
      {with_hsaco("add_gfx942", SPEC(ADD_PARAMS)), "gfx942", 14},
      {with_hsaco("add_gfx1100", SPEC(ADD_PARAMS)), "gfx1100", 23},
      {with_hsaco("matmul_gfx942", SPEC(ADD_PARAMS)), "gfx942", 96},
      {with_hsaco("spill_gfx942", SPEC(PARAMS({TRITUNE_POINTER}, {TRITUNE_I32}))), "gfx942", 64,
       876},
      {with_hsaco("scalars_gfx90a",
                  SPEC(PARAMS({TRITUNE_POINTER}, {TRITUNE_BOOL}, {TRITUNE_I8}, {TRITUNE_I16},
                              {TRITUNE_I32}, {TRITUNE_I64}, {TRITUNE_F32}, {TRITUNE_F64}))),
       "gfx90a", 5}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    const tritune_kernel_spec *read = tritune_kernel_describe(kernel_of(cases[i].spec));
    assert_string_equal(read->image_arch, cases[i].arch);
    assert_int_equal(read->registers, cases[i].registers);
    assert_int_equal(read->spill_bytes, cases[i].spill_bytes);
  }
}

static void what_disagrees_with_the_code_or_the_driver_is_refused(void **state) {
#define REFUSED(status, part, ...)                                                                 \
  FAILS(try_hsaco(with_hsaco("add_gfx942", SPEC(__VA_ARGS__))), TRITUNE_##status, part)
  REFUSED(INVALID, "its hsaco has no kernel of that name", ADD_PARAMS, .name = "ad");
  REFUSED(INVALID, "declares 6 parameters", PARAMS({TRITUNE_POINTER}));
  REFUSED(INVALID, "parameter 3 as a 4-byte value, but it is given as i64",
          PARAMS({TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I64}));
  REFUSED(INVALID, "parameter 0 as a 8-byte pointer",
          PARAMS({TRITUNE_F64}, {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32}));
  REFUSED(INVALID, "its image is an hsaco, but its driver is cuda", ADD_PARAMS, .driver = "cuda");
  REFUSED(INVALID, "compiles no source", ADD_PARAMS, .source = "text");
  REFUSED(UNAVAILABLE, "clusters and dependent launches are not supported", ADD_PARAMS,
          .num_ctas = 2);
  REFUSED(UNAVAILABLE, "not supported on the hip driver", ADD_PARAMS, .options = TRITUNE_DEPENDENT);
  REFUSED(UNAVAILABLE, "descriptors are not supported on the hip driver",
          PARAMS({TRITUNE_DESCRIPTOR}));
  tritune_kernel_spec spec = probe_spec();
  spec.size = sizeof spec, spec.driver = "hip", spec.num_warps = 4, spec.param_count = 1;
  spec.image = cubin("sm_80").data, spec.image_size = cubin("sm_80").size;
  FAILS(try_hsaco(spec), TRITUNE_INVALID, "its image is a cubin, but its driver is hip");
}

static void damage_anywhere_is_refused_or_harmless(void **state) {
  tritune_kernel_spec spec = with_hsaco("add_gfx942", SPEC(ADD_PARAMS)), cut = spec;
  for (cut.image_size = 4; cut.image_size < spec.image_size; cut.image_size += 7)
    FAILS(try_hsaco(cut), TRITUNE_INVALID, "cut short");
  char *image = (char *)spec.image, *notes = memmem(image, spec.image_size, "AMDGPU", 7);
  size_t refused = 0;
  for (char *at = notes - 12; at < notes + 800; at++) {
    char before = *at;
    for (int value = 0; value < 256; value += value >= 0xc0 && value < 0xe0 ? 1 : 16) {
      *at = (char)value;
      tritune_status status = try_hsaco(spec);
      assert_true(status == TRITUNE_OK || status == TRITUNE_INVALID);
      refused += status != TRITUNE_OK;
    }
    *at = before;
  }
  assert_in_range(refused, 1000, 800 * 46);
}

/* What jaxlib writes on ROCm. */
static bytes call_naming(const char *path) {
  bytes array = field(5, field(1, number(2, 16)));
  return deflated(field(
      1, JOIN(field(1, JOIN(text_field(1, "add"), number(2, 4), text_field(4, path))), number(2, 1),
              number(3, 1), number(4, 1), array, array, array, field(5, number(3, 100)))));
}

static void jaxlibs_path_is_read_kept_and_saved_as_an_image(void **state) {
  tritune_kernel_spec spec = with_hsaco("add_gfx942", SPEC(0));
  const char *path = format("%s/a kernel.hsaco", rig.directory);
  FILE *file = fopen(path, "wb");
  fwrite(spec.image, 1, spec.image_size, file);
  fclose(file);
  tritune_call *call = load_call(call_naming(path)), *compiled = NULL;
  assert_int_equal(unlink(path), 0);
  for (tritune_format as = TRITUNE_FORMAT_CALL; as <= TRITUNE_FORMAT_STATE; as++) {
    bytes saved = save_call(call, as);
    assert_null(memmem(saved.data, saved.size, "TRITUNE", 7));
    const tritune_kernel_spec *read =
        tritune_kernel_describe(tritune_call_config(load_call(saved), 0)->kernel);
    assert_string_equal(read->driver, "hip");
    assert_same_bytes((bytes){(char *)read->image, read->image_size},
                      (bytes){(char *)spec.image, spec.image_size});
  }
  FAILS(tritune_call_compile(call, "gfx90a", &compiled, &rig.error), TRITUNE_DOES_NOT_FIT,
        "holds an hsaco for gfx942, but the target is gfx90a");
  OK(tritune_call_compile(call, "gfx942", &compiled, &rig.error));
  tritune_call_free(compiled);
}

static void a_path_to_anything_else_is_refused_by_name(void **state) {
  const char *cases[][2] = {{format("%s/gone", rig.directory), "No such file"},
                            {write_script("script", "secret"), "script is not an hsaco"},
                            {rig.directory, rig.directory},
                            {"/dev/zero", "/dev/zero"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    tritune_call *call;
    bytes file = call_naming(cases[i][0]);
    assert_int_not_equal(tritune_call_load(file.data, file.size, &call, &rig.error), TRITUNE_OK);
    SAYS(rig.error.message, "kernel add: ");
    SAYS(rig.error.message, cases[i][1]);
  }
}

int main(int argc, char **argv) {
  (void)argc;
  rig_start(1, argv);
  const struct CMUnitTest tests[] = {TEST(target_registers_and_spills_are_read),
                                     TEST(what_disagrees_with_the_code_or_the_driver_is_refused),
                                     TEST(damage_anywhere_is_refused_or_harmless),
                                     TEST(jaxlibs_path_is_read_kept_and_saved_as_an_image),
                                     TEST(a_path_to_anything_else_is_refused_by_name)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
