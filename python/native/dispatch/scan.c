/* Fingerprints arguments and collects their leaves, in the order of _triton/specialize.py. A tag is
 * the fingerprint's byte for the sort of a value; an ordinal is a number that stands for a
 * constant. */
#include "scan.h"

/* Each type seen so far, with its kind; and each constant, with its number. Holding them keeps
 * their addresses and numbers unique. */
static PyObject *kinds, *ordinals;

/* As tritune._torch.kind_of gives them. */
enum { KIND_CONSTANT, KIND_TENSOR, KIND_POINTER, KIND_DESCRIPTOR, KIND_CONSTEXPR };

/* A fingerprint's tags. The low bits of an integer's or a pointer's tell its specialization. */
enum {
  IS_ONE = 1,
  IS_ALIGNED = 2,
  IS_WIDE = 4,
  IS_UNSIGNED = 8,
  IS_SMALL = 8, /* of a pointer */
  TAG_INTEGER = 16,
  TAG_POINTER = 32
};
enum {
  TAG_ABSENT = 64,
  TAG_NONE,
  TAG_BOOL,
  TAG_REAL,
  TAG_EXACT,
  TAG_OBJECT,
  TAG_TUPLE,
  TAG_NAMED,
  TAG_TENSOR_MAP
};

static bool too_many(void) {
  PyErr_Format(PyExc_ValueError, "the arguments hold more than %d values", MAX_LEAVES);
  return false;
}

static bool put_tag(scan *into, unsigned tag) {
  if (into->size == MAX_FINGERPRINT) return too_many();
  into->fingerprint[into->size++] = (char)tag;
  return true;
}

static bool put_word(scan *into, unsigned tag, uint64_t word) {
  if (into->size + 1 + sizeof word > MAX_FINGERPRINT) return too_many();
  into->fingerprint[into->size] = (char)tag;
  memcpy(into->fingerprint + into->size + 1, &word, sizeof word);
  into->size += 1 + sizeof word;
  return true;
}

void scan_begin(scan *into, long device) {
  into->device = device;
  into->size = into->count = 0;
  put_word(into, TAG_EXACT, (uint64_t)device);
}

static bool put_leaf(scan *into, leaf value) {
  if (into->count == MAX_LEAVES) return too_many();
  into->leaves[into->count++] = value;
  return true;
}

/* Negative on failure. */
static long kind_of(PyObject *value) {
  if (!kinds && !((ordinals = PyDict_New()) && (kinds = PyDict_New()))) return -1;
  PyObject *type = (PyObject *)Py_TYPE(value), *known = PyDict_GetItemWithError(kinds, type);
  if (known) return PyLong_AsLong(known);
  PyObject *found = call_untraced(torch.kind_of, PyTuple_Pack(1, value));
  long kind = found && PyDict_SetItem(kinds, type, found) == 0 ? PyLong_AsLong(found) : -1;
  Py_XDECREF(found);
  return kind;
}

static bool ordinal_of(const scan *into, PyObject *value, uint64_t *ordinal) {
  static uint64_t issued;
  PyObject *known = PyDict_GetItemWithError(ordinals, value);
  if (known) return to_u64(known, ordinal);
  if (PyErr_Occurred()) {
    if (PyErr_ExceptionMatches(PyExc_TypeError))
      PyErr_Format(PyExc_TypeError, "argument %R: a kernel cannot take an unhashable %R",
                   into->name, (PyObject *)Py_TYPE(value));
    return false;
  }
  *ordinal = issued++;
  PyObject *fresh = PyLong_FromUnsignedLongLong(*ordinal);
  bool ok = fresh && PyDict_SetItem(ordinals, value, fresh) == 0;
  Py_XDECREF(fresh);
  return ok;
}

static bool scan_attribute(scan *into, PyObject *object, PyObject *name, unsigned flags) {
  PyObject *value = optional_attribute(object, name);
  bool ok = !PyErr_Occurred() && scan_argument(into, value, flags);
  Py_XDECREF(value);
  return ok;
}

/* By equality, and by type as well, since equal values of two types may compile differently.
 * That goes for the value inside a tl.constexpr too. */
static bool put_object(scan *into, PyObject *value) {
  uint64_t ordinal;
  long kind = kind_of(value);
  if (kind < 0 || !put_word(into, TAG_OBJECT, (uintptr_t)Py_TYPE(value))) return false;
  if (kind == KIND_CONSTEXPR) return scan_attribute(into, value, attribute.value, PARAM_CONSTEXPR);
  return ordinal_of(into, value, &ordinal) && put_word(into, TAG_OBJECT, ordinal);
}

static bool scan_tuple(scan *into, PyObject *tuple, unsigned flags) {
  Py_ssize_t size = PyTuple_Size(tuple);
  bool ok = put_word(into, TAG_TUPLE, (uint64_t)size);
  if (ok && !PyTuple_CheckExact(tuple))
    ok = kind_of(tuple) >= 0 && put_word(into, TAG_NAMED, (uintptr_t)Py_TYPE(tuple));
  for (Py_ssize_t i = 0; ok && i < size; i++)
    ok = scan_argument(into, PyTuple_GetItem(tuple, i), flags);
  return ok;
}

static bool scan_constant(scan *into, PyObject *value) {
  if (PyLong_CheckExact(value)) {
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow) return put_word(into, TAG_EXACT, (uint64_t)number);
  }
  if (value == Py_None) return put_tag(into, TAG_NONE);
  if (PyBool_Check(value)) return put_word(into, TAG_BOOL, value == Py_True);
  if (PyFloat_CheckExact(value))
    return put_word(into, TAG_REAL, (leaf){.real = PyFloat_AsDouble(value)}.u64);
  return PyTuple_Check(value) ? scan_tuple(into, value, PARAM_CONSTEXPR) : put_object(into, value);
}

