/* A scan reduces a launch's arguments to a fingerprint and a flat list of leaves. The fingerprint
 * is bytes that are equal only for arguments that Triton specializes alike. A leaf is one value
 * that the kernel may take at run time: a number or an address. */
#ifndef TRITUNE_PYTHON_SCAN_H
#define TRITUNE_PYTHON_SCAN_H

#include "framework.h"

enum { MAX_LEAVES = 1024, MAX_FINGERPRINT = 16384 };

/* A parameter's flags, as in _triton/specialize.py. */
enum { PARAM_CONSTEXPR = 1, PARAM_ANY_VALUE = 2, PARAM_ANY_ALIGNMENT = 4, PARAM_REAL = 8 };

typedef struct scan {
  PyObject *name; /* of the parameter being scanned, for messages */
  long device;    /* that the launch goes to */
  size_t size, count;
  char fingerprint[MAX_FINGERPRINT];
  leaf leaves[MAX_LEAVES];
} scan;

void scan_begin(scan *into, long device);
/* `value` is NULL for an argument that was left out. */
bool scan_argument(scan *into, PyObject *value, unsigned flags);
/* For a pointer whose dtype and address have been read. */
bool scan_pointer(scan *into, PyObject *value, unsigned flags, tensor_facts facts);

#endif
