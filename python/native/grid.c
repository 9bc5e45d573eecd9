/* A launch's grid. A grid function that _grids.py could translate is computed here, in 64 bits.
 * Whatever is unusual, an error included, is left to the function itself. */
#include "launch.h"

/* As in _grids.py. */
enum { MAX_STEPS = 64 };
enum {
  CONSTANT = 1,
  ARGUMENT,
  CLOSURE,
  GLOBAL,
  ATTRIBUTE,
  SHAPE,
  SIZE,
  NUMEL,
  NEGATE,
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE,
  REMAINDER,
  CALL
};
enum { OPERATIONS, OPERANDS };

enum { MAX_TRANSLATIONS = 4096 };

static struct {
  PyObject *function_type, *translate, *cdiv, *min, *max;
  PyObject *translations; /* by the code's address */
} known;

static bool load_known(void) {
  return known.translations || ((known.function_type = import_from("types", "FunctionType")) &&
                                (known.translate = import_from("tritune._grids", "translate")) &&
                                (known.cdiv = import_from("tritune._triton", "cdiv")) &&
                                (known.min = import_from("tritune._grids", "MIN")) &&
                                (known.max = import_from("tritune._grids", "MAX")) &&
                                (known.translations = PyDict_New()));
}

/* Programs make a new function for each launch, but its code stays. */
static PyObject *translation_of(PyObject *function) {
  PyObject *code = PyObject_GetAttr(function, attribute.code);
  PyObject *id = code ? PyLong_FromVoidPtr(code) : NULL;
  PyObject *found = id ? Py_XNewRef(PyDict_GetItemWithError(known.translations, id)) : NULL;
  if (id && !found) {
    if (PyDict_Size(known.translations) >= MAX_TRANSLATIONS) PyDict_Clear(known.translations);
    found = call_untraced(known.translate, PyTuple_Pack(1, code));
    if (found && PyDict_SetItem(known.translations, id, found) < 0) Py_CLEAR(found);
  }
  Py_XDECREF(id);
  Py_XDECREF(code);
  return found;
}

/* An object is borrowed. Only the step after the one that loaded it may look into it. */
typedef struct value {
  PyObject *object; /* NULL for a number */
  long long number;
} value;

/* An attribute that the object itself holds. */
static PyObject *member(PyObject *object, PyObject *name) {
  PyObject *found = object ? PyObject_GetAttr(object, name) : NULL;
  Py_XDECREF(found);
  return found;
}

static PyObject *global(PyObject *function, PyObject *name) {
  PyObject *scope = member(function, attribute.globals);
  if (!scope || !PyDict_CheckExact(scope)) return NULL;
  PyObject *found = PyDict_GetItemWithError(scope, name);
  if (found) return found;
  scope = member(function, attribute.builtins);
  return scope && PyDict_CheckExact(scope) ? PyDict_GetItemWithError(scope, name) : NULL;
}

static PyObject *argument(const launch *call, PyObject *route, PyObject *name) {
  PyObject *index = PyDict_GetItemWithError(call->self->parts[INDEXES], name);
  if (!index) return NULL;
  PyObject *given = call->values[PyLong_AsLong(index)];
  return given ? given : PyDict_GetItemWithError(item(route, ROUTE_TEMPLATE), name);
}

static PyObject *module_attribute(PyObject *owner, PyObject *name) {
  if (!owner || !PyModule_CheckExact(owner)) return NULL;
  return PyDict_GetItemWithError(PyModule_GetDict(owner), name);
}

static bool take(PyObject *object, value *to) {
  int overflow = 0;
  *to = (value){object};
  if (object && PyLong_CheckExact(object))
    *to = (value){NULL, PyLong_AsLongLongAndOverflow(object, &overflow)};
  return object && !overflow;
}

/* Replaces a plain tensor with its shape[axis], size(axis) or numel(). */
static bool measure(int operation, PyObject *axis, value *top) {
  PyObject *type = top->object ? (PyObject *)Py_TYPE(top->object) : NULL;
  if (type != torch.Tensor && type != torch.Parameter) return false;
  PyObject *tensor = Py_NewRef(top->object), *shape = NULL, *size = NULL;
  if (operation == SIZE)
    size = PyObject_CallMethodObjArgs(tensor, attribute.size, axis, NULL);
  else if (operation == NUMEL)
    size = PyObject_CallMethodObjArgs(tensor, attribute.numel, NULL);
  else if ((shape = PyObject_GetAttr(tensor, attribute.shape)))
    size = PyObject_GetItem(shape, axis);
  bool ok = take(size, top) && !top->object;
  Py_XDECREF(size);
  Py_XDECREF(shape);
  Py_DECREF(tensor);
  return ok;
}

