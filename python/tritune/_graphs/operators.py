"""One custom operator for each site, which launches the kernel as an eager call does.

PyTorch's caches on disk hold graphs that call an operator by name, and rely on which arguments it
writes. So the name has a digest of the schema and of the kernel's code. All else is looked up in
the running process, whose own tracing has defined the operator before such a graph is loaded.
"""

import functools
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


def _plain_types(value: Any) -> tuple[type, ...]:
    """Those that PyTorch's dispatcher would pass on unchanged for this input."""
    if isinstance(value, torch.Tensor):
        return torch.Tensor, torch.nn.Parameter
    return (int,) if isinstance(value, torch.SymInt) else (float,)


def _add_shortcut(operator: Any, launch: Callable[..., None], inputs: Sequence[Any]) -> None:
    """Lets a call skip PyTorch's dispatcher, which takes as long as the launch, where that would do
    nothing but call `launch`. Tracers, tensor subclasses, modes and the profiler still get it.

    An operator is called through its private `_op`. That is also the source of its hash, so this
    must come before the operator's first use. One that has no `_op` works without the shortcut."""
    if not hasattr(operator, "_op"):
        return
    dispatch, allowed = operator._op, [_plain_types(each) for each in inputs]
    count_modes, is_profiled = torch._C._len_torch_dispatch_stack, torch.autograd._profiler_enabled
    is_overridden = torch.overrides.has_torch_function

    @functools.cache
    def are_plain(*types: type) -> bool:
        return len(types) == len(allowed) and all(map(tuple.__contains__, allowed, types))

    def call(*args: Any, **kwargs: Any) -> None:
        is_watched = count_modes() or is_overridden(args) or is_profiled()
        if kwargs or is_watched or not are_plain(*map(type, args)):
            dispatch(*args, **kwargs)
        else:
            launch(*args)

    operator._op = call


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
        operator = getattr(torch.ops.tritune, name).default
        _add_shortcut(operator, launch, inputs)
        _library.impl(name, launch, "CompositeExplicitAutograd")
        _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
        torch.library.register_fake(f"tritune::{name}", lambda *_: None, lib=_library)
        _operators[key, params] = operator
    return _operators[key, params]
