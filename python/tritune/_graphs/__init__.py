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

_METHODS = {
    "torch._higher_order_ops.triton_kernel_wrap": [
        ("TritonHOPifier", "call_triton_kernel", "trace"),
        ("TritonHOPifier", "init_variable", "admit"),
    ],
    "torch._dynamo.variables.functions": [
        ("CreateTMADescriptorStableVariable", "call_function", "make_descriptor"),
    ],
}
"""PyTorch has no public hook here. These are its modules, each with classes, their methods, and the
functions of `tracing` that stand in for those. Every traced launch passes through the first."""


def _replace(kind: type, method: str, stand_in: str) -> None:
    original = getattr(kind, method)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        try:
            from . import tracing
        except (ImportError, Error) as error:
            log.warning("kernels are left to Inductor: %s", error)
            return original(*args, **kwargs)
        return getattr(tracing, stand_in)(original, args, kwargs)

    setattr(kind, method, replacement)


def _intercept(module: ModuleType) -> None:
    """A method is of use only with those that are listed before it."""
    for name, method, stand_in in _METHODS[module.__name__]:
        kind: Any = getattr(module, name, None)
        if not hasattr(kind, method):
            return
        _replace(kind, method, stand_in)


class _Watcher(ImportWatcher):
    def wants(self, name: str) -> bool:
        return name in _METHODS

    def run(self, loader: Any, module: ModuleType) -> None:
        loader.exec_module(module)
        _intercept(module)


@functools.cache
def watch() -> None:
    """From now on, tritune sees each launch that PyTorch traces."""
    imported = [module for name in _METHODS if (module := sys.modules.get(name))]
    for module in imported:
        _intercept(module)
    if len(imported) < len(_METHODS):
        sys.meta_path.insert(0, _Watcher())
