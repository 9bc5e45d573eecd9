/* Kernels and calls, built in code and launched. */
#include <pthread.h>

#include "rig.h"

enum { N = 4000 };

static tritune_kernel *kernel_of(const char *name, const tritune_param *params, size_t count,
                                 tritune_kernel_spec more) {
  tritune_kernel *kernel = NULL;
  more.size = sizeof more;
  more.name = name;
  give_code(&more, kernel_source());
  more.params = params;
  more.param_count = count;
  more.num_warps = more.num_warps ? more.num_warps : 1;
  OK(tritune_kernel_create(&more, &kernel, &rig.error));
  return keep_kernel(kernel);
}

static const tritune_launcher *bound(tritune_kernel *kernel) {
  const tritune_launcher *launcher = NULL;
  OK(tritune_kernel_bind(kernel, rig.settings, rig.stream, &launcher, &rig.error));
  return launcher;
}

#define GRID(...)                                                                                  \
  (uint32_t[3]) {                                                                                  \
    __VA_ARGS__                                                                                    \
  }
static const tritune_param one_pointer = {TRITUNE_POINTER};

static void every_scalar_type_arrives_at_both_levels(void **state) {
  const int64_t wanted[] = {1,  -8,       200,          -1600,     60000, 0x3c00, 0x3f80,
                            -5, 1u << 31, -(1ll << 40), INT64_MIN, 2,     -9};
  tritune_buffer out = upload(scrap(sizeof wanted), sizeof wanted, TRITUNE_I64, TRITUNE_WRITE);
  tritune_arg args[] = {{TRITUNE_POINTER, {.pointer = out.data}},
                        {TRITUNE_BOOL, {.boolean = true}},
                        {TRITUNE_I8, {.i8 = -8}},
                        {TRITUNE_U8, {.u8 = 200}},
                        {TRITUNE_I16, {.i16 = -1600}},
                        {TRITUNE_U16, {.u16 = 60000}},
                        {TRITUNE_F16, {.u16 = 0x3c00}},
                        {TRITUNE_BF16, {.u16 = 0x3f80}},
                        {TRITUNE_I32, {.i32 = -5}},
                        {TRITUNE_U32, {.u32 = 1u << 31}},
                        {TRITUNE_I64, {.i64 = -(1ll << 40)}},
                        {TRITUNE_U64, {.u64 = 1ull << 63}},
                        {TRITUNE_F32, {.f32 = 0.5f}},
                        {TRITUNE_F64, {.f64 = -2.25}}};
  tritune_param params[COUNT(args)] = {0};
  for (size_t i = 0; i < COUNT(args); i++) params[i].type = args[i].type;
  tritune_kernel *kernel = kernel_of("scalars", params, COUNT(params), (tritune_kernel_spec){0});
  OK(tritune_launcher_launch(bound(kernel), rig.stream, GRID(1, 1, 1), args, COUNT(args),
                             &rig.error));
  assert_memory_equal(download(out), wanted, sizeof wanted);

  tritune_call *call = new_call("scalars"), *loaded = NULL;
  void *bytes = NULL;
  size_t size = 0;
  args[0].value.bytes_to_zero = 0;
  OK(tritune_call_add(
      call,
      &(tritune_config){sizeof(tritune_config), "", kernel, {1, 1, 1}, false, args, COUNT(args)},
      &rig.error));
  OK(tritune_call_save(call, TRITUNE_FORMAT_CALL, &bytes, &size, &rig.error));
  OK(tritune_call_load(bytes, size, &loaded, &rig.error));
  free(bytes);
  OK(tritune_call_configure(keep_call(loaded), rig.settings, &rig.error));
  out = upload(scrap(sizeof wanted), sizeof wanted, TRITUNE_I64, TRITUNE_WRITE);
  launch(loaded, BUFFERS(out));
  assert_memory_equal(download(out), wanted, sizeof wanted);
}

