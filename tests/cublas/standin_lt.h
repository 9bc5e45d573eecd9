/* A stand-in for libcublasLt.so.13, beside the stand-in libcuda. It multiplies on the host, and
 * notes an algorithm that runs where it was not proposed. It checks plumbing only.
 *
 * Algorithm 1 suits anything. Algorithm 2 is faster by 1 us, and needs a workspace and addresses
 * that are multiples of 16. Algorithm 3 is the fastest, and reduces in the output's type.
 *
 * A program may set STANDIN_LT_MICROSECONDS, algorithm 2's time. A C test finds `standin_lt` with
 * dlsym. */
#ifndef TESTS_STANDIN_LT_H
#define TESTS_STANDIN_LT_H

#include "backends/cublaslt/api.h"

enum { STANDIN_LT_WORKSPACE = 1000 };

typedef struct standin_lt_state {
  /* A test sets these. */
  size_t version;
  double microseconds;
  size_t failing_call; /* the call that brings `calls` to this fails */

  /* The stand-in sets these. */
  _Atomic size_t calls, handles, searches, launches;
  _Atomic int descriptors;        /* that are live */
  _Atomic int algorithm, compute; /* of the last launch */
  const char *misuse;
} standin_lt_state;

#endif
