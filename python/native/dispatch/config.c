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
  bool plain = read_plain_tensor(value, call->device_index, &call->tensors[index]);
  PyObject *dtype =
      plain ? Py_NewRef(call->tensors[index].dtype) : optional_attribute(value, attribute.dtype);
  if (!dtype) return !PyErr_Occurred();
  PyObject *name = dtype_name(dtype, plain);
  Py_DECREF(dtype);
  parts[(*count)++] = name;
  return name != NULL;
}

static bool is_last_key(const dispatcher *self, PyObject *const *parts, Py_ssize_t count) {
  if (!self->last_key || Py_SIZE(self->last_key) != count) return false;
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *now = parts[i], *then = self->last_parts[i];
    if (now != then && !(PyLong_CheckExact(now) && PyLong_CheckExact(then) &&
                         PyObject_RichCompareBool(now, then, Py_EQ) > 0))
      return false;
  }
  return true;
}

/* Takes the reference, which may be NULL. */
static void set_last_key(dispatcher *self, PyObject *key) {
  PyObject *older = self->last_key, *cached = self->cached_key;
  self->last_key = key;
  self->cached_key = NULL;
  self->repeats = 0;
  Py_XDECREF(older);
  Py_XDECREF(cached);
}

/* The tuple of the last launch, if it has the same members. */
static PyObject *key_of(dispatcher *self, PyObject *const *parts, Py_ssize_t count) {
  if (count > RECENT_PARTS) return slice(parts, 0, count);
  if (is_last_key(self, parts, count)) return Py_NewRef(self->last_key);
  PyObject *key = slice(parts, 0, count);
  memcpy(self->last_parts, parts, (size_t)count * sizeof(PyObject *));
  set_last_key(self, Py_XNewRef(key));
  return key;
}

static PyObject *owners(const dispatcher *self, PyObject *name, Py_ssize_t *position) {
  PyObject *value = named_value(self->attributes, name, position);
  return value ? Py_NewRef(value) : PyObject_GetAttr(self->parts[OWNER], name);
}

static bool are_key_names(const dispatcher *self, PyObject *keys) {
  if (keys == self->key_names) return true;
  if (!self->key_names || !PyList_CheckExact(keys) || Py_SIZE(keys) != Py_SIZE(self->key_names))
    return false;
  for (Py_ssize_t i = 0; i < Py_SIZE(keys); i++)
    if (PyList_GetItem(keys, i) != item(self->key_names, i)) return false;
  return true;
}

static bool take_key_names(dispatcher *self, PyObject *keys) {
  PyObject *names = PySequence_Tuple(keys), *older = self->key_names;
  if (!names) return false;
  self->key_count = 0;
  for (Py_ssize_t i = 0; i < Py_SIZE(names) && self->key_count < MAX_PARAMS; i++) {
    PyObject *index = PyDict_GetItem(self->parts[INDEXES], item(names, i));
    if (index) self->keys[self->key_count++] = (short)PyLong_AsLong(index);
  }
  self->key_names = names;
  Py_XDECREF(older);
  return true;
}

static bool read_keys(dispatcher *self) {
  PyObject *keys = owners(self, attribute.keys, &self->positions.keys);
  bool ok = keys && (are_key_names(self, keys) || take_key_names(self, keys));
  Py_XDECREF(keys);
  return ok;
}

