/* Listing, the size limit, pruning, clearing and merging. */
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "support.h"

enum { DAY = 86400, ENTRY = 4000 };

static void put(const char *key) {
  static const char zeros[ENTRY];
  OK(tritune_store_put(rig.settings, key, zeros, ENTRY, &rig.error));
}

static bool holds(const char *key) {
  void *bytes = NULL;
  size_t size = 0;
  tritune_store_get(rig.settings, key, &bytes, &size, NULL);
  free(bytes);
  return size == ENTRY;
}

static void age_all(const char *directory, int days) {
  struct timespec then = {time(NULL) - days * DAY};
  for (char **path = files_under(directory, ""); *path; path++)
    assert_int_equal(utimensat(AT_FDCWD, *path, (struct timespec[]){then, then}, 0), 0);
}

static void keep_line(void *user, const char *json) {
  *(char **)user = format("%s", json);
}

static void a_record_is_readable_json_under_one_line_of_header(void **state) {
  const char *store = use_store("store"), *listed = "";
  RUN(pair("pair", N));
  const char *path = *files_under(store, "/v1/verdicts/"), *text = read_file(path, NULL);
  assert_memory_equal(text, "tritune verdicts 1 ", 19);
  SAYS(text, "\n{\"format\":1,\"name\":\"pair\",");
  SAYS(text, "\"arguments\":\"f32[1000], f32[1000]\"");
  tritune_store_totals totals;
  OK(tritune_store_list(rig.settings, keep_line, &listed, &totals, &rig.error));
  assert_string_equal(
      listed, format("%.*s,\"id\":\"%s\"}", (int)strlen(text) - 53, text + 52, basename(path)));
  assert_int_equal(totals.records, 1);
  assert_int_equal(totals.images, 1);
}

static void writing_keeps_the_store_near_its_limit(void **state) {
  enum { LIMIT = 100 * ENTRY };
  use_store("store");
  set("cache_limit", format("%d", LIMIT));
  for (int i = 0; i < 400; i++) {
    put(format("%d", i));
    if (i % 20 == 0) assert_in_range(store_totals().bytes, 1, LIMIT * 3 / 2);
  }
  assert_true(holds("399") && !holds("0"));
  OK(tritune_store_prune(rig.settings, 0, NULL, &rig.error));
  assert_in_range(store_totals().bytes, LIMIT - 2 * ENTRY, LIMIT);
}

static void pruning_takes_the_least_recently_used_first(void **state) {
  const char *store = use_store("store");
  put("used");
  put("unused");
  age_all(store, 1);
  put("new");
  assert_true(holds("used"));
  set("cache_limit", "9000");
  tritune_store_totals removed;
  OK(tritune_store_prune(rig.settings, 0, &removed, &rig.error));
  assert_int_equal(removed.images, 1);
  assert_true(holds("used") && holds("new") && !holds("unused"));
}

static tritune_call *edited(int number) {
  return CALL(N, {"a", "twice", SLOW, .source = edition(number)},
              {"b", "twice", .source = edition(number)});
}

static void the_record_of_earlier_code_ages_while_its_key_is_in_use(void **state) {
  const char *store = use_store("store");
  RUN(edited(0));
  RUN(edited(1));
  age_all(store, 10);
  STORED(RUN(edited(1)));
  tritune_store_totals removed;
  OK(tritune_store_prune(rig.settings, 5 * DAY, &removed, &rig.error));
  assert_int_equal(removed.records, 1);
  assert_int_equal(removed.images, 1);
  STORED(RUN(edited(1)));
}

#define HEX "0123456789abcdef0123456789abcdef"

