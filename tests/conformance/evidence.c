/* A config is rejected only on evidence, and a result is trusted only as far as its evidence goes.
 */
#include <math.h>

#include "rig.h"

enum { N = 4000, SLOW = 200 };

static tritune_buffer zeros(size_t count, tritune_type type) {
  size_t bytes = count * tritune_type_size(type);
  return upload(scrap(bytes), bytes, type, TRITUNE_ACCESS_UNKNOWN);
}

#define FLOATS BUFFERS(upload_ramp(N, 1, 0), zeros(2 * (size_t)N, TRITUNE_F32))

static void none_is_rejected(const tritune_report *report) {
  for (size_t i = 0; i < report->outcome_count; i++)
    VERDICT(report, report->outcomes[i]->description, PASSED, "");
  WINNER(report, report->outcomes[report->outcome_count - 1]->description);
  assert_string_equal(rig.warnings, "");
}

static void partial_sums_of_any_tile_compete(void **state) {
  none_is_rejected(launch(CALL(N, {"TILE=64", "sum_of_tile", SLOW, .tile = 64},
                               {"TILE=128", "sum_of_tile", .tile = 128}),
                          BUFFERS(upload_ramp(N, 1, 0), zeros(64, TRITUNE_F32))));
}

static void and_are_still_compared_within_a_tile(void **state) {
  const tritune_report *report =
      launch(CALL(N, {"TILE=64,num_warps=4", "sum_of_tile", SLOW, .tile = 64},
                  {"TILE=128,num_warps=2", "sum_of_tile", SLOW / 2, .tile = 128},
                  {"TILE=128,num_warps=4", "sum_of_tile", SLOW, .tile = 128},
                  {"TILE=128,num_warps=8", "sum_of_tile", 0, 9000, .tile = 128}),
             BUFFERS(upload_ramp(N, 1, 0), zeros(64, TRITUNE_F32)));
  WINNER(report, "TILE=128,num_warps=2");
  VERDICT(report, "TILE=64,num_warps=4", PASSED, "");
  VERDICT(report, "TILE=128,num_warps=8", WRONG_RESULT, "buffer 1 at [0]");
}

static void an_output_of_its_own_for_each_of_three_values_is_by_design(void **state) {
  none_is_rejected(launch(CALL(N, {"TILE=32", "by_program", SLOW, .tile = 32},
                               {"TILE=64", "by_program", SLOW, .tile = 64},
                               {"TILE=128", "by_program", .tile = 128}),
                          FLOATS));
}

static void a_config_that_falls_short_there_takes_no_other_with_it(void **state) {
  const tritune_report *report =
      launch(CALL(N, {"TILE=32", "program_number", SLOW, .tile = 32},
                  {"TILE=64,SHORT=1", "program_number", .tile = 64, .programs = N / 64},
                  {"TILE=64", "program_number", SLOW / 2, .tile = 64},
                  {"TILE=128", "program_number", SLOW, .tile = 128}),
             BUFFERS(upload_ramp(N, 1, 0), upload_ramp(N, 0, TRITUNE_WRITE)));
  WINNER(report, "TILE=64");
  VERDICT(report, "TILE=64,SHORT=1", WRONG_RESULT, "");
}

static void padding_is_no_evidence(void **state) {
  for (int32_t padding = 0; padding < 2; padding++) {
    tritune_buffer y = zeros(2 * (size_t)N, TRITUNE_F32);
    y.access = TRITUNE_WRITE;
    none_is_rejected(launch(CALL(N, {"TILE=3000", "twice_padded", SLOW, -padding, 3000},
                                 {"TILE=100", "twice_padded", 0, -padding, 100}),
                            BUFFERS(upload_ramp(N, 1, 0), y)));
  }
}

