/* Binds bundles. */
#include "bindings.h"

#include <tritune/bundle.h>

#define BUNDLE "tritune.bundle"

static int to_bundle(PyObject *object, void *bundle) {
  return from_capsule(object, BUNDLE, bundle);
}

static void free_bundle(PyObject *capsule) {
  tritune_bundle *bundle = PyCapsule_GetPointer(capsule, BUNDLE);
  PyThreadState *state = PyEval_SaveThread();
  tritune_bundle_free(bundle);
  PyEval_RestoreThread(state);
}

static PyObject *bundle_create(UNUSED PyObject *self, UNUSED PyObject *nothing) {
  tritune_bundle *bundle;
  if (!LIBRARY(tritune_bundle_create(&bundle, &error))) return NULL;
  return PyCapsule_New(bundle, BUNDLE, free_bundle);
}

static PyObject *bundle_load(UNUSED PyObject *self, PyObject *args) {
  const char *bytes;
  Py_ssize_t size;
  tritune_bundle *bundle;
  if (!PyArg_ParseTuple(args, "y#", &bytes, &size) ||
      !LIBRARY(tritune_bundle_load(bytes, (size_t)size, &bundle, &error)))
    return NULL;
  return PyCapsule_New(bundle, BUNDLE, free_bundle);
}

static PyObject *bundle_add(UNUSED PyObject *self, PyObject *args) {
  tritune_bundle *bundle;
  tritune_row row = {.size = sizeof row};
  PyObject *list;
  if (!PyArg_ParseTuple(args, "O&(sO!ssO&sO&ss)", to_bundle, &bundle, &row.name, &PyList_Type,
                        &list, &row.guards, &row.grid, to_kernel, &row.kernel, &row.args, to_u32,
                        &row.max_programs, &row.device, &row.description))
    return NULL;
  row.param_count = (size_t)PyList_Size(list);
  tritune_bundle_param *params = PyMem_Calloc(row.param_count, sizeof *params);
  if (!params) return PyErr_NoMemory();
  row.params = params;
  bool ok = true;
  for (size_t i = 0; ok && i < row.param_count; i++)
    ok = PyArg_ParseTuple(PyList_GetItem(list, i), "sO&O&i", &params[i].name, to_type,
                          &params[i].type, to_type, &params[i].element, &params[i].access);
  ok = ok && LIBRARY(tritune_bundle_add(bundle, &row, &error));
  PyMem_Free(params);
  return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *from_params(const tritune_row *row) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < row->param_count; i++) {
    const tritune_bundle_param *param = &row->params[i];
    list_push(&list, Py_BuildValue("sssi", param->name, tritune_type_name(param->type),
                                   tritune_type_name(param->element), param->access));
  }
  return list;
}

static PyObject *bundle_describe(UNUSED PyObject *self, PyObject *capsule) {
  tritune_bundle *bundle;
  if (!to_bundle(capsule, &bundle)) return NULL;
  PyObject *kernels = PyList_New(0);
  const tritune_row *row;
  const char *name = "", *driver = "";
  for (size_t i = 0; kernels && (row = tritune_bundle_row(bundle, i)); i++) {
    if (!strcmp(name, row->name)) continue;
    name = row->name;
    driver = tritune_kernel_describe(row->kernel)->driver;
    list_push(&kernels, Py_BuildValue("sN", name, from_params(row)));
  }
  return Py_BuildValue("snN", driver, (Py_ssize_t)tritune_bundle_workspace_bytes(bundle), kernels);
}

static PyObject *bundle_save(UNUSED PyObject *self, PyObject *capsule) {
  tritune_bundle *bundle;
  void *bytes;
  size_t size;
  if (!to_bundle(capsule, &bundle) || !LIBRARY(tritune_bundle_save(bundle, &bytes, &size, &error)))
    return NULL;
  return from_owned_bytes(bytes, size);
}

static PyObject *bundle_bind(UNUSED PyObject *self, PyObject *args) {
  tritune_bundle *bundle;
  void *stream;
  if (!PyArg_ParseTuple(args, "O&O&", to_bundle, &bundle, to_address, &stream) ||
      !LIBRARY(tritune_bundle_bind(bundle, stream, &error)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *bundle_launch(UNUSED PyObject *self, PyObject *args) {
  tritune_bundle *bundle;
  const char *name;
  void *stream;
  int has_workspace;
  tritune_workspace workspace;
  PyObject *list;
  arg_list values = {0};
  bool ok = PyArg_ParseTuple(args, "O&sO&p(O&O&)O", to_bundle, &bundle, &name, to_address, &stream,
                             &has_workspace, to_address, &workspace.data, to_u64, &workspace.bytes,
                             &list) &&
            read_args(list, &values) &&
            LIBRARY(tritune_bundle_launch(bundle, name, stream, has_workspace ? &workspace : NULL,
                                          values.items, values.count, &error));
  PyMem_Free(values.items);
  return ok ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef bundle_functions[] = {
    {"bundle_create", bundle_create, METH_NOARGS},  {"bundle_load", bundle_load, METH_VARARGS},
    {"bundle_add", bundle_add, METH_VARARGS},       {"bundle_describe", bundle_describe, METH_O},
    {"bundle_save", bundle_save, METH_O},           {"bundle_bind", bundle_bind, METH_VARARGS},
    {"bundle_launch", bundle_launch, METH_VARARGS}, {NULL}};
