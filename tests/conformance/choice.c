/* The order of choice, the settings that steer it, and backends. */
#include <glob.h>

#include "rig.h"

enum { N = 4000, SLOW = 200 };
#define TRIO                                                                                       \
  {"slow", "twice", 2 * SLOW}, {"fast", "twice"}, {                                                \
    "middle", "twice", SLOW                                                                        \
  }

static const tritune_report *run_twice(tritune_call *call) {
  tritune_buffer y = upload_ramp(N, 0, TRITUNE_WRITE);
  const tritune_report *report = launch(call, BUFFERS(upload_ramp(N, 1, TRITUNE_READ), y));
  HOLDS_RAMP(y, 2);
  return report;
}

static void the_fastest_wins_and_the_slow_are_dropped_early(void **state) {
  skip_under_memcheck("it depends on times");
  for (int warm = 0; warm < 2; warm++) {
    set("l2", warm ? "warm" : "cold");
    const tritune_report *report = run_twice(CALL(N, TRIO));
    assert_string_equal(report->choice, "tuned");
    WINNER(report, "fast");
    assert_true(outcome_of(report, "slow")->samples < report->winner->samples);
    assert_true(outcome_of(report, "slow")->time_us > report->winner->time_us);
  }
}

static void a_stored_result_comes_before_all_else(void **state) {
  tritune_buffer x = upload_ramp(N, 1, TRITUNE_READ), y = upload_ramp(N, 0, TRITUNE_WRITE);
  tritune_call *tuned = CALL(N, TRIO);
  set("first_config", "on");
  set("default_config", "on");
  set("require_stored", "on");
  tritune_call *strict = CALL(N, TRIO);
  FAILS(try_tune(strict, BUFFERS(x, y), NULL), TRITUNE_NOT_TUNED, "require_stored is on");
  run_twice(tuned);
  const tritune_report *report = run_twice(strict);
  assert_string_equal(report->choice, "stored");
  assert_int_equal(report->timed_launches + report->compiled, 0);
  WINNER(report, "fast");
}

static void the_default_and_the_first_config_are_neither_timed_nor_stored(void **state) {
  set("first_config", "on");
  const tritune_report *report = run_twice(CALL(N, {"wide", "twice", .num_warps = 64}, TRIO));
  assert_string_equal(report->choice, "first");
  WINNER(report, "slow");
  VERDICT(report, "wide", DOES_NOT_FIT, "");
  VERDICT(report, "fast", NOT_REACHED, "");

  set("default_config", "on");
  tritune_call *call = new_call("test"), *plain = CALL(N, TRIO);
  for (size_t i = 0; i < 3; i++) {
    tritune_config config = *tritune_call_config(plain, i);
    config.is_default = i == 2;
    OK(tritune_call_add(call, &config, &rig.error));
  }
  WINNER(run_twice(plain), "slow");
  report = run_twice(call);
  assert_string_equal(report->choice, "default");
  WINNER(report, "middle");
  tritune_store_totals totals;
  OK(tritune_store_list(rig.settings, NULL, NULL, &totals, &rig.error));
  assert_int_equal(report->timed_launches + totals.records, 0);
}

static void less_scratch_is_preferred_only_when_asked_and_within_the_window(void **state) {
#define BY_SCRATCH                                                                                 \
  {"none", "twice", 100 * SLOW}, {"some", "twice_by_scratch", SLOW, 1024, .scratch_bytes = 1024},  \
      {"much", "twice_by_scratch", 0, 2048, .scratch_bytes = 2048}
  set("scratch_window", "5ms");
  WINNER(run_twice(CALL(N, BY_SCRATCH)), "much");
  set("prefer_less_scratch", "on");
  WINNER(run_twice(CALL(N, BY_SCRATCH)), "some");
}

