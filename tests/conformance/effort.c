/* Rounds beside the compiles, and the cut of those that run too long. A backend makes up the
 * processor time of its compiles, and holds some of them back until others have been timed. */
#include <stdatomic.h>
#include <unistd.h>

#include "rig.h"

enum { N = 4000, SLOW = 200, MOST = 8, PAUSE_MICROSECONDS = 5000, MOST_PAUSES = 12000 };

typedef struct script {
  variant code;
  double seconds;       /* that its compile says it takes */
  unsigned after_races; /* it ends only when so many have begun */
} script;

/* Its time is far past any limit, and it ends only if it is cut or the effort is exhaustive. */
#define HOPELESS(...)                                                                              \
  { {__VA_ARGS__}, 100, UINT32_MAX }
#define QUICK_PAIR                                                                                 \
  {{"slow", "twice", 2 * SLOW}, 0.5}, {                                                            \
    {"middle", "twice", SLOW}, 0.6                                                                 \
  }

static struct {
  const script *scripts;
  size_t count;
  tritune_call *codes;
  bool is_exhaustive, is_timing, is_in_store;
  atomic_uint races, compiles[MOST];
} scene;

static tritune_status list(void *user, void *stream, const tritune_buffer *buffers, size_t count,
                           tritune_call *configs, tritune_error *error) {
  tritune_status status = TRITUNE_OK;
  for (size_t i = 0; !status && i < scene.count; i++) {
    const char *name = scene.scripts[i].code.description;
    tritune_config config = {sizeof config, .description = name, .identity = name, .tag = i};
    status = tritune_call_add(configs, &config, error);
  }
  return status;
}

static tritune_status compile(void *user, const tritune_config *config, tritune_call *compiled,
                              tritune_error *error) {
  const script *own = &scene.scripts[config->tag];
  bool waits = !(scene.is_exhaustive && own->after_races == UINT32_MAX);
  scene.compiles[config->tag]++;
  for (int pauses = 0; waits && scene.races < own->after_races; pauses++) {
    if (!tritune_compile_continues(compiled, own->seconds)) return TRITUNE_CANCELLED;
    if (pauses == MOST_PAUSES) return TRITUNE_SYSTEM;
    usleep(PAUSE_MICROSECONDS);
  }
  if (!scene.is_in_store) tritune_compile_continues(compiled, own->seconds);
  return tritune_call_add(compiled, tritune_call_config(scene.codes, config->tag), error);
}

static bool count_races(void *user, const tritune_progress *progress) {
  bool is_timing = !strcmp(progress->phase, "timing");
  scene.races += is_timing && !scene.is_timing;
  scene.is_timing = is_timing;
  return true;
}

/* Another `n` is another problem with the same code. */
static tritune_call *stage(int32_t n, const script *scripts, size_t count) {
  scene.scripts = scripts;
  scene.count = count;
  scene.races = scene.is_timing = 0;
  scene.is_exhaustive = !strcmp(tritune_settings_get(rig.settings, "effort"), "exhaustive");
  set("compile_threads", "8");
  tritune_settings_set_progress(rig.settings, count_races, NULL);
  tritune_call *sources = new_call("codes"), *call = new_call("test");
  for (size_t i = 0; i < count; i++) {
    add_variant(sources, n, scripts[i].code);
    scene.compiles[i] = 0;
  }
  /* With images, the library's own compiler adds nothing to the times. */
  const char *arch = rig.is_cuda ? tritune_device_describe(rig.device)->arch : NULL;
  if (tritune_call_compile(sources, arch, &scene.codes, &rig.error))
    print_message("%s\n", rig.error.message), skip();
  keep_call(scene.codes);
  tritune_backend backend = {sizeof backend, "scripted", .list = list, .compile = compile};
  OK(tritune_call_add_backend(call, &backend, &rig.error));
  return call;
}

#define STAGE(n, ...) stage(n, (script[]){__VA_ARGS__}, COUNT(((script[]){__VA_ARGS__})))
#define TWICE(n) BUFFERS(upload_ramp(n, 1, TRITUNE_READ), upload_ramp(n, 0, TRITUNE_WRITE))
#define RUN(n, ...) launch(STAGE(n, __VA_ARGS__), TWICE(n))

