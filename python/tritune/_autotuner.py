"""The object that tritune.autotune makes of a kernel. It asks for a tuning at each new key, and
applies the result."""

import copy
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _triton
from ._compiled import keep
from ._launching.launcher import Args, ConfigEntry, Kwargs, Launcher, named_arguments, with_config
from ._library.errors import Error
from ._library.formula import Formula
from ._library.output import log
from ._library.report import Outcome, Report
from ._library.settings import Value
from ._tuning import Result, Tuning, one_thread

if TYPE_CHECKING:  # these import PyTorch
    from ._launching.first_launch import FirstLaunch
    from ._launching.matmul import LibraryWinner


def _quantiles(outcome: Outcome) -> list[float]:
    """As in Triton's configs_timings: the median and both ends of its spread, in milliseconds."""
    median = outcome.time_us if outcome.samples else float("inf")
    return [(median + side * outcome.spread_us) / 1000 for side in (0, -1, 1)]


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

    def _add_entry(self, config: Any, *_: object) -> ConfigEntry:
        hooked = bool(config.pre_hook or self._heuristics)
        return self._entries.setdefault(id(config), self._make_entry(config, hooked))

    def _run_hooked(self, entry: ConfigEntry, grid: object, args: Args, kwargs: Kwargs) -> Any:
        winner = self._library_winners.get(id(entry.config))
        if winner and winner.launch(named_arguments(self._function, grid, args, kwargs)):
            return None
        kwargs = with_config(kwargs, entry.config)
        if entry.config.pre_hook:
            entry.config.pre_hook(named_arguments(self._function, grid, args, kwargs))
        kwargs = _triton.apply_heuristics(self._heuristics, grid, args, kwargs)
        return super()._run_hooked(entry, grid, args, kwargs)

    def _warm_up(self, _: None, grid: object, args: Args, kwargs: Kwargs) -> Any:
        return self.warmup(*args, grid=grid, **kwargs)

    def _choose(self, key: object, grid: object, args: Args, kwargs: Kwargs) -> Any:
        with one_thread((id(self), key)):
            if key in self.cache:
                return self.cache[key]
            tuning, finish = self._make_tuning(grid, args, kwargs)
            with tuning:
                return finish()

    def _make_tuning(
        self, grid: object, args: Args, kwargs: Kwargs
    ) -> tuple[Tuning, Callable[[], Any]]:
        """The tuning for a launch, and a function that runs it, applies it and gives the config."""
        from ._launching.first_launch import Definition, FirstLaunch

        definition = Definition(
            function=self._function,
            heuristics=self._heuristics,
            keys=self.keys,
            reset_to_zero=self.reset_to_zero,
            pre_hook=self.pre_hook,
            post_hook=self.post_hook,
            own_pre_hook=self.user_defined_pre_hook,
            own_post_hook=self.user_defined_post_hook,
            reference=self.reference,
            formula=self._formula,
            settings=self._settings,
        )
        configs = _triton.prune(self, grid, args, kwargs)
        launch = FirstLaunch(definition, configs, grid, args, kwargs)
        tuning = Tuning(launch.request())
        return tuning, functools.partial(self._finish, tuning, launch, args, kwargs)

    def _finish(self, tuning: Tuning, launch: "FirstLaunch", args: Args, kwargs: Kwargs) -> Any:
        """Leaves this object as Triton's would be after a tuning."""
        try:
            result = tuning.run()
        except Error as error:
            self.report = error.report or self.report
            raise
        self.report = report = result.report
        assert report.winner_index is not None
        if report.winner_index < len(launch.configs):
            config = launch.configs[report.winner_index]
        else:
            config = self._add_library_winner(launch, result)
        if result.compiled:
            # Binding while the call still holds the module saves loading it again.
            keep(result.compiled)._bind(launch.device)
        if self.user_defined_pre_hook:
            launch.reset(config)
        self.bench_time = result.seconds
        outcomes = zip(launch.configs, report.outcomes, strict=False)
        self.configs_timings = {each: _quantiles(outcome) for each, outcome in outcomes}
        self.cache[self._find_key(*args, **kwargs)] = config
        if _triton.prints_tunings():
            print(report)
        return config

    def _add_library_winner(self, launch: "FirstLaunch", result: Result) -> Any:
        """Returns a config to stand for it in `cache`. Its entry keeps it alive."""
        from ._launching.matmul import LibraryWinner

        assert self._formula
        outcomes = result.report.outcomes[: len(launch.configs)]
        passed = [i for i, outcome in enumerate(outcomes) if outcome.verdict == "passed"]
        best = min(passed, key=lambda i: _quantiles(outcomes[i]), default=None)
        fallback = None if best is None else launch.configs[best]
        config = copy.copy(fallback) if fallback else _triton.Config({})
        self._library_winners[id(config)] = LibraryWinner(
            self._formula, result.call, launch.stream, launch.named(), self._settings, fallback
        )
        self._entries[id(config)] = self._make_entry(config, hooked=True)
        return config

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


def make_tuning(kernel: Any, args: Args, kwargs: Kwargs) -> tuple[Tuning, Callable[[], Any]]:
    """The tuning that `kernel.run(*args, **kwargs)` would ask for, and what finishes it."""
    layers, tuner = _triton.split_heuristics(kernel)
    if not isinstance(tuner, Autotuner):
        raise TypeError(f"a batch takes a Call or a kernel under tritune.autotune, not {kernel!r}")
    if "grid" not in kwargs:
        raise TypeError("a kernel in a batch needs the keyword grid")
    grid = kwargs.pop("grid")
    return tuner._make_tuning(grid, args, _triton.apply_heuristics(layers, grid, args, kwargs))
