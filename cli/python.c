/* tritune python: the Python package does the work, in the interpreter that is on the PATH. */
#include "commands.h"
#include "console.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int run_python(const Arguments *arguments) {
  static const char *const interpreters[] = {"python", "python3"};
  const char *start[] = {NULL, "-m", "tritune", "python"};
  const char **words =
      must(calloc(sizeof start / sizeof *start + arguments->operand_count + 1, sizeof(char *)));
  memcpy(words, start, sizeof start);
  memcpy(words + sizeof start / sizeof *start, arguments->operands,
         arguments->operand_count * sizeof(char *));
  errno = ENOENT;
  for (size_t i = 0; errno == ENOENT && i < sizeof interpreters / sizeof *interpreters; i++) {
    words[0] = interpreters[i];
    execvp(words[0], (char *const *)words);
  }
  int status = fail("cannot run %s: %s", words[0], strerror(errno));
  free(words);
  return status;
}

const Command python_command = {
    .name = "python",
    .operands = "[ARGUMENT]...",
    .takes_words_as_given = true,
    .summary = "Run a Python program with its Triton kernels tuned by tritune",
    .details =
        "The arguments are Python's, and it needs the Python package tritune. The processes that\n"
        "the program starts are patched too, and each prints a summary when it exits.\n"
        "TRITUNE_PATCH takes a list such as jit,summary,-KERNEL.\n",
    .run = run_python,
};
