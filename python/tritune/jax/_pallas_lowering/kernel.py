"""The whole kernel: its parameters, its grid, its blocks and its text."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .._pallas import private
from .values import INT32, TYPES, RefusalError, Value, constant
from .views import View, block_view
from .writer import Writer

_MAX_YZ = 65535
"""The most programs along the second or the third axis of a launch."""
_IMPORTS = (
    "import triton",
    "import triton.language as tl",
    "from triton.language.extra import libdevice",
)


class Lowered(NamedTuple):
    text: str
    """A Python module that defines the function `kernel`."""
    origins: list[private.Origin]
    """For each line."""
    signature: dict[str, str]
    grid: list[int]


def _parameter_names(refs: Sequence[str]) -> list[str]:
    """No other name in the kernel ends as these do."""
    names: list[str] = []
    for ref in refs:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", ref)).removesuffix("_ref")
        stem = stem if stem[:1].isalpha() else f"array{stem}"
        while f"{stem}_ref" in names:
            stem += f"_{len(names)}"
        names.append(f"{stem}_ref")
    return names


def _launch_grid(writer: Writer, mapping: Any) -> tuple[list[int], list[Value]]:
    """The launch's sizes, and a program's position along each axis of Pallas's grid.

    The kernel's own axes come first, and then those of vmap, innermost first. The last two are the
    launch's last two if they fit, and all others share its first.
    """
    sizes, mapped = mapping.grid, mapping.vmapped_dims
    order = [axis for axis in range(len(sizes)) if axis not in mapped] + list(reversed(mapped))
    shared = max(len(order) - 2, 1)
    while any(sizes[axis] > _MAX_YZ for axis in order[shared:]):
        shared += 1
    groups = [order[:shared], *([axis] for axis in order[shared:])]
    positions = [constant(0, INT32)] * len(sizes)
    for number, group in enumerate(groups):
        rest = Value(f"tl.program_id({number})", INT32)
        for axis in (varying := [axis for axis in group if sizes[axis] > 1]):
            is_last = axis == varying[-1]
            position = rest if is_last else rest.infix("%", sizes[axis])
            positions[axis] = writer.let(replace(position, most=sizes[axis] - 1))
            rest = rest.infix("//", sizes[axis])
    return [math.prod(sizes[axis] for axis in group) for group in groups], positions


def _block(writer: Writer, name: str, mapping: Any, positions: Sequence[Value]) -> View:
    with writer.explaining(f"the BlockSpec of {mapping.origin}"):
        if mapping.pipeline_mode is not None:
            raise RefusalError("it has a pipeline_mode; give num_stages instead")
        index = mapping.index_map_out_tree.unflatten(writer.run(mapping.index_map_jaxpr, positions))
        index = index if isinstance(index, tuple | list) else [index]
        view = block_view(name, mapping.array_aval, mapping.block_shape, index)
        return view.with_starts([writer.let(axis.start) for axis in view.axes])


def lower(params: dict[str, Any], arch: int | str) -> Lowered:
    """Takes the parameters of a pallas_call equation."""
    jaxpr, mapping = params["jaxpr"], params["grid_mapping"]
    start = private.origin_of_function(jaxpr)
    writer = Writer(arch, start)
    grid, positions = _launch_grid(writer, mapping)
    writer.program_ids = [p for axis, p in enumerate(positions) if axis not in mapping.vmapped_dims]
    writer.named_ids = dict(zip(mapping.grid_names or (), positions, strict=False))
    blocks = dict(
        zip(_parameter_names(private.ref_names(params)), mapping.block_mappings, strict=True)
    )
    writer.run(jaxpr, [_block(writer, *pair, positions) for pair in blocks.items()])

    head = list(_IMPORTS)
    for name, result in writer.helpers.items():
        head += "", "@triton.jit", f"def {name}(a, b):", f"    return {result}"
    head += "", f"@triton.jit(repr=lambda _: {private.kernel_name(params)!r})"
    head.append(f"def kernel({', '.join(blocks)}):")
    body = [("    " * (line.depth + 1) + line.text, line.origin) for line in writer.lines()]
    lines = [(text, start) for text in head] + (body or [("    pass", start)])
    # An array whose type Triton lacks may be passed, as long as it is not read or written.
    types = (TYPES.get(block.array_aval.dtype.name, TYPES["uint8"])[1] for block in blocks.values())
    return Lowered(
        "".join(f"{text}\n" for text, _ in lines),
        [origin for _, origin in lines],
        {name: f"*{kind}" for name, kind in zip(blocks, types, strict=True)},
        grid,
    )
