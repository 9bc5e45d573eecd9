/* Dispatcher, the base class that gives a Triton kernel `kernel[grid](...)` and `run`. It binds the
 * arguments, finds the config by Triton's key and the variant by fingerprint, and launches. The
 * methods that it calls on a miss are in _launching.py and _autotuner.py. */
#include "dispatch.h"

/* The members of the tuple that _prepare takes, of a route, and of a variant. */
enum { NAMES, INDEXES, FLAGS, KEYS, ROUTES, PLAIN_ROUTE, RUN_HOOKS, STATE_SIZE };
enum { ROUTE_PRESETS, ROUTE_TEMPLATE, ROUTE_VARIANTS, ROUTE_HOOKED };
enum { VARIANT_PLAN, VARIANT_RESULT, VARIANT_WATCHED };

typedef struct dispatcher {
  PyObject ob_base;
  PyObject *state;
  PyObject *parts[STATE_SIZE];        /* borrowed from `state` */
  PyObject *last_config, *last_route; /* borrowed from the routes, which only grow */
  /* Most launches are like the one before. `variant` is borrowed from its route. */
  struct recent {
    PyObject *fingerprint, *route, *variant;
    const plan *plan;
  } last;
  const char *flags;
  Py_ssize_t count, positional;
  int variadic;   /* the parameter after the positional ones takes the rest as a tuple */
  int checks_one; /* even a single config goes to the tuner */
} dispatcher;

typedef struct launch {
  dispatcher *self;
  PyObject *const *args;
  Py_ssize_t positional, keywords;
  PyObject *names;              /* of the keywords */
  bool is_run;                  /* `grid` and `warmup` are among them */
  PyObject *grid, *warmup;      /* borrowed */
  PyObject *device, *rest;      /* owned */
  PyObject *values[MAX_PARAMS]; /* borrowed; NULL where not given */
  glance seen[MAX_PARAMS];
  short targets[MAX_PARAMS]; /* each keyword's parameter, or one of the two below */
} launch;

enum { AN_OPTION = -1, NO_ARGUMENT = -2 };

static PyObject *item(PyObject *tuple, Py_ssize_t index) {
  return PyTuple_GetItem(tuple, index);
}

static PyObject *slice(PyObject *const *values, Py_ssize_t from, Py_ssize_t to) {
  PyObject *tuple = PyTuple_New(to > from ? to - from : 0);
  for (Py_ssize_t i = from; tuple && i < to; i++)
    PyTuple_SetItem(tuple, i - from, Py_NewRef(values[i]));
  return tuple;
}

/* self.method(subject, grid, args, kwargs) */
static PyObject *ask_python(const launch *call, const char *method, PyObject *subject) {
  PyObject *kwargs = PyDict_New();
  for (Py_ssize_t i = 0; kwargs && i < call->keywords; i++)
    if (call->targets[i] != NO_ARGUMENT &&
        PyDict_SetItem(kwargs, item(call->names, i), call->args[call->positional + i]) < 0)
      Py_CLEAR(kwargs);
  PyObject *function = kwargs ? PyObject_GetAttrString((PyObject *)call->self, method) : NULL;
  PyObject *result = NULL;
  if (function)
    result = call_untraced(function, Py_BuildValue("OONO", subject, call->grid,
                                                   slice(call->args, 0, call->positional), kwargs));
  Py_XDECREF(function);
  Py_XDECREF(kwargs);
  return result;
}

static bool bind_keyword(launch *call, Py_ssize_t at) {
  PyObject *name = item(call->names, at), *value = call->args[call->positional + at];
  PyObject **own = NULL;
  if (call->is_run && PyUnicode_Compare(name, attribute.grid) == 0)
    own = &call->grid;
  else if (call->is_run && PyUnicode_Compare(name, attribute.warmup) == 0)
    own = &call->warmup;
  PyObject *index = own ? NULL : PyDict_GetItemWithError(call->self->parts[INDEXES], name);
  call->targets[at] = (short)(own ? NO_ARGUMENT : index ? PyLong_AsLong(index) : AN_OPTION);
  if (own) *own = value;
  if (!index) return true;
  if (call->values[call->targets[at]]) {
    PyErr_Format(PyExc_TypeError, "%R got multiple values for argument %R", call->self, name);
    return false;
  }
  call->values[call->targets[at]] = value;
  return true;
}

