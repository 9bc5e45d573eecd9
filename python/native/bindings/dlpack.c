/* Reads DLPack capsules, and makes them for memory that the library lends to a reference. */
#include "dlpack.h"
#include "bindings.h"

typedef struct dl_legacy {
  dl_tensor tensor;
  void *context;
  void (*deleter)(void *self);
} dl_legacy;

typedef struct dl_versioned {
  uint32_t major, minor;
  void *context;
  void (*deleter)(void *self);
  uint64_t flags;
  dl_tensor tensor;
} dl_versioned;

enum { DL_READ_ONLY = 1, DL_PADDED = 4 };
#define LEGACY "dltensor"
#define VERSIONED "dltensor_versioned"

static const dl_tensor *open_capsule(PyObject *capsule, uint64_t *flags) {
  *flags = 0;
  if (!PyCapsule_IsValid(capsule, VERSIONED)) return PyCapsule_GetPointer(capsule, LEGACY);
  const dl_versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED);
  if (managed->major != 1) {
    PyErr_Format(PyExc_BufferError, "DLPack version %u is not supported", managed->major);
    return NULL;
  }
  *flags = managed->flags;
  return &managed->tensor;
}

static PyObject *from_extents(const int64_t *values, int32_t rank) {
  PyObject *list = PyList_New(0);
  for (int32_t i = 0; values && list && i < rank; i++)
    list_push(&list, PyLong_FromLongLong(values[i]));
  return list;
}

/* The capsule is not consumed: the memory is valid while the caller holds it. */
static PyObject *dlpack_read(UNUSED PyObject *self, PyObject *capsule) {
  uint64_t flags;
  const dl_tensor *tensor = open_capsule(capsule, &flags);
  if (!tensor) return NULL;
  int bits = flags & DL_PADDED && tensor->bits < 8 ? 8 : tensor->bits;
  return Py_BuildValue("K(iii)NNi", (uintptr_t)tensor->data + tensor->offset, tensor->code, bits,
                       tensor->lanes, from_extents(tensor->shape, tensor->rank),
                       from_extents(tensor->strides, tensor->rank), !!(flags & DL_READ_ONLY));
}

/* A consumer renames the capsule and takes over its deletion. */
static void free_unconsumed(PyObject *capsule) {
  const char *name = PyCapsule_GetName(capsule);
  if (strcmp(name, LEGACY) == 0 || strcmp(name, VERSIONED) == 0)
    free(PyCapsule_GetPointer(capsule, name));
}

/* A writable array laid out like the capsule's, at another address on the device given. */
static PyObject *dlpack_move(UNUSED PyObject *self, PyObject *args) {
  PyObject *capsule;
  void *address;
  int device_type, device_id, versioned;
  uint64_t flags;
  if (!PyArg_ParseTuple(args, "O(ii)O&p", &capsule, &device_type, &device_id, to_address, &address,
                        &versioned))
    return NULL;
  const dl_tensor *model = open_capsule(capsule, &flags);
  if (!model) return NULL;
  size_t extents = (size_t)model->rank * sizeof(int64_t);
  dl_versioned *block = malloc(sizeof *block + 2 * extents);
  if (!block) return PyErr_NoMemory();
  dl_tensor tensor = *model;
  tensor.data = address;
  tensor.offset = 0;
  tensor.device_type = device_type;
  tensor.device_id = device_id;
  int64_t *room = (int64_t *)(block + 1);
  if (model->shape) tensor.shape = memcpy(room, model->shape, extents);
  if (model->strides) tensor.strides = memcpy(room + model->rank, model->strides, extents);
  if (versioned)
    *block =
        (dl_versioned){.major = 1, .deleter = free, .flags = flags & DL_PADDED, .tensor = tensor};
  else
    memcpy(block, &(dl_legacy){tensor, .deleter = free}, sizeof(dl_legacy));
  return PyCapsule_New(block, versioned ? VERSIONED : LEGACY, free_unconsumed);
}

/* A row-major array with no memory, for dlpack_move to place. */
static PyObject *dlpack_model(UNUSED PyObject *self, PyObject *args) {
  dl_tensor tensor = {.lanes = 1};
  PyObject *shape;
  if (!PyArg_ParseTuple(args, "(ii)(bb)O!", &tensor.device_type, &tensor.device_id, &tensor.code,
                        &tensor.bits, &PyTuple_Type, &shape))
    return NULL;
  tensor.rank = (int32_t)PyTuple_Size(shape);
  dl_legacy *block = malloc(sizeof *block + (size_t)tensor.rank * sizeof(int64_t));
  if (!block) return PyErr_NoMemory();
  tensor.shape = (int64_t *)(block + 1);
  for (int32_t axis = 0; axis < tensor.rank && !PyErr_Occurred(); axis++)
    tensor.shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
  *block = (dl_legacy){tensor, .deleter = free};
  PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(block, LEGACY, free_unconsumed);
  if (!capsule) free(block);
  return capsule;
}

PyMethodDef dlpack_functions[] = {{"dlpack_model", dlpack_model, METH_VARARGS},
                                  {"dlpack_read", dlpack_read, METH_O},
                                  {"dlpack_move", dlpack_move, METH_VARARGS},
                                  {NULL}};
