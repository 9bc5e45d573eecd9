/* Bad configs among good ones: each must end in the right output and a verdict that names the
 * cause. */
#include "rig.h"

enum { N = 4000, SLOW = 200 };
#define GOOD                                                                                       \
  { "good", "twice", SLOW }
#define ALSO_GOOD                                                                                  \
  { "also good", "twice", 2 * SLOW, .tile = 128 }
#define SKIPPER                                                                                    \
  { "skipper", "twice_below", .knob = N / 256 * 256 }

/* y = 2x must come out, whatever the output held and whatever is promised about it. */
static const tritune_report *run_twice(tritune_call *call, float held, bool declared) {
  tritune_buffer x = upload_ramp(N, 1, declared ? TRITUNE_READ : TRITUNE_ACCESS_UNKNOWN);
  tritune_buffer y = upload_ramp(N, held, declared ? TRITUNE_WRITE : TRITUNE_ACCESS_UNKNOWN);
  const tritune_report *report = launch(call, BUFFERS(x, y));
  HOLDS_RAMP(x, 1);
  HOLDS_RAMP(y, 2);
  return report;
}

/* Each case runs with and without promises, and must not be answered from the store. */
#define EITHER_WAY for (int declared = 0; declared < 2; declared++, forget_verdicts())

static void a_config_that_skips_the_last_tile_is_rejected(void **state) {
  EITHER_WAY {
    const tritune_report *report = run_twice(CALL(N, GOOD, ALSO_GOOD, SKIPPER), 0, declared);
    WINNER(report, "good");
    VERDICT(report, "skipper", WRONG_RESULT, "buffer 1 at [3840] is ");
    VERDICT(report, "skipper", WRONG_RESULT, "; 160 of 4000 elements are unwritten");
    if (declared) VERDICT(report, "skipper", WRONG_RESULT, "is unwritten, but \"good\" has 152;");
    assert_int_equal(rig.warning_count, declared + 1);
    SAYS(rig.warnings, "\"skipper\" is rejected");
    SAYS(rig.warnings, "fix or remove this config");
  }
}

static void so_it_is_when_listed_first(void **state) {
  EITHER_WAY {
    const tritune_report *report = run_twice(CALL(N, SKIPPER, GOOD, ALSO_GOOD), 0, declared);
    WINNER(report, "good");
    VERDICT(report, "skipper", WRONG_RESULT, "\"good\" has ");
  }
}

static void so_it_is_when_the_output_holds_the_answer_already(void **state) {
  EITHER_WAY {
    const tritune_report *report = run_twice(CALL(N, SKIPPER, GOOD, ALSO_GOOD), 2, declared);
    WINNER(report, "good");
    VERDICT(report, "skipper", WRONG_RESULT, "buffer 1 at [384");
  }
}

static void so_it_is_against_one_good_config(void **state) {
  EITHER_WAY WINNER(run_twice(CALL(N, SKIPPER, GOOD), 2, declared), "good");
}

static void a_majority_that_leaves_a_promised_output_short_loses(void **state) {
  const tritune_report *report =
      run_twice(CALL(N, SKIPPER, {"too", "twice_below", 1, N / 256 * 256}, GOOD), 0, true);
  WINNER(report, "good");
  VERDICT(report, "too", WRONG_RESULT, "160 of 4000 elements are unwritten");
}

static void the_whole_beats_two_halves(void **state) {
  EITHER_WAY {
    const tritune_report *report = run_twice(
        CALL(N, {"low", "twice_below", .knob = N / 2}, {"high", "twice_from", .knob = N / 2}, GOOD),
        0, declared);
    WINNER(report, "good");
    VERDICT(report, "low", WRONG_RESULT, "at [2000]");
    VERDICT(report, "high", WRONG_RESULT, declared ? "at [0] is unwritten" : "buffer 1");
  }
}

static void writes_out_of_bounds_are_caught_and_blame_no_other(void **state) {
  EITHER_WAY {
    const tritune_report *report =
        run_twice(CALL(N, {"no mask", "twice_below", .knob = 4096}, GOOD,
                       {"minus one", "twice_and_poke", .knob = -1},
                       {"overrun", "twice_by_scratch", .knob = 512, .scratch_bytes = 512},
                       {"scratch", "twice_by_scratch", 2 * SLOW, 1024, .scratch_bytes = 1024}),
                  0, declared);
    WINNER(report, "good");
    VERDICT(report, "no mask", OUT_OF_BOUNDS, "past the end of buffer 1, which spans 16000 bytes");
    VERDICT(report, "minus one", OUT_OF_BOUNDS, "before the start of buffer 1");
    VERDICT(report, "minus one", OUT_OF_BOUNDS, "byte offset -4");
    VERDICT(report, "overrun", OUT_OF_BOUNDS,
            "past the end of its scratch, which spans 8192 bytes");
    VERDICT(report, "scratch", PASSED, "");
    assert_int_equal(outcome_of(report, "scratch")->scratch_bytes, 16 * 1024);
  }
}

