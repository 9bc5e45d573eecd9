"""A launch as it was when it was made, for binding on another thread and later.

By then the program has overwritten or freed the tensors, and rebound the variables that the grid
function reads. So the tensors give way to the library's snapshot, and the grid function to a copy
with its own variables. Using what such a copy lacks raises an exception, after which the key is
tuned in the foreground.
"""

import enum
import functools
import numbers
import types
from collections.abc import Iterator
from typing import Any

import torch

from .. import _torch, _triton
from .._library.arrays import STORAGE, Buffer
from .._library.errors import Error, Status
from .first_launch import map_arguments, map_leaves, own_descriptor
from .launcher import Args, Kwargs

_UNCHANGING = (numbers.Number, enum.Enum, str, bytes, range, type, types.ModuleType, types.NoneType)
_UNCHANGING += (types.BuiltinFunctionType, torch.Size, torch.dtype, torch.device)  # type: ignore[assignment]
_MOST_DEPTH, _MOST_MEMBERS = 6, 256


class _Attributes(types.SimpleNamespace):
    """Stands for an object, of which only some attributes have been copied."""

    def _refuse(self, *_: object) -> bool:
        raise TypeError("the grid function uses an object for more than its attributes")

    __bool__ = __eq__ = __ne__ = _refuse


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> frozenset[str]:
    return frozenset(name for each in _triton.code_objects(code) for name in each.co_names)


def _frozen_function(function: Any, names: frozenset[str], depth: int) -> Any:
    own, scope = _names_in(function.__code__), function.__globals__
    freeze = functools.partial(_frozen, names=names | own, depth=depth)
    held = _triton.cells_of(function)
    cells = (
        types.CellType(*([freeze(held[name])] if name in held else []))
        for name in function.__code__.co_freevars
    )
    used = {name: freeze(scope[name]) for name in own if name in scope}
    used["__builtins__"] = function.__builtins__
    made = types.FunctionType(
        function.__code__, used, None, freeze(function.__defaults__), tuple(cells)
    )
    made.__kwdefaults__ = freeze(function.__kwdefaults__)
    return made


def _frozen(value: Any, names: frozenset[str], depth: int) -> Any:
    """`names` are the attributes that the functions around the value may read."""
    if isinstance(value, _UNCHANGING):
        return value
    if isinstance(value, _torch.Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    if (
        callable(value)
        and not isinstance(value, functools.partial)
        and not _triton.is_programs_own(value)
    ):
        return value
    freeze = functools.partial(_frozen, names=names, depth=depth + 1)
    if depth > _MOST_DEPTH or (
        isinstance(value, tuple | list | dict) and len(value) > _MOST_MEMBERS
    ):
        return _Attributes()
    if isinstance(value, tuple):
        return map_leaves(value, freeze)
    if isinstance(value, list):
        return list(map(freeze, value))
    if isinstance(value, dict):
        return {key: freeze(member) for key, member in value.items()}
    if isinstance(value, types.FunctionType):
        return _frozen_function(value, names, depth + 1)
    if isinstance(value, types.MethodType):
        reads = names | _names_in(value.__code__)
        return types.MethodType(freeze(value.__func__), _frozen(value.__self__, reads, depth + 1))
    if isinstance(value, functools.partial):
        reads = names | (
            _names_in(value.func.__code__) if hasattr(value.func, "__code__") else set()
        )
        args, keywords = _frozen((value.args, value.keywords), reads, depth + 1)
        return functools.partial(freeze(value.func), *args, **keywords)
    return _Attributes(**{n: freeze(getattr(value, n)) for n in names if hasattr(value, n)})


class _Copy:
    """Stands for a tensor: its buffer's number, and its layout."""

    def __init__(self, buffer: int, tensor: Any) -> None:
        self.buffer, self.layout = buffer, _torch.layout_of(tensor)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for member in value:
            yield from _leaves(member)
    else:
        yield value.base if _triton.is_descriptor(value) else value


def _memory(function: Any, args: Args, kwargs: Kwargs) -> Iterator[Any]:
    """The value of each pointer and the base of each descriptor, in the kernel's order."""
    for param in function.params:
        value = args[param.num] if param.num < len(args) else kwargs.get(param.name)
        if param.is_constexpr:
            continue
        if param.annotation_type.startswith("*"):
            yield value
        elif not isinstance(value, int | float):
            yield from (leaf for leaf in _leaves(value) if hasattr(leaf, "data_ptr"))


class FrozenLaunch:
    """`buffers` are those to take a snapshot of."""

    def __init__(self, function: Any, grid: Any, args: Args, kwargs: Kwargs) -> None:
        memory = list(_memory(function, args, kwargs))
        if not all(isinstance(value, _torch.Tensor | None) for value in memory):
            raise Error("one of its pointers is no tensor", Status.UNAVAILABLE)
        storages = dict.fromkeys(filter(None, map(_torch.storage_of, memory)))
        self.buffers: list[Buffer] = list(map(_torch.buffer_of, memory))
        self.buffers += (storage._replace(access=STORAGE) for storage in storages)
        copies = {id(v): _Copy(i, v) for i, v in enumerate(memory) if v is not None and v.numel()}

        def freeze(value: Any) -> Any:
            if _triton.is_descriptor(value):
                value = own_descriptor(value)
                value.base = copies.get(id(value.base), value.base)
            return copies.get(id(value), value)

        self._args, self._kwargs = map_arguments(args, kwargs, freeze)
        try:
            self._grid = _frozen(grid, frozenset(), 0) if callable(grid) else tuple(map(int, grid))
        except Exception as error:
            raise Error(f"its grid cannot be copied: {error!r}", Status.UNAVAILABLE) from error

    def thaw(self, addresses: list[int]) -> tuple[Any, Args, Kwargs]:
        """The grid and the arguments, with tensors at the snapshot's addresses."""

        @functools.cache
        def tensor(copy: _Copy) -> Any:
            return _torch.tensor_at(copy.layout, addresses[copy.buffer])

        def thaw(value: Any) -> Any:
            if _triton.is_descriptor(value) and isinstance(value.base, _Copy):
                value = own_descriptor(value)
                value.base = tensor(value.base)
            return tensor(value) if isinstance(value, _Copy) else value

        return self._grid, *map_arguments(self._args, self._kwargs, thaw)
