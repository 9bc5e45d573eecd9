/* Finds a launch's grid. A translation is a grid function's operations and their operands, from
 * _launching/grids.py. This file reads the Python values that they name and makes the steps of a
 * grid expression, which the library's launch/grid.c computes. Whatever is unusual, an error
 * included, is left to the function itself. */
#include "launch/grid.h"

#include "dispatcher.h"

/* As in _launching/grids.py, which gives at most TT_MAX_GRID_STEPS of them. */
enum {
  CONSTANT = 1,
  ARGUMENT,
  CLOSURE,
  GLOBAL,
  ATTRIBUTE,
  SHAPE,
  SIZE,
  NUMEL, /* from here on, an operation has no operand */
  NEGATE,
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE,
  REMAINDER,
  CALL
};
enum { OPERATIONS, OPERANDS };

enum { MAX_TRANSLATIONS = 4096, RECENT_SLOTS = 61 };

static struct {
  PyObject *function_type, *translate, *cdiv, *min, *max;
  PyObject *translations; /* by the code's address */
  struct recent_translation {
    PyObject *code, *translation; /* borrowed from `translations` */
  } recent[RECENT_SLOTS];
} known;

static bool load_known(void) {
  return known.translations ||
         ((known.function_type = import_from("types", "FunctionType")) &&
          (known.translate = import_from("tritune._launching.grids", "translate")) &&
          (known.cdiv = import_from("tritune._triton", "cdiv")) &&
          (known.min = import_from("tritune._launching.grids", "MIN")) &&
          (known.max = import_from("tritune._launching.grids", "MAX")) &&
          (known.translations = PyDict_New()));
}

static PyObject *find_or_translate(PyObject *code) {
  PyObject *id = PyLong_FromVoidPtr(code);
  if (!id) return NULL;
  PyObject *found = Py_XNewRef(PyDict_GetItemWithError(known.translations, id));
  if (!found) {
    found = call_untraced(known.translate, PyTuple_Pack(1, code));
    memset(known.recent, 0, sizeof known.recent); /* what it borrows may be freed below */
    if (PyDict_Size(known.translations) >= MAX_TRANSLATIONS) PyDict_Clear(known.translations);
    if (found && PyDict_SetItem(known.translations, id, found) < 0) Py_CLEAR(found);
  }
  Py_DECREF(id);
  return found;
}

/* Programs make a new function for each launch, but its code stays. */
static PyObject *translation_of(PyObject *function) {
  PyObject *code = PyObject_GetAttr(function, attribute.code);
  if (!code) return NULL;
  struct recent_translation *recent = &known.recent[(uintptr_t)code % RECENT_SLOTS];
  PyObject *found = recent->code == code ? Py_NewRef(recent->translation) : find_or_translate(code);
  if (found) *recent = (struct recent_translation){.code = code, .translation = found};
  Py_DECREF(code);
  return found;
}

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

static PyObject *argument(const launch *call, PyObject *entry, PyObject *name) {
  PyObject *index = PyDict_GetItemWithError(call->self->parts[INDEXES], name);
  if (!index) return NULL;
  PyObject *given = call->values[PyLong_AsLong(index)];
  return given ? given : PyDict_GetItemWithError(item(entry, ENTRY_TEMPLATE), name);
}

static PyObject *module_attribute(PyObject *owner, PyObject *name) {
  if (!owner || !PyModule_CheckExact(owner)) return NULL;
  return PyDict_GetItemWithError(PyModule_GetDict(owner), name);
}

/* The expression so far, and the stack of the grid function at that point. On the stack, NULL
 * stands for a number, which the steps compute. Anything else is a borrowed object, such as a
 * module, a tensor or a function: only the operation after the one that loaded it may look into it.
 */
typedef struct builder {
  tt_grid_step *next_step;
  PyObject **stack;
  size_t depth;
} builder;

static bool push(builder *to, PyObject *object) {
  if (!object) return false;
  if (!PyLong_CheckExact(object)) {
    to->stack[to->depth++] = object;
    return true;
  }
  int overflow;
  long long number = PyLong_AsLongLongAndOverflow(object, &overflow);
  *to->next_step++ = (tt_grid_step){.op = TT_GRID_CONSTANT, .operand = number};
  to->stack[to->depth++] = NULL;
  return !overflow;
}

static PyObject *pop(builder *from) {
  return from->depth ? from->stack[--from->depth] : NULL;
}

/* Replaces a plain tensor with its shape[axis], size(axis) or numel(). */
static bool read_size(builder *to, int operation, PyObject *axis) {
  PyObject *tensor = pop(to), *shape = NULL, *size = NULL;
  PyObject *type = tensor ? (PyObject *)Py_TYPE(tensor) : NULL;
  if (type != torch.Tensor && type != torch.Parameter) return false;
  Py_INCREF(tensor);
  if (operation == SIZE)
    size = PyObject_CallMethodObjArgs(tensor, attribute.size, axis, NULL);
  else if (operation == NUMEL)
    size = PyObject_CallMethodObjArgs(tensor, attribute.numel, NULL);
  else if ((shape = PyObject_GetAttr(tensor, attribute.shape)))
    size = PyObject_GetItem(shape, axis);
  bool ok = size && PyLong_CheckExact(size) && push(to, size);
  Py_XDECREF(size);
  Py_XDECREF(shape);
  Py_DECREF(tensor);
  return ok;
}