static void a_late_config_is_timed_against_the_leader_alone(void **state) {
  const tritune_report *report = RUN(N, QUICK_PAIR, {{"late", "twice"}, 0.7, 1});
  WINNER(report, "late");
  VERDICT(report, "slow", PASSED, "");
  assert_true(rig.memcheck ||
              outcome_of(report, "middle")->time_us < outcome_of(report, "slow")->time_us);
  assert_in_range(scene.races, 2, 3);
  assert_false(report->partial);
}

static void late_configs_outvote_the_early_ones(void **state) {
  const tritune_report *report = RUN(
      N, {{"a", "twice_and_more", 0, 50}, 0.5}, {{"b", "twice_and_more", 1, 50}, 0.5},
      {{"c", "twice", SLOW}, 0.5, 1}, {{"d", "twice"}, 0.5, 1}, {{"e", "twice", 2 * SLOW}, 0.5, 1});
  WINNER(report, "d");
  VERDICT(report, "a", WRONG_RESULT, "");
  VERDICT(report, "b", WRONG_RESULT, "");
  assert_int_equal(rig.warning_count, 2);
}

static void a_config_that_lost_an_early_vote_is_heard_again(void **state) {
  tritune_call *call = STAGE(N, {{"TILE=32,UNROLL=2", "by_program", SLOW, .tile = 32}, 0.5},
                             {{"TILE=32,UNROLL=4", "by_program", SLOW + 1, .tile = 32}, 0.5},
                             {{"TILE=64,UNROLL=4", "by_program", .tile = 64}, 0.5},
                             {{"TILE=128,UNROLL=4", "by_program", SLOW, .tile = 128}, 0.5, 1});
  const tritune_report *report = launch(call, TWICE(N));
  WINNER(report, "TILE=64,UNROLL=4");
  assert_string_equal(rig.warnings, "");
}

static void a_new_vote_keeps_what_the_settings_allow(void **state) {
  set("overwritable", "0");
  for (int later = 0; later < 2; later++) {
    const tritune_report *report = RUN(N, QUICK_PAIR, {{"off", "twice_and_more", 0, 50}, 0.5, 1});
    VERDICT(report, "off", WRONG_RESULT, "");
    assert_string_equal(report->choice, later ? "stored" : "tuned");
  }
}

static void a_time_budget_does_not_wait_for_a_late_config_that_hangs(void **state) {
  skip_under_memcheck("it plants a hang");
  RUN(N, QUICK_PAIR); /* the worker is warm */
  set("time_budget", "3s");
  forget_verdicts();
  VERDICT(RUN(N, QUICK_PAIR, {{"spin", "twice", 9000000}, 0.5, 1}), "spin", NOT_REACHED,
          "the time budget ran out");
}

static void a_compile_far_beyond_the_leaders_is_cut_for_good(void **state) {
  for (int later = 0; later < 2; later++) {
    const tritune_report *report = RUN(N, QUICK_PAIR, HOPELESS("huge", "twice"));
    assert_string_equal(report->choice, later ? "stored" : "tuned");
    WINNER(report, "middle");
    VERDICT(report, "huge", COMPILE_CUT, "it compiled for 100.0 s");
    assert_false(report->partial);
    assert_int_equal(scene.compiles[2], !later);
  }
  assert_string_equal(rig.warnings, "");
}

static void so_it_is_where_outputs_differ_by_design(void **state) {
  const tritune_report *report =
      RUN(N, {{"TILE=32", "by_program", SLOW, .tile = 32}, 0.3},
          {{"TILE=64", "by_program", .tile = 64}, 0.4},
          {{"TILE=128", "by_program", SLOW, .tile = 128}, 0.5}, HOPELESS("TILE=256", "by_program"));
  WINNER(report, "TILE=64");
  VERDICT(report, "TILE=256", COMPILE_CUT, "");
  assert_string_equal(rig.warnings, "");
}

static void exhaustive_effort_tunes_what_was_cut_and_its_result_serves_all(void **state) {
  RUN(N, QUICK_PAIR, HOPELESS("huge", "twice"));
  set("effort", "exhaustive");
  const tritune_report *report = RUN(N, QUICK_PAIR, HOPELESS("huge", "twice"));
  WINNER(report, "huge");
  assert_true(outcome_of(report, "slow")->stored);
  set("effort", "full");
  report = RUN(N, QUICK_PAIR, {{"huge", "twice"}});
  assert_string_equal(report->choice, "stored");
  WINNER(report, "huge");
}

