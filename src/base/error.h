/* Errors that gain context as they rise, and the log. */
#ifndef TT_BASE_ERROR_H
#define TT_BASE_ERROR_H

#include <tritune/tritune.h>

#define TT_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define TT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TT_MAX(a, b) ((a) > (b) ? (a) : (b))

#define TT_TRY(expression)                                                                         \
  do {                                                                                             \
    tritune_status tried = (expression);                                                           \
    if (tried) return tried;                                                                       \
  } while (0)

/* These are macros so that static analysis sees the status. */
#define tt_fail(error, status, ...) (tt_error_set(error, __VA_ARGS__), (status))
#define tt_invalid(error, ...) tt_fail(error, TRITUNE_INVALID, __VA_ARGS__)
#define tt_no_memory(error) tt_fail(error, TRITUNE_NO_MEMORY, "out of host memory")
/* Appends the text of errno. */
#define tt_fail_errno(error, ...) (tt_error_set_errno(error, __VA_ARGS__), TRITUNE_SYSTEM)
/* Passes a status variable on, with "context: " before the message if it is a failure. */
#define tt_within(status, error, ...)                                                              \
  ((status) ? (tt_error_prefix(error, __VA_ARGS__), (status)) : TRITUNE_OK)

/* An error is too large for a small stack, so the library keeps its own on the heap. Release it
 * with free(). NULL if memory ran out. */
tritune_error *tt_error_new(void);
void tt_error_set(tritune_error *error, const char *format, ...) TT_PRINTF(2);
void tt_error_set_errno(tritune_error *error, const char *format, ...) TT_PRINTF(2);
void tt_error_prefix(tritune_error *error, const char *format, ...) TT_PRINTF(2);

void tt_log(tritune_level level, const char *format, ...) TT_PRINTF(2);

/* Copies a caller's growable struct, whose first field is its size, into our version of it.
 * `first_size` is the size that the struct had when it was first released. */
tritune_status tt_struct_read(void *ours, size_t our_size, const void *theirs, size_t first_size,
                              const char *what, tritune_error *error);
#define TT_STRUCT_READ(type, last_first_field, ours, theirs, error)                                \
  tt_struct_read(ours, sizeof(type), theirs,                                                       \
                 offsetof(type, last_first_field) + sizeof((ours)->last_first_field), #type,       \
                 error)

#endif
