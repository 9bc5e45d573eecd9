"""Finds out what a hook or a grid function does to memory, from the PyTorch functions that it calls
and the kernels that it launches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from . import _triton
from ._torch import Tensor, storage_span

_QUERIES = {"size", "stride", "dim", "numel", "element_size", "is_contiguous", "storage_offset"}
_PROPERTIES = {"shape", "dtype", "device", "ndim", "is_cuda", "itemsize", "nbytes"}
_OPERATORS = ["add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow"]
_OPERATORS += ["and", "or", "xor", "lshift", "rshift"]
_ASSIGNMENTS = {"__setitem__", *(f"__i{name}__" for name in _OPERATORS)}
_KEEP_VALUES = {"resize_", "resize_as_", "set_", "requires_grad_", "detach_"}
_EXPORTS = {"data_ptr", "numpy", "__array__", "__dlpack__", "__cuda_array_interface__"}


def _name(function: Any) -> str:
    name = getattr(function, "__name__", "")
    return str(getattr(function.__self__, "__name__", "") if name == "__get__" else name)


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _tensors(member)


class _TouchesMemory(BaseException):
    pass


def _refuse() -> None:
    raise _TouchesMemory


class _DryRun(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.zeroed: list[Any] = []

    def __torch_function__(
        self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = _name(func)
        if name == "zero_" and args[0].is_contiguous():
            self.zeroed.append(args[0])
            return args[0]
        if name in _QUERIES or name in _PROPERTIES:
            return func(*args, **(kwargs or {}))
        raise _TouchesMemory


class _DryReset(_DryRun):
    def __torch_function__(
        self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = _name(func)
        if name in ("zero_", "clone") or (name == "copy_" and args[-1] is args[0]):
            return args[0]
        return super().__torch_function__(func, types, args, kwargs)


def _stays_dry(hook: Callable[[], object], mode: _DryRun) -> bool:
    try:
        with _triton.before_launches(_refuse), mode:
            hook()
    except _TouchesMemory:
        return False
    return True


def only_resets(hooks: Callable[[], object]) -> bool:
    """Whether hooks do no more than Triton's default ones: clear tensors, and save and restore
    them. It touches no memory."""
    return _stays_dry(hooks, _DryReset())


def dry_run(hook: Callable[[], object]) -> dict[int, int] | None:
    """Runs a hook without letting it touch a tensor's memory or launch a kernel.

    Returns the bytes that it would have zeroed, by address, or None if it does more than that.
    """
    if not _stays_dry(hook, mode := _DryRun()):
        return None
    return {tensor.data_ptr(): tensor.nbytes for tensor in sorted(mode.zeroed, key=Tensor.numel)}


@dataclass
class Effects:
    written: set[range] = field(default_factory=set)
    """The storages that it wrote or took the address of, apart from those that it made."""
    launches: bool = False

    def __bool__(self) -> bool:
        return self.launches or bool(self.written)


def _targets(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    """The arguments that a call may write, or hand to code that is out of sight."""
    name = _name(func)
    if isinstance(func, torch._ops.OpOverloadPacket | torch._ops.OpOverload):
        forms = (
            [getattr(func, n) for n in func.overloads()] if hasattr(func, "overloads") else [func]
        )
        return (args, list(kwargs.values())) if any(f._schema.is_mutable for f in forms) else ()
    if name in _EXPORTS:
        return args[0] if args[0].is_cuda or args[0].is_pinned() else ()
    in_place = name.endswith("_") and not name.endswith("__") and name not in _KEEP_VALUES
    if in_place or name in _ASSIGNMENTS or kwargs.get("inplace"):
        return args[:1] or list(kwargs.values())[:1]
    return kwargs.get("out")


class _Watch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, effects: Effects) -> None:
        super().__init__()
        self._effects = effects
        self._made: set[range] = set()

    def __torch_function__(
        self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        given = set(map(storage_span, _tensors((args, list(kwargs.values())))))
        self._made |= set(map(storage_span, _tensors(result))) - given
        targets = set(map(storage_span, _tensors(_targets(func, args, kwargs))))
        self._effects.written |= targets - self._made
        return result


@contextmanager
def watch() -> Iterator[Effects]:
    """Lets the block run as it is, and notes its effects. Reading a tensor is none."""
    effects = Effects()
    with _triton.before_launches(lambda: setattr(effects, "launches", True)), _Watch(effects):
        yield effects
