/* Cheap ways to notice that a program has changed a dict, for what is read at every launch. */
#ifndef TRITUNE_PYTHON_DICTS_H
#define TRITUNE_PYTHON_DICTS_H

#include "../bindings/bindings.h"

/* The borrowed value, if the dict's iteration still meets this very key at `position`; else NULL.
 * That costs less than half of a look-up, and no hashing. */
static inline PyObject *value_at(PyObject *dict, Py_ssize_t position, const PyObject *key) {
  PyObject *found, *value;
  return PyDict_Next(dict, &position, &found, &value) && found == key ? value : NULL;
}

/* The borrowed key that equals this one, and its position; NULL if there is none. */
PyObject *find_position(PyObject *dict, PyObject *key, Py_ssize_t *position);
/* The borrowed value of an interned name, or NULL. `position` is kept from call to call. */
PyObject *named_value(PyObject *dict, PyObject *name, Py_ssize_t *position);

/* The keys and values that some dicts held at one time. */
typedef struct snapshot snapshot;

extern PyMethodDef snapshot_functions[];
const snapshot *snapshot_of(PyObject *capsule);
/* Whether the dicts still hold the very same objects. */
bool snapshot_holds(const snapshot *self);

#endif
