/* Converts Python values to the library's, and back. A `to_` function is a converter for
 * PyArg_ParseTuple's "O&"; a `from_` function returns a new reference. */
#include "bindings.h"

#include <math.h>

int to_address(PyObject *object, void *address) {
  return (*(void **)address = PyLong_AsVoidPtr(object)) || !PyErr_Occurred();
}

int to_u64(PyObject *object, void *value) {
  PyObject *index = PyNumber_Index(object);
  if (!index) return false;
  *(uint64_t *)value = PyLong_AsUnsignedLongLong(index);
  Py_DECREF(index);
  if (*(uint64_t *)value != UINT64_MAX || !PyErr_Occurred()) return true;
  PyErr_Format(PyExc_ValueError, "%R is outside 0 to 2^64 - 1", object);
  return false;
}

int to_u32(PyObject *object, void *value) {
  int overflow;
  long long wide = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (wide < 0 || wide > UINT32_MAX) {
    if (!PyErr_Occurred()) PyErr_Format(PyExc_ValueError, "%R is outside 0 to 2^32 - 1", object);
    return false;
  }
  *(uint32_t *)value = (uint32_t)wide;
  return true;
}

int to_type(PyObject *object, void *type) {
  const char *wanted = PyUnicode_AsUTF8AndSize(object, NULL), *name;
  if (!wanted) return false;
  for (tritune_type each = 0; (name = tritune_type_name(each)); each++) {
    if (strcmp(name, wanted) != 0) continue;
    *(tritune_type *)type = each;
    return true;
  }
  PyErr_Format(PyExc_ValueError, "%R is no type; types are named like 'i32', 'f16' and 'pointer'",
               object);
  return false;
}

int to_grid(PyObject *object, void *grid) {
  uint32_t *axes = grid;
  axes[0] = axes[1] = axes[2] = 1;
  bool is_tuple = PyTuple_CheckExact(object);
  Py_ssize_t count = is_tuple ? PyTuple_Size(object) : PySequence_Size(object);
  bool ok = count >= 1 && count <= 3;
  for (Py_ssize_t i = 0; ok && i < count; i++) {
    PyObject *axis =
        is_tuple ? Py_NewRef(PyTuple_GetItem(object, i)) : PySequence_GetItem(object, i);
    ok = axis && to_u32(axis, &axes[i]);
    Py_XDECREF(axis);
  }
  if (ok) return true;
  PyObject *kind = PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_TypeError) ? PyExc_TypeError
                                                                               : PyExc_ValueError;
  PyErr_Clear();
  PyErr_Format(kind, "a grid is one to three integers from 0 to 2^32 - 1, not %R", object);
  return false;
}

int to_descriptor(PyObject *object, void *descriptor) {
  tritune_descriptor *to = descriptor;
  PyObject *shape, *strides, *block;
  if (!PyArg_ParseTuple(object, "O&O&O&O!O!O!O&", to_u32, &to->element, to_u32, &to->swizzle,
                        to_u32, &to->oob_fill, &PyTuple_Type, &shape, &PyTuple_Type, &strides,
                        &PyTuple_Type, &block, to_address, &to->data))
    return false;
  Py_ssize_t rank = PyTuple_Size(block);
  if (rank > 5 || PyTuple_Size(shape) != rank || PyTuple_Size(strides) != rank) {
    PyErr_Format(PyExc_ValueError,
                 "a descriptor's shape %R, strides %R and block %R must have one length, up to 5",
                 shape, strides, block);
    return false;
  }
  to->rank = (uint32_t)rank;
  for (Py_ssize_t i = 0; i < rank; i++)
    if (!to_u64(PyTuple_GetItem(shape, i), &to->shape[i]) ||
        !to_u64(PyTuple_GetItem(strides, i), &to->strides[i]) ||
        !to_u32(PyTuple_GetItem(block, i), &to->block[i]))
      return false;
  return true;
}

/* Leaves `values` alone, and `*field` NULL, for None. */
static bool read_extents(PyObject *tuple, int64_t *values, const int64_t **field, uint32_t *rank) {
  if (tuple == Py_None) return true;
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count > TRITUNE_MAX_RANK)
    PyErr_Format(PyExc_ValueError, "an array has %zd dimensions; the limit is %d", count,
                 TRITUNE_MAX_RANK);
  for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
    values[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
  *field = values;
  *rank = (uint32_t)count;
  return !PyErr_Occurred();
}

/* Room for the list's items, followed by `extra` bytes for each. */
static void *allocate_items(PyObject *list, size_t item, size_t extra, size_t *count) {
  Py_ssize_t size = PyList_Size(list);
  if (size < 0) return NULL;
  *count = (size_t)size;
  void *items = PyMem_Calloc(*count, item + extra);
  return items ? items : PyErr_NoMemory();
}

bool read_buffers(PyObject *list, buffer_list *buffers) {
  typedef int64_t extents[2][TRITUNE_MAX_RANK];
  buffers->items = allocate_items(list, sizeof(tritune_buffer), sizeof(extents), &buffers->count);
  if (!buffers->items) return false;
  extents *room = (extents *)(buffers->items + buffers->count);
  for (size_t i = 0; i < buffers->count; i++) {
    tritune_buffer *to = &buffers->items[i];
    PyObject *shape, *strides;
    if (!PyArg_ParseTuple(PyList_GetItem(list, i), "O&O&O&OOi", to_address, &to->data, to_u64,
                          &to->bytes, to_type, &to->type, &shape, &strides, &to->access) ||
        !read_extents(strides, room[i][1], &to->strides, &to->rank) ||
        !read_extents(shape, room[i][0], &to->shape, &to->rank))
      return false;
  }
  return true;
}