#define CLOBBERER                                                                                  \
  { "clobberer", "twice_and_clobber", .knob = 7 }

static void a_config_that_writes_to_an_input_is_rejected(void **state) {
  EITHER_WAY {
    const tritune_report *report = run_twice(CALL(N, CLOBBERER, GOOD, ALSO_GOOD), 0, declared);
    WINNER(report, "good");
    VERDICT(report, "clobberer", WRONG_RESULT, "buffer 0 at [7]");
    VERDICT(report, "clobberer", WRONG_RESULT, "1 of 4000 elements");
  }
}

static void so_it_is_against_one_that_does_not(void **state) {
  EITHER_WAY WINNER(run_twice(CALL(N, CLOBBERER, GOOD), 0, declared), "good");
}

static void so_are_most_configs_if_the_input_is_promised(void **state) {
  WINNER(run_twice(CALL(N, CLOBBERER, {"too", "twice_and_clobber", 1, 7}, GOOD), 0, true), "good");
}

static void a_fault_costs_only_its_config(void **state) {
  skip_under_memcheck("it plants a fault");
  const tritune_report *report = run_twice(
      CALL(N, {"trap", "twice_and_trap"}, GOOD, {"unmapped", "twice_and_wander"}, ALSO_GOOD), 0,
      false);
  WINNER(report, "good");
  VERDICT(report, "trap", EXECUTION_FAILED, rig.is_gpu ? "CUDA_ERROR_" : "killed by SIG");
  VERDICT(report, "unmapped", EXECUTION_FAILED, rig.is_gpu ? "illegal memory access" : "SIGSEGV");
  VERDICT(report, "also good", PASSED, "");
}

static void so_does_a_fault_that_shows_only_in_timing(void **state) {
  skip_under_memcheck("it plants a fault");
  const tritune_report *report =
      run_twice(CALL(N, GOOD, {"flaky", "twice_then_trap"}, ALSO_GOOD), 0, true);
  WINNER(report, "good");
  VERDICT(report, "flaky", EXECUTION_FAILED, "it faulted");
}

static void a_hang_costs_only_its_config(void **state) {
  skip_under_memcheck("it plants a hang");
  set("candidate_timeout", "500ms");
  const tritune_report *report =
      run_twice(CALL(N, {"spin", "twice", 3000000}, GOOD, ALSO_GOOD), 0, false);
  WINNER(report, "good");
  VERDICT(report, "spin", TIMED_OUT, "candidate_timeout of 0.5 s");
}

static void configs_that_cannot_be_built_are_skipped(void **state) {
  skip_under_memcheck("it depends on times");
  if (rig.is_gpu && !rig.is_cuda) print_message("hip compiles nothing\n"), skip();
  const char *compiler = rig.is_gpu ? "ptxas" : "cc";
  if (rig.is_gpu && system("command -v ptxas >/dev/null"))
    print_message("there is no ptxas to crash\n"), skip();
  set(compiler, write_script("compiler",
                             format("if grep -q CRASH /dev/fd/3; then kill -SEGV $$; fi\n"
                                    "if grep -q STALL /dev/fd/3; then sleep 20; fi\nexec %s \"$@\"",
                                    compiler)));
  run_twice(CALL(N, GOOD), 0, false); /* stores the image, so that only the stall meets the limit */
  set("compile_timeout", "2s");
  const tritune_report *report = run_twice(
      CALL(N, {"broken", "twice", .source = format("%s\nnonsense nonsense;", kernel_source())},
           {"crash", "twice", .source = format("%s\n// CRASH", kernel_source())},
           {"stall", "twice", .source = format("%s\n// STALL", kernel_source())}, GOOD),
      0, false);
  WINNER(report, "good");
  VERDICT(report, "broken", COMPILE_FAILED, "nonsense");
  VERDICT(report, "crash", COMPILE_FAILED, "was killed by SIGSEGV");
  VERDICT(report, "stall", COMPILE_FAILED, "compile_timeout of 2 s");
}

static void so_are_those_that_cannot_be_launched(void **state) {
  const tritune_report *report = run_twice(CALL(N, {"threads", "twice", .num_warps = 64},
                                                {"shared", "twice", .shared_bytes = 1 << 20},
                                                {"grid", "twice", .programs = 1u << 31}, GOOD),
                                           0, false);
  WINNER(report, "good");
  VERDICT(report, "threads", DOES_NOT_FIT,
          "kernel twice needs 2048 threads in a block; the limit is 1024");
  VERDICT(report, "shared", DOES_NOT_FIT, "needs 1048576 bytes of shared memory; the limit is ");
  VERDICT(report, "grid", DOES_NOT_FIT, "needs 2147483648 blocks on grid axis 0; the limit is ");
}

