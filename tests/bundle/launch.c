/* Bundles whose kernels really run, on any driver. */
#include <pthread.h>

#include "cuda.h"
#include "support.h"

enum { N = 1000, THREADS = 4 };

static int teardown(void **state) {
  free_bundles();
  return rig_teardown(state);
}

static int setup(void **state) {
  rig_setup(state);
  return setenv("TRITUNE_CACHE", "off", 1);
}

/* One of the tiled kernels: its parameters are x, y, n, tile, us and knob. */
static tritune_kernel *image_of(const char *name, uint32_t scratch_bytes) {
  tritune_kernel_spec spec = {.size = sizeof spec,
                              .name = name,
                              PARAMS({TRITUNE_POINTER}, {TRITUNE_POINTER}, {TRITUNE_I32},
                                     {TRITUNE_I32}, {TRITUNE_I32}, {TRITUNE_I32}),
                              .num_warps = 1,
                              .scratch_bytes = scratch_bytes};
  tritune_kernel *kernel = NULL;
  give_code(&spec, kernel_source());
  OK(tritune_kernel_create(&spec, &kernel, &rig.error));
  return keep_kernel(kernel);
}

static tritune_bundle *saved_and_bound(const tritune_bundle *made) {
  tritune_bundle *bundle = load_bundle(save_bundle(made));
  OK(tritune_bundle_bind(bundle, rig.stream, &rig.error));
  return bundle;
}

static void each_size_takes_its_first_row_and_zeroes_what_that_says(void **state) {
  tritune_bundle *bundle = new_bundle();
  tritune_kernel *image = image_of("program_number", 0);
  OK(try_row(bundle, ROW(.guards = "n % 16 == 0, 16 <= n <= 64", .grid = "n // 16", .kernel = image,
                         .args = "x, y, n, 16, 0, 0")));
  OK(try_row(bundle, ROW(.guards = "1 <= n <= 100", .grid = "cdiv(n, 7)", .kernel = image,
                         .args = "x, zeroed(y, 4 * (n + 2)), n, 7, 0, 0")));
  bundle = saved_and_bound(bundle);
  const float *before = ramp(110, 1);
  for (int32_t n = 1; n <= 100; n++) {
    tritune_buffer y = upload_ramp(110, 1, TRITUNE_WRITE);
    OK(launch_k(bundle, NULL, y.data, n, NULL));
    const float *after = download(y);
    int32_t tile = n % 16 || n > 64 ? 7 : 16, zeroed = tile == 7 ? n + 2 : 0;
    for (int32_t i = 0; i < 110; i++) {
      int32_t program = i / tile;
      assert_true(after[i] == (i < n ? (float)program : i < zeroed ? 0 : before[i]));
    }
  }
}

typedef struct job {
  const tritune_bundle *bundle;
  pthread_t thread;
  tritune_buffer x, y;
  tritune_workspace workspace;
  int failures;
} job;

static tritune_bundle *bundle_with_scratch(void) {
  tritune_bundle *bundle = new_bundle();
  OK(try_row(bundle, ROW(.guards = "1 <= n <= 1000", .grid = "cdiv(n, 64)", .max_programs = 16,
                         .kernel = image_of("twice_by_scratch", 256),
                         .args = "x, zeroed(y, 4 * n), n, 64, 0, 256")));
  return saved_and_bound(bundle);
}

static job job_of(const tritune_bundle *bundle, float factor) {
  size_t size = tritune_bundle_workspace_bytes(bundle);
  return (job){.bundle = bundle,
               .x = upload_ramp(N, factor, TRITUNE_READ),
               .y = upload_ramp(N, 0, TRITUNE_WRITE),
               .workspace = {upload(scrap(size), size, TRITUNE_BYTES, TRITUNE_WRITE).data, size}};
}

static void *launch_every_size(void *user) {
  job *j = user;
  for (int32_t n = 1; n <= N; n++) {
    tritune_arg args[] = {{TRITUNE_POINTER, {.pointer = j->x.data}},
                          {TRITUNE_POINTER, {.pointer = j->y.data}},
                          {TRITUNE_I32, {.i32 = n}}};
    const tritune_workspace *workspace = n % 2 ? NULL : &j->workspace;
    j->failures += !!tritune_bundle_launch(j->bundle, "k", rig.stream, workspace, args, 3, NULL);
  }
  return NULL;
}

static void threads_launch_at_once_with_a_workspace_or_without(void **state) {
  const tritune_bundle *bundle = bundle_with_scratch();
  assert_int_equal(tritune_bundle_workspace_bytes(bundle), 16 * 256);
  job jobs[THREADS];
  for (int i = 0; i < THREADS; i++) jobs[i] = job_of(bundle, (float)i + 1);
  for (int i = 0; i < THREADS; i++)
    assert_int_equal(pthread_create(&jobs[i].thread, NULL, launch_every_size, &jobs[i]), 0);
  for (int i = 0; i < THREADS; i++) pthread_join(jobs[i].thread, NULL);
  for (int i = 0; i < THREADS; i++) {
    assert_int_equal(jobs[i].failures, 0);
    HOLDS_RAMP(jobs[i].y, 2 * ((float)i + 1));
    const float *scratch = download((tritune_buffer){jobs[i].workspace.data, 64 * sizeof(float)});
    assert_memory_equal(scratch, ramp(64, (float)i + 1), 64 * sizeof(float));
  }
}

#define CU(...) assert_int_equal(CUDA(__VA_ARGS__), 0)

static void a_graph_with_scratch_can_be_cloned_and_nested(void **state) {
  if (!rig.is_cuda) {
    print_message("skipped: only the cuda driver has graphs\n");
    skip();
  }
  const tritune_bundle *bundle = bundle_with_scratch();
  void *context = NULL;
  CU(cuStreamGetCtx, rig.stream, &context);
  CU(cuCtxPushCurrent_v2, context);
  for (int has_workspace = 0; has_workspace < 2; has_workspace++) {
    job j = job_of(bundle, 1);
    void *graph = NULL, *clone = NULL, *outer = NULL, *node = NULL, *ready = NULL;
    CU(cuStreamBeginCapture_v2, rig.stream, 0);
    OK(launch_k(bundle, j.x.data, j.y.data, N, has_workspace ? &j.workspace : NULL));
    CU(cuStreamEndCapture, rig.stream, &graph);
    CU(cuGraphClone, &clone, graph);
    CU(cuGraphCreate, &outer, 0);
    CU(cuGraphAddChildGraphNode, &node, outer, NULL, (size_t)0, clone);
    CU(cuGraphInstantiateWithFlags, &ready, outer, 0ull);
    HOLDS_RAMP(j.y, 0);
    CU(cuGraphLaunch, ready, rig.stream);
    HOLDS_RAMP(j.y, 2);
    CU(cuGraphExecDestroy, ready);
    CU(cuGraphDestroy, outer);
    CU(cuGraphDestroy, clone);
    CU(cuGraphDestroy, graph);
  }
  CU(cuCtxPopCurrent_v2, &context);
}

#define OF_BUNDLES(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      OF_BUNDLES(each_size_takes_its_first_row_and_zeroes_what_that_says),
      OF_BUNDLES(threads_launch_at_once_with_a_workspace_or_without),
      OF_BUNDLES(a_graph_with_scratch_can_be_cloned_and_nested)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
