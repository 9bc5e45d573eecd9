"""Expressions of the generated kernel, with the type and the shape that Triton gives them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

Shape = tuple[int, ...]

BOOL, INT8, UINT8, INT32, UINT32, INT64, FLOAT32 = map(
    np.dtype, ("bool", "int8", "uint8", "int32", "uint32", "int64", "float32")
)
MAX_ELEMENTS = 1 << 20
"""Of one value. This is Triton's limit."""

_FOLDED = {"+": int.__add__, "-": int.__sub__, "*": int.__mul__}
_SIZES = (8, 16, 32, 64)
TYPES = {
    "bool": ("int1", "i1"),
    **{f"int{bits}": (f"int{bits}", f"i{bits}") for bits in _SIZES},
    **{f"uint{bits}": (f"uint{bits}", f"u{bits}") for bits in _SIZES},
    **{f"float{bits}": (f"float{bits}", f"fp{bits}") for bits in _SIZES[1:]},
    "bfloat16": ("bfloat16", "bf16"),
    "float8_e4m3fn": ("float8e4nv", "fp8e4nv"),
    "float8_e5m2": ("float8e5", "fp8e5"),
    "float8_e4m3fnuz": ("float8e4b8", "fp8e4b8"),
    "float8_e5m2fnuz": ("float8e5b16", "fp8e5b16"),
    # A value of these types takes a whole byte. They are packed only in memory.
    **{f"int{bits}": ("int8", "u8") for bits in (2, 4)},
    **{f"uint{bits}": ("uint8", "u8") for bits in (2, 4)},
}
"""For each dtype, the name in `triton.language` of its values' type, and the name in a kernel's
signature of its arrays' type."""


class RefusalError(Exception):
    """What the lowering cannot do. The writer adds the primitive and the user's line."""


def type_name(dtype: Any) -> str:
    if dtype.name not in TYPES:
        raise RefusalError(f"Triton has no type for {dtype.name}")
    return f"tl.{TYPES[dtype.name][0]}"


@functools.cache
def is_float(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.floating))


def is_signed(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.signedinteger))


@functools.cache
def bits_of(dtype: Any) -> int:
    return int(jnp.iinfo(dtype).bits if jnp.issubdtype(dtype, jnp.integer) else 8 * dtype.itemsize)


def integer_type(bits: int, signed: bool) -> Any:
    return np.dtype(f"{'' if signed else 'u'}int{bits}")


def check_shape(shape: Shape) -> None:
    if any(size < 1 or size & (size - 1) for size in shape):
        raise RefusalError(f"each size of a Triton array is a power of 2, unlike those of {shape}")
    if math.prod(shape) > MAX_ELEMENTS:
        raise RefusalError(f"a Triton array has at most {MAX_ELEMENTS} elements, unlike {shape}")


@dataclass(frozen=True)
class Value:
    """The operators build larger expressions. A Python number takes the other operand's type."""

    text: str
    """It needs no parentheses around it."""
    dtype: Any
    shape: Shape = ()
    known: Any = None
    """For a constant, the Python number that every element equals."""
    multiple: int = 1
    """For integers, one that divides every element."""
    most: int | None = None
    """For integers that are known not to be negative, one that no element exceeds."""

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: "Value | float") -> "Value":
        other = self._like(other)
        if self._is_integer(0, other) or other._is_integer(0, self):
            return other if self._is_integer(0, other) else self
        return replace(self.infix("+", other), multiple=math.gcd(self.multiple, other.multiple))

    def __mul__(self, other: "Value | float") -> "Value":
        other = self._like(other)
        if self._is_integer(0, other) or other._is_integer(1, self):
            return broadcast(self, np.broadcast_shapes(self.shape, other.shape))
        return replace(self.infix("*", other), multiple=self.multiple * other.multiple)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.infix("-", other)

    def __and__(self, other: "Value | int") -> "Value":
        return self.infix("&", other)

    def __or__(self, other: "Value | int") -> "Value":
        return self.infix("|", other)

    def __lshift__(self, other: "Value | int") -> "Value":
        return self.infix("<<", other)

    def __rshift__(self, other: "Value | int") -> "Value":
        return self.infix(">>", other)

    def compare(self, operator: str, other: "Value | float") -> "Value":
        return replace(self.infix(operator, other), dtype=BOOL)

    def infix(self, operator: str, other: "Value | float") -> "Value":
        other = self._like(other)
        shape = np.broadcast_shapes(self.shape, other.shape)
        if operator in _FOLDED and type(self.known) is type(other.known) is int:
            exact = _FOLDED[operator](self.known, other.known)
            return constant(np.uint64(exact % (1 << 64)), self.dtype, shape)
        left, right = self.text, other.text
        # Two bare numbers would follow Python's rules, and not Triton's.
        if other._can_be_bare(self):
            right = f"({other.known!r})"
        elif self._can_be_bare(other):
            left = f"({self.known!r})"
        return Value(f"({left} {operator} {right})", self.dtype, shape)

    def _like(self, other: "Value | float") -> "Value":
        return other if isinstance(other, Value) else constant(other, self.dtype)

    def _is_integer(self, number: int, beside: "Value") -> bool:
        is_equal = isinstance(self.known, int) and self.known == number
        return is_equal and self.shape in ((), beside.shape)

    def _can_be_bare(self, beside: "Value") -> bool:
        """Whether Triton would give the Python number this value's type and shape."""
        if self.known is None or self.shape not in ((), beside.shape):
            return False
        if self.dtype == FLOAT32:
            return repr(self.known) == "0.0" or 2.0**-126 <= abs(self.known) < math.inf
        return bool(self.dtype == INT32)


