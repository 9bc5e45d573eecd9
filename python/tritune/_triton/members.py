"""One launch for all the members of a batch, made from the Triton IR of a kernel for one member.

The members' grids lie one after another along one axis. Each program finds its member from its
number on that axis, moves the kernel's pointers to that member's arrays, and then sees the program
numbers and the grid that a launch for that member alone would have.
"""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

_MOST_PROGRAMS = (2**31 - 1, 65535, 65535)
_ENTRY = re.compile(r"^ *tt\.func public .*\{$", re.MULTILINE)
_POINTER = re.compile(r"(%[\w.$-]+): (!tt\.ptr<[^>]+>)")
_UNKNOWN_TO_THE_BATCH = re.compile(r"ctaid|clusterid|ttng\.clc_|tt\.int_to_ptr")
_READS_OTHERS_WRITES = re.compile(r"tt\.atomic_|isVolatile = true|inline_asm")


class Members(NamedTuple):
    """The batch has one or more dimensions, of which the last varies fastest."""

    axis: int
    programs: int
    """One member's, along that axis."""
    inner_sizes: tuple[int, ...]
    """Of all dimensions but the first, which the code does not need."""
    strides: tuple[tuple[int, ...], ...]
    """For each pointer parameter and each dimension, in elements."""


def place_members(
    grid: Sequence[int], sizes: Sequence[int], strides: Sequence[tuple[int, ...]], num_ctas: int
) -> tuple[Members, tuple[int, ...]] | None:
    """The members and their whole grid, or None if that would be too large. No later axis has
    several programs, so a member's programs start one after another, as they would alone."""
    for axis in reversed(range(3)):
        total = grid[axis] * math.prod(sizes)
        if total * (1 if axis else num_ctas) <= _MOST_PROGRAMS[axis]:
            members = Members(axis, max(grid[axis], 1), tuple(sizes[1:]), tuple(strides))
            return members, (*grid[:axis], total, *grid[axis + 1 :])
        if grid[axis] != 1:
            break
    return None


def are_independent(ir: str) -> bool:
    """Whether members can run at once, as far as the code shows. They cannot if it finds its place
    in the grid by other means, makes pointers from integers, or may wait for another program."""
    may_wait = "scf.while" in ir and _READS_OTHERS_WRITES.search(ir)
    return not (may_wait or _UNKNOWN_TO_THE_BATCH.search(ir))


class _Lines:
    """New operations. Their names start with `$`, as no name from Python does."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._lines: list[str] = []

    def new_name(self) -> str:
        return f"%$value{next(self._numbers)}"

    def add(self, operation: str, name: str = "") -> str:
        name = name or self.new_name()
        self._lines.append(f"{name} = {operation} loc(unknown)")
        return name

    def apply(self, operation: str, value: str, number: int, kind: str, name: str = "") -> str:
        constant = self.add(f"arith.constant {number} : {kind}")
        return self.add(f"arith.{operation} {value}, {constant} : {kind}", name)

    def take(self) -> str:
        text, self._lines = "\n".join(self._lines), []
        return text


def _indices(lines: _Lines, members: Members) -> list[str]:
    """The member's index in each dimension, with 64 bits."""
    program = lines.add(f"tt.get_program_id {'xyz'[members.axis]} : i32")
    rest, indices = lines.apply("divsi", program, members.programs, "i32"), []
    for size in reversed(members.inner_sizes):
        indices.append(lines.apply("remsi", rest, size, "i32"))
        rest = lines.apply("divsi", rest, size, "i32")
    return [lines.add(f"arith.extsi {each} : i32 to i64") for each in [rest, *reversed(indices)]]


def rewrite(ir: str, members: Members) -> str:
    lines, axis = _Lines(), "xyz"[members.axis]

    def as_if_alone(query: re.Match[str]) -> str:
        name, operation = query.groups()
        if operation == "get_num_programs":
            lines.add(f"arith.constant {members.programs} : i32", name)
        else:
            whole = lines.add(f"tt.get_program_id {axis} : i32")
            lines.apply("remsi", whole, members.programs, "i32", name)
        return lines.take()

    queries = rf"^ *(%\S+) = tt\.(get_program_id|get_num_programs) {axis}\b.*$"
    ir = re.sub(queries, as_if_alone, ir, flags=re.MULTILINE)
    (entry,) = _ENTRY.finditer(ir)
    header, indices = entry[0], _indices(lines, members)
    for (name, kind), strides in zip(_POINTER.findall(header), members.strides, strict=True):
        pointer = lines.new_name()
        header = header.replace(f"{name}: ", f"{pointer}: ", 1)
        offset = lines.add("arith.constant 0 : i64")
        for index, stride in zip(indices, strides, strict=True):
            step = lines.apply("muli", index, stride, "i64")
            offset = lines.add(f"arith.addi {offset}, {step} : i64")
        lines.add(f"tt.addptr {pointer}, {offset} : {kind}, i64", name)
    return f"{ir[: entry.start()]}{header}\n{lines.take()}{ir[entry.end() :]}"
