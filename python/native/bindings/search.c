/* Binds spaces and the search. A space is a Python object with `_parameters`, a list of names and
 * their values' texts, `_starts`, a list of points, and `conditions`, which `_allows` applies.
 * A point is a tuple of indices. The caller keeps the object alive while the library uses it. */
#include "bindings.h"

#define SEARCH "tritune.search"

enum { MOST_PARAMETERS = 32 }; /* the library refuses more */

PyObject *from_point(PyObject *space, const uint32_t *point) {
  PyObject *parameters = PyObject_GetAttrString(space, "_parameters");
  PyObject *tuple = parameters ? PyTuple_New(PyList_Size(parameters)) : NULL;
  for (Py_ssize_t i = 0; tuple && i < PyTuple_Size(tuple); i++)
    PyTuple_SetItem(tuple, i, PyLong_FromUnsignedLong(point[i]));
  Py_XDECREF(parameters);
  if (PyErr_Occurred()) Py_CLEAR(tuple);
  return tuple;
}

static bool read_point(PyObject *tuple, size_t count, uint32_t *point) {
  for (size_t i = 0; i < count; i++) {
    PyObject *index = PyTuple_GetItem(tuple, (Py_ssize_t)i);
    if (!index || !to_u32(index, &point[i])) return false;
  }
  return true;
}

static tritune_status allows(void *user, const uint32_t *point, bool *allowed,
                             tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *answer = PyObject_CallMethod(user, "_allows", "(N)", from_point(user, point));
  *allowed = answer == Py_True;
  Py_XDECREF(answer);
  return callback_leave(gil, error);
}

static bool read_parameter(PyObject *pair, tritune_parameter *parameter) {
  PyObject *texts;
  if (!pair || !PyArg_ParseTuple(pair, "sO!", &parameter->name, &PyList_Type, &texts)) return false;
  parameter->value_count = (size_t)PyList_Size(texts);
  const char **values = PyMem_Calloc(parameter->value_count + 1, sizeof *values);
  if (!(parameter->values = values)) return PyErr_NoMemory();
  for (size_t i = 0; i < parameter->value_count; i++)
    if (!(values[i] = PyUnicode_AsUTF8AndSize(PyList_GetItem(texts, (Py_ssize_t)i), NULL)))
      return false;
  return true;
}

static bool read_lists(PyObject *parameters, PyObject *starts, tritune_space *space) {
  size_t count = (size_t)PyList_Size(parameters), start_count = (size_t)PyList_Size(starts);
  if (PyErr_Occurred()) return false;
  tritune_parameter *read = PyMem_Calloc(count + 1, sizeof *read);
  uint32_t *points = PyMem_Calloc(count * start_count + 1, sizeof *points);
  space->parameters = read;
  space->starts = points;
  if (!read || !points) return PyErr_NoMemory();
  space->parameter_count = count;
  space->start_count = start_count;
  for (size_t i = 0; i < count; i++)
    if (!read_parameter(PyList_GetItem(parameters, (Py_ssize_t)i), &read[i])) return false;
  for (size_t i = 0; i < start_count; i++)
    if (!read_point(PyList_GetItem(starts, (Py_ssize_t)i), count, &points[i * count])) return false;
  return true;
}

bool read_space(PyObject *object, tritune_space *space) {
  *space = (tritune_space){sizeof *space, .user = object};
  PyObject *parameters = PyObject_GetAttrString(object, "_parameters");
  PyObject *starts = parameters ? PyObject_GetAttrString(object, "_starts") : NULL;
  PyObject *conditions = starts ? PyObject_GetAttrString(object, "conditions") : NULL;
  bool read = conditions && read_lists(parameters, starts, space);
  if (read && PyObject_IsTrue(conditions)) space->allows = allows;
  Py_XDECREF(parameters);
  Py_XDECREF(starts);
  Py_XDECREF(conditions);
  return read;
}

void release_space(tritune_space *space) {
  for (size_t i = 0; i < space->parameter_count; i++)
    PyMem_Free((void *)space->parameters[i].values);
  PyMem_Free((void *)space->parameters);
  PyMem_Free((void *)space->starts);
}

static int to_search(PyObject *object, void *search) {
  return from_capsule(object, SEARCH, search);
}

static void free_search(PyObject *capsule) {
  tritune_search_free(PyCapsule_GetPointer(capsule, SEARCH));
}

static PyObject *search_create(UNUSED PyObject *self, PyObject *args) {
  PyObject *object;
  tritune_settings *settings;
  tritune_space space;
  tritune_search *search;
  uint64_t seed;
  if (!PyArg_ParseTuple(args, "OO&O&", &object, to_settings, &settings, to_u64, &seed)) return NULL;
  bool made = read_space(object, &space) &&
              LIBRARY(tritune_search_create(&space, settings, seed, &search, &error));
  release_space(&space);
  return made ? PyCapsule_New(search, SEARCH, free_search) : NULL;
}

static PyObject *search_ask(UNUSED PyObject *self, PyObject *args) {
  tritune_search *search;
  PyObject *space;
  uint32_t point[MOST_PARAMETERS];
  if (!PyArg_ParseTuple(args, "O&O", to_search, &search, &space) ||
      !LIBRARY(tritune_search_ask(search, point, &error)))
    return NULL;
  return from_point(space, point);
}

static PyObject *search_tell(UNUSED PyObject *self, PyObject *args) {
  tritune_search *search;
  PyObject *tuple;
  uint32_t point[MOST_PARAMETERS] = {0};
  double time_us, seconds;
  if (!PyArg_ParseTuple(args, "O&O!dd", to_search, &search, &PyTuple_Type, &tuple, &time_us,
                        &seconds) ||
      !read_point(tuple, (size_t)Py_MIN(PyTuple_Size(tuple), MOST_PARAMETERS), point) ||
      !LIBRARY(tritune_search_tell(search, point, time_us, seconds, &error)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *search_compile_limit(UNUSED PyObject *self, PyObject *capsule) {
  tritune_search *search;
  if (!to_search(capsule, &search)) return NULL;
  return PyFloat_FromDouble(tritune_search_compile_limit(search));
}

PyMethodDef search_functions[] = {{"search_create", search_create, METH_VARARGS},
                                  {"search_ask", search_ask, METH_VARARGS},
                                  {"search_tell", search_tell, METH_VARARGS},
                                  {"search_compile_limit", search_compile_limit, METH_O},
                                  {NULL}};
