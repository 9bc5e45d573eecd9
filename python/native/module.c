/* The module tritune._native. It has two parts: bindings/ offers the library's functions to Python,
 * and dispatch/, which uses it, is the warm launch of a Triton kernel. */
#include "dispatch/dispatcher.h"

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tritune._native",
                                        .m_size = -1};

PyMODINIT_FUNC PyInit__native(void) {
  if (!load_callbacks()) return NULL;
  PyObject *module = PyModule_Create(&definition);
  if (!module) return NULL;
  PyMethodDef *tables[] = {argument_map_functions, backend_functions,  background_functions,
                           bucket_functions,       bundle_functions,   call_functions,
                           callback_functions,     dlpack_functions,   framework_functions,
                           kernel_functions,       relaunch_functions, search_functions,
                           settings_functions,     snapshot_functions, xla_functions};
  bool ok = PyModule_AddStringConstant(module, "version", tritune_version()) == 0 &&
            add_dispatcher(module);
  for (size_t i = 0; ok && i < sizeof tables / sizeof *tables; i++)
    ok = PyModule_AddFunctions(module, tables[i]) == 0;
  if (!ok) Py_CLEAR(module);
  return module;
}