static unsigned alignment_of(uint64_t bits, unsigned flags) {
  return bits % 16 == 0 && !(flags & (PARAM_ANY_VALUE | PARAM_ANY_ALIGNMENT)) ? IS_ALIGNED : 0;
}

static bool scan_integer(scan *into, PyObject *value, unsigned flags) {
  leaf number;
  if (!read_integer(value, &number)) return false;
  unsigned tag = TAG_INTEGER | alignment_of(number.u64, flags);
  if (number.kind == LEAF_UNSIGNED) tag |= IS_UNSIGNED;
  if (number.i64 < INT32_MIN || number.i64 > INT32_MAX) tag |= IS_WIDE;
  if (number.u64 == 1 && !(flags & PARAM_ANY_VALUE)) tag |= IS_ONE;
  return put_tag(into, tag) && put_leaf(into, number);
}

bool scan_pointer(scan *into, PyObject *value, unsigned flags, tensor_facts facts) {
  int small = torch.is_rocm == Py_True && !(flags & PARAM_ANY_VALUE) ? is_small(value) : 0;
  unsigned tag = TAG_POINTER | alignment_of(facts.address, flags) | (small ? IS_SMALL : 0);
  return small >= 0 && put_leaf(into, (leaf){LEAF_UNSIGNED, .u64 = facts.address}) &&
         put_word(into, tag, (uintptr_t)facts.dtype);
}

static bool put_pointer(scan *into, PyObject *value, PyObject *address, unsigned flags,
                        PyObject *dtype) {
  void *pointer;
  bool ok = address && to_address(address, &pointer);
  Py_XDECREF(address);
  return ok && scan_pointer(into, value, flags, (tensor_facts){dtype, (uintptr_t)pointer});
}

static bool scan_tensor(scan *into, PyObject *value, unsigned flags) {
  PyObject *dtype = PyObject_GetAttr(value, attribute.dtype);
  Py_XDECREF(dtype);
  return dtype &&
         put_pointer(into, value, tensor_address(value, into->name, into->device), flags, dtype);
}

static bool scan_other_pointer(scan *into, PyObject *value, unsigned flags) {
  PyObject *dtype = PyObject_GetAttr(value, attribute.dtype);
  bool ok = dtype && put_pointer(into, value, checked_address(value, into->name), flags, NULL) &&
            put_object(into, dtype);
  Py_XDECREF(dtype);
  return ok;
}

/* One of a descriptor's lists: its values are leaves, or else part of the fingerprint. */
static bool scan_extents(scan *into, PyObject *descriptor, PyObject *name, bool are_leaves) {
  PyObject *list = PyObject_GetAttr(descriptor, name);
  Py_ssize_t size = list ? PySequence_Size(list) : -1;
  bool ok = size >= 0 && put_word(into, TAG_TUPLE, (uint64_t)size);
  for (Py_ssize_t i = 0; ok && i < size; i++) {
    PyObject *item = PySequence_GetItem(list, i);
    leaf number;
    ok = item && read_integer(item, &number) &&
         (are_leaves ? put_leaf(into, number) : put_word(into, TAG_EXACT, number.u64));
    Py_XDECREF(item);
  }
  Py_XDECREF(list);
  return ok;
}

static bool scan_descriptor(scan *into, PyObject *value) {
  return put_word(into, TAG_TENSOR_MAP, (uintptr_t)Py_TYPE(value)) &&
         scan_attribute(into, value, attribute.base, PARAM_ANY_VALUE) &&
         scan_extents(into, value, attribute.shape, true) &&
         scan_extents(into, value, attribute.strides, true) &&
         scan_extents(into, value, attribute.block_shape, false) &&
         scan_attribute(into, value, attribute.padding, PARAM_CONSTEXPR) &&
         scan_attribute(into, value, attribute.round_f32_to_tf32, PARAM_CONSTEXPR) &&
         scan_attribute(into, value, attribute.layout, PARAM_CONSTEXPR);
}

static bool scan_real(scan *into, PyObject *value) {
  leaf number = {LEAF_REAL, .real = PyFloat_AsDouble(value)};
  return (number.real != -1 || !PyErr_Occurred()) && put_tag(into, TAG_REAL) &&
         put_leaf(into, number);
}

bool scan_argument(scan *into, PyObject *value, unsigned flags) {
  tensor_facts facts;
  if (!value) return put_tag(into, TAG_ABSENT);
  if (flags & PARAM_CONSTEXPR) return scan_constant(into, value);
  if (flags & PARAM_REAL) return scan_real(into, value);
  if (read_plain_tensor(value, into->device, &facts))
    return scan_pointer(into, value, flags, facts);
  if (value == Py_None) return put_tag(into, TAG_NONE) && put_leaf(into, (leaf){LEAF_UNSIGNED});
  if (PyBool_Check(value))
    return put_tag(into, TAG_BOOL) && put_leaf(into, (leaf){LEAF_SIGNED, .u64 = value == Py_True});
  if (PyLong_Check(value)) return scan_integer(into, value, flags);
  if (PyFloat_Check(value)) return scan_real(into, value);
  /* Triton specializes a tuple's members whatever the parameter says. */
  if (PyTuple_Check(value)) return scan_tuple(into, value, 0);
  long kind = kind_of(value);
  if (kind == KIND_CONSTANT || kind == KIND_CONSTEXPR)
    return put_object(into, value) && put_leaf(into, (leaf){LEAF_OTHER});
  if (kind == KIND_DESCRIPTOR) return scan_descriptor(into, value);
  if (kind == KIND_TENSOR) return scan_tensor(into, value, flags);
  return kind >= 0 && scan_other_pointer(into, value, flags);
}
