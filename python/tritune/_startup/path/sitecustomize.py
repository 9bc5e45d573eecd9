"""Does the work of tritune.pth where the package is in no folder whose .pth files Python reads.
`tritune python` then puts this folder on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]

# Another environment's Python may inherit the variable, and lack the package.
if importlib.util.find_spec("tritune"):
    importlib.import_module("tritune._startup").start()

# The environment's own module of this name, which this one hides.
if (_spec := importlib.machinery.PathFinder.find_spec("sitecustomize")) and _spec.loader:
    sys.modules["sitecustomize"] = _module = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(_module)
