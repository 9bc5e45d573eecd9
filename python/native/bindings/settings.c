/* Binds the settings, the store and the list of devices. An exchange is a Python object with `put`
 * and `get`, through which processes agree on winners. */
#include "bindings.h"

#include "base/limits.h"

#define SETTINGS "tritune.settings"

int to_settings(PyObject *object, void *settings) {
  return from_capsule(object, SETTINGS, settings);
}

static void free_settings(PyObject *capsule) {
  tritune_settings_free(PyCapsule_GetPointer(capsule, SETTINGS));
}

static PyObject *setting_table(UNUSED PyObject *self, UNUSED PyObject *none) {
  PyObject *table = PyList_New(0);
  const tritune_setting *row;
  for (size_t i = 0; table && (row = tritune_setting_at(i)); i++)
    list_push(&table, Py_BuildValue("ssss", row->name, row->kind, row->default_value, row->help));
  return table;
}

static PyObject *settings_create(UNUSED PyObject *self, UNUSED PyObject *none) {
  tritune_settings *settings;
  if (!LIBRARY(tritune_settings_create(&settings, &error))) return NULL;
  tritune_settings_set_progress(settings, report_progress, NULL);
  return PyCapsule_New(settings, SETTINGS, free_settings);
}

static PyObject *settings_set(UNUSED PyObject *self, PyObject *args) {
  tritune_settings *settings;
  const char *name, *value;
  if (!PyArg_ParseTuple(args, "O&sy", to_settings, &settings, &name, &value) ||
      !LIBRARY(tritune_settings_set(settings, name, value, &error)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *settings_get(UNUSED PyObject *self, PyObject *args) {
  tritune_settings *settings;
  const char *name;
  if (!PyArg_ParseTuple(args, "O&s", to_settings, &settings, &name)) return NULL;
  return from_text(tritune_settings_get(settings, name));
}

static tritune_status exchange_put(void *user, const char *key, const char *value,
                                   tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF(PyObject_CallMethod(user, "put", "ss", key, value));
  return callback_leave(gil, error);
}

static tritune_status exchange_get(void *user, const char *key, double seconds, char **value,
                                   tritune_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *found = PyObject_CallMethod(user, "get", "sd", key, seconds);
  const char *text = found ? PyBytes_AsString(found) : NULL;
  if (text && !(*value = strdup(text))) PyErr_NoMemory();
  Py_XDECREF(found);
  return callback_leave(gil, error);
}

/* The caller keeps the exchange alive while these settings, or copies of them, are in use. */
static PyObject *settings_set_exchange(UNUSED PyObject *self, PyObject *args) {
  tritune_settings *settings;
  tritune_exchange exchange = {sizeof exchange, .put = exchange_put, .get = exchange_get};
  if (!PyArg_ParseTuple(args, "O&OO&O&", to_settings, &settings, &exchange.user, to_u32,
                        &exchange.rank, to_u32, &exchange.ranks) ||
      !LIBRARY(tritune_settings_set_exchange(settings, &exchange, &error)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *store_get(UNUSED PyObject *self, PyObject *args) {
  tritune_settings *settings;
  const char *key;
  void *bytes;
  size_t size;
  if (!PyArg_ParseTuple(args, "O&s", to_settings, &settings, &key) ||
      !LIBRARY(tritune_store_get(settings, key, &bytes, &size, &error)))
    return NULL;
  return from_owned_bytes(bytes, size);
}

static PyObject *store_put(UNUSED PyObject *self, PyObject *args) {
  tritune_settings *settings;
  const char *key, *bytes;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(args, "O&sy#", to_settings, &settings, &key, &bytes, &size) ||
      !LIBRARY(tritune_store_put(settings, key, bytes, (size_t)size, &error)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *from_totals(const tritune_store_totals *totals) {
  return Py_BuildValue("KKK", totals->records, totals->images, totals->bytes);
}

static void visit_record(void *user, const char *json) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF(PyObject_CallFunction(user, "N", from_text(json)));
  callback_leave(gil, NULL);
}

static PyObject *store_list(UNUSED PyObject *self, PyObject *args) {
  tritune_settings *settings;
  PyObject *visit;
  tritune_store_totals totals;
  if (!PyArg_ParseTuple(args, "O&O", to_settings, &settings, &visit) ||
      !LIBRARY(tritune_store_list(settings, visit == Py_None ? NULL : visit_record, visit, &totals,
                                  &error)))
    return NULL;
  return from_totals(&totals);
}

static PyObject *store_prune(UNUSED PyObject *self, PyObject *args) {
  tritune_settings *settings;
  double age;
  tritune_store_totals totals;
  if (!PyArg_ParseTuple(args, "O&d", to_settings, &settings, &age) ||
      !LIBRARY(tritune_store_prune(settings, age, &totals, &error)))
    return NULL;
  return from_totals(&totals);
}

static PyObject *store_clear(UNUSED PyObject *self, PyObject *capsule) {
  tritune_settings *settings;
  tritune_store_totals totals;
  if (!to_settings(capsule, &settings) || !LIBRARY(tritune_store_clear(settings, &totals, &error)))
    return NULL;
  return from_totals(&totals);
}

static PyObject *store_merge(UNUSED PyObject *self, PyObject *args) {
  tritune_settings *settings;
  const char *directory;
  tritune_store_totals totals;
  if (!PyArg_ParseTuple(args, "O&y", to_settings, &settings, &directory) ||
      !LIBRARY(tritune_store_merge(settings, directory, &totals, &error)))
    return NULL;
  return from_totals(&totals);
}

static PyObject *device_count(UNUSED PyObject *self, PyObject *args) {
  const char *driver;
  int count;
  if (!PyArg_ParseTuple(args, "s", &driver) ||
      !LIBRARY(tritune_device_count(driver, &count, &error)))
    return NULL;
  return PyLong_FromLong(count);
}

/* The device stays open as long as the process, like its context. */
static PyObject *device_open(UNUSED PyObject *self, PyObject *args) {
  const char *driver;
  int index;
  tritune_device *device;
  if (!PyArg_ParseTuple(args, "si", &driver, &index) ||
      !LIBRARY(tritune_device_open(driver, index, &device, &error)))
    return NULL;
  const tritune_device_info *info = tritune_device_describe(device);
  return Py_BuildValue("sisssKKIIIIN", info->driver, info->index, info->name, info->arch,
                       info->features, info->memory_bytes, info->l2_bytes, info->cores,
                       info->warp_size, info->max_threads, info->max_shared_bytes,
                       PyLong_FromVoidPtr(tritune_device_stream(device)));
}

static PyObject *compile_limit(UNUSED PyObject *self, UNUSED PyObject *none) {
  return PyLong_FromSize_t(tt_compile_limit());
}

PyMethodDef settings_functions[] = {{"compile_limit", compile_limit, METH_NOARGS},
                                    {"setting_table", setting_table, METH_NOARGS},
                                    {"settings_create", settings_create, METH_NOARGS},
                                    {"settings_set", settings_set, METH_VARARGS},
                                    {"settings_get", settings_get, METH_VARARGS},
                                    {"settings_set_exchange", settings_set_exchange, METH_VARARGS},
                                    {"store_get", store_get, METH_VARARGS},
                                    {"store_put", store_put, METH_VARARGS},
                                    {"store_list", store_list, METH_VARARGS},
                                    {"store_prune", store_prune, METH_VARARGS},
                                    {"store_clear", store_clear, METH_O},
                                    {"store_merge", store_merge, METH_VARARGS},
                                    {"device_count", device_count, METH_VARARGS},
                                    {"device_open", device_open, METH_VARARGS},
                                    {NULL}};
