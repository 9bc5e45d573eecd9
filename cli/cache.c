/* tritune cache */
#include "commands.h"
#include "console.h"
#include "table.h"
#include "text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { SHORT_ID = 12 };

static const Flag age_flag = {"older-than", "AGE",
                              "Also remove what was not used for 30d, 12h, 5m"};

static void set_totals(json_object *json, const tritune_store_totals *totals) {
  json_set_count(json, "records", totals->records);
  json_set_count(json, "images", totals->images);
  json_set_count(json, "bytes", totals->bytes);
}

static int print_totals(const Arguments *arguments, const char *lead,
                        const tritune_store_totals *totals) {
  if (option_text(arguments, &json_flag)) {
    json_object *json = json_object_new_object();
    set_totals(json, totals);
    json_print(stdout, json);
    json_object_put(json);
  } else {
    printf("%s %s and %s (%s).\n", lead, phrase_count(totals->records, "record").text,
           phrase_count(totals->images, "image").text, phrase_bytes(totals->bytes).text);
  }
  return 0;
}

static void print_list_json(const Records *records, const tritune_store_totals *totals) {
  json_object *json = json_object_new_object(), *list = json_object_new_array();
  set_totals(json, totals);
  for (size_t i = 0; i < records->count; i++)
    json_object_array_add(list, json_object_get(records->items[i].json));
  json_object_object_add(json, "problems", list);
  json_print(stdout, json);
  json_object_put(json);
}

static void print_list(const Records *records) {
  enum { COLUMNS = 6, WIDEST = 48 };
  int widths[COLUMNS] = {0};
  for (int pass = 0; pass < 2; pass++) {
    for (size_t row = 0; row <= records->count; row++) {
      const char *cells[COLUMNS] = {"id", "name", "arguments", "device", "time", "winner"};
      Phrase id, time = {"-"};
      if (row) {
        const Record *record = &records->items[row - 1];
        const Candidate *winner = record->winner;
        snprintf(id.text, sizeof id.text, "%.*s", SHORT_ID, record->id);
        if (winner && winner->time_us > 0) time = phrase_time(winner->time_us);
        memcpy(cells,
               (const char *[]){id.text, record->name, record->arguments, record->device, time.text,
                                winner ? winner->description : "none"},
               sizeof cells);
      }
      for (int column = 0; column < COLUMNS; column++) {
        bool last = column == COLUMNS - 1;
        if (pass) {
          text_column(stdout, cells[column], last ? 0 : widths[column]);
          const Search *search = row && last ? records->items[row - 1].search : NULL;
          if (search) printf("  (a search of %s)", phrase_count(search->count, "config").text);
          fputs(last ? "\n" : "  ", stdout);
          continue;
        }
        int width = text_print(NULL, cells[column]);
        if (width > widths[column]) widths[column] = width < WIDEST ? width : WIDEST;
      }
    }
  }
  putchar('\n');
}

static int list(const Arguments *arguments) {
  Records records = {.filter = option_text(arguments, &filter_flag),
                     .is_brief = !option_text(arguments, &json_flag)};
  tritune_store_totals totals = {0};
  int status = records_add_store(&records, arguments->settings, &totals);
  if (!status && option_text(arguments, &json_flag)) {
    print_list_json(&records, &totals);
  } else if (!status) {
    if (records.count) print_list(&records);
    print_totals(arguments, "The store holds", &totals);
  }
  records_free(&records);
  return status;
}

static void print_record(const Record *record) {
  table_print(stdout, record);
  const char *note;
  for (size_t i = 0; (note = record_note(record, i)); i++) text_indented(stdout, note, 0);
  fputs("\nid         ", stdout);
  text_print(stdout, record->id);
  printf("\ncreated    %s\n", phrase_date(record->created).text);
  if (!record->key) return;
  json_object_object_foreach(record->key, part, value) {
    text_column(stdout, part, 10);
    putchar(' ');
    text_print(stdout, value ? json_object_get_string(value) : "");
    putchar('\n');
  }
}

