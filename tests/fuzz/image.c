/* Code as it is read without a device: PTX, cubins and AMD code objects. The kernel's name comes
 * first, on a line. */
#include "call/ptx.h"
#include "fuzz.h"

static bool check_text(const char *ptx, const char *name) {
  static tt_declared declared;
  static tt_use uses[TT_MAX_PARAMS];
  tt_ptx_target(ptx);
  if (!tt_ptx_entry(ptx, name, &declared, NULL)) return false;
  size_t count = TT_MIN(declared.count, TT_COUNT(uses));
  tt_ptx_uses(ptx, name, uses, count);
  for (size_t i = 0; i < count; i++)
    CHECK(uses[i] <= TRITUNE_READ_WRITE || uses[i] == TT_USE_UNKNOWN);
  return true;
}

bool fuzz_one(input in) {
  static tt_declared declared;
  tt_image_facts facts;
  char *name = string_of(take_until(&in, '\n')), *text = string_of(in);
  char *image = memcpy(malloc(in.size), in.data, in.size); /* so that no byte lies to either side */
  CHECK(*tt_image_kind(image, in.size));
  bool accepted = succeeded(tt_image_inspect(image, in.size, name, &facts, &declared, &failure)) &&
                  (declared.known || check_text(text, name));
  free(image);
  free(text);
  free(name);
  return accepted;
}

static void seed_probe(input file) {
  SEED(LITERAL("probe\n"), file);
}

static void seed_source(tritune_call *call) {
  const tritune_kernel_spec *spec = &call->configs[0]->kernel->spec;
  SEED(STRING(spec->name), LITERAL("\n"), STRING(spec->source));
  tritune_call_free(call);
}

void fuzz_start(void) {
  each_file("tests/data/cubins/*.cubin", seed_probe);
  each_file("tests/data/cubins/*.ptx", seed_probe);
  input add = read_file("tests/data/hsaco/add_gfx1100.hsaco");
  SEED(LITERAL("add\n"), add);
  char *target = memmem(add.data, add.size, "-gfx", 4);
  CHECK(target);
  target[1] = '?'; /* so that it names no architecture */
  SEED(LITERAL("add\n"), add);
  SEED(LITERAL("scalars\n"), read_file("tests/data/hsaco/scalars_gfx90a.hsaco"));
  seed_source(sample_call(false));
  tritune_call *call;
  input file = read_file("tests/data/calls/device_tma.call");
  OK(tritune_call_load(file.data, file.size, &call, &failure));
  seed_source(call);
}