def constant(number: Any, dtype: Any, shape: Shape = ()) -> Value:
    name, exact = type_name(dtype), np.asarray(number).astype(dtype)
    if not is_float(dtype):
        known = bool(exact) if dtype == BOOL else int(exact)
        most = known if known >= 0 else None
        return Value(f"tl.full({shape}, {known}, {name})", dtype, shape, known, abs(known), most)
    real = float(exact)
    # Triton drops the sign of a zero and the digits of a small bfloat16, and has no 8-bit literals.
    if dtype.itemsize == 1 or repr(real) == "-0.0":
        pattern = exact.view(integer_type(bits_of(dtype), signed=False))
        text = f"{constant(pattern, pattern.dtype, shape)}.to({name}, bitcast=True)"
    elif dtype == jnp.bfloat16:
        text = f"{constant(real, FLOAT32, shape)}.to({name})"
    else:
        literal = repr(real) if math.isfinite(real) else f"float('{real}')"
        text = f"tl.full({shape}, {literal}, {name})"
    return Value(text, dtype, shape, real)


def call(function: str, *operands: Value, dtype: Any = None) -> Value:
    """An elementwise function. By default the result has the last operand's type."""
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    text = f"{function}({', '.join(map(str, operands))})"
    return Value(text, operands[-1].dtype if dtype is None else dtype, shape)


def where(condition: Value, chosen: Value, otherwise: Value | float) -> Value:
    return call("tl.where", condition, chosen, chosen._like(otherwise))


def cast(x: Value, dtype: Any) -> Value:
    """A float that the integer type cannot hold gives an undefined result."""
    if x.dtype == dtype:
        return x
    if x.known is not None and (is_float(dtype) or not is_float(x.dtype)):
        with np.errstate(over="ignore"):
            return constant(np.asarray(x.known, x.dtype), dtype, x.shape)
    ends = x.dtype, dtype
    if FLOAT32 not in ends and any(is_float(each) and each.itemsize == 1 for each in ends):
        return cast(cast(x, FLOAT32), dtype)
    if (spare := 8 * int(dtype.itemsize) - bits_of(dtype)) > 0:
        byte = cast(x, integer_type(8, is_signed(dtype)))
        return replace(byte << spare >> spare, dtype=dtype)
    name = type_name(dtype)
    text = x.text if name == type_name(x.dtype) else f"{x}.to({name})"
    keeps_multiple = jnp.issubdtype(dtype, jnp.integer) and bits_of(dtype) >= bits_of(x.dtype)
    return Value(text, dtype, x.shape, multiple=x.multiple if keeps_multiple else 1)


def bitcast(x: Value, dtype: Any) -> Value:
    if x.dtype == dtype:
        return x
    return Value(f"{x}.to({type_name(dtype)}, bitcast=True)", dtype, x.shape)


def widen(x: Value) -> Value:
    """Makes a float at least 32 bits wide, which is what Triton's functions take."""
    return cast(x, FLOAT32) if is_float(x.dtype) and x.dtype.itemsize < 4 else x


def place(x: Value, axes: Sequence[int], rank: int) -> Value:
    """Adds axes of size 1. `axes` ascends, and says where the value's own axes go."""
    sizes = dict(zip(axes, x.shape, strict=True))
    shape = tuple(sizes.get(axis, 1) for axis in range(rank))
    if x.known is not None or not x.shape or len(axes) == rank:
        return reshape(x, shape)
    index = ", ".join(":" if axis in sizes else "None" for axis in range(rank))
    return Value(f"{x}[{index}]", x.dtype, shape)


def broadcast(x: Value, shape: Shape) -> Value:
    """Follows NumPy's rule, which adds leading axes."""
    if x.shape == shape:
        return x
    if x.known is not None:
        return constant(x.known, x.dtype, shape)
    if x.shape:
        x = place(x, range(len(shape) - len(x.shape), len(shape)), len(shape))
    return x if x.shape == shape else Value(f"tl.broadcast_to({x}, {shape})", x.dtype, shape)


def reshape(x: Value, shape: Shape) -> Value:
    if x.shape == shape or not x.shape or x.known is not None:
        return broadcast(x, shape)
    if not shape:
        return Value(f"tl.reshape({x}, (1,)).item()", x.dtype)
    return Value(f"tl.reshape({x}, {shape})", x.dtype, shape)


def permute(x: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return x
    shape = tuple(x.shape[axis] for axis in order)
    return Value(f"tl.permute({x}, {tuple(map(int, order))})", x.dtype, shape)


def arange(size: int) -> Value:
    return Value(f"tl.arange(0, {size})", INT32, (size,))
