/* The real cuBLASLt. The tests named products_* also run on the stand-ins. */
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda.h"
#include "floats.h"
#include "rig.h"

#define CU(...) assert_int_equal(CUDA(__VA_ARGS__), 0)

typedef struct matrix {
  tritune_type type;
  int64_t rows, columns, count;
  bool by_columns;
  int64_t padding, offset;
  /* From `place`. */
  int64_t shape[3], strides[3];
  tritune_buffer whole, view;
  char *start; /* what the whole held */
} matrix;

static uint32_t below(uint32_t bound) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(state >> 33) % bound;
}

/* Filled with -1, 0 and 1, so that every product is exact. */
static void place(matrix *m) {
  int64_t leading = (m->by_columns ? m->rows : m->columns) + m->padding;
  int64_t step = leading * (m->by_columns ? m->columns : m->rows) + m->padding;
  size_t width = tritune_type_size(m->type), total = (size_t)(m->offset + m->count * step);
  m->start = scrap(total * width);
  for (size_t i = 0; i < total; i++)
    float_store(m->type, m->start, (int64_t)i, (float)below(3) - 1);
  memcpy(m->shape, (int64_t[]){m->count, m->rows, m->columns}, sizeof m->shape);
  memcpy(m->strides, (int64_t[]){step, m->by_columns ? 1 : leading, m->by_columns ? leading : 1},
         sizeof m->strides);
  m->whole = upload(m->start, total * width, m->type, 0);
  bool flat = m->count == 1;
  m->view =
      (tritune_buffer){(char *)m->whole.data + (size_t)m->offset * width, .type = m->type,
                       .rank = 3 - flat, .shape = m->shape + flat, .strides = m->strides + flat};
}

static int64_t index_of(const matrix *m, int64_t batch, int64_t row, int64_t column) {
  return m->offset + batch % m->count * m->strides[0] + row * m->strides[1] +
         column * m->strides[2];
}

/* Checks the result and the padding around it, and puts back what they held. */
static void check_and_rewind(const matrix *m, bool adds, const char *what) {
  const matrix *a = m, *b = m + 1, *c = m + 2;
  char *wanted = memcpy(scrap(c->whole.bytes), c->start, c->whole.bytes), *got = download(c->whole);
  for (int64_t i = 0; i < c->count * c->rows * c->columns; i++) {
    int64_t batch = i / c->columns / c->rows, row = i / c->columns % c->rows,
            column = i % c->columns, at = index_of(c, batch, row, column);
    float sum = adds ? float_load(c->type, wanted, at) : 0;
    for (int64_t k = 0; k < a->columns; k++)
      sum += float_load(a->type, a->start, index_of(a, batch, row, k)) *
             float_load(b->type, b->start, index_of(b, batch, k, column));
    float_store(c->type, wanted, at, sum);
  }
  for (int64_t i = 0; i < (int64_t)(c->whole.bytes / tritune_type_size(c->type)); i++)
    if (float_load(c->type, got, i) != float_load(c->type, wanted, i))
      fail_msg("%s: element %d is %g, not %g", what, (int)i, float_load(c->type, got, i),
               float_load(c->type, wanted, i));
  OK(tritune_device_copy(rig.device, c->whole.data, c->start, c->whole.bytes, &rig.error));
}

static const char *describe(const matrix *m) {
  const char *text = "";
  for (const matrix *end = m + 3; m < end; m++)
    text = format("%s %s[%dx%dx%d by %s, padding %d, offset %d]", text, tritune_type_name(m->type),
                  (int)m->count, (int)m->rows, (int)m->columns, m->by_columns ? "columns" : "rows",
                  (int)m->padding, (int)m->offset);
  return text;
}

static tritune_call *library_call(const char *formula) {
  tritune_call *call = new_call("product");
  OK(tritune_call_add_matmul(call, formula, &rig.error));
  return call;
}

static void all_of_the_library_passed(const tritune_report *report, const char *what) {
  size_t count = 0;
  for (size_t i = 0; i < report->outcome_count; i++) {
    const tritune_outcome *one = report->outcomes[i];
    count += !strcmp(one->backend, "cuBLASLt");
    if (!strcmp(one->backend, "cuBLASLt") && one->verdict)
      fail_msg("%s: %s: %s", what, one->description, one->message);
  }
  if (!count) fail_msg("%s: it has no candidates: %s", what, rig.warnings);
}

/* The first case of each kind is aligned throughout, and the later ones are anything. */
static void make_case(matrix *m, uint32_t number) {
  static const tritune_type types[][2] = {{TRITUNE_F16, TRITUNE_F16},
                                          {TRITUNE_BF16, TRITUNE_BF16},
                                          {TRITUNE_F32, TRITUNE_F32},
                                          {TRITUNE_F16, TRITUNE_F32},
                                          {TRITUNE_BF16, TRITUNE_F32}};
  static const int64_t sizes[] = {16, 40, 64, 1, 7, 33};
  bool neat = number < COUNT(types);
  int64_t size[3], count = below(3) ? 1 : 3;
  for (int i = 0; i < 3; i++) size[i] = sizes[below(neat ? 3 : COUNT(sizes))];
  for (int i = 0; i < 3; i++) {
    m[i] = (matrix){types[number % COUNT(types)][i == 2], size[i == 1], size[i ? 2 : 1],
                    i == 2 || below(3) ? count : 1};
    m[i].by_columns = below(2);
    m[i].padding = below(3) ? 0 : neat || below(2) ? 8 : 1;
    m[i].offset = neat || below(4) ? 0 : 1;
    place(&m[i]);
  }
}

