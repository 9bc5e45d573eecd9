"""Finds every way in which a kernel would be launched for its sizes.

It runs the heuristics, the pruning, the configs' hooks and the grid function in Triton's order, on
stand-ins. Each run gives variants and the conditions under which they hold, and the next run is at
a point where those do not. So no function has to be understood, and none can branch unnoticed.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

from .. import _triton
from .._library.arrays import is_torch
from .._library.errors import InvalidError
from .._library.space import ConfigSpace
from .arguments import Arguments, Array, is_descriptor, map_members
from .binding import Binding
from .expressions import Expression, InexpressibleError, Operation, Point, Trace, evaluate
from .selection import describe
from .sizes import Sizes

_Result = TypeVar("_Result")
_MOST_BRANCHES = 64


class Variant(NamedTuple):
    description: str
    source: _triton.Source
    leaves: tuple[Expression, ...]
    grid: tuple[Expression, ...]
    zeroed: tuple[tuple[str, Expression], ...]
    """Arrays' names, and the bytes to clear."""


def _is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("builtins", "triton", "tritune")


class Decorated:
    """A jit function with its decorators, which must be ones that a bundle can stand for."""

    def __init__(self, kernel: Any) -> None:
        self.outer, inner = _triton.split_heuristics(kernel)
        self.tuner: Any = inner if isinstance(inner, _triton.Autotuner) else None
        self.inner, self.function = _triton.split_heuristics(inner.fn if self.tuner else inner)
        if not isinstance(self.function, _triton.JITFunction):
            raise TypeError(f"the kernel is a triton.jit function, not {self.function!r}")
        self.space: ConfigSpace | None = getattr(self.tuner, "_space_of_kernel", lambda: None)()
        subclasses = [k for k in type(self.tuner).__mro__ if not _is_built_in(k)]
        overridden = {name for kind in subclasses for name in vars(kind)}
        obstacles = {
            "pre_run_hooks": self.function.pre_run_hooks,
            "its own run method": _triton.has_own_run(self.function) or "run" in overridden,
            "its own prune_configs method": "prune_configs" in overridden,
            "its autotuner's pre_hook": getattr(self.tuner, "user_defined_pre_hook", False),
            "its autotuner's post_hook": getattr(self.tuner, "user_defined_post_hook", False),
        }
        for name in filter(obstacles.get, obstacles):
            raise InexpressibleError(f"a kernel with {name} cannot be exported")


@contextmanager
def _refusing_effects() -> Iterator[None]:
    """A function may reach PyTorch's tensors other than through its arguments."""
    from .. import _effects

    with _effects.watch() as effects:
        yield
    if effects:
        raise InexpressibleError("it launches a kernel, or writes a tensor that is no argument")


def _outcome(variant: Variant, point: Point) -> object:
    zeroed = tuple((name, evaluate(size, point)) for name, size in variant.zeroed)
    return variant.source.identity, tuple(evaluate(axis, point) for axis in variant.grid), zeroed


