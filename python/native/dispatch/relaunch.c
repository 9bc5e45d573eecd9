/* Launches a variant that the caller has chosen, with a value for every parameter. */
#include "dispatcher.h"

static PyObject *relaunch(UNUSED PyObject *module, PyObject *args) {
  PyObject *capsule, *names, *values;
  const char *flags;
  Py_ssize_t count;
  long device;
  void *stream;
  uint32_t grid[3];
  if (!load_framework() ||
      !PyArg_ParseTuple(args, "OO!y#lO&O&O!", &capsule, &PyTuple_Type, &names, &flags, &count,
                        &device, to_address, &stream, to_grid, grid, &PyTuple_Type, &values))
    return NULL;
  const argument_map *map = argument_map_of(capsule);
  if (!map) return NULL;
  scan arguments;
  scan_begin(&arguments, device);
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *value = item(values, i);
    if (!value || !(arguments.name = item(names, i))) return NULL;
    if (!(flags[i] & PARAM_CONSTEXPR) && !scan_argument(&arguments, value, (unsigned)flags[i]))
      return NULL;
  }
  return argument_map_launch(map, &arguments, stream, grid) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *any_launch_hooks(UNUSED PyObject *module, UNUSED PyObject *none) {
  return load_framework() ? PyBool_FromLong(has_launch_hooks()) : NULL;
}

PyMethodDef relaunch_functions[] = {{"has_launch_hooks", any_launch_hooks, METH_NOARGS},
                                    {"relaunch", relaunch, METH_VARARGS},
                                    {NULL}};
