/* Binds kernels and launchers. A launcher is a kernel that is loaded on one device. A borrowed
 * capsule keeps alive the capsule that owns its object. */
#include "bindings.h"

#define KERNEL "tritune.kernel"
#define LAUNCHER "tritune.launcher"

int to_kernel(PyObject *object, void *kernel) {
  return from_capsule(object, KERNEL, kernel);
}

int to_launcher(PyObject *object, void *launcher) {
  return from_capsule(object, LAUNCHER, launcher);
}

static void free_kernel(PyObject *capsule) {
  tritune_kernel *kernel = PyCapsule_GetPointer(capsule, KERNEL);
  PyThreadState *state = PyEval_SaveThread();
  tritune_kernel_free(kernel);
  PyEval_RestoreThread(state);
}

static void release_owner(PyObject *capsule) {
  Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *borrow(const void *pointer, const char *name, PyObject *owner) {
  PyObject *capsule = PyCapsule_New((void *)pointer, name, release_owner);
  if (capsule) PyCapsule_SetContext(capsule, Py_NewRef(owner));
  return capsule;
}

PyObject *borrow_kernel(tritune_kernel *kernel, PyObject *owner) {
  return borrow(kernel, KERNEL, owner);
}

static bool read_param(PyObject *tuple, tritune_param *param, tritune_descriptor *room) {
  PyObject *layout;
  if (!PyArg_ParseTuple(tuple, "O&ziO&O", to_type, &param->type, &param->name, &param->access,
                        to_u64, &param->divisibility, &layout))
    return false;
  if (layout == Py_None) return true;
  param->layout = room;
  return to_descriptor(layout, room);
}

static PyObject *kernel_create(UNUSED PyObject *self, PyObject *args, PyObject *keywords) {
  static char *names[] = {"driver",        "name",
                          "source",        "image",
                          "params",        "num_warps",
                          "num_ctas",      "shared_bytes",
                          "scratch_bytes", "scratch_align",
                          "options",       "compute_capability",
                          "metadata",      NULL};
  tritune_kernel_spec spec = {sizeof spec};
  PyObject *list;
  Py_ssize_t image_size;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "sszz#O!O&O&O&O&O&O&O&z", names, &spec.driver,
                                   &spec.name, &spec.source, &spec.image, &image_size, &PyList_Type,
                                   &list, to_u32, &spec.num_warps, to_u32, &spec.num_ctas, to_u32,
                                   &spec.shared_bytes, to_u32, &spec.scratch_bytes, to_u32,
                                   &spec.scratch_align, to_u32, &spec.options, to_u32,
                                   &spec.compute_capability, &spec.metadata))
    return NULL;
  spec.image_size = (size_t)image_size;
  spec.param_count = (size_t)PyList_Size(list);
  tritune_param *params =
      PyMem_Calloc(spec.param_count, sizeof *params + sizeof(tritune_descriptor));
  if (!params) return PyErr_NoMemory();
  spec.params = params;
  tritune_descriptor *layouts = (tritune_descriptor *)(params + spec.param_count);
  bool ok = true;
  for (size_t i = 0; ok && i < spec.param_count; i++)
    ok = read_param(PyList_GetItem(list, i), &params[i], &layouts[i]);
  tritune_kernel *kernel;
  ok = ok && LIBRARY(tritune_kernel_create(&spec, &kernel, &error));
  PyMem_Free(params);
  return ok ? PyCapsule_New(kernel, KERNEL, free_kernel) : NULL;
}

static PyObject *kernel_describe(UNUSED PyObject *self, PyObject *capsule) {
  tritune_kernel *kernel;
  if (!to_kernel(capsule, &kernel)) return NULL;
  const tritune_kernel_spec *spec = tritune_kernel_describe(kernel);
  PyObject *params = PyList_New(0);
  for (size_t i = 0; params && i < spec->param_count; i++) {
    const tritune_param *param = &spec->params[i];
    list_push(&params,
              Py_BuildValue("sNiKN", tritune_type_name(param->type), from_text(param->name),
                            param->access, param->divisibility, from_descriptor(param->layout)));
  }
  return Py_BuildValue(
      "{sssNsNsy#sNsIsIsIsIsIsIsIsIsIsNsN}", "driver", spec->driver, "name", from_text(spec->name),
      "source", from_text(spec->source), "image", spec->image, (Py_ssize_t)spec->image_size,
      "params", params, "num_warps", spec->num_warps, "num_ctas", spec->num_ctas, "shared_bytes",
      spec->shared_bytes, "scratch_bytes", spec->scratch_bytes, "scratch_align",
      spec->scratch_align, "options", spec->options, "compute_capability", spec->compute_capability,
      "registers", spec->registers, "spill_bytes", spec->spill_bytes, "metadata",
      from_text(spec->metadata), "image_arch", from_text(spec->image_arch));
}

static PyObject *kernel_load(UNUSED PyObject *self, PyObject *args) {
  const char *bytes;
  Py_ssize_t size;
  tritune_kernel *kernel;
  if (!PyArg_ParseTuple(args, "y#", &bytes, &size) ||
      !LIBRARY(tritune_kernel_load(bytes, (size_t)size, &kernel, &error)))
    return NULL;
  return PyCapsule_New(kernel, KERNEL, free_kernel);
}

static PyObject *kernel_save(UNUSED PyObject *self, PyObject *capsule) {
  tritune_kernel *kernel;
  void *bytes;
  size_t size;
  if (!to_kernel(capsule, &kernel) || !LIBRARY(tritune_kernel_save(kernel, &bytes, &size, &error)))
    return NULL;
  return from_owned_bytes(bytes, size);
}

static PyObject *kernel_bind(UNUSED PyObject *self, PyObject *args) {
  tritune_kernel *kernel;
  tritune_settings *settings;
  void *stream;
  const tritune_launcher *launcher;
  if (!PyArg_ParseTuple(args, "O&O&O&", to_kernel, &kernel, to_settings, &settings, to_address,
                        &stream) ||
      !LIBRARY(tritune_kernel_bind(kernel, settings, stream, &launcher, &error)))
    return NULL;
  return borrow(launcher, LAUNCHER, PyTuple_GetItem(args, 0));
}

static PyObject *launcher_launch(UNUSED PyObject *self, PyObject *args) {
  const tritune_launcher *launcher;
  void *stream;
  uint32_t grid[3];
  PyObject *list;
  arg_list values = {0};
  bool ok =
      PyArg_ParseTuple(args, "O&O&O&O", to_launcher, &launcher, to_address, &stream, to_grid, grid,
                       &list) &&
      read_args(list, &values) &&
      LIBRARY(tritune_launcher_launch(launcher, stream, grid, values.items, values.count, &error));
  PyMem_Free(values.items);
  return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *read_grid(UNUSED PyObject *self, PyObject *object) {
  uint32_t grid[3];
  return to_grid(object, grid) ? Py_BuildValue("III", grid[0], grid[1], grid[2]) : NULL;
}

PyMethodDef kernel_functions[] = {
    {"kernel_create", (PyCFunction)(void (*)(void))kernel_create, METH_VARARGS | METH_KEYWORDS},
    {"kernel_describe", kernel_describe, METH_O},
    {"kernel_load", kernel_load, METH_VARARGS},
    {"kernel_save", kernel_save, METH_O},
    {"kernel_bind", kernel_bind, METH_VARARGS},
    {"launcher_launch", launcher_launch, METH_VARARGS},
    {"read_grid", read_grid, METH_O},
    {NULL}};
