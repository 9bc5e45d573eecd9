/* What can be learnt from PTX text. Text that makes no sense yields nothing: ptxas judges it. */
#ifndef TT_CALL_PTX_H
#define TT_CALL_PTX_H

#include "call/image.h"

/* A word (a name, directive, opcode or number) or one mark of punctuation; empty at the end. */
typedef struct tt_token {
  const char *start;
  size_t length;
} tt_token;

/* Skips space, comments and strings. */
tt_token tt_ptx_next(const char **cursor);
bool tt_token_is(tt_token token, const char *word);

/* The number in `.target sm_90a`, or 0. */
uint32_t tt_ptx_target(const char *ptx);
/* Reads the entry's parameters, and their names unless `names` is NULL. Returns the text that
 * follows them, or NULL if there is no such entry. */
const char *tt_ptx_entry(const char *ptx, const char *kernel, tt_declared *declared,
                         tt_token *names);

/* Whether any of the kernel's code is an atomic operation on global memory. */
bool tt_ptx_has_atomics(const char *ptx, const char *kernel);

/* What code does through a pointer: TRITUNE_READ, TRITUNE_WRITE, both, nothing, or this. */
typedef uint8_t tt_use;
enum { TT_USE_UNKNOWN = TRITUNE_READ_WRITE | 4 };

/* Follows each parameter's value through the kernel's registers. The use of a pointer that is
 * stored or passed on is unknown. */
void tt_ptx_uses(const char *ptx, const char *kernel, tt_use *uses, size_t count);

#endif
