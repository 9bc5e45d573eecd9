"""Lets the layers of a model share one tracing and one lowering of a kernel.

Each layer makes its own pallas_call, with new lambdas, so JAX's caches see no two that are equal.
Here a function is known by its code and by the values that it refers to. A call that refers to
anything else than plain values, such as an array or an object of the user's, is not shared.
"""

import dataclasses
import enum
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

_PLAIN = (type(None), bool, int, float, str, bytes, range, np.generic)
_LIBRARIES = ("jax", "jaxlib", "numpy", "ml_dtypes", "tritune", "builtins", "functools", "math")


class _UnknownError(Exception):
    """A value may differ, or change, in a way that a key would not show."""


def _is_librarys(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _function_key(function: Any, callers: tuple[Any, ...]) -> object:
    code, scope = function.__code__, function.__globals__
    if _is_librarys(scope.get("__name__")) and not function.__closure__:
        return function
    if function in callers:
        return callers.index(function)
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    named = {name: scope[name] for name in _names_in(code) if name in scope}
    parts = function.__name__, function.__defaults__, function.__kwdefaults__, vars(function)
    return code, code.co_filename, _key((parts, cells, named), (*callers, function))


def _key(value: Any, callers: tuple[Any, ...]) -> object:
    kind = type(value)
    if isinstance(value, _PLAIN):
        return kind, repr(value)
    if isinstance(value, np.dtype | enum.Enum | jax.ShapeDtypeStruct | jax.core.AbstractValue):
        return kind, value
    if isinstance(value, tuple | list):
        return kind, *(_key(each, callers) for each in value)
    if isinstance(value, dict):
        return kind, _key(list(dict.items(value)), callers)
    if isinstance(value, types.FunctionType):
        return _function_key(value, callers)
    if isinstance(value, functools.partial):
        return kind, _key((value.func, value.args, value.keywords), callers)
    if isinstance(value, types.ModuleType | type):
        if _is_librarys(value.__module__ if isinstance(value, type) else value.__name__):
            return value
    elif dataclasses.is_dataclass(value):
        return kind, _key([getattr(value, f.name) for f in dataclasses.fields(value)], callers)
    elif kind.__module__ == "jax._src.pallas.core":  # such as its wrapper of an index map
        return kind, _key(vars(value), callers)
    raise _UnknownError


@dataclasses.dataclass(unsafe_hash=True)
class _Shared:
    key: object
    function: Any = dataclasses.field(compare=False)


@functools.partial(jax.jit, static_argnums=0)
def pallas_call(shared: _Shared, *args: Any) -> Any:
    """Its name is that of the function in the lowered program."""
    return shared.function(*args)


def run(function: Callable[..., Any], made_from: object, args: tuple[Any, ...]) -> Any:
    """`made_from` holds all that the function depends on, other than its arguments."""
    try:
        shared = _Shared(_key(made_from, ()), function)
    except (_UnknownError, RecursionError):
        return function(*args)
    try:
        return pallas_call(shared, *args)
    finally:
        shared.function = None  # JAX keeps the key, and the function may refer to arrays
