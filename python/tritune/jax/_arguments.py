"""A Triton kernel's arguments, and the buffers that they take.

They are typed by jax-triton's rules, and integers are specialized by those of Triton's launcher.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import jax
import numpy

from .. import _triton
from .._library.errors import InvalidError
from . import _private
from ._descriptor import TensorDescriptor
from ._primitive import check_aliases
from ._reference import Functional

Place = tuple[int, ...]

_ELEMENTS = {
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    "bool": "i1",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2fnuz": "fp8e5b16",
}
_INTEGERS = {
    "i32": range(-(2**31), 2**31),
    "u32": range(2**32),
    "i64": range(-(2**63), 2**63),
    "u64": range(2**64),
}
_F32 = numpy.finfo(numpy.float32)
_DESCRIPTOR_FIELDS = [each.name for each in fields(TensorDescriptor)]


@dataclass
class _Buffer:
    """An array that a parameter takes: an operand, a result, or both."""

    type: Any
    operand: Any = None
    result: int | None = None


def _is_ref(value: object) -> bool:
    is_jax = isinstance(value, jax.Ref | jax.core.Tracer)
    return is_jax and isinstance(jax.typeof(value), jax.ref.AbstractRef)


def _is_array(value: object) -> bool:
    return isinstance(value, jax.Array | numpy.ndarray) or _is_ref(value)


def _element(array: Any, name: str) -> str:
    if str(array.dtype) not in _ELEMENTS:
        raise TypeError(f"argument {name!r}: Triton has no type for {array.dtype}")
    return _ELEMENTS[str(array.dtype)]


def _plain(value: Any) -> Any:
    """NumPy's and JAX's scalars as Python's."""
    for kinds, plain in (
        (bool | numpy.bool_, bool),
        (int | numpy.integer, int),
        (float | numpy.floating, float),
    ):
        if isinstance(value, kinds):
            return plain(value)
    return value


def scalar_type(value: bool | int | float, name: str) -> str:
    if isinstance(value, bool):
        return "u1"
    if isinstance(value, float):
        is_ordinary = value and math.isfinite(value)
        fits = not is_ordinary or float(_F32.tiny) <= abs(value) <= float(_F32.max)
        return "fp32" if fits else "fp64"
    for kind, values in _INTEGERS.items():
        if value in values:
            return kind
    raise InvalidError(f"argument {name!r}: {value} does not fit in 64 bits")


def _like(value: Sequence[Any], members: list[Any]) -> Any:
    return type(value)(*members) if hasattr(value, "_fields") else tuple(members)


class Signature:
    """The arguments as the compiler and the launch need them. It holds no array or tracer."""

    def __init__(self) -> None:
        self.types: dict[str, Any] = {}
        self.constants: dict[Place, Any] = {}
        self.slots: list[_triton.Slot] = []
        self.leaves: list[Any] = []
        """For each slot: a scalar, or a buffer's number and then a descriptor's extents."""


