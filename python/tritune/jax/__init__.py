"""Triton and Pallas kernels in JAX, on tritune's runtime and tuner.

Importing this registers the custom call, which is all that an exported function needs. Triton is
imported when a kernel is first traced.
"""

from ._autotune import autotune
from ._descriptor import TensorDescriptor
from ._pallas_call import pallas_call
from ._primitive import TARGET, call
from ._process import configure, connect, disconnect, install, uninstall
from ._triton_call import triton_call
from ._tune import tune

__all__ = [
    "TARGET",
    "TensorDescriptor",
    "autotune",
    "call",
    "configure",
    "connect",
    "disconnect",
    "install",
    "pallas_call",
    "triton_call",
    "tune",
    "uninstall",
]
