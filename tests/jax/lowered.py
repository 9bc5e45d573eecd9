"""Reads the custom calls in a function that is lowered for a GPU."""

from typing import NamedTuple

import jax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

import tritune

SM90 = {"compute_capability": 90}


class Site(NamedTuple):
    target: str
    call: tritune.Call
    operands: list[str]
    results: list[str]
    aliases: dict[int, int]
    has_side_effect: bool
    attributes: dict[str, bytes]
    former: bytes | None


def _has_opaque(op):
    config = "mhlo.backend_config"
    return config in op.attributes and "opaque" in ir.DictAttr(op.attributes[config])


def _site(op):
    attributes = {
        each.name: ir.StringAttr(each.attr).value_bytes
        for each in ir.DictAttr(op.attributes["mhlo.backend_config"])
    }
    own = {op.attributes[i].name: op.attributes[i].attr for i in range(len(op.attributes))}
    aliases = map(stablehlo.OutputOperandAlias, own.get("output_operand_aliases", []))
    return Site(
        op.attributes["call_target_name"].value,
        tritune.Call.load(attributes.pop("opaque")),
        [str(value.type) for value in op.operands],
        [str(value.type) for value in op.results],
        {each.operand_index: [*each.output_tuple_indices, 0][0] for each in aliases},
        "has_side_effect" in op.attributes and op.attributes["has_side_effect"].value,
        attributes,
        attributes.pop("former", None),
    )


def sites(function, *args, platform="cuda"):
    found = []

    def visit(op):
        if op.name == "stablehlo.custom_call" and _has_opaque(op):
            found.append(_site(op))
        return ir.WalkResult.ADVANCE

    lowered = jax.jit(function).trace(*args).lower(lowering_platforms=(platform,))
    lowered.compiler_ir().operation.walk(visit)
    return found


def site(function, *args, platform="cuda"):
    (only,) = sites(function, *args, platform=platform)
    return only


def verdicts(choice):
    return [candidate["verdict"] for candidate in choice["candidates"]]


def winner(choice):
    return choice["candidates"][choice["winner"]]["description"]
