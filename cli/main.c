/* The tritune command: finds the command that the first words name. */
#include "commands.h"
#include "console.h"
#include "files.h"

#include <errno.h>
#include <locale.h>
#include <string.h>

static const Command *const commands[] = {&devices_command,
                                          &inspect_command,
                                          &compile_command,
                                          &run_command,
                                          &tune_command,
                                          &bundle_inspect_command,
                                          &bundle_merge_command,
                                          &bundle_embed_command,
                                          &cache_list_command,
                                          &cache_show_command,
                                          &cache_prune_command,
                                          &cache_clear_command,
                                          &cache_merge_command,
                                          &report_command,
                                          &python_command,
                                          &doctor_command,
                                          NULL};

/* Lists the commands whose name starts with `group`. */
static void print_overview(FILE *to, const char *group) {
  fputs("Usage: tritune COMMAND [OPTION]... [ARGUMENT]...\n\n"
        "Compile, launch and autotune Triton kernels.\n\nCommands:\n",
        to);
  for (const Command *const *command = commands; *command; command++)
    if (!strncmp((*command)->name, group, strlen(group)))
      fprintf(to, "  %-16s%s\n", (*command)->name, (*command)->summary);
  fputs("\n'tritune COMMAND --help' describes a command, and 'tritune --version' the library.\n"
        "Exit status: 0 success, 1 failure, 2 wrong usage, 130 interrupted.\n",
        to);
}

static int dispatch(int count, char **words) {
  if (count == 1 && !strcmp(words[0], "--version")) {
    printf("tritune %s\n", tritune_version());
    return 0;
  }
  const char *group = "";
  if (count && !strcmp(words[0], "cache")) group = "cache ";
  if (count && !strcmp(words[0], "bundle")) group = "bundle ";
  int skip = *group ? 1 : 0;
  if (count == skip) {
    print_overview(stderr, group);
    return MISUSED;
  }
  const char *name = words[skip++];
  if (!strcmp(name, "--help") || !strcmp(name, "-h")) {
    print_overview(stdout, group);
    return 0;
  }
  for (const Command *const *command = commands; *command; command++) {
    const char *full = (*command)->name;
    if (!strncmp(full, group, strlen(group)) && !strcmp(full + strlen(group), name))
      return command_run(*command, count - skip, words + skip);
  }
  return misuse("unknown command '%s%s'\nTry 'tritune %s--help'.", group, name, group);
}

int main(int argc, char **argv) {
  setlocale(LC_CTYPE, "C.UTF-8");
  console_start();
  int status = dispatch(argc - 1, argv + 1);
  if ((fflush(stdout) || ferror(stdout)) && !status)
    status = fail("cannot write to the standard output: %s", strerror(errno));
  return outputs_commit(status);
}
