/* Hands out the entry points that XLA calls, in capsules, and gives them their settings and
 * references. */
#include "bindings.h"

#include <tritune/xla.h>

#define DEVICE "tritune.device"

static PyObject *xla_entry_points(UNUSED PyObject *self, UNUSED PyObject *none) {
  return Py_BuildValue("NN", PyCapsule_New(__extension__(void *) tritune_xla_handler, NULL, NULL),
                       PyCapsule_New(__extension__(void *) tritune_xla_legacy, NULL, NULL));
}

/* Takes away the settings' progress callback: XLA's threads may outlive the interpreter. */
static PyObject *xla_configure(UNUSED PyObject *self, PyObject *capsule) {
  tritune_settings *settings = NULL;
  if (capsule != Py_None && !to_settings(capsule, &settings)) return NULL;
  if (settings) tritune_settings_set_progress(settings, NULL, NULL);
  if (!LIBRARY(tritune_xla_configure(settings, &error))) return NULL;
  Py_RETURN_NONE;
}

static tritune_status run_reference(void *user, tritune_device *device,
                                    const tritune_buffer *buffers, size_t buffer_count,
                                    tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *addresses = from_addresses(buffers, buffer_count);
  Py_XDECREF(PyObject_CallFunction(user, "NN", PyCapsule_New(device, DEVICE, NULL), addresses));
  return callback_leave(gil, error);
}

static PyObject *xla_set_reference(UNUSED PyObject *self, PyObject *args) {
  const char *name;
  PyObject *reference;
  if (!PyArg_ParseTuple(args, "sO", &name, &reference)) return NULL;
  tritune_xla_reference_fn function = reference == Py_None ? NULL : run_reference;
  if (!LIBRARY(tritune_xla_set_reference(name, function, reference, &error))) return NULL;
  Py_RETURN_NONE;
}

static PyObject *xla_attach_reference(UNUSED PyObject *self, PyObject *args) {
  tritune_call *call;
  const char *name, *key;
  if (!PyArg_ParseTuple(args, "O&ss", to_call, &call, &name, &key) ||
      !LIBRARY(tritune_xla_attach_reference(call, name, key, &error)))
    return NULL;
  Py_RETURN_NONE;
}

static int to_device(PyObject *object, void *device) {
  return from_capsule(object, DEVICE, device);
}

static void close_device(PyObject *capsule) {
  tritune_device_free(PyCapsule_GetPointer(capsule, DEVICE));
}

/* A device like the one that the handler lends to a reference. */
static PyObject *xla_open_device(UNUSED PyObject *self, PyObject *args) {
  const char *driver;
  int index;
  tritune_device *device;
  if (!PyArg_ParseTuple(args, "si", &driver, &index) ||
      !LIBRARY(tritune_device_open(driver, index, &device, &error)))
    return NULL;
  return PyCapsule_New(device, DEVICE, close_device);
}

static PyObject *xla_describe_device(UNUSED PyObject *self, PyObject *capsule) {
  tritune_device *device;
  if (!to_device(capsule, &device)) return NULL;
  const tritune_device_info *info = tritune_device_describe(device);
  return Py_BuildValue("siN", info->driver, info->index,
                       PyLong_FromVoidPtr(tritune_device_stream(device)));
}

static PyObject *xla_copy(UNUSED PyObject *self, PyObject *args) {
  tritune_device *device;
  void *to, *from;
  uint64_t bytes;
  if (!PyArg_ParseTuple(args, "O&O&O&O&", to_device, &device, to_address, &to, to_address, &from,
                        to_u64, &bytes) ||
      !LIBRARY(tritune_device_copy(device, to, from, bytes, &error)))
    return NULL;
  Py_RETURN_NONE;
}

PyMethodDef xla_functions[] = {{"xla_entry_points", xla_entry_points, METH_NOARGS},
                               {"xla_configure", xla_configure, METH_O},
                               {"xla_set_reference", xla_set_reference, METH_VARARGS},
                               {"xla_attach_reference", xla_attach_reference, METH_VARARGS},
                               {"xla_open_device", xla_open_device, METH_VARARGS},
                               {"xla_describe_device", xla_describe_device, METH_O},
                               {"xla_copy", xla_copy, METH_VARARGS},
                               {NULL}};
