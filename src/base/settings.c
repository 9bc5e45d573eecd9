#include "base/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/buckets.h"
#include "base/text.h"

typedef struct unit {
  const char *suffix;
  double factor;
} unit;

static bool parse_scaled(const char *text, const unit *units, double most, double *value) {
  if (!isdigit((unsigned char)text[*text == '.'])) return false;
  char *rest;
  double number = strtod_l(text, &rest, tt_plain_locale());
  rest += strspn(rest, " ");
  while (*rest && units->suffix && strcasecmp(rest, units->suffix) != 0) units++;
  if (*rest && !units->suffix) return false;
  *value = *rest ? number * units->factor : number;
  return *value <= most;
}

static const unit no_units[] = {{0}};

static bool parse_flag(const char *text, void *field) {
  static const char *const words[] = {"0", "1", "off", "on", "false", "true", "no", "yes"};
  for (size_t i = 0; i < TT_COUNT(words); i++)
    if (!strcasecmp(text, words[i])) return *(bool *)field = i % 2, true;
  return false;
}

static bool parse_number(const char *text, void *field) {
  return parse_scaled(text, no_units, 1e9, field);
}

static bool parse_seconds(const char *text, void *field) {
  static const unit units[] = {{"us", 1e-6},
                               {"ms", 1e-3},
                               {"s", 1},
                               {"sec", 1},
                               {"secs", 1},
                               {"second", 1},
                               {"seconds", 1},
                               {"m", 60},
                               {"min", 60},
                               {"mins", 60},
                               {"minute", 60},
                               {"minutes", 60},
                               {"h", 3600},
                               {"hour", 3600},
                               {"hours", 3600},
                               {"d", 86400},
                               {"day", 86400},
                               {"days", 86400},
                               {0}};
  return parse_scaled(text, units, 1e9, field);
}

static bool parse_count(const char *text, void *field) {
  double value;
  if (!parse_scaled(text, no_units, 1e9, &value)) return false;
  *(uint64_t *)field = (uint64_t)value;
  return value == (double)(uint64_t)value;
}

static bool parse_bytes(const char *text, void *field) {
#define SPELLINGS(letter, factor)                                                                  \
  {letter, factor}, {letter "B", factor}, {letter "i", factor}, {                                  \
    letter "iB", factor                                                                            \
  }
  static const unit units[] = {SPELLINGS("K", 0x1p10),
                               SPELLINGS("M", 0x1p20),
                               SPELLINGS("G", 0x1p30),
                               SPELLINGS("T", 0x1p40),
                               {"B", 1},
                               {0}};
  double value;
  if (!parse_scaled(text, units, 0x1p60, &value)) return false;
  *(uint64_t *)field = (uint64_t)value;
  return value == 0 || value >= 1; /* "0.5" must not become 0, which lifts a limit */
}

static bool parse_text(const char *text, void *field) {
  *(const char **)field = text;
  return true;
}

static bool parse_path(const char *text, void *field) {
  return *text != '~' && parse_text(text, field); /* what tidy could not expand */
}

static bool parse_buckets(const char *text, void *field) {
  const char *rest = text;
  for (tt_bucket_rule rule; tt_bucket_rule_read(&rest, &rule);) continue;
  return !*rest && parse_text(text, field);
}

static bool parse_cache_state(const char *text, void *field) {
  bool warm = !strcasecmp(text, "warm");
  *(tt_setting_cache_state *)field = warm ? TT_WARM : TT_COLD;
  return warm || !strcasecmp(text, "cold");
}

const char *const tt_effort_names[] = {"quick", "full", "exhaustive"};

static bool parse_effort(const char *text, void *field) {
  tt_setting_effort effort = TT_EXHAUSTIVE;
  while (effort && strcasecmp(text, tt_effort_names[effort]) != 0) effort--;
  *(tt_setting_effort *)field = effort;
  return !strcasecmp(text, tt_effort_names[effort]);
}

