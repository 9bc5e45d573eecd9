#include "call/ptx.h"

#include <stdlib.h>
#include <string.h>

static bool in_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || c == '_' ||
         c == '.' || c == '%' || c == '$';
}

tt_token tt_ptx_next(const char **cursor) {
  const char *at = *cursor;
  for (;;) {
    if (*at && (unsigned char)*at <= ' ') {
      at++;
    } else if (at[0] == '/' && at[1] == '/') {
      at = strchrnul(at, '\n');
    } else if (at[0] == '/' && at[1] == '*') {
      const char *end = strstr(at + 2, "*/");
      at = end ? end + 2 : at + strlen(at);
    } else if (*at == '"') {
      at += 1 + strcspn(at + 1, "\"\n");
      at += *at != 0;
    } else {
      break;
    }
  }
  const char *end = at;
  while (in_word(*end) || (end > at && end[0] == ':' && end[1] == ':')) end += *end == ':' ? 2 : 1;
  if (end == at && *at) end++;
  *cursor = end;
  return (tt_token){at, (size_t)(end - at)};
}

bool tt_token_is(tt_token token, const char *word) {
  return *token.start == *word && token.length == strlen(word) &&
         !memcmp(token.start, word, token.length);
}

/* The directive may be the last of several in one word, as in `.visible.entry`. */
static bool skip_past(const char **cursor, const char *directive) {
  size_t length = strlen(directive);
  for (tt_token token; (token = tt_ptx_next(cursor)).length;)
    if (*token.start == '.' && token.length >= length &&
        !memcmp(*cursor - length, directive, length))
      return true;
  return false;
}

static uint32_t number_at(const char *text) {
  unsigned long number = strtoul(text, NULL, 0);
  return (uint32_t)TT_MIN(number, 1u << 20);
}

uint32_t tt_ptx_target(const char *ptx) {
  if (!skip_past(&ptx, ".target")) return 0;
  tt_token target = tt_ptx_next(&ptx);
  return strncmp(target.start, "sm_", 3) ? 0 : number_at(target.start + 3);
}

/* Takes a parameter's directives, which need no space between them. */
static void read_directives(tt_token token, tt_declared *declared) {
  for (const char *at = token.start; at < token.start + token.length; at++) {
    if (*at != '.') continue;
    declared->count += !strncmp(at, ".param", 6);
    size_t last = declared->count - 1;
    if (last >= TT_COUNT(declared->params)) continue;
    if (!strncmp(at, ".ptr", 4)) declared->params[last].is_pointer = true;
    if (!at[1] || !strchr("bsuf", at[1]) || !number_at(at + 2)) continue;
    declared->params[last].size = (number_at(at + 2) + 7) / 8;
    declared->params[last].is_float = at[1] == 'f';
    declared->params[last].is_integer = at[1] == 's' || at[1] == 'u';
  }
}

const char *tt_ptx_entry(const char *ptx, const char *kernel, tt_declared *declared,
                         tt_token *names) {
  memset(declared, 0, sizeof *declared);
  do {
    if (!skip_past(&ptx, ".entry")) return NULL;
  } while (!tt_token_is(tt_ptx_next(&ptx), kernel));
  const char *after_name = ptx;
  if (!tt_token_is(tt_ptx_next(&ptx), "(")) return declared->known = true, after_name;

  for (tt_token token; (token = tt_ptx_next(&ptx)).length;) {
    const char *text = token.start;
    if (*text == ')') return declared->known = true, ptx;
    if (*text == '.') read_directives(token, declared);
    if (!declared->count) return NULL;
    size_t last = declared->count - 1;
    if (last >= TT_COUNT(declared->params)) continue;
    if (*text == '[') {
      declared->params[last].size *= number_at(tt_ptx_next(&ptx).start);
    } else if (names && in_word(*text) && *text != '.' && (*text < '0' || *text > '9')) {
      names[last] = token;
    }
  }
  return NULL;
}

bool tt_ptx_has_atomics(const char *ptx, const char *kernel) {
  bool is_ours = true; /* the functions that it may call count, and other kernels do not */
  size_t name_length = strlen(kernel);
  for (const char *at = ptx; *(at += strspn(at, " \t\r\n{"));) {
    size_t length = strcspn(at, " \t\r\n");
    const char *next = at + length + strspn(at + length, " \t\r\n");
    if (length == 5 && !memcmp(at, ".func", 5)) is_ours = true;
    if (length == 6 && !memcmp(at, ".entry", 6))
      is_ours = strcspn(next, "( \t\r\n") == name_length && !memcmp(next, kernel, name_length);
    if (is_ours && memmem(at, length, "atom.", 5) && !memmem(at, length, ".shared", 7)) return true;
    at = next;
  }
  return false;
}