static void clear_and_prune_remove_only_the_stores_own_files(void **state) {
  const char *const foreign[] = {"notes.txt",
                                 HEX,
                                 "v1/" HEX,
                                 "v1/images/notes.txt",
                                 "v1/images/01/notes.txt",
                                 "v1/images/01/" HEX ".bak",
                                 "v1/images/mine/" HEX,
                                 "v1/verdicts/" HEX "/" HEX "/a.json",
                                 "v1/other/01/" HEX,
                                 "../outside/" HEX};
  const char *store = use_store("store");
  for (size_t i = 0; i < COUNT(foreign); i++)
    write_file(format("%s/%s", store, foreign[i]), "mine", 4);
  assert_int_equal(symlink(place("outside"), place("store/v1/images/02")), 0);
  assert_int_equal(symlink(place("outside/" HEX), place("store/v1/images/01/" HEX)), 0);
  for (int clear = 0; clear < 2; clear++) {
    RUN(pair("pair", N));
    write_file(place("store/v1/images/01/" HEX ".0123456789abcdef.tmp"), "half", 4);
    age_all(store, 10);
    tritune_store_totals removed;
    OK(clear ? tritune_store_clear(rig.settings, &removed, &rig.error)
             : tritune_store_prune(rig.settings, DAY, &removed, &rig.error));
    assert_int_equal(removed.records, 1);
    assert_int_equal(removed.images, 1);
    assert_int_equal(count_files(store, ""), COUNT(foreign) - 1);
    for (size_t i = 0; i < COUNT(foreign); i++)
      assert_string_equal(read_file(format("%s/%s", store, foreign[i]), NULL), "mine");
    assert_string_equal(read_file(place("store/v1/images/01/" HEX), NULL), "mine");
  }
}

static void pruning_spares_a_file_that_is_being_written(void **state) {
  write_file(place("store/v1/images/01/" HEX ".0123456789abcdef.tmp"), "half", 4);
  const char *store = use_store("store");
  set("cache_limit", "1");
  OK(tritune_store_prune(rig.settings, 1e-9, NULL, &rig.error));
  assert_int_equal(count_files(store, ".tmp"), 1);
}

/* Each store has another winner for the common problem, and other bytes under one key. */
static void merges_in_any_order_agree(void **state) {
  static const char *const orders[] = {"123", "132", "213", "231", "312", "321", "3311232"};
  for (int i = 1; i <= 3; i++) {
    use_store(format("%d", i));
    WINNER(run_on(quartet("common", N), N, (float)i), format("%d", i));
    RUN(pair(format("own %d", i), N));
    OK(tritune_store_put(rig.settings, "key", format("%d", 5 - i), 1, &rig.error));
  }
  set("require_stored", "on");
  for (size_t o = 0; o < COUNT(orders); o++) {
    const char *store = use_store(orders[o]);
    uint64_t records = 0;
    for (const char *at = orders[o]; *at; at++) {
      tritune_store_totals added;
      OK(tritune_store_merge(rig.settings, place(format("%c", *at)), &added, &rig.error));
      records += added.records;
    }
    assert_int_equal(records, 6);
    WINNER(RUN(quartet("common", N)), "1");
    for (int i = 1; i <= 3; i++) STORED(RUN(pair(format("own %d", i), N)));
    assert_int_equal(count_files(store, ""), count_files(place(orders[0]), ""));
    for (char **path = files_under(store, ""); *path; path++) /* the first line has the checksum */
      assert_string_equal(read_file(*path, NULL),
                          read_file(format("%s%s", place(orders[0]), *path + strlen(store)), NULL));
  }
}

static void merging_skips_damaged_files_and_refuses_a_missing_store(void **state) {
  const char *other = use_store("other");
  RUN(pair("pair", N));
  assert_int_equal(truncate(*files_under(other, "/verdicts/"), 100), 0);
  use_store("store");
  tritune_store_totals added;
  OK(tritune_store_merge(rig.settings, other, &added, &rig.error));
  assert_int_equal(added.records, 0);
  assert_int_equal(added.images, 1);
  SAYS(rig.warnings, "is truncated or altered");
  FAILS(tritune_store_merge(rig.settings, place("absent"), NULL, &rig.error), TRITUNE_SYSTEM,
        "No such file");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(a_record_is_readable_json_under_one_line_of_header),
      TEST(writing_keeps_the_store_near_its_limit),
      TEST(pruning_takes_the_least_recently_used_first),
      TEST(the_record_of_earlier_code_ages_while_its_key_is_in_use),
      TEST(clear_and_prune_remove_only_the_stores_own_files),
      TEST(pruning_spares_a_file_that_is_being_written),
      TEST(merges_in_any_order_agree),
      TEST(merging_skips_damaged_files_and_refuses_a_missing_store),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
