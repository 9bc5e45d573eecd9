/* Checks of the library's own invariants. Only the sanitizer builds make them, since the library
 * never aborts a user's program. */
#ifndef TT_BASE_ASSERT_H
#define TT_BASE_ASSERT_H

#ifdef TT_ASSERTS
#undef NDEBUG
#include <assert.h>
#define TT_ASSERT(condition) assert(condition)
#else
#define TT_ASSERT(condition) ((void)(0 && (condition)))
#endif

#endif
