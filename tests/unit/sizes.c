/* Buckets, and the sizes in a key's text. */
#include <math.h>

#include "base/buckets.h"
#include "problem/sizes.h"
#include "rig.h"

static void each_size_lies_in_its_bucket_and_buckets_do_not_overlap(void **state) {
  static const int64_t bounds[] = {3, 20, 100};
  for (size_t count = 0; count <= COUNT(bounds); count++) {
    tt_bucket before = tt_bucket_of(0, bounds, count);
    for (int64_t size = 1; size < 5000; size++) {
      tt_bucket now = tt_bucket_of(size, bounds, count);
      assert_true(now.least <= size && size <= now.most);
      assert_true(size == now.least ? before.most == size - 1
                                    : before.least == now.least && before.most == now.most);
      if (size > (count ? bounds[count - 1] : 0)) assert_int_equal(now.most & (now.most - 1), 0);
      before = now;
    }
  }
  assert_int_equal(tt_bucket_of(TT_MAX_BUCKETED, NULL, 0).most, TT_MAX_BUCKETED);
  assert_int_equal(tt_bucket_of(INT64_MAX, NULL, 0).most, INT64_MAX);
  assert_int_equal(tt_bucket_of(-5, bounds, 3).most, -5);
}

static void only_whole_numbers_under_a_rules_name_are_rounded(void **state) {
  static const char *const cases[][3] = {
      {"M=100, N=100; MM=3", "M=65..128, N=100; MM=3", "M=, N=100; MM=3"},
      {"aM=5 M=5.5 M=-3 M= M=(1, 2) T=21", "aM=5 M=5.5 M=-3 M= M=(1, 2) T=21..32",
       "aM=5 M=5.5 M=-3 M= M=(1, 2) T="},
      {"T=0,T=20", "T=0..0,T=11..20", "T=,T="},
      {"M=99999999999999999999", "M=99999999999999999999", "M=99999999999999999999"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    tt_text rounded = {0}, family = {0};
    bool any = tt_sizes_round(cases[i][0], "M=pow2, T=7, ma*:T=10/20, other:N=pow2", "matmul",
                              &rounded, &family);
    assert_string_equal(tt_text_get(&rounded), cases[i][1]);
    assert_string_equal(tt_text_get(&family), cases[i][2]);
    assert_int_equal(any, strcmp(cases[i][0], cases[i][1]) != 0);
    tt_text_free(&rounded);
    tt_text_free(&family);
  }
}

static void a_bad_rule_is_refused(void **state) {
  static const char *const bad[] = {
      "M",     "M=",   "=pow2", "M=pow3", "M=pow22", "M=8/4", "M=8/8",
      "M=0/1", "M=8/", "M=-8",  "k:=4",   "M=4x",    "M=4,N", "M=99999999999999999999"};
  tritune_settings *settings;
  OK(tritune_settings_create(&settings, &rig.error));
  for (size_t i = 0; i < COUNT(bad); i++)
    FAILS(tritune_settings_set(settings, "buckets", bad[i], &rig.error), TRITUNE_INVALID,
          "M=pow2 or M=16/64/256");
  OK(tritune_settings_set(settings, "buckets", " M=pow2, a.b*:N=1/2, ", &rig.error));
  tritune_settings_free(settings);
}

static void distance_is_in_doublings_of_the_upper_ends(void **state) {
  tt_distance near = tt_sizes_distance("M=1..255, N=63", "M=513..1023, N=127");
  assert_true(near.is_alike && fabs(near.doublings - 3) < 1e-9);
  assert_false(tt_sizes_distance("M=4, f16", "M=4, bf16").is_alike);
  assert_false(tt_sizes_distance("M=4", "M=4, N=4").is_alike);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_size_lies_in_its_bucket_and_buckets_do_not_overlap),
      cmocka_unit_test(only_whole_numbers_under_a_rules_name_are_rounded),
      cmocka_unit_test(a_bad_rule_is_refused),
      cmocka_unit_test(distance_is_in_doublings_of_the_upper_ends),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
