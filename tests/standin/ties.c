/* Configs that tie with a cold L2 cache, on a clock that the test sets. */
#include <stdatomic.h>
#include <unistd.h>

#include "fixture.h"

enum { N = 256 };

/* Config i has 2^i warps, by which a launch is known, unless it has an earlier one's code. */
typedef struct entrant {
  double cold, warm; /* microseconds; a warm time of 0 is a failure */
  bool is_late;      /* its compile ends after the others have begun to be timed */
  bool writes_more;  /* it also adds to the second buffer */
  bool is_like_first;
} entrant;

static struct {
  const entrant *entrants;
  size_t count;
  tritune_call *codes;
  atomic_bool has_timed;
  bool was_emptied;   /* the cache, at least once */
  double first_delay; /* of the first warm sample behind each gate */
  size_t gates, launches_since_gate;
} contest;

static void run_entrant(const standin_launch *l) {
  uint32_t warps = l->block[0] / 32;
  const entrant *one = &contest.entrants[__builtin_ctz(warps)];
  bool is_warm = !gpu->filled_bytes;
  contest.was_emptied |= !is_warm && contest.has_timed;
  gpu->filled_bytes = 0;
  gpu->library_microseconds += (is_warm ? one->warm : one->cold) - 2 - warps;
  if (contest.gates != gpu->gates) contest.launches_since_gate = 0;
  contest.gates = gpu->gates;
  if (is_warm && ++contest.launches_since_gate == 1)
    gpu->library_microseconds += contest.first_delay;
  if (is_warm && contest.was_emptied && !one->warm) gpu->launch_result = STANDIN_INVALID_VALUE;
  for (int buffer = 0; buffer <= one->writes_more; buffer++)
    for (size_t i = 0; i < N; i++) (*(float **)l->params[buffer])[i] += 1;
}

static tritune_status list(void *user, void *stream, const tritune_buffer *buffers, size_t count,
                           tritune_call *configs, tritune_error *error) {
  static const char *const names[] = {"a", "b", "c"};
  tritune_status status = TRITUNE_OK;
  for (size_t i = 0; !status && i < contest.count; i++) {
    tritune_config config = {sizeof config, .description = names[i], .identity = names[i],
                             .tag = i};
    status = tritune_call_add(configs, &config, error);
  }
  return status;
}

static tritune_status compile(void *user, const tritune_config *config, tritune_call *compiled,
                              tritune_error *error) {
  const entrant *one = &contest.entrants[config->tag];
  for (int i = 0; one->is_late && !contest.has_timed && i < 1000; i++) usleep(5000);
  return tritune_call_add(
      compiled, tritune_call_config(contest.codes, one->is_like_first ? 0 : config->tag), error);
}

static bool note_timing(void *user, const tritune_progress *progress) {
  if (!strcmp(progress->phase, "timing")) contest.has_timed = true;
  return true;
}

/* The winner must not be one that writes more. */
static const tritune_report *tune(const entrant *entrants, size_t count) {
  contest.entrants = entrants;
  contest.count = count;
  contest.has_timed = contest.was_emptied = false;
  contest.codes = cuda_call((tritune_call_spec){.name = "codes"});
  for (size_t i = 0; i < count; i++) {
    tritune_kernel_spec spec = {
        PARAMS({TRITUNE_POINTER, TRITUNE_READ_WRITE}, {TRITUNE_POINTER, TRITUNE_READ_WRITE}),
        .source = ptx_of(".param .u64 x, .param .u64 y", format("// %zu", i)),
        .num_warps = 1u << i};
    OK(try_add(contest.codes, make_kernel(spec, 0), ARGS({TRITUNE_POINTER}, {TRITUNE_POINTER})));
  }
  set("compile_threads", "8");
  tritune_settings_set_progress(rig.settings, note_timing, NULL);
  tritune_call *call = cuda_call((tritune_call_spec){.name = "tied", .key = "key"});
  tritune_backend backend = {sizeof backend, "entrants", .list = list, .compile = compile};
  OK(tritune_call_add_backend(call, &backend, &rig.error));
  gpu->on_launch = run_entrant;
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 1, 0);
  const tritune_report *report = launch(call, BUFFERS(x, y));
  HOLDS_RAMP_PLUS(x, 1, 1);
  HOLDS_RAMP(y, 1);
  return report;
}

