/* Loads what tritune._torch offers, and reads tensors: plain ones through DLPack's exchange
 * functions where PyTorch has them, and the rest through their attributes. */
#include "framework.h"

#include "../bindings/dlpack.h"

framework torch;
attributes attribute;

static const dl_exchange *exchange;
static long gpu_type;

/* The C function behind a builtin of that calling convention, or else NULL. */
static PyCFunction c_function_of(PyObject *callable, int convention) {
  return PyCFunction_Check(callable) && PyCFunction_GetFlags(callable) == convention
             ? PyCFunction_GetFunction(callable)
             : NULL;
}

#define LOAD(name) (torch.name = import_from("tritune._torch", #name))
#define INTERN(name) (attribute.name = PyUnicode_InternFromString(#name))
#define INTERN_DUNDER(name) (attribute.name = PyUnicode_InternFromString("__" #name "__"))

static bool load_tensor_type(void) {
  if (!LOAD(dlpack_exchange) || !LOAD(dlpack_device_type)) return false;
  gpu_type = PyLong_AsLong(torch.dlpack_device_type);
  if (torch.dlpack_exchange != Py_None &&
      !(exchange = PyCapsule_GetPointer(torch.dlpack_exchange, "dlpack_exchange_api")))
    return false;
  if (exchange && (exchange->major != 1 || !exchange->describe)) exchange = NULL;
  return LOAD(Parameter) && LOAD(Tensor);
}

bool load_framework(void) {
  if (torch.Tensor) return true;
  return INTERN(dtype) && INTERN(data_ptr) && INTERN(is_cuda) && INTERN(base) && INTERN(shape) &&
         INTERN(strides) && INTERN(block_shape) && INTERN(padding) && INTERN(layout) &&
         INTERN(round_f32_to_tf32) && INTERN(configs) && INTERN(cache) && INTERN(best_config) &&
         INTERN(grid) && INTERN(warmup) && INTERN(ptr_range) && INTERN(untyped_storage) &&
         INTERN(nbytes) && INTERN(value) && INTERN(size) && INTERN(numel) &&
         INTERN(cell_contents) && INTERN(keys) && INTERN(run) && INTERN(get_device) &&
         INTERN(launch_enter_hook) && INTERN(launch_exit_hook) && INTERN_DUNDER(code) &&
         INTERN_DUNDER(closure) && INTERN_DUNDER(globals) && INTERN_DUNDER(builtins) &&
         LOAD(is_rocm) && LOAD(only_device) && LOAD(current_device) && LOAD(current_stream) &&
         LOAD(Unsupported) && LOAD(kind_of) && LOAD(address_of) && LOAD(dtype_names) &&
         LOAD(other_models) && LOAD(assigned_knobs) && LOAD(enter_calls) && LOAD(exit_calls) &&
         load_tensor_type();
}

/* Borrowed; NULL until the program has imported PyTorch. */
static PyObject *find_set_tracer(void) {
  static PyObject *found;
  if (found) return found;
  PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch._C._dynamo.eval_frame");
  if (module && !(found = PyObject_GetAttrString(module, "set_eval_frame"))) PyErr_Clear();
  return found;
}

PyObject *call_untraced(PyObject *function, PyObject *args) {
  PyObject *set_tracer = args ? find_set_tracer() : NULL;
  PyObject *tracer = set_tracer ? PyObject_CallFunctionObjArgs(set_tracer, Py_None, NULL)
                     : args     ? Py_NewRef(Py_None)
                                : NULL;
  PyObject *result = tracer ? PyObject_Call(function, args, NULL) : NULL;
  if (tracer && tracer != Py_None) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    Py_XDECREF(PyObject_CallFunctionObjArgs(set_tracer, tracer, NULL));
    PyErr_Restore(type, exception, traceback);
  }
  Py_XDECREF(tracer);
  Py_XDECREF(args);
  return result;
}

static PyObject *untraced(UNUSED PyObject *module, PyObject *const *args, Py_ssize_t count) {
  if (count != 2 || !PyTuple_Check(args[1]))
    return PyErr_Format(PyExc_TypeError, "call_untraced takes a function and a tuple");
  return call_untraced(args[0], Py_NewRef(args[1]));
}

PyMethodDef framework_functions[] = {
    {"call_untraced", (PyCFunction)(void (*)(void))untraced, METH_FASTCALL}, {NULL}};

