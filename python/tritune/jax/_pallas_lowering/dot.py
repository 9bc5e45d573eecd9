"""The rule for dot_general, which becomes a product of matrices or of batches of them."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from .reductions import reduce_along
from .values import (
    FLOAT32,
    INT8,
    INT32,
    RefusalError,
    Value,
    cast,
    check_shape,
    constant,
    is_float,
    permute,
    place,
    reshape,
    type_name,
    where,
    widen,
)
from .writer import Writer, rule

_FLOAT16, _BFLOAT16, _FLOAT64 = map(np.dtype, (jnp.float16, jnp.bfloat16, jnp.float64))

_ALGORITHMS = {
    "F16_F16_F16": (_FLOAT16, _FLOAT16, "ieee"),
    "F16_F16_F32": (_FLOAT16, FLOAT32, "ieee"),
    "BF16_BF16_BF16": (_BFLOAT16, FLOAT32, "ieee"),
    "BF16_BF16_F32": (_BFLOAT16, FLOAT32, "ieee"),
    "TF32_TF32_F32": (FLOAT32, FLOAT32, "tf32"),
    "TF32_TF32_F32_X3": (FLOAT32, FLOAT32, "tf32x3"),
    "F32_F32_F32": (FLOAT32, FLOAT32, "ieee"),
    "F64_F64_F64": (_FLOAT64, _FLOAT64, "ieee"),
}
"""The operands' type, the sum's type, and Triton's `input_precision`."""
_PARTS_BELOW = {"BF16_BF16_F32_X3": 2, "BF16_BF16_F32_X6": 3, "BF16_BF16_F32_X9": 5}
"""These split each float32 into bfloat16 parts 0, 1 and 2, of which 0 is the largest. Two parts are
multiplied if the sum of their numbers is below this."""


def _as_matrices(x: Value, *groups: Sequence[int]) -> Value:
    """Each group of axes becomes one axis. The first is the batch, and is left out if it is 1."""
    shape = tuple(math.prod(x.shape[axis] for axis in group) for group in groups)
    ordered = permute(x, [axis for group in groups for axis in group])
    return reshape(ordered, shape[1:] if shape[0] == 1 else shape)


def _product(writer: Writer, a: Value, b: Value, total: Value, precision: str = "ieee") -> Value:
    """Adds the product to the total."""
    rank, is_amd = len(a.shape), isinstance(writer.arch, str)
    least = 1 if is_amd else 32 if a.dtype.itemsize == 1 else 16
    if a.shape[-1] < least or not (is_float(a.dtype) or (a.dtype, total.dtype) == (INT8, INT32)):
        # tl.dot does not take these, so the elements are multiplied and summed.
        a, b = widen(cast(a, total.dtype)), widen(cast(b, total.dtype))
        terms = place(a, range(rank), rank + 1) * place(
            b, [*range(rank - 2), rank - 1, rank], rank + 1
        )
        check_shape(terms.shape)
        return total + cast(reduce_along(writer, "reduce_sum", terms, rank - 1), total.dtype)
    options = f"out_dtype={type_name(total.dtype)}"
    if a.dtype == FLOAT32:
        is_offered = not is_amd or (precision, writer.arch) == ("tf32", "gfx942")
        options += f", input_precision={precision if is_offered else 'ieee'!r}"
    elif is_float(a.dtype) and a.dtype.itemsize == 1:
        options += ", max_num_imprecise_acc=0"
    return Value(f"tl.dot({a}, {b}, {total}, {options})", total.dtype, total.shape)


def _parts(writer: Writer, x: Value) -> list[Value]:
    parts, rest = [], writer.let(cast(x, FLOAT32))
    for _ in range(3):
        parts.append(writer.let(cast(rest, _BFLOAT16)))
        rest = writer.let(rest - cast(parts[-1], FLOAT32))
    return parts


def _product_of_parts(writer: Writer, a: Value, b: Value, total: Value, below: int) -> Value:
    left, right = _parts(writer, a), _parts(writer, b)
    pairs = [(i, j) for i in range(3) for j in range(3) if 0 < i + j < below]
    for i, j in sorted(pairs, key=sum, reverse=True):
        total = writer.let(_product(writer, left[i], right[j], total))
    # The smaller parts of an infinity are NaN. The product of the largest parts is right alone.
    return _product(writer, left[0], right[0], where(total.compare("==", total), total, 0))


def _default_types(a: Any, b: Any, result: Any) -> tuple[Any, Any, Any]:
    """Those of the two operands and of the sum."""
    if not is_float(result):
        total = result if result.itemsize >= 4 else INT32
        return (a, b, total) if a == b == INT8 else (total, total, total)
    are_bytes = all(is_float(each) and each.itemsize == 1 for each in (a, b))
    if not are_bytes and (a != b or not is_float(a) or result == _FLOAT64):
        a = b = _FLOAT64 if _FLOAT64 in (a, b, result) else FLOAT32
    return a, b, a if a == _FLOAT64 or a == result == _FLOAT16 else FLOAT32


@rule("dot_general")
def _dot(writer: Writer, equation: Any, a: Value, b: Value) -> Value:
    (summed_a, summed_b), (batch_a, batch_b) = equation.params["dimension_numbers"]
    rows = [axis for axis in range(len(a.shape)) if axis not in (*summed_a, *batch_a)]
    columns = [axis for axis in range(len(b.shape)) if axis not in (*summed_b, *batch_b)]
    a, b = _as_matrices(a, batch_a, rows, summed_a), _as_matrices(b, batch_b, summed_b, columns)
    shape, result = (*a.shape[:-1], b.shape[-1]), equation.outvars[0].aval
    given = equation.params["precision"]
    algorithm = given.name if isinstance(given, lax.DotAlgorithmPreset) else None
    if algorithm in _PARTS_BELOW:
        zeros = constant(0, FLOAT32, shape)
        return reshape(
            _product_of_parts(writer, a, b, zeros, _PARTS_BELOW[algorithm]), result.shape
        )
    if algorithm in _ALGORITHMS:
        type_a, total, precision = _ALGORITHMS[algorithm]
        type_b = type_a
    elif given is None or algorithm == "DEFAULT" or type(given) is tuple:
        type_a, type_b, total = _default_types(a.dtype, b.dtype, result.dtype)
        precision = "ieee" if given == (lax.Precision.HIGHEST,) * 2 else "tf32"
    else:
        raise RefusalError(f"it has no algorithm for the precision {given}")
    zeros = constant(0, total, shape)
    product = _product(writer, cast(a, type_a), cast(b, type_b), zeros, precision)
    return reshape(product, result.shape)
