/* The warm launch's access to PyTorch: the current device and stream, and what a tensor says of
 * itself. A plain tensor is a torch.Tensor or a Parameter, and of no subclass. */
#ifndef TRITUNE_PYTHON_FRAMEWORK_H
#define TRITUNE_PYTHON_FRAMEWORK_H

#include "../bindings/bindings.h"

/* What tritune._torch offers under the same names. */
typedef struct framework {
  PyObject *Tensor, *only_device, *current_device, *current_stream, *Unsupported, *kind_of,
      *address_of, *dtype_names, *other_models, *is_rocm, *Parameter, *dlpack_exchange,
      *dlpack_device_type, *assigned_knobs, *enter_calls, *exit_calls;
} framework;

/* Interned attribute names. */
typedef struct attributes {
  PyObject *dtype, *data_ptr, *is_cuda, *base, *shape, *strides, *block_shape, *padding, *layout,
      *round_f32_to_tf32, *configs, *cache, *best_config, *grid, *warmup, *ptr_range,
      *untyped_storage, *nbytes, *value, *size, *numel, *cell_contents, *keys, *run, *get_device,
      *launch_enter_hook, *launch_exit_hook;
  PyObject *code, *closure, *globals, *builtins; /* between double underscores */
} attributes;

extern PyMethodDef framework_functions[];
extern framework torch;
extern attributes attribute;

/* Fills `torch` and `attribute` on the first launch. */
bool load_framework(void);
/* Calls with a tuple, which is a new reference or NULL, out of torch.compile's sight. */
PyObject *call_untraced(PyObject *function, PyObject *args);
/* A new reference to the attribute; NULL with no exception where there is none. */
PyObject *optional_attribute(PyObject *object, PyObject *name);

/* Whether Triton may have a launch hook. */
bool has_launch_hooks(void);
PyObject *current_device(void);
PyObject *current_stream(PyObject *device);

/* PyTorch's dtypes are never freed, so their addresses stand for them. */
typedef struct tensor_facts {
  PyObject *dtype; /* NULL if the tensor has not been read */
  uint64_t address;
} tensor_facts;

/* Reads a plain tensor on that GPU in one call, where its attributes take three slower ones. For
 * anything else it returns false, with no exception. */
bool read_plain_tensor(PyObject *value, long device, tensor_facts *facts);
/* The address as an int, or an error that names the parameter if the GPU cannot reach it. */
PyObject *tensor_address(PyObject *tensor, PyObject *name, long device);
/* The same for any pointer, through Python. */
PyObject *checked_address(PyObject *value, PyObject *name);

/* Whether a pointer is known to reach less than 2 GiB, by the rule of _triton/specialize.py.
 * Negative on failure. */
int is_small(PyObject *value);

#endif