PyObject *optional_attribute(PyObject *object, PyObject *name) {
  PyObject *value = PyObject_GetAttr(object, name);
  if (!value && PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
  return value;
}

static bool is_assigned(PyObject *knob) {
  PyObject *hook = PyDict_GetItemWithError(torch.assigned_knobs, knob);
  return hook && hook != Py_None;
}

bool has_launch_hooks(void) {
  return Py_SIZE(torch.enter_calls) || Py_SIZE(torch.exit_calls) ||
         (PyDict_Size(torch.assigned_knobs) &&
          (is_assigned(attribute.launch_enter_hook) || is_assigned(attribute.launch_exit_hook)));
}

PyObject *current_device(void) {
  return torch.only_device != Py_None ? Py_NewRef(torch.only_device)
                                      : PyObject_CallNoArgs(torch.current_device);
}

PyObject *current_stream(PyObject *device) {
  PyCFunction function = c_function_of(torch.current_stream, METH_O);
  return function ? function(PyCFunction_GetSelf(torch.current_stream), device)
                  : PyObject_CallFunctionObjArgs(torch.current_stream, device, NULL);
}

static PyObject *dtype_of(const dl_tensor *described, PyObject *tensor) {
  enum { CODES = 32, WIDTHS = 9, CODE_UNSIGNED = 1 };
  static PyObject *known[CODES][WIDTHS];
  unsigned code = described->code, width = described->bits / 8;
  /* PyTorch's integers of 1 to 8 bits look alike. */
  bool is_unique = code < CODES && width < WIDTHS && described->lanes == 1 &&
                   (width != 1 || code > CODE_UNSIGNED);
  if (is_unique && known[code][width]) return known[code][width];
  PyObject *dtype = PyObject_GetAttr(tensor, attribute.dtype);
  Py_XDECREF(dtype);
  if (is_unique) known[code][width] = dtype;
  return dtype;
}

bool read_plain_tensor(PyObject *value, long device, tensor_facts *facts) {
  PyObject *type = (PyObject *)Py_TYPE(value);
  dl_tensor described;
  if (!exchange || (type != torch.Tensor && type != torch.Parameter)) return false;
  if (!exchange->describe(value, &described) && described.device_type == gpu_type &&
      described.device_id == device && (facts->dtype = dtype_of(&described, value))) {
    facts->address = (uintptr_t)described.data + described.offset;
    return true;
  }
  PyErr_Clear();
  return false;
}

PyObject *checked_address(PyObject *value, PyObject *name) {
  return call_untraced(torch.address_of, PyTuple_Pack(2, value, name));
}

static bool is_on_another_gpu(PyObject *tensor, long device) {
  if (torch.only_device != Py_None) return false;
  PyObject *index = PyObject_CallMethodObjArgs(tensor, attribute.get_device, NULL);
  long own = index ? PyLong_AsLong(index) : -1;
  Py_XDECREF(index);
  PyErr_Clear();
  return own >= 0 && own != device;
}

PyObject *tensor_address(PyObject *tensor, PyObject *name, long device) {
  PyObject *on_gpu = PyObject_GetAttr(tensor, attribute.is_cuda);
  if (!on_gpu) return NULL;
  bool reachable = on_gpu == Py_True;
  Py_DECREF(on_gpu);
  if (!reachable || is_on_another_gpu(tensor, device)) return checked_address(tensor, name);
  return PyObject_CallMethodObjArgs(tensor, attribute.data_ptr, NULL);
}

/* What the method returns; NULL with no exception where there is none. */
static PyObject *call_optional(PyObject *object, PyObject *name) {
  PyObject *method = optional_attribute(object, name);
  PyObject *result = method ? PyObject_CallNoArgs(method) : NULL;
  Py_XDECREF(method);
  return result;
}

int is_small(PyObject *value) {
  PyObject *range = call_optional(value, attribute.ptr_range);
  if (!range && !PyErr_Occurred()) {
    PyObject *storage = call_optional(value, attribute.untyped_storage);
    range = storage ? PyObject_CallMethodObjArgs(storage, attribute.nbytes, NULL) : NULL;
    Py_XDECREF(storage);
  }
  double bytes = range ? PyFloat_AsDouble(range) : 0x1p31;
  Py_XDECREF(range);
  return PyErr_Occurred() ? -1 : bytes < 0x1p31;
}
