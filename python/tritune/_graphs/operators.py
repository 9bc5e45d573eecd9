"""One custom operator for each site, which launches the kernel as an eager call does.

PyTorch's caches on disk hold graphs that call an operator by name, and rely on which arguments it
writes. So the name has a digest of the schema and of the kernel's code. All else is looked up in
the running process, whose own tracing has defined the operator before such a graph is loaded.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _triton

_library = torch.library.Library("tritune", "FRAGMENT")
_operators: dict[object, Any] = {}
_uses: Counter[str] = Counter()


def _parameter(index: int, value: Any, is_written: bool) -> str:
    if isinstance(value, torch.Tensor):
        return f"Tensor(w{index}!) a{index}" if is_written else f"Tensor a{index}"
    return f"{'SymInt' if isinstance(value, torch.SymInt) else 'Scalar'} a{index}"


def operator_for(
    function: Any,
    launch: Callable[..., None],
    key: object,
    inputs: Sequence[Any],
    written: set[int],
) -> Any:
    """`written` has indexes into `inputs`. Sites with equal keys launch alike."""
    params = ", ".join(_parameter(i, value, i in written) for i, value in enumerate(inputs))
    if (key, params) not in _operators:
        digest = _triton.digest(_triton.Code(function).digest, params)[:16]
        stem = f"launch_{re.sub(r'[^0-9A-Za-z]+', '_', function.__name__)}_{digest}"
        _uses[stem] += 1
        name = f"{stem}_{_uses[stem]}"
        # The launch's other arguments may hold the strides that were traced.
        _library.define(f"{name}({params}) -> ()", tags=[torch.Tag.needs_exact_strides])
        _library.impl(name, launch, "CompositeExplicitAutograd")
        _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
        torch.library.register_fake(f"tritune::{name}", lambda *_: None, lib=_library)
        _operators[key, params] = getattr(torch.ops.tritune, name).default
    return _operators[key, params]
