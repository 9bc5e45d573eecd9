#include "text.h"

#include "console.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <wchar.h>
#include <wctype.h>

/* Returns the next character's length. A byte that is not UTF-8 is a character of value WEOF. */
static size_t next_character(const char *bytes, size_t size, wint_t *character) {
  wchar_t wide = 0;
  size_t length = mbrtowc(&wide, bytes, size, &(mbstate_t){0});
  bool valid = length <= 4 && wide <= 0x10ffff;
  *character = valid ? (wint_t)wide : WEOF;
  return valid && length ? length : 1;
}

/* Controls drive a terminal, and directional overrides reorder the text around them. */
static bool is_control(wint_t c) {
  return iswcntrl(c) || (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

int text_write(FILE *to, const char *bytes, size_t size, int flags) {
  int columns = 0;
  for (size_t at = 0, length; at < size; at += length) {
    wint_t c;
    length = next_character(bytes + at, size - at, &c);
    bool passes = (flags & TEXT_LINES) && (c == '\n' || c == '\t');
    if (!passes && (c == WEOF || is_control(c))) {
      columns += 4 * (int)length;
      for (size_t i = 0; to && i < length; i++) fprintf(to, "\\x%02x", (uint8_t)bytes[at + i]);
      continue;
    }
    int width = wcwidth((wchar_t)c);
    columns += width < 0 ? 1 : width;
    if (!to) continue;
    if ((flags & TEXT_HTML) && strchr("<>&\"'", bytes[at]))
      fprintf(to, "&#%u;", c);
    else
      fwrite(bytes + at, 1, length, to);
  }
  return columns;
}

int text_print(FILE *to, const char *text) {
  return text_write(to, text, strlen(text), 0);
}

void text_column(FILE *to, const char *text, int width) {
  int taken = text_print(to, text);
  if (taken < width) fprintf(to, "%*s", width - taken, "");
}

void text_indented(FILE *to, const char *text, int indent) {
  while (*text) {
    size_t length = strcspn(text, "\n");
    fprintf(to, "%*s", indent, "");
    text_write(to, text, length, TEXT_LINES);
    fputc('\n', to);
    text += length + (text[length] == '\n');
  }
}

void html_put(FILE *to, const char *before, const char *text, const char *after) {
  fputs(before, to);
  text_write(to, text, strlen(text), TEXT_HTML | TEXT_LINES);
  fputs(after, to);
}

void json_print(FILE *to, json_object *value) {
  size_t size = 0;
  const char *bytes = must((void *)json_object_to_json_string_length(
      value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &size));
  for (size_t at = 0, length; at < size; at += length) {
    wint_t c;
    length = next_character(bytes + at, size - at, &c);
    if (c == WEOF || is_control(c))
      fprintf(to, "\\u%04x", c == WEOF ? 0xfffd : c);
    else
      fwrite(bytes + at, 1, length, to);
  }
  fputc('\n', to);
}

void json_set_text(json_object *object, const char *key, const char *text) {
  json_object_object_add(object, key, text ? json_object_new_string(text) : NULL);
}

void json_set_count(json_object *object, const char *key, uint64_t count) {
  json_object_object_add(object, key, json_object_new_uint64(count));
}

Phrase phrase_bytes(uint64_t bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = (double)bytes;
  int unit = 0;
  for (; value >= 1024; unit++) value /= 1024;
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, "%.*f %s", value != (int)value, value, units[unit]);
  return phrase;
}

Phrase phrase_time(double microseconds) {
  static const char *const units[] = {"µs", "ms", "s"};
  double value = microseconds;
  int unit = 0;
  for (; value >= 1000 && unit < 2; unit++) value /= 1000;
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, "%.*f %s", value < 100 ? 2 : 1, value, units[unit]);
  return phrase;
}

Phrase phrase_date(double unix_seconds) {
  Phrase phrase = {""};
  struct tm parts;
  if (unix_seconds > 0 && unix_seconds < 1e11 &&
      localtime_r(&(time_t){(time_t)unix_seconds}, &parts))
    strftime(phrase.text, sizeof phrase.text, "%Y-%m-%d %H:%M", &parts);
  return phrase;
}

Phrase phrase_count(uint64_t count, const char *noun) {
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
  return phrase;
}

bool scan_count(const char **at, uint64_t most, uint64_t *count) {
  const char *start = *at;
  uint64_t value = 0;
  for (; isdigit((unsigned char)**at); ++*at) {
    if (__builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, **at - '0', &value) || value > most)
      return false;
  }
  *count = value;
  return *at != start;
}
