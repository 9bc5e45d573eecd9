"""Rules that combine the elements along an axis: reductions, and scans such as cumsum."""

from typing import Any

from .values import BOOL, FLOAT32, INT32, Value, bits_of, cast, is_float, widen
from .writer import Writer, rule

_IN_TRITON = {
    "reduce_sum": "tl.sum",
    "reduce_max": "tl.max",
    "reduce_min": "tl.min",
    "reduce_xor": "tl.xor_sum",
    "argmax": "tl.argmax",
    "argmin": "tl.argmin",
    "cumsum": "tl.cumsum",
    "cumprod": "tl.cumprod",
}
_COMBINED_BY = {
    "reduce_sum": "tl.fma(a, 1.0, b)",
    "reduce_prod": "a * b",
    "reduce_and": "a & b",
    "reduce_or": "a | b",
    "cummax": "tl.maximum(a, b)",
    "cummin": "tl.minimum(a, b)",
}


def _promote(x: Value) -> Value:
    """Triton does so in some of its functions, so doing it for all makes their types known."""
    if is_float(x.dtype):
        return widen(x)
    return cast(x, INT32) if x.dtype == BOOL or bits_of(x.dtype) < 32 else x


def _helper(writer: Writer, primitive: str) -> str:
    writer.helpers[f"combine_{primitive}"] = _COMBINED_BY[primitive]
    return f"combine_{primitive}"


def reduce_along(writer: Writer, name: str, x: Value, axis: int) -> Value:
    """Triton takes a plain sum of broadcast products for a product of matrices. It then rounds the
    factors to TF32, and its result is wrong if the axis is short. It does not know an fma's sum."""
    may_look_like_dot = name == "reduce_sum" and x.dtype == FLOAT32 and len(x.shape) > 2
    if name in _IN_TRITON and not may_look_like_dot:
        text = f"{_IN_TRITON[name]}({x}, {axis})"
    else:
        text = f"tl.reduce({x}, {axis}, {_helper(writer, name)})"
    dtype = INT32 if name.startswith("arg") else x.dtype
    return Value(text, dtype, x.shape[:axis] + x.shape[axis + 1 :])


@rule("reduce_sum", "reduce_max", "reduce_min", "reduce_prod")
@rule("reduce_and", "reduce_or", "reduce_xor", "argmax", "argmin")
def _reduce(writer: Writer, equation: Any, x: Value) -> Value:
    name, x = equation.primitive.name, _promote(x)
    for axis in sorted(equation.params["axes"], reverse=True):
        x = reduce_along(writer, name, x, axis)
    return x


@rule("cumsum", "cumprod", "cummax", "cummin")
def _scan(writer: Writer, equation: Any, x: Value) -> Value:
    name, x = equation.primitive.name, _promote(x)
    axis, reverse = equation.params["axis"], f"reverse={equation.params['reverse']}"
    if name in _IN_TRITON:
        return Value(f"{_IN_TRITON[name]}({x}, {axis}, {reverse})", x.dtype, x.shape)
    text = f"tl.associative_scan({x}, {axis}, {_helper(writer, name)}, {reverse})"
    return Value(text, x.dtype, x.shape)
