/* What one process stores and the next one uses, on any driver. The other processes are this
 * program, run again as `PROGRAM DRIVER ROLE STORE`. */
#include <signal.h>
#include <unistd.h>

#include "support.h"

enum { MANY = 36, FEW = 6, NONE = -1 };

static const char *program;

/* Every config has its own code. The one of index 2 is the fastest, unless one has index FEW. */
static variant numbered(int index) {
  int32_t us = index == FEW ? 0 : index == 2 ? SLOW : 4 * SLOW + 10 * index;
  return (variant){format("%d", index), "twice", us, .source = edition(index)};
}

static tritune_call *family(int count, int without) {
  tritune_call *call = new_call("family");
  for (int i = 0; i < count; i++)
    if (i != without) add_variant(call, N, numbered(i));
  return call;
}

/* Config 1 faults, and 0 and 2 stay in the race to its end. */
static tritune_call *mixed_family(void) {
  tritune_call *call = new_call("family");
  for (int i = 0; i < FEW; i++) {
    variant one = numbered(i);
    if (i == 0) one.us = SLOW;
    if (i == 1) one.kernel = "twice_and_trap";
    add_variant(call, N, one);
  }
  return call;
}

/* Dawdles in the phase, as a real tuning would, and is killed when half of it is done. */
static bool die_in(void *phase, const tritune_progress *progress) {
  /* A round may come first: two configs have code by then. */
  if (!strcmp(phase, "compiling") && !strcmp(progress->phase, "checking")) raise(SIGKILL);
  if (strcmp(progress->phase, phase) != 0) return true;
  if (progress->done >= FEW / 2) raise(SIGKILL);
  if (!strcmp(phase, "timing") || (!strcmp(phase, "checking") && !progress->done)) usleep(270000);
  return true;
}

static int play(char *role, const char *store) {
  OK(tritune_settings_create(&rig.settings, &rig.error));
  set("cache_dir", store);
  if (strcmp(role, "tune") != 0 && strcmp(role, "reuse") != 0) {
    /* With the images at hand, there is one round. */
    tritune_call *compiled = NULL;
    const char *arch = rig.is_cuda ? tritune_device_describe(rig.device)->arch : NULL;
    if (!strcmp(role, "compiling"))
      set("compile_threads", "1");
    else if (!tritune_call_compile(mixed_family(), arch, &compiled, &rig.error))
      keep_call(compiled);
    tritune_settings_set_progress(rig.settings, die_in, role);
    RUN(mixed_family());
  } else {
    const tritune_report *report = RUN(family(MANY, NONE));
    assert_int_equal(report->outcome_count, MANY);
    assert_int_equal(count_fresh(report), strcmp(role, "tune") ? 0 : MANY);
    if (!strcmp(role, "reuse")) STORED(report);
    const char *winner = report->winner->description;
    write_file(format("%s/%s", store, role), winner, strlen(winner));
  }
  return rig_teardown(NULL);
}

static int other_process(const char *role, const char *store) {
  pid_t child = start_child();
  if (!child) execl(program, program, rig.driver, role, store, NULL), _exit(127);
  return ending_of(child);
}

static void a_second_process_launches_the_winner_with_no_compile_and_no_timed_launch(void **state) {
  const char *store = use_store("store");
  /* The report is not the only witness: on the host, the compiler notes each of its runs. */
  setenv("TRITUNE_CC", write_script("cc", format("echo >>%s\nexec cc \"$@\"", place("runs"))), 1);
  size_t runs_before = 0, runs_after = 0;
  write_file(place("runs"), "", 0);
  assert_int_equal(other_process("tune", store), 0);
  read_file(place("runs"), &runs_before);
  assert_int_equal(other_process("reuse", store), 0);
  read_file(place("runs"), &runs_after);
  unsetenv("TRITUNE_CC");
  if (!rig.is_gpu) assert_int_equal(runs_before, MANY + 1); /* one asks for its version */
  assert_int_equal(runs_after, runs_before);
  assert_string_equal(read_file(place("store/reuse"), NULL), read_file(place("store/tune"), NULL));
  assert_int_equal(store_totals().records, 1);
}

static void adding_a_config_measures_only_it_and_the_leader(void **state) {
  const tritune_report *before = RUN(family(FEW, NONE)), *after = RUN(family(FEW + 1, NONE));
  const tritune_outcome *leader = outcome_of(after, before->winner->description);
  CHOICE(after, "tuned");
  WINNER(after, "6");
  assert_int_equal(count_fresh(after), 2);
  assert_false(leader->stored || after->winner->stored);
  assert_int_equal(after->timed_launches, leader->samples + after->winner->samples);
  assert_in_range(after->compiled, 0, 1);
  assert_int_equal(store_totals().records, 1);
  STORED(RUN(family(FEW + 1, NONE)));
}

static void removing_the_winner_promotes_the_next(void **state) {
  const tritune_report *before = RUN(family(FEW + 1, NONE)), *after = RUN(family(FEW + 1, FEW));
  WINNER(before, "6");
  STORED(after);
  for (size_t i = 0; i < after->outcome_count; i++) /* times within 1% are a tie */
    assert_true(after->winner->time_us <= 1.011 * before->outcomes[i]->time_us);
  WINNER(RUN(family(FEW + 1, NONE)), "6");
}

static void store_a_pair_and_require_it(void) {
  RUN(pair("pair", N));
  set("require_stored", "on");
  STORED(RUN(pair("pair", N)));
}

#define MISSES(call, why) FAILS(call, TRITUNE_NOT_TUNED, why)

