#include "base/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Formats aside first: an argument may be the message that is being replaced. */
static void compose(tritune_error *error, const char *tail, const char *format, va_list list) {
  tritune_error next;
  size_t room = sizeof next.message;
  size_t length = (size_t)vsnprintf(next.message, room, format, list);
  if (tail && length < room)
    length += (size_t)snprintf(next.message + length, room - length, ": %s", tail);
  if (length >= room) memcpy(next.message + room - 4, "...", 4);
  tt_text_scrub(next.message);
  memcpy(error->message, next.message, strlen(next.message) + 1);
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

static struct sink {
  tritune_log_fn log;
  void *user;
} sink;
static pthread_mutex_t sink_lock = PTHREAD_MUTEX_INITIALIZER;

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
  tritune_error storage, *line = &storage;
  COMPOSE(line, NULL);
  to.log(to.user, level, line->message);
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