static void each_program_of_the_grid_runs_once_and_an_empty_grid_succeeds(void **state) {
  uint32_t visits[25] = {0};
  tritune_buffer out = upload(visits, sizeof visits, TRITUNE_U32, 0);
  tritune_kernel *kernel = kernel_of("visit_grid", &one_pointer, 1, (tritune_kernel_spec){0});
  tritune_arg arg = {TRITUNE_POINTER, {.pointer = out.data}};
  assert_ptr_equal(bound(kernel), bound(kernel));
  OK(tritune_launcher_launch(bound(kernel), rig.stream, GRID(2, 3, 4), &arg, 1, &rig.error));
  OK(tritune_launcher_launch(bound(kernel), rig.stream, GRID(2, 0, 1 << 20), &arg, 1, &rig.error));
  for (size_t i = 0; i < 24; i++) visits[i] = 1;
  assert_memory_equal(download(out), visits, sizeof visits);
  FAILS(tritune_launcher_launch(bound(kernel), rig.stream, GRID(1, 65536, 1), &arg, 1, &rig.error),
        TRITUNE_DOES_NOT_FIT,
        "kernel visit_grid needs 65536 blocks on grid axis 1; the limit is 65535");
}

static void arguments_must_be_what_the_kernel_declares(void **state) {
  const tritune_param params[] = {{TRITUNE_POINTER, .divisibility = 16, .name = "x"},
                                  {TRITUNE_I32, .divisibility = 16, .name = "n"},
                                  {TRITUNE_I32},
                                  {TRITUNE_I32},
                                  {TRITUNE_I32}};
  const tritune_launcher *launcher =
      bound(kernel_of("increment", params, 5, (tritune_kernel_spec){0}));
  tritune_buffer x = upload_ramp(N, 1, 0);
  tritune_arg args[] = {{TRITUNE_POINTER, {.pointer = x.data}},
                        {TRITUNE_I32, {.i32 = N}},
                        {TRITUNE_I32, {.i32 = N}},
                        {TRITUNE_I32},
                        {TRITUNE_I32}};
#define TRY(count)                                                                                 \
  tritune_launcher_launch(launcher, rig.stream, GRID(1, 1, 1), args, count, &rig.error)
  OK(TRY(5));
  FAILS(TRY(4), TRITUNE_INVALID, "kernel increment takes 5 arguments, but 4 are given");
  args[2].type = TRITUNE_F32;
  FAILS(TRY(5), TRITUNE_INVALID, "argument 2: it is f32, but the kernel takes i32");
  args[1].value.i32 = 1000;
  FAILS(TRY(5), TRITUNE_INVALID,
        "argument 1 (n): the kernel was compiled for a multiple of 16, not for 1000");
  args[0].value.pointer = (char *)x.data + 4;
  FAILS(TRY(5), TRITUNE_INVALID, "is not aligned to 16 bytes");
  HOLDS_RAMP_PLUS(x, 1, 1);
}

static void a_call_needs_its_buffers_and_ignores_a_surplus(void **state) {
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 0, 0);
  tritune_call *call = CALL(N, {"a", "twice"}, {"b", "twice", 50});
  for (int warm = 0; warm < 2; warm++) {
    FAILS(tritune_call_launch(call, rig.stream, BUFFERS(x), &rig.error), TRITUNE_INVALID,
          "takes 2 buffers, but only 1 are given");
    launch(call, BUFFERS(x, y, {NULL}));
  }
  HOLDS_RAMP(y, 2);
}