static bool bind_arguments(launch *call) {
  const dispatcher *self = call->self;
  if ((call->positional > self->positional && !self->variadic) || call->keywords > MAX_PARAMS) {
    PyErr_Format(PyExc_TypeError, "%R takes %zd positional arguments but got %zd, and %zd keywords",
                 self, self->positional, call->positional, call->keywords);
    return false;
  }
  for (Py_ssize_t i = 0; i < self->count; i++) {
    call->values[i] = i < call->positional && i < self->positional ? call->args[i] : NULL;
    call->seen[i].dtype = NULL;
  }
  if (self->variadic) {
    if (!(call->rest = slice(call->args, self->positional, call->positional))) return false;
    call->values[self->positional] = call->rest;
  }
  for (Py_ssize_t i = 0; i < call->keywords; i++)
    if (!bind_keyword(call, i)) return false;
  if (!call->grid) PyErr_Format(PyExc_TypeError, "%R needs the keyword grid", self);
  return call->grid != NULL;
}

/* ---- The config ------------------------------------------------------------------------------ */

/* Borrowed from torch.dtype_names, which keeps it. A lasting dtype is known by its address. */
static PyObject *dtype_name(PyObject *dtype, bool lasting) {
  static PyObject *last_dtype, *last_name;
  if (dtype == last_dtype) return last_name;
  PyObject *name = PyDict_GetItemWithError(torch.dtype_names, dtype);
  if (!name && !PyErr_Occurred() && (name = PyObject_GetItem(torch.dtype_names, dtype)))
    Py_DECREF(name);
  if (name && lasting) last_dtype = dtype, last_name = name;
  return name;
}

/* Appends the name of the argument's dtype, if it has one. `parts` holds borrowed references. */
static bool add_dtype(launch *call, Py_ssize_t index, PyObject **parts, Py_ssize_t *count) {
  PyObject *value = index >= 0 && index < call->self->count ? call->values[index] : NULL;
  if (!value || value == Py_None || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
      PyBool_Check(value) || PyUnicode_CheckExact(value) || PyTuple_CheckExact(value))
    return true;
  bool plain = glance_at(value, &call->seen[index]);
  PyObject *dtype =
      plain ? Py_NewRef(call->seen[index].dtype) : optional_attribute(value, attribute.dtype);
  if (!dtype) return !PyErr_Occurred();
  PyObject *name = dtype_name(dtype, plain);
  Py_DECREF(dtype);
  parts[(*count)++] = name;
  return name != NULL;
}

/* Triton's key: the values that `key` names, then every dtype, in the caller's order. A device
 * of another model than the first adds its name. */
static PyObject *tuning_key(launch *call) {
  PyObject *parts[2 * MAX_PARAMS + 1], *keys = call->self->parts[KEYS];
  Py_ssize_t count = 0, key_count = PyTuple_Size(keys);
  for (Py_ssize_t i = 0; i < key_count; i++) {
    PyObject *value = call->values[PyLong_AsLong(item(keys, i))];
    if (value) parts[count++] = value;
  }
  for (Py_ssize_t i = 0; i < call->positional && i < call->self->positional; i++)
    if (!add_dtype(call, i, parts, &count)) return NULL;
  for (Py_ssize_t i = 0; i < call->keywords; i++)
    if (!add_dtype(call, call->targets[i], parts, &count)) return NULL;
  if (PyLong_AsLong(call->device) == 0) return slice(parts, 0, count);
  PyObject *model = PyObject_GetItem(torch.other_models, call->device);
  if (!model) return NULL;
  if (model != Py_None) parts[count++] = model;
  PyObject *key = slice(parts, 0, count);
  Py_DECREF(model);
  return key;
}

