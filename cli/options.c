#include "options.h"

#include "console.h"
#include "text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const Flag json_flag = {"json", NULL, "Report in JSON"};
const Flag filter_flag = {"filter", "PATTERN", "Only problems whose name matches, as in 'matmul*'"};
static const Flag verbose_flag = {"verbose", NULL, "Show all of the library's log", 'v'};
static const Flag help_flag = {"help", NULL, "Show this help", 'h'};

static bool takes_setting(const Command *command, const tritune_setting *setting) {
  return command->settings && !fnmatch(command->settings, setting->name, FNM_EXTMATCH);
}

static bool is_switch(const tritune_setting *setting) {
  return !strcmp(setting->kind, "bool");
}

static Phrase flag_name(const tritune_setting *setting) {
  Phrase name;
  snprintf(name.text, sizeof name.text, "%s", setting->name);
  for (char *c = name.text; (c = strchr(c, '_'));) *c = '-';
  return name;
}

/* Prints and frees the label, and wraps the help beside it. */
static void print_entry(char *label, const char *help) {
  enum { INDENT = 30, WIDTH = 100 };
  int column = printf("  %s", label);
  free(label);
  for (bool first = true; *help; first = false) {
    int length = (int)strcspn(help, " ");
    if (first ? column >= INDENT : column + 1 + length > WIDTH) column = printf("\n") - 1;
    column += printf("%*s%.*s", first || !column ? INDENT - column : 1, "", length, help);
    help += length + (help[length] == ' ');
  }
  putchar('\n');
}

static void print_flag(const Flag *flag) {
  const char *value = flag->value ? flag->value : "";
  print_entry(flag->letter ? format_text("-%c, --%s %s", flag->letter, flag->name, value)
                           : format_text("--%s %s", flag->name, value),
              flag->help);
}

static void print_setting(const tritune_setting *setting) {
  char *kind = must(strdup(setting->kind));
  if (!strchr(kind, '|'))
    for (char *c = kind; *c; c++) *c = (char)toupper(*c);
  const char *value = setting->default_value;
  char *help = format_text(value && *value ? "%s [%s]" : "%s", setting->help, value);
  print_entry(is_switch(setting) ? format_text("--[no-]%s", flag_name(setting).text)
                                 : format_text("--%s %s", flag_name(setting).text, kind),
              help);
  free(help);
  free(kind);
}

static void print_help(const Command *command) {
  printf("Usage: tritune %s [OPTION]...%s%s\n\n%s.\n", command->name, *command->operands ? " " : "",
         command->operands, command->summary);
  if (command->details) printf("\n%s", command->details);
  puts("\nOptions:");
  for (const Flag *const *flag = command->flags; *flag; flag++) print_flag(*flag);
  print_flag(&verbose_flag);
  print_flag(&help_flag);
  if (!command->settings) return;
  puts("\nSettings, with their defaults. Each is also a variable, as in TRITUNE_CACHE_DIR.\n"
       "BYTES take K, M or G; SECONDS take us, ms, s, m, h or d.");
  const tritune_setting *setting;
  for (size_t i = 0; (setting = tritune_setting_at(i)); i++)
    if (takes_setting(command, setting)) print_setting(setting);
}

/* One word that starts with a dash. */
typedef struct {
  const char *text;
  int length;        /* of the part before any '=' */
  const char *value; /* after the '=' */
  char **rest;       /* the words that follow */
} Word;

static bool word_is(const Word *word, const char *prefix, const char *name) {
  size_t skip = strlen(prefix), length = strlen(name);
  return (size_t)word->length == skip + length && !strncmp(word->text, prefix, skip) &&
         !strncmp(word->text + skip, name, length);
}

static bool word_names(const Word *word, const Flag *flag) {
  return word_is(word, "--", flag->name) ||
         (flag->letter && word_is(word, "-", (char[]){flag->letter, 0}));
}

