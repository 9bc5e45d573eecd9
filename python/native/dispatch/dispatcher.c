/* Dispatcher, the base class that gives a Triton kernel `kernel[grid](...)` and `run`. It binds the
 * arguments, finds the config by Triton's key and the variant by fingerprint, and launches. The
 * methods that it calls on a miss are in _launching/launcher.py and _tuner.py. */
#include "dispatcher.h"

PyObject *slice(PyObject *const *values, Py_ssize_t from, Py_ssize_t to) {
  PyObject *tuple = PyTuple_New(to > from ? to - from : 0);
  for (Py_ssize_t i = from; tuple && i < to; i++)
    PyTuple_SetItem(tuple, i - from, Py_NewRef(values[i]));
  return tuple;
}

PyObject *ask_python(const launch *call, const char *method, PyObject *subject) {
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
    call->tensors[i].dtype = NULL;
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

/* Whether a program has put something in the place of `run` in Triton's own class. */
static bool is_run_replaced(dispatcher *self) {
  return self->parts[BASE_MEMBERS] != Py_None &&
         named_value(self->parts[BASE_MEMBERS], attribute.run, &self->positions.run) !=
             self->parts[BASE_RUN];
}

/* Whether it has done so for the jit function inside a tuned kernel, on the object or its class. */
static bool is_inner_run_replaced(dispatcher *self) {
  return self->parts[OWNER] != Py_None &&
         (named_value(self->parts[FUNCTION_MEMBERS], attribute.run,
                      &self->positions.function_run) != self->parts[FUNCTION_RUN] ||
          PyDict_GetItemWithError(self->parts[FUNCTION_ATTRIBUTES], attribute.run));
}

typedef enum purpose { LAUNCH, LAUNCH_PLAIN, FIND_KEY } purpose;

static PyObject *run_bound(launch *call, purpose wanted) {
  const dispatcher *self = call->self;
  if (call->warmup && call->warmup != Py_False && PyObject_IsTrue(call->warmup))
    return ask_python(call, "_warm_up", Py_None);
  if (!(call->device = current_device())) return NULL;
  call->device_index = PyLong_AsLong(call->device);
  if (wanted == FIND_KEY) return find_key(call);
  call->is_observed = has_launch_hooks();
  if (wanted == LAUNCH_PLAIN) return launch_entry(call, self->parts[PLAIN_ENTRY]);
  if (call->is_observed || self->asks_first) {
    PyObject *result = ask_python(call, "_before_launch", Py_None);
    if (result != Py_NotImplemented) return result;
    Py_DECREF(result);
  }
  PyObject *entry =
      self->parts[OWNER] == Py_None ? Py_NewRef(self->parts[PLAIN_ENTRY]) : find_entry(call);
  if (!entry) return NULL;
  bool hooked = item(entry, ENTRY_HOOKED) == Py_True || Py_SIZE(self->parts[RUN_HOOKS]) > 0 ||
                is_inner_run_replaced(call->self);
  PyObject *result = hooked ? ask_python(call, "_run_hooked", entry) : launch_entry(call, entry);
  Py_DECREF(entry);
  return result;
}

/* Triton may launch what tritune cannot, though a kernel with a reference would lose its check. In
 * a bucket, another config may fit. */
static PyObject *recover(const launch *call) {
  bool is_unsupported = PyErr_ExceptionMatches(torch.Unsupported);
  if (is_unsupported ? call->self->checks_one : !call->self->buckets) return NULL;
  PyObject *exception = take_exception();
  PyObject *result = ask_python(call, is_unsupported ? "_leave_and_run" : "_give_way", exception);
  if (result == Py_NotImplemented) {
    Py_CLEAR(result);
    raise_object(exception);
  } else {
    Py_DECREF(exception);
  }
  return result;
}

static bool is_ready(const dispatcher *self) {
  if (!self->state) PyErr_Format(PyExc_RuntimeError, "the kernel is not initialized");
  return self->state && load_framework();
}

/* `grid` is NULL where it comes as a keyword. */
static PyObject *dispatch(PyObject *self, PyObject *grid, purpose wanted, PyObject *const *args,
                          Py_ssize_t count, PyObject *names) {
  launch call; /* its arrays are filled only as far as they are used */
  call.self = (dispatcher *)self;
  call.args = args;
  call.positional = count;
  call.keywords = names ? PyTuple_Size(names) : 0;
  call.names = names;
  call.is_run = !grid;
  call.grid = grid;
  call.warmup = call.device = call.rest = NULL;
  bool is_bound = is_ready(call.self) && bind_arguments(&call);
  PyObject *result = is_bound ? run_bound(&call, wanted) : NULL;
  if (!result && is_bound && wanted == LAUNCH) result = recover(&call);
  Py_XDECREF(call.device);
  Py_XDECREF(call.rest);
  return result;
}

static PyObject *launch_on_grid(PyObject *pair, PyObject *const *args, Py_ssize_t count,
                                PyObject *names) {
  return dispatch(item(pair, 0), item(pair, 1), LAUNCH, args, count, names);
}

static PyObject *run_own(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
  return dispatch(self, NULL, LAUNCH, args, count, names);
}

static PyObject *run(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
  if (!is_ready((dispatcher *)self)) return NULL;
  if (!is_run_replaced((dispatcher *)self)) return run_own(self, args, count, names);
  PyObject *kwargs = PyDict_New();
  for (Py_ssize_t i = 0; kwargs && names && i < PyTuple_Size(names); i++)
    if (PyDict_SetItem(kwargs, item(names, i), args[count + i]) < 0) Py_CLEAR(kwargs);
  return kwargs ? PyObject_CallMethod(self, "_run_replaced", "NN", slice(args, 0, count), kwargs)
                : NULL;
}

static PyObject *run_plain(PyObject *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *names) {
  return dispatch(self, NULL, LAUNCH_PLAIN, args, count, names);
}

static PyObject *run_for_key(PyObject *self, PyObject *const *args, Py_ssize_t count,
                             PyObject *names) {
  return dispatch(self, Py_None, FIND_KEY, args, count, names);
}

#define FASTCALL(name, function)                                                                   \
  { name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS }

static PyObject *subscript(PyObject *self, PyObject *grid) {
  static PyMethodDef method = FASTCALL("launch", launch_on_grid);
  if (!is_ready((dispatcher *)self)) return NULL;
  if (is_run_replaced((dispatcher *)self) ||
      PyDict_GetItemWithError(((dispatcher *)self)->attributes, attribute.run))
    return PyObject_CallMethod(self, "_through_run", "(O)", grid);
  PyObject *pair = PyTuple_Pack(2, self, grid);
  PyObject *function = pair ? PyCFunction_New(&method, pair) : NULL;
  Py_XDECREF(pair);
  return function;
}

/* Drops what the last launch left, so that the next one reads the entries. */
static PyObject *forget_last(PyObject *object, UNUSED PyObject *none) {
  dispatcher *self = (dispatcher *)object;
  self->last_config = NULL;
  Py_CLEAR(self->last_entry);
  PyObject *variant = self->last.variant;
  self->last.variant = NULL;
  Py_CLEAR(self->last.entry);
  Py_XDECREF(variant);
  Py_RETURN_NONE;
}

static PyObject *ask_at_each_launch(PyObject *object, PyObject *asks) {
  ((dispatcher *)object)->asks_first = asks == Py_True;
  Py_RETURN_NONE;
}

static PyObject *set_buckets(PyObject *object, PyObject *buckets) {
  dispatcher *self = (dispatcher *)object;
  PyObject *older = self->buckets;
  self->buckets = buckets == Py_None ? NULL : Py_NewRef(buckets);
  Py_XDECREF(older);
  Py_RETURN_NONE;
}

static PyObject *prepare(PyObject *object, PyObject *args) {
  dispatcher *self = (dispatcher *)object;
  PyObject *state, *older = self->attributes;
  if (!PyArg_ParseTuple(args, "O!npp", &PyTuple_Type, &state, &self->positional, &self->variadic,
                        &self->checks_one))
    return NULL;
  for (Py_ssize_t i = 0; i < STATE_SIZE; i++)
    if (!(self->parts[i] = item(state, i))) return NULL;
  if (!(self->flags = PyBytes_AsString(self->parts[FLAGS]))) return NULL;
  self->count = PyBytes_Size(self->parts[FLAGS]);
  if (self->count > MAX_PARAMS)
    return PyErr_Format(PyExc_ValueError, "a kernel takes up to %d parameters", MAX_PARAMS);
  if (!PyList_Check(self->parts[RUN_HOOKS]))
    return PyErr_Format(PyExc_TypeError, "pre_run_hooks is no list");
  for (Py_ssize_t i = 0; i < self->count; i++) self->names[i] = item(self->parts[NAMES], i);
  PyObject *owner = self->parts[OWNER] == Py_None ? object : self->parts[OWNER];
  if (PyErr_Occurred() || !(self->attributes = PyObject_GenericGetDict(owner, NULL))) return NULL;
  Py_XDECREF(older);
  Py_CLEAR(self->key_names);
  Py_CLEAR(self->buckets);
  /* A launch on another thread may still borrow from an earlier state. */
  PyObject *states = PyTuple_Pack(2, state, self->state ? self->state : Py_None);
  Py_XDECREF(self->state);
  self->state = states;
  return states ? forget_last(object, NULL) : NULL;
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(((dispatcher *)self)->state);
  Py_VISIT(((dispatcher *)self)->attributes);
  Py_VISIT(((dispatcher *)self)->last_key);
  Py_VISIT(((dispatcher *)self)->cached_key);
  Py_VISIT(((dispatcher *)self)->key_names);
  Py_VISIT(((dispatcher *)self)->last_entry);
  Py_VISIT(((dispatcher *)self)->last.entry);
  Py_VISIT(((dispatcher *)self)->last.variant);
  return 0;
}

static int clear(PyObject *self) {
  Py_DECREF(forget_last(self, NULL));
  Py_CLEAR(((dispatcher *)self)->cached_key);
  Py_CLEAR(((dispatcher *)self)->key_names);
  Py_CLEAR(((dispatcher *)self)->buckets);
  Py_CLEAR(((dispatcher *)self)->last.fingerprint);
  Py_CLEAR(((dispatcher *)self)->state);
  Py_CLEAR(((dispatcher *)self)->attributes);
  Py_CLEAR(((dispatcher *)self)->last_key);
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
                                  FASTCALL("_run_own", run_own),
                                  FASTCALL("_run_plain", run_plain),
                                  FASTCALL("_find_key", run_for_key),
                                  {"_prepare", prepare, METH_VARARGS},
                                  {"_ask_at_each_launch", ask_at_each_launch, METH_O},
                                  {"_set_buckets", set_buckets, METH_O},
                                  {"_forget_last", forget_last, METH_NOARGS},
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
