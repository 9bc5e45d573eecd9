/* The tuner's control flow: threads, callbacks that launch or fail, and calls that are used again
 * in other ways than they were tuned for. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "rig.h"

enum { N = 4096, SLOW = 200 };
#define PAIR                                                                                       \
  {"slow", "twice", SLOW}, {                                                                       \
    "fast", "twice"                                                                                \
  }

typedef struct job {
  tritune_call *call;
  tritune_buffer buffers[2];
  tritune_status status;
  tritune_error error;
} job;

static job *job_of(tritune_call *call, size_t n) {
  job *j = scrap(sizeof *j);
  j->call = call;
  j->buffers[0] = upload_ramp(n, 1, TRITUNE_READ);
  j->buffers[1] = upload_ramp(n, 0, TRITUNE_WRITE);
  return j;
}

static void *run_job(void *user) {
  job *j = user;
  j->status = tritune_call_launch(j->call, rig.stream, j->buffers, 2, &j->error);
  return NULL;
}

static void expect_done(job *j) {
  if (j->status) fail_msg("%s", j->error.message);
  HOLDS_RAMP(j->buffers[1], 2);
}

static bool wait_for(atomic_int *value, int wanted) {
  for (double end = seconds_now() + 60; *value < wanted && seconds_now() < end;) usleep(1000);
  return *value >= wanted;
}

static struct {
  job *other;
  pthread_t thread;
  atomic_int started, waiting;
} crossing;

static bool note_waiting(void *user, const tritune_progress *progress) {
  if (!strcmp(progress->phase, "waiting")) crossing.waiting++;
  return crossing.waiting < 300; /* a deadlock ends the test as a cancellation */
}

static tritune_status launch_the_other(void *user, void *stream, const tritune_buffer *buffers,
                                       size_t count, tritune_error *error) {
  if (!crossing.started++) pthread_create(&crossing.thread, NULL, run_job, crossing.other);
  wait_for(&crossing.waiting, 1); /* that thread now holds the call's lock, and wants the device */
  return tritune_call_launch(crossing.other->call, stream, buffers, count, error);
}

static void a_reference_launches_a_call_that_another_thread_is_tuning(void **state) {
  tritune_settings_set_progress(rig.settings, note_waiting, NULL);
  crossing.other = job_of(call_of("other", N, (variant[]){PAIR}, 2), N);
  job *own = job_of(CALL(N, PAIR), N);
  tritune_call_set_reference(own->call, launch_the_other, NULL);
  run_job(own);
  pthread_join(crossing.thread, NULL);
  expect_done(own);
  expect_done(crossing.other);
}

/* A backend with one config, which fails from one of its launches on. */
typedef struct failing {
  tritune_call *inner;
  tritune_status status;
  int launches_left;
} failing;

static tritune_status list_one(void *user, void *stream, const tritune_buffer *buffers,
                               size_t count, tritune_call *configs, tritune_error *error) {
  return tritune_call_add(
      configs, &(tritune_config){sizeof(tritune_config), "library", .identity = "library"}, error);
}

static tritune_status launch_or_fail(void *user, const tritune_config *config, void *stream,
                                     const tritune_buffer *buffers, size_t count, void *scratch,
                                     tritune_error *error) {
  failing *f = user;
  if (f->launches_left-- > 0) return tritune_call_launch(f->inner, stream, buffers, count, error);
  snprintf(error->message, sizeof error->message, "no plan");
  return f->status;
}

static bool fail_in_timing(void *user, const tritune_progress *progress) {
  if (!strcmp(progress->phase, "timing")) ((failing *)user)->launches_left = 0;
  return true;
}

static void no_status_of_a_backends_launch_is_taken_for_a_signal(void **state) {
  const tritune_status statuses[] = {TRITUNE_NOT_FOUND, TRITUNE_NOT_TUNED, TRITUNE_TIMED_OUT};
  failing f = {CALL(N, {"", "twice"})};
  tritune_settings_set_progress(rig.settings, fail_in_timing, &f);
  for (size_t i = 0; i < 2 * COUNT(statuses); i++, forget_verdicts()) {
    f.status = statuses[i / 2];
    f.launches_left = i % 2 ? 1000 : 0;
    job *j = job_of(CALL(N, {"own", "twice", SLOW}), N);
    tritune_backend backend = {sizeof backend,          "library", false, &f, list_one,
                               .launch = launch_or_fail};
    OK(tritune_call_add_backend(j->call, &backend, &rig.error));
    const tritune_report *report = launch(j->call, j->buffers, 2);
    VERDICT(report, "library", EXECUTION_FAILED, "no plan");
    assert_string_equal(report->choice, "tuned");
    WINNER(report, "own");
  }
}

