"""What a kernel does through each pointer, from the loads, stores and atomics in its Triton IR.

A parameter's pointer is followed through arithmetic and control flow. Any other use of it, such as
a call, inline assembly or a cast to an integer, makes the answer "unknown".
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

_READ, _WRITE, _ESCAPE = 1, 2, 4
_NAMES = {0: "read", _READ: "read", _WRITE: "write", _READ | _WRITE: "read_write"}

# What each operation does through its first operand.
_EFFECTS = {
    "tt.load": _READ,
    "tt.descriptor_load": _READ,
    "tt.descriptor_gather": _READ,
    "tt.store": _WRITE,
    "tt.descriptor_store": _WRITE,
    "tt.descriptor_scatter": _WRITE,
    "tt.atomic_rmw": _READ | _WRITE,
    "tt.atomic_cas": _READ | _WRITE,
    "tt.descriptor_reduce": _READ | _WRITE,
}
# Their results point where their operands do.
_CARRIERS = {
    "arith.select",
    "tt.addptr",
    "tt.advance",
    "tt.bitcast",
    "tt.broadcast",
    "tt.cat",
    "tt.expand_dims",
    "tt.join",
    "tt.make_tensor_descriptor",
    "tt.make_tensor_ptr",
    "tt.reshape",
    "tt.splat",
    "tt.split",
    "tt.trans",
    "tt.unsplat",
}


class _Flow:
    """Built in post-order, so a region's terminator is seen before the operation that owns it."""

    def __init__(self) -> None:
        self.successors: dict[int, set[int]] = defaultdict(set)
        self.effects: dict[int, int] = defaultdict(int)
        self._regions: dict[int, tuple[list[int], list[int]]] = {}

    def _connect(self, sources: Iterable[int], *targets: list[int]) -> None:
        for source, *reached in zip(sources, *targets, strict=True):
            self.successors[source].update(reached)

    def _control_flow(self, op: Any, operands: list[int], results: list[int]) -> None:
        """Each region is known by its arguments and by the values that it passes on."""
        ids = (op.get_region(i).id() for i in range(op.get_num_regions()))
        regions = [self._regions[each] for each in ids if each in self._regions]
        if op.get_name() == "scf.for":
            ((arguments, yielded),) = regions
            for values in (operands[3:], yielded):
                self._connect(values, arguments[1:], results)
        elif op.get_name() == "scf.while":
            (before, condition), (after, yielded) = regions
            self._connect(operands, before)
            self._connect(condition[1:], after, results)
            self._connect(yielded, before)
        else:
            for _, yielded in regions:
                self._connect(yielded, results)

    def visit(self, op: Any) -> None:
        name = op.get_name()
        operands = [op.get_operand(i).id() for i in range(op.get_num_operands())]
        results = [op.get_result(i).id() for i in range(op.get_num_results())]
        if name in ("scf.yield", "scf.condition"):
            block = op.get_block()
            arguments = [block.get_argument(i).id() for i in range(block.get_num_arguments())]
            self._regions[block.get_parent().id()] = arguments, operands
        elif name in ("scf.for", "scf.while", "scf.if", "scf.execute_region"):
            self._control_flow(op, operands, results)
        elif name in _CARRIERS:
            for operand in operands:
                self.successors[operand].update(results)
        else:
            for i, operand in enumerate(operands):
                self.effects[operand] |= _EFFECTS.get(name, _ESCAPE) if i == 0 else _ESCAPE

    def access(self, value: int) -> str:
        effects, seen, waiting = 0, {value}, [value]
        while waiting:
            each = waiting.pop()
            effects |= self.effects[each]
            waiting += self.successors[each] - seen
            seen |= self.successors[each]
        return _NAMES.get(effects, "unknown")


def find_accesses(module: Any) -> list[str]:
    """An answer for each parameter of the entry function; a scalar's means nothing."""
    flow = _Flow()
    module.walk(flow.visit)
    entry = module.get_function(module.get_entry_func_name())
    return [flow.access(entry.args(i).id()) for i in range(entry.get_num_args())]
