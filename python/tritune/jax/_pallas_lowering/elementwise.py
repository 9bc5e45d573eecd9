"""Rules for arithmetic, comparisons, mathematical functions and conversions."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from .._pallas import private
from .values import (
    BOOL,
    INT32,
    UINT32,
    RefusalError,
    Value,
    bitcast,
    bits_of,
    broadcast,
    call,
    cast,
    constant,
    integer_type,
    is_float,
    is_signed,
    where,
    widen,
)
from .writer import RULES, Rule, Writer, rule

# libdevice is the vendor's library of accurate functions. Triton's own tl.exp and so on are not.
_SAME_IN_LIBDEVICE = (
    *("exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "rsqrt", "floor", "ceil"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "erf", "erfc", "lgamma"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _computable(x: Value) -> Value:
    """Triton has no arithmetic on floats of 8 bits or on integers of fewer."""
    if is_float(x.dtype):
        return widen(x) if x.dtype.itemsize == 1 else x
    return cast(x, integer_type(8, is_signed(x.dtype))) if bits_of(x.dtype) < 8 else x


def _simple(function: Callable[..., Value]) -> Rule:
    """The rule for a primitive that is one expression of its operands."""
    return lambda _writer, _equation, *operands: function(*map(_computable, operands))


def _libdevice(name: str, *operands: Value) -> Value:
    return call(f"libdevice.{name}", *map(widen, operands), dtype=widen(operands[0]).dtype)


def _extreme(name: str, x: Value, y: Value) -> Value:
    """Where one operand is NaN, the result is the other, as on JAX's Triton backend."""
    if x.dtype == jnp.bfloat16:
        x, y = widen(x), widen(y)
    return call(f"tl.{name}", x, y)


def _divide_integers(symbol: str, x: Value, y: Value) -> Value:
    """Triton rounds a quotient towards zero, as lax.div does. But its compiler expects neighbouring
    dividends to share a quotient as they would if it rounded down, and computes only one of them.
    So an array that may hold negative numbers is divided without its signs."""
    if not x.shape or not is_signed(x.dtype) or x.most is not None:
        return x.infix(symbol, y)
    unsigned = integer_type(bits_of(x.dtype), signed=False)

    def size(of: Value) -> Value:
        return cast(
            of if of.most is not None else where(of.compare("<", 0), _negate(of), of), unsigned
        )

    result, is_negative = cast(size(x).infix(symbol, size(y)), x.dtype), x.compare("<", 0)
    if symbol == "//" and y.most is None:
        is_negative = is_negative.compare("!=", y.compare("<", 0))
    return where(is_negative, _negate(result), result)


def _divide(x: Value, y: Value) -> Value:
    return widen(x).infix("/", widen(y)) if is_float(x.dtype) else _divide_integers("//", x, y)


def _remainder(x: Value, y: Value) -> Value:
    return _libdevice("fmod", x, y) if is_float(x.dtype) else _divide_integers("%", x, y)


def _reciprocal(x: Value) -> Value:
    return _divide(constant(1, x.dtype), x)


def _negate(x: Value) -> Value:
    """Subtracting from zero would not change the sign of a float's zero."""
    return x * -1.0 if is_float(x.dtype) else constant(0, x.dtype) - x


def _sign(x: Value) -> Value:
    positive = where(x.compare(">", 0), constant(1, x.dtype), x)
    if is_float(x.dtype) or is_signed(x.dtype):
        return where(x.compare("<", 0), constant(-1, x.dtype), positive)
    return positive


def _multiply_add(x: Value, y: Value, z: Value) -> Value:
    """Rounds once."""
    if not is_float(x.dtype):
        return x * y + z
    shape = np.broadcast_shapes(x.shape, y.shape, z.shape)
    return call("tl.fma", *(broadcast(widen(each), shape) for each in (x, y, z)))


def _polynomial(x: Value, *coefficients: Value) -> Value:
    return functools.reduce(lambda rest, c: _multiply_add(rest, x, c), reversed(coefficients))


_EXPRESSIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "div": _divide,
    "rem": _remainder,
    "fma": _multiply_add,
    "fmuladd": _multiply_add,
    "polynomial": _polynomial,
    "neg": _negate,
    "abs": lambda x: call("tl.abs", x),
    "sign": _sign,
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (x + 1) * (constant(1, x.dtype) - x),
    "pow": lambda x, y: _libdevice("pow", x, y if is_float(y.dtype) else cast(y, INT32)),
    "logistic": lambda x: _reciprocal(_libdevice("exp", _negate(x)) + 1),
    "is_finite": lambda x: call("tl.abs", x).compare("<", np.inf),
    "max": functools.partial(_extreme, "maximum"),
    "min": functools.partial(_extreme, "minimum"),
    "clamp": lambda low, x, high: _extreme(
        "minimum", cast(_extreme("maximum", low, x), x.dtype), high
    ),
    "and": operator.and_,
    "or": operator.or_,
    "xor": lambda x, y: x.infix("^", y),
    "not": lambda x: x.infix("^", -1),
    **{name: functools.partial(_libdevice, name) for name in _SAME_IN_LIBDEVICE},
    **{name: lambda x, y, s=symbol: x.compare(s, y) for name, symbol in _COMPARISONS.items()},
}
RULES.update({name: _simple(function) for name, function in _EXPRESSIONS.items()})


@rule("mul")
def _multiply(_: Writer, equation: Any, x: Value, y: Value) -> Value:
    """Its result may have a wider type than its operands."""
    x, y = (_computable(cast(each, equation.outvars[0].aval.dtype)) for each in (x, y))
    return x * y