class Finder:
    """Finds the variants of some configs, each with its mask."""

    def __init__(
        self,
        kernel: Decorated,
        arguments: Arguments,
        sizes: Sizes,
        target: _triton.Target,
        grid: Any,
        zeroed: Sequence[str] | Callable[[Mapping[str, Any]], Sequence[str]],
    ) -> None:
        self._kernel, self._arguments, self._sizes = kernel, arguments, sizes
        self._code, self._target = _triton.Code(kernel.function), target
        self._grid, self._zeroed = grid, zeroed
        uses_torch = any(map(is_torch, arguments.example.arrays))
        self._watch = _refusing_effects if uses_torch else nullcontext
        params = kernel.function.params
        self._defaults = {param.name: param.default for param in params if param.has_default}
        self._run_time = {param.name for param in params if not param.is_constexpr}
        self.conditions: dict[Operation, str] = {}
        """With the function that each is from."""
        self.variants: list[Variant] = []
        """The first assumes of the integers only what holds at every point."""
        self.masks: list[int] = []
        self._listed: Sequence[Any] = ()

    def keeps(self, config: Any, point: Point) -> bool:
        """Whether pruning keeps the config when it judges that alone."""
        kept = self._configs([config], Trace(point, is_plain=True))
        return any(each.all_kwargs() == config.all_kwargs() for each in kept)

    def variant_at(self, config: Any, point: Point) -> Variant:
        """It holds only there."""
        return self._launch(config, Trace(point, is_plain=True))[0]

    def _pruned(self, configs: Sequence[Any]) -> Iterator[tuple[list[Any], int]]:
        return self._branches(self._sizes.everywhere, functools.partial(self._configs, configs))

    def left_without(self, configs: Sequence[Any]) -> int:
        """The mask of the points at which pruning leaves none of them."""
        return sum(mask for kept, mask in self._pruned(configs) if not kept)

    def find(self, listed: Sequence[Any]) -> None:
        """A kernel with no autotuner has the one config None."""
        self._listed = listed
        self.conditions.clear()
        indices: dict[object, int] = {}
        for configs, kept in self._pruned(listed):
            for config in configs:
                for found, mask in self._branches(kept, functools.partial(self._launch, config)):
                    for variant in found:
                        key = variant.source.code_key, *variant[2:]
                        if indices.setdefault(key, len(indices)) == len(self.variants):
                            self.variants.append(variant)
                            self.masks.append(0)
                        self.masks[indices[key]] |= mask

    def confirm(self, point: Point) -> None:
        """Runs the functions on ordinary integers, and requires the launches that were foreseen."""
        here = self._sizes.mask_at(point)
        configs = self._configs(self._listed, Trace(point, is_plain=True))
        pairs = zip(self.variants, self.masks, strict=True)
        foreseen = {_outcome(variant, point) for variant, mask in pairs if mask & here}
        found = {_outcome(self.variant_at(each, point), point) for each in configs}
        if found != foreseen:
            raise InexpressibleError(
                f"at {describe(point)} its grid function, a heuristic or a hook depends on more "
                "than the arguments and sizes that it is given"
            )

    def _branches(
        self, within: int, run: Callable[[Trace], _Result]
    ) -> Iterator[tuple[_Result, int]]:
        """Each result that `run` has at these points, and where."""
        for _ in range(_MOST_BRANCHES):
            trace = Trace(self._sizes.first(within))
            result = run(trace)
            mask = within & self._sizes.where_all(trace.conditions.items())
            yield result, mask
            if not (within := within & ~mask):
                return
        narrowest = min(
            trace.conditions,
            key=lambda c: self._sizes.where_all([(c, trace.conditions[c])]).bit_count(),
        )
        raise InexpressibleError(
            f"{self.conditions[narrowest]} cannot be exported: it has more than {_MOST_BRANCHES} "
            "different outcomes over the sizes"
        )

    @contextmanager
    def _running(self, what: str, trace: Trace) -> Iterator[None]:
        """Gives the name of the user's function to its failure, and to its conditions."""
        try:
            with self._watch():
                yield
        except InexpressibleError as error:
            raise InexpressibleError(f"{what} cannot be exported: {error}") from None
        except Exception as error:
            error.add_note(f"in {what}, on stand-ins for the arguments at {describe(trace.point)}")
            raise
        for condition in trace.conditions:
            self.conditions.setdefault(condition, what)

    def _meta(self, named: dict[str, Any], trace: Trace) -> dict[str, Any]:
        """What the user's functions are given."""
        sizes = {name: trace.integer(name) for name in self._sizes.axes}
        return {"grid": self._grid, "warmup": False, **sizes, **self._defaults, **named}

    def _apply(self, layers: Sequence[Any], named: dict[str, Any], trace: Trace) -> None:
        for layer in layers:
            for name, heuristic in layer.values.items():
                with self._running(f"the heuristic {name}", trace):
                    named[name] = heuristic(self._meta(named, trace))

    def _start(self, trace: Trace) -> dict[str, Any]:
        with self._running("the arguments", trace):
            return self._arguments.stand_ins(trace)

    def _configs(self, listed: Sequence[Any], trace: Trace) -> list[Any]:
        tuner = self._kernel.tuner
        if not (tuner and tuner.early_config_prune):
            return list(listed)
        named = self._start(trace)
        self._apply(self._kernel.outer, named, trace)
        prune, meta = tuner.early_config_prune, self._meta(named, trace)
        # Triton passes keywords too, and jax-triton does not.
        keywords = meta if len(inspect.signature(prune).parameters) > 2 else {}
        with self._running("early_config_prune", trace):
            return list(prune(list(listed), meta, **keywords))

    def _launch(self, config: Any, trace: Trace) -> list[Variant]:
        """One config's variants: that for all integers, and that for the ones at this point."""
        named = self._start(trace)
        given: dict[str, Any] = {}
        for name, value in named.items():
            map_members(value, name, lambda member, own: given.setdefault(own, member))
        self._apply(self._kernel.outer, named, trace)
        chosen = config.all_kwargs() if config else {}
        if twice := sorted(chosen.keys() & named.keys()):
            raise InvalidError(f"both the arguments and a config give {', '.join(twice)}")
        named |= chosen
        description = _triton.describe_config(chosen)
        if config and config.pre_hook:
            with self._running(f"the pre_hook of {description}", trace):
                config.pre_hook(self._meta(named, trace))
            named |= config.all_kwargs()  # which the hook may have changed
        self._apply(self._kernel.inner, named, trace)
        with self._running("the grid function", trace):
            grid = self._grid(self._meta(named, trace)) if callable(self._grid) else self._grid
            axes = tuple(map(trace.express, grid if isinstance(grid, Sequence) else [grid]))
        if not 1 <= len(axes) <= 3:
            raise InvalidError(f"a grid has one to three axes, not {len(axes)}")
        zeroed = self._find_zeroed(given, self._meta(named, trace), trace)
        return [
            Variant(description, *self._specialize(named, given, trace, is_general), axes, zeroed)
            for is_general in (True, False)
        ]

    def _find_zeroed(
        self, given: dict[str, Any], meta: dict[str, Any], trace: Trace
    ) -> tuple[tuple[str, Expression], ...]:
        arrays = {name: value for name, value in given.items() if isinstance(value, Array)}
        with self._running("zeroed", trace):
            for name in self._zeroed(meta) if callable(self._zeroed) else self._zeroed:
                if name not in arrays:
                    raise InexpressibleError(f"{name!r} is no array among the arguments")
                arrays[name].zero_()
            for name, value in given.items():
                if not isinstance(value, Array) and is_descriptor(value) and value.base.is_zeroed:
                    raise InexpressibleError(f"{name!r} is a descriptor")
            return tuple((n, trace.express(a.nbytes)) for n, a in arrays.items() if a.is_zeroed)

    def _specialize(
        self, named: dict[str, Any], given: dict[str, Any], trace: Trace, is_general: bool
    ) -> tuple[_triton.Source, tuple[Expression, ...]]:
        binding, values = Binding(self._arguments, self._sizes, trace, given, is_general), {}
        for name, value in (self._defaults | named).items():
            show = binding.run_time if name in self._run_time else binding.constant
            with self._running(f"the value of {name}", trace):
                values[name] = map_members(value, name, show)
        specialized = _triton.specialize(self._code, self._target, (), values)
        return specialized.source, binding.leaves(specialized)
