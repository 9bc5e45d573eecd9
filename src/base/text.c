#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(tt_text *text, size_t more) {
  if (text->failed) return false;
  if (text->length + more < text->capacity) return true;
  size_t capacity = TT_MAX(text->length + more + 64, text->capacity * 2);
  char *data = realloc(text->data, capacity);
  text->failed = !data;
  if (!data) return false;
  text->data = data;
  text->capacity = capacity;
  return true;
}

void tt_text_add(tt_text *text, const char *format, ...) {
  va_list list;
  va_start(list, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, list);
  va_end(list);
  if (!reserve(text, size)) return;
  va_start(list, format);
  text->length += (size_t)vsnprintf(text->data + text->length, size + 1, format, list);
  va_end(list);
}

void tt_text_add_bytes(tt_text *text, const void *bytes, size_t size) {
  if (!reserve(text, size)) return;
  if (size) memcpy(text->data + text->length, bytes, size);
  text->length += size;
  text->data[text->length] = 0;
}

void tt_text_add_escaped(tt_text *text, const void *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) {
    unsigned byte = ((const unsigned char *)bytes)[i];
    bool plain = byte >= ' ' && byte < 127 && byte != '\\' && byte != '"';
    tt_text_add(text, plain ? "%c" : "\\x%02x", byte);
  }
}

const char *tt_text_get(const tt_text *text) {
  return text->data && !text->failed ? text->data : "";
}

void tt_text_free(tt_text *text) {
  free(text->data);
  *text = (tt_text){0};
}

size_t tt_identifier_length(const char *string) {
  static const char letters[] = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  return *string >= '0' && *string <= '9' ? 0 : strspn(string, letters);
}

void tt_text_scrub(char *string) {
  static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
  for (unsigned char *at = (unsigned char *)string; *at; at++) {
    if (*at < 0x80) continue;
    int more = *at >= 0xf8 ? 0 : (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0), seen = 0;
    uint32_t code = *at & (0x3fu >> more);
    while (seen < more && (at[seen + 1] & 0xc0) == 0x80) code = code << 6 | (at[++seen] & 0x3f);
    if (more && seen == more && code >= least[more] && code < 0x110000 && code >> 11 != 0x1b)
      at += more;
    else
      *at = '?';
  }
}

tt_label tt_label_bytes(uint64_t bytes) {
  static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = (double)bytes;
  size_t unit = 0;
  for (; value >= 1024; unit++) value /= 1024;
  tt_label label;
  snprintf(label.text, sizeof label.text, "%.4g %s", value, units[unit]);
  return label;
}
