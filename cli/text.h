/* Prints outside bytes so that they stay text, and quantities so that people can read them. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
  TEXT_LINES = 1, /* newlines and tabs pass */
  TEXT_HTML = 2
};

/* Shows controls and bytes that are not UTF-8 as \xNN. Returns the columns taken; with a NULL
 * stream it only counts them. */
int text_write(FILE *to, const char *bytes, size_t size, int flags);
int text_print(FILE *to, const char *text);
/* Prints, then pads with spaces to `width` columns. */
void text_column(FILE *to, const char *text, int width);
/* Prints each line of the text after `indent` spaces. */
void text_indented(FILE *to, const char *text, int indent);
/* Prints the text between two pieces of markup. Every outside string reaches the report's page
 * through here, and never inside an attribute. */
void html_put(FILE *to, const char *before, const char *text, const char *after);

/* Prints one line of JSON that is valid and harmless whatever bytes its strings hold. */
void json_print(FILE *to, json_object *value);
void json_set_text(json_object *object, const char *key, const char *text);
void json_set_count(json_object *object, const char *key, uint64_t count);

typedef struct {
  char text[48];
} Phrase;

Phrase phrase_bytes(uint64_t bytes);
Phrase phrase_time(double microseconds);
/* Local time, to the minute; empty if the moment is unknown. */
Phrase phrase_date(double unix_seconds);
/* "1 record", "2 records". */
Phrase phrase_count(uint64_t count, const char *noun);

/* Reads decimal digits and moves past them. False if there are none or they exceed `most`. */
bool scan_count(const char **at, uint64_t most, uint64_t *count);

#endif