#define TUNE(...) tune((entrant[]){__VA_ARGS__}, COUNT(((entrant[]){__VA_ARGS__})))

static void the_earlier_wins_unless_a_warm_cache_shows_a_clear_gap(void **state) {
  WINNER(TUNE({100, 100}, {99.5, 98.5}), "a");
  const tritune_report *report = TUNE({100, 100}, {100.5, 97}, {100, 96});
  WINNER(report, "b");
  assert_float_equal(report->winner->time_us, 100.5, 1e-3);
}

/* On a GPU, a sample's place in the queue sways a warm time by about this much. */
static void noise_neither_hides_a_gap_nor_makes_one(void **state) {
  contest.first_delay = 4;
  const tritune_report *two = TUNE({100, 100}, {100, 94});
  const tritune_report *three = TUNE({100, 100}, {100, 100}, {100, 94});
  const tritune_report *equal = TUNE({100, 100}, {100, 100}, {100, 100});
  contest.first_delay = 0;
  WINNER(two, "b");
  WINNER(three, "c");
  WINNER(equal, "a");
}

static void a_warm_cache_decides_only_ties_of_short_kernels(void **state) {
  WINNER(TUNE({100, 100}, {102, 50}), "a");
  WINNER(TUNE({2000, 2000}, {2000, 1000}), "a");
}

static void a_late_config_meets_all_that_it_ties_with(void **state) {
  WINNER(TUNE({100, 100}, {100, 100}, {100, 90, .is_late = true}), "c");
  WINNER(TUNE({100, 100}, {100.9, 90}, {101.8, 80, .is_late = true}), "b");
}

static void a_lost_tie_is_stored(void **state) {
  set("cache", "on");
  WINNER(TUNE({100, 100}, {100, 90}), "b");
  WINNER(TUNE({100, 100}, {100, 90}, {200, 200}), "b");
}

static void identical_code_shares_a_loss_and_a_failure(void **state) {
  WINNER(TUNE({100, 100}, {.is_like_first = true}, {100, 90}), "c");
  WINNER(TUNE({100, 100}, {.is_late = true, .is_like_first = true}, {100, 90}), "c");
  const tritune_report *report = TUNE({100, 0}, {.is_like_first = true}, {100, 100});
  WINNER(report, "c");
  assert_true(outcome_of(report, "a")->verdict != TRITUNE_VERDICT_PASSED);
  assert_int_equal(outcome_of(report, "b")->verdict, outcome_of(report, "a")->verdict);
}

static void in_place_a_tie_leaves_no_trace_in_the_data(void **state) {
  set("in_place", "on");
  set("compare", "off");
  WINNER(TUNE({100, 100}, {100, 100, .writes_more = true}, {100, 100, .is_late = true}), "a");
}

int main(int argc, char **argv) {
  fixture_start(argc, argv);
  const struct CMUnitTest tests[] = {
      ON_STANDIN(the_earlier_wins_unless_a_warm_cache_shows_a_clear_gap),
      ON_STANDIN(noise_neither_hides_a_gap_nor_makes_one),
      ON_STANDIN(a_warm_cache_decides_only_ties_of_short_kernels),
      ON_STANDIN(a_late_config_meets_all_that_it_ties_with),
      ON_STANDIN(a_lost_tie_is_stored),
      ON_STANDIN(identical_code_shares_a_loss_and_a_failure),
      ON_STANDIN(in_place_a_tie_leaves_no_trace_in_the_data),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
