/* The cuBLASLt backend on the stand-ins. tests/gpu/matmul.c checks the products themselves. */
#include <pthread.h>
#include <tritune/xla.h>

#include "fixture.h"
#include "standin_lt.h"
#include "xla/site.h"

enum { N = 8, BYTES = N * N * sizeof(float) };
#define PLAIN "cuBLASLt algo=1"
#define FAST "cuBLASLt algo=2"

static standin_lt_state *lt;
static const int64_t square[] = {N, N};

/* A kernel multiplies its matrices. One with a scalar of 1 has a bug: it skips the last term. */
static void multiply(const standin_launch *l) {
  const float *a = *(float **)l->params[0], *b = *(float **)l->params[1];
  float *c = *(float **)l->params[2];
  for (int i = 0; i < N * N; i++) {
    c[i] = 0;
    for (int k = 0; k < N - *(int32_t *)l->params[3]; k++)
      c[i] += a[i / N * N + k] * b[k * N + i % N];
  }
}

/* Its kernels take 3, 4 and 6 us. `bugs` has a bit for each. */
static tritune_call *kernels(const char *formula, unsigned bugs) {
  tritune_call *call = cuda_call((tritune_call_spec){.name = "product"});
  for (uint32_t i = 0; i < 3; i++) {
    tritune_kernel_spec spec = {
        PARAMS({TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32}),
        .num_warps = 1u << i};
    OK(try_add(call, make_kernel(spec, 0),
               ARGS({TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_POINTER},
                    {TRITUNE_I32, {.i32 = (int32_t)(bugs >> i & 1)}})));
  }
  if (formula) OK(tritune_call_add_matmul(call, formula, &rig.error));
  gpu->on_launch = multiply;
  return call;
}

/* Each has room to be moved by an element. */
static tritune_buffer *operands(void) {
  tritune_buffer *buffers = scrap(4 * sizeof *buffers);
  for (int i = 0; i < 4; i++) {
    buffers[i] = upload_ramp(N * N + 1, 1, i < 2 ? TRITUNE_READ : TRITUNE_WRITE);
    buffers[i].rank = 2;
    buffers[i].shape = square;
  }
  return buffers;
}

static void holds_product(const tritune_buffer *buffers, int n) {
  const float *a = buffers[0].data, *b = buffers[1].data;
  float *c = buffers[2].data;
  for (int i = 0; i < n * n; c[i++] = 0) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[i / n * n + k] * b[k * n + i % n];
    assert_float_equal(c[i], sum, 0);
  }
}

static tritune_status run(tritune_call *call, const tritune_buffer *buffers) {
  return tritune_call_launch(call, rig.stream, buffers, 3, &rig.error);
}

/* The search path starts with copies that cannot be loaded. */
static void a_missing_library_costs_a_warning_until_the_program_loads_one(void **state) {
  tritune_buffer *buffers = operands();
  assert_int_equal(launch(kernels("2 = 0 @ 1", 0), buffers, 3)->outcome_count, 3);
  holds_product(buffers, N);
  SAYS(rig.warnings, "tuning without backend cuBLASLt: none of libcublasLt.so.13, .12 and .11");
  tritune_call *bare = cuda_call((tritune_call_spec){0});
  OK(tritune_call_add_matmul(bare, "2 = 0 @ 1", &rig.error));
  FAILS(run(bare, buffers), TRITUNE_UNAVAILABLE, "no configs when tuning without backend");
  assert_non_null(lt = dlsym(dlopen(STANDIN_LT, RTLD_NOW), "standin_lt"));
  assert_int_equal(launch(kernels("2 = 0 @ 1", 0), buffers, 3)->outcome_count, 5);
}

