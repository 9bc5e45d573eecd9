/* Finds a config's compiled variant, by fingerprint, and launches it. A variant watches the globals
 * that its code uses, and is replaced when one of them names another object. */
#include "dispatcher.h"

static bool scan_all(const launch *call, PyObject *entry, scan *into) {
  const dispatcher *self = call->self;
  scan_begin(into, call->device_index);
  for (Py_ssize_t i = 0; i < self->count; i++) {
    PyObject *value = call->values[i];
    into->name = self->names[i];
    /* The entry's constexprs are the same at every launch; its other values are scanned. */
    if (!value && !(self->flags[i] & PARAM_CONSTEXPR)) {
      if (!scan_argument(into, NULL, 0)) return false;
      value = PyDict_GetItemWithError(item(entry, ENTRY_PRESETS), into->name);
    }
    unsigned flags = (unsigned)self->flags[i];
    bool is_read = call->tensors[i].dtype && !(flags & (PARAM_CONSTEXPR | PARAM_REAL));
    if (!(is_read ? scan_pointer(into, value, flags, call->tensors[i])
                  : scan_argument(into, value, flags)))
      return false;
  }
  for (Py_ssize_t i = 0; i < call->keywords; i++) {
    if (call->targets[i] != AN_OPTION) continue;
    PyObject *value = call->args[call->positional + i];
    /* extern_libs is a dict, which cannot be hashed. */
    value = PyDict_Check(value) ? PyObject_Repr(value) : Py_NewRef(value);
    into->name = item(call->names, i);
    bool ok = value && scan_argument(into, into->name, PARAM_CONSTEXPR) &&
              scan_argument(into, value, PARAM_CONSTEXPR);
    Py_XDECREF(value);
    if (!ok) return false;
  }
  return true;
}

/* Whether the globals that the variant was compiled with still name the same objects. */
static bool is_current(PyObject *watched) {
  for (Py_ssize_t i = Py_SIZE(watched); i > 0; i -= 3)
    if (PyDict_GetItemWithError(item(watched, i - 3), item(watched, i - 2)) != item(watched, i - 1))
      return false;
  return true;
}

static bool is_recent(const struct recent *last, const PyObject *entry, const scan *arguments) {
  return entry == last->entry && (size_t)Py_SIZE(last->fingerprint) == arguments->size &&
         !memcmp(last->bytes, arguments->fingerprint, arguments->size) && is_current(last->watched);
}

static PyObject *find_variant(const launch *call, PyObject *entry, const scan *arguments,
                              const argument_map **found) {
  struct recent *last = &call->self->last;
  if (is_recent(last, entry, arguments)) {
    *found = last->map;
    return Py_NewRef(last->variant);
  }
  PyObject *variants = item(entry, ENTRY_VARIANTS);
  PyObject *key = PyBytes_FromStringAndSize(arguments->fingerprint, (Py_ssize_t)arguments->size);
  if (!key) return NULL;
  PyObject *variant = PyDict_GetItemWithError(variants, key);
  if (variant && is_current(item(variant, VARIANT_WATCHED))) {
    Py_INCREF(variant);
  } else {
    variant = ask_python(call, "_make_variant", entry);
    if (variant && PyDict_SetItem(variants, key, variant) < 0) Py_CLEAR(variant);
  }
  if (variant && !(*found = argument_map_of(item(variant, VARIANT_MAP)))) Py_CLEAR(variant);
  struct recent older = variant ? *last : (struct recent){.fingerprint = key};
  if (variant)
    *last = (struct recent){.fingerprint = key,
                            .entry = Py_NewRef(entry),
                            .variant = Py_NewRef(variant),
                            .map = *found,
                            .bytes = PyBytes_AsString(key),
                            .watched = item(variant, VARIANT_WATCHED)};
  Py_XDECREF(older.fingerprint);
  Py_XDECREF(older.entry);
  Py_XDECREF(older.variant);
  return variant;
}

static PyObject *scan_and_find(const launch *call, PyObject *entry, scan *arguments,
                               const argument_map **found) {
  return scan_all(call, entry, arguments) ? find_variant(call, entry, arguments, found) : NULL;
}

/* Takes the reference to the variant. */
static PyObject *launch_observed(const launch *call, PyObject *entry, PyObject *variant) {
  PyObject *chosen = PyTuple_Pack(2, entry, item(variant, VARIANT_RESULT));
  PyObject *result = chosen ? ask_python(call, "_launch_observed", chosen) : NULL;
  Py_XDECREF(chosen);
  Py_DECREF(variant);
  return result;
}

PyObject *launch_entry(launch *call, PyObject *entry) {
  scan arguments;
  uint32_t grid[3];
  void *stream;
  const argument_map *map;
  PyObject *variant = scan_and_find(call, entry, &arguments, &map);
  if (!variant) return NULL;
  if (call->is_observed) return launch_observed(call, entry, variant);
  grid_origin origin = find_grid(call, entry, grid);
  if (origin == GRID_CALLED) { /* the function may have moved a tensor */
    for (Py_ssize_t i = 0; i < call->self->count; i++) call->tensors[i].dtype = NULL;
    Py_DECREF(variant);
    if (!(variant = scan_and_find(call, entry, &arguments, &map))) return NULL;
  }
  PyObject *handle = origin == GRID_FAILED ? NULL : current_stream(call->device);
  bool ok =
      handle && to_address(handle, &stream) && argument_map_launch(map, &arguments, stream, grid);
  PyObject *result = ok ? Py_NewRef(item(variant, VARIANT_RESULT)) : NULL;
  Py_XDECREF(handle);
  Py_DECREF(variant);
  return result;
}
