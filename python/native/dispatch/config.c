/* Finds the config for a launch, and that config's entry. The tuning key is Triton's: a tuple that
 * the kernel's `cache` maps to a config. */
#include "dispatcher.h"

/* Borrowed from torch.dtype_names, which keeps it. A dtype that is never freed is known by its
 * address. */
static PyObject *dtype_name(PyObject *dtype, bool never_freed) {
  static PyObject *last_dtype, *last_name;
  if (dtype == last_dtype) return last_name;
  PyObject *name = PyDict_GetItemWithError(torch.dtype_names, dtype);
  if (!name && !PyErr_Occurred() && (name = PyObject_GetItem(torch.dtype_names, dtype)))
    Py_DECREF(name);
  if (name && never_freed) {
    last_dtype = dtype;
    last_name = name;
  }
  return name;
}

/* Appends the name of the argument's dtype, if it has one. `parts` holds borrowed references. */
static bool add_dtype(launch *call, Py_ssize_t index, PyObject **parts, Py_ssize_t *count) {
  PyObject *value = index >= 0 && index < call->self->count ? call->values[index] : NULL;
  if (!value || value == Py_None || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
      PyBool_Check(value) || PyUnicode_CheckExact(value) || PyTuple_CheckExact(value))
    return true;
  bool plain = read_plain_tensor(value, &call->tensors[index]);
  PyObject *dtype =
      plain ? Py_NewRef(call->tensors[index].dtype) : optional_attribute(value, attribute.dtype);
  if (!dtype) return !PyErr_Occurred();
  PyObject *name = dtype_name(dtype, plain);
  Py_DECREF(dtype);
  parts[(*count)++] = name;
  return name != NULL;
}

/* The tuple of the last launch, if it has the very same members. */
static PyObject *key_of(dispatcher *self, PyObject *const *parts, Py_ssize_t count) {
  size_t bytes = (size_t)count * sizeof(PyObject *);
  if (count > RECENT_PARTS) return slice(parts, 0, count);
  if (self->last_key && Py_SIZE(self->last_key) == count && !memcmp(self->last_parts, parts, bytes))
    return Py_NewRef(self->last_key);
  PyObject *key = slice(parts, 0, count), *older = self->last_key;
  self->last_key = Py_XNewRef(key);
  memcpy(self->last_parts, parts, bytes);
  Py_XDECREF(older);
  return key;
}

PyObject *tuning_key(launch *call) {
  PyObject *parts[2 * MAX_PARAMS + 1];
  Py_ssize_t count = 0;
  for (Py_ssize_t i = 0; i < call->self->key_count; i++) {
    PyObject *value = call->values[call->self->keys[i]];
    if (value) parts[count++] = value;
  }
  for (Py_ssize_t i = 0; i < call->positional && i < call->self->positional; i++)
    if (!add_dtype(call, i, parts, &count)) return NULL;
  for (Py_ssize_t i = 0; i < call->keywords; i++)
    if (!add_dtype(call, call->targets[i], parts, &count)) return NULL;
  if (call->device_index == 0) return key_of(call->self, parts, count);
  PyObject *model = PyObject_GetItem(torch.other_models, call->device);
  if (!model) return NULL;
  if (model != Py_None) parts[count++] = model;
  PyObject *key = key_of(call->self, parts, count);
  Py_DECREF(model);
  return key;
}

static PyObject *own_attribute(const dispatcher *self, PyObject *name) {
  PyObject *value = PyDict_GetItemWithError(self->attributes, name);
  return value ? Py_NewRef(value) : PyObject_GetAttr((PyObject *)self, name);
}

static PyObject *tuned_config(launch *call) {
  PyObject *key = tuning_key(call);
  PyObject *cache = key ? own_attribute(call->self, attribute.cache) : NULL;
  PyObject *config = cache ? Py_XNewRef(PyDict_GetItemWithError(cache, key)) : NULL;
  if (!config && !PyErr_Occurred()) {
    config = ask_python(call, "_choose", key);
    memset(call->tensors, 0, sizeof call->tensors); /* its hooks may have moved a tensor */
  }
  Py_XDECREF(cache);
  Py_XDECREF(key);
  return config;
}

static PyObject *entry_of(launch *call, PyObject *config) {
  dispatcher *self = call->self;
  if (config == self->last_config) return Py_NewRef(self->last_entry);
  PyObject *id = PyLong_FromVoidPtr(config);
  if (!id) return NULL;
  PyObject *entry = PyDict_GetItemWithError(self->parts[ENTRIES], id);
  Py_DECREF(id);
  if (!entry) return ask_python(call, "_add_entry", config);
  self->last_config = config;
  self->last_entry = entry;
  return Py_NewRef(entry);
}

/* `configs` and `cache` are read at each launch, since programs assign to them. */
PyObject *find_entry(launch *call) {
  PyObject *configs = own_attribute(call->self, attribute.configs);
  Py_ssize_t count = !configs                     ? -1
                     : PyList_CheckExact(configs) ? Py_SIZE(configs)
                                                  : PyObject_Size(configs);
  PyObject *config = NULL, *entry = NULL;
  if (count > 1 || (count == 1 && call->self->checks_one))
    config = tuned_config(call);
  else if (count >= 0)
    config = PySequence_GetItem(configs, 0);
  Py_XDECREF(configs);
  if (config && PyDict_SetItem(call->self->attributes, attribute.best_config, config) == 0)
    entry = entry_of(call, config);
  Py_XDECREF(config);
  return entry;
}
