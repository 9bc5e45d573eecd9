/* Binds calls, their tuning, and batches of them. A config comes as a tuple, and a report goes back
 * as its line of JSON. */
#include "bindings.h"

#define CALL "tritune.call"
#define BATCH "tritune.batch"

int to_call(PyObject *object, void *call) {
  return from_capsule(object, CALL, call);
}

static int to_batch(PyObject *object, void *batch) {
  return from_capsule(object, BATCH, batch);
}

static void free_call(PyObject *capsule) {
  tritune_call *call = PyCapsule_GetPointer(capsule, CALL);
  PyThreadState *state = PyEval_SaveThread();
  tritune_call_free(call);
  PyEval_RestoreThread(state);
}

static void free_batch(PyObject *capsule) {
  tritune_batch *batch = PyCapsule_GetPointer(capsule, BATCH);
  PyThreadState *state = PyEval_SaveThread();
  tritune_batch_free(batch);
  PyEval_RestoreThread(state);
}

static PyObject *call_create(UNUSED PyObject *self, PyObject *args) {
  tritune_call_spec spec = {sizeof spec};
  Py_ssize_t metadata_size;
  if (!PyArg_ParseTuple(args, "sszy#", &spec.driver, &spec.name, &spec.key, &spec.metadata,
                        &metadata_size))
    return NULL;
  spec.metadata_size = (size_t)metadata_size;
  tritune_call *call;
  if (!LIBRARY(tritune_call_create(&spec, &call, &error))) return NULL;
  return PyCapsule_New(call, CALL, free_call);
}

bool add_config(tritune_call *call, PyObject *tuple) {
  tritune_config config = {sizeof config};
  PyObject *kernel, *list;
  arg_list args = {0};
  int by_backend = false;
  bool ok =
      PyArg_ParseTuple(tuple, "sOO&OzO&|p", &config.description, &kernel, to_grid, config.grid,
                       &list, &config.identity, to_u64, &config.tag, &by_backend) &&
      (kernel == Py_None || to_kernel(kernel, &config.kernel)) && read_args(list, &args);
  config.args = args.items;
  config.arg_count = args.count;
  config.launched_by_backend = by_backend;
  config.is_default = config.identity && config.tag == 0;
  ok = ok && LIBRARY(tritune_call_add(call, &config, &error));
  PyMem_Free(args.items);
  return ok;
}