@rule("cbrt")
def _cube_root(writer: Writer, _: Any, x: Value) -> Value:
    if isinstance(writer.arch, int):
        return _libdevice("cbrt", x)
    # Triton offers no cube root for AMD. One step of Newton's method corrects the rounding of 1/3.
    size = writer.let(call("tl.abs", widen(x)))
    root = writer.let(_libdevice("pow", size, constant(1 / 3, size.dtype)))
    better = root + (_divide(size, root * root) - root) * (1 / 3)
    is_ordinary = size.compare(">", 0) & size.compare("<", np.inf)
    return _libdevice("copysign", where(is_ordinary, better, size), x)


@rule("erf_inv")
def _inverse_erf(writer: Writer, _: Any, x: Value) -> Value:
    """JAX has XLA's formula as a function, whose results libdevice's differ from."""
    x = writer.let(widen(x))
    with writer.keeping_origin():
        result: Value = writer.run(private.inverse_erf_jaxpr(x.shape, x.dtype), [x])[0]
    return result


@rule("round")
def _round(_: Writer, equation: Any, x: Value) -> Value:
    to_even = equation.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return _libdevice("nearbyint" if to_even else "round", x)


@rule("nextafter")
def _next_after(_: Writer, _equation: Any, x: Value, y: Value) -> Value:
    if x.dtype.itemsize < 4:
        raise RefusalError(f"it takes float32 or float64, not {x.dtype}")
    return _libdevice("nextafter", x, y)


@rule("integer_pow")
def _integer_power(writer: Writer, equation: Any, x: Value) -> Value:
    exponent, x = equation.params["y"], _computable(x)
    if exponent == 0:
        return constant(1, x.dtype)
    power = x
    for digit in f"{abs(exponent):b}"[1:]:
        power = writer.let(power * power * x if digit == "1" else power * power)
    return _reciprocal(power) if exponent < 0 else power


@rule("select_n")
def _select(_: Writer, _equation: Any, which: Value, *cases: Value) -> Value:
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = where(which if which.dtype == BOOL else which.compare("==", number), case, result)
    return result


def _reinterpret_integer(x: Value, signed: bool) -> Value:
    if bits_of(x.dtype) < 8:
        raise RefusalError(f"it takes whole bytes; convert the {x.dtype} first")
    return cast(x, integer_type(bits_of(x.dtype), signed))


@rule("shift_left", "shift_right_logical", "shift_right_arithmetic")
def _shift(writer: Writer, equation: Any, x: Value, amount: Value) -> Value:
    """In JAX a shift by the type's width or more moves every bit out. In Triton it is undefined."""
    name, last = equation.primitive.name, bits_of(x.dtype) - 1
    keeps_sign = name == "shift_right_arithmetic"
    x, amount = _reinterpret_integer(x, keeps_sign), writer.let(_reinterpret_integer(amount, False))
    symbol = "<<" if name == "shift_left" else ">>"
    if amount.known is not None and amount.known <= last:
        return x.infix(symbol, cast(amount, x.dtype))
    if keeps_sign:
        return x >> cast(call("tl.minimum", amount, constant(last, amount.dtype)), x.dtype)
    return where(amount.compare("<=", last), x.infix(symbol, amount), 0)


@rule("population_count", "clz")
def _count_bits(writer: Writer, equation: Any, x: Value) -> Value:
    """Triton offers neither for AMD. LLVM knows this way of counting, and uses one instruction."""
    width, x = bits_of(x.dtype), _reinterpret_integer(x, signed=False)
    x = cast(x, UINT32) if width < 32 else x
    is_clz, bits = equation.primitive.name == "clz", bits_of(x.dtype)
    for step in range(width.bit_length() - 1 if is_clz else 0):
        x = writer.let(x | x >> (1 << step))  # sets the bits below the highest
    ones = (1 << bits) - 1
    x = writer.let(x - (x >> 1 & ones // 3))
    x = writer.let((x & ones // 5) + (x >> 2 & ones // 5))
    count = (x + (x >> 4) & ones // 17) * (ones // 255) >> bits - 8
    return constant(width, x.dtype) - count if is_clz else count


@rule("convert_element_type")
def _convert(writer: Writer, equation: Any, x: Value) -> Value:
    """In JAX a float becomes the nearest integer that the type has, and NaN becomes zero."""
    dtype = equation.outvars[0].aval.dtype
    if not (is_float(x.dtype) and jnp.issubdtype(dtype, jnp.integer)):
        return x
    x, limits = writer.let(widen(x)), jnp.iinfo(dtype)
    low, high = int(limits.min), int(limits.max)
    inside = cast(call("tl.maximum", x, constant(float(low), x.dtype)), dtype)
    clamped = where(x.compare(">=", float(high)), constant(high, dtype), inside)
    return where(x.compare("==", x), clamped, 0)


@rule("bitcast_convert_type")
def _bitcast(_: Writer, equation: Any, x: Value) -> Value:
    kind = equation.outvars[0].aval
    if bits_of(kind.dtype) != bits_of(x.dtype):
        raise RefusalError(f"{x.dtype} and {kind.dtype} differ in width")
    return x if bits_of(x.dtype) < 8 else bitcast(x, kind.dtype)


@rule("copy", "stop_gradient", "name", "reshard", "mesh_cast", "sharding_constraint", "pvary")
def _unchanged(_: Writer, equation: Any, *operands: Value) -> Any:
    return operands if equation.primitive.multiple_results else operands[0]