class Arguments:
    """The parameters that are no tl.constexpr. Those without a value take the results, in order."""

    def __init__(
        self,
        function: Any,
        given: Mapping[str, Any],
        results: Sequence[Any],
        aliases: Mapping[int, int],
    ) -> None:
        self.signature = Signature()
        self.named: dict[str, Any] = {}
        """As a heuristic sees them, with each array's type in its place."""
        self._results = results
        self._buffers: list[_Buffer] = []
        self._inputs: list[_Buffer | None] = []
        params = [param for param in function.params if not param.is_constexpr]
        missing = [param.name for param in params if param.name not in given]
        fresh = [i for i in range(len(results)) if i not in aliases.values()]
        taken = dict(zip(missing, fresh, strict=False))
        for param in params:
            name, place = param.name, (param.num,)
            if name in given:
                self.named[name], self.signature.types[name] = self._add(
                    given[name], name, place, param
                )
            elif name in taken:
                buffer = _Buffer(results[taken[name]], result=taken[name])
                self.named[name], self.signature.types[name] = self._pointer(buffer, name, place)
        self._alias(aliases)
        if len(missing) != len(fresh):
            raise InvalidError(
                f"out_type has {len(fresh)} outputs that alias no input, but {function.__name__} "
                f"has {len(missing)} parameters without an argument: {missing}"
            )

    def _alias(self, aliases: Mapping[int, int]) -> None:
        refs = [id(buffer.operand) for buffer in self._buffers if _is_ref(buffer.operand)]
        if refs and aliases:
            raise InvalidError("input_output_aliases cannot be combined with Ref arguments")
        if len(set(refs)) < len(refs):
            raise InvalidError("a kernel cannot take the same Ref twice")
        check_aliases(aliases, [each and each.operand for each in self._inputs], self._results)
        for index, buffer in enumerate(self._inputs):
            if buffer:
                buffer.result = aliases.get(index)

    def _input(self, array: Any) -> _Buffer:
        self._inputs.append(buffer := _Buffer(jax.typeof(array), array))
        return buffer

    def _slot(self, name: str, place: Place, kind: str, *leaves: object, **more: Any) -> str:
        signature = self.signature
        signature.slots.append(_triton.Slot(name, place, kind, len(signature.leaves), **more))
        signature.leaves += leaves
        return kind

    def _take(self, buffer: _Buffer) -> Any:
        self._buffers.append(buffer)
        return jax.core.ShapedArray(buffer.type.shape, buffer.type.dtype)

    def _pointer(self, buffer: _Buffer, name: str, place: Place) -> tuple[Any, str]:
        kind = "*" + _element(buffer.type, name)
        self._slot(name, place, kind, len(self._buffers), aligned=True)
        return self._take(buffer), kind

    def _descriptor(self, value: TensorDescriptor, name: str, place: Place) -> tuple[Any, str]:
        if not _is_array(value.base):
            raise TypeError(f"argument {name!r}: a descriptor's base is a JAX array or Ref")
        buffer = self._input(value.base)
        element, size = _element(buffer.type, name), math.prod(buffer.type.shape)
        shape, strides = [*map(int, value.shape)], [*map(int, value.strides)]
        reach = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        if reach > size:
            raise InvalidError(f"argument {name!r} spans {reach} elements; its array has {size}")
        if value.round_f32_to_tf32 and element != "fp32":
            raise InvalidError(f"argument {name!r}: round_f32_to_tf32 is for float32 arrays")
        layout = "" if value.layout is None else f",{value.layout!r}"
        kind = f"tensordesc<{element}{[*map(int, value.block_shape)]}{layout}>"
        form = {"pads_with_nan": value.padding == "nan", "rounds_to_tf32": value.round_f32_to_tf32}
        self._slot(name, place, kind, len(self._buffers), *shape, *strides, rank=len(shape), **form)
        return replace(value, base=self._take(buffer)), kind

    def _scalar(self, value: int | float, name: str, place: Place, param: Any) -> str:
        kind, is_integer = scalar_type(value, name), type(value) is int
        declared = param.annotation_type if param and is_integer else ""
        if re.fullmatch(r"[iu](8|16|32|64)", declared):
            kind = declared
        elif value == 1 and (not param.do_not_specialize if param else is_integer):
            self.signature.constants[place] = value
            return "constexpr"
        may_align = not (
            param and (param.do_not_specialize or param.do_not_specialize_on_alignment)
        )
        return self._slot(
            name, place, kind, value, aligned=is_integer and may_align and value % 16 == 0
        )

    def _add(self, value: Any, name: str, place: Place, param: Any = None) -> tuple[Any, Any]:
        """Records an operand, and returns it as a heuristic sees it, and its type. `param` is None
        inside a tuple."""
        if isinstance(value, tuple | list):
            pairs = [self._add(each, f"{name}[{i}]", (*place, i)) for i, each in enumerate(value)]
            return _like(value, [p[0] for p in pairs]), _like(value, [p[1] for p in pairs])
        if _is_array(value):
            return self._pointer(self._input(value), name, place)
        if _private.is_ref_view(value):
            raise NotImplementedError(f"argument {name!r}: a kernel takes a whole Ref")
        if all(hasattr(value, each) for each in _DESCRIPTOR_FIELDS):  # jax-triton's too
            members = (getattr(value, each) for each in _DESCRIPTOR_FIELDS)
            return self._descriptor(TensorDescriptor(*members), name, place)
        if value is not None:
            self._inputs.append(None)
        value = _plain(value)
        if isinstance(value, int | float):
            return value, self._scalar(value, name, place, param)
        if not _triton.is_constant(value):
            raise TypeError(
                f"argument {name!r}: a kernel cannot take a {type(value).__qualname__}, "
                "unless its parameter is a tl.constexpr"
            )
        self.signature.constants[place] = value
        return value, "constexpr"

    def _buffer_slots(self) -> list[_triton.Slot]:
        return [slot for slot in self.signature.slots if slot.rank or slot.type.startswith("*")]

    def buffer_names(self) -> list[str]:
        return [slot.name for slot in self._buffer_slots()]

    def whole_arrays(self) -> list[str]:
        """Each buffer's parameter. A descriptor that sees its array otherwise is marked."""
        names = []
        for slot, buffer in zip(self._buffer_slots(), self._buffers, strict=True):
            shape = buffer.type.shape
            dense = [*shape, *(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))]
            seen = self.signature.leaves[slot.leaf + 1 : slot.leaf + 1 + 2 * slot.rank]
            is_whole = not slot.rank or seen == dense
            names.append(slot.name if is_whole else f"{slot.name} (a view, not the array)")
        return names

    def zeroed(self, outputs: Sequence[int]) -> dict[int, int]:
        """The bytes to clear in each buffer, by its number."""
        numbers = {buffer.result: i for i, buffer in enumerate(self._buffers)}
        described = {self.signature.leaves[slot.leaf] for slot in self.signature.slots if slot.rank}
        sizes = {}
        for output in outputs:
            if output not in range(len(self._results)):
                raise InvalidError(f"zeroed_outputs has {output}, of {len(self._results)} outputs")
            if numbers[output] in described:
                raise InvalidError(f"zeroed_outputs has {output}, which is a descriptor's array")
            sizes[numbers[output]] = (
                self._results[output].size * self._results[output].dtype.itemsize
            )
        return sizes

    def as_reference(self, function: Callable[..., Any]) -> Functional:
        """The function takes the arrays that were given, in the parameters' order. It returns the
        results, and then each Ref's new value."""
        buffers = dict(enumerate(self._buffers))
        inputs = tuple(i for i, each in buffers.items() if each.operand is not None)
        by_result = {each.result: i for i, each in buffers.items()}
        outputs = [by_result[result] for result in range(len(self._results))]
        outputs += [i for i, each in buffers.items() if _is_ref(each.operand)]
        return Functional(function, jax.tree.structure(inputs), inputs, tuple(outputs))

    def run(self, launch: Callable[[list[Any], list[Any], dict[int, int]], list[Any]]) -> list[Any]:
        """Calls `launch(operands, result types, aliases)`, and updates the Refs.

        Parameters take XLA's buffers in order: operands, then results. So a result that comes
        before an operand is given one to alias, and the results that alias come last.
        """
        buffers = self._buffers
        count = max(
            (i + 1 for i, each in enumerate(buffers) if each.operand is not None), default=0
        )
        operands, written = [], buffers[count:]
        aliases = {}
        for i, buffer in enumerate(buffers[:count]):
            operand = buffer.operand
            if operand is None:
                operand = jax.lax.empty(buffer.type.shape, buffer.type.dtype)
            operands.append(operand[...] if _is_ref(operand) else operand)
            if buffer.result is not None or _is_ref(operand):
                aliases[i] = len(written)
                written.append(buffer)
        types = [jax.ShapeDtypeStruct(each.type.shape, each.type.dtype) for each in written]
        results = {}
        for buffer, value in zip(written, launch(operands, types, aliases), strict=True):
            if buffer.result is None:
                buffer.operand[...] = value
            else:
                results[buffer.result] = value
        return [results[i] for i in range(len(self._results))]