static void changed_code_or_launch_options_miss(void **state) {
  store_a_pair_and_require_it();
  const variant slow = {"slow", "twice", SLOW, .source = edition(0)};
  const variant changed[] = {{"fast", "twice", .source = edition(1)},
                             {"fast", "twice", .num_warps = 8, .source = edition(0)},
                             {"fast", "twice", .programs = 5, .source = edition(0)},
                             {"fast", "twice", .shared_bytes = 64, .source = edition(0)}};
  for (size_t i = 0; i < COUNT(changed); i++)
    MISSES(attempt(call_of("pair", N, (variant[]){slow, changed[i]}, 2), N),
           "no verdict for the code of \"fast\"");
}

static void changed_scalars_shapes_or_types_miss(void **state) {
  store_a_pair_and_require_it();
  MISSES(attempt(pair("pair", N - 1), N),
         "differs in scalars: \"i32 1000, i32 256, i32 *, i32 0\" there, \"i32 999,");
  MISSES(attempt(pair("pair", N), N + 1),
         "differs in arguments: \"f32[1000], f32[1000]\" there, \"f32[1001], f32[1001]\" here");
  MISSES(attempt(pair("other", N), N), "has no record of that name");
  tritune_buffer x = upload_ramp(N, 1, TRITUNE_READ), y = upload_ramp(N, 0, TRITUNE_WRITE);
  tritune_buffer shaped = y, typed = y;
  shaped.rank = 2;
  shaped.shape = (int64_t[]){10, 100};
  typed.type = TRITUNE_I32;
  MISSES(try_tune(pair("pair", N), BUFFERS(x, shaped), NULL), "\"f32[1000], f32[10,100]\" here");
  MISSES(try_tune(pair("pair", N), BUFFERS(x, typed), NULL), "\"f32[1000], i32[1000]\" here");
  MISSES(try_tune(pair("pair", N), BUFFERS(y, y), NULL), "f32[1000] at buffer 0+0\" here");
}

/* There is one device, so it is given another name where the library keeps that. */
static void another_gpu_model_misses(void **state) {
  store_a_pair_and_require_it();
  char *name = (char *)tritune_device_describe(rig.device)->name, initial = *name;
  *name = '#';
  tritune_status status = attempt(pair("pair", N), N);
  *name = initial;
  MISSES(status, format("differs in device: \"%s", name));
  SAYS(rig.error.message, format("there, \"#%s", name + 1));
}

static void another_compiler_or_other_flags_miss(void **state) {
  const char *compiler = rig.is_gpu ? "ptxas" : "cc", *flags = format("%s_flags", compiler);
  store_a_pair_and_require_it();
  set(compiler, write_script("later", "echo release 99.9"));
  MISSES(attempt(pair("pair", N), N), "differs in compiler");
  SAYS(rig.error.message, "release 99.9");
  if (strstr(rig.error.message, "the driver's JIT"))
    print_message("there is no ptxas here to give flags to\n"), skip();
  set(compiler, rig.is_gpu ? "" : "cc");
  STORED(RUN(pair("pair", N)));
  set(flags, "-O1");
  MISSES(attempt(pair("pair", N), N), "differs in compiler");
  SAYS(rig.error.message, " -O1\" here");
  set("require_stored", "off");
  const tritune_report *report = RUN(pair("pair", N));
  assert_int_equal(count_fresh(report), 2);
  assert_int_equal(report->compiled, 1);
}

/* On a busy machine a race may drop nobody before its end, and so never reach the kill. */
static const char *store_of_one_killed_in(const char *phase) {
  const char *store = NULL;
  int ending = 0;
  for (int i = 0; !ending && i < 20; i++)
    ending = other_process(phase, store = use_store(format("store%d", i)));
  assert_int_equal(ending, -SIGKILL);
  return store;
}

static const tritune_report *resume_after_death_in(const char *phase) {
  const char *store = store_of_one_killed_in(phase);
  set("require_stored", "on");
  assert_int_equal(attempt(mixed_family(), N), TRITUNE_NOT_TUNED);
  set("require_stored", "off");
  const tritune_report *report = RUN(mixed_family());
  CHOICE(report, "tuned");
  VERDICT(report, "1", EXECUTION_FAILED, "");
  assert_int_equal(count_files(store, "/verdicts/"), 1);
  STORED(RUN(mixed_family()));
  return report;
}

static void killed_while_compiling_it_keeps_the_images(void **state) {
  assert_in_range(resume_after_death_in("compiling")->compiled, 0, FEW - 2);
}

static void killed_while_checking_it_keeps_the_rejections(void **state) {
  const tritune_report *report = resume_after_death_in("checking");
  assert_int_equal(report->compiled, 0);
  assert_true(outcome_of(report, "1")->stored);
}

static void killed_while_timing_it_keeps_the_times_of_the_dropped(void **state) {
  const tritune_report *report = resume_after_death_in("timing");
  assert_int_equal(report->compiled, 0);
  assert_in_range(count_fresh(report), 2, 3); /* those still racing, and one to scale by */
}

int main(int argc, char **argv) {
  program = argv[0];
  rig_start(argc > 3 ? 2 : argc, argv);
  if (argc > 3) return play(argv[2], argv[3]);
  const struct CMUnitTest tests[] = {
      TEST(a_second_process_launches_the_winner_with_no_compile_and_no_timed_launch),
      TEST(adding_a_config_measures_only_it_and_the_leader),
      TEST(removing_the_winner_promotes_the_next),
      TEST(changed_code_or_launch_options_miss),
      TEST(changed_scalars_shapes_or_types_miss),
      TEST(another_gpu_model_misses),
      TEST(another_compiler_or_other_flags_miss),
      TEST(killed_while_compiling_it_keeps_the_images),
      TEST(killed_while_checking_it_keeps_the_rejections),
      TEST(killed_while_timing_it_keeps_the_times_of_the_dropped),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
