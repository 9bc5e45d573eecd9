#include "console.h"

#include "files.h"
#include "text.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_bool working, interrupted;
static tritune_level least_level = TRITUNE_WARNING;
static bool progress_shown; /* under stderr's lock */

static bool is_terminal(FILE *stream) {
  const char *kind = getenv("TERM");
  return isatty(fileno(stream)) && !(kind && !strcmp(kind, "dumb"));
}

bool console_has_color(FILE *stream) {
  const char *refusal = getenv("NO_COLOR");
  return is_terminal(stream) && !(refusal && *refusal);
}

void console_clear_progress(void) {
  flockfile(stderr);
  if (progress_shown) fputs("\r\033[K", stderr);
  progress_shown = false;
  fflush(stderr);
  funlockfile(stderr);
}

static void print_message(const char *kind, const char *message) {
  flockfile(stderr);
  console_clear_progress();
  fprintf(stderr, "tritune: %s", kind);
  text_write(stderr, message, strlen(message), TEXT_LINES);
  fputc('\n', stderr);
  funlockfile(stderr);
}

void *must(void *allocation) {
  if (allocation) return allocation;
  print_message("", "out of memory");
  outputs_abandon();
  _exit(FAILED);
}

static char *format_list(const char *format, va_list values) {
  char *text = NULL;
  return must(vasprintf(&text, format, values) < 0 ? NULL : text);
}

char *format_text(const char *format, ...) {
  va_list values;
  va_start(values, format);
  char *text = format_list(format, values);
  va_end(values);
  return text;
}

static void print_list(const char *kind, const char *format, va_list values) {
  char *message = format_list(format, values);
  print_message(kind, message);
  free(message);
}

void print_error(const char *format, ...) {
  va_list values;
  va_start(values, format);
  print_list("", format, values);
  va_end(values);
}

void print_warning(const char *format, ...) {
  va_list values;
  va_start(values, format);
  print_list("warning: ", format, values);
  va_end(values);
}

static void on_log(void *user, tritune_level level, const char *message) {
  (void)user;
  if (level >= least_level) print_message(level == TRITUNE_WARNING ? "warning: " : "", message);
}

void console_be_verbose(void) {
  least_level = TRITUNE_DEBUG;
}

static void on_signal(int number) {
  if (number == SIGXFSZ) return; /* the write then fails, and is reported */
  if (number == SIGINT && working && !atomic_exchange(&interrupted, true)) return;
  outputs_abandon();
  if (number == SIGINT) _exit(INTERRUPTED);
  signal(number, SIG_DFL);
  raise(number);
}

void console_start(void) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    struct sigaction action;
    sigaction(numbers[i], NULL, &action);
    if (action.sa_handler == SIG_IGN) continue; /* nohup, or a background job */
    action = (struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(numbers[i], &action, NULL);
  }
  setvbuf(stderr, NULL, _IOLBF, 0);
  tritune_log_set(on_log, NULL);
}

void work_begin(void) {
  working = true;
}

bool work_interrupted(void) {
  return interrupted;
}

int work_end(tritune_status status, const tritune_error *error) {
  working = false;
  console_clear_progress();
  if (interrupted) {
    print_error("interrupted");
    return INTERRUPTED;
  }
  return status ? fail("%s", error->message) : 0;
}

bool console_progress(void *user, const tritune_progress *progress) {
  enum { CELLS = 20 };
  (void)user;
  if (!is_terminal(stderr)) return !interrupted;
  flockfile(stderr);
  /* With wrapping off, a long name cannot push the line out of the next carriage return's reach. */
  fputs("\r\033[?7l", stderr);
  if (progress->problems_total > 1)
    fprintf(stderr, "%zu of %zu problems done  ", progress->problems_done,
            progress->problems_total);
  fprintf(stderr, "%-9s ", progress->phase);
  for (size_t cell = 0; cell < CELLS; cell++)
    fputs(cell * progress->total < progress->done * CELLS ? "█" : "░", stderr);
  fprintf(stderr, " %zu/%zu  ", progress->done, progress->total);
  if (progress->best_us > 0) fprintf(stderr, "best %s  ", phrase_time(progress->best_us).text);
  text_print(stderr, progress->name ? progress->name : "");
  fputs("\033[K\033[?7h", stderr);
  fflush(stderr);
  progress_shown = true;
  funlockfile(stderr);
  return !interrupted;
}
