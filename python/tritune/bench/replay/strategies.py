"""The strategies, by name. Each replays one seed, and returns its run and its thinking time."""

import functools
import importlib.util
import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ... import Search
from .recordings import Point, Recording
from .simulation import Asker, Run

BUDGET = 256
"""The evaluations that a peer gets. tritune's search ends by its own rule."""
KERNEL_TUNER = (
    "bayes_opt",
    "diff_evo",
    "dual_annealing",
    "genetic_algorithm",
    "greedy_ils",
    "hybrid_vndx",
    "pso",
    "simulated_annealing",
)
PACKAGES = {
    "tritune": "tritune",
    "random": "random",
    "optuna:tpe": "optuna",
    **{f"kernel_tuner:{name}": "kernel_tuner" for name in KERNEL_TUNER},
}
"""What each strategy needs."""
_MOST_LISTED = 200_000


class _Tritune:
    def __init__(self, recording: Recording, seed: int) -> None:
        self._recording, self._search = recording, Search(recording.space, seed, effort="full")

    def ask(self) -> Point | None:
        config = self._search.ask()
        return None if config is None else self._recording.point_of(config)

    def tell(self, point: Point, time_us: float | None, compile_seconds: float) -> None:
        self._search.tell(self._recording.config_at(point), time_us, compile_seconds)

    def compile_limit(self) -> float:
        return self._search.compile_limit


class _Random:
    def __init__(self, recording: Recording, seed: int) -> None:
        numbers = random.Random(seed).sample(range(recording.size), min(recording.size, BUDGET))
        self._points = map(recording.point_numbered, numbers)

    def ask(self) -> Point | None:
        return next(self._points, None)

    def tell(self, point: Point, time_us: float | None, compile_seconds: float) -> None:
        pass

    def compile_limit(self) -> float:
        return math.inf


class _Stopwatch:
    """Sums this thread's processor time."""

    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.thread_time()
        yield
        self.seconds += time.thread_time() - start


class _Timed:
    """Times an asker, and not the simulation around it."""

    def __init__(self, make: Callable[[], Asker], watch: _Stopwatch) -> None:
        with watch.running():
            self._asker, self._watch = make(), watch

    def ask(self) -> Point | None:
        with self._watch.running():
            return self._asker.ask()

    def tell(self, point: Point, time_us: float | None, compile_seconds: float) -> None:
        with self._watch.running():
            self._asker.tell(point, time_us, compile_seconds)

    def compile_limit(self) -> float:
        return self._asker.compile_limit()


def is_installed(strategy: str) -> bool:
    return importlib.util.find_spec(PACKAGES[strategy]) is not None


def can_replay(strategy: str, recording: Recording) -> bool:
    """Kernel Tuner lists a space before it searches, which is too slow to repeat for a million."""
    return PACKAGES[strategy] != "kernel_tuner" or recording.size <= _MOST_LISTED


def replay(strategy: str, recording: Recording, seed: int) -> tuple[Run, float]:
    run, watch = Run(recording, None if strategy == "tritune" else BUDGET), _Stopwatch()
    if PACKAGES[strategy] == "kernel_tuner":
        from .kernel_tuner_peer import prepare

        tune = prepare(strategy.partition(":")[2], run, seed)
        with watch.running():
            tune()
        return run, watch.seconds
    kind: Callable[[Recording, int], Asker] = _Tritune if strategy == "tritune" else _Random
    if strategy == "optuna:tpe":
        from .optuna_peer import Tpe

        kind = Tpe
    run.refill(_Timed(functools.partial(kind, recording, seed), watch))
    return run, watch.seconds
