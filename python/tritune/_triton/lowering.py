"""The parameters of a compiled kernel, as Triton's launcher would fill them."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from triton.tools.tensor_descriptor import TensorDescriptor

from .._library.errors import UnsupportedError
from .._library.kernel import Descriptor, Kernel, Param
from .compiler import Binary
from .identity import describe
from .specialize import TYPES, Slot, Source
from .target import Target

# Triton numbers these three element types differently from CUtensorMapDataType.
_CUDA_ELEMENTS = {8: 10, 9: 8, 10: 9}
_CUDA_TF32 = 11


class Step(NamedTuple):
    """Fills one parameter from a leaf or, where that is -1, with `fixed`. For a descriptor, `fixed`
    is its format."""

    type: str
    leaf: int
    fixed: Any = None


def _extents(slot: Slot, shape_type: str) -> Iterator[tuple[Step, str]]:
    for part, kind, first in (("shape", shape_type, 1), ("strides", "i64", 1 + slot.rank)):
        for axis in range(slot.rank):
            yield Step(kind, slot.leaf + first + axis), f"{slot.name}.{part}[{axis}]"


def _descriptor_steps(slot: Slot, layout: dict[str, Any] | None) -> Iterator[tuple[Step, str]]:
    if layout is None:  # a device without TMA takes the descriptor in pieces
        yield Step("pointer", slot.leaf), slot.name
        yield from _extents(slot, "i64")
        yield Step("bool", -1, slot.pads_with_nan), f"{slot.name}.padding"
        if hasattr(TensorDescriptor, "round_f32_to_tf32"):
            yield Step("bool", -1, slot.rounds_to_tf32), f"{slot.name}.round_f32_to_tf32"
    elif "swizzle" not in layout:
        message = f"argument {slot.name!r}: AMD's hardware descriptors are not supported"
        raise UnsupportedError(message)
    else:
        element = _CUDA_ELEMENTS.get(layout["elem_type"], layout["elem_type"])
        element = _CUDA_TF32 if slot.rounds_to_tf32 else element
        unknown, block = (1,) * slot.rank, tuple(layout["block_size"])
        form = Descriptor(element, layout["swizzle"], slot.pads_with_nan, unknown, unknown, block)
        yield Step("descriptor", slot.leaf, form), slot.name
    yield from _extents(slot, "i32")


def _json_constant(value: Any) -> Any:
    value = getattr(value, "value", value)
    plain = isinstance(value, int | str | None) or (
        isinstance(value, float) and math.isfinite(value)
    )
    return value if plain else getattr(value, "__name__", None) or describe(value)


def make_kernel(binary: Binary, params: list[Param], target: Target, notes: str | None) -> Kernel:
    metadata = binary.metadata
    return Kernel(
        metadata["name"],
        params,
        driver=target.driver,
        source=binary.texts.get("ptx"),
        image=binary.image,
        num_warps=metadata["num_warps"],
        num_ctas=metadata["num_ctas"],
        shared_bytes=metadata["shared"],
        scratch_bytes=metadata.get("global_scratch_size") or 0,
        scratch_align=metadata.get("global_scratch_align") or 0,
        cooperative=metadata["launch_cooperative_grid"],
        dependent=metadata.get("launch_pdl", False),
        compute_capability=target.capability,
        metadata=notes,
    )


def lower(source: Source, binary: Binary) -> tuple[Kernel, list[Step]]:
    """The library's kernel, and a step for each of its parameters."""
    metadata = binary.metadata
    layouts = iter(metadata.get("tensordesc_meta") or ())
    steps: list[tuple[Step, str, int]] = []
    for slot in source.slots:
        if slot.rank:
            steps += ((*each, 0) for each in _descriptor_steps(slot, next(layouts, None)))
        else:
            kind = "pointer" if slot.type.startswith("*") else TYPES[slot.type]
            steps.append((Step(kind, slot.leaf), slot.name, 16 * slot.aligned))
    accesses = binary.accesses if len(binary.accesses) == len(steps) else ["unknown"] * len(steps)
    params = [
        Param(
            step.type,
            name,
            access if step.type in ("pointer", "descriptor") else "unknown",
            divisibility,
            step.fixed if step.type == "descriptor" else None,
        )
        for (step, name, divisibility), access in zip(steps, accesses, strict=True)
    ]
    names = source.code.function.arg_names
    constants = {names[at[0]]: value for at, value in source.constants.items() if len(at) == 1}
    notes = json.dumps({"constants": {k: _json_constant(v) for k, v in constants.items()}})
    kernel = make_kernel(binary, params, source.target, notes)
    return kernel, [step for step, _, _ in steps]


def fill_steps(
    steps: Sequence[Step],
    leaves: Sequence[Any],
    pointer: Callable[[Any], object],
    base: Callable[[Any], int],
) -> list[tuple[str, Any]]:
    """Each parameter's type and value. The functions give those of a pointer's leaf and of a
    descriptor's base."""
    args = []
    for kind, leaf, fixed in steps:
        value = fixed if leaf < 0 else leaves[leaf]
        if kind == "pointer":
            value = pointer(value)
        elif kind == "descriptor":
            rank = len(fixed.block)
            extents = tuple(leaves[leaf + 1 : leaf + 1 + 2 * rank])
            value = fixed._replace(shape=extents[:rank], strides=extents[rank:], base=base(value))
        args.append((kind, value))
    return args