static void zeroing_comes_before_every_launch(void **state) {
  tritune_buffer x = upload_ramp(502, 1, 0), y = upload_ramp(502, 9, 0), head = y, tail = y;
  head.bytes = tail.bytes = 251 * sizeof(float);
  tail.data = (char *)y.data + head.bytes;
  tritune_call *call = CALL(502, {"", "add_into", .bytes_to_zero = head.bytes});
  for (int i = 0; i < 3; i++) launch(call, BUFFERS(x, y));
  HOLDS_RAMP(head, 1);
  HOLDS_RAMP(tail, 12);
  launch(CALL(0, {"", "add_into", .bytes_to_zero = y.bytes}), BUFFERS(x, y));
  HOLDS_RAMP(y, 0);
  FAILS(tritune_call_launch(CALL(502, {"", "add_into", .bytes_to_zero = 4000}), rig.stream,
                            BUFFERS(x, y), &rig.error),
        TRITUNE_INVALID, "buffer 1: it has 2008 bytes, but the call clears 4000");
}

static void scratch_is_sized_aligned_and_checked_for_overflow(void **state) {
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 0, 0);
  launch(CALL(N, {"", "twice_by_scratch", .knob = 1024, .scratch_bytes = 1024}), BUFFERS(x, y));
  HOLDS_RAMP(y, 2);
  const tritune_launcher *launcher =
      bound(kernel_of("scratch_address", &one_pointer, 1,
                      (tritune_kernel_spec){.scratch_bytes = 1 << 20, .scratch_align = 1 << 16}));
  tritune_arg arg = {TRITUNE_POINTER, {.pointer = y.data}};
  OK(tritune_launcher_launch(launcher, rig.stream, GRID(1, 1, 1), &arg, 1, &rig.error));
  uint64_t address = *(uint64_t *)download(y);
  assert_true(address && address % (1 << 16) == 0);
  FAILS(tritune_launcher_launch(launcher, rig.stream, GRID(1 << 25, 65535, 65535), &arg, 1,
                                &rig.error),
        TRITUNE_DOES_NOT_FIT, "overflows");
}

static void the_winner_is_a_call_that_needs_no_compiler(void **state) {
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 0, 0);
  tritune_call *call = CALL(N, {"slow", "twice", 200}, {"fast", "twice", .tile = 512}),
               *winner = NULL, *loaded = NULL;
  FAILS(tritune_call_winner(call, rig.stream, &winner, &rig.error), TRITUNE_NOT_TUNED,
        "has not been tuned");
  OK(try_tune(call, BUFFERS(x, y), NULL));
  OK(tritune_call_winner(call, rig.stream, &winner, &rig.error));
  void *bytes = NULL;
  size_t size = 0;
  OK(tritune_call_save(keep_call(winner), TRITUNE_FORMAT_CALL, &bytes, &size, &rig.error));
  OK(tritune_call_load(bytes, size, &loaded, &rig.error));
  free(bytes);
  set("cc", "/no/compiler");
  set("ptxas", "none");
  OK(tritune_call_configure(keep_call(loaded), rig.settings, &rig.error));
  assert_int_equal(launch(loaded, BUFFERS(x, y))->compiled, 0);
  assert_int_equal(tritune_call_config(loaded, 0)->grid[0], 8);
  HOLDS_RAMP(y, 2);
}

static void equal_sources_compile_once(void **state) {
  set("cache", "off");
  if (rig.is_gpu && !rig.is_cuda) print_message("hip compiles nothing\n"), skip();
  if (rig.is_gpu && system("command -v ptxas >/dev/null"))
    print_message("there is no ptxas\n"), skip();
  const char *other = format("%s\n", kernel_source());
  const tritune_report *report =
      launch(CALL(N, {"a", "twice"}, {"b", "twice", 1}, {"c", "twice", 2, .source = other},
                  {"d", "twice", .tile = 64}),
             BUFFERS(upload_ramp(N, 1, 0), upload_ramp(N, 0, 0)));
  assert_int_equal(report->compiled, 2);
}

typedef struct racer {
  tritune_call *call;
  pthread_barrier_t *start;
  tritune_device *device;
  tritune_buffer x;
  tritune_status status;
  tritune_error error;
} racer;