static void when_every_config_is_bad_one_error_lists_the_reasons(void **state) {
  skip_under_memcheck("it plants a fault");
  tritune_buffer x = upload_ramp(N, 1, TRITUNE_READ), y = upload_ramp(N, 5, TRITUNE_WRITE);
  tritune_call *call =
      CALL(N, {"no mask", "twice_below", .knob = 4096}, {"trap", "twice_and_trap"},
           {"wide", "twice", .num_warps = 64}, {"also wide", "twice", 1, .num_warps = 64});
  FAILS(tritune_call_launch(call, rig.stream, BUFFERS(x, y), &rig.error), TRITUNE_NO_CANDIDATE,
        "test: none of the 4 candidates passed");
  SAYS(rig.error.message, "\"no mask\": wrote out of bounds: it wrote past the end");
  SAYS(rig.error.message, "\"trap\": execution failed");
  SAYS(rig.error.message, "\"wide\", \"also wide\": does not fit the device");
  HOLDS_RAMP(y, 5);
}

static void an_update_smaller_than_the_tolerance_may_not_be_skipped(void **state) {
  tritune_buffer x = upload_ramp(N, 1, TRITUNE_READ_WRITE);
  const tritune_report *report = launch(CALL(N, {"skipper", "nudge_below", 0, 3840, .buffers = 1},
                                             {"good", "nudge_below", SLOW, N, .buffers = 1},
                                             {"too", "nudge_below", 2 * SLOW, N, .buffers = 1}),
                                        BUFFERS(x));
  VERDICT(report, "skipper", WRONG_RESULT, "buffer 0 at [38");
}

static tritune_call *differing_by_design(void) {
  return CALL(N, {"first", "by_program", SLOW}, {"second", "by_program", .tile = 128});
}

static void a_tie_goes_to_the_earliest_with_one_warning(void **state) {
  const tritune_report *report =
      launch(differing_by_design(),
             BUFFERS(upload_ramp(N, 1, TRITUNE_READ), upload_ramp(N, 0, TRITUNE_WRITE)));
  WINNER(report, "first");
  assert_int_equal(rig.warning_count, 1);
  SAYS(rig.warnings, "\"first\" is taken as the safe one, and is ");
  SAYS(report->notes[0], "% slower than \"second\"");
  SAYS(report->notes[0], "set uncompared=\"1\"");
}

static void a_config_that_lost_a_stored_tie_wins_when_another_joins_it(void **state) {
#define OFF {"off", "twice_and_more", .knob = 5}
  tritune_buffer x = upload_ramp(N, 1, TRITUNE_READ), y = upload_ramp(N, 0, TRITUNE_WRITE);
  WINNER(launch(CALL(N, OFF, GOOD), BUFFERS(x, y)), "off");
  const tritune_report *report = run_twice(CALL(N, OFF, GOOD, ALSO_GOOD), 0, true);
  WINNER(report, "good");
  VERDICT(report, "off", WRONG_RESULT, "\"good\" has");
  assert_int_equal(report->note_count, 0);
}

static void without_comparing_the_fastest_wins_and_bounds_still_count(void **state) {
  set("compare", "off");
  tritune_call *call = differing_by_design();
  add_variant(call, N, (variant){"no mask", "twice_below", .knob = 4096});
  add_variant(call, N, (variant)CLOBBERER);
  const tritune_report *report =
      launch(call, BUFFERS(upload_ramp(N, 1, TRITUNE_READ), upload_ramp(N, 0, TRITUNE_WRITE)));
  WINNER(report, "second");
  VERDICT(report, "no mask", OUT_OF_BOUNDS, "");
  VERDICT(report, "clobberer", WRONG_RESULT, "it changed an input");
  assert_int_equal(rig.warning_count, 2);
}

static void without_checks_a_wrong_config_wins(void **state) {
  skip_under_memcheck("it depends on times");
  set("check", "off");
  WINNER(launch(CALL(N, GOOD, ALSO_GOOD, SKIPPER),
                BUFFERS(upload_ramp(N, 1, 0), upload_ramp(N, 0, 0))),
         "skipper");
}

static void fail_on_check_makes_a_failure_or_a_tie_an_error(void **state) {
  set("fail_on_check", "on");
  tritune_buffer x = upload_ramp(N, 1, TRITUNE_READ), y = upload_ramp(N, 0, TRITUNE_WRITE);
  const tritune_report *report;
  for (int again = 0; again < 2; again++)
    FAILS(try_tune(CALL(N, GOOD, ALSO_GOOD, SKIPPER), BUFFERS(x, y), &report), TRITUNE_CHECK_FAILED,
          "config \"skipper\" failed");
  assert_null(report->winner);
  FAILS(try_tune(differing_by_design(), BUFFERS(x, y), NULL), TRITUNE_CHECK_FAILED,
        "the vote was a tie");
}

