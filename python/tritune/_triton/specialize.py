"""Triton's specialization of a launch's arguments.

Triton's own routine imports its compiler, which costs more than a whole start from the store, so
the rules are restated here and tested against it. The extension's scan.c fingerprints arguments by
the same rules, and numbers their leaves in the same order.
"""

import hashlib
import importlib
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton._utils import canonicalize_dtype, get_primitive_bitwidth
from triton.runtime.jit import JITCallable

from .._library.errors import InvalidError, UnsupportedError
from .identity import Code, describe, digest, outline
from .members import Members
from .target import Target

Place = tuple[int, ...]

_CONSTEXPR, _ANY_VALUE, _ANY_ALIGNMENT, _REAL = 1, 2, 4, 8
_SMALL_BYTES = 2**31
_DESCRIPTORS = (
    ("triton.tools.tensor_descriptor", "TensorDescriptor"),
    ("triton.experimental.gluon.nvidia.hopper", "TensorDescriptor"),
)
TYPES = {
    **{f"{sign}{bits}": f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "u1": "bool",
    "bf16": "bf16",
    "fp8e4nv": "f8e4m3",
    "fp8e5": "f8e5m2",
}
"""The library's name for each of Triton's types."""


def element_type(dtype: object) -> str:
    return TYPES.get(canonicalize_dtype(dtype), "bytes")


def element_bytes(dtype: object) -> int:
    return max(1, int(get_primitive_bitwidth(canonicalize_dtype(dtype))) // 8)


def is_descriptor(value: object) -> bool:
    """Each of Triton's kinds has `from_tensor`, and looking for that first is much faster."""
    return hasattr(type(value), "from_tensor") and any(
        isinstance(value, getattr(sys.modules.get(module), name, ()))
        for module, name in _DESCRIPTORS
    )


def descriptor_like(value: Any, **changes: Any) -> Any:
    """Triton's kind of descriptor with the fields of this one, which may be JAX's. It skips
    Triton's checks, so the changes may be stand-ins."""
    fields = {**vars(value), "block_shape": list(value.block_shape), **changes}
    is_gluons = fields.get("layout") is not None
    if not is_gluons:
        fields.pop("layout", None)
    module, name = _DESCRIPTORS[is_gluons]
    made = object.__new__(getattr(importlib.import_module(module), name))
    vars(made).update(fields)
    return made


def refuse_unsupported(value: object) -> None:
    if type(value).__name__ == "TensorDescriptorIm2Col":
        raise UnsupportedError("im2col descriptors are not supported")


def is_constant(value: object) -> bool:
    """Whether the value is compiled into a kernel even where the parameter is no tl.constexpr."""
    return value is None or isinstance(value, (tl.constexpr, JITCallable))


def parameter_flags(param: Any) -> int:
    if param.is_constexpr:
        return _CONSTEXPR
    if param.annotation_type.startswith(("fp", "bf")):
        return _REAL
    any_value: bool = param.do_not_specialize or param.annotation_type == "u1"
    return _ANY_VALUE * any_value | _ANY_ALIGNMENT * bool(param.do_not_specialize_on_alignment)


class Slot(NamedTuple):
    """A value that the kernel takes at run time."""

    name: str
    place: Place
    type: str
    leaf: int
    aligned: bool = False
    rank: int = 0
    """Of a descriptor, whose leaves are its base, its shape and its strides."""
    pads_with_nan: bool = False
    rounds_to_tf32: bool = False
    small: bool = False
    """A pointer into less than 2 GiB, which AMD's buffer instructions reach with 32 bits."""


def file_digests(options: dict[str, Any]) -> Iterator[str]:
    for path in (*dict(options.get("extern_libs") or {}).values(), options.get("ir_override")):
        if path:
            yield hashlib.sha256(Path(path).read_bytes()).hexdigest()


@dataclass(frozen=True)
class Source:
    """All that decides a compile's result."""

    code: Code
    target: Target
    options: dict[str, Any]
    signature: dict[str, Any] = field(default_factory=dict)
    constants: dict[Place, Any] = field(default_factory=dict)
    slots: list[Slot] = field(default_factory=list)
    ones: list[Slot] = field(default_factory=list)
    """The integers that are among the constants only because they are 1."""
    members: Members | None = None
    """With it, one launch runs the kernel for each member of a batch."""

    @cached_property
    def identity(self) -> str:
        """Stands for the config in the store. Like Triton's choice, it holds for every value of the
        integers and addresses."""
        ones = {slot.place for slot in self.ones}
        constants = [item for item in self.constants.items() if item[0] not in ones]
        memory = [(s.place, s.type) for s in self.slots if s.rank or s.type.startswith("*")]
        facts = self.code.describe((sorted(self.options.items()), constants, memory))
        return digest(self.code.digest, self.target.digest, facts, *file_digests(self.options))

    def identity_for_any(self, names: Collection[str]) -> str:
        """The same for every value of these parameters, also where they are constexprs."""
        params = self.code.function.arg_names
        kept = {at: value for at, value in self.constants.items() if params[at[0]] not in names}
        return replace(self, constants=kept).identity if names else self.identity

    @cached_property
    def code_key(self) -> str:
        """Stands for the compiled code."""
        aligned = [slot.place for slot in self.slots if slot.aligned]
        small = [slot.place for slot in self.slots if slot.small]
        batch = [repr(self.members)] if self.members else []
        return digest(self.identity, outline(self.signature), repr((aligned, small)), *batch)

    @cached_property
    def assumptions(self) -> frozenset[tuple[Place, str]]:
        """What the code takes for granted of its run-time values."""
        facts = [(slot.place, "one") for slot in self.ones]
        facts += ((slot.place, "aligned") for slot in self.slots if slot.aligned)
        return frozenset([*facts, *((slot.place, "small") for slot in self.slots if slot.small)])

    @cached_property
    def _bare_slots(self) -> set[Slot]:
        return {slot._replace(aligned=False, small=False) for slot in self.slots + self.ones}

    def covers(self, other: "Source") -> bool:
        """Whether this code is right for every launch that the other's is."""
        return (
            self.identity == other.identity
            and self.assumptions <= other.assumptions
            and self._bare_slots == other._bare_slots
        )

    def generalize(self, names: Sequence[str]) -> "Source":
        """The source as if these parameters were listed in do_not_specialize. No pointer stays
        small, since the library cannot check that."""
        freed = [slot for slot in self.ones if slot.name in names and len(slot.place) == 1]
        slots = [s._replace(aligned=False) if s.name in names else s for s in self.slots + freed]
        for name in set(names) - {slot.name for slot in slots}:
            raise InvalidError(f"{name!r} is no run-time parameter of the kernel")
        places = {slot.place for slot in freed}
        return replace(
            self,
            signature={**self.signature, **{slot.name: slot.type for slot in freed}},
            constants={at: value for at, value in self.constants.items() if at not in places},
            slots=sorted((s._replace(small=False) for s in slots), key=lambda slot: slot.place),
            ones=[slot for slot in self.ones if slot not in freed],
        )


@dataclass(frozen=True)
class Module:
    """A source that is Triton IR already, as text."""

    text: str
    target: Target
    options: dict[str, Any]

    @cached_property
    def code_key(self) -> str:
        """A library counts by its content, since its path differs between machines."""
        options = describe(sorted(i for i in self.options.items() if i[0] != "extern_libs"))
        return digest(self.text, self.target.digest, options, *file_digests(self.options))


class Specialized(NamedTuple):
    source: Source
    named: dict[str, Any]
    """Every parameter's value, as a grid function gets them."""
    leaves: list[Any]


def _integer_type(value: int, name: str) -> str:
    if not -(2**63) <= value < 2**64:
        raise OverflowError(f"argument {name!r}: {value} does not fit in 64 bits")
    return "i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64"


def _dtype_name(value: Any, name: str) -> str:
    try:
        return str(canonicalize_dtype(value.dtype))
    except KeyError:
        raise TypeError(f"argument {name!r}: Triton has no type for {value.dtype}") from None


def _descriptor_slot(value: Any, slot: Slot) -> Slot:
    layout = f",{value.layout!r}" if hasattr(value, "layout") else ""
    element = _dtype_name(value.base, slot.name)
    return slot._replace(
        type=f"tensordesc<{element}{list(value.block_shape)}{layout}>",
        rank=len(value.shape),
        pads_with_nan=value.padding == "nan",
        rounds_to_tf32=getattr(value, "round_f32_to_tf32", False),
    )


def _is_small(value: Any) -> bool:
    if hasattr(value, "ptr_range"):
        return bool(value.ptr_range() < _SMALL_BYTES)
    return hasattr(value, "untyped_storage") and value.untyped_storage().nbytes() < _SMALL_BYTES


def _classify(value: Any, name: str, place: Place, leaf: int, flags: int, const: bool) -> Slot:
    """A slot with the value's own type, which may be "constexpr"."""
    may_align = not flags & (_ANY_VALUE | _ANY_ALIGNMENT)
    if isinstance(value, bool):
        return Slot(name, place, "u1", leaf)
    if isinstance(value, int):
        return Slot(name, place, _integer_type(value, name), leaf, may_align and value % 16 == 0)
    if isinstance(value, float) or flags & _REAL:
        return Slot(name, place, "fp32", leaf)
    if is_constant(value):
        return Slot(name, place, "constexpr", leaf)
    if hasattr(value, "data_ptr"):
        kind = ("*k" if const else "*") + _dtype_name(value, name)
        return Slot(name, place, kind, leaf, may_align and value.data_ptr() % 16 == 0)
    if is_descriptor(value):
        return _descriptor_slot(value, Slot(name, place, "", leaf))
    refuse_unsupported(value)
    raise TypeError(
        f"argument {name!r}: a kernel cannot take a {type(value).__qualname__}, "
        "unless its parameter is a tl.constexpr"
    )


def _add(
    into: Specialized, value: Any, name: str, place: Place, param: Any = None
) -> str | tuple[Any, ...]:
    """Records a value, and returns its type. `param` is None inside a tuple."""
    source, _, leaves = into
    flags = parameter_flags(param) if param else 0
    if flags & _CONSTEXPR:
        source.constants[place] = value
        return "constexpr"
    if isinstance(value, tuple):
        types = [_add(into, each, f"{name}[{i}]", (*place, i)) for i, each in enumerate(value)]
        return type(value)(*types) if hasattr(value, "_fields") else tuple(types)
    slot = _classify(value, name, place, len(leaves), flags, param and param.is_const)
    if source.target.uses_ranges and slot.type.startswith("*") and not flags & _ANY_VALUE:
        slot = slot._replace(small=_is_small(value))
    leaves += (value.base, *value.shape, *value.strides) if slot.rank else (value,)
    if param and (declared := param.annotation_type):
        is_pointer = declared.startswith("*")
        if slot.type == "constexpr" and not (is_pointer and value is None):
            raise TypeError(f"argument {name!r} is declared {declared}, and cannot be {value!r}")
        if slot.type.startswith("*") and not is_pointer:  # Triton reads the tensor's one element
            raise UnsupportedError(f"argument {name!r} is declared {declared}, and is a tensor")
        slot = slot._replace(type=declared, aligned=slot.aligned and not flags & _REAL)
    elif slot.type == "i32" and value == 1 and not flags & _ANY_VALUE:
        source.ones.append(slot)
        slot = slot._replace(type="constexpr")
    if slot.type == "constexpr":
        source.constants[place] = value
    else:
        source.slots.append(slot)
    return slot.type


def _bind(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Python's own binding is slow, so it is left for what is unusual or wrong."""
    signature, rest = function.signature, function.arg_names[len(args) :]
    params = signature.parameters
    if (
        all(each.kind is each.POSITIONAL_OR_KEYWORD for each in params.values())
        and len(args) <= len(params)
        and kwargs.keys().isdisjoint(function.arg_names[: len(args)])
        and all(name in kwargs or params[name].default is not signature.empty for name in rest)
    ):
        given = dict(zip(function.arg_names, args, strict=False))
        return given | {name: kwargs.get(name, params[name].default) for name in rest}
    try:
        bound = signature.bind(*args, **{k: v for k, v in kwargs.items() if k in params})
    except TypeError as error:
        raise TypeError(f"{function.__name__}: {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def specialize(
    code: Code, target: Target, args: Sequence[Any], kwargs: dict[str, Any]
) -> Specialized:
    """Binds a launch's arguments. Keywords that name no parameter are options of the compiler."""
    function = code.function
    known = function.signature.parameters
    for name in kwargs.keys() - known.keys() - target.option_names:
        raise KeyError(f"{function.__name__} has no parameter or option {name!r}")
    named = _bind(function, args, kwargs)
    options = {name: value for name, value in kwargs.items() if name in target.option_names}
    debug = options.get("debug", function.debug) or triton.knobs.runtime.debug
    source = Source(code, target, {**options, **target.options, "debug": bool(debug)})
    result = Specialized(source, named, [])
    for param in function.params:
        value = result.named[param.name]
        source.signature[param.name] = _add(result, value, param.name, (param.num,), param)
    return result
