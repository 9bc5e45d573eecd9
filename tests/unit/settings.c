/* The table of settings, their values and their variables. */
#include <ctype.h>

#include "common.h"

static void every_setting_takes_its_default_and_has_a_variable(void **state) {
  const tritune_setting *row;
  size_t count = 0;
  for (; (row = tritune_setting_at(count)); count++) {
    char *variable = format("TRITUNE_%s", row->name);
    for (char *c = variable; *c; c++) *c = (char)toupper(*c);
    assert_int_equal(row->help[strlen(row->help) - 1], '.');
    set(row->name, row->default_value);
    const char *initial = tritune_settings_get(rig.settings, row->name);
    const char *words = strrchr(row->kind, '|');
    const char *other = words ? words + 1 : strcmp(initial, "1") ? "1" : "0";
    if (!strcmp(row->name, "buckets")) other = "M=pow2";
    for (int empty = 0; empty < 2; empty++) {
      tritune_settings *read = NULL;
      setenv(variable, empty ? "" : other, 1);
      OK(tritune_settings_create(&read, &rig.error));
      const char *value = format("%s", tritune_settings_get(read, row->name));
      tritune_settings_free(read);
      assert_string_equal(value, empty ? initial : other);
    }
    unsetenv(variable);
  }
  assert_true(count > 30);
}

static void values_come_back_in_plain_form(void **state) {
  static const char *const cases[][3] = {{"check", "OFF", "0"},
                                         {"check", "Yes", "1"},
                                         {"check", "false", "0"},
                                         {"tolerance", "1e-3", "0.001"},
                                         {"tolerance", ".5", "0.5"},
                                         {"time_budget", "250ms", "0.25"},
                                         {"time_budget", "2 m", "120"},
                                         {"time_budget", "1.5h", "5400"},
                                         {"time_budget", "3us", "3e-06"},
                                         {"time_budget", "1d", "86400"},
                                         {"memory_cap", "1.5K", "1536"},
                                         {"memory_cap", "2 GiB", "2147483648"},
                                         {"memory_cap", "64mb", "67108864"},
                                         {"compile_threads", "12", "12"},
                                         {"l2", "Warm", "warm"},
                                         {"log_file", " a b\n%s", " a b\n%s"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    set(cases[i][0], cases[i][1]);
    assert_string_equal(tritune_settings_get(rig.settings, cases[i][0]), cases[i][2]);
  }
}

static void a_bad_value_is_named_and_changes_nothing(void **state) {
  static const char *const cases[][2] = {{"check", "maybe"},
                                         {"check", ""},
                                         {"tolerance", "-1"},
                                         {"tolerance", "nan"},
                                         {"tolerance", "1e999"},
                                         {"tolerance", "0,5"},
                                         {"time_budget", "5 weeks"},
                                         {"time_budget", "s"},
                                         {"time_budget", "."},
                                         {"memory_cap", "1X"},
                                         {"memory_cap", "9999999T"},
                                         {"memory_cap", "0.5"},
                                         {"compile_threads", "1.5"},
                                         {"compile_threads", "2K"},
                                         {"l2", "tepid"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    const char *name = cases[i][0], *before = tritune_settings_get(rig.settings, name);
    FAILS(tritune_settings_set(rig.settings, name, cases[i][1], &rig.error), TRITUNE_INVALID,
          format("%s is \"%s\", but must be ", name, cases[i][1]));
    assert_string_equal(tritune_settings_get(rig.settings, name), before);
  }
  FAILS(tritune_settings_set(rig.settings, "chekc", "1", &rig.error), TRITUNE_INVALID,
        "there is no setting named \"chekc\"");
  assert_null(tritune_settings_get(rig.settings, "chekc"));
  tritune_settings *read;
  setenv("TRITUNE_L2", "hot", 1);
  FAILS(tritune_settings_create(&read, &rig.error), TRITUNE_INVALID,
        "TRITUNE_L2 is \"hot\", but must be cold or warm");
  unsetenv("TRITUNE_L2");
}

static void a_message_that_is_too_long_is_cut_and_stays_utf8(void **state) {
  for (int shift = 0; shift < 2; shift++) {
    const char *value = repeat((bytes){"\xc3\xa9", 2}, 9000).data;
    FAILS(tritune_settings_set(rig.settings, shift ? "check" : "l2", value, &rig.error),
          TRITUNE_INVALID, "...");
    const char *end = rig.error.message + sizeof rig.error.message - 1;
    assert_int_equal(strlen(rig.error.message), end - rig.error.message);
    assert_int_not_equal(end[-4], '\xc3');
  }
}

static void an_exchange_needs_a_rank_among_its_ranks(void **state) {
  FAILS(tritune_settings_set_exchange(
            rig.settings, &(tritune_exchange){sizeof(tritune_exchange), 2, 2}, &rig.error),
        TRITUNE_INVALID, "rank 2 is not among 2 ranks");
}

int main(int argc, char **argv) {
  clear_variables();
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(every_setting_takes_its_default_and_has_a_variable),
      TEST(values_come_back_in_plain_form),
      TEST(a_bad_value_is_named_and_changes_nothing),
      TEST(a_message_that_is_too_long_is_cut_and_stays_utf8),
      TEST(an_exchange_needs_a_rank_among_its_ranks),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