static int take_value(Word *word, bool wanted) {
  if (!wanted && word->value) return misuse("%.*s takes no value", word->length, word->text);
  if (word->value) return 0;
  if (wanted && (!*word->rest || !strncmp(*word->rest, "--", 2)))
    return misuse("%s needs a value", word->text);
  word->value = wanted ? *word->rest++ : "";
  return 0;
}

static int take_setting(const Command *command, Word *word, tritune_settings *settings) {
  const tritune_setting *setting;
  for (size_t i = 0; (setting = tritune_setting_at(i)); i++) {
    if (!takes_setting(command, setting)) continue;
    Phrase name = flag_name(setting);
    bool negated = is_switch(setting) && word_is(word, "--no-", name.text);
    if (!negated && !word_is(word, "--", name.text)) continue;
    if (is_switch(setting) && !negated && !word->value) word->value = "true";
    if (take_value(word, !negated)) return MISUSED;
    tritune_error error;
    if (tritune_settings_set(settings, setting->name, negated ? "false" : word->value, &error))
      return misuse("--%s: %s", name.text, error.message);
    return 0;
  }
  return misuse("unknown option %.*s", word->length, word->text);
}

static int take_option(const Command *command, Word *word, Arguments *arguments) {
  if (word_names(word, &verbose_flag)) {
    console_be_verbose();
    return take_value(word, false);
  }
  for (const Flag *const *flag = command->flags; *flag; flag++) {
    if (!word_names(word, *flag)) continue;
    if (take_value(word, (*flag)->value)) return MISUSED;
    arguments->options[arguments->option_count++] = (Option){*flag, word->value};
    return 0;
  }
  return take_setting(command, word, arguments->settings);
}

static int parse(const Command *command, char **words, Arguments *arguments) {
  tritune_error error;
  if (command->settings) {
    if (tritune_settings_create(&arguments->settings, &error)) return misuse("%s", error.message);
    tritune_settings_set_progress(arguments->settings, console_progress, NULL);
  }
  for (bool options = true; *words;) {
    const char *text = *words++;
    if (!options || text[0] != '-' || !text[1]) {
      arguments->operands[arguments->operand_count++] = text;
    } else if (!strcmp(text, "--")) {
      options = false;
    } else {
      int length = (int)strcspn(text, "=");
      Word word = {text, length, text[length] ? text + length + 1 : NULL, words};
      if (take_option(command, &word, arguments)) return MISUSED;
      words = word.rest;
    }
  }
  if (arguments->operand_count < command->least)
    return misuse("%s needs %s", command->name, command->operands);
  if (arguments->operand_count > command->most)
    return misuse("unexpected argument '%s'", arguments->operands[command->most]);
  return 0;
}

int command_run(const Command *command, int count, char **words) {
  int own = command->takes_words_as_given && count ? 1 : count;
  for (int i = 0; i < own && strcmp(words[i], "--") != 0; i++) {
    if (!word_names(&(Word){words[i], (int)strlen(words[i])}, &help_flag)) continue;
    print_help(command);
    return 0;
  }
  if (command->takes_words_as_given)
    return command->run(&(Arguments){(const char **)words, (size_t)count});
  Arguments arguments = {.operands = must(calloc(count + 1, sizeof(char *))),
                         .options = must(calloc(count + 1, sizeof(Option)))};
  int status = parse(command, words, &arguments);
  if (!status) status = command->run(&arguments);
  if (status == MISUSED) fprintf(stderr, "Try 'tritune %s --help'.\n", command->name);
  tritune_settings_free(arguments.settings);
  free(arguments.operands);
  free(arguments.options);
  return status;
}

const char *option_text(const Arguments *arguments, const Flag *flag) {
  for (size_t i = arguments->option_count; i--;)
    if (arguments->options[i].flag == flag) return arguments->options[i].value;
  return NULL;
}

int option_count(const Arguments *arguments, const Flag *flag, uint64_t most, uint64_t *count) {
  const char *text = option_text(arguments, flag), *at = text;
  if (!text || (scan_count(&at, most, count) && !*at)) return 0;
  return misuse("--%s takes a whole number from 0 to %" PRIu64 ", not '%s'", flag->name, most,
                text);
}
