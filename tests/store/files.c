/* Many writers, damaged files, and stores that cannot be written. */
#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support.h"

static enum { SOUND, FULL, FATAL } disk;

static bool is_draft(int file) {
  char link[64], path[512] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  return readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".tmp");
}

/* Takes the C library's place. On a bad disk half of a file arrives, and then the write fails or
 * the process dies. */
ssize_t write(int file, const void *bytes, size_t size) { /* NOLINT(readability-inconsistent-*) */
  bool fails = disk != SOUND && is_draft(file);
  ssize_t written = syscall(SYS_write, file, bytes, fails ? size / 2 : size);
  if (fails && disk == FATAL) raise(SIGKILL);
  return fails ? (errno = ENOSPC, -1) : written;
}

enum { WRITERS = 16, PROBLEMS = 6 };

/* The even problems are common to all the writers. */
static tritune_call *problem_of(int writer, int index) {
  return pair(format("%d-%d", index, index % 2 ? writer : 0), N);
}

static void sixteen_writers_lose_no_finished_result_when_some_are_killed(void **state) {
  const char *store = use_store("store");
  int *finished = shared_memory(WRITERS * sizeof *finished), killed = 0;
  pid_t writers[WRITERS];
  set("isolate", "off");
  for (int w = 0; w < WRITERS; w++) {
    if ((writers[w] = start_child())) continue;
    for (int i = 0; i < PROBLEMS; finished[w] = ++i) {
      if (w % 2 && i == w / 2 % PROBLEMS) disk = FATAL;
      RUN(problem_of(w, i));
    }
    _exit((int)rig.warning_count);
  }
  for (int w = 0; w < WRITERS; w++) {
    assert_int_equal(ending_of(writers[w]), w % 2 ? -SIGKILL : 0);
    killed += finished[w] < PROBLEMS;
  }
  assert_int_equal(killed, WRITERS / 2);
  assert_int_equal(count_files(store, ".tmp"), killed);
  set("require_stored", "on");
  for (int w = 0; w < WRITERS; w++)
    for (int i = 0; i < finished[w]; i++) STORED(RUN(problem_of(w, i)));
}

static void a_writer_killed_while_extending_a_record_leaves_the_old_one(void **state) {
  RUN(pair("pair", N));
  pid_t child = start_child();
  if (!child) {
    tritune_call *call = pair("pair", N);
    add_variant(call, N, (variant){"more", "twice", 1, .source = edition(0)});
    disk = FATAL;
    RUN(call);
    _exit(0);
  }
  assert_int_equal(ending_of(child), -SIGKILL);
  STORED(RUN(pair("pair", N)));
}

enum { DAMAGES = 7 };

static void damage(const char *path, int how) {
  size_t size = 0;
  char *bytes = read_file(path, &size);
  const size_t kept[] = {0, 20, size / 2, size - 1, size + 1, size, size};
  if (how == 5) bytes[size - 9] ^= 1;
  if (how == 6) bytes[30] ^= 1; /* the checksum */
  write_file(path, bytes, kept[how]);
}

static void a_truncated_or_altered_record_is_a_miss_and_is_replaced(void **state) {
  const char *store = tritune_settings_get(rig.settings, "cache_dir");
  RUN(pair("pair", N));
  for (int how = 0; how < DAMAGES; how++) {
    damage(*files_under(store, "/verdicts/"), how);
    assert_int_equal(store_totals().records, 0);
    assert_int_equal(count_fresh(RUN(pair("pair", N))), 2);
    assert_int_equal(count_files(store, "/verdicts/"), 1);
    STORED(RUN(pair("pair", N)));
  }
  assert_int_equal(rig.warning_count, 0);
}

static void a_truncated_or_altered_image_is_compiled_again(void **state) {
  const char *store = use_store("store");
  RUN(pair("pair", N));
  for (int how = 0; how < DAMAGES; how++) {
    damage(*files_under(store, "/images/"), how);
    damage(*files_under(store, "/tools/"), how);
    const tritune_report *report = RUN(pair("pair", N));
    CHOICE(report, "stored");
    assert_int_equal(report->compiled, 1);
    STORED(RUN(pair("pair", N)));
  }
}

static void a_sound_file_in_anothers_place_is_a_miss(void **state) {
  const char *store = use_store("store");
  void *bytes = NULL;
  size_t size;
  OK(tritune_store_put(rig.settings, "one", "1", 1, &rig.error));
  const char *one = *files_under(store, "/images/");
  OK(tritune_store_put(rig.settings, "two", "2", 1, &rig.error));
  char **both = files_under(store, "/images/");
  assert_int_equal(rename(one, both[!strcmp(both[0], one)]), 0);
  FAILS(tritune_store_get(rig.settings, "two", &bytes, &size, &rig.error), TRITUNE_NOT_FOUND, "");

  RUN(pair("pair", N));
  const char *record = *files_under(store, "/verdicts/");
  run_on(pair("pair", 2 * N), 2 * N, 1);
  both = files_under(store, "/verdicts/");
  char *other = both[!strcmp(both[0], record)];
  unlink(other);
  assert_int_equal(
      rename(record, format("%.*s%s", (int)strlen(other) - 32, other, basename(record))), 0);
  assert_int_equal(count_fresh(run_on(pair("pair", 2 * N), 2 * N, 1)), 2);
}