static void it_races_and_wins_with_its_workspace_as_scratch(void **state) {
  tritune_buffer *buffers = operands();
  const tritune_report *report = launch(kernels("2 = 0 @ 1", 0), buffers, 3);
  WINNER(report, FAST);
  assert_string_equal(report->winner->backend, "cuBLASLt");
  assert_int_equal(report->winner->scratch_bytes, 1024);
  assert_int_equal(gpu->scratch.size, 1024);
  assert_int_equal(report->outcome_count, 5); /* none twice, and none that reduces in f16 */
  for (size_t i = 0; i < 5; i++) assert_true(report->outcomes[i]->samples);
  holds_product(buffers, N);
  assert_int_equal(lt->compute, TT_CUBLAS_COMPUTE_32F);
  launch(kernels("2 = 0 @ 1, tf32", 0), buffers, 3);
  assert_int_equal(lt->compute, TT_CUBLAS_COMPUTE_32F_FAST_TF32);
  assert_string_equal(rig.warnings, "");
}

static void a_kernel_wins_if_it_is_faster_or_the_library_is_only_the_reference(void **state) {
  tritune_buffer *buffers = operands();
  lt->microseconds = 50;
  WINNER(launch(kernels("2 = 0 @ 1", 1), buffers, 3), "config 1");
  lt->microseconds = 1;
  set("reference_only", "on");
  WINNER(launch(kernels("2 = 0 @ 1", 3), buffers, 3), "config 2");
  holds_product(buffers, N);
}

static void a_bug_that_would_win_the_vote_loses_to_the_reference(void **state) {
  tritune_buffer *buffers = operands();
  WINNER(launch(kernels(NULL, 7), buffers, 3), "config 0");
  set("cache", "on");
  for (int stored = 0; stored < 2; stored++) {
    const tritune_report *report = launch(kernels("2 = 0 @ 1", 7), buffers, 3);
    assert_int_equal(report->winner->stored, stored);
    for (int i = 0; i < 3; i++) VERDICT(report, format("config %d", i), WRONG_RESULT, PLAIN);
    assert_int_equal(report->note_count, 1);
    SAYS(report->notes[0], "no config agrees with backend cuBLASLt");
    holds_product(buffers, N);
  }
}

static void the_store_tells_formulas_and_library_versions_apart(void **state) {
  set("cache", "on");
  tritune_buffer *buffers = operands();
  VERDICT(launch(kernels("2 = 0 @ 1.T", 0), buffers, 3), "config 0", WRONG_RESULT, "");
  VERDICT(launch(kernels("2 = 0 @ 1", 0), buffers, 3), "config 0", PASSED, "");
  const tritune_report *report = launch(kernels("2=0@1", 0), buffers, 3);
  assert_string_equal(report->choice, "stored");
  WINNER(report, FAST);
  holds_product(buffers, N);
  lt->version++;
  report = launch(kernels("2 = 0 @ 1", 0), buffers, 3);
  assert_string_equal(report->choice, "tuned");
  assert_false(outcome_of(report, FAST)->stored);
}

static void a_winner_is_planned_again_for_other_addresses_and_shapes(void **state) {
  tritune_buffer *buffers = operands();
  tritune_call *call = kernels("2 = 0 @ 1", 0);
  WINNER(launch(call, buffers, 3), FAST);
  size_t searches = lt->searches;
  OK(tritune_call_launch(call, rig.stream,
                         BUFFERS({buffers[0].data}, {buffers[1].data}, {buffers[2].data}),
                         &rig.error));
  holds_product(buffers, N);
  assert_int_equal(lt->searches, searches);
  FAILS(tritune_call_launch(call, rig.stream,
                            BUFFERS(buffers[0], buffers[1], {buffers[2].data, BYTES - 4}),
                            &rig.error),
        TRITUNE_INVALID, "buffer 2: it has 252 bytes, and the shape that was tuned needs 256");
  FAILS(tritune_call_launch(call, rig.stream, buffers, 2, &rig.error), TRITUNE_INVALID,
        "names buffer 2, and there are 2");
  for (int i = 0; i < 3 * 40; i++) { /* more than the plans that are kept */
    int64_t shape[] = {1 + i % N, 1 + i % N};
    tritune_buffer other[3];
    for (int j = 0; j < 3; j++) other[j] = buffers[j], other[j].shape = shape;
    if (i % 5) other[i % 3].data = (float *)other[i % 3].data + 1;
    OK(run(call, other));
    holds_product(other, (int)shape[0]);
    if (i % 5 || shape[0] == N) assert_int_equal(lt->algorithm, i % 5 ? 1 : 2);
  }
}

