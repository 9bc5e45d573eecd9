"""Kernel Tuner's strategies with their default options, on a runner that reads a recording."""

import copy
import functools
import random
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy
from constraint import FunctionConstraint
from kernel_tuner import util
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.searchspace import Searchspace

from .recordings import Point, Recording
from .simulation import Run

_ANY_THREADS = 1 << 30


class _Space:
    """The parameters get neutral names, since Kernel Tuner puts limits on some. Values that are not
    all integers become their indices."""

    def __init__(self, recording: Recording) -> None:
        self.parameters = {
            f"p{axis}": values if all(type(v) is int for v in values) else list(range(len(values)))
            for axis, values in enumerate(recording.parameters.values())
        }
        self._indices = [
            {value: index for index, value in enumerate(values)}
            for values in self.parameters.values()
        ]
        rule = FunctionConstraint(lambda *values: bool(recording.find(self.point_of(values))))
        rules = [rule] if recording.space.conditions else None
        self.listed = Searchspace(self.parameters, rules, _ANY_THREADS)

    def point_of(self, values: Sequence[int]) -> Point:
        return tuple(indices[v] for indices, v in zip(self._indices, values, strict=True))


_space_of = functools.lru_cache(1)(_Space)


class _Over(BaseException):
    """It passes the strategies' own handlers."""


class _Runner:
    """The configs that a strategy asks for together compile together."""

    dev = SimpleNamespace(max_threads=_ANY_THREADS)

    def __init__(self, space: _Space, run: Run) -> None:
        self._space, self._run = space, run

    def add_strategy_time(self, seconds: float) -> None:
        pass

    def run(self, configs: Iterable[Sequence[int]], options: Any) -> list[dict[str, Any]]:
        pairs = [(values, self._space.point_of(values)) for values in configs]
        before = len(self._run.evaluations)
        self._run.batch(point for _, point in pairs if self._run.recording.find(point))
        if self._run.is_over:
            raise _Over
        options.budget.add_evaluations(len(self._run.evaluations) - before)
        return [self._result(*pair) for pair in pairs]

    def _result(self, values: Sequence[int], point: Point) -> dict[str, Any]:
        config = dict(zip(self._space.parameters, values, strict=True))
        if not (measured := self._run.recording.find(point)):
            return config | {"__error__": util.InvalidConfig()}
        if measured.time_us is None:
            return config | {"__error__": util.RuntimeFailedConfig()}
        return config | {"time": measured.time_us / 1e3}


def prepare(name: str, run: Run, seed: int) -> Callable[[], None]:
    """Lists the space, and returns the search."""
    space, budget = _space_of(run.recording), min(run.budget or 0, run.recording.size)
    listed = copy.deepcopy(space.listed)  # it remembers neighbours, in the order of a run's visits
    options = Options(
        tune_params=space.parameters,
        restrictions=listed.restrictions,
        objective=["time"],
        objective_higher_is_better=[False],
        verbose=False,
        max_fevals=budget,
        budget=util.TuningBudget(None, budget),
        strategy_options=Options(max_fevals=budget),
    )
    strategy = strategy_map[name].tune

    def tune() -> None:
        random.seed(seed)
        numpy.random.seed(seed)
        with suppress(_Over), warnings.catch_warnings(action="ignore"):
            strategy(listed, _Runner(space, run), options)

    return tune
