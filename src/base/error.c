#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fork.h"
#include "base/text.h"

/* Formats aside first: an argument may be the message that is being replaced. Only a long message
 * takes the heap, and it is cut short if there is none. */
static void compose(tritune_error *error, const char *tail, const char *format, va_list list) {
  char short_text[512];
  va_list measured;
  va_copy(measured, list);
  size_t length = (size_t)vsnprintf(NULL, 0, format, measured);
  va_end(measured);
  size_t whole = length + (tail ? strlen(tail) + 2 : 0);
  size_t room = TT_MIN(whole + 1, sizeof error->message);
  char *long_text = room > sizeof short_text ? malloc(room) : NULL;
  char *text = long_text ? long_text : short_text;
  if (!long_text) room = sizeof short_text;
  vsnprintf(text, room, format, list);
  if (tail && length < room) snprintf(text + length, room - length, ": %s", tail);
  if (whole >= room) memcpy(text + room - 4, "...", 4);
  tt_text_scrub(text);
  memcpy(error->message, text, strlen(text) + 1);
  free(long_text);
}

#define COMPOSE(error, tail)                                                                       \
  va_list list;                                                                                    \
  va_start(list, format);                                                                          \
  if (error) compose(error, tail, format, list);                                                   \
  va_end(list)

void tt_error_set(tritune_error *error, const char *format, ...) {
  COMPOSE(error, NULL);
}

void tt_error_set_errno(tritune_error *error, const char *format, ...) {
  char room[128];
  const char *cause = strerror_r(errno, room, sizeof room);
  COMPOSE(error, cause);
}

void tt_error_prefix(tritune_error *error, const char *format, ...) {
  COMPOSE(error, error->message);
}

tritune_error *tt_error_new(void) {
  tritune_error *error = malloc(sizeof *error);
  if (error) *error->message = 0;
  return error;
}

static struct sink {
  tritune_log_fn log;
  void *user;
} sink;
static pthread_mutex_t sink_lock = PTHREAD_MUTEX_INITIALIZER;
TT_FORKS_WAIT_FOR(sink_lock)

void tritune_log_set(tritune_log_fn log, void *user) {
  pthread_mutex_lock(&sink_lock);
  sink = (struct sink){log, user};
  pthread_mutex_unlock(&sink_lock);
}

void tt_log(tritune_level level, const char *format, ...) {
  pthread_mutex_lock(&sink_lock);
  struct sink to = sink;
  pthread_mutex_unlock(&sink_lock);
  if (!to.log) return;
  tritune_error *line = tt_error_new();
  COMPOSE(line, NULL);
  to.log(to.user, level, line ? line->message : "a message was lost: out of host memory");
  free(line);
}

tritune_status tt_struct_read(void *ours, size_t our_size, const void *theirs, size_t first_size,
                              const char *what, tritune_error *error) {
  if (!theirs) return tt_invalid(error, "the %s is NULL", what);
  size_t size = *(const size_t *)theirs;
  if (size < first_size || size > 4096)
    return tt_invalid(error, "%s.size is %zu: set it to sizeof(%s)", what, size, what);
  for (size_t i = our_size; i < size; i++)
    if (((const char *)theirs)[i])
      return tt_invalid(error, "the %s uses a field that tritune " TRITUNE_VERSION " lacks", what);
  memset(ours, 0, our_size);
  memcpy(ours, theirs, TT_MIN(size, our_size));
  *(size_t *)ours = our_size;
  return TRITUNE_OK;
}

const char *tritune_version(void) {
  return TRITUNE_VERSION;
}
