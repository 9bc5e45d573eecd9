"""Serves a program that goes through a kernel's configs itself, and times each with Triton's
`_bench`. The first such call for a launch tunes all configs, and the others read the result."""

import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _triton
from ._keys import Outcomes
from ._launching import current_device
from ._launching.launcher import Args, Kwargs, named_arguments, with_config
from ._launching.takeover import take_over
from ._library.errors import UnsupportedError
from ._library.report import Outcome
from ._tuning import one_thread

if TYPE_CHECKING:
    from ._tuner import Tuner

Timings = dict[Any, list[float]]


def quantiles(outcome: Outcome) -> list[float]:
    """As in Triton's configs_timings: the median and both ends of its spread, in milliseconds."""
    median = outcome.time_us if outcome.samples else float("inf")
    return [(median + side * outcome.spread_us) / 1000 for side in (0, -1, 1)]


def timings_of(outcomes: Outcomes) -> Timings:
    return {config: quantiles(outcome) for config, outcome in outcomes}


def _favouring(winner: Any, timings: Timings) -> Timings:
    """Times whose least is the winner's, though that may be untimed, or chosen for being safe."""
    least = [0.0] * 3 if timings[winner][0] == float("inf") else timings[winner]
    behind = [least[0] * 1.001 + 1e-9] * 3
    return {config: max(times, behind) for config, times in timings.items()} | {winner: least}


class Bencher:
    """For one kernel."""

    def __init__(self, tuner: "Tuner") -> None:
        self._tuner = tuner
        self._latest: tuple[str, Timings] = "", {}
        """The description of a launch, and its configs' times."""

    def choose(self, key: object, grid: object, args: Args, kwargs: Kwargs) -> None:
        """Fills the kernel's `cache` as Triton would, through the program's own `_bench`."""
        tuner, kernel = self._tuner, self._tuner._kernel
        configs = tuner._prune(grid, args, kwargs)
        if kernel is tuner:
            take_over_bench()

        def choose(timer: Any) -> None:
            start, given = time.perf_counter(), {"grid": grid, "warmup": False, **kwargs}
            timings = {config: timer._bench(*args, config=config, **given) for config in configs}
            kernel.bench_time, kernel.configs_timings = time.perf_counter() - start, timings
            kernel.cache[key] = config = min(timings, key=timings.__getitem__)
            named = named_arguments(tuner._function, grid, args, with_config(kwargs, config))
            _triton.call_hook(kernel.pre_hook, named, reset_only=True)

        with tuner._given(args) as timer:
            if kernel.cache_results and not _triton.is_tritons(kernel.check_disk_cache):
                kernel.check_disk_cache(key, configs, functools.partial(choose, timer))
            else:
                choose(timer)

    def bench(self, *args: Any, config: Any, **kwargs: Any) -> list[float]:
        """Stands in for Triton's `_bench`."""
        tuner = self._tuner
        if not (kwargs.get("warmup") or tuner._needs_triton()):
            given = {name: v for name, v in kwargs.items() if name not in ("grid", "warmup")}
            try:
                return self._time_among_all(config, kwargs.get("grid"), args, given)
            except UnsupportedError as error:
                tuner._leave(str(error))
        original = _triton.redirects.tuner_bench.original
        return list(original(tuner._kernel, *args, config=config, **kwargs))

    def _time_among_all(self, config: Any, grid: object, args: Args, kwargs: Kwargs) -> list[float]:
        tuner, subject = self._tuner, _triton.describe((current_device().name, args, kwargs))
        with one_thread((id(tuner), subject)):
            latest, timings = self._latest
            if latest != subject or config not in timings:
                configs = list(timings) if latest == subject else tuner._prune(grid, args, kwargs)
                configs = list(dict.fromkeys([*configs, config]))
                tuning, launch = tuner._begin(configs, grid, args, kwargs)
                with tuning:
                    winner, outcomes, _ = tuner._tune(tuning, launch)
                ruled_out = dict.fromkeys(configs, [float("inf")] * 3)
                timings = _favouring(winner, ruled_out | timings_of(outcomes))
                self._latest = subject, timings
                take_over(tuner._function, tuner._settings)  # the winner is compiled already
            return list(timings[config])


def _own_bench(kernel: Any) -> Callable[..., Any] | None:
    bencher = getattr(kernel, "_bencher", None)
    return bencher.bench if isinstance(bencher, Bencher) and not kernel._is_left_to_triton else None


def take_over_bench() -> None:
    """From now on, Triton's `_bench` comes here when it is called on one of tritune's kernels."""
    _triton.redirects.tuner_bench.add(_own_bench)
