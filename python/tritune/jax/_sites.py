"""Reads tritune's custom calls out of a lowered module."""

import re
from typing import Any, NamedTuple

import jax
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from ._made_up import Layout
from ._primitive import TARGET

_NAMED = {
    "i1": "bool",
    "bf16": "bfloat16",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
_KINDS = {"i": "int", "ui": "uint", "f": "float"}


class LoweredCall(NamedTuple):
    opaque: bytes
    attributes: tuple[tuple[str, str], ...]
    layout: Layout


def _dtype(element: str) -> Any:
    if element in _NAMED:
        return jax.numpy.dtype(_NAMED[element])
    kind, bits, form = re.split(r"(\d+)", element, maxsplit=1)  # as in f8E4M3FN
    return jax.numpy.dtype(f"{_KINDS[kind]}{bits}_{form.lower()}".rstrip("_"))


def _types(values: Any) -> tuple[Any, ...]:
    """Without the tokens, which are no buffers."""
    tensors = (each.type for each in values if isinstance(each.type, ir.RankedTensorType))
    return tuple(jax.ShapeDtypeStruct(t.shape, _dtype(str(t.element_type))) for t in tensors)


def _read(operation: Any) -> LoweredCall:
    texts = {
        each.name: each.attr.value_bytes
        for each in operation.attributes["mhlo.backend_config"]
        if isinstance(each.attr, ir.StringAttr)
    }
    opaque = texts.pop("opaque")
    aliases = tuple(
        (each.operand_index, [*each.output_tuple_indices, 0][0])
        for each in map(stablehlo.OutputOperandAlias, operation.opview.output_operand_aliases or ())
    )
    layout = Layout(_types(operation.operands), _types(operation.results), aliases)
    return LoweredCall(opaque, tuple((k, v.decode()) for k, v in texts.items()), layout)


def find_calls(module: Any) -> list[LoweredCall]:
    """The distinct ones, in all functions, loops and branches."""
    found = []

    def visit(operation: Any) -> Any:
        is_custom = operation.name == "stablehlo.custom_call"
        if is_custom and operation.attributes["call_target_name"].value == TARGET:
            found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return list(dict.fromkeys(map(_read, found)))
