/* Binds tuning in the background. A job is a Python object with `make` and `done`, which is kept
 * alive until the library has called the second. */
#include "bindings.h"

static tritune_status make_call(void *job, void *stream, const tritune_buffer *copies, size_t count,
                                tritune_call **call, tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *made = PyObject_CallMethod(job, "make", "NN", PyLong_FromVoidPtr(stream),
                                       from_addresses(copies, count));
  if (made) to_call(made, call);
  Py_XDECREF(made);
  return callback_leave(gil, error);
}

static void end_job(void *job, tritune_status status, const tritune_report *report,
                    const char *failure) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF(PyObject_CallMethod(job, "done", "iNN", status, from_text(report ? report->json : ""),
                                 from_text(failure ? failure : "")));
  if (PyErr_Occurred()) PyErr_WriteUnraisable(job);
  Py_DECREF(job);
  PyGILState_Release(gil);
}

static PyObject *tune_later(UNUSED PyObject *self, PyObject *args) {
  tritune_later later = {sizeof later, .make = make_call, .done = end_job};
  void *stream;
  PyObject *list;
  buffer_list buffers = {0};
  if (!PyArg_ParseTuple(args, "OsO&O&O", &later.user, &later.driver, to_settings, &later.settings,
                        to_address, &stream, &list))
    return NULL;
  tritune_status status = TRITUNE_INVALID;
  Py_INCREF(later.user);
  bool ok =
      read_buffers(list, &buffers) &&
      LIBRARY(status = tritune_tune_later(&later, stream, buffers.items, buffers.count, &error));
  PyMem_Free(buffers.items);
  if (status) Py_DECREF(later.user);
  return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *await_tunings(UNUSED PyObject *self, PyObject *args) {
  double seconds;
  if (!PyArg_ParseTuple(args, "d", &seconds)) return NULL;
  tritune_error error;
  PyThreadState *state = library_enter();
  tritune_status status = tritune_wait(seconds, &error);
  if (!library_leave(state, status == TRITUNE_TIMED_OUT ? TRITUNE_OK : status, &error)) return NULL;
  return PyBool_FromLong(!status);
}

static PyObject *stop_tunings(UNUSED PyObject *self, UNUSED PyObject *none) {
  return LIBRARY((tritune_stop(), TRITUNE_OK)) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef background_functions[] = {{"tune_later", tune_later, METH_VARARGS},
                                      {"await_tunings", await_tunings, METH_VARARGS},
                                      {"stop_tunings", stop_tunings, METH_NOARGS},
                                      {NULL}};
