/* Commands, their flags and their help. The library's settings are flags too. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <tritune/tritune.h>

typedef struct {
  const char *name;
  const char *value; /* its name in the help; NULL for a switch */
  const char *help;
  char letter;
} Flag;

typedef struct Arguments Arguments;

typedef struct {
  const char *name;          /* "tune", "cache list" */
  const char *operands;      /* for the help */
  size_t least, most;        /* operands */
  bool takes_words_as_given; /* all are operands, but for a --help that comes first */
  const char *summary;
  const char *details;
  const Flag *flags[16]; /* ends with NULL */
  const char *settings;  /* a shell pattern, with ksh's extensions, for those that apply */
  int (*run)(const Arguments *arguments);
} Command;

typedef struct {
  const Flag *flag;
  const char *value;
} Option;

struct Arguments {
  const char **operands;
  size_t operand_count;
  Option *options; /* in the order given */
  size_t option_count;
  tritune_settings *settings; /* NULL for a command that takes none */
};

extern const Flag json_flag, filter_flag;

/* Parses the words after the command's name, and runs it or prints its help. */
int command_run(const Command *command, int count, char **words);

/* The flag's last value, "" for a switch, or NULL if it was not given. */
const char *option_text(const Arguments *arguments, const Flag *flag);
/* Leaves `count` alone if the flag was not given. */
int option_count(const Arguments *arguments, const Flag *flag, uint64_t most, uint64_t *count);

#endif