static void the_only_config_that_covers_the_data_wins(void **state) {
  const tritune_report *report =
      launch(CALL(N, {"TILE=128", "twice", .tile = 128, .programs = 8},
                  {"TILE=256", "twice", .tile = 256, .programs = 8},
                  {"TILE=512", "twice", SLOW, .tile = 512, .programs = 8}),
             BUFFERS(upload_ramp(N, 1, 0), zeros(N, TRITUNE_F32)));
  WINNER(report, "TILE=512");
  VERDICT(report, "TILE=256", WRONG_RESULT, "at [2048]");
  assert_int_equal(rig.warning_count, 2);
  SAYS(rig.warnings, "\"TILE=128\" is rejected");
}

static void a_few_rounded_integers_may_be_a_step_apart(void **state) {
  const tritune_report *report =
      launch(CALL(N, {"none", "quantize", SLOW}, {"few", "quantize", SLOW / 2, 500},
                  {"all", "quantize", 0, 1}),
             BUFFERS(upload_ramp(N, 1, 0), zeros(N, TRITUNE_I8)));
  WINNER(report, "few");
  VERDICT(report, "all", WRONG_RESULT, "compared exactly");
}

#define STAMPED(name, us, varies)                                                                  \
  { name, "twice_and_stamp", us, varies, .buffers = 3 }
#define WITH_STAMPS BUFFERS(upload_ramp(N, 1, 0), zeros(N, TRITUNE_F32), zeros(1, TRITUNE_U64))

static void a_buffer_that_varies_in_every_config_is_not_compared_but_the_others_are(void **state) {
  variant skipper = STAMPED("skipper", 0, 1);
  skipper.programs = 15;
  const tritune_report *report =
      launch(CALL(N, STAMPED("slow", SLOW, 1), STAMPED("fast", SLOW / 2, 1), skipper), WITH_STAMPS);
  WINNER(report, "fast");
  VERDICT(report, "slow", PASSED, "");
  VERDICT(report, "skipper", WRONG_RESULT, "buffer 1 at [3840]");
}

static void one_config_that_varies_has_a_race(void **state) {
  const tritune_report *report =
      launch(CALL(N, STAMPED("racy", 0, 1), STAMPED("a", SLOW / 2, 0), STAMPED("b", SLOW, 0)),
             WITH_STAMPS);
  WINNER(report, "a");
  VERDICT(report, "racy", WRONG_RESULT, "it has a race");
  VERDICT(report, "racy", WRONG_RESULT, "uncompared=\"2\"");
}

static void settings_name_what_is_compared(void **state) {
  const char *const ways[][2] = {{"uncompared", "2"}, {"outputs", "other:2, test:1"}};
  for (size_t i = 0; i < COUNT(ways); i++) {
    set(ways[i][0], ways[i][1]);
    none_is_rejected(launch(
        CALL(N, STAMPED("a", SLOW, 0), STAMPED("b", SLOW, 0), STAMPED("racy", 0, 1)), WITH_STAMPS));
    set(ways[i][0], "");
  }
}

static void an_overwritable_input_may_be_changed_by_some(void **state) {
  const variant configs[] = {
      {"a", "twice", SLOW}, {"b", "twice", SLOW}, {"c", "twice_and_clobber", .knob = 7}};
  VERDICT(launch(call_of("test", N, configs, 3), FLOATS), "c", WRONG_RESULT, "buffer 0");
  *rig.warnings = 0;
  set("overwritable", "0");
  none_is_rejected(launch(call_of("test", N, configs, 3), FLOATS));
  set("overwritable", "test:0, other:1");
  assert_string_equal(launch(call_of("test", N, configs, 3), FLOATS)->choice, "stored");
}

static void a_block_maximum_that_two_tiles_share_by_chance_is_no_skipped_work(void **state) {
  none_is_rejected(launch(CALL(200, {"TILE=64", "max_of_tile", SLOW, .tile = 64, .uses = "rw"},
                               {"TILE=128", "max_of_tile", SLOW, .tile = 128, .uses = "rw"},
                               {"TILE=256", "max_of_tile", .tile = 256, .uses = "rw"}),
                          BUFFERS(upload_ramp(200, 1, 0), upload_ramp(4, 0, TRITUNE_WRITE))));
}