static int show(const Arguments *arguments) {
  const char *wanted = arguments->operands[0];
  Records records = {.wanted = wanted};
  int status = records_add_store(&records, arguments->settings, NULL);
  /* A name such as "add" is also hexadecimal, so names come first. */
  bool by_name = false;
  for (size_t i = 0; i < records.count; i++) by_name |= !strcmp(records.items[i].name, wanted);
  size_t shown = 0;
  for (size_t i = 0; i < records.count && !status; i++) {
    const Record *record = &records.items[i];
    bool matches =
        by_name ? !strcmp(record->name, wanted) : !strncmp(record->id, wanted, strlen(wanted));
    if (!matches) continue;
    if (option_text(arguments, &json_flag)) {
      json_print(stdout, record->json);
    } else {
      if (shown) putchar('\n');
      print_record(record);
    }
    shown++;
  }
  if (!status && !shown) status = fail("no record in the store has the name or id '%s'", wanted);
  records_free(&records);
  return status;
}

static int parse_age(const char *text, double *seconds) {
  static const char units[] = "smhd";
  static const double lengths[] = {1, 60, 3600, 86400};
  char *end;
  double count = strtod(text, &end);
  const char *unit = strchr(units, *end);
  /* A bare 30 is refused: taken as seconds when days were meant, it would empty the store. */
  if (!isdigit((unsigned char)*text) || count <= 0 || !*end || !unit || end[1])
    return misuse("--older-than takes a time with a unit of s, m, h or d, not '%s'", text);
  *seconds = count * lengths[unit - units];
  return 0;
}

static int prune(const Arguments *arguments) {
  const char *age = option_text(arguments, &age_flag);
  double seconds = 0;
  if (age && parse_age(age, &seconds)) return MISUSED;
  tritune_store_totals removed = {0};
  tritune_error error;
  if (tritune_store_prune(arguments->settings, seconds, &removed, &error))
    return fail("%s", error.message);
  return print_totals(arguments, "Removed", &removed);
}

static int clear(const Arguments *arguments) {
  tritune_store_totals removed = {0};
  tritune_error error;
  if (tritune_store_clear(arguments->settings, &removed, &error)) return fail("%s", error.message);
  return print_totals(arguments, "Removed", &removed);
}

static int merge(const Arguments *arguments) {
  tritune_store_totals sum = {0};
  int status = 0;
  for (size_t i = 0; i < arguments->operand_count; i++) {
    tritune_store_totals added = {0};
    tritune_error error;
    if (tritune_store_merge(arguments->settings, arguments->operands[i], &added, &error))
      status = fail("%s", error.message);
    sum.records += added.records;
    sum.images += added.images;
    sum.bytes += added.bytes;
  }
  print_totals(arguments, "Added", &sum);
  return status;
}

const Command cache_list_command = {
    .name = "cache list",
    .operands = "",
    .summary = "List the problems in the store",
    .flags = {&filter_flag, &json_flag},
    .settings = "cache_dir",
    .run = list,
};

const Command cache_show_command = {
    .name = "cache show",
    .operands = "NAME|ID",
    .least = 1,
    .most = 1,
    .summary = "Show the ranking and the key of stored problems",
    .details = "The start of an id is enough.\n",
    .flags = {&json_flag},
    .settings = "cache_dir",
    .run = show,
};

const Command cache_prune_command = {
    .name = "cache prune",
    .operands = "",
    .summary = "Remove the least recently used files until the store is within its limit",
    .flags = {&age_flag, &json_flag},
    .settings = "cache_@(dir|limit)",
    .run = prune,
};

const Command cache_clear_command = {
    .name = "cache clear",
    .operands = "",
    .summary = "Remove all of the store's own files",
    .flags = {&json_flag},
    .settings = "cache_dir",
    .run = clear,
};

const Command cache_merge_command = {
    .name = "cache merge",
    .operands = "DIR...",
    .least = 1,
    .most = SIZE_MAX,
    .summary = "Add other stores to this one",
    .details = "The result does not depend on the order. One failure does not stop the others.\n",
    .flags = {&json_flag},
    .settings = "cache_@(dir|limit)",
    .run = merge,
};
