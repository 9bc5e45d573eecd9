/* Hands out the entry points that XLA calls, in capsules, and gives them their settings. */
#include "bindings.h"

#include <tritune/xla.h>

static PyObject *xla_entry_points(UNUSED PyObject *self, UNUSED PyObject *none) {
  return Py_BuildValue("NN", PyCapsule_New(__extension__(void *) tritune_xla_handler, NULL, NULL),
                       PyCapsule_New(__extension__(void *) tritune_xla_legacy, NULL, NULL));
}

/* Takes away the settings' progress callback: XLA's threads may outlive the interpreter. */
static PyObject *xla_configure(UNUSED PyObject *self, PyObject *capsule) {
  tritune_settings *settings = NULL;
  if (capsule != Py_None && !to_settings(capsule, &settings)) return NULL;
  if (settings) tritune_settings_set_progress(settings, NULL, NULL);
  if (!LIBRARY(tritune_xla_configure(settings, &error))) return NULL;
  Py_RETURN_NONE;
}

PyMethodDef xla_functions[] = {{"xla_entry_points", xla_entry_points, METH_NOARGS},
                               {"xla_configure", xla_configure, METH_O},
                               {NULL}};
