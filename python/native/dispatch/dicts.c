#include "dicts.h"

#define SNAPSHOT "tritune.snapshot"

PyObject *find_position(PyObject *dict, PyObject *key, Py_ssize_t *position) {
  PyObject *found;
  Py_hash_t hash = PyObject_Hash(key);
  for (Py_ssize_t next = *position = 0; PyDict_Next(dict, &next, &found, NULL); *position = next) {
    if (found == key) return found;
    Py_INCREF(found); /* comparing may run Python */
    int equal = PyObject_Hash(found) == hash ? PyObject_RichCompareBool(found, key, Py_EQ) : 0;
    bool is_kept = Py_REFCNT(found) > 1;
    Py_DECREF(found);
    PyErr_Clear();
    if (equal > 0 && is_kept) return found;
  }
  return NULL;
}

PyObject *named_value(PyObject *dict, PyObject *name, Py_ssize_t *position) {
  PyObject *value = value_at(dict, *position, name);
  if (value) return value;
  if (PyDict_GetItemWithError(dict, name)) find_position(dict, name, position);
  return PyDict_GetItemWithError(dict, name);
}

/* Each dict is followed by its keys and values in turn, and by NULL. All are owned. */
struct snapshot {
  size_t count;
  PyObject *objects[];
};

static void free_snapshot(PyObject *capsule) {
  snapshot *self = PyCapsule_GetPointer(capsule, SNAPSHOT);
  for (size_t i = 0; i < self->count; i++) Py_XDECREF(self->objects[i]);
  PyMem_Free(self);
}

static PyObject *snapshot_create(UNUSED PyObject *module, PyObject *dicts) {
  size_t count = 0;
  for (Py_ssize_t i = 0; i < PyTuple_Size(dicts); i++) {
    Py_ssize_t size = PyDict_Size(PyTuple_GetItem(dicts, i));
    if (size < 0) return NULL;
    count += 2 * (size_t)size + 2;
  }
  snapshot *self = PyMem_Calloc(1, sizeof *self + count * sizeof(PyObject *));
  if (!self) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < PyTuple_Size(dicts); i++, self->count++) {
    PyObject *dict = PyTuple_GetItem(dicts, i), *key, *value;
    self->objects[self->count++] = Py_NewRef(dict);
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
      self->objects[self->count++] = Py_NewRef(key);
      self->objects[self->count++] = Py_NewRef(value);
    }
  }
  return PyCapsule_New(self, SNAPSHOT, free_snapshot);
}

const snapshot *snapshot_of(PyObject *capsule) {
  return PyCapsule_GetPointer(capsule, SNAPSHOT);
}

bool snapshot_holds(const snapshot *self) {
  for (PyObject *const *at = self->objects; at < self->objects + self->count; at++) {
    PyObject *dict = *at++, *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value); at += 2)
      if (key != at[0] || value != at[1]) return false;
    if (*at) return false;
  }
  return true;
}

PyMethodDef snapshot_functions[] = {{"snapshot_create", snapshot_create, METH_VARARGS}, {NULL}};
