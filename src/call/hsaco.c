/* The metadata is MessagePack, read in place: Debian's archives of the libraries for that do not
 * link into a shared object under one name. */
#include "call/hsaco.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

enum { NOTE_METADATA = 32 };

typedef struct cursor {
  const unsigned char *at, *end;
} cursor;

typedef struct token {
  enum { DAMAGED, OTHER, NUMBER, TEXT, LIST, MAP } kind;
  uint64_t value; /* a number, or how many bytes, items or pairs follow */
  const char *text;
} token;

static token sized(cursor *c, token t, size_t width) {
  if (width > (size_t)(c->end - c->at)) return (token){DAMAGED};
  while (width--) t.value = t.value << 8 | *c->at++;
  if (t.kind != TEXT) return t;
  if (t.value > (size_t)(c->end - c->at)) return (token){DAMAGED};
  t.text = (const char *)c->at;
  c->at += t.value;
  return t;
}

static token next(cursor *c) {
  if (c->at == c->end) return (token){DAMAGED};
  unsigned tag = *c->at++;
  if (tag < 0x80) return (token){NUMBER, tag};
  if (tag < 0xa0) return (token){tag < 0x90 ? MAP : LIST, tag & 15};
  if (tag < 0xc0) return sized(c, (token){TEXT, tag & 31}, 0);
  if (tag == 0xc0 || tag == 0xc2 || tag == 0xc3 || tag >= 0xe0) return (token){OTHER};
  if (tag >= 0xc4 && tag <= 0xc6) return sized(c, (token){TEXT}, 1u << (tag - 0xc4));
  if (tag >= 0xca && tag <= 0xcb) return sized(c, (token){OTHER}, 4u << (tag - 0xca));
  if (tag >= 0xcc && tag <= 0xd3) return sized(c, (token){NUMBER}, 1u << (tag & 3));
  if (tag >= 0xd9 && tag <= 0xdb) return sized(c, (token){TEXT}, 1u << (tag - 0xd9));
  if (tag >= 0xdc) return sized(c, (token){tag < 0xde ? LIST : MAP}, 2u << (tag & 1));
  return (token){DAMAGED};
}

static bool skip(cursor *c) {
  for (uint64_t left = 1; left; left--) {
    token t = next(c);
    if (t.kind == DAMAGED) return false;
    if (t.kind == LIST || t.kind == MAP) left += t.kind == MAP ? 2 * t.value : t.value;
  }
  return true;
}

static bool starts(token t, const char *text) {
  return t.kind == TEXT && t.value >= strlen(text) && !memcmp(t.text, text, strlen(text));
}

static bool is(token t, const char *text) {
  return starts(t, text) && t.value == strlen(text);
}

/* The head of a map's value, with `rest` at what follows it. The map is known to be whole. */
static token field(cursor map, const char *key, cursor *rest) {
  token head = next(&map);
  for (uint64_t i = 0; head.kind == MAP && i < head.value; i++) {
    cursor at = map;
    skip(&map);
    if (is(next(&at), key)) {
      token found = next(&map);
      if (rest) *rest = map;
      return found;
    }
    skip(&map);
  }
  return (token){DAMAGED};
}

static uint32_t number(cursor map, const char *key) {
  token t = field(map, key, NULL);
  return t.kind == NUMBER ? (uint32_t)TT_MIN(t.value, UINT32_MAX) : 0;
}

/* The runtime fills the arguments whose kind starts with "hidden_". */
static void read_params(cursor kernel, tt_declared *declared) {
  cursor arg;
  token list = field(kernel, ".args", &arg);
  declared->known = true;
  for (uint64_t i = 0; list.kind == LIST && i < list.value; i++, skip(&arg)) {
    token kind = field(arg, ".value_kind", NULL);
    if (starts(kind, "hidden_") || declared->count++ >= TT_COUNT(declared->params)) continue;
    declared->params[declared->count - 1].size = number(arg, ".size");
    declared->params[declared->count - 1].is_pointer = is(kind, "global_buffer");
  }
}

/* "amdgcn-amd-amdhsa--gfx942:xnack-" */
static void read_target(token target, tt_image_facts *facts) {
  const char *name = target.kind == TEXT ? memmem(target.text, target.value, "-gfx", 4) : NULL;
  if (!name) return;
  name++;
  int length = (int)TT_MIN((size_t)(target.text + target.value - name), sizeof facts->arch - 1);
  snprintf(facts->arch, sizeof facts->arch, "%.*s", length, name);
  facts->arch[strspn(facts->arch, "abcdefghijklmnopqrstuvwxyz0123456789-")] = 0;
}

static tritune_status read_metadata(cursor root, const char *name, tt_image_facts *facts,
                                    tt_declared *declared, tritune_error *error) {
  cursor kernel = root;
  if (!skip(&kernel)) return tt_invalid(error, "its hsaco's metadata is damaged");
  read_target(field(root, "amdhsa.target", NULL), facts);
  token list = field(root, "amdhsa.kernels", &kernel);
  for (uint64_t i = 0; list.kind == LIST && i < list.value; i++, skip(&kernel)) {
    if (!is(field(kernel, ".name", NULL), name)) continue;
    facts->registers = number(kernel, ".vgpr_count");
    facts->frame_bytes = number(kernel, ".private_segment_fixed_size");
    facts->warp_size = number(kernel, ".wavefront_size");
    if (declared) memset(declared, 0, sizeof *declared), read_params(kernel, declared);
    return TRITUNE_OK;
  }
  return tt_invalid(error, "its hsaco has no kernel of that name");
}

tritune_status tt_hsaco_read(const void *notes, size_t size, const char *kernel,
                             tt_image_facts *facts, tt_declared *declared, tritune_error *error) {
  const unsigned char *bytes = notes;
  Elf64_Nhdr note;
  for (uint64_t at = 0; at + sizeof note <= size;) {
    memcpy(&note, bytes + at, sizeof note);
    uint64_t name = at + sizeof note, body = name + (note.n_namesz + 3ull) / 4 * 4;
    if (body + note.n_descsz > size) return tt_invalid(error, "its hsaco's notes are cut short");
    if (note.n_type == NOTE_METADATA && note.n_namesz == 7 && !memcmp(bytes + name, "AMDGPU", 7))
      return read_metadata((cursor){bytes + body, bytes + body + note.n_descsz}, kernel, facts,
                           declared, error);
    at = body + (note.n_descsz + 3ull) / 4 * 4;
  }
  return TRITUNE_OK;
}