/* Adds a step that replaces the `count` topmost values, one or two numbers, with a number. */
static bool add_step(builder *to, tt_grid_op op, size_t count) {
  if (to->depth < count || to->stack[to->depth - 1] || to->stack[to->depth - count]) return false;
  to->depth -= count - 1;
  (to->next_step++)->op = op;
  return true;
}

/* Replaces a function and the two arguments above it with its result. */
static bool add_call(builder *to) {
  if (to->depth < 3) return false;
  const PyObject *function = to->stack[to->depth - 3];
  tt_grid_op op;
  if (function == known.cdiv)
    op = TT_GRID_DIVIDE_UP;
  else if (function == known.min)
    op = TT_GRID_MIN;
  else if (function == known.max)
    op = TT_GRID_MAX;
  else
    return false;
  if (!add_step(to, op, 2)) return false;
  to->depth--;
  to->stack[to->depth - 1] = NULL;
  return true;
}

static PyObject *closure_value(PyObject *function, PyObject *index) {
  PyObject *cells = member(function, attribute.closure);
  return cells ? member(item(cells, PyLong_AsLong(index)), attribute.cell_contents) : NULL;
}

static bool add_operation(builder *to, const launch *call, PyObject *entry, int operation,
                          PyObject *operand) {
  switch (operation) {
  case CONSTANT: return push(to, operand);
  case ARGUMENT: return push(to, argument(call, entry, operand));
  case CLOSURE: return push(to, closure_value(call->grid, operand));
  case GLOBAL: return push(to, global(call->grid, operand));
  case ATTRIBUTE: return push(to, module_attribute(pop(to), operand));
  case SHAPE:
  case SIZE:
  case NUMEL: return read_size(to, operation, operand);
  case NEGATE: return add_step(to, TT_GRID_NEGATE, 1);
  case ADD: return add_step(to, TT_GRID_ADD, 2);
  case SUBTRACT: return add_step(to, TT_GRID_SUBTRACT, 2);
  case MULTIPLY: return add_step(to, TT_GRID_MULTIPLY, 2);
  case DIVIDE: return add_step(to, TT_GRID_DIVIDE_DOWN, 2);
  case REMAINDER: return add_step(to, TT_GRID_REMAINDER, 2);
  case CALL: return add_call(to);
  default: return false;
  }
}

/* False where the function must be called, perhaps with an exception set. */
static bool evaluate(const launch *call, PyObject *entry, PyObject *translation, uint32_t grid[3]) {
  tt_grid_step steps[TT_MAX_GRID_STEPS];
  PyObject *stack[TT_MAX_GRID_STEPS];
  builder built = {.next_step = steps, .stack = stack};
  PyObject *operands = item(translation, OPERANDS);
  const char *operations = PyBytes_AsString(item(translation, OPERATIONS));
  if (!*operations) return false;
  for (Py_ssize_t i = 0; operations[i]; i++) {
    PyObject *operand = operations[i] < NUMEL ? item(operands, i) : NULL;
    if (!add_operation(&built, call, entry, operations[i], operand)) return false;
  }
  while (built.depth)
    if (pop(&built)) return false;
  tt_grid_expression expression = {.steps = steps, .count = (size_t)(built.next_step - steps)};
  return tt_grid_compute(expression, NULL, 0, grid);
}

/* Triton launches with the values that the function leaves in its dict. */
static bool keeps_arguments(const launch *call, PyObject *entry, PyObject *named) {
  const dispatcher *self = call->self;
  PyObject *value;
  for (Py_ssize_t i = 0, at = 0; i < self->count && PyDict_Next(named, &at, NULL, &value); i++) {
    if (value == call->values[i] || self->flags[i] & PARAM_CONSTEXPR) continue;
    if (!call->values[i] && value == PyDict_GetItem(item(entry, ENTRY_TEMPLATE), self->names[i]))
      continue;
    PyErr_Format(torch.Unsupported, "its grid function replaces the argument %R", self->names[i]);
    return false;
  }
  return true;
}

static bool call_function(const launch *call, PyObject *entry, uint32_t grid[3]) {
  PyObject *named = PyDict_Copy(item(entry, ENTRY_TEMPLATE));
  for (Py_ssize_t i = 0; named && i < call->self->count; i++)
    if (call->values[i] && PyDict_SetItem(named, call->self->names[i], call->values[i]) < 0)
      Py_CLEAR(named);
  PyObject *axes = named ? PyObject_CallFunctionObjArgs(call->grid, named, NULL) : NULL;
  bool ok = axes && keeps_arguments(call, entry, named) && to_grid(axes, grid);
  Py_XDECREF(axes);
  Py_XDECREF(named);
  return ok;
}

grid_origin find_grid(const launch *call, PyObject *entry, uint32_t grid[3]) {
  if (PyTuple_CheckExact(call->grid) || !PyCallable_Check(call->grid))
    return to_grid(call->grid, grid) ? GRID_READ : GRID_FAILED;
  if (!load_known()) return GRID_FAILED;
  if ((PyObject *)Py_TYPE(call->grid) == known.function_type) {
    PyObject *translation = translation_of(call->grid);
    if (!translation) return GRID_FAILED;
    bool done = evaluate(call, entry, translation, grid);
    Py_DECREF(translation);
    if (done) return GRID_READ;
    PyErr_Clear();
  }
  return call_function(call, entry, grid) ? GRID_CALLED : GRID_FAILED;
}
