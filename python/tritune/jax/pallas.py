"""Stands in for `jax.experimental.pallas.triton`, which JAX 0.12 removed.

Where JAX still has that module, the kernels' functions are its own, which either lowering takes.
"""

from typing import TYPE_CHECKING

from ._pallas import plain as _plain
from ._pallas.devices import (
    GpuInfo,
    GpuVersion,
    get_gpu_info,
    get_gpu_info_from_version,
    is_gpu_device,
)
from ._pallas.private import HAS_TRITON_BACKEND as _HAS_TRITON_BACKEND
from ._primitive import TARGET as CUSTOM_CALL_TARGET_NAME

if _HAS_TRITON_BACKEND and not TYPE_CHECKING:
    from jax.experimental.pallas.triton import (
        CompilerParams,
        approx_tanh,
        atomic_add,
        atomic_and,
        atomic_cas,
        atomic_max,
        atomic_min,
        atomic_or,
        atomic_xchg,
        atomic_xor,
        debug_barrier,
        dot,
        elementwise_inline_asm,
        load,
        max_contiguous,
        store,
    )
else:
    from ._pallas.configs import CompilerParams
    from ._pallas.operations import (
        approx_tanh,
        atomic_add,
        atomic_and,
        atomic_cas,
        atomic_max,
        atomic_min,
        atomic_or,
        atomic_xchg,
        atomic_xor,
        debug_barrier,
        dot,
        elementwise_inline_asm,
        load,
        max_contiguous,
        store,
    )

    _plain.register()

__all__ = [
    "CUSTOM_CALL_TARGET_NAME",
    "CompilerParams",
    "GpuInfo",
    "GpuVersion",
    "approx_tanh",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xchg",
    "atomic_xor",
    "debug_barrier",
    "dot",
    "elementwise_inline_asm",
    "get_gpu_info",
    "get_gpu_info_from_version",
    "is_gpu_device",
    "load",
    "max_contiguous",
    "store",
]
