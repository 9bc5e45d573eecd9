/* Makes Python objects a call's backend, which lists, compiles and may launch configs, and its
 * reference, which computes the right answer. The caller keeps them alive while the call is in
 * use. */
#include "bindings.h"

/* Adds the configs in a list, which is a new reference or NULL. */
static void add_configs(tritune_call *call, PyObject *list) {
  for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++)
    if (!add_config(call, PyList_GetItem(list, i))) break;
  Py_XDECREF(list);
}

static tritune_status list_configs(void *user, UNUSED void *stream,
                                   UNUSED const tritune_buffer *buffers, UNUSED size_t buffer_count,
                                   tritune_call *configs, tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  add_configs(configs, PyObject_CallMethod(user, "list_configs", NULL));
  return callback_leave(gil, error);
}

static tritune_status list_point(void *user, const uint32_t *point, tritune_call *configs,
                                 tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *space = PyObject_GetAttrString(user, "space");
  if (space)
    add_configs(configs, PyObject_CallMethod(user, "list_point", "(N)", from_point(space, point)));
  Py_XDECREF(space);
  return callback_leave(gil, error);
}

/* What the library has asked this thread to compile into, or NULL. */
static _Thread_local tritune_call *compiling;

static tritune_status compile_config(void *user, const tritune_config *config,
                                     tritune_call *compiled, tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  tritune_call *outer = compiling;
  compiling = compiled;
  add_configs(compiled, PyObject_CallMethod(user, "compile", "K", config->tag));
  compiling = outer;
  return callback_leave(gil, error);
}

static PyObject *compile_continues(UNUSED PyObject *self, PyObject *args) {
  double seconds;
  if (!PyArg_ParseTuple(args, "d", &seconds)) return NULL;
  return PyBool_FromLong(tritune_compile_continues(compiling, seconds));
}

static void interrupt(void *user) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF(PyObject_CallMethod(user, "interrupt", NULL));
  callback_leave(gil, NULL);
}

static tritune_status launch_config(void *user, const tritune_config *config, void *stream,
                                    const tritune_buffer *buffers, size_t buffer_count,
                                    UNUSED void *scratch, tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF(PyObject_CallMethod(user, "launch", "KNN", config->tag, PyLong_FromVoidPtr(stream),
                                 from_addresses(buffers, buffer_count)));
  return callback_leave(gil, error);
}

static PyObject *call_add_backend(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call;
  int launches;
  tritune_backend backend = {sizeof backend, .list = list_configs, .compile = compile_config,
                             .interrupt = interrupt};
  if (!PyArg_ParseTuple(args, "O&sOp", to_call, &call, &backend.name, &backend.user, &launches))
    return NULL;
  if (launches) backend.launch = launch_config;
  PyObject *given = PyObject_GetAttrString(backend.user, "space");
  tritune_space space = {0};
  bool added = given && (given == Py_None || read_space(given, &space));
  if (given != Py_None) {
    backend.space = &space;
    backend.list_point = list_point;
  }
  added = added && LIBRARY(tritune_call_add_backend(call, &backend, &error));
  release_space(&space);
  Py_XDECREF(given);
  return added ? Py_NewRef(Py_None) : NULL;
}

static tritune_status run_reference(void *user, void *stream, const tritune_buffer *buffers,
                                    size_t buffer_count, tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *addresses = from_addresses(buffers, buffer_count);
  Py_XDECREF(PyObject_CallFunction(user, "NN", PyLong_FromVoidPtr(stream), addresses));
  return callback_leave(gil, error);
}

static PyObject *call_set_reference(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call;
  PyObject *reference;
  if (!PyArg_ParseTuple(args, "O&O", to_call, &call, &reference)) return NULL;
  tritune_call_set_reference(call, run_reference, reference);
  Py_RETURN_NONE;
}

static PyObject *call_add_matmul(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call;
  const char *formula;
  if (!PyArg_ParseTuple(args, "O&s", to_call, &call, &formula) ||
      !LIBRARY(tritune_call_add_matmul(call, formula, &error)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *call_matmul(UNUSED PyObject *self, PyObject *capsule) {
  tritune_call *call;
  return to_call(capsule, &call) ? Py_BuildValue("z", tritune_call_matmul(call)) : NULL;
}

PyMethodDef backend_functions[] = {{"call_add_matmul", call_add_matmul, METH_VARARGS},
                                   {"call_matmul", call_matmul, METH_O},
                                   {"call_add_backend", call_add_backend, METH_VARARGS},
                                   {"call_set_reference", call_set_reference, METH_VARARGS},
                                   {"compile_continues", compile_continues, METH_VARARGS},
                                   {NULL}};