static void spills_are_reported_and_can_be_disallowed(void **state) {
  tritune_call *plain = CALL(N, {"slow", "twice", SLOW}, {"fast", "twice"}), *compiled = NULL;
  if (tritune_call_compile(plain, rig.is_gpu ? tritune_device_describe(rig.device)->arch : NULL,
                           &compiled, &rig.error))
    print_message("%s\n", rig.error.message), skip();
  tritune_config spilling = *tritune_call_config(keep_call(compiled), 1);
  tritune_kernel_spec spec = *tritune_kernel_describe(spilling.kernel);
  spec.spill_bytes = 48;
  OK(tritune_kernel_create(&spec, &spilling.kernel, &rig.error));
  keep_kernel(spilling.kernel);
  for (int allowed = 0; allowed < 2; allowed++) {
    set("allow_spills", allowed ? "on" : "off");
    tritune_call *call = CALL(N, {"slow", "twice", SLOW});
    OK(tritune_call_add(call, &spilling, &rig.error));
    const tritune_report *report = run_twice(call);
    WINNER(report, allowed ? "fast" : "slow");
    assert_int_equal(outcome_of(report, "fast")->spill_bytes, 48);
    if (!allowed) VERDICT(report, "fast", SPILLS, "it spills 48 bytes");
  }
}

static void a_time_budget_gives_a_checked_partial_result(void **state) {
  set("time_budget", "1us");
  set("compile_threads", "1");
  tritune_call *call = CALL(N, {"skipper", "twice_below", .knob = 256});
  for (int32_t i = 0; i < 20; i++)
    add_variant(call, N, (variant){format("%d", i), "twice", 2000 - 100 * i});
  const tritune_report *report = run_twice(call);
  assert_true(report->partial);
  VERDICT(report, "skipper", WRONG_RESULT, "");
  VERDICT(report, "19", NOT_REACHED, "the time budget ran out");
  SAYS(rig.warnings, "the result is partial");
}

static void a_time_budget_does_not_settle_for_a_tie(void **state) {
  set("time_budget", "1us");
  set("compile_threads", "1");
  WINNER(run_twice(CALL(N, {"a", "twice_and_more", 0, 10}, {"b", "twice_and_more", 0, 20},
                        {"c", "twice_and_more", 0, 30}, {"good", "twice"},
                        {"slow", "twice", 10 * SLOW})),
         "good");
}

static void a_time_budget_does_not_wait_for_a_hang(void **state) {
  skip_under_memcheck("it plants a hang");
  run_twice(CALL(N, TRIO)); /* the compiler and the worker are warm */
  set("time_budget", "1s");
  forget_verdicts();
  VERDICT(run_twice(CALL(N, TRIO, {"spin", "twice", 4000000})), "spin", NOT_REACHED,
          "the time budget ran out");
}

static bool cancel_in(void *phase, const tritune_progress *progress) {
  return progress->done > progress->total || strcmp(progress->phase, phase) != 0;
}

static void progress_can_cancel_and_the_call_can_try_again(void **state) {
  char *const phases[] = {"compiling", "checking", "timing"};
  tritune_buffer x = upload_ramp(N, 1, 0);
  tritune_call *call =
      CALL(N, {"a", "increment", .buffers = 1}, {"b", "increment", SLOW, .buffers = 1});
  for (size_t i = 0; i < 2 * COUNT(phases); i++) {
    set("in_place", i % 2 ? "on" : "off");
    forget_verdicts();
    tritune_settings_set_progress(rig.settings, cancel_in, phases[i / 2]);
    OK(tritune_call_configure(call, rig.settings, &rig.error));
    FAILS(tritune_call_launch(call, rig.stream, BUFFERS(x), &rig.error), TRITUNE_CANCELLED,
          "cancelled");
    HOLDS_RAMP(x, 1);
  }
  tritune_settings_set_progress(rig.settings, NULL, NULL);
  OK(tritune_call_configure(call, rig.settings, &rig.error));
  launch(call, BUFFERS(x));
  HOLDS_RAMP_PLUS(x, 1, 1);
}