static void a_saved_call_keeps_its_matmul_and_a_saved_winner_its_algorithm(void **state) {
  tritune_buffer *buffers = operands();
  tritune_call *call = load_call(save_call(kernels("2=0@1,tf32", 0), TRITUNE_FORMAT_CALL));
  assert_string_equal(tritune_call_matmul(call), "2 = 0 @ 1, tf32");
  FAILS(tritune_call_save(call, TRITUNE_FORMAT_PROTO, &(void *){0}, &(size_t){0}, &rig.error),
        TRITUNE_INVALID, "cannot hold a matmul");
  WINNER(launch(call, buffers, 3), FAST);
  tritune_call *winner = NULL;
  OK(tritune_call_winner(call, rig.stream, &winner, &rig.error));
  winner = load_call(save_call(keep_call(winner), TRITUNE_FORMAT_CALL));
  assert_string_equal(tritune_call_matmul(winner), "2 = 0 @ 1, tf32, algorithm 2.0.0.0.0.1.0.0.0");
  lt->launches = 0;
  WINNER(launch(winner, buffers, 3), FAST);
  assert_int_equal(lt->launches, 1);
  holds_product(buffers, N);
  tritune_call *foreign = cuda_call((tritune_call_spec){0});
  OK(tritune_call_add_matmul(foreign, "2 = 0 @ 1, algorithm 99", &rig.error));
  WINNER(launch(foreign, buffers, 3), PLAIN);
}

static void a_captured_problem_is_tuned_with_the_library_elsewhere(void **state) {
  tritune_buffer *buffers = operands();
  const char *directory = format("%s/captures", rig.directory);
  set("cache", "on");
  set("capture", directory);
  set("first_config", "on");
  launch(kernels("2 = 0 @ 1", 1), buffers, 3);
  set("capture", "");
  set("first_config", "off");
  tritune_batch *batch = NULL;
  OK(tritune_batch_create(rig.settings, &batch, &rig.error));
  OK(tritune_batch_add_captures(batch, directory, 0, &rig.error));
  OK(tritune_batch_tune(batch, NULL, NULL, NULL, &rig.error));
  tritune_batch_free(batch);
  set("require_stored", "on");
  const tritune_report *report = launch(kernels("2 = 0 @ 1", 1), buffers, 3);
  WINNER(report, FAST);
  VERDICT(report, "config 0", WRONG_RESULT, "");
  assert_string_equal(rig.warnings, "");
}

static void a_stored_winner_is_launched_under_graph_capture(void **state) {
  set("cache", "on");
  tritune_buffer *buffers = operands();
  standin_stream capturing = {0, true};
  launch(kernels("2 = 0 @ 1", 0), buffers, 3);
  push_context(0);
  gpu->captures = 1;
  lt->launches = 0;
  OK(tritune_call_launch(kernels("2 = 0 @ 1", 0), &capturing, buffers, 3, &rig.error));
  gpu->captures = 0;
  pop_context();
  assert_int_equal(lt->launches, 1);
  assert_ptr_equal(gpu->user_object.graph, &capturing);
}

