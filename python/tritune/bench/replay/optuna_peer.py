"""Optuna's multivariate TPE, with the settings that it recommends for parallel trials."""

import math
import random
import warnings
from typing import Any

import optuna

from .recordings import Point, Recording
from .simulation import SLOTS


class Tpe:
    """It proposes the indices of values. TPE knows no conditions and repeats itself, so a proposal
    that is not in the space, or was tried, is replaced by the nearest config that is untried."""

    def __init__(self, recording: Recording, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):  # that these options are experimental
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=SLOTS, multivariate=True, constant_liar=True
            )
        self._study = optuna.create_study(sampler=sampler)
        self._recording, self._random = recording, random.Random(seed)
        self._counts = [len(values) for values in recording.parameters.values()]
        self._ranges = {
            name: optuna.distributions.IntDistribution(0, len(values) - 1)
            for name, values in recording.parameters.items()
        }
        self._trials: dict[Point, Any] = {}

    def _nearest_untried(self, start: Point) -> Point:
        seen, ring = {start}, [start]
        while not (free := [p for p in ring if p not in self._trials and self._recording.find(p)]):
            steps = {
                (*point[:axis], index, *point[axis + 1 :])
                for point in ring
                for axis, count in enumerate(self._counts)
                for index in (point[axis] - 1, point[axis] + 1)
                if 0 <= index < count
            }
            ring = sorted(steps - seen)
            seen |= steps
        return self._random.choice(free)

    def ask(self) -> Point | None:
        if len(self._trials) == self._recording.size:
            return None
        trial = self._study.ask(self._ranges)
        proposed = tuple(trial.params[name] for name in self._ranges)
        point = self._nearest_untried(proposed)
        if point != proposed:
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # the sampler ignores it
            self._study.enqueue_trial(dict(zip(self._ranges, point, strict=True)))
            trial = self._study.ask(self._ranges)
        self._trials[point] = trial
        return point

    def tell(self, point: Point, time_us: float | None, compile_seconds: float) -> None:
        self._study.tell(self._trials[point], math.inf if time_us is None else time_us)

    def compile_limit(self) -> float:
        return math.inf
