"""Kernels in the graphs that torch.compile and torch.export trace.

`tracing` decides who gets each launch. `sites` reads a traced launch, `examples` finds what it
writes and which winner is stored for it, and `operators` makes it a custom operator. They import
PyTorch, so they are loaded only once the program has imported PyTorch's tracer for Triton kernels.
"""

import functools
import sys
from types import ModuleType
from typing import Any

from .._imports import ImportWatcher
from .._library.errors import Error
from .._library.output import log

_TRACER = "torch._higher_order_ops.triton_kernel_wrap"


def _intercept(module: ModuleType) -> None:
    """PyTorch has no public hook here. Every traced launch passes through this one method."""
    kind: Any = getattr(module, "TritonHOPifier", None)
    if not (original := getattr(kind, "call_triton_kernel", None)):
        return

    @functools.wraps(original)
    def call_triton_kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            from .tracing import trace
        except (ImportError, Error) as error:
            log.warning("kernels are left to Inductor: %s", error)
            return original(*args, **kwargs)
        return trace(original, args, kwargs)

    kind.call_triton_kernel = call_triton_kernel


class _Watcher(ImportWatcher):
    def wants(self, name: str) -> bool:
        return name == _TRACER

    def run(self, loader: Any, module: ModuleType) -> None:
        loader.exec_module(module)
        _intercept(module)


@functools.cache
def watch() -> None:
    """From now on, tritune sees each launch that PyTorch traces."""
    if module := sys.modules.get(_TRACER):
        _intercept(module)
    else:
        sys.meta_path.insert(0, _Watcher())