/* XLA's graphs may not allocate. */
static void an_xla_site_keeps_the_workspace_of_its_captured_launches(void **state) {
  tritune_buffer *buffers = operands();
  bytes opaque = save_call(kernels(NULL, 0), TRITUNE_FORMAT_CALL);
  tt_shared_call *shared = NULL, *plain = NULL;
  tt_attachments scratches = NULL;
  standin_stream capturing = {0, true};
  OK(tritune_xla_configure(rig.settings, &rig.error));
  OK(tt_shared_acquire(&(tt_site_spec){opaque.data, opaque.size}, &plain, &rig.error));
  OK(tt_shared_acquire(&(tt_site_spec){opaque.data, opaque.size, "2 = 0 @ 1"}, &shared,
                       &rig.error));
  push_context(0);
  for (int i = 0; i < 2; i++) { /* the first is chosen on made-up data */
    gpu->scratch.size = 0;
    lt->algorithm = 0;
    gpu->captures = 1;
    OK(tt_site_launch(shared, &scratches, &capturing, buffers, 3, &rig.error));
    gpu->captures = 0;
    assert_int_equal(lt->algorithm, 2);
    assert_int_equal(gpu->scratch.size, 0);
    OK(tt_site_launch(shared, &scratches, rig.stream, buffers, 3, &rig.error));
    holds_product(buffers, N);
  }
  pop_context();
  tt_attachments_destroy(&scratches);
  tt_shared_release(shared);
  tt_shared_release(plain);
}

typedef struct task {
  tritune_call *call;
  tritune_buffer *buffers;
  standin_stream stream;
  tritune_error error;
} task;

static void *launch_often(void *argument) {
  task *t = argument;
  for (int i = 0; i < 200; i++)
    if (tritune_call_launch(t->call, &t->stream, t->buffers, 3, &t->error)) return t;
  return NULL;
}

static void threads_share_a_call_and_each_context_has_one_handle(void **state) {
  tritune_call *call = cuda_call((tritune_call_spec){0});
  OK(tritune_call_add_matmul(call, "2 = 0 @ 1, algorithm 1", &rig.error));
  task *tasks = scrap(4 * sizeof *tasks);
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) tasks[i] = (task){call, operands(), {i % 2}};
  gpu->generation++;
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, launch_often, &tasks[i]);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < 4; i++) {
    assert_string_equal(tasks[i].error.message, "");
    holds_product(tasks[i].buffers, N);
  }
  assert_int_equal(lt->handles, 2);
}

static void bad_formulas_are_refused(void **state) {
  const char *bad[] = {"",
                       "c = a @ b",
                       "2 = 0",
                       "2 = 0 @ 1 @ 3",
                       "2 -= 0 @ 1",
                       "2 = 0 @ 1, fast",
                       "2 = 0 @ 1,",
                       "9999999999 = 0 @ 1",
                       "2 = 0 @ 1, algorithm x"};
  tritune_call *call = kernels(NULL, 0);
  for (size_t i = 0; i < COUNT(bad); i++)
    FAILS(tritune_call_add_matmul(call, bad[i], &rig.error), TRITUNE_INVALID, "cannot be read");
  FAILS(tritune_call_add_matmul(call, "1 = 0 @ 1", &rig.error), TRITUNE_INVALID, "its factors");
  assert_null(tritune_call_matmul(call));
  OK(tritune_call_add_matmul(call, " 2.T+= 0.T @0 ", &rig.error));
  FAILS(tritune_call_add_matmul(call, "2 = 0 @ 1", &rig.error), TRITUNE_INVALID,
        "is a matmul already: \"2.T += 0.T @ 0\"");
}

static void buffers_that_contradict_the_formula_are_an_error(void **state) {
  tritune_buffer *buffers = operands();
  FAILS(run(kernels("3 = 0 @ 1", 0), buffers), TRITUNE_INVALID, "names buffer 3");
  FAILS(run(kernels("0 = 1 @ 1", 0), buffers), TRITUNE_INVALID, "buffer 2 is an output");
  FAILS(run(kernels("2 += 0 @ 1", 0), buffers), TRITUNE_INVALID, "contents are not kept");
  buffers[2].access = TRITUNE_READ;
  FAILS(run(kernels("2 = 0 @ 1", 0), buffers), TRITUNE_INVALID, "which is an input");
  buffers[1].shape = (int64_t[]){N / 2, N};
  FAILS(run(kernels("2 = 0 @ 1", 0), buffers), TRITUNE_INVALID,
        "a 8x8 matrix is not the product of a 8x8 and a 4x8 one");
}