static void a_design_that_shows_in_one_buffer_settles_a_tie_in_another(void **state) {
  none_is_rejected(launch(
      CALL(N, {"TILE=64", "by_program_with_marks", SLOW, .tile = 64, .buffers = 3, .uses = "rww"},
           {"TILE=128", "by_program_with_marks", .tile = 128, .buffers = 3, .uses = "rww"}),
      BUFFERS(upload_ramp(N, 1, 0), zeros(N, TRITUNE_F32), zeros(64, TRITUNE_F32))));
}

static void a_byte_that_equals_the_poison_is_not_taken_for_unwritten(void **state) {
  none_is_rejected(launch(CALL(N, {"TILE=32", "program_bytes", SLOW, 1, 32, .uses = "rw"},
                               {"TILE=64", "program_bytes", SLOW, 9, 64, .uses = "rw"},
                               {"TILE=128", "program_bytes", 0, 0xa5, 128, .uses = "rw"}),
                          BUFFERS(upload_ramp(N, 1, 0), zeros(N, TRITUNE_U8))));
}

static void padding_is_no_evidence_beside_one_row_either(void **state) {
  none_is_rejected(launch(CALL(1, {"TILE=1", "twice_padded", SLOW, .tile = 1, .uses = "rw"},
                               {"TILE=16", "twice_padded", .tile = 16, .uses = "rw"}),
                          BUFFERS(upload_ramp(1, 1, 0), upload_ramp(16, 0, TRITUNE_WRITE))));
}

static void indices_that_differ_only_among_equal_values_agree(void **state) {
  for (int32_t varies = 0; varies < 2; varies++) {
    float *x = ramp(8 * (size_t)N, (float)varies);
    for (size_t row = 0; row < N; row += 2)
      x[8 * row + 2] = x[8 * row + 7] = 300.0f * (float)varies;
    forget_verdicts();
    const tritune_report *report =
        launch(CALL(N, {"a", "index_of_max", 20 * SLOW, .uses = "rw"},
                    {"b", "index_of_max", 20 * SLOW, .uses = "rw"},
                    {"last", "index_of_max", 0, 1, .uses = "rw"},
                    {"short", "index_of_max", 0, 7, .uses = "rw"}),
               BUFFERS(upload(x, 8 * sizeof *x * N, TRITUNE_F32, 0), zeros(N, TRITUNE_I32)));
    WINNER(report, "last");
    VERDICT(report, "short", WRONG_RESULT, "buffer 1");
  }
}

static void rounding_that_constants_leave_of_a_difference_is_no_evidence(void **state) {
  float *x = scrap(N * sizeof *x);
  for (size_t i = 0; i < N; i++) x[i] = 1;
  none_is_rejected(
      launch(CALL(N, {"a", "minus_next", SLOW, .uses = "rw"},
                  {"b", "minus_next", SLOW, .uses = "rw"}, {"c", "minus_next", 0, 1, .uses = "rw"}),
             BUFFERS(upload(x, N * sizeof *x, TRITUNE_F32, TRITUNE_READ),
                     upload_ramp(N, 0, TRITUNE_WRITE))));
}

#define WITH_THIRD(name, kernel, us, knob, tile)                                                   \
  { name, kernel, us, knob, tile, 3, .uses = "rwb" }

static void locks_and_counters_are_not_compared_where_the_result_is(void **state) {
  for (uint64_t cleared = 0; cleared < 2; cleared++) {
    variant configs[] = {WITH_THIRD("TILE=32", "twice_and_count", 0, 100, 32),
                         WITH_THIRD("TILE=64,K=1", "twice_and_count", SLOW, 0, 64),
                         WITH_THIRD("TILE=64,K=2", "twice_and_count", SLOW, 0, 64),
                         WITH_THIRD("TILE=128", "twice_and_count", 0, 0, 128)};
    for (size_t i = 0; i < COUNT(configs); i++) configs[i].bytes_to_zero = cleared * 512;
    const tritune_report *report =
        launch(call_of("test", N, configs, COUNT(configs)),
               BUFFERS(upload_ramp(N, 1, 0), zeros(N, TRITUNE_F32), zeros(128, TRITUNE_I32)));
    WINNER(report, "TILE=128");
    VERDICT(report, "TILE=32", WRONG_RESULT, "buffer 1");
  }
}