bool read_integer(PyObject *object, leaf *value) {
  int overflow;
  value->kind = LEAF_SIGNED;
  value->i64 = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (!overflow) return value->i64 != -1 || !PyErr_Occurred();
  value->kind = LEAF_UNSIGNED;
  if (to_u64(object, &value->u64)) return true;
  PyErr_Format(PyExc_OverflowError, "%R does not fit in 64 bits", object);
  return false;
}

static uint16_t half_bits(double value) {
  uint16_t sign = signbit(value) ? 0x8000 : 0;
  double size = fabs(value);
  if (isnan(size)) return sign | 0x7e00;
  if (size >= 65520) return sign | 0x7c00;
  int exponent = -13; /* that of the subnormals */
  if (size >= 0x1p-14) frexp(size, &exponent);
  return sign | (uint16_t)(((exponent + 13) << 10) + (int)nearbyint(ldexp(size, 11 - exponent)));
}

static void pack_real(double real, tritune_arg *arg) {
  if (arg->type == TRITUNE_F64)
    arg->value.f64 = real;
  else if (arg->type == TRITUNE_F16)
    arg->value.u16 = half_bits(real);
  else
    arg->value.f32 = (float)real;
  if (arg->type == TRITUNE_BF16) arg->value.u64 = arg->value.u32 >> 16;
}

static bool is_real(tritune_type type) {
  return type >= TRITUNE_F16 && type <= TRITUNE_F64;
}

bool pack_leaf(const leaf *value, tritune_type type, tritune_arg *arg) {
  *arg = (tritune_arg){type};
  if (value->kind == LEAF_OTHER || (value->kind == LEAF_REAL) != is_real(type)) {
    PyErr_Format(PyExc_TypeError, "an argument is of the wrong kind for its %s parameter",
                 tritune_type_name(type));
    return false;
  }
  int64_t limit = 0;
  switch (type) {
  case TRITUNE_BOOL: arg->value.boolean = value->u64 != 0; return true;
  case TRITUNE_U8: arg->value.u8 = (uint8_t)value->u64; return true;
  case TRITUNE_U16: arg->value.u16 = (uint16_t)value->u64; return true;
  case TRITUNE_U32: arg->value.u32 = (uint32_t)value->u64; return true;
  case TRITUNE_I8:
    arg->value.i8 = (int8_t)value->i64;
    limit = INT8_MAX;
    break;
  case TRITUNE_I16:
    arg->value.i16 = (int16_t)value->i64;
    limit = INT16_MAX;
    break;
  case TRITUNE_I32:
    arg->value.i32 = (int32_t)value->i64;
    limit = INT32_MAX;
    break;
  case TRITUNE_I64:
    arg->value.i64 = value->i64;
    limit = INT64_MAX;
    break;
  default:
    if (is_real(type))
      pack_real(value->real, arg);
    else
      arg->value.u64 = value->u64;
    return true;
  }
  if (value->kind == LEAF_SIGNED && value->i64 <= limit && value->i64 >= -limit - 1) return true;
  PyErr_Format(PyExc_OverflowError,
               value->kind == LEAF_SIGNED ? "%lld does not fit its %s parameter"
                                          : "%llu does not fit its %s parameter",
               value->i64, tritune_type_name(type));
  return false;
}

static bool read_arg(PyObject *pair, tritune_arg *arg, tritune_descriptor *room) {
  PyObject *object;
  if (!PyArg_ParseTuple(pair, "O&O", to_type, &arg->type, &object)) return false;
  if (arg->type == TRITUNE_DESCRIPTOR) {
    arg->value.descriptor = room;
    return to_descriptor(object, room);
  }
  leaf value = {LEAF_REAL};
  if (is_real(arg->type))
    value.real = PyFloat_AsDouble(object);
  else
    read_integer(object, &value);
  return !PyErr_Occurred() && pack_leaf(&value, arg->type, arg);
}

bool read_args(PyObject *list, arg_list *args) {
  args->items = allocate_items(list, sizeof(tritune_arg), sizeof(tritune_descriptor), &args->count);
  if (!args->items) return false;
  tritune_descriptor *room = (tritune_descriptor *)(args->items + args->count);
  for (size_t i = 0; i < args->count; i++)
    if (!read_arg(PyList_GetItem(list, i), &args->items[i], &room[i])) return false;
  return true;
}

PyObject *from_text(const char *text) {
  if (!text) Py_RETURN_NONE;
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *from_owned_bytes(void *bytes, size_t size) {
  PyObject *copy = PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
  free(bytes);
  return copy;
}

void list_push(PyObject **list, PyObject *item) {
  if (*list && (!item || PyList_Append(*list, item) < 0)) Py_CLEAR(*list);
  Py_XDECREF(item);
}

PyObject *from_descriptor(const tritune_descriptor *descriptor) {
  if (!descriptor) Py_RETURN_NONE;
  PyObject *axes = PyList_New(0);
  for (uint32_t i = 0; axes && i < descriptor->rank; i++)
    list_push(&axes, Py_BuildValue("KKI", descriptor->shape[i], descriptor->strides[i],
                                   descriptor->block[i]));
  return Py_BuildValue("IIIN", descriptor->element, descriptor->swizzle, descriptor->oob_fill,
                       axes);
}

PyObject *from_arg(const tritune_arg *arg) {
  if (arg->type == TRITUNE_DESCRIPTOR) return from_descriptor(arg->value.descriptor);
  return PyBytes_FromStringAndSize((const char *)&arg->value, sizeof arg->value);
}

PyObject *from_addresses(const tritune_buffer *buffers, size_t buffer_count) {
  PyObject *addresses = PyList_New(0);
  for (size_t i = 0; addresses && i < buffer_count; i++)
    list_push(&addresses, PyLong_FromVoidPtr(buffers[i].data));
  return addresses;
}
