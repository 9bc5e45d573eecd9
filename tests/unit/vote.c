/* The vote, on made-up trials of a kernel with one output. */
#include "evaluate/vote.h"

#include "common.h"

enum { ELEMENTS = 10, MOST_VOTERS = 64 };

/* The output has a character for each element: a dot where nothing is written, and a question mark
 * for a value that is new in each run. */
typedef struct entrant {
  const char *description, *output;
} entrant;

static const entrant *entrants;
static int kept[ELEMENTS], runs;
static tt_comparison comparison;
static bool was_tied;

static tritune_status run(void *user, tt_voter *e, tt_purpose purpose, tritune_error *error) {
  tt_difference *d = scrap(sizeof *d);
  e->seen = (tt_trial_result){scrap(sizeof(uint64_t)), scrap(sizeof(void *))};
  d->where = d->rule = "";
  runs++;
  for (size_t i = 0; i < ELEMENTS; i++) {
    char letter = entrants[e->index].output[i];
    int sides[] = {letter == '?' ? 256 + runs : letter, kept[i]};
    e->seen.written[0] += letter != '.';
    if (purpose != TT_COMPARE) kept[i] = sides[1] = sides[0];
    d->count += sides[0] != sides[1];
    for (int side = 0; side < 2; side++) {
      d->values[side] += sides[side] != '.';
      d->holes[side] += sides[side] == '.' && sides[!side] != '.';
    }
  }
  if (d->count) e->seen.differences[0] = d;
  return TRITUNE_OK;
}

/* Returns a character for each entrant: x if it is rejected, and a dot otherwise. */
static const char *hold(const entrant *given, size_t count) {
  static char rejected[MOST_VOTERS + 1];
  tt_voter *voters = scrap(count * sizeof *voters);
  tt_argument out = {.name = "out", .poisoned = true, .view.count = ELEMENTS};
  tt_pool pool = {0};
  entrants = given;
  runs = 0;
  for (size_t i = 0; i < count; i++)
    voters[i] = (tt_voter){.index = i, .description = given[i].description};
  tt_vote vote = {run, NULL, voters, voters + count, &out, 1, .compares = true, .pool = &pool};
  assert_int_equal(tt_vote_form_groups(&vote, &rig.error), TRITUNE_OK);
  assert_int_equal(tt_vote_decide(&vote, &rig.error), TRITUNE_OK);
  was_tied = false;
  for (size_t i = 0; i < count; i++) {
    rejected[i] = voters[i].objection ? 'x' : '.';
    was_tied |= voters[i].disputed_buffer != TT_NONE;
  }
  rejected[count] = 0;
  comparison = vote.comparisons[0];
  tt_pool_free(&pool);
  return rejected;
}
#define HOLD(...) hold((entrant[]){__VA_ARGS__}, COUNT(((entrant[]){__VA_ARGS__})))

static void one_value_of_a_parameter_that_disagrees_is_rejected(void **state) {
  assert_string_equal(HOLD({"N=1", "aaaaaaaaab"}, {"N=2", "aaaaaaaaaa"}, {"N=4", "aaaaaaaaaa"}),
                      "x..");
  assert_false(was_tied);
  assert_int_equal(comparison, TT_COMPARED);
}

static void warps_and_stages_do_not_multiply_a_witness(void **state) {
  assert_string_equal(HOLD({"N=1, num_warps=2, num_stages=2", "bbbbbbbbbb"},
                           {"N=1, num_warps=4, num_stages=2", "bbbbbbbbbb"},
                           {"N=1, num_warps=4, num_stages=3", "bbbbbbbbbb"},
                           {"N=2, num_warps=4, num_stages=2", "aaaaaaaaaa"},
                           {"N=4, num_warps=4, num_stages=2", "aaaaaaaaaa"}),
                      "xxx..");
}

static void skipped_work_is_rejected_even_if_most_skip_it(void **state) {
  assert_string_equal(HOLD({"N=1", "aaaaaaaa.."}, {"N=2", "aaaaaaaa.."}, {"N=4", "aaaaaaaaaa"}),
                      "xx.");
}

static void partial_results_are_compared_only_within_their_groups(void **state) {
  assert_string_equal(HOLD({"N=1, M=1", "aaaaaaaa.."}, {"N=1, M=2", "aaaaaaaa.."},
                           {"N=1, M=4", "aaaaaaab.."}, {"N=2, M=1", "cccc......"},
                           {"N=4, M=1", "dd........"}),
                      "..x..");
  assert_int_equal(comparison, TT_VARIES_BY_CONFIG);
  assert_string_equal(HOLD({"N=1", "aaaaaaaa.."}, {"N=2", "cccc......"}), "..");
}

static void three_values_with_outputs_of_their_own_all_compete(void **state) {
  assert_string_equal(HOLD({"N=1", "aaaaaaaaaa"}, {"N=2", "bbbbbbbbbb"}, {"N=4", "cccccccccc"}),
                      "...");
  assert_int_equal(comparison, TT_VARIES_BY_CONFIG);
}

static void only_a_few_that_differ_from_run_to_run_have_a_race(void **state) {
  assert_string_equal(HOLD({"N=1", "aaaaaaaaa?"}, {"N=2", "aaaaaaaaaa"}, {"N=4", "aaaaaaaaaa"}),
                      "x..");
  assert_string_equal(HOLD({"N=1", "aaaaaaaaa?"}, {"N=2", "aaaaaaaaa?"}, {"N=4", "aaaaaaaaa?"}),
                      "...");
  assert_int_equal(comparison, TT_VARIES_BY_RUN);
}

static void a_tie_goes_to_the_earliest_and_is_marked(void **state) {
  assert_string_equal(HOLD({"N=1", "aaaaaaaaaa"}, {"N=2", "aaaaaaaaab"}), ".x");
  assert_true(was_tied);
}

static void the_runs_are_linear_in_the_voters_whatever_they_write(void **state) {
  static const char letters[] = "abcdefgh";
  entrant many[MOST_VOTERS];
  for (size_t i = 0; i < MOST_VOTERS; i++) {
    char *output = memset(scrap(ELEMENTS + 1), letters[i % 8], ELEMENTS);
    output[0] = letters[i / 8];
    many[i] = (entrant){format("M=%zu, N=%zu", i / 8, i % 8), output};
  }
  assert_null(strchr(hold(many, MOST_VOTERS), 'x'));
  assert_in_range(runs, MOST_VOTERS, 12 * MOST_VOTERS);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(one_value_of_a_parameter_that_disagrees_is_rejected),
      cmocka_unit_test(warps_and_stages_do_not_multiply_a_witness),
      cmocka_unit_test(skipped_work_is_rejected_even_if_most_skip_it),
      cmocka_unit_test(partial_results_are_compared_only_within_their_groups),
      cmocka_unit_test(three_values_with_outputs_of_their_own_all_compete),
      cmocka_unit_test(only_a_few_that_differ_from_run_to_run_have_a_race),
      cmocka_unit_test(a_tie_goes_to_the_earliest_and_is_marked),
      cmocka_unit_test(the_runs_are_linear_in_the_voters_whatever_they_write)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
