/* An argument map says which leaf of a scan each parameter of a compiled kernel takes. Python makes
 * one for each variant, from the steps of _triton/lowering.py. It never changes, so any thread may
 * launch through it. */
#ifndef TRITUNE_PYTHON_ARGUMENT_MAP_H
#define TRITUNE_PYTHON_ARGUMENT_MAP_H

#include "scan.h"

typedef struct argument_map argument_map;

extern PyMethodDef argument_map_functions[];

/* What a capsule from argument_map_create holds. */
const argument_map *argument_map_of(PyObject *capsule);
bool argument_map_launch(const argument_map *self, const scan *arguments, void *stream,
                         const uint32_t grid[3]);

#endif