static void *race(void *argument) {
  racer *r = argument;
  pthread_barrier_wait(r->start);
  r->status = tritune_call_launch(r->call, tritune_device_stream(r->device), &r->x, 1, &r->error);
  if (!r->status) r->status = tritune_device_wait(r->device, &r->error);
  return NULL;
}

static size_t occurrences(const char *text, const char *part) {
  size_t count = 0;
  for (; (text = strstr(text, part)); text++) count++;
  return count;
}

static void eight_threads_on_a_cold_problem_cause_one_tuning(void **state) {
  for (int one_call = 0; one_call < 2; one_call++) {
    const char *log = format("%s/log%d", rig.directory, one_call);
    set("log_file", log);
    set("cache", one_call ? "off" : "on");
    racer *racers = scrap(8 * sizeof *racers);
    pthread_t threads[8];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, 8);
    for (size_t i = 0; i < 8; i++) {
      racers[i].call = i && one_call ? racers[0].call
                                     : CALL(N, {"slow", "increment", 100, .buffers = 1},
                                            {"fast", "increment", .buffers = 1});
      racers[i].start = &start;
      racers[i].x = upload_ramp(N, (float)i + 1, 0); /* a result from zeros would be tuned again */
      OK(tritune_device_open(rig.driver, 0, &racers[i].device, &rig.error));
    }
    for (size_t i = 0; i < 8; i++) pthread_create(&threads[i], NULL, race, &racers[i]);
    for (size_t i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < 8; i++) {
      tritune_device_free(racers[i].device);
      rig.error = racers[i].error;
      OK(racers[i].status);
      HOLDS_RAMP_PLUS(racers[i].x, (float)i + 1, 1);
    }
    assert_int_equal(occurrences(read_file(log, NULL), "\"choice\":\"tuned\""), 1);
    assert_int_equal(occurrences(read_file(log, NULL), "\n"), one_call ? 1 : 8);
  }
}

/* Holds a tuning still while another thread loads and launches another call. */
static bool launch_meanwhile(void *user, const tritune_progress *progress) {
  racer *r = user;
  pthread_t thread;
  if (strcmp(progress->phase, "timing") != 0 || r->status != TRITUNE_NOT_FOUND) return true;
  return !pthread_create(&thread, NULL, race, r) && !pthread_join(thread, NULL);
}

static void other_kernels_launch_while_one_is_tuned(void **state) {
  pthread_barrier_t start;
  pthread_barrier_init(&start, NULL, 1);
  racer *r = scrap(sizeof *r);
  *r = (racer){CALL(N, {"", "increment", .buffers = 1}), &start, NULL, upload_ramp(N, 1, 0),
               TRITUNE_NOT_FOUND};
  OK(tritune_device_open(rig.driver, 0, &r->device, &rig.error));
  tritune_settings_set_progress(rig.settings, launch_meanwhile, r);
  launch(CALL(N, {"a", "twice"}, {"b", "twice", 50}),
         BUFFERS(upload_ramp(N, 1, 0), upload_ramp(N, 0, 0)));
  tritune_device_free(r->device);
  assert_int_equal(r->status, TRITUNE_OK);
  HOLDS_RAMP_PLUS(r->x, 1, 1);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(every_scalar_type_arrives_at_both_levels),
      TEST(each_program_of_the_grid_runs_once_and_an_empty_grid_succeeds),
      TEST(arguments_must_be_what_the_kernel_declares),
      TEST(a_call_needs_its_buffers_and_ignores_a_surplus),
      TEST(zeroing_comes_before_every_launch),
      TEST(scratch_is_sized_aligned_and_checked_for_overflow),
      TEST(the_winner_is_a_call_that_needs_no_compiler),
      TEST(equal_sources_compile_once),
      TEST(eight_threads_on_a_cold_problem_cause_one_tuning),
      TEST(other_kernels_launch_while_one_is_tuned),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