static void the_log_gets_a_line_and_the_dump_two_calls(void **state) {
  skip_under_memcheck("it depends on times");
  set("log_file", format("%s/logs/log.jsonl", rig.directory));
  set("dump_dir", format("%s/dump", rig.directory));
  const tritune_report *report = run_twice(call_of("../a \"name\"\n\xff", N, (variant[]){TRIO}, 3));
  assert_string_equal(read_file(format("%s/logs/log.jsonl", rig.directory), NULL),
                      format("%s\n", report->json));
  SAYS(report->json, "\"name\":\"../a \\\"name\\\"\\n?\"");
  SAYS(report->json, "\"winner\":1,");
  glob_t found;
  assert_int_equal(glob(format("%s/dump/___a__name___-*.call", rig.directory), 0, NULL, &found), 0);
  assert_int_equal(found.gl_pathc, 2);
  for (size_t i = 0; i < 2; i++) {
    size_t size;
    tritune_call *dumped = NULL;
    const char *bytes = read_file(found.gl_pathv[i], &size);
    OK(tritune_call_load(bytes, size, &dumped, &rig.error));
    SAYS(found.gl_pathv[i],
         tritune_call_config(keep_call(dumped), 2) ? ".before.call" : ".after.call");
  }
  globfree(&found);
}

/* A backend whose configs are another call's, made only on request, or else launched by itself. */
typedef struct library {
  tritune_call *configs;
  tritune_call *inner; /* if set, it launches this and has no kernels */
  tritune_status listing;
  _Atomic int compiles, launches, releases;
} library;

static tritune_status list(void *user, void *stream, const tritune_buffer *buffers, size_t count,
                           tritune_call *configs, tritune_error *error) {
  (void)stream, (void)buffers, (void)count;
  library *l = user;
  const tritune_config *config;
  snprintf(error->message, sizeof error->message, "no library here");
  for (size_t i = 0; !l->listing && (config = tritune_call_config(l->configs, i)); i++)
    OK(tritune_call_add(configs,
                        &(tritune_config){sizeof *config, config->description,
                                          .identity = config->description, .tag = i,
                                          .scratch_bytes = 512, .is_default = i == 1},
                        error));
  return l->listing;
}

static tritune_status compile(void *user, const tritune_config *config, tritune_call *compiled,
                              tritune_error *error) {
  library *l = user;
  l->compiles++;
  if (!strcmp(config->description, "broken"))
    return snprintf(error->message, sizeof error->message, "line 3"), TRITUNE_COMPILE_FAILED;
  return l->inner ? TRITUNE_OK
                  : tritune_call_add(compiled, tritune_call_config(l->configs, config->tag), error);
}

static tritune_status launch_inner(void *user, const tritune_config *config, void *stream,
                                   const tritune_buffer *buffers, size_t count, void *scratch,
                                   tritune_error *error) {
  library *l = user;
  l->launches++;
  return scratch && !config->kernel ? tritune_call_launch(l->inner, stream, buffers, count, error)
                                    : TRITUNE_INVALID;
}

static void release(void *user) {
  ((library *)user)->releases++;
}

static tritune_call *with_backend(tritune_call *call, library *l, bool trusted) {
  tritune_backend backend = {sizeof backend, "library", trusted,      l,      list,
                             compile,        NULL,      launch_inner, release};
  OK(tritune_call_add_backend(call, &backend, &rig.error));
  return call;
}

static library *library_of(tritune_call *configs, tritune_call *inner) {
  library *l = scrap(sizeof *l);
  l->configs = configs;
  l->inner = inner;
  return l;
}

