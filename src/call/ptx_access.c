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
    bool holds_pointer; /* the name of a parameter's own memory, where that holds a pointer */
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
  slot->name = name;
  slot->sources |= sources;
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
  uint64_t named; /* the pointer parameters that it mentions by name */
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
    const char *dot = memchr(token.start, '.', token.length); /* %v.x is part of %v */
    if (dot) token.length = (size_t)(dot - token.start);
    const struct slot *slot = slot_of(f, token);
    uint64_t sources = slot->sources;
    if (slot->holds_pointer) o->named |= sources;
    if (in_address) {
      *(addresses == 1 ? &o->address : &o->other_addresses) |= sources;
    } else if (!in_first) {
      o->rest |= sources;
    } else {
      o->first |= sources;
      if (o->target_count < MAX_TARGETS) o->targets[o->target_count] = token;
      o->target_count++;
    }
  }
}

static void follow(flow *f, tt_token opcode, const char **cursor) {
  operands o = {0};
  read_operands(f, cursor, &o);
  uint64_t result = 0, addresses = o.address | o.other_addresses;
  uint64_t all = addresses | o.first | o.rest;
  if (opcode_is(opcode, "ld.param")) {
    result = addresses;
  } else if (o.named || opcode_is(opcode, "call")) {
    /* Once a parameter's address is taken, any load may yield its pointer. */
    f->escaped |= all;
    return;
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
    f->escaped |= all;
  }
  if (o.target_count > MAX_TARGETS) f->escaped |= result;
  for (size_t i = 0; result && i < TT_MIN(o.target_count, MAX_TARGETS); i++)
    taint(f, o.targets[i], result);
}

/* `.loc 1 2 3, function_name label + 4, inlined_at 1 2 3` ends with no semicolon. */
static const char *skip_location(const char *cursor) {
  for (const char *ahead = cursor;; cursor = ahead) {
    tt_token token = tt_ptx_next(&ahead);
    if (tt_token_is(token, "function_name"))
      tt_ptx_next(&ahead);
    else if (!token.length ||
             !(strchr("0123456789,+", *token.start) || tt_token_is(token, "inlined_at")))
      return cursor;
  }
}

/* One pass over the body. Returns whether it made sense up to the closing brace. */
static bool pass(flow *f, const char *cursor) {
  int depth = 0;
  for (tt_token token; (token = tt_ptx_next(&cursor)).length;) {
    char first = *token.start;
    if (first == '{') {
      depth++;
    } else if (first == '}') {
      if (--depth <= 0) return true;
    } else if (first == ';') {
      if (!depth) return false; /* a declaration: the next body may be another function's */
    } else if (!depth) {
      continue;
    } else if (first == '@') {
      if (*tt_ptx_next(&cursor).start == '!') tt_ptx_next(&cursor);
    } else if (tt_token_is(token, ".loc")) {
      cursor = skip_location(cursor);
    } else if (first == '.') {
      while (token.length && *token.start != ';') token = tt_ptx_next(&cursor);
    } else {
      const char *ahead = cursor;
      if (*tt_ptx_next(&ahead).start == ':')
        cursor = ahead;
      else if (first >= 'a' && first <= 'z')
        follow(f, token, &cursor);
      else
        return false;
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
  count = TT_MIN(TT_MIN(count, state->declared.count), TT_COUNT(state->names));
  for (size_t i = 0; body && i < count && total < TRACKED; i++) {
    if (state->declared.params[i].size < 8 || !state->names[i].length) continue;
    taint(f, state->names[i], 1ull << total);
    slot_of(f, state->names[i])->holds_pointer = state->declared.params[i].size == 8;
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
