/* A growing string, and the forms in which messages show values. */
#ifndef TT_BASE_TEXT_H
#define TT_BASE_TEXT_H

#include <locale.h>

#include "base/error.h"

/* Starts zeroed. Running out of memory sets `failed`, so that a builder checks once, at its end. */
typedef struct tt_text {
  char *data;
  size_t length, capacity;
  bool failed;
} tt_text;

void tt_text_add(tt_text *text, const char *format, ...) TT_PRINTF(2);
void tt_text_add_bytes(tt_text *text, const void *bytes, size_t size);
/* Printable ASCII as it is, the rest as \xNN. */
void tt_text_add_escaped(tt_text *text, const void *bytes, size_t size);
/* Never NULL. */
const char *tt_text_get(const tt_text *text);
void tt_text_free(tt_text *text);

/* The length of the C identifier that the string starts with. */
size_t tt_identifier_length(const char *string);
/* Replaces bytes that are not UTF-8 with '?'. */
void tt_text_scrub(char *string);

/* The locale in which numbers are read and written. It is static in glibc, so getting it cannot
 * fail and it need not be freed. */
static inline locale_t tt_plain_locale(void) {
  return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

typedef struct tt_label {
  char text[40];
} tt_label;

/* "1.5 MiB" */
tt_label tt_label_bytes(uint64_t bytes);

#endif