static void a_backend_compiles_only_what_is_needed(void **state) {
  skip_under_memcheck("it depends on times");
  library *l = library_of(CALL(N, TRIO, {"broken", "twice"}), NULL);
  const tritune_report *report = run_twice(with_backend(new_call("test"), l, false));
  WINNER(report, "fast");
  assert_int_equal(report->winner->tag, 1);
  assert_string_equal(report->winner->backend, "library");
  VERDICT(report, "broken", COMPILE_FAILED, "line 3");
  assert_int_equal(l->compiles, 4);
  WINNER(run_twice(with_backend(new_call("test"), l, false)), "fast");
  assert_int_equal(l->compiles, 5);

  tritune_call *call = NULL;
  OK(tritune_call_create(&(tritune_call_spec){sizeof(tritune_call_spec), rig.driver}, &call,
                         &rig.error));
  tritune_call_free(with_backend(call, l, false));
  assert_int_equal(l->releases, 1);
}

static void a_trusted_backend_is_the_reference_and_may_win(void **state) {
  skip_under_memcheck("it depends on times");
#define SHARED_BUG                                                                                 \
  {"a", "twice_and_more", 0, 5}, {"b", "twice_and_more", 1, 5}, {"c", "twice_and_more", 2, 5}
  library *l = library_of(CALL(N, {"vendor", "twice"}), CALL(N, {"", "twice"}));
  tritune_call *call = with_backend(CALL(N, SHARED_BUG, {"own", "twice", SLOW}), l, true), *winner;
  const tritune_report *report = run_twice(call);
  WINNER(report, "vendor");
  VERDICT(report, "b", WRONG_RESULT, "\"vendor\" has 42");
  VERDICT(report, "own", PASSED, "");
  FAILS(tritune_call_winner(call, rig.stream, &winner, &rig.error), TRITUNE_UNAVAILABLE,
        "has no kernel");
  int launches = l->launches;
  assert_string_equal(
      run_twice(with_backend(CALL(N, SHARED_BUG, {"own", "twice", SLOW}), l, true))->choice,
      "stored");
  assert_int_equal(l->launches, launches + 1);

  set("reference_only", "on");
  WINNER(run_twice(with_backend(CALL(N, SHARED_BUG, {"own", "twice", SLOW}), l, true)), "own");
  WINNER(run_twice(with_backend(CALL(N, SHARED_BUG), l, true)), "vendor");
}

static void a_config_that_faulted_is_not_timed_beside_a_callback(void **state) {
  skip_under_memcheck("it plants a fault");
  library *l = library_of(CALL(N, {"vendor", "twice"}), CALL(N, {"", "twice", SLOW}));
  const tritune_report *report =
      run_twice(with_backend(CALL(N, {"trap", "twice_and_trap"}, {"own", "twice"}), l, true));
  WINNER(report, "own");
  VERDICT(report, "trap", EXECUTION_FAILED, "");
}

static void a_missing_backend_costs_a_warning(void **state) {
  library *l = library_of(NULL, NULL);
  l->listing = TRITUNE_UNAVAILABLE;
  WINNER(run_twice(with_backend(CALL(N, TRIO), l, true)), "fast");
  SAYS(rig.warnings, "tuning without backend library: no library here");
  l->listing = TRITUNE_INVALID;
  FAILS(try_tune(with_backend(CALL(N, TRIO), l, true), NULL, 0, NULL), TRITUNE_INVALID,
        "backend library: no library here");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(the_fastest_wins_and_the_slow_are_dropped_early),
      TEST(a_stored_result_comes_before_all_else),
      TEST(the_default_and_the_first_config_are_neither_timed_nor_stored),
      TEST(less_scratch_is_preferred_only_when_asked_and_within_the_window),
      TEST(spills_are_reported_and_can_be_disallowed),
      TEST(a_time_budget_gives_a_checked_partial_result),
      TEST(a_time_budget_does_not_settle_for_a_tie),
      TEST(a_time_budget_does_not_wait_for_a_hang),
      TEST(progress_can_cancel_and_the_call_can_try_again),
      TEST(the_log_gets_a_line_and_the_dump_two_calls),
      TEST(a_backend_compiles_only_what_is_needed),
      TEST(a_trusted_backend_is_the_reference_and_may_win),
      TEST(a_config_that_faulted_is_not_timed_beside_a_callback),
      TEST(a_missing_backend_costs_a_warning),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