static PyObject *tuned_config(launch *call) {
  PyObject *key = tuning_key(call);
  PyObject *cache = key ? PyObject_GetAttr((PyObject *)call->self, attribute.cache) : NULL;
  PyObject *config = cache ? Py_XNewRef(PyDict_GetItemWithError(cache, key)) : NULL;
  if (!config && !PyErr_Occurred()) {
    config = ask_python(call, "_choose", key);
    memset(call->seen, 0, sizeof call->seen); /* its hooks may have moved a tensor */
  }
  Py_XDECREF(cache);
  Py_XDECREF(key);
  return config;
}

static PyObject *route_of(launch *call, PyObject *config) {
  dispatcher *self = call->self;
  if (config == self->last_config) return Py_NewRef(self->last_route);
  PyObject *id = PyLong_FromVoidPtr(config);
  if (!id) return NULL;
  PyObject *route = PyDict_GetItemWithError(self->parts[ROUTES], id);
  Py_DECREF(id);
  if (!route) return ask_python(call, "_add_route", config);
  self->last_config = config;
  self->last_route = route;
  return Py_NewRef(route);
}

/* `configs` and `cache` are read at each launch, since programs assign to them. */
static PyObject *find_route(launch *call) {
  PyObject *self = (PyObject *)call->self, *configs = PyObject_GetAttr(self, attribute.configs);
  Py_ssize_t count = configs ? PyObject_Size(configs) : -1;
  PyObject *config = NULL, *route = NULL;
  if (count > 1 || (count == 1 && call->self->checks_one))
    config = tuned_config(call);
  else if (count >= 0)
    config = PySequence_GetItem(configs, 0);
  Py_XDECREF(configs);
  if (config && PyObject_SetAttr(self, attribute.best_config, config) == 0)
    route = route_of(call, config);
  Py_XDECREF(config);
  return route;
}

/* ---- The variant ----------------------------------------------------------------------------- */