static void nor_are_flags_for_each_block(void **state) {
  none_is_rejected(
      launch(CALL(N, {"TILE=64", "twice_and_flag", SLOW, 0, 64, 3, .uses = "rww"},
                  {"TILE=128", "twice_and_flag", 0, 0, 128, 3, .uses = "rww"}),
             BUFFERS(upload_ramp(N, 1, 0), zeros(N, TRITUNE_F32), zeros(64, TRITUNE_I32))));
}

static void nor_counters_where_a_warm_up_in_place_changes_nothing_else(void **state) {
  set("in_place", "on");
  none_is_rejected(
      launch(CALL(N, WITH_THIRD("TILE=64", "twice_and_count", SLOW, 0, 64),
                  WITH_THIRD("TILE=128", "twice_and_count", 0, 0, 128)),
             BUFFERS(zeros(N, TRITUNE_F32), zeros(N, TRITUNE_F32), zeros(64, TRITUNE_I32))));
}

#define THREE_FLOATS BUFFERS(upload_ramp(N, 1, 0), zeros(N, TRITUNE_F32), upload_ramp(N, 3, 0))

static void nor_is_a_workspace_that_is_written_before_it_is_read(void **state) {
  none_is_rejected(launch(CALL(N, WITH_THIRD("TILE=64,K=1", "twice_in_parts", SLOW, 0, 64),
                               WITH_THIRD("TILE=64,K=2", "twice_in_parts", SLOW, 0, 64),
                               WITH_THIRD("TILE=128", "twice_in_parts", 0, 0, 128)),
                          THREE_FLOATS));
}

#define READING_BACK(name, flaw)                                                                   \
  { name, "flawed", .knob = (flaw) | 1 << 8, .buffers = 3, .uses = "rbw" }

static void an_output_that_is_read_back_is_no_workspace_if_one_config_strays(void **state) {
  VERDICT(
      launch(CALL(N, READING_BACK("A=1", 'g'), READING_BACK("A=2", 'g'), READING_BACK("A=3", 'o')),
             THREE_FLOATS),
      "A=3", WRONG_RESULT, "buffer 1");
}

static void but_state_that_is_updated_is_compared(void **state) {
  VERDICT(launch(CALL(N, WITH_THIRD("a", "twice_and_total", SLOW, 0, 64),
                      WITH_THIRD("b", "twice_and_total", SLOW, 0, 128),
                      WITH_THIRD("wrong", "twice_and_total", 0, 100, 256)),
                 THREE_FLOATS),
          "wrong", WRONG_RESULT, "buffer 2");
}

#define WRITING(name, us, which)                                                                   \
  { name, "twice_or_halves", us, which, .buffers = 3, .uses = "rww" }

static void configs_may_write_one_output_or_the_other_unless_some_write_both(void **state) {
  const variant configs[] = {WRITING("whole", SLOW, 1), WRITING("halves", 0, 2),
                             WRITING("both", 2 * SLOW, 3)};
  none_is_rejected(launch(call_of("test", N, configs, 2), THREE_FLOATS));
  forget_verdicts();
  WINNER(launch(call_of("test", N, configs, 3), THREE_FLOATS), "both");
}

static void a_stretch_of_a_mask_is_no_padding(void **state) {
  WINNER(launch(CALL(N, {"all", "is_large_below", SLOW, N, .uses = "rw"},
                     {"short", "is_large_below", 0, N - 100, .uses = "rw"}),
                BUFFERS(upload_ramp(N, 1, 0), zeros(N, TRITUNE_U8))),
         "all");
}