static tritune_call *keyed_call(int32_t n, uint32_t programs_of_fast) {
  tritune_call *call = NULL;
  tritune_call_spec spec = {sizeof spec, rig.driver, "keyed", .key = "the key"};
  OK(tritune_call_create(&spec, &call, &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  add_variant(call, n, (variant){"slowest", "twice", 4 * SLOW});
  add_variant(call, n, (variant){"slow", "twice", SLOW});
  add_variant(call, n, (variant){"fast", "twice", .programs = programs_of_fast});
  return call;
}

static void a_stored_winner_that_does_not_fit_gives_way_to_the_next(void **state) {
  skip_under_memcheck("it depends on times");
  const char *winners[] = {"fast", "slow", "fast"};
  for (size_t i = 0; i < COUNT(winners); i++) {
    job *j = job_of(keyed_call(N, i == 1 ? 1u << 31 : 0), N);
    const tritune_report *report = launch(j->call, j->buffers, 2);
    assert_string_equal(report->choice, i ? "stored" : "tuned");
    WINNER(report, winners[i]);
    expect_done(j);
  }
}

static void a_tuned_call_does_not_overrun_smaller_buffers(void **state) {
  for (int keyed = 0; keyed < 2; keyed++) {
    job *j = job_of(keyed ? keyed_call(N, 0) : CALL(N, PAIR), N);
    run_job(j);
    expect_done(j);
    tritune_buffer whole = upload_ramp(N, 5, TRITUNE_WRITE), part = whole;
    part.bytes = 0;
    part.rank = 2;
    part.shape = (int64_t[]){4, N / 16};
    FAILS(tritune_call_launch(j->call, rig.stream, BUFFERS(j->buffers[0], part), &rig.error),
          TRITUNE_NO_CANDIDATE, "past the end");
    HOLDS_RAMP(whole, 5);
    OK(tritune_call_launch(j->call, rig.stream, BUFFERS(j->buffers[0], {whole.data}), &rig.error));
    HOLDS_RAMP(whole, 2);
  }
}

static void smaller_buffers_that_suffice_get_a_row_of_their_own(void **state) {
  tritune_call *call = CALL(N, PAIR);
  const size_t sizes[] = {2 * (size_t)N, N, 3 * (size_t)N, N + 1};
  const tritune_report *reports[COUNT(sizes)];
  for (size_t i = 0; i < COUNT(sizes); i++)
    reports[i] = launch(call, job_of(call, sizes[i])->buffers, 2);
  assert_ptr_not_equal(reports[1], reports[0]);
  assert_ptr_equal(reports[2], reports[0]);
  assert_ptr_equal(reports[3], reports[1]);
}

static void where_they_may_not_be_checked_the_call_runs_with_a_warning(void **state) {
  job *large = job_of(CALL(N, PAIR), 2 * (size_t)N);
  launch(large->call, large->buffers, 2);
  set("require_stored", "on");
  OK(tritune_call_configure(large->call, rig.settings, &rig.error));
  job *small = job_of(large->call, N);
  for (int i = 0; i < 3; i++) run_job(small);
  expect_done(small);
  SAYS(rig.warnings, "on smaller buffers than it was tuned for");
  assert_int_equal(rig.warning_count, 1);
}

static tritune_status write_twice(void *user, void *stream, const tritune_buffer *buffers,
                                  size_t count, tritune_error *error) {
  return tritune_device_copy(rig.device, buffers[1].data, user, N * sizeof(float), error);
}

static void a_reference_that_is_set_after_a_launch_counts(void **state) {
  job *j = job_of(CALL(N, {"off", "twice_and_more", 0, 5}, {"too", "twice_and_more", 1, 5},
                       {"good", "twice", SLOW}),
                  N);
  VERDICT(launch(j->call, j->buffers, 2), "off", PASSED, "");
  tritune_call_set_reference(j->call, write_twice, ramp(N, 2));
  WINNER(launch(j->call, j->buffers, 2), "good");
  expect_done(j);
}

static void null_settings_are_refused(void **state) {
  FAILS(tritune_settings_set_exchange(NULL, NULL, &rig.error), TRITUNE_INVALID, "NULL");
  tritune_settings_set_progress(NULL, note_waiting, NULL);
}

/* The library's own frames must leave a third of the stack to its caller and the driver. */
static void a_tuning_fits_a_stack_of_64_kib(void **state) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  print_message("a sanitizer's frames are larger\n");
  skip();
#endif
  set("log_file", format("%s/log", rig.directory));
  set("dump_dir", rig.directory);
  set("capture", rig.directory);
  set("cache_limit", "100K"); /* so that writing prunes */
  const char *const settings[] = {"first_config", "check", "require_stored"};
  for (size_t i = 0; i < COUNT(settings); i++) {
    pthread_attr_t attributes;
    pthread_t thread;
    set("first_config", "off");
    set(settings[i], "on");
    job *j = job_of(CALL(N, PAIR, {"skipper", "twice_below", .knob = 256}), N + i / 2);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (rig.is_gpu ? 64 : 44) << 10);
    assert_int_equal(pthread_create(&thread, &attributes, run_job, j), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_int_equal(j->status, i < 2 ? TRITUNE_OK : TRITUNE_NOT_TUNED);
  }
}

/* A backend whose compiles last until they are interrupted, the first time. */
static struct {
  tritune_call *configs;
  atomic_int compiling, interrupts;
} slow;

static tritune_status list_pair(void *user, void *stream, const tritune_buffer *buffers,
                                size_t count, tritune_call *configs, tritune_error *error) {
  tritune_status status = TRITUNE_OK;
  for (size_t i = 0; !status && i < 2; i++) {
    const char *name = tritune_call_config(slow.configs, i)->description;
    tritune_config config = {sizeof config, name, .identity = name, .tag = i};
    status = tritune_call_add(configs, &config, error);
  }
  return status;
}

static tritune_status compile_slowly(void *user, const tritune_config *config,
                                     tritune_call *compiled, tritune_error *error) {
  if (slow.interrupts)
    return tritune_call_add(compiled, tritune_call_config(slow.configs, config->tag), error);
  slow.compiling++;
  wait_for(&slow.interrupts, 1);
  snprintf(error->message, sizeof error->message, "the compiler was killed");
  return TRITUNE_COMPILE_FAILED;
}

static void interrupt(void *user) {
  slow.interrupts++;
}

static bool cancel_once_all_compile(void *user, const tritune_progress *progress) {
  return slow.compiling < 4;
}

static void cancelling_one_tuning_of_a_call_leaves_another_whole(void **state) {
  slow.configs = CALL(N, PAIR);
  set("compile_threads", "2");
  job *j = job_of(new_call("test"), N);
  tritune_backend backend = {sizeof backend, "slow",         false,    NULL,
                             list_pair,      compile_slowly, interrupt};
  OK(tritune_call_add_backend(j->call, &backend, &rig.error));
  pthread_t thread;
  tritune_batch *batch = NULL;
  tritune_settings_set_progress(rig.settings, cancel_once_all_compile, NULL);
  OK(tritune_batch_create(rig.settings, &batch, &rig.error));
  OK(tritune_batch_add(batch, j->call, rig.stream, job_of(j->call, N + 1)->buffers, 2, &rig.error));
  pthread_create(&thread, NULL, run_job, j);
  tritune_status status = tritune_batch_tune(batch, NULL, NULL, NULL, &rig.error);
  pthread_join(thread, NULL);
  tritune_batch_free(batch);
  assert_int_equal(status, TRITUNE_CANCELLED);
  expect_done(j);
  const tritune_report *report = launch(j->call, j->buffers, 2);
  VERDICT(report, "slow", PASSED, "");
  VERDICT(report, "fast", PASSED, "");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(a_reference_launches_a_call_that_another_thread_is_tuning),
      TEST(no_status_of_a_backends_launch_is_taken_for_a_signal),
      TEST(a_stored_winner_that_does_not_fit_gives_way_to_the_next),
      TEST(a_tuned_call_does_not_overrun_smaller_buffers),
      TEST(smaller_buffers_that_suffice_get_a_row_of_their_own),
      TEST(where_they_may_not_be_checked_the_call_runs_with_a_warning),
      TEST(a_reference_that_is_set_after_a_launch_counts),
      TEST(null_settings_are_refused),
      TEST(cancelling_one_tuning_of_a_call_leaves_another_whole),
      TEST(a_tuning_fits_a_stack_of_64_kib),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
