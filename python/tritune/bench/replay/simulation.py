"""The simulated machine: 16 compile slots, and one GPU that takes 5 ms for each config it runs."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from .recordings import Measured, Point, Recording

SLOTS, TIMING_SECONDS = 16, 0.005
WORST_SCORE = 10.0
"""That of a pick which is slower still, and of no pick."""


class Asker(Protocol):
    """A strategy that can have many configs outstanding."""

    def ask(self) -> Point | None: ...

    def tell(self, point: Point, time_us: float | None, compile_seconds: float) -> None: ...

    def compile_limit(self) -> float: ...


@dataclass
class Evaluation:
    measured: Measured
    began: float
    score: float = WORST_SCORE
    known_at: float = math.inf


class Run:
    """One search. Each distinct config that begins to compile is one evaluation, in that order.

    With a budget, the run also ends at the space's best config, after which no score can change.
    """

    def __init__(self, recording: Recording, budget: int | None = None) -> None:
        self.recording, self.budget = recording, budget
        self.evaluations: dict[Point, Evaluation] = {}
        self.seconds = 0.0
        """When the latest result was known."""
        self._has_best = False

    @property
    def is_over(self) -> bool:
        return self.budget is not None and (self._has_best or len(self.evaluations) >= self.budget)

    def score(self, evaluations: int | None = None, seconds: float = math.inf) -> float:
        """The pick's time over the best time, after so much effort."""
        first = list(self.evaluations.values())[:evaluations]
        return min((e.score for e in first if e.known_at <= seconds), default=WORST_SCORE)

    def _begin(self, point: Point, now: float) -> Evaluation:
        measured = self.recording.find(point)
        assert measured and point not in self.evaluations, f"{point} is unknown or repeated"
        self.evaluations[point] = Evaluation(measured, now)
        return self.evaluations[point]

    def _finish(self, evaluation: Evaluation, now: float, time_us: float | None) -> None:
        self.seconds = max(self.seconds, now)
        if time_us is not None:
            self.seconds += TIMING_SECONDS
            evaluation.score = min(time_us / self.recording.best_us, WORST_SCORE)
            self._has_best |= evaluation.score == 1
        evaluation.known_at = self.seconds

    def refill(self, asker: Asker) -> None:
        """Asks for a config whenever a slot is free, and ends compiles at the asker's limit."""
        compiling: dict[Point, Evaluation] = {}
        now = 0.0
        while True:
            while len(compiling) < SLOTS and not self.is_over and (point := asker.ask()):
                compiling[point] = self._begin(point, now)
            if not compiling:
                return
            limit = asker.compile_limit()
            ends = {
                p: e.began + min(e.measured.compile_seconds, limit) for p, e in compiling.items()
            }
            point = min(ends, key=ends.__getitem__)
            now, evaluation = max(now, ends[point]), compiling.pop(point)
            time_us, seconds = evaluation.measured
            if evaluation.began + seconds > now:
                time_us, seconds = None, now - evaluation.began
            self._finish(evaluation, now, time_us)
            asker.tell(point, time_us, seconds)

    def batch(self, points: Iterable[Point]) -> None:
        """Compiles these side by side, and waits for all. One that was tried costs nothing."""
        free_at, compiled = [self.seconds] * SLOTS, []
        for point in points:
            if point not in self.evaluations and not self.is_over:
                evaluation = self._begin(point, free_at[0])
                end = evaluation.began + evaluation.measured.compile_seconds
                heapq.heapreplace(free_at, end)
                compiled.append((end, evaluation))
        for end, evaluation in sorted(compiled, key=lambda pair: pair[0]):
            self._finish(evaluation, end, evaluation.measured.time_us)
