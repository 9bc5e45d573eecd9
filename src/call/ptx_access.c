/* Pointer flow through PTX. Each name carries the set of parameters that its value may come from,
 * regardless of control flow. Every doubt errs towards "unknown": a wrong "only written" would get
 * an input poisoned, and a wrong "only read" would leave a buffer without its backup. */
#include <stdlib.h>
#include <string.h>

#include "call/ptx.h"

enum { TRACKED = 64, MAX_PASSES = 8, MAX_TARGETS = 16, SLOTS = 1 << 15 };

typedef struct flow {
  struct slot {
    tt_token name;
    uint64_t sources;
  } slots[SLOTS];
  size_t used;
  uint64_t read, written, escaped;
  bool changed;
} flow;

static struct slot *slot_of(flow *f, tt_token name) {
  uint32_t at = 0;
  for (size_t i = 0; i < name.length; i++) at = (at ^ (unsigned char)name.start[i]) * 16777619u;
  for (;; at++) {
    struct slot *slot = &f->slots[at % SLOTS];
    if (!slot->sources ||
        (slot->name.length == name.length && !memcmp(slot->name.start, name.start, name.length)))
      return slot;
  }
}

static void taint(flow *f, tt_token name, uint64_t sources) {
  struct slot *slot = slot_of(f, name);
  if (!(sources & ~slot->sources)) return;
  if (!slot->sources && ++f->used > SLOTS / 2) {
    f->escaped |= sources;
    return;
  }
  *slot = (struct slot){name, slot->sources | sources};
  f->changed = true;
}

static bool opcode_is(tt_token opcode, const char *family) {
  size_t length = strlen(family);
  return *opcode.start == *family && opcode.length >= length &&
         !memcmp(opcode.start, family, length) &&
         (opcode.length == length || opcode.start[length] == '.' || opcode.start[length] == ':');
}

typedef struct operands {
  tt_token targets[MAX_TARGETS]; /* the first operand's names */
  size_t target_count;
  /* The sources of: the first operand; the other values; the first address; later addresses. */
  uint64_t first, rest, address, other_addresses;
  bool has_address;
} operands;

static void read_operands(flow *f, const char **cursor, operands *o) {
  int braces = 0, addresses = 0;
  bool in_first = true, in_address = false;
  for (tt_token token; (token = tt_ptx_next(cursor)).length && *token.start != ';';) {
    switch (*token.start) {
    case '{': braces++; continue;
    case '}': braces--; continue;
    case '[': in_address = o->has_address = true, addresses++; continue;
    case ']': in_address = false; continue;
    case ',': in_first = in_first && (braces || in_address); continue;
    default: break;
    }
    if (*token.start >= '0' && *token.start <= '9') continue;
    uint64_t sources = slot_of(f, token)->sources;
    if (in_address) {
      *(addresses == 1 ? &o->address : &o->other_addresses) |= sources;
    } else if (!in_first) {
      o->rest |= sources;
    } else {
      o->first |= sources;
      if (o->target_count < MAX_TARGETS) o->targets[o->target_count++] = token;
    }
  }
}

static void follow(flow *f, tt_token opcode, const char **cursor) {
  operands o = {0};
  read_operands(f, cursor, &o);
  uint64_t result = 0, addresses = o.address | o.other_addresses;
  if (opcode_is(opcode, "ld.param")) {
    result = addresses;
  } else if (opcode_is(opcode, "call")) {
    f->escaped |= o.first | o.rest;
  } else if (!o.has_address) {
    if (!opcode_is(opcode, "setp")) result = o.rest;
  } else if (opcode_is(opcode, "ld") || opcode_is(opcode, "ldu")) {
    f->read |= addresses;
  } else if (opcode_is(opcode, "st")) {
    f->written |= addresses;
    f->escaped |= o.rest;
  } else if (opcode_is(opcode, "cp.async")) {
    bool prefetch = opcode_is(opcode, "cp.async.bulk.prefetch");
    *(prefetch ? &f->read : &f->written) |= o.address;
    f->read |= o.other_addresses;
  } else if (opcode_is(opcode, "atom") || opcode_is(opcode, "red") ||
             opcode_is(opcode, "cp.reduce")) {
    f->read |= addresses;
    f->written |= addresses;
    f->escaped |= o.rest;
  } else if (!opcode_is(opcode, "prefetch") && !opcode_is(opcode, "fence")) {
    f->escaped |= addresses | o.first | o.rest;
  }
  for (size_t i = 0; result && i < o.target_count; i++) taint(f, o.targets[i], result);
}

/* One pass over the body. Returns whether it reached the closing brace. */
static bool pass(flow *f, const char *cursor) {
  int depth = 0;
  for (tt_token token; (token = tt_ptx_next(&cursor)).length;) {
    char first = *token.start;
    if (first == '{') {
      depth++;
    } else if (first == '}') {
      if (--depth <= 0) return true;
    } else if (!depth || first == ';') {
      continue;
    } else if (first == '@') {
      if (*tt_ptx_next(&cursor).start == '!') tt_ptx_next(&cursor);
    } else if (tt_token_is(token, ".loc")) {
      cursor = strchrnul(cursor, '\n');
    } else if (first == '.') {
      cursor = strchrnul(cursor, ';');
    } else {
      const char *ahead = cursor;
      if (*tt_ptx_next(&ahead).start == ':')
        cursor = ahead;
      else
        follow(f, token, &cursor);
    }
  }
  return false;
}

void tt_ptx_uses(const char *ptx, const char *kernel, tt_use *uses, size_t count) {
  memset(uses, TT_USE_UNKNOWN, count);
  struct {
    flow flow;
    tt_declared declared;
    tt_token names[TT_MAX_PARAMS + TT_MAX_HIDDEN];
  } *state = calloc(1, sizeof *state);
  if (!state) return;
  flow *f = &state->flow;
  const char *body = tt_ptx_entry(ptx, kernel, &state->declared, state->names);
  size_t tracked[TRACKED], total = 0;
  for (size_t i = 0; body && i < TT_MIN(count, state->declared.count) && total < TRACKED; i++) {
    if (state->declared.params[i].size < 8 || !state->names[i].length) continue;
    taint(f, state->names[i], 1ull << total);
    tracked[total++] = i;
  }
  bool sound = body != NULL;
  for (int passes = 0; sound && f->changed; passes++) {
    f->changed = false;
    sound = passes < MAX_PASSES && pass(f, body);
  }
  for (size_t bit = 0; sound && bit < total; bit++)
    if (!(f->escaped >> bit & 1))
      uses[tracked[bit]] =
          (f->read >> bit & 1) * TRITUNE_READ | (f->written >> bit & 1) * TRITUNE_WRITE;
  free(state);
}