static void zeros_that_some_configs_add_to_and_others_overwrite_stay_zeros(void **state) {
  const tritune_report *report = launch(CALL(N, {"SPLIT=1,TILE=1", "copy_into", SLOW, .uses = "rw"},
                                             {"SPLIT=1,TILE=2", "copy_into", SLOW, .uses = "rw"},
                                             {"SPLIT=1,TILE=3", "copy_into", 0, 1, .uses = "rw"},
                                             {"SPLIT=2,TILE=1", "add_into", .uses = "rb"}),
                                        BUFFERS(zeros(N, TRITUNE_F32), zeros(N, TRITUNE_F32)));
  WINNER(report, "SPLIT=2,TILE=1");
  VERDICT(report, "SPLIT=1,TILE=3", WRONG_RESULT, "on made-up values");
}

static void an_added_config_is_compared_with_the_stored_ones_of_its_tile(void **state) {
  variant configs[] = {{"TILE=64,K=1", "sum_of_tile", SLOW / 2, .tile = 64},
                       {"TILE=128,K=1", "sum_of_tile", SLOW, .tile = 128},
                       {"TILE=128,K=2", "sum_of_tile", SLOW, .tile = 128},
                       {"TILE=128,K=3", "sum_of_tile", 0, 9000, .tile = 128}};
  for (int declared = 0; declared < 2; declared++) {
    forget_verdicts();
    for (size_t i = 0; declared && i < COUNT(configs); i++) configs[i].uses = "rw";
    WINNER(launch(call_of("test", N, configs, 3), FLOATS), "TILE=64,K=1");
    VERDICT(launch(call_of("test", N, configs, 4), FLOATS), "TILE=128,K=3", WRONG_RESULT, "");
  }
}

