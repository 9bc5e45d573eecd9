"""Compile, launch and autotune Triton GPU kernels.

Importing this package imports neither PyTorch, JAX nor Triton.
"""

from . import _native, distributed, store
from ._batch import Batch
from ._bundle import export_bundle
from ._decorators import autotune, jit, patch_triton, table, unpatch_triton
from ._library.background import wait
from ._library.bundle import Bundle
from ._library.call import Call, Candidate
from ._library.devices import Device, devices
from ._library.errors import Error, InvalidError, Status
from ._library.kernel import Descriptor, Kernel, Param
from ._library.report import Outcome, Report
from ._library.search import Search
from ._library.settings import Setting, settings
from ._library.space import ConfigSpace
from ._library.t4 import read_t4
from ._library.table import Table
from ._summary import summary

__version__ = _native.version
__all__ = [
    "Batch",
    "Bundle",
    "Call",
    "Candidate",
    "ConfigSpace",
    "Descriptor",
    "Device",
    "Error",
    "InvalidError",
    "Kernel",
    "Outcome",
    "Param",
    "Report",
    "Search",
    "Setting",
    "Status",
    "Table",
    "autotune",
    "devices",
    "distributed",
    "export_bundle",
    "jit",
    "patch_triton",
    "read_t4",
    "settings",
    "store",
    "summary",
    "table",
    "unpatch_triton",
    "wait",
]
