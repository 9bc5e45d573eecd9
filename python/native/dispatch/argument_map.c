/* Builds argument maps, and launches through them. A step fills one parameter of the kernel. */
#include "argument_map.h"

enum { MAX_DESCRIPTORS = 32 };

#define MAP "tritune.argument_map"

typedef struct step {
  tritune_type type;
  int leaf;      /* for a descriptor, its base, which the shape and the strides follow */
  leaf constant; /* used where there is no leaf */
} step;

struct argument_map {
  PyObject *owner; /* the launcher's capsule */
  const tritune_launcher *launcher;
  tritune_descriptor *layouts; /* one for each descriptor, in order */
  size_t count, leaves;
  step steps[];
};

static void free_map(PyObject *capsule) {
  argument_map *self = PyCapsule_GetPointer(capsule, MAP);
  Py_XDECREF(self->owner);
  PyMem_Free(self->layouts);
  PyMem_Free(self);
}

static bool read_step(argument_map *self, PyObject *tuple, size_t *descriptors) {
  step *to = &self->steps[self->count++];
  PyObject *fixed;
  if (!PyArg_ParseTuple(tuple, "O&iO", to_type, &to->type, &to->leaf, &fixed)) return false;
  if (to->leaf < 0) return read_integer(fixed, &to->constant);
  size_t end = (size_t)to->leaf + 1;
  if (to->type == TRITUNE_DESCRIPTOR) {
    if (*descriptors == MAX_DESCRIPTORS) {
      PyErr_Format(PyExc_ValueError, "a kernel takes up to %d descriptors", MAX_DESCRIPTORS);
      return false;
    }
    tritune_descriptor *layouts =
        PyMem_Realloc(self->layouts, (*descriptors + 1) * sizeof *layouts);
    if (!layouts) return PyErr_NoMemory() != NULL;
    self->layouts = layouts;
    tritune_descriptor *layout = memset(&layouts[(*descriptors)++], 0, sizeof *layout);
    if (!to_descriptor(fixed, layout)) return false;
    end += 2 * layout->rank;
  }
  if (end > self->leaves) self->leaves = end;
  return true;
}

static PyObject *argument_map_create(UNUSED PyObject *module, PyObject *args) {
  const tritune_launcher *launcher;
  PyObject *steps;
  if (!PyArg_ParseTuple(args, "O&O!", to_launcher, &launcher, &PyList_Type, &steps)) return NULL;
  size_t count = (size_t)PyList_Size(steps), descriptors = 0;
  if (count > MAX_LEAVES)
    return PyErr_Format(PyExc_ValueError, "a kernel takes up to %d values", MAX_LEAVES);
  argument_map *self = PyMem_Calloc(1, sizeof *self + count * sizeof(step));
  if (!self) return PyErr_NoMemory();
  self->owner = Py_NewRef(PyTuple_GetItem(args, 0));
  self->launcher = launcher;
  PyObject *capsule = PyCapsule_New(self, MAP, free_map);
  for (size_t i = 0; capsule && i < count; i++)
    if (!read_step(self, PyList_GetItem(steps, i), &descriptors)) Py_CLEAR(capsule);
  return capsule;
}

static void fill_descriptor(tritune_descriptor *descriptor, const leaf *base) {
  descriptor->data = (void *)(uintptr_t)base->u64;
  for (uint32_t i = 0; i < descriptor->rank; i++) {
    descriptor->shape[i] = base[1 + i].u64;
    descriptor->strides[i] = base[1 + descriptor->rank + i].u64;
  }
}

const argument_map *argument_map_of(PyObject *capsule) {
  return PyCapsule_GetPointer(capsule, MAP);
}

bool argument_map_launch(const argument_map *self, const scan *arguments, void *stream,
                         const uint32_t grid[3]) {
  if (arguments->count < self->leaves) {
    PyErr_SetString(PyExc_RuntimeError, "the arguments changed while the kernel was compiled");
    return false;
  }
  tritune_arg args[MAX_LEAVES];
  tritune_descriptor descriptors[MAX_DESCRIPTORS];
  size_t used = 0;
  for (size_t i = 0; i < self->count; i++) {
    const step *each = &self->steps[i];
    const leaf *value = each->leaf < 0 ? &each->constant : &arguments->leaves[each->leaf];
    if (each->type != TRITUNE_DESCRIPTOR) {
      if (!pack_leaf(value, each->type, &args[i])) return false;
      continue;
    }
    descriptors[used] = self->layouts[used];
    fill_descriptor(&descriptors[used], value);
    args[i] = (tritune_arg){TRITUNE_DESCRIPTOR, {.descriptor = &descriptors[used]}};
    used++;
  }
  /* A launch blocks when the device's queue is full, so even this releases the GIL. */
  tritune_error error;
  PyThreadState *state = PyEval_SaveThread();
  tritune_status status =
      tritune_launcher_launch(self->launcher, stream, grid, args, self->count, &error);
  PyEval_RestoreThread(state);
  if (status != TRITUNE_OK) raise_error(status, error.message);
  return status == TRITUNE_OK;
}

PyMethodDef argument_map_functions[] = {{"argument_map_create", argument_map_create, METH_VARARGS},
                                        {NULL}};