/* Each kind's public name, and what to say about a value that is not of it. */
#define KIND_flag "bool", "on or off"
#define KIND_number "number", "a number that is not negative"
#define KIND_seconds "seconds", "a time such as 1.5, 200ms or 2m"
#define KIND_count "count", "a whole number that is not negative"
#define KIND_bytes "bytes", "a size such as 4096, 64M or 2G"
#define KIND_text "text", "text"
#define KIND_path "text", "a path, where only ~ itself stands for HOME, which must be set"
#define KIND_buckets "text", "rules such as M=pow2 or M=16/64/256, with up to 256 bounds that rise"
#define KIND_cache_state "cold|warm", "cold or warm"
#define KIND_effort "quick|full|exhaustive", "quick, full or exhaustive"
#define ROW_OF(name, kind, initial, help, kind_name, expected)                                     \
  {{#name, kind_name, initial, help},                                                              \
   expected,                                                                                       \
   parse_##kind,                                                                                   \
   offsetof(tritune_settings, name),                                                               \
   sizeof(tt_setting_##kind)},
#define ROW_EXPANDED(...) ROW_OF(__VA_ARGS__)
#define ROW(name, kind, initial, help) ROW_EXPANDED(name, kind, initial, help, KIND_##kind)

static const struct row {
  tritune_setting setting;
  const char *expected;
  bool (*parse)(const char *text, void *field);
  size_t offset, size;
} table[] = {TT_SETTINGS(ROW)};

const tritune_setting *tritune_setting_at(size_t index) {
  return index < TT_COUNT(table) ? &table[index].setting : NULL;
}

static size_t find(const char *name) {
  size_t index = 0;
  while (index < TT_COUNT(table) && (!name || strcmp(name, table[index].setting.name) != 0))
    index++;
  return index;
}

static bool is_text(const struct row *row) {
  return row->parse == parse_text || row->parse == parse_path || row->parse == parse_buckets;
}

/* With no unit, and the same in every locale. */
static const char *plain_text(tt_pool *pool, const struct row *row, const void *field) {
  if (row->parse == parse_flag) return *(const bool *)field ? "1" : "0";
  if (row->parse == parse_cache_state)
    return *(const tt_setting_cache_state *)field == TT_WARM ? "warm" : "cold";
  if (row->parse == parse_effort) return tt_effort_names[*(const tt_setting_effort *)field];
  if (is_text(row)) return tt_pool_string(pool, *(const char *const *)field);
  char text[40];
  locale_t previous = uselocale(tt_plain_locale());
  if (row->parse == parse_count || row->parse == parse_bytes)
    snprintf(text, sizeof text, "%llu", (unsigned long long)*(const uint64_t *)field);
  else
    snprintf(text, sizeof text, "%.12g", *(const double *)field);
  uselocale(previous);
  return strcmp(text, "0") ? tt_pool_string(pool, text) : "0";
}

/* A Dockerfile, a .env file or Python passes on what a shell would have expanded or dropped. */
static const char *tidy(tt_pool *pool, const struct row *row, const char *value) {
  const char *home = getenv("HOME");
  if (row->parse == parse_path && *value == '~' && (!value[1] || value[1] == '/') && home &&
      *home) {
    size_t size = strlen(home) + strlen(value);
    char *path = TT_NEW(pool, char, size);
    if (path) snprintf(path, size, "%s%s", home, value + 1);
    return path;
  }
  if (is_text(row)) return value;
  while (isspace((unsigned char)*value)) value++;
  size_t length = strlen(value);
  while (length && isspace((unsigned char)value[length - 1])) length--;
  return value[length] ? tt_pool_format(pool, "%.*s", (int)length, value) : value;
}

static tritune_status assign(tritune_settings *settings, size_t index, const char *label,
                             const char *value, tritune_error *error) {
  const struct row *row = &table[index];
  union {
    uint64_t bits;
    const char *text;
  } parsed = {0};
  if (!(value = tidy(&settings->pool, row, value))) return tt_no_memory(error);
  if (!row->parse(value, &parsed))
    return tt_invalid(error, "%s is \"%s\", but must be %s", label, value, row->expected);
  const char *text = plain_text(&settings->pool, row, &parsed);
  if (!text) return tt_no_memory(error);
  if (is_text(row)) parsed.text = text;
  memcpy((char *)settings + row->offset, &parsed, row->size);
  settings->texts[index] = text;
  return TRITUNE_OK;
}

tritune_status tt_settings_copy(const tritune_settings *settings, tritune_settings **copy,
                                tritune_error *error) {
  tritune_settings *made = calloc(1, sizeof *made);
  if (!made) return tt_no_memory(error);
  if (settings) *made = *settings;
  made->pool = (tt_pool){0};
  for (size_t i = 0; i < TT_COUNT(table); i++) {
    char variable[64];
    snprintf(variable, sizeof variable, "TRITUNE_%s", table[i].setting.name);
    for (char *c = variable; *c; c++)
      if (*c >= 'a' && *c <= 'z') *c -= 'a' - 'A';
    const char *value = settings ? settings->texts[i] : getenv(variable);
    if (!value || !*value) value = table[i].setting.default_value;
    tritune_status status = assign(made, i, variable, value, error);
    if (status) return tritune_settings_free(made), status;
  }
  *copy = made;
  return TRITUNE_OK;
}

tritune_status tritune_settings_create(tritune_settings **settings, tritune_error *error) {
  return tt_settings_copy(NULL, settings, error);
}

tritune_status tritune_settings_set(tritune_settings *settings, const char *name, const char *value,
                                    tritune_error *error) {
  if (!settings || !name || !value) return tt_invalid(error, "a setting's name or value is NULL");
  size_t index = find(name);
  if (index == TT_COUNT(table)) return tt_invalid(error, "there is no setting named \"%s\"", name);
  return assign(settings, index, name, value, error);
}

const char *tritune_settings_get(const tritune_settings *settings, const char *name) {
  size_t index = find(name);
  return settings && index < TT_COUNT(table) ? settings->texts[index] : NULL;
}

void tritune_settings_set_progress(tritune_settings *settings, tritune_progress_fn progress,
                                   void *user) {
  if (!settings) return;
  settings->progress = progress;
  settings->progress_user = user;
}

tritune_status tritune_settings_set_exchange(tritune_settings *settings,
                                             const tritune_exchange *exchange,
                                             tritune_error *error) {
  tritune_exchange read = {0};
  if (!settings) return tt_invalid(error, "the settings are NULL");
  if (exchange) {
    TT_TRY(TT_STRUCT_READ(tritune_exchange, get, &read, exchange, error));
    if (read.rank >= read.ranks)
      return tt_invalid(error, "rank %u is not among %u ranks, which count from 0", read.rank,
                        read.ranks);
    if (!read.put != !read.get) return tt_invalid(error, "an exchange needs both put and get");
  }
  settings->exchange = read;
  return TRITUNE_OK;
}

void tritune_settings_free(tritune_settings *settings) {
  if (!settings) return;
  tt_pool_free(&settings->pool);
  free(settings);
}
