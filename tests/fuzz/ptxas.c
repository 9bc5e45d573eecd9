/* All that ptxas gives back: its wait status, its messages, and after a zero byte its output. */
#include <unistd.h>

#include "compile/compile.h"
#include "fuzz.h"

/* More names for one program than the library remembers versions, so that it asks each time. */
static const char *const programs[] = {"/bin/sh", "/bin//sh", "//bin/sh", "/bin/./sh", "/./bin/sh"};
static tritune_settings *named[TT_COUNT(programs)];
static tritune_kernel *kernel;
static int ending;

static void choose_ending(int source) {
  char byte;
  child.ending = pread(source, &byte, 1, 0) == 1 ? ending : 0; /* --version has no source */
}

bool fuzz_one(input in) {
  static size_t turn;
  ending = (int)take_number(&in, 2);
  child = (struct child){take_until(&in, 0), .on_start = choose_ending};
  child.output = in;
  tt_compiler compiler;
  tritune_kernel *compiled = NULL;
  tritune_settings *own = named[turn++ % TT_COUNT(named)];
  /* The process keeps code for each store, and would not run the compiler for this kernel again. */
  OK(tritune_settings_set(own, "cache_dir", tt_path_format("/unused/%zu", turn).text, &failure));
  tt_compiler_init(&compiler, own, 80);
  bool accepted = succeeded(tt_compile(&compiler, kernel, NULL, &compiled, &failure));
  CHECK(!accepted || (!ending && compiled->spec.image_size == in.size));
  tritune_kernel_free(compiled);
  tt_compiler_destroy(&compiler);
  return accepted;
}

void fuzz_start(void) {
  for (size_t i = 0; i < TT_COUNT(programs); i++) {
    set("ptxas", programs[i]);
    OK(tt_settings_copy(settings, &named[i], &failure));
  }
  const tritune_param params[] = {
      {TRITUNE_POINTER}, {TRITUNE_U8}, {TRITUNE_F16}, {TRITUNE_F32}, {TRITUNE_DESCRIPTOR}};
  tritune_kernel_spec spec = {sizeof spec,      "cuda",
                              "probe",          read_file("tests/data/cubins/probe.ptx").data,
                              .params = params, .param_count = TT_COUNT(params),
                              .num_warps = 4};
  OK(tritune_kernel_create(&spec, &kernel, &failure));
  const input printed =
      LITERAL("\0\0Cuda compilation tools, release 12.8, V12.8.93\n"
              "ptxas /dev/fd/3, line 7; warning : out of memory\n"
              "ptxas info    : Function properties for probe\n"
              "    8 bytes stack frame, 12 bytes spill stores, 4 bytes spill loads\n\0");
  SEED(printed, read_file("tests/data/cubins/sm_80.cubin"));
  SEED(printed, LITERAL("image"));
}