static void launch_thrice_with_one_warning(const char *cause) {
  for (int i = 0; i < 3; i++) CHOICE(RUN(pair(format("new %d", i), N)), "tuned");
  SAYS(rig.warnings, "results are not being stored");
  SAYS(rig.warnings, cause);
  assert_int_equal(rig.warning_count, 1);
}

static void a_full_disk_costs_one_warning(void **state) {
  const char *store = use_store("store");
  pid_t child = start_child();
  if (!child) disk = FULL, launch_thrice_with_one_warning("No space left"), _exit(0);
  assert_int_equal(ending_of(child), 0);
  assert_int_equal(count_files(store, ""), 0);
}

static void a_read_only_store_serves_and_costs_one_warning(void **state) {
  const char *store = use_store("store");
  RUN(pair("pair", N));
  pid_t child = start_child();
  if (!child) {
    lose_write_access(store);
    STORED(RUN(pair("pair", N)));
    assert_int_equal(rig.warning_count, 0);
    launch_thrice_with_one_warning("Permission denied");
    _exit(0);
  }
  int ending = ending_of(child);
  make_writable(store, true);
  assert_int_equal(ending, 0);
}

static void a_file_in_the_stores_place_costs_one_warning(void **state) {
  write_file(use_store("file"), "mine", 4);
  launch_thrice_with_one_warning("Not a directory");
  assert_string_equal(read_file(place("file"), NULL), "mine");
}

static void the_store_is_under_xdg_or_home_and_without_them_costs_one_warning(void **state) {
  pid_t child = start_child();
  if (!child) {
    set("cache_dir", "");
    setenv("HOME", place("home"), 1);
    setenv("XDG_CACHE_HOME", place("xdg"), 1);
    RUN(pair("pair", N));
    unsetenv("XDG_CACHE_HOME");
    RUN(pair("pair", N));
    unsetenv("HOME");
    launch_thrice_with_one_warning("HOME");
    _exit(0);
  }
  assert_int_equal(ending_of(child), 0);
  assert_int_equal(count_files(place("xdg/tritune/v1/verdicts"), ""), 1);
  assert_int_equal(count_files(place("home/.cache/tritune/v1/verdicts"), ""), 1);
}

static void with_the_cache_off_nothing_is_read_or_written(void **state) {
  const char *store = use_store("store");
  RUN(pair("pair", N));
  size_t files = count_files(store, "");
  set("cache", "off");
  const tritune_report *report = RUN(pair("pair", N));
  assert_int_equal(count_fresh(report), 2);
  assert_int_equal(report->compiled, 1);
  assert_int_equal(count_files(store, ""), files);
}

static void a_newer_format_is_left_alone(void **state) {
  static const char later[] = "tritune something 2 of another form\nentirely";
  const char *old = use_store("old");
  RUN(pair("pair", N));
  const char *store = use_store("store");
  copy_files(old, store);
  write_file(place("store/v2/verdicts/record"), "", 0);
  char **paths = files_under(store, "");
  for (char **path = paths; *path; path++) write_file(*path, later, strlen(later));

  assert_int_equal(count_fresh(RUN(pair("pair", N))), 2);
  assert_int_equal(store_totals().records, 1);
  tritune_store_totals added;
  OK(tritune_store_merge(rig.settings, old, &added, &rig.error));
  assert_int_equal(added.records + added.images, 0);
  set("cache_limit", "1");
  OK(tritune_store_prune(rig.settings, 1e-9, NULL, &rig.error));
  OK(tritune_store_clear(rig.settings, NULL, &rig.error));
  assert_int_equal(count_files(store, ""), 5);
  for (char **path = paths; *path; path++) assert_string_equal(read_file(*path, NULL), later);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(sixteen_writers_lose_no_finished_result_when_some_are_killed),
      TEST(a_writer_killed_while_extending_a_record_leaves_the_old_one),
      TEST(a_truncated_or_altered_record_is_a_miss_and_is_replaced),
      TEST(a_truncated_or_altered_image_is_compiled_again),
      TEST(a_sound_file_in_anothers_place_is_a_miss),
      TEST(a_full_disk_costs_one_warning),
      TEST(a_read_only_store_serves_and_costs_one_warning),
      TEST(a_file_in_the_stores_place_costs_one_warning),
      TEST(the_store_is_under_xdg_or_home_and_without_them_costs_one_warning),
      TEST(with_the_cache_off_nothing_is_read_or_written),
      TEST(a_newer_format_is_left_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
