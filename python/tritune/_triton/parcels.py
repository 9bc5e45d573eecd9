"""Sources pickled for a fork of this process that is older than they are.

Functions and classes go by name, and must be the very objects that the fork has under that name.
The fork then computes the source's key for itself, and refuses one that has changed since.
"""

import dataclasses
import enum
import functools
import io
import os
import pickle
import sys
import types
from typing import Any

import triton
import triton.language as tl
from triton.runtime.jit import JITCallable

from .identity import Code
from .specialize import Module, Source
from .target import Target

_NAMED = (JITCallable, type, types.FunctionType, types.BuiltinFunctionType)
_COPIED = (tl.constexpr, enum.Enum, tuple, functools.partial)
"""Code cannot tell these from their copies."""


def _find(module: str, name: str, address: int) -> object:
    """Imports nothing. A kernel's name is usually that of the decorators around it."""
    found: Any = functools.reduce(getattr, name.split("."), sys.modules[module])
    while id(found) != address:
        found = vars(found)["fn"]
    return found


def _rebuild(kind: type[Source | Module], fields: dict[str, Any], key: str) -> Source | Module:
    source = kind(**fields)
    if source.code_key != key:
        raise pickle.UnpicklingError("the source has changed since the fork")
    return source


def name_of_type(value: tl.dtype) -> str:
    return next(str(name) for name, each in vars(tl).items() if each is value)


class Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Source | Module):
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
            return _rebuild, (type(value), fields, value.code_key)
        if isinstance(value, Code):
            return Code, (value.function,)
        if isinstance(value, Target):
            return Target, (value.triton.arch, value.shared_limit, value.has_lines)
        if value is _find or isinstance(value, _COPIED):
            return NotImplemented
        return self.by_name(value)

    def by_name(self, value: Any) -> Any:
        if isinstance(value, tl.dtype):
            module, name = tl.__name__, name_of_type(value)
        elif isinstance(value, _NAMED):
            module, name = value.__module__, value.__qualname__
        else:
            raise pickle.PicklingError(f"a {type(value)} has no name")
        _find(module, name, id(value))
        return _find, (module, name, id(value))


def pack(value: object, kind: type[Pickler] = Pickler) -> bytes | None:
    """What `pickle.loads` takes in the fork, or None if a part has no name, as a closure."""
    stream = io.BytesIO()
    try:
        kind(stream).dump(value)
    except Exception:
        return None
    return stream.getvalue()


def conditions() -> object:
    """What the compiler reads besides a source, including the knobs that only make it print."""
    groups = (
        each for each in vars(triton.knobs).values() if isinstance(each, triton.knobs.base_knobs)
    )
    try:
        directory = os.getcwd()
    except OSError:
        directory = None
    knobs = [
        {name: value for name, value in vars(each).copy().items() if not name.endswith("_hook")}
        for each in groups
    ]
    return dict(os.environb), directory, knobs, triton.knobs.runtime.add_stages_inspection_hook