/* A front end's key leaves the sizes out. */
static tritune_call *keyed_call(void) {
  tritune_call *call = NULL;
  tritune_call_spec spec = {sizeof spec, rig.driver, "keyed", .key = "any size"};
  OK(tritune_call_create(&spec, &call, &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  return call;
}

static const tritune_report *launch_integers(int32_t n, int32_t factor) {
  tritune_call *call = keyed_call();
  int32_t *x = scrap((size_t)n * sizeof *x);
  for (int32_t i = 0; i < n; i++) x[i] = factor * (i + 1);
  add_variant(call, n, (variant){"a", "twice_integers", SLOW, .uses = "rw"});
  add_variant(call, n, (variant){"b", "twice_integers", 2 * SLOW, .uses = "rw"});
  add_variant(call, n, (variant){"wrong", "twice_integers", 0, 1, .uses = "rw"});
  return launch(call, BUFFERS(upload(x, (size_t)n * sizeof *x, TRITUNE_I32, 0),
                              zeros((size_t)n, TRITUNE_I32)));
}

static void a_warm_up_on_integer_zeros_is_tuned_again_on_real_values(void **state) {
  for (int32_t n = 1; n <= N; n *= N) {
    forget_verdicts();
    launch_integers(n, 0);
    assert_string_equal(launch_integers(n, 0)->choice, "stored");
    VERDICT(launch_integers(n, 1), "wrong", WRONG_RESULT, "");
    assert_string_equal(launch_integers(n, 1)->choice, "stored");
  }
}

static const tritune_report *launch_keyed(int32_t n, float factor) {
  tritune_call *call = keyed_call();
  add_variant(call, n, (variant){"a", "twice", SLOW});
  add_variant(call, n, (variant){"b", "twice", 2 * SLOW});
  add_variant(call, n, (variant){"wrong", "twice_and_more", .knob = 50});
  const tritune_report *report = launch(call, BUFFERS(upload_ramp((size_t)n, factor, TRITUNE_READ),
                                                      upload_ramp((size_t)n, 0, TRITUNE_WRITE)));
  WINNER(report, "a");
  return report;
}

static void a_warm_up_on_constants_is_checked_on_made_up_values(void **state) {
  const float constants[] = {0, NAN};
  for (size_t i = 0; i < COUNT(constants); i++) {
    forget_verdicts();
    VERDICT(launch_keyed(N, constants[i]), "wrong", WRONG_RESULT, "on made-up values");
    assert_string_equal(launch_keyed(N, constants[i])->choice, "stored");
    assert_string_equal(launch_keyed(N, 1)->choice, "tuned");
    assert_string_equal(launch_keyed(N, 1)->choice, "stored");
    assert_string_equal(launch_keyed(N, constants[i])->choice, "stored");
  }
}

static void so_it_is_if_small_values_tell_nothing(void **state) {
  const tritune_report *report =
      launch(CALL(N, {"a", "twice_if_large", SLOW}, {"b", "twice_if_large", 2 * SLOW},
                  {"wrong", "twice_if_large", 0, 1}),
             BUFFERS(upload_ramp(N, 0, TRITUNE_READ), upload_ramp(N, 0, TRITUNE_WRITE)));
  WINNER(report, "a");
}

static void other_sizes_are_tuned_again_and_both_records_stay(void **state) {
  launch_keyed(N, 1);
  assert_string_equal(launch_keyed(3 * N, 1)->choice, "stored");
  set("require_stored", "on");
  assert_string_equal(launch_keyed(20 * N, 1)->choice, "stored");
  set("require_stored", "off");
  assert_string_equal(launch_keyed(20 * N, 1)->choice, "tuned");
  assert_string_equal(launch_keyed(20 * N, 1)->choice, "stored");
  assert_string_equal(launch_keyed(N, 1)->choice, "stored");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(partial_sums_of_any_tile_compete),
      TEST(and_are_still_compared_within_a_tile),
      TEST(an_output_of_its_own_for_each_of_three_values_is_by_design),
      TEST(a_config_that_falls_short_there_takes_no_other_with_it),
      TEST(padding_is_no_evidence),
      TEST(the_only_config_that_covers_the_data_wins),
      TEST(a_few_rounded_integers_may_be_a_step_apart),
      TEST(a_buffer_that_varies_in_every_config_is_not_compared_but_the_others_are),
      TEST(one_config_that_varies_has_a_race),
      TEST(settings_name_what_is_compared),
      TEST(an_overwritable_input_may_be_changed_by_some),
      TEST(a_block_maximum_that_two_tiles_share_by_chance_is_no_skipped_work),
      TEST(a_design_that_shows_in_one_buffer_settles_a_tie_in_another),
      TEST(a_byte_that_equals_the_poison_is_not_taken_for_unwritten),
      TEST(padding_is_no_evidence_beside_one_row_either),
      TEST(indices_that_differ_only_among_equal_values_agree),
      TEST(rounding_that_constants_leave_of_a_difference_is_no_evidence),
      TEST(locks_and_counters_are_not_compared_where_the_result_is),
      TEST(nor_are_flags_for_each_block),
      TEST(nor_counters_where_a_warm_up_in_place_changes_nothing_else),
      TEST(nor_is_a_workspace_that_is_written_before_it_is_read),
      TEST(an_output_that_is_read_back_is_no_workspace_if_one_config_strays),
      TEST(but_state_that_is_updated_is_compared),
      TEST(configs_may_write_one_output_or_the_other_unless_some_write_both),
      TEST(a_stretch_of_a_mask_is_no_padding),
      TEST(zeros_that_some_configs_add_to_and_others_overwrite_stay_zeros),
      TEST(an_added_config_is_compared_with_the_stored_ones_of_its_tile),
      TEST(a_warm_up_on_integer_zeros_is_tuned_again_on_real_values),
      TEST(a_warm_up_on_constants_is_checked_on_made_up_values),
      TEST(so_it_is_if_small_values_tell_nothing),
      TEST(other_sizes_are_tuned_again_and_both_records_stay),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
