/* A capture, tuned as a batch does it. The input is the header's members on a line, two bytes of
 * length and the call's message, then the rest; the checksums are put right. */
#include "base/json.h"
#include "fuzz.h"
#include "store/sealed.h"

static void check_problem(void *user, const tritune_report *report, const char *why) {
  CHECK(why ? *why : report->winner != NULL);
  if (report->outcome_count) check_report(report, report->winner);
}

bool fuzz_one(input in) {
  input members = take_until(&in, '\n');
  tt_bytes call = wrap(take(&in, take_number(&in, 2)), true);
  tt_text body = {0};
  tt_text_add(&body, "{\"call_bytes\":%zu,%.*s\n", call.size, (int)members.size, members.data);
  tt_text_add_bytes(&body, call.data, call.size);
  tt_text_add_bytes(&body, in.data, in.size);
  OK(tt_sealed_write(scratch_path("in/one.capture").text, "capture", body.data, body.length,
                     &failure));
  tt_text_free(&body);
  free(call.data);

  tritune_batch *batch;
  OK(tritune_batch_create(settings, &batch, &failure));
  OK(tritune_batch_add_captures(batch, scratch_path("in").text, 0, &failure));
  bool accepted = succeeded(tritune_batch_tune(batch, NULL, check_problem, NULL, &failure));
  tritune_batch_free(batch);
  return accepted;
}

static void put_json(json_object *header, const char *key, const char *json) {
  json_object_object_add(header, key, json_tokener_parse(json));
}

static void seed_file(input file) {
  take_until(&file, '\n');
  char *line = string_of(take_until(&file, '\n'));
  json_object *header = json_tokener_parse(line);
  input call = take(&file, tt_json_count(header, "call_bytes", SIZE_MAX));
  input message = unwrap(call.data, call.size);
  input length = {(char *)&(uint16_t){(uint16_t)message.size}, 2};
  json_object_object_del(header, "call_bytes");
  SEED(STRING(tt_json_line(header) + 1), LITERAL("\n"), length, message, file);

  static const char code[32] = {[16] = 8}; /* a key, a size, and so many bytes */
  put_json(header, "code_bytes", "32");
  put_json(header, "by_backend", "[1]");
  put_json(header, "rejected",
           "[{\"verdict\":\"spills\",\"identity\":\"0123456789abcdef0123456789abcdef\"}]");
  SEED(STRING(tt_json_line(header) + 1), LITERAL("\n"), length, message, {code, sizeof code}, file);

  json_object *buffers = tt_json_get(header, "buffers", json_type_array);
  put_json(json_object_array_get_idx(buffers, 0), "bytes", "0");
  CHECK(!TRY(STRING(tt_json_line(header) + 1), LITERAL("\n"), length, message, {code, sizeof code},
             file));
  json_object_put(header);
  free(line);
}

void fuzz_start(void) {
  set("in_place", "on"); /* as for a table of pointers: a failure then finds no guards to rebuild */
  launches_left = 0;
  CHECK(dry_tune("none"));
  dry_rewind();
  set("in_place", "off");

  set("capture", scratch_path("out").text);
  set("capture_limit", "48");
  CHECK(dry_tune("tuned"));
  each_file(scratch_path("out/*").text, seed_file);
}