static void another_problem_does_not_begin_a_compile_that_was_cut(void **state) {
  for (int cache = 0; cache < 2; cache++) {
    set("cache", cache ? "on" : "off");
    RUN(N, QUICK_PAIR, HOPELESS("huge", "twice"));
    scene.is_in_store = true;
    const tritune_report *report = RUN(N / 2, QUICK_PAIR, HOPELESS("huge", "twice"));
    scene.is_in_store = false;
    assert_string_equal(report->choice, "tuned");
    VERDICT(report, "huge", COMPILE_CUT, "");
    assert_int_equal(scene.compiles[2], 0);
  }
}

static void a_cut_is_undone_where_the_leaders_take_as_long(void **state) {
  RUN(N, QUICK_PAIR, {{"large", "twice"}, 3.5, UINT32_MAX});
  const tritune_report *report = RUN(N / 2, {{"x", "twice", 2 * SLOW}, 2.5},
                                     {{"y", "twice", SLOW}, 2.6}, {{"large", "twice"}, 3.5});
  WINNER(report, "large");
}

static void nothing_is_cut_while_the_compiles_use_little_time(void **state) {
  /* The third waits as on a busy machine, and the fourth is in proportion to the leaders. */
  const tritune_report *report =
      RUN(N, {{"slow", "twice", 2 * SLOW}, 4}, {{"middle", "twice", SLOW}, 5},
          {{"starved", "twice", SLOW / 2}, 0.1, 1}, {{"large", "twice"}, 6, 2});
  WINNER(report, "large");
  VERDICT(report, "starved", PASSED, "");
}

static void the_librarys_own_compiler_is_cut_too(void **state) {
  if (rig.is_gpu) print_message("it replaces the host's compiler\n"), skip();
  set("cc", write_script(
                "cc", "grep -q endless /dev/fd/3 && ulimit -t 60 && sh -c 'while :; do :; done'\n"
                      "exec cc \"$@\""));
  set("compile_threads", "4");
  const char *one = format("%s /* one */", kernel_source());
  const char *other = format("%s /* other */", kernel_source());
  const char *endless = format("%s /* endless */", kernel_source());
  const tritune_report *report =
      launch(CALL(N, {"slow", "twice", SLOW, .source = one}, {"fast", "twice", .source = other},
                  {"a", "twice", .source = endless}, {"b", "twice", 1, .source = endless}),
             TWICE(N));
  WINNER(report, "fast");
  VERDICT(report, "a", COMPILE_CUT, "");
  VERDICT(report, "b", COMPILE_CUT, "");
  assert_int_equal(report->compiled, 2);
}

static void identical_code_is_timed_once(void **state) {
  const tritune_report *report =
      RUN(N, QUICK_PAIR, {{"again", "twice", SLOW}, 0.6}, {{"late", "twice", SLOW}, 0.6, 1});
  const tritune_outcome *first = outcome_of(report, "middle");
  WINNER(report, "middle");
  assert_true(outcome_of(report, "again")->time_us == first->time_us);
  assert_true(outcome_of(report, "late")->time_us == first->time_us);
  assert_int_equal(outcome_of(report, "late")->samples, first->samples);

  report =
      launch(CALL(N, {"a", "twice", SLOW}, {"b", "twice", SLOW}, {"c", "twice", SLOW}), TWICE(N));
  assert_int_equal(report->timed_launches, report->winner->samples);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(a_late_config_is_timed_against_the_leader_alone),
      TEST(late_configs_outvote_the_early_ones),
      TEST(a_config_that_lost_an_early_vote_is_heard_again),
      TEST(a_new_vote_keeps_what_the_settings_allow),
      TEST(a_time_budget_does_not_wait_for_a_late_config_that_hangs),
      TEST(a_compile_far_beyond_the_leaders_is_cut_for_good),
      TEST(so_it_is_where_outputs_differ_by_design),
      TEST(exhaustive_effort_tunes_what_was_cut_and_its_result_serves_all),
      TEST(another_problem_does_not_begin_a_compile_that_was_cut),
      TEST(a_cut_is_undone_where_the_leaders_take_as_long),
      TEST(nothing_is_cut_while_the_compiles_use_little_time),
      TEST(the_librarys_own_compiler_is_cut_too),
      TEST(identical_code_is_timed_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
