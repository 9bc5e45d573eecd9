/* Calls, kernel files and matmul formulas. The first byte says what the rest is. */
#include "backends/cublaslt/formula.h"
#include "call/envelope.h"
#include "fuzz.h"

enum { AS_IT_IS, COMPRESSED, CALL_CONTAINER, KERNEL_CONTAINER, MATMUL, FORMS };

static bool check_kernel(input file) {
  tritune_kernel *kernel;
  void *saved;
  size_t size;
  if (!succeeded(tritune_kernel_load(file.data, file.size, &kernel, &failure))) return false;
  OK(tritune_kernel_save(kernel, &saved, &size, &failure));
  tritune_kernel_free(kernel);
  OK(tritune_kernel_load(saved, size, &kernel, &failure));
  tritune_kernel_free(kernel);
  free(saved);
  return true;
}

static bool check_formula(input in) {
  tt_formula formula;
  char *text = string_of(in);
  bool accepted = succeeded(tt_formula_read(text, &formula, &failure));
  free(text);
  if (!accepted) return false;
  tt_formula_text written = tt_formula_write(&formula);
  OK(tt_formula_read(written.text, &formula, &failure));
  CHECK(!strcmp(written.text, tt_formula_write(&formula).text));
  return true;
}

bool fuzz_one(input in) {
  uint64_t form = take_number(&in, 1) % FORMS;
  if (form == AS_IT_IS) return check_call(in);
  if (form == MATMUL) return check_formula(in);
  tt_bytes file = wrap(in, form != COMPRESSED);
  bool accepted =
      (form == KERNEL_CONTAINER ? check_kernel : check_call)((input){file.data, file.size});
  free(file.data);
  return accepted;
}

static void seed_forms(tritune_call *call) {
  void *saved;
  size_t size;
  if (!tritune_call_save(call, TRITUNE_FORMAT_PROTO, &saved, &size, NULL)) {
    SEED(BYTE(COMPRESSED), {saved, size});
    free(saved);
  }
  OK(tritune_call_save(call, TRITUNE_FORMAT_CALL, &saved, &size, &failure));
  SEED(BYTE(AS_IT_IS), {saved, size});
  free(saved);
  OK(tt_call_save_whole(call, &saved, &size, &failure));
  SEED(BYTE(CALL_CONTAINER), unwrap(saved, size));
  free(saved);
  OK(tritune_kernel_save(call->configs[0]->kernel, &saved, &size, &failure));
  SEED(BYTE(KERNEL_CONTAINER), unwrap(saved, size));
  free(saved);
  tritune_call_free(call);
}

static void seed_file(input file) {
  tritune_call *call;
  OK(tritune_call_load(file.data, file.size, &call, &failure));
  seed_forms(call);
}

void fuzz_start(void) {
  seed_forms(sample_call(false));
  seed_forms(dry_call());
  const char *formula = "2 += 0 @ 1.T, tf32, algorithm 1.20";
  tritune_call *matmul = sample_call(false);
  OK(tritune_call_add_matmul(matmul, formula, &failure));
  seed_forms(matmul);
  SEED(BYTE(MATMUL), STRING(formula));
  /* jaxlib's on ROCm: kernel "add" with 4 warps and a path, then three arrays and an i32. */
  SEED(BYTE(COMPRESSED), LITERAL("\n\x1d\n\x0b\n\3add\x10\4\x22\2/f"
                                 "\x2a\2\n\0\x2a\2\n\0\x2a\2\n\0\x2a\2\x18\1"));
  tritune_call *product = sample_call(false);
  OK(tritune_call_add_matmul(product, "2 += 0 @ 1.T, tf32, algorithm 1.2", &failure));
  seed_forms(product);
  each_file("tests/data/calls/[!m]*.call", seed_file); /* the matmuls are large */
}
