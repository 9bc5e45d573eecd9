"""Exceptions that a program can catch as Triton's and as tritune's."""

import functools
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.errors import TritonError
from triton.runtime.errors import OutOfResources, PTXASError

from .._library.errors import Error

__all__ = ["OutOfResources", "TritonError"]

COSTS_ONE_CONFIG = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
"""After one of these, Triton's autotuner goes on with the other configs."""


@functools.cache
def _both(kind: type) -> type[Error]:
    def reduce(self: Error) -> tuple[object, ...]:
        return _make, (kind, self.args, vars(self))

    members = {"__module__": "tritune", "__str__": Exception.__str__, "__reduce__": reduce}
    return type(kind.__name__, (Error, kind), members)


def _make(kind: type, args: tuple[object, ...], attributes: dict[str, Any]) -> Error:
    both = _both(kind)
    error = both.__new__(both)
    error.args = args
    vars(error).update(attributes)
    return error


def as_both(ours: Error, theirs: BaseException) -> Error:
    """Our error, with its message, that is also of the other's class and has its attributes."""
    kind = type(theirs).__bases__[1] if isinstance(theirs, Error) else type(theirs)
    return _make(kind, ours.args, {**vars(theirs), **vars(ours)})