static tritune_status write_twice(void *user, void *stream, const tritune_buffer *buffers,
                                  size_t count, tritune_error *error) {
  (void)stream, (void)count;
  if (!user) return snprintf(error->message, sizeof error->message, "no luck"), TRITUNE_INVALID;
  return tritune_device_copy(rig.device, buffers[1].data, user, N * sizeof(float), error);
}

static void a_reference_overrules_the_vote(void **state) {
  EITHER_WAY for (int held = 0; held <= 2; held += 2) {
    forget_verdicts();
    tritune_call *call =
        CALL(N, {"off", "twice_and_more", 0, 5}, {"too", "twice_and_more", 1, 5}, SKIPPER, GOOD);
    tritune_call_set_reference(call, write_twice, ramp(N, 2));
    const tritune_report *report = run_twice(call, (float)held, declared);
    WINNER(report, "good");
    VERDICT(report, "off", WRONG_RESULT, "at [20] is 44.1, but the reference has 42");
    VERDICT(report, "off", WRONG_RESULT, "(tolerance 0.008); check the reference");
    VERDICT(report, "skipper", WRONG_RESULT, "at [3840]");
  }
}

static tritune_status write_nothing(void *user, void *stream, const tritune_buffer *buffers,
                                    size_t count, tritune_error *error) {
  return TRITUNE_OK;
}

static void a_reference_that_writes_nothing_leaves_it_to_the_vote(void **state) {
  tritune_call *call = CALL(N, SKIPPER, GOOD);
  tritune_call_set_reference(call, write_nothing, NULL);
  const tritune_report *report =
      launch(call, BUFFERS(upload_ramp(N, 1, TRITUNE_READ), upload_ramp(N, 0, TRITUNE_WRITE)));
  WINNER(report, "good");
  VERDICT(report, "skipper", WRONG_RESULT, "unwritten");
  assert_non_null(strstr(rig.warnings, "the reference wrote nothing"));
}

static void a_lone_config_is_checked_only_against_a_reference(void **state) {
  tritune_buffer x = upload_ramp(N, 1, TRITUNE_READ), y = upload_ramp(N, 0, TRITUNE_WRITE);
  assert_string_equal(launch(CALL(N, SKIPPER), BUFFERS(x, y))->choice, "only");
  tritune_call *call = CALL(N, SKIPPER);
  tritune_call_set_reference(call, write_twice, ramp(N, 2));
  FAILS(try_tune(call, BUFFERS(x, y), NULL), TRITUNE_NO_CANDIDATE, "wrong result");
  tritune_call_set_reference(call, write_twice, NULL);
  FAILS(try_tune(call, BUFFERS(x, y), NULL), TRITUNE_INVALID, "the reference failed: no luck");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(a_config_that_skips_the_last_tile_is_rejected),
      TEST(so_it_is_when_listed_first),
      TEST(so_it_is_when_the_output_holds_the_answer_already),
      TEST(so_it_is_against_one_good_config),
      TEST(a_majority_that_leaves_a_promised_output_short_loses),
      TEST(the_whole_beats_two_halves),
      TEST(writes_out_of_bounds_are_caught_and_blame_no_other),
      TEST(a_config_that_writes_to_an_input_is_rejected),
      TEST(so_it_is_against_one_that_does_not),
      TEST(so_are_most_configs_if_the_input_is_promised),
      TEST(a_fault_costs_only_its_config),
      TEST(so_does_a_fault_that_shows_only_in_timing),
      TEST(a_hang_costs_only_its_config),
      TEST(configs_that_cannot_be_built_are_skipped),
      TEST(so_are_those_that_cannot_be_launched),
      TEST(when_every_config_is_bad_one_error_lists_the_reasons),
      TEST(an_update_smaller_than_the_tolerance_may_not_be_skipped),
      TEST(a_tie_goes_to_the_earliest_with_one_warning),
      TEST(a_config_that_lost_a_stored_tie_wins_when_another_joins_it),
      TEST(without_comparing_the_fastest_wins_and_bounds_still_count),
      TEST(without_checks_a_wrong_config_wins),
      TEST(fail_on_check_makes_a_failure_or_a_tie_an_error),
      TEST(a_reference_overrules_the_vote),
      TEST(a_reference_that_writes_nothing_leaves_it_to_the_vote),
      TEST(a_lone_config_is_checked_only_against_a_reference),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