/* The library may have nothing for an odd case or two. */
static bool is_declined(tritune_status status, int *declined, const char *what) {
  if (!status) return false;
  print_message("%s: %s\n", what, rig.error.message);
  assert_int_equal(status, TRITUNE_UNAVAILABLE);
  assert_in_range(++*declined, 1, 2);
  return true;
}

static void products_are_right_for_any_type_layout_and_batch(void **state) {
  int declined = 0;
  for (uint32_t number = 0; number < 20; number++) {
    matrix m[3];
    make_case(m, number);
    bool adds = below(3) == 0;
    /* The formula transposes back what is given transposed. */
    tritune_buffer views[3];
    const char *marks[3];
    for (int i = 0; i < 3; i++) {
      int64_t *turned = scrap(6 * sizeof *turned);
      for (int axis = 0; axis < 3; axis++)
        turned[axis] = m[i].shape[(3 - axis) % 3], turned[3 + axis] = m[i].strides[(3 - axis) % 3];
      views[i] = m[i].view;
      marks[i] = below(3) ? "" : ".T";
      if (*marks[i])
        views[i].shape = turned + 3 - views[i].rank, views[i].strides = views[i].shape + 3;
    }
    const char *formula = format("2%s %s 0%s @ 1%s%s", marks[2], adds ? "+=" : "=", marks[0],
                                 marks[1], number % 2 ? "" : ", tf32"),
               *what = format("%s with%s", formula, describe(m));
    tritune_call *call = library_call(formula);
    const tritune_report *report = NULL;
    if (is_declined(try_tune(call, views, 3, &report), &declined, what)) continue;
    all_of_the_library_passed(report, what);
    OK(tritune_call_launch(call, rig.stream, views, 3, &rig.error));
    check_and_rewind(m, adds, what);
  }
}

static void products_stay_right_when_a_winner_meets_other_buffers(void **state) {
  tritune_call *call = library_call("2 = 0 @ 1");
  int declined = 0;
  for (uint32_t number = 0; number < 40; number++) {
    matrix m[3];
    make_case(m, number);
    tritune_status status =
        tritune_call_launch(call, rig.stream, BUFFERS(m[0].view, m[1].view, m[2].view), &rig.error);
    if (!is_declined(status, &declined, describe(m))) check_and_rewind(m, false, describe(m));
  }
}

/* So deep and narrow that it invites splitting K. The halves cancel, and each overflows f16. */
static void place_deep(matrix *m) {
  enum { N = 16, K = 32768 };
  m[0] = (matrix){TRITUNE_F16, N, K, 1};
  m[1] = (matrix){TRITUNE_F16, K, N, 1};
  m[2] = (matrix){TRITUNE_F16, N, N, 1};
  for (int i = 0; i < 3; i++) place(&m[i]);
  for (int64_t i = 0; i < (int64_t)N * K; i++) {
    float_store(TRITUNE_F16, m[0].start, i, 16);
    float_store(TRITUNE_F16, m[1].start, i, i / N == 0 ? 15 : i / N < K / 2 ? 16 : -16);
  }
  for (int i = 0; i < 2; i++)
    OK(tritune_device_copy(rig.device, m[i].whole.data, m[i].start, m[i].whole.bytes, &rig.error));
}

static void print_table(const tritune_report *report) {
  for (size_t i = 0; i < report->outcome_count; i++) {
    const tritune_outcome *one = report->outcomes[i];
    print_message("%c %8.2f us %9zu scratch  %s: %s\n", one == report->winner ? '*' : ' ',
                  one->time_us, (size_t)one->scratch_bytes, one->description,
                  tritune_verdict_name(one->verdict));
  }
}

static void replay(void *graph, const matrix *m) {
  void *executable = NULL;
  CU(cuGraphInstantiateWithFlags, &executable, graph, 0ull);
  assert_memory_equal(download(m[2].whole), m[2].start, m[2].whole.bytes);
  for (int i = 0; i < 2; i++) {
    CU(cuGraphLaunch, executable, rig.stream);
    check_and_rewind(m, false, "the graph");
  }
  CU(cuGraphExecDestroy, executable);
  CU(cuGraphDestroy, graph);
}

static void capture_and_replay(tritune_call *call, const matrix *m) {
  void *graph = NULL;
  CU(cuStreamBeginCapture_v2, rig.stream, 0); /* the strictest mode */
  tritune_status status =
      tritune_call_launch(call, rig.stream, BUFFERS(m[0].view, m[1].view, m[2].view), &rig.error);
  int ended = CUDA(cuStreamEndCapture, rig.stream, &graph);
  OK(status);
  assert_int_equal(ended, 0);
  replay(graph, m);
}