static bool compute(int operation, value left, value right, value *to) {
  long long x = left.number, y = right.number;
  *to = (value){0};
  if (left.object || right.object) return false;
  if (operation == ADD) return !__builtin_add_overflow(x, y, &to->number);
  if (operation == SUBTRACT) return !__builtin_sub_overflow(x, y, &to->number);
  if (operation == MULTIPLY) return !__builtin_mul_overflow(x, y, &to->number);
  if (y <= 0) return false;
  bool rounded_up = x % y < 0; /* Python rounds down */
  to->number = operation == DIVIDE ? x / y - rounded_up : x % y + rounded_up * y;
  return true;
}

/* Replaces the function with its result. Its two arguments lie after it. */
static bool apply(value *function) {
  value x = function[1], y = function[2];
  if (x.object || y.object) return false;
  if (function->object == known.min) return *function = x.number < y.number ? x : y, true;
  if (function->object == known.max) return *function = x.number > y.number ? x : y, true;
  if (function->object != known.cdiv || !compute(DIVIDE, x, y, function)) return false;
  function->number += x.number % y.number != 0;
  return true;
}

/* False where the function must be called, perhaps with an exception set. */
static bool evaluate(const launch *call, PyObject *route, PyObject *translation, uint32_t grid[3]) {
  value stack[MAX_STEPS], *end = stack;
  PyObject *operands = item(translation, OPERANDS), *cells;
  const char *operations = PyBytes_AsString(item(translation, OPERATIONS));
  bool ok = *operations;
  for (Py_ssize_t i = 0; ok && operations[i]; i++) {
    PyObject *operand = item(operands, i);
    switch (operations[i]) {
    case CONSTANT: ok = take(operand, end++); break;
    case ARGUMENT: ok = take(argument(call, route, operand), end++); break;
    case CLOSURE:
      ok = (cells = member(call->grid, attribute.closure)) &&
           take(member(item(cells, PyLong_AsLong(operand)), attribute.cell_contents), end++);
      break;
    case GLOBAL: ok = take(global(call->grid, operand), end++); break;
    case ATTRIBUTE: ok = take(module_attribute(end[-1].object, operand), end - 1); break;
    case SHAPE:
    case SIZE:
    case NUMEL: ok = measure(operations[i], operand, end - 1); break;
    case NEGATE: ok = compute(SUBTRACT, (value){0}, end[-1], end - 1); break;
    case CALL:
      end -= 2;
      ok = apply(end - 1);
      break;
    default: end--; ok = compute(operations[i], end[-1], end[0], end - 1);
    }
  }
  for (int axis = 0; ok && axis < 3; axis++) {
    value size = stack + axis < end ? stack[axis] : (value){NULL, 1};
    ok = !size.object && size.number >= 0 && size.number <= UINT32_MAX;
    grid[axis] = (uint32_t)size.number;
  }
  return ok;
}

static bool call_function(const launch *call, PyObject *route, uint32_t grid[3]) {
  PyObject *named = PyDict_Copy(item(route, ROUTE_TEMPLATE));
  for (Py_ssize_t i = 0; named && i < call->self->count; i++)
    if (call->values[i] && PyDict_SetItem(named, call->self->names[i], call->values[i]) < 0)
      Py_CLEAR(named);
  PyObject *axes = named ? PyObject_CallFunctionObjArgs(call->grid, named, NULL) : NULL;
  bool ok = axes && to_grid(axes, grid);
  Py_XDECREF(axes);
  Py_XDECREF(named);
  return ok;
}

grid_origin find_grid(const launch *call, PyObject *route, uint32_t grid[3]) {
  if (PyTuple_CheckExact(call->grid) || !PyCallable_Check(call->grid))
    return to_grid(call->grid, grid) ? GRID_READ : GRID_FAILED;
  if (!load_known()) return GRID_FAILED;
  if ((PyObject *)Py_TYPE(call->grid) == known.function_type) {
    PyObject *translation = translation_of(call->grid);
    if (!translation) return GRID_FAILED;
    bool done = evaluate(call, route, translation, grid);
    Py_DECREF(translation);
    if (done) return GRID_READ;
    PyErr_Clear();
  }
  return call_function(call, route, grid) ? GRID_CALLED : GRID_FAILED;
}