/* `parts` has the values so far. */
static PyObject *finish_key(launch *call, PyObject **parts, Py_ssize_t count) {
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

static PyObject *tuning_key(launch *call) {
  const dispatcher *self = call->self;
  PyObject *parts[2 * MAX_PARAMS + 1], *rounded[MAX_PARAMS];
  Py_ssize_t count = 0, owned = 0;
  bool ok = read_keys(call->self);
  for (Py_ssize_t i = 0; ok && i < self->key_count; i++) {
    PyObject *value = call->values[self->keys[i]];
    PyObject *bounds = self->buckets ? item(self->buckets, self->keys[i]) : Py_None;
    if (value && bounds != Py_None) ok = (value = rounded[owned++] = round_up(value, bounds));
    if (value) parts[count++] = value;
  }
  PyObject *key = ok ? finish_key(call, parts, count) : NULL;
  while (owned) Py_XDECREF(rounded[--owned]);
  return key;
}

PyObject *find_key(launch *call) {
  PyObject *key = tuning_key(call);
  set_last_key(call->self, NULL); /* it may hold a tensor */
  return key;
}

/* NULL with no exception for a miss. A key's position takes a pass over the dict to find, so that
 * waits until the key has come as many times in a row as the dict has entries. */
static PyObject *look_up(dispatcher *self, PyObject *cache, PyObject *key) {
  if (!PyDict_CheckExact(cache))
    return PySequence_Contains(cache, key) > 0 ? PyObject_GetItem(cache, key) : NULL;
  Py_ssize_t *position = &self->positions.cached_key;
  if (key == self->last_key && self->cached_key) {
    PyObject *config = value_at(cache, *position, self->cached_key);
    if (config) return Py_NewRef(config);
    set_last_key(self, Py_NewRef(key));
  } else if (key == self->last_key && self->repeats++ > PyDict_Size(cache)) {
    PyObject *found = find_position(cache, key, position);
    self->repeats = 0;
    if (key == self->last_key && !self->cached_key) self->cached_key = Py_XNewRef(found);
  }
  return Py_XNewRef(PyDict_GetItemWithError(cache, key));
}

static PyObject *tuned_config(launch *call) {
  dispatcher *self = call->self;
  PyObject *key = tuning_key(call);
  PyObject *cache = key ? owners(self, attribute.cache, &self->positions.cache) : NULL;
  PyObject *config = cache ? look_up(self, cache, key) : NULL;
  if (key && !config) set_last_key(self, NULL); /* it may hold a tensor */
  if (!config && !PyErr_Occurred()) {
    config = ask_python(call, "_choose", key);
    memset(call->tensors, 0, sizeof call->tensors); /* its hooks may have moved a tensor */
  }
  Py_XDECREF(cache);
  Py_XDECREF(key);
  return config;
}

/* An entry serves a config only as long as the config is as it was. */
static PyObject *entry_of(launch *call, PyObject *config) {
  dispatcher *self = call->self;
  if (config == self->last_config && snapshot_holds(self->last_snapshot))
    return Py_NewRef(self->last_entry);
  PyObject *id = PyLong_FromVoidPtr(config);
  if (!id) return NULL;
  PyObject *entry = PyDict_GetItemWithError(self->parts[ENTRIES], id), *older = self->last_entry;
  Py_DECREF(id);
  const snapshot *taken = entry ? snapshot_of(item(entry, ENTRY_SNAPSHOT)) : NULL;
  if (!taken || !snapshot_holds(taken))
    return PyErr_Occurred() ? NULL : ask_python(call, "_add_entry", config);
  self->last_config = config;
  self->last_snapshot = taken;
  self->last_entry = Py_NewRef(entry);
  Py_INCREF(entry);
  Py_XDECREF(older);
  return entry;
}

static bool set_best_config(dispatcher *self, PyObject *config) {
  PyObject *name = attribute.best_config;
  return named_value(self->attributes, name, &self->positions.best_config) == config ||
         PyDict_SetItem(self->attributes, name, config) == 0;
}

/* `configs`, `keys` and `cache` are read at each launch, since programs change them. */
PyObject *find_entry(launch *call) {
  PyObject *configs = owners(call->self, attribute.configs, &call->self->positions.configs);
  Py_ssize_t count = !configs                     ? -1
                     : PyList_CheckExact(configs) ? Py_SIZE(configs)
                                                  : PyObject_Size(configs);
  PyObject *config = NULL, *entry = NULL;
  if (count > 1 || (count == 1 && call->self->checks_one))
    config = tuned_config(call);
  else if (count >= 0)
    config = PySequence_GetItem(configs, 0);
  Py_XDECREF(configs);
  if (config && set_best_config(call->self, config)) entry = entry_of(call, config);
  Py_XDECREF(config);
  return entry;
}