static bool scan_all(const launch *call, PyObject *route, scan *into) {
  const dispatcher *self = call->self;
  into->size = into->count = 0;
  into->name = Py_None;
  if (!scan_argument(into, call->device, PARAM_CONSTEXPR)) return false;
  for (Py_ssize_t i = 0; i < self->count; i++) {
    PyObject *value = call->values[i];
    into->name = item(self->parts[NAMES], i);
    /* The route's constexprs are the same at every launch; its other values are scanned. */
    if (!value && !(self->flags[i] & PARAM_CONSTEXPR)) {
      if (!scan_argument(into, NULL, 0)) return false;
      value = PyDict_GetItemWithError(item(route, ROUTE_PRESETS), into->name);
    }
    unsigned flags = (unsigned)self->flags[i];
    bool seen = call->seen[i].dtype && !(flags & (PARAM_CONSTEXPR | PARAM_REAL));
    if (!(seen ? scan_seen(into, value, flags, call->seen[i]) : scan_argument(into, value, flags)))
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
static bool is_current(PyObject *variant) {
  PyObject *watched = item(variant, VARIANT_WATCHED);
  for (Py_ssize_t i = PyTuple_Size(watched); i > 0; i -= 3)
    if (PyDict_GetItemWithError(item(watched, i - 3), item(watched, i - 2)) != item(watched, i - 1))
      return false;
  return true;
}

static bool is_recent(const struct recent *last, const PyObject *route, const scan *arguments) {
  return route == last->route && (size_t)Py_SIZE(last->fingerprint) == arguments->size &&
         !memcmp(PyBytes_AsString(last->fingerprint), arguments->fingerprint, arguments->size) &&
         is_current(last->variant);
}

static PyObject *find_variant(const launch *call, PyObject *route, const scan *arguments,
                              const plan **found) {
  struct recent *last = &call->self->last;
  if (is_recent(last, route, arguments)) return *found = last->plan, Py_NewRef(last->variant);
  PyObject *variants = item(route, ROUTE_VARIANTS);
  PyObject *key = PyBytes_FromStringAndSize(arguments->fingerprint, (Py_ssize_t)arguments->size);
  if (!key) return NULL;
  PyObject *variant = PyDict_GetItemWithError(variants, key);
  if (variant && is_current(variant)) {
    Py_INCREF(variant);
  } else {
    variant = ask_python(call, "_make_variant", route);
    last->route = NULL; /* its variant may be the one that is replaced */
    if (variant && PyDict_SetItem(variants, key, variant) < 0) Py_CLEAR(variant);
  }
  if (variant && !(*found = plan_of(item(variant, VARIANT_PLAN)))) Py_CLEAR(variant);
  PyObject *unwanted = variant ? last->fingerprint : key;
  if (variant) *last = (struct recent){key, route, variant, *found};
  Py_XDECREF(unwanted);
  return variant;
}

static bool find_grid(const launch *call, PyObject *route, uint32_t grid[3]) {
  if (!PyCallable_Check(call->grid)) return to_grid(call->grid, grid);
  PyObject *named = PyDict_Copy(item(route, ROUTE_TEMPLATE));
  for (Py_ssize_t i = 0; named && i < call->self->count; i++)
    if (call->values[i] &&
        PyDict_SetItem(named, item(call->self->parts[NAMES], i), call->values[i]) < 0)
      Py_CLEAR(named);
  PyObject *axes = named ? PyObject_CallFunctionObjArgs(call->grid, named, NULL) : NULL;
  bool ok = axes && to_grid(axes, grid);
  Py_XDECREF(axes);
  Py_XDECREF(named);
  return ok;
}

static PyObject *launch_route(const launch *call, PyObject *route) {
  scan arguments;
  uint32_t grid[3];
  void *stream;
  const plan *steps;
  PyObject *variant =
      scan_all(call, route, &arguments) ? find_variant(call, route, &arguments, &steps) : NULL;
  if (!variant) return NULL;
  PyObject *handle = find_grid(call, route, grid) ? current_stream(call->device) : NULL;
  bool ok = handle && to_address(handle, &stream) && plan_launch(steps, &arguments, stream, grid);
  PyObject *result = ok ? Py_NewRef(item(variant, VARIANT_RESULT)) : NULL;
  Py_XDECREF(handle);
  Py_DECREF(variant);
  return result;
}

/* ---- Entry points ---------------------------------------------------------------------------- */

typedef enum purpose { LAUNCH, LAUNCH_PLAIN, FIND_KEY } purpose;

static PyObject *serve(launch *call, purpose wanted) {
  const dispatcher *self = call->self;
  if (call->warmup && call->warmup != Py_False && PyObject_IsTrue(call->warmup))
    return ask_python(call, "_warm_up", Py_None);
  if (!(call->device = current_device())) return NULL;
  if (wanted == FIND_KEY) return tuning_key(call);
  if (wanted == LAUNCH_PLAIN) return launch_route(call, self->parts[PLAIN_ROUTE]);
  PyObject *route =
      self->parts[KEYS] == Py_None ? Py_NewRef(self->parts[PLAIN_ROUTE]) : find_route(call);
  if (!route) return NULL;
  bool hooked = item(route, ROUTE_HOOKED) == Py_True || PyList_Size(self->parts[RUN_HOOKS]) > 0;
  PyObject *result = hooked ? ask_python(call, "_run_hooked", route) : launch_route(call, route);
  Py_DECREF(route);
  return result;
}

/* `grid` is NULL where it comes as a keyword. */
static PyObject *dispatch(PyObject *self, PyObject *grid, purpose wanted, PyObject *const *args,
                          Py_ssize_t count, PyObject *names) {
  launch call; /* its arrays are filled only as far as they are used */
  call.self = (dispatcher *)self;
  if (!call.self->state) return PyErr_Format(PyExc_RuntimeError, "the kernel is not initialized");
  call.args = args;
  call.positional = count;
  call.keywords = names ? PyTuple_Size(names) : 0;
  call.names = names;
  call.is_run = !grid;
  call.grid = grid;
  call.warmup = call.device = call.rest = NULL;
  PyObject *result = load_framework() && bind_arguments(&call) ? serve(&call, wanted) : NULL;
  Py_XDECREF(call.device);
  Py_XDECREF(call.rest);
  return result;
}

static PyObject *launch_on_grid(PyObject *pair, PyObject *const *args, Py_ssize_t count,
                                PyObject *names) {
  return dispatch(item(pair, 0), item(pair, 1), LAUNCH, args, count, names);
}

static PyObject *run(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
  return dispatch(self, NULL, LAUNCH, args, count, names);
}

static PyObject *run_plain(PyObject *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *names) {
  return dispatch(self, NULL, LAUNCH_PLAIN, args, count, names);
}

static PyObject *find_key(PyObject *self, PyObject *const *args, Py_ssize_t count,
                          PyObject *names) {
  return dispatch(self, Py_None, FIND_KEY, args, count, names);
}

#define FASTCALL(name, function)                                                                   \
  { name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS }

static PyObject *subscript(PyObject *self, PyObject *grid) {
  static PyMethodDef method = FASTCALL("launch", launch_on_grid);
  PyObject *pair = PyTuple_Pack(2, self, grid);
  PyObject *function = pair ? PyCFunction_New(&method, pair) : NULL;
  Py_XDECREF(pair);
  return function;
}

static PyObject *prepare(PyObject *object, PyObject *args) {
  dispatcher *self = (dispatcher *)object;
  PyObject *state;
  if (self->state) return PyErr_Format(PyExc_RuntimeError, "the kernel is initialized already");
  if (!PyArg_ParseTuple(args, "O!npp", &PyTuple_Type, &state, &self->positional, &self->variadic,
                        &self->checks_one))
    return NULL;
  for (Py_ssize_t i = 0; i < STATE_SIZE; i++)
    if (!(self->parts[i] = item(state, i))) return NULL;
  if (!(self->flags = PyBytes_AsString(self->parts[FLAGS]))) return NULL;
  self->count = PyBytes_Size(self->parts[FLAGS]);
  if (self->count > MAX_PARAMS ||
      (self->parts[KEYS] != Py_None && PyTuple_Size(self->parts[KEYS]) > MAX_PARAMS))
    return PyErr_Format(PyExc_ValueError, "a kernel takes up to %d parameters", MAX_PARAMS);
  self->state = Py_NewRef(state);
  Py_RETURN_NONE;
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(((dispatcher *)self)->state);
  return 0;
}

static int clear(PyObject *self) {
  ((dispatcher *)self)->last.route = NULL;
  Py_CLEAR(((dispatcher *)self)->last.fingerprint);
  Py_CLEAR(((dispatcher *)self)->state);
  return 0;
}

static void deallocate(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear(self);
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

bool add_dispatcher(PyObject *module) {
  static PyMethodDef methods[] = {FASTCALL("run", run),
                                  FASTCALL("_run_plain", run_plain),
                                  FASTCALL("_find_key", find_key),
                                  {"_prepare", prepare, METH_VARARGS},
                                  {NULL}};
  static PyType_Slot slots[] = {{Py_tp_methods, methods},    {Py_mp_subscript, subscript},
                                {Py_tp_traverse, traverse},  {Py_tp_clear, clear},
                                {Py_tp_dealloc, deallocate}, {0}};
  static PyType_Spec spec = {"tritune._native.Dispatcher", sizeof(dispatcher), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
  PyObject *type = PyType_FromSpec(&spec);
  bool ok = type && PyModule_AddObjectRef(module, "Dispatcher", type) == 0;
  Py_XDECREF(type);
  return ok;
}
