/* Builds a kernel's candidate set in code, tunes it and launches it, all on the CPU.
 *
 *   cc main.c $(pkg-config --cflags --libs tritune) -o tune_in_c */
#include <stdio.h>
#include <stdlib.h>
#include <tritune/tritune.h>

enum { N = 1 << 16 };

static const char source[] =
    "void axpy(const tritune_program *p, const float *x, float *y, int32_t n, int32_t block) {\n"
    "  int32_t first = p->id[0] * block, end = first + block < n ? first + block : n;\n"
    "  for (int32_t i = first; i < end; i++) y[i] += 2 * x[i];\n"
    "}\n";

static tritune_error error;

static void check(tritune_status status) {
  if (status == TRITUNE_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static tritune_call *make_candidates(void) {
  const tritune_param params[] = {
      {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32}, {TRITUNE_I32}};
  const tritune_kernel_spec kernel_spec = {.size = sizeof kernel_spec,
                                           .driver = "host",
                                           .name = "axpy",
                                           .source = source,
                                           .params = params,
                                           .param_count = 4};
  const tritune_call_spec call_spec = {.size = sizeof call_spec, .driver = "host", .name = "axpy"};
  tritune_kernel *kernel;
  tritune_call *call;
  check(tritune_kernel_create(&kernel_spec, &kernel, &error));
  check(tritune_call_create(&call_spec, &call, &error));

  for (int32_t block = 1; block <= 4096; block *= 16) {
    char description[32];
    snprintf(description, sizeof description, "block=%d", block);
    /* Each pointer takes the next buffer. */
    const tritune_arg args[] = {{TRITUNE_POINTER},
                                {TRITUNE_POINTER},
                                {TRITUNE_I32, {.i32 = N}},
                                {TRITUNE_I32, {.i32 = block}}};
    const tritune_config config = {.size = sizeof config,
                                   .description = description,
                                   .kernel = kernel,
                                   .grid = {(N + block - 1) / block, 1, 1},
                                   .args = args,
                                   .arg_count = 4};
    check(tritune_call_add(call, &config, &error));
  }
  tritune_kernel_free(kernel); /* the call keeps it alive */
  return call;
}

int main(void) {
  static float x[N], y[N];
  for (int i = 0; i < N; i++) x[i] = y[i] = (float)i;
  const tritune_buffer buffers[] = {{x, sizeof x, TRITUNE_F32}, {y, sizeof y, TRITUNE_F32}};
  tritune_call *call = make_candidates();

  /* A launch tunes by itself. Tuning first gives the report, and leaves the buffers alone. */
  const tritune_report *report;
  check(tritune_call_tune(call, NULL, buffers, 2, &report, &error));
  for (size_t i = 0; i < report->outcome_count; i++) {
    const tritune_outcome *outcome = report->outcomes[i];
    printf("%-12s %9.2f us  %s\n", outcome->description, outcome->time_us,
           outcome == report->winner ? "winner" : tritune_verdict_name(outcome->verdict));
  }
  tritune_report_free(report);

  check(tritune_call_launch(call, NULL, buffers, 2, &error));
  tritune_call_free(call);
  printf("y[100] = %g\n", y[100]); /* 300: updated once, however often the tuner ran it */
  return 0;
}
