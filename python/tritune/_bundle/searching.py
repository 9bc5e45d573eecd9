"""Searches a config space at a few points, so that the export can go on with a list."""

from typing import Any

from .. import _triton
from .._library import space as spaces
from .._library.arrays import Arrays
from .._library.errors import Error, Status
from .._library.settings import Value
from .._tuning import Config, Request, Tuning
from .arguments import Arguments
from .expressions import Point, evaluate
from .measuring import Checks
from .selection import describe
from .sizes import Sizes
from .variants import Decorated, Finder, Variant

_MOST_OCTAVES, _WITNESSES = 8, 3


class _Search:
    """At one point."""

    def __init__(
        self, kernel: Decorated, arguments: Arguments, finder: Finder, point: Point
    ) -> None:
        assert kernel.space
        self._kernel, self._finder, self._point = kernel, finder, point
        self._example = arguments.at(point)
        self._space = kernel.space._narrowed(self._is_kept)
        self._bound: list[spaces.Point] = []
        first = self._variant(self._space._default)
        slots = (s for s in first.source.slots if s.rank or s.type.startswith("*"))
        self._names = [str(first.leaves[slot.leaf]) for slot in slots]
        self._addresses: dict[str, int] = {}
        fixed = first.source.code.digest, arguments.example.numbers, self._example.others
        digest = _triton.digest(repr(fixed), kernel.space._describe_conditions())
        self._key = f"{describe(point)}, code {digest[:16]}"

    def _is_kept(self, values: dict[str, Any]) -> bool:
        space = self._kernel.space
        assert space
        return self._finder.keeps(space._config_at(space._point_of(values)), self._point)

    def _variant(self, choice: spaces.Point) -> Variant:
        return self._finder.variant_at(self._space._config_at(choice), self._point)

    def _bind(self, choice: spaces.Point) -> tuple[int, Config]:
        """A combination that the kernel's author never tried may raise, which costs only itself."""
        try:
            description, source, leaves, grid, zeroed = self._variant(choice)
        except Exception as error:
            raise Error(repr(error), Status.COMPILE_FAILED) from error
        values = {**self._example.members, **self._point, **self._addresses}
        self._bound.append(choice)
        return len(self._bound) - 1, Config(
            description,
            source.identity,
            source,
            [evaluate(leaf, values) for leaf in leaves],
            tuple(evaluate(axis, values) for axis in grid),
            {self._addresses[name]: evaluate(size, values) for name, size in zeroed},
        )

    def run(self, driver: str, settings: dict[str, Value]) -> list[spaces.Point]:
        """The winner, and then the others that passed, in the order in which they were tried."""
        checks = Checks(self._kernel, self._names, settings)
        arrays = Arrays(driver, [self._example.members[name] for name in self._names], None)
        self._addresses |= zip(self._names, (each.address for each in arrays.buffers), strict=True)
        compute = checks.reference_for(self._example)
        request = Request(
            name=self._kernel.function.__name__,
            key=self._key,
            configs=[],
            space=self._space,
            bind_point=self._bind,
            device=arrays.device,
            stream=arrays.stream,
            settings=checks.settings,
            buffers=arrays.buffers,
            storages=[],
            address_of=int,
            prepare=lambda: None,
            make_room=lambda: None,
            matmul=checks.matmul,
            reference=compute and (lambda stream, at: compute(stream, *arrays.moved(at))),
            run_trial=None,
        )
        with arrays.on_their_device(), Tuning(request) as tuning:
            report, indices, *_ = tuning.run()
        pairs = list(zip(report.outcomes, indices, strict=True))
        pairs.sort(key=lambda pair: pair[0] is not report.winner)
        return [self._bound[i] for each, i in pairs if i is not None and each.verdict == "passed"]


def _spread(sizes: Sizes) -> list[Point]:
    """The ends of evenly spaced octaves. The largest comes first, and guides the other searches."""
    boxes = list(sizes.octaves())
    last, steps = len(boxes) - 1, _MOST_OCTAVES - 1
    indices = {last * step // steps for step in range(_MOST_OCTAVES)}
    return [sizes.last(sizes.mask_of(boxes[index])) for index in sorted(indices, reverse=True)]


def search(
    kernel: Decorated,
    arguments: Arguments,
    sizes: Sizes,
    finder: Finder,
    driver: str,
    settings: dict[str, Value],
) -> list[Any]:
    """The searches' winners, after witnesses against them: the list that the space is around, or
    the first configs that passed. Where pruning leaves none of them, there is another search."""
    space = kernel.space
    assert space
    chosen: dict[spaces.Point, None] = dict.fromkeys(space._starts)
    waiting, searched = _spread(sizes), []
    while waiting:
        searched.append(point := waiting.pop(0))
        try:
            passed = _Search(kernel, arguments, finder, point).run(driver, settings)
        except Error as error:
            error.add_note(f"in the search at {describe(point)}")
            raise
        witnesses = [] if chosen else passed[1 : 1 + _WITNESSES]
        chosen |= dict.fromkeys(witnesses + passed[:1])
        configs = list(map(space._config_at, chosen))
        bare = 0 if waiting else finder.left_without(configs)
        if bare and sizes.last(bare) not in searched:
            waiting.append(sizes.last(bare))
    return configs
