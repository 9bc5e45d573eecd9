"""The object that tritune.autotune makes of a kernel."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _triton
from ._formula import Formula
from ._launching import Args, Kwargs, Launcher, Route, one_thread, with_config
from ._output import log
from ._report import Report
from ._settings import Value

if TYPE_CHECKING:
    from ._matmul import LibraryWinner
    from ._problem import Problem


class Autotuner(Launcher, _triton.Autotuner):  # type: ignore[misc]
    """A triton.runtime.Autotuner, which is how torch.compile and other tools recognize it."""

    best_config: Any
    """The config of the latest launch."""
    report: Report | None = None
    """The latest tuning's verdicts and times, whether or not it found a winner."""

    def __init__(
        self,
        fn: Any,
        reference: Callable[..., object] | None,
        formula: Formula | None,
        settings: dict[str, Value],
        **arguments: Any,
    ) -> None:
        _triton.Autotuner.__init__(self, fn, fn.arg_names, **arguments)
        self.reference = reference
        self._formula = formula
        self._library_winners: dict[int, LibraryWinner] = {}
        if formula:
            formula.numbered(fn.arg_names)
        self._heuristics, function = _triton.split_heuristics(fn)
        self._set_up(function, settings, self.keys, checks_one=bool(reference or formula))

    def _named(self, grid: object, args: Args, kwargs: Kwargs) -> Kwargs:
        """The arguments as Triton gives them to a hook."""
        return dict(zip(self.arg_names, args, strict=False), grid=grid, warmup=False) | kwargs

    def _add_route(self, config: Any, *_: object) -> Route:
        hooked = bool(config.pre_hook or self._heuristics)
        return self._routes.setdefault(id(config), self._make_route(config, hooked))

    def _add_library_winner(self, winner: "LibraryWinner") -> Any:
        """Returns a config to stand for it in `cache`. Its route keeps it alive."""
        config = copy.copy(winner.fallback) if winner.fallback else _triton.Config({})
        self._library_winners[id(config)] = winner
        self._routes[id(config)] = self._make_route(config, hooked=True)
        return config

    def _run_hooked(self, route: Route, grid: object, args: Args, kwargs: Kwargs) -> Any:
        winner = self._library_winners.get(id(route.config))
        if winner and winner.launch(self._named(grid, args, kwargs)):
            return None
        kwargs = with_config(kwargs, route.config)
        if route.config.pre_hook:
            route.config.pre_hook(self._named(grid, args, kwargs))
        kwargs = _triton.apply_heuristics(self._heuristics, grid, args, kwargs)
        return super()._run_hooked(route, grid, args, kwargs)

    def _warm_up(self, _: None, grid: object, args: Args, kwargs: Kwargs) -> Any:
        return self.warmup(*args, grid=grid, **kwargs)

    def _choose(self, key: object, grid: object, args: Args, kwargs: Kwargs) -> Any:
        from ._problem import Problem

        with one_thread((id(self), key)):
            if key in self.cache:
                return self.cache[key]
            with Problem(self, grid, args, kwargs) as problem:
                return problem.solve()

    def __repr__(self) -> str:
        return f"<tritune.autotune {self._function.__name__}>"


def decorate(
    fn: Any,
    reference: Callable[..., object] | None,
    formula: Formula | None,
    settings: dict[str, Value],
    **arguments: Any,
) -> Any:
    if not hasattr(fn, "arg_names"):
        raise TypeError(f"tritune.autotune goes above triton.jit, and cannot take {fn!r}")
    _, inner = _triton.split_heuristics(fn)
    if isinstance(inner, _triton.JITFunction):
        return Autotuner(fn, reference, formula, settings, **arguments)
    if not _triton.interpreting():
        log.warning("Triton's own autotuner is used for %r, which is no triton.jit function", inner)
    return _triton.Autotuner(fn, fn.arg_names, **arguments)


def pose_problem(kernel: Any, args: Args, kwargs: Kwargs) -> "Problem":
    """The problem that `kernel.run(*args, **kwargs)` would meet."""
    from ._problem import Problem

    layers, tuner = _triton.split_heuristics(kernel)
    if not isinstance(tuner, Autotuner):
        raise TypeError(f"a batch takes a Call or a kernel under tritune.autotune, not {kernel!r}")
    if "grid" not in kwargs:
        raise TypeError("a kernel in a batch needs the keyword grid")
    grid = kwargs.pop("grid")
    return Problem(tuner, grid, args, _triton.apply_heuristics(layers, grid, args, kwargs))
