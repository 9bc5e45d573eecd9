/* The warm launch of a Triton kernel, with no Python frame in it.
 *
 * A scan reduces the arguments to a fingerprint and a flat list of leaves. Equal fingerprints mean
 * equal specializations, so a fingerprint finds the compiled variant, whose plan turns the leaves
 * into the library's arguments. Whatever is new is left to Python, which also makes the plans. */
#ifndef TRITUNE_PYTHON_DISPATCH_H
#define TRITUNE_PYTHON_DISPATCH_H

#include "native.h"

enum { MAX_PARAMS = 512, MAX_LEAVES = 1024, MAX_DESCRIPTORS = 32, MAX_FINGERPRINT = 16384 };

/* A parameter's flags, as in _triton/specialize.py. */
enum { PARAM_CONSTEXPR = 1, PARAM_ANY_VALUE = 2, PARAM_ANY_ALIGNMENT = 4, PARAM_REAL = 8 };

/* What tritune._torch offers under the same names. */
typedef struct framework {
  PyObject *Tensor, *only_device, *current_device, *current_stream, *set_tracer, *kind_of,
      *address_of, *dtype_names, *other_models, *is_rocm, *Parameter, *dlpack_exchange,
      *dlpack_device_type;
} framework;

/* Interned attribute names. */
typedef struct attributes {
  PyObject *dtype, *data_ptr, *is_cuda, *base, *shape, *strides, *block_shape, *padding, *layout,
      *round_f32_to_tf32, *configs, *cache, *best_config, *grid, *warmup, *ptr_range,
      *untyped_storage, *nbytes, *value, *size, *numel, *cell_contents;
  PyObject *code, *closure, *globals, *builtins; /* between double underscores */
} attributes;

extern framework torch;
extern attributes attribute;

/* Fills `torch` and `attribute` on the first launch. */
bool load_framework(void);
/* Calls with a tuple, which is a new reference or NULL, out of torch.compile's sight. */
PyObject *call_untraced(PyObject *function, PyObject *args);
/* A new reference to the attribute; NULL with no exception where there is none. */
PyObject *optional_attribute(PyObject *object, PyObject *name);

PyObject *current_device(void);
PyObject *current_stream(PyObject *device);

/* PyTorch's dtypes are never freed, so their addresses stand for them. */
typedef struct glance {
  PyObject *dtype; /* NULL if nothing was seen */
  uint64_t address;
} glance;

/* Reads a plain tensor on the GPU in one call, where its attributes take three slower ones. For
 * anything else it returns false, with no exception. */
bool glance_at(PyObject *value, glance *seen);
/* The address as an int, or an error that names the parameter if the GPU cannot reach it. */
PyObject *tensor_address(PyObject *tensor, PyObject *name);
/* The same for any pointer, through Python. */
PyObject *checked_address(PyObject *value, PyObject *name);

/* Whether a pointer is known to reach less than 2 GiB, by the rule of _triton/specialize.py.
 * Negative on failure. */
int is_small(PyObject *value);

typedef struct scan {
  PyObject *name; /* of the parameter being scanned, for messages */
  size_t size, count;
  char fingerprint[MAX_FINGERPRINT];
  leaf leaves[MAX_LEAVES];
} scan;

void scan_begin(scan *into, long device);
/* `value` is NULL for an argument that was left out. */
bool scan_argument(scan *into, PyObject *value, unsigned flags);
bool scan_seen(scan *into, PyObject *value, unsigned flags, glance seen);

typedef struct plan plan;
/* What a capsule from plan_create holds. */
const plan *plan_of(PyObject *capsule);
bool plan_launch(const plan *self, const scan *arguments, void *stream, const uint32_t grid[3]);

bool add_dispatcher(PyObject *module);

#endif
