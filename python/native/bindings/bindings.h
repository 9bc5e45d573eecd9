/* The bindings: the library's public functions, one for one, as functions of tritune._native.
 * _native.pyi describes them and their tuples. They know neither PyTorch nor Triton.
 *
 * The library's objects travel as capsules. The GIL is released around every library call that
 * can wait or log, since the library's threads take it to call back. */
#ifndef TRITUNE_PYTHON_BINDINGS_H
#define TRITUNE_PYTHON_BINDINGS_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Later headers take their own Python for granted, though the module is also to run on 3.11. There,
 * None and its like have reference counts, and a format with # needs a function's _SizeT form. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)
#if PY_VERSION_HEX >= 0x030D0000
#define AS_SIZE_T(name) extern __typeof__(name) name __asm__("_" #name "_SizeT")
AS_SIZE_T(PyArg_Parse);
AS_SIZE_T(PyArg_ParseTuple);
AS_SIZE_T(PyArg_ParseTupleAndKeywords);
AS_SIZE_T(PyObject_CallFunction);
AS_SIZE_T(PyObject_CallMethod);
AS_SIZE_T(Py_BuildValue);
AS_SIZE_T(Py_VaBuildValue);
#endif

#include <stdlib.h>
#include <string.h>
#include <tritune/tritune.h>

#define UNUSED __attribute__((unused))

extern PyMethodDef backend_functions[], background_functions[], bundle_functions[],
    call_functions[], callback_functions[], dlpack_functions[], kernel_functions[],
    search_functions[], settings_functions[], xla_functions[];

/* ---- callbacks.c: crossing between Python and the library ------------------------------------ */

/* Imports the Python functions that take errors, log lines and progress. */
bool load_callbacks(void);
/* Releases the GIL for a library call. */
PyThreadState *library_enter(void);
/* Takes the GIL back. False, with an exception set, if the call or one of its callbacks failed. */
bool library_leave(PyThreadState *state, tritune_status status, const tritune_error *error);

/* Whether `call`, which fills a tritune_error named `error`, succeeded. */
#define LIBRARY(call)                                                                              \
  __extension__({                                                                                  \
    tritune_error error;                                                                           \
    PyThreadState *state = library_enter();                                                        \
    library_leave(state, (call), &error);                                                          \
  })

/* Clears the exception that is set, and returns it. */
PyObject *take_exception(void);
/* Takes the reference. */
void raise_object(PyObject *exception);
/* Sets tritune.Error, and returns NULL. */
PyObject *raise_error(tritune_status status, const char *message);
/* Ends a callback. An exception becomes a status and a message; on the thread that called the
 * library, one that is no tritune.Error also cancels the work and is raised afterwards. */
tritune_status callback_leave(PyGILState_STATE gil, tritune_error *error);
bool report_progress(void *user, const tritune_progress *progress);
/* A new reference to `name` in the module `module`. */
PyObject *import_from(const char *module, const char *name);

/* ---- convert.c: "O&" converters and their inverses ------------------------------------------- */

typedef struct buffer_list {
  tritune_buffer *items;
  size_t count;
} buffer_list;

typedef struct arg_list {
  tritune_arg *items;
  size_t count;
} arg_list;

int to_address(PyObject *object, void *address);
int to_u32(PyObject *object, void *value);
int to_u64(PyObject *object, void *value);
int to_type(PyObject *object, void *type);
int to_grid(PyObject *object, void *grid);
int to_descriptor(PyObject *object, void *descriptor);
/* Release `items` with PyMem_Free. */
bool read_buffers(PyObject *list, buffer_list *buffers);
bool read_args(PyObject *list, arg_list *args);

PyObject *from_text(const char *text);
PyObject *from_descriptor(const tritune_descriptor *descriptor);
PyObject *from_addresses(const tritune_buffer *buffers, size_t buffer_count);
PyObject *from_arg(const tritune_arg *arg);
/* Frees the bytes. */
PyObject *from_owned_bytes(void *bytes, size_t size);
/* Appends a new reference, which may be NULL. On failure the list is released and set to NULL. */
void list_push(PyObject **list, PyObject *item);

/* One run-time value, before the parameter that receives it gives it a type. */
typedef struct leaf {
  enum { LEAF_OTHER, LEAF_SIGNED, LEAF_UNSIGNED, LEAF_REAL } kind;
  union {
    int64_t i64;
    uint64_t u64;
    double real;
    void *address;
  };
} leaf;

bool read_integer(PyObject *object, leaf *value);
/* Converts as Triton's launcher does: unsigned types wrap, and bf16 truncates. */
bool pack_leaf(const leaf *value, tritune_type type, tritune_arg *arg);

/* ---- search.c -------------------------------------------------------------------------------- */

/* The space points into the object. Release it whatever the result. */
bool read_space(PyObject *object, tritune_space *space);
void release_space(tritune_space *space);
PyObject *from_point(PyObject *space, const uint32_t *point);

/* ---- Capsules -------------------------------------------------------------------------------- */

int to_settings(PyObject *object, void *settings);
int to_kernel(PyObject *object, void *kernel);
int to_launcher(PyObject *object, void *launcher);
int to_call(PyObject *object, void *call);
/* A kernel that lives as long as `owner` does. */
PyObject *borrow_kernel(tritune_kernel *kernel, PyObject *owner);
/* Adds a config given as a tuple. */
bool add_config(tritune_call *call, PyObject *config);

static inline int from_capsule(PyObject *object, const char *name, void *pointer) {
  return (*(void **)pointer = PyCapsule_GetPointer(object, name)) != NULL;
}

#endif