static void buffers_beyond_the_library_cost_a_warning(void **state) {
  tritune_buffer *usual = operands();
  void *data = usual[0].data;
  const struct {
    tritune_buffer a;
    const char *reason;
  } cases[] = {
      {{data, BYTES, TRITUNE_F32}, "buffer 0: it needs a shape"},
      {{data, 0, TRITUNE_I32, 0, 2, square}, "they are i32 and f32, and it is f32"},
      {{data, 0, TRITUNE_F32, 0, 2, square, (int64_t[]){0, 1}}, "neither dense rows nor"},
      {{data, 0, TRITUNE_F32, 0, 2, (int64_t[]){0, N}}, "it is empty"},
      {{(float *)data + N, 0, TRITUNE_F32, 0, 2, square, (int64_t[]){N, -1}}, "negative stride"},
      {{data, 0, TRITUNE_F32, 0, 3, (int64_t[]){2, N, N}}, "batches of 2 and 1 matrices"},
      {{data, 0, TRITUNE_F32, 0, 4, (int64_t[]){2, 2, N, N}, (int64_t[]){0, 1, N, 1}}, "evenly"},
      {{usual[2].data, 0, TRITUNE_F32, 0, 2, square}, "the result overlaps buffer 0"}};
  set("first_config", "on");
  for (size_t i = 0; i < COUNT(cases); i++) {
    const tritune_report *report = NULL;
    OK(try_tune(kernels("2 = 0 @ 1", 0), BUFFERS(cases[i].a, usual[1], usual[2]), &report));
    assert_int_equal(report->outcome_count, 3);
    SAYS(report->notes[0], cases[i].reason);
  }
}

static void any_call_of_the_library_may_fail(void **state) {
  tritune_buffer *buffers = operands();
  for (size_t number = 1; number < 80; number++) {
    gpu->generation++;
    lt->calls = 0;
    lt->failing_call = number;
    OK(run(kernels("2 = 0 @ 1", 1), buffers));
    assert_true(lt->calls >= number);
    holds_product(buffers, N);
  }
  SAYS(rig.warnings, "cublasLtCreate failed: STANDIN_STATUS (14)");
}

static int setup(void **state) {
  if (lt) *lt = (standin_lt_state){.version = 130000, .microseconds = 1};
  return fixture_setup(state);
}

static int teardown(void **state) {
  int failed = fixture_teardown(state);
  if (!lt || (!lt->misuse && !lt->descriptors)) return failed;
  print_error("misuse: %s; %d live descriptors\n", lt->misuse ? lt->misuse : "none",
              (int)lt->descriptors);
  return 1;
}

int main(int argc, char **argv) {
#define CASE(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
  fixture_start(argc, argv);
  const struct CMUnitTest tests[] = {
      CASE(a_missing_library_costs_a_warning_until_the_program_loads_one),
      CASE(it_races_and_wins_with_its_workspace_as_scratch),
      CASE(a_kernel_wins_if_it_is_faster_or_the_library_is_only_the_reference),
      CASE(a_bug_that_would_win_the_vote_loses_to_the_reference),
      CASE(the_store_tells_formulas_and_library_versions_apart),
      CASE(a_winner_is_planned_again_for_other_addresses_and_shapes),
      CASE(a_saved_call_keeps_its_matmul_and_a_saved_winner_its_algorithm),
      CASE(a_captured_problem_is_tuned_with_the_library_elsewhere),
      CASE(a_stored_winner_is_launched_under_graph_capture),
      CASE(an_xla_site_keeps_the_workspace_of_its_captured_launches),
      CASE(threads_share_a_call_and_each_context_has_one_handle),
      CASE(bad_formulas_are_refused),
      CASE(buffers_that_contradict_the_formula_are_an_error),
      CASE(buffers_beyond_the_library_cost_a_warning),
      CASE(any_call_of_the_library_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
