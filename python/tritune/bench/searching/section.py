"""The order of the section's measurements. Only one process is at work at a time."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..children import Child, Failure, environment, together
from ..options import Options
from ..results import Data, Results, find
from .scores import PROBLEMS, RUNS, SECONDS

# The last half second is for what comes before and after the tuning.
_BUDGET = SECONDS - 0.5
_SETUP_SECONDS, _JUDGING_SECONDS, _EXHAUSTIVE_SECONDS = 8, 20, 3600


class Searches:
    def __init__(self, options: Options, results: Results, directory: Path) -> None:
        self._options, self._results, self._directory = options, results, directory
        self._names = PROBLEMS[:1] if options.quick else PROBLEMS
        self._children: list[Child] = []

    def close(self) -> None:
        together(child.close for child in self._children)
        self._children = []

    def _seconds_left(self) -> float:
        return self._options.seconds - self._results.elapsed

    def _ask(self, child: Child, where: Sequence[str], method: str, **arguments: Any) -> Any:
        """None after a failure, which is recorded."""
        is_long = arguments.get("effort") == "exhaustive"
        limit = _EXHAUSTIVE_SECONDS if is_long else self._options.child_seconds
        try:
            return child.ask(method, max(min(limit, self._seconds_left()), 0), **arguments)
        except Failure as failure:
            self._results.fail(("search", *where), str(failure))
            return None

    def _start(self, wanted: Sequence[tuple[str, str]]) -> list[Child]:
        """A process for each problem and folder of caches. The earlier processes end."""
        self.close()
        jobs = []
        for name, caches in wanted:
            (place := self._directory / caches).mkdir(parents=True, exist_ok=True)
            env = environment(place, self._directory)
            self._children.append(child := Child("searching.child.Searcher", place / "log", env))
            where, small = (name, "setting up"), self._options.quick
            jobs.append(
                functools.partial(self._ask, child, where, "__init__", name=name, small=small)
            )
        together(jobs)
        return self._children

    def _call(self, child: Child, *where: str, **arguments: Any) -> None:
        if answer := self._ask(child, where, "first_call", **arguments):
            self._results.put(("search", *where), answer)
            self._results.say(f"search, {', '.join(where)}: {answer['seconds']:.3f} s")

    def _search_once_each(self, run: int) -> None:
        children = self._start([(name, f"{name}-{run}") for name in self._names])
        for name, child in zip(self._names, children, strict=True):
            if self._seconds_left() > SECONDS + _JUDGING_SECONDS:
                self._call(child, name, "runs", str(run), time_budget=_BUDGET)

    def _start_again(self) -> None:
        """A later process with a search's record, beside one with a list's."""
        name = self._names[0]
        searched, first, listed = self._start([(name, f"{name}-0"), *[(name, "list")] * 2])
        self._call(first, name, "first", listed=True)
        self._call(listed, name, "later", "list", listed=True)
        self._call(searched, name, "later", "space", time_budget=_BUDGET)

    def _picks(self, name: str) -> list[Data]:
        found = find(self._results.data, "search", name) or {}
        calls = [*found.get("runs", {}).values(), found.get("exhaustive")]
        return [call["pick"] for call in calls if call]

    def _judge(self) -> None:
        """The huge space is too large to try whole. It contains the large matmul's, so its
        picks are held against that one's, and against each other."""
        children = self._start([(name, "judging") for name in self._names])
        for name, child in zip(self._names, children, strict=True):
            if self._options.peers and name != "huge":
                self._call(child, name, "exhaustive", effort="exhaustive", compile_timeout=12)
            picks = [*self._picks(name), *(self._picks("large") if name == "huge" else ())]
            configs = [pick for i, pick in enumerate(picks) if pick not in picks[:i]]
            if configs and (times := self._ask(child, [name], "time_configs", configs=configs)):
                self._results.put(
                    ("search", name, "judged"), {"configs": configs, "time_us": times}
                )

    def run(self) -> None:
        try:
            for run in range(1 if self._options.quick else RUNS):
                if self._seconds_left() > _SETUP_SECONDS + SECONDS + _JUDGING_SECONDS:
                    self._search_once_each(run)
                if not run:
                    self._start_again()
            self._judge()
        finally:
            self.close()
