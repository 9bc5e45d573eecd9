"""From stand-ins for a launch's arguments to a Triton source, and to expressions for its leaves.

Triton's own specialization decides the source. It is shown plain values that have just the
properties which the code may assume.
"""

import numbers
from collections.abc import Mapping
from typing import Any

from .. import _triton
from .arguments import Arguments, Array, is_descriptor
from .expressions import Expression, InexpressibleError, Trace, Traced, Unknown, combine
from .sizes import Sizes

_MULTIPLE, _NO_MULTIPLE, _WIDE, _UNSIGNED = 16, 17, 2**32, 2**63


def member_name(slot: _triton.Slot) -> str:
    return slot.name.replace("[", "_").replace("]", "")


class _Pointer:
    def __init__(self, dtype: Any, is_aligned: bool) -> None:
        self.dtype, self.data_ptr = dtype, lambda: 0 if is_aligned else 1


def _like_any(example: Any) -> bool | int | float:
    """A value of the type that Triton gives the example, of which it assumes nothing."""
    if isinstance(example, bool):
        return example
    if not isinstance(example, numbers.Integral):
        return 0.5
    if -(2**31) <= int(example) < 2**31:
        return _NO_MULTIPLE
    return _NO_MULTIPLE + (_WIDE if int(example) < _UNSIGNED else _UNSIGNED)


class Binding:
    """For one source. A general one assumes of the integers only what holds at every point, and
    another what holds at the trace's. `given` has the stand-ins that the launch itself gives."""

    def __init__(
        self,
        arguments: Arguments,
        sizes: Sizes,
        trace: Trace,
        given: Mapping[str, Any],
        is_general: bool,
    ) -> None:
        self._arguments, self._sizes, self._trace = arguments, sizes, trace
        self._given, self._is_general = given, is_general
        self._leaves: dict[str, list[Expression]] = {}

    def _always(self, condition: Expression) -> bool:
        return self._sizes.where(condition) == self._sizes.everywhere

    def _integer(self, expression: Expression) -> int:
        if isinstance(expression, int):
            return expression
        remainder = combine("%", expression, 16)
        if self._is_general:
            is_multiple = self._always(combine("==", remainder, 0))
        elif self._trace.decide("==", expression, 1):
            return 1
        else:
            is_multiple = self._trace.decide("==", remainder, 0)
        bounds = combine("<=", -(2**31), expression), combine("<", expression, 2**31)
        start = 0 if all(map(self._always, bounds)) else _WIDE
        return start + (_MULTIPLE if is_multiple else _NO_MULTIPLE)

    def run_time(self, value: Any, name: str) -> Any:
        """What Triton is shown for a parameter that is no constexpr, or for a member of one."""
        if isinstance(value, Array):
            self._leaves[name] = [value.name]
            aligned = self._arguments.example.aligned - self._arguments.dynamic
            return _Pointer(value.dtype, value.name in aligned)
        if isinstance(value, Unknown):
            self._leaves[name] = [value.name]
            return _like_any(value.example)
        if is_descriptor(value):
            extents = map(self._trace.express, (*value.shape, *value.strides))
            self._leaves[name] = [value.base.name, *extents]
            return _triton.descriptor_like(value, block_shape=list(map(int, value.block_shape)))
        if isinstance(value, int | Traced):
            expression = self._trace.express(value)
            self._leaves[name] = [name if value is self._given.get(name) else expression]
            return self._integer(expression) if isinstance(value, Traced) else value
        if not _triton.is_constant(value):
            raise InexpressibleError(f"it is a {type(value).__name__} that arguments does not give")
        return value

    def constant(self, value: Any, _: str) -> Any:
        """The same for a constexpr or an option of the compiler."""
        if isinstance(value, Array | Unknown):
            raise InexpressibleError(f"it is {value.name!r}, which is known only at a launch")
        return int(value) if isinstance(value, Traced) else value

    def leaves(self, specialized: _triton.Specialized) -> tuple[Expression, ...]:
        """As the source's slots number them. An array or a float is its argument's name."""
        integers = self._arguments.example.numbers.keys() - self._arguments.dynamic
        leaves: list[Expression] = [0] * len(specialized.leaves)
        for slot in specialized.source.slots:
            name = member_name(slot)
            if name not in self._leaves or (name in integers and slot.type[0] not in "iu"):
                raise InexpressibleError(f"{name} is declared {slot.type}, and given another type")
            leaves[slot.leaf : slot.leaf + len(self._leaves[name])] = self._leaves[name]
        return tuple(leaves)
