/* What the user sees on stderr, and what Ctrl-C does. */
#ifndef CLI_CONSOLE_H
#define CLI_CONSOLE_H

#include <stdio.h>
#include <tritune/tritune.h>

/* A function of the command line that returns int returns one of these, or 0. By then the cause
 * has been printed. */
enum { FAILED = 1, MISUSED = 2, INTERRUPTED = 130 };

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* Installs the signal handlers and the library's log callback. */
void console_start(void);
void console_be_verbose(void);
/* Whether the stream is a terminal that takes colours. */
bool console_has_color(FILE *stream);

PRINTF_LIKE void print_error(const char *format, ...);
PRINTF_LIKE void print_warning(const char *format, ...);
#define fail(...) (print_error(__VA_ARGS__), FAILED)
#define misuse(...) (print_error(__VA_ARGS__), MISUSED)

/* Ends the program if a small allocation failed. */
__attribute__((returns_nonnull)) void *must(void *allocation);
PRINTF_LIKE __attribute__((returns_nonnull)) char *format_text(const char *format, ...);

/* Between these two, the library's progress is shown on a terminal, and the first Ctrl-C cancels
 * the work through console_progress. Elsewhere Ctrl-C ends the program at once. */
void work_begin(void);
int work_end(tritune_status status, const tritune_error *error);
bool work_interrupted(void);
bool console_progress(void *user, const tritune_progress *progress);
void console_clear_progress(void);

#endif
