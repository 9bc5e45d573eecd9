/* A problem's records, as the tuner recalls them and as the command shows them. After a byte of
 * options come up to three, with a zero byte between them. */
#include "cli/html.h"
#include "cli/table.h"
#include "fuzz.h"
#include "tuning/tuning.h"

enum { REQUIRE_STORED = 1, FIRST_CONFIG = 2, FROM_EXCHANGE = 4, WHOLE_FILE = 8 };

static tt_address address;
static char *published;

static tritune_status put(void *user, const char *key, const char *value, tritune_error *error) {
  return TRITUNE_OK;
}

static tritune_status get(void *user, const char *key, double seconds, char **value,
                          tritune_error *error) {
  return published ? (*value = strdup(published), TRITUNE_OK) : TRITUNE_NOT_FOUND;
}

static void collect(void *records, const char *json) {
  records_add(records, json);
}

/* No record may put a terminal's escape or a page's script into what is shown. */
static void show_store(void) {
  Records records = {0};
  char *shown;
  size_t size;
  OK(tritune_store_list(settings, collect, &records, NULL, &failure));
  records_sort(&records);
  FILE *to = open_memstream(&shown, &size);
  if (records.count) html_print(to, &records);
  fflush(to);
  CHECK(!strstr(shown, "<script"));
  for (size_t i = 0; i < records.count; i++) table_print(to, &records.items[i]);
  fclose(to);
  CHECK(!memchr(shown, '\033', size));
  free(shown);
  records_free(&records);
}

static void write_whole_file(input in) {
  tt_path path =
      tt_path_format("%s/v1/verdicts/%s/%s/%032d", settings->cache_dir,
                     tt_hash_hex(address.name).text, tt_hash_hex(address.problem).text, 0);
  OK(tt_file_write(path.text, in.data, in.size, &failure));
}

bool fuzz_one(input in) {
  uint64_t options = take_number(&in, 1);
  set("require_stored", options & REQUIRE_STORED ? "on" : "off");
  set("first_config", options & FIRST_CONFIG ? "on" : "off");
  published = options & FROM_EXCHANGE ? string_of(take_until(&in, 0)) : NULL;
  if (options & WHOLE_FILE) write_whole_file(take_until(&in, 0));
  for (int i = 0; i < 3 && in.size; i++) {
    char *json = string_of(take_until(&in, 0));
    CHECK(tt_store_add(settings, address, json));
    free(json);
  }
  show_store();
  bool accepted = dry_tune(published ? "shared" : "stored");
  free(published);
  remove_tree(settings->cache_dir);
  return accepted;
}

static void keep_record(void *text, tt_hash id, const char *json) {
  tt_text_add(text, "%s", json);
}

/* With the value in each candidate in turn: as it is, and where another candidate is to be tuned.
 */
static void seed_with(input record, const char *key, const char *value) {
  for (size_t i = 0; i < 3; i++) {
    json_object *changed = json_tokener_parse(record.data);
    json_object *list = tt_json_get(changed, "candidates", json_type_array);
    json_object_object_add(json_object_array_get_idx(list, i), key, json_tokener_parse(value));
    SEED(BYTE(0), STRING(tt_json_line(changed)));
    json_object_array_del_idx(list, (i + 1) % 3, 1);
    TRY(BYTE(0), STRING(tt_json_line(changed)));
    json_object_put(changed);
  }
}

void fuzz_start(void) {
  set("cache", "on");
  tritune_exchange exchange = {sizeof exchange, 0, 2, NULL, put, get};
  OK(tritune_settings_set_exchange(settings, &exchange, &failure));
  tritune_call *call = dry_call();
  tt_tuning *tuning;
  OK(tt_tuning_open(&(tt_question){call, NULL, dry_buffers, DRY_BUFFERS}, &tuning, &failure));
  address = tuning->problem->address;
  tt_tuning_free(tuning);
  tritune_call_free(call);

  tt_text text = {0};
  CHECK(dry_tune("tuned"));
  tt_store_visit(settings, address, keep_record, &text);
  input record = STRING(tt_text_get(&text));
  const input failures =
      LITERAL("{\"format\":1,\"notes\":[\"<script>\\u001b\"],\"candidates\":["
              "{\"verdict\":\"timed out\",\"limit_seconds\":1e1,\"retry\":true},"
              "{\"verdict\":\"wrong result\",\"message\":\"m\",\"trusted\":true},"
              "{\"verdict\":\"execution failed\"},{\"verdict\":\"not reached\"}]}");
  SEED(BYTE(0), record, BYTE(0), failures);
  SEED(BYTE(REQUIRE_STORED), record);
  seed_with(record, "spread_us", "-1");
  seed_with(record, "time_us", "1e-320");
  seed_with(record, "time_us", "1e308");
  SEED(BYTE(FROM_EXCHANGE), record, BYTE(0), record);
  SEED(BYTE(WHOLE_FILE), LITERAL("tritune verdicts 1 0\n{}\0"), record);
  tt_text_free(&text);
}