static PyObject *call_add(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call;
  PyObject *config;
  if (!PyArg_ParseTuple(args, "O&O", to_call, &call, &config) || !add_config(call, config))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *call_configure(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call;
  tritune_settings *settings;
  if (!PyArg_ParseTuple(args, "O&O&", to_call, &call, to_settings, &settings) ||
      !LIBRARY(tritune_call_configure(call, settings, &error)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *from_config(const tritune_config *config, PyObject *owner) {
  PyObject *args = PyList_New(0);
  for (size_t i = 0; args && i < config->arg_count; i++)
    list_push(&args, from_arg(&config->args[i]));
  return Py_BuildValue("NN(III)N", from_text(config->description),
                       borrow_kernel(config->kernel, owner), config->grid[0], config->grid[1],
                       config->grid[2], args);
}

static PyObject *call_describe(UNUSED PyObject *self, PyObject *capsule) {
  tritune_call *call;
  if (!to_call(capsule, &call)) return NULL;
  PyObject *configs = PyList_New(0);
  const tritune_config *config;
  for (size_t i = 0; configs && (config = tritune_call_config(call, i)); i++)
    list_push(&configs, from_config(config, capsule));
  const tritune_call_spec *spec = tritune_call_describe(call);
  return Py_BuildValue("sNy#N", spec->driver, from_text(spec->name),
                       spec->metadata ? spec->metadata : "", (Py_ssize_t)spec->metadata_size,
                       configs);
}

static PyObject *call_load(UNUSED PyObject *self, PyObject *args) {
  const char *bytes;
  Py_ssize_t size;
  tritune_call *call;
  if (!PyArg_ParseTuple(args, "y#", &bytes, &size) ||
      !LIBRARY(tritune_call_load(bytes, (size_t)size, &call, &error)))
    return NULL;
  return PyCapsule_New(call, CALL, free_call);
}

static PyObject *call_save(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call;
  int format;
  void *bytes;
  size_t size;
  if (!PyArg_ParseTuple(args, "O&i", to_call, &call, &format) ||
      !LIBRARY(tritune_call_save(call, format, &bytes, &size, &error)))
    return NULL;
  return from_owned_bytes(bytes, size);
}

static PyObject *call_compile(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call, *compiled;
  const char *arch;
  if (!PyArg_ParseTuple(args, "O&z", to_call, &call, &arch) ||
      !LIBRARY(tritune_call_compile(call, arch, &compiled, &error)))
    return NULL;
  return PyCapsule_New(compiled, CALL, free_call);
}

static PyObject *call_winner(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call, *winner;
  void *stream;
  if (!PyArg_ParseTuple(args, "O&O&", to_call, &call, to_address, &stream) ||
      !LIBRARY(tritune_call_winner(call, stream, &winner, &error)))
    return NULL;
  return PyCapsule_New(winner, CALL, free_call);
}

static PyObject *call_launch(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call;
  void *stream;
  PyObject *list;
  buffer_list buffers = {0};
  bool ok = PyArg_ParseTuple(args, "O&O&O", to_call, &call, to_address, &stream, &list) &&
            read_buffers(list, &buffers) &&
            LIBRARY(tritune_call_launch(call, stream, buffers.items, buffers.count, &error));
  PyMem_Free(buffers.items);
  return ok ? Py_NewRef(Py_None) : NULL;
}

/* The report goes into the list `reports`, since a failure has one too. */
static PyObject *call_tune(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call;
  void *stream;
  PyObject *list, *reports, *type, *exception, *traceback;
  buffer_list buffers = {0};
  const tritune_report *report = NULL;
  int may_be_interim = false;
  bool ok = PyArg_ParseTuple(args, "O&O&OO!|p", to_call, &call, to_address, &stream, &list,
                             &PyList_Type, &reports, &may_be_interim) &&
            read_buffers(list, &buffers) &&
            LIBRARY((may_be_interim ? tritune_call_begin : tritune_call_tune)(
                call, stream, buffers.items, buffers.count, &report, &error));
  PyMem_Free(buffers.items);
  if (report) {
    PyErr_Fetch(&type, &exception, &traceback);
    Py_XDECREF(PyObject_CallMethod(reports, "append", "N", from_text(report->json)));
    tritune_report_free(report);
    if (type) PyErr_Restore(type, exception, traceback);
  }
  return ok && !PyErr_Occurred() ? Py_NewRef(Py_None) : NULL;
}

static PyObject *batch_create(UNUSED PyObject *self, PyObject *capsule) {
  tritune_settings *settings;
  tritune_batch *batch;
  if (!to_settings(capsule, &settings) || !LIBRARY(tritune_batch_create(settings, &batch, &error)))
    return NULL;
  return PyCapsule_New(batch, BATCH, free_batch);
}

static PyObject *batch_add(UNUSED PyObject *self, PyObject *args) {
  tritune_batch *batch;
  tritune_call *call;
  void *stream;
  PyObject *list;
  buffer_list buffers = {0};
  bool ok = PyArg_ParseTuple(args, "O&O&O&O", to_batch, &batch, to_call, &call, to_address, &stream,
                             &list) &&
            read_buffers(list, &buffers) &&
            LIBRARY(tritune_batch_add(batch, call, stream, buffers.items, buffers.count, &error));
  PyMem_Free(buffers.items);
  return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *batch_add_captures(UNUSED PyObject *self, PyObject *args) {
  tritune_batch *batch;
  const char *directory;
  int device;
  if (!PyArg_ParseTuple(args, "O&yi", to_batch, &batch, &directory, &device) ||
      !LIBRARY(tritune_batch_add_captures(batch, directory, device, &error)))
    return NULL;
  Py_RETURN_NONE;
}

static void problem_done(void *user, const tritune_report *report, UNUSED const char *failure) {
  if (!report) return;
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF(PyObject_CallFunction(user, "N", from_text(report->json)));
  callback_leave(gil, NULL);
}

static PyObject *batch_tune(UNUSED PyObject *self, PyObject *args) {
  tritune_batch *batch;
  const char *filter;
  PyObject *done;
  if (!PyArg_ParseTuple(args, "O&zO", to_batch, &batch, &filter, &done) ||
      !LIBRARY(tritune_batch_tune(batch, filter, problem_done, done, &error)))
    return NULL;
  Py_RETURN_NONE;
}

PyMethodDef call_functions[] = {{"call_create", call_create, METH_VARARGS},
                                {"call_add", call_add, METH_VARARGS},
                                {"call_configure", call_configure, METH_VARARGS},
                                {"call_describe", call_describe, METH_O},
                                {"call_load", call_load, METH_VARARGS},
                                {"call_save", call_save, METH_VARARGS},
                                {"call_compile", call_compile, METH_VARARGS},
                                {"call_winner", call_winner, METH_VARARGS},
                                {"call_launch", call_launch, METH_VARARGS},
                                {"call_tune", call_tune, METH_VARARGS},
                                {"batch_create", batch_create, METH_O},
                                {"batch_add", batch_add, METH_VARARGS},
                                {"batch_add_captures", batch_add_captures, METH_VARARGS},
                                {"batch_tune", batch_tune, METH_VARARGS},
                                {NULL}};
