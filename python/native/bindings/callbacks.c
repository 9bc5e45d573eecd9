/* Carries errors, log lines and progress between C and Python. A callback is Python code that the
 * library runs; an exception in one is pending until the library call around it returns. */
#include "bindings.h"

#include <stdio.h>

/* How many library calls this thread is inside, and the exception that is cancelling them. */
static _Thread_local int depth;
static _Thread_local PyObject *pending;

static PyObject *error_class, *make_error, *on_log, *on_progress;

PyObject *import_from(const char *module, const char *name) {
  PyObject *imported = PyImport_ImportModule(module);
  PyObject *found = imported ? PyObject_GetAttrString(imported, name) : NULL;
  Py_XDECREF(imported);
  return found;
}

void raise_object(PyObject *exception) {
  PyErr_Restore(PyObject_Type(exception), exception, PyException_GetTraceback(exception));
}

PyObject *take_exception(void) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  if (traceback) PyException_SetTraceback(exception, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return exception;
}

PyObject *raise_error(tritune_status status, const char *message) {
  PyObject *exception = PyObject_CallFunction(make_error, "iN", status, from_text(message));
  if (exception) raise_object(exception);
  return NULL;
}

PyThreadState *library_enter(void) {
  depth++;
  return PyEval_SaveThread();
}

bool library_leave(PyThreadState *state, tritune_status status, const tritune_error *error) {
  PyEval_RestoreThread(state);
  depth--;
  if (pending) {
    raise_object(pending);
    pending = NULL;
    return false;
  }
  if (status != TRITUNE_OK) raise_error(status, error->message);
  return status == TRITUNE_OK;
}

static tritune_status exception_to_status(tritune_error *error) {
  PyObject *exception = take_exception();
  tritune_status status = TRITUNE_SYSTEM;
  bool ours = PyErr_GivenExceptionMatches(exception, error_class);
  if (ours) {
    PyObject *code = PyObject_GetAttrString(exception, "status");
    if (code) status = (tritune_status)PyLong_AsLong(code);
    Py_XDECREF(code);
  }
  PyObject *text = ours ? PyObject_Str(exception) : PyObject_Repr(exception);
  const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  if (error) snprintf(error->message, sizeof error->message, "%s", message ? message : "failed");
  Py_XDECREF(text);
  PyErr_Clear();
  if (!ours && depth > 0) {
    if (!pending) pending = Py_NewRef(exception);
    status = TRITUNE_CANCELLED;
  }
  Py_DECREF(exception);
  return status;
}

tritune_status callback_leave(PyGILState_STATE gil, tritune_error *error) {
  tritune_status status = PyErr_Occurred() ? exception_to_status(error) : TRITUNE_OK;
  PyGILState_Release(gil);
  return status;
}

bool report_progress(UNUSED void *user, const tritune_progress *progress) {
  if (pending) return false;
  PyGILState_STATE gil = PyGILState_Ensure();
  if (PyErr_CheckSignals() == 0)
    Py_XDECREF(PyObject_CallFunction(
        on_progress, "Nsnnnnd", from_text(progress->name), progress->phase, progress->done,
        progress->total, progress->problems_done, progress->problems_total, progress->best_us));
  return callback_leave(gil, NULL) == TRITUNE_OK;
}

static void write_log(UNUSED void *user, tritune_level level, const char *message) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF(PyObject_CallFunction(on_log, "iN", level, from_text(message)));
  callback_leave(gil, NULL);
}

static PyObject *set_logging(UNUSED PyObject *self, PyObject *enabled) {
  tritune_log_fn log = enabled == Py_True ? write_log : NULL;
  PyThreadState *state = PyEval_SaveThread();
  tritune_log_set(log, NULL);
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

static PyObject *in_callback(UNUSED PyObject *self, UNUSED PyObject *none) {
  return PyBool_FromLong(depth > 0);
}

bool load_callbacks(void) {
  return (error_class = import_from("tritune._library.errors", "Error")) &&
         (make_error = import_from("tritune._library.errors", "make_error")) &&
         (on_log = import_from("tritune._library.output", "on_log")) &&
         (on_progress = import_from("tritune._library.output", "on_progress"));
}

PyMethodDef callback_functions[] = {
    {"set_logging", set_logging, METH_O}, {"in_callback", in_callback, METH_NOARGS}, {NULL}};