static const char *program;

static void a_split_sum_stays_in_f32_and_is_captured_and_stored(void **state) {
  matrix m[3];
  place_deep(m);
  tritune_call *call = library_call("2 = 0 @ 1");
  const tritune_report *report = launch(call, BUFFERS(m[0].view, m[1].view, m[2].view));
  print_table(report);
  all_of_the_library_passed(report, "the deep product");
  check_and_rewind(m, false, "the deep product");
  capture_and_replay(call, m);

  setenv("MATMUL_STORE", tritune_settings_get(rig.settings, "cache_dir"), 1);
  setenv("MATMUL_WINNER", report->winner->description, 1);
  pid_t child;
  int status = -1;
  assert_int_equal(
      posix_spawn(&child, program, NULL, NULL, (char *[]){(char *)program, "cuda", NULL}, environ),
      0);
  unsetenv("MATMUL_STORE");
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
}

/* The library is loaded, and its handle made, under the capture. */
static void a_new_process_captures_the_stored_winner_at_once(void **state) {
  matrix m[3];
  place_deep(m);
  set("cache_dir", getenv("MATMUL_STORE"));
  set("require_stored", "on");
  tritune_call *call = library_call("2 = 0 @ 1");
  capture_and_replay(call, m);
  WINNER(launch(call, BUFFERS(m[0].view, m[1].view, m[2].view)), getenv("MATMUL_WINNER"));
  check_and_rewind(m, false, "the stored winner");
}

static void f32_factors_keep_their_bits_by_default(void **state) {
  enum { N = 256 };
  const float fine = 1 + 0x1p-14f; /* TF32 has ten bits */
  matrix m[3] = {{TRITUNE_F32, N, N, 1}, {TRITUNE_F32, N, N, 1}, {TRITUNE_F32, N, N, 1}};
  for (int i = 0; i < 3; i++) place(&m[i]);
  for (int i = 0; i < N * N; i++) ((float *)m[0].start)[i] *= fine;
  OK(tritune_device_copy(rig.device, m[0].whole.data, m[0].start, m[0].whole.bytes, &rig.error));
  launch(library_call("2 = 0 @ 1"), BUFFERS(m[0].view, m[1].view, m[2].view));
  check_and_rewind(m, false, "f32");
}

static tritune_call *triton_call(const char *formula) {
  if (strcmp(tritune_device_describe(rig.device)->arch, "sm_90") != 0)
    print_message("the sample call is for sm_90\n"), skip();
  size_t size;
  const char *bytes = read_test_file("data/calls/matmul_autotuned.call", &size);
  tritune_call *call = NULL;
  OK(tritune_call_load(bytes, size, &call, &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  OK(tritune_call_add_matmul(call, formula, &rig.error));
  return call;
}

static void triton_configs_race_the_library_and_are_judged_by_it(void **state) {
  matrix m[3];
  for (int i = 0; i < 3; i++) m[i] = (matrix){TRITUNE_F16, 256, 256, 1}, place(&m[i]);
  const tritune_buffer views[] = {m[0].view, m[1].view, m[2].view};
  const tritune_report *report = launch(triton_call("2 = 0 @ 1"), views, 3);
  print_table(report);
  all_of_the_library_passed(report, "the race");
  for (size_t i = 0; i < 4; i++) assert_true(report->outcomes[i]->samples);
  check_and_rewind(m, false, "the winner");
  assert_string_equal(rig.warnings, "");

  set("reference_only", "on");
  assert_string_equal(launch(triton_call("2 = 0 @ 1"), views, 3)->winner->backend, "call");
  check_and_rewind(m, false, "the best kernel");

  report = launch(triton_call("2 = 0 @ 1.T"), views, 3); /* they all agree on another product */
  for (size_t i = 0; i < 4; i++)
    VERDICT(report, report->outcomes[i]->description, WRONG_RESULT, "cuBLASLt");
  SAYS(rig.warnings, "no config agrees with backend cuBLASLt");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  program = argv[0];
  void *context = NULL;
  if (CUDA(cuDevicePrimaryCtxRetain, &context, 0) || CUDA(cuCtxPushCurrent_v2, context)) return 1;
  const struct CMUnitTest child[] = {TEST(a_new_process_captures_the_stored_winner_at_once)};
  if (getenv("MATMUL_STORE")) return cmocka_run_group_tests(child, NULL, NULL);
  if (!dlopen("libcublasLt.so.13", RTLD_NOW) && !dlopen("libcublasLt.so.12", RTLD_NOW))
    return printf("skipped: %s\n", dlerror()), SKIPPED;
  const struct CMUnitTest tests[] = {
      TEST(products_are_right_for_any_type_layout_and_batch),
      TEST(products_stay_right_when_a_winner_meets_other_buffers),
      TEST(a_split_sum_stays_in_f32_and_is_captured_and_stored),
      TEST(f32_factors_keep_their_bits_by_default),
      TEST(triton_configs_race_the_library_and_are_judged_by_it),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
