"""A kernel's tensors as a matmul's buffers, and the launches of a library that has won."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _native, _torch, _triton
from .._library.arrays import Buffer
from .._library.errors import Error, Status
from .._library.formula import Formula
from .._library.settings import Settings, Value

_READ, _WRITE = 1, 2
_element_type = functools.cache(_triton.element_type)


def _matrix(value: Any, name: str) -> Buffer:
    tensor = value.base if _triton.is_descriptor(value) else value
    if hasattr(tensor, "data_ptr"):
        _torch.address_of(tensor, name)
    buffer = _torch.buffer_of(tensor)
    if tensor is value:
        return buffer
    return buffer._replace(shape=tuple(value.shape), strides=tuple(value.strides))


def describe_operands(
    formula: Formula, named: Mapping[str, Any], reset_to_zero: Sequence[str]
) -> dict[str, Buffer]:
    """With what the formula promises, which the tuner cannot read from the library's code."""
    result = formula.names[0]
    is_kept = formula.accumulates or result in reset_to_zero
    access = dict.fromkeys(formula.names, _READ) | {result: _WRITE | _READ * is_kept}
    return {name: _matrix(named[name], name)._replace(access=access[name]) for name in access}


class LibraryWinner:
    """The winning algorithm as a call of its own, which takes only the formula's tensors."""

    def __init__(
        self,
        formula: Formula,
        tuned: object,
        stream: int,
        named: Mapping[str, Any],
        settings: Mapping[str, Value],
        fallback: Any,
    ) -> None:
        self._names, self.fallback = formula.names, fallback
        winner = _native.call_winner(tuned, stream)
        driver, name, _, _ = _native.call_describe(winner)
        product = formula.numbered(self._names).partition(",")[0]
        options = str(_native.call_matmul(winner)).partition(",")[2]
        self._call = _native.call_create(driver, name, None, b"")
        _native.call_add_matmul(self._call, f"{product},{options}")
        quiet = Settings({**settings, "capture": "", "log_file": ""})
        _native.call_configure(self._call, quiet.handle)
        _native.call_tune(self._call, stream, self._buffers(named), [])

    def _buffers(self, named: Mapping[str, Any]) -> list[Any]:
        """This runs at every launch, so a plain tensor takes a short way."""
        return [
            (x.data_ptr(), 0, _element_type(x.dtype), x.shape, x.stride(), 0)
            if type(x := named[name]) is _torch.Tensor and x.is_cuda
            else _matrix(x, name)
            for name in self._names
        ]

    def launch(self, named: Mapping[str, Any]) -> bool:
        """False if the tensors are beyond the library, and `fallback` is a config for them."""
        stream = _torch.current_stream(_torch.current_device())
        try:
            _native.call_launch(self._call, stream, self._buffers(named))
        except Error as error:
            if error.status != Status.UNAVAILABLE or self.fallback is None:
                raise
            return False
        return True
