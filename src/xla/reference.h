/* The process's table of the references that XLA programs name. Any thread may use it. */
#ifndef TT_XLA_REFERENCE_H
#define TT_XLA_REFERENCE_H

#include "call/call.h"

/* Whether a function is set under that name now. */
bool tt_reference_is_set(const char *name);

#endif
