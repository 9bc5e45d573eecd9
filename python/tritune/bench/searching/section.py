"""The order of the section's measurements. Only one process is at work at a time."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..children import Child
from ..options import Options
from ..results import Data, Results, find
from ..turns import Turns, Wanted
from .scores import PROBLEMS, RUNS, SECONDS

# The last half second is for what comes before and after the tuning.
_BUDGET = SECONDS - 0.5
_SETUP_SECONDS, _JUDGING_SECONDS, _EXHAUSTIVE_SECONDS = 8, 20, 3600
_LATER_PROCESSES = 5
_MOST_PROCESSES = 12
"""So many are set up at once."""


class Searches(Turns):
    section = "search"

    def __init__(self, options: Options, results: Results, directory: Path) -> None:
        super().__init__(options, results, directory)
        patterns = options.kernels or (PROBLEMS[:1] if options.quick else ["*"])
        self._names = [name for name in PROBLEMS if any(fnmatchcase(name, p) for p in patterns)]

    def _start_problems(self, wanted: Sequence[tuple[str, str]]) -> list[Child]:
        """A process for each problem and folder of caches."""
        kind = "searching.child.Searcher"
        return self._start([Wanted(name, kind, caches, {"name": name}) for name, caches in wanted])

    def _call(self, child: Child, *where: str, **arguments: Any) -> None:
        limit = _EXHAUSTIVE_SECONDS if arguments.get("effort") == "exhaustive" else 0
        if answer := self._ask(child, where, "first_call", limit, **arguments):
            self._results.put(("search", *where), answer)
            self._results.say(f"search, {', '.join(where)}: {answer['seconds']:.3f} s")

    def _search(self, runs: Sequence[int]) -> None:
        turns = [(name, run) for run in runs for name in self._names]
        children = self._start_problems([(name, f"{name}-{run}") for name, run in turns])
        for (name, run), child in zip(turns, children, strict=True):
            if self._seconds_left() > SECONDS + _JUDGING_SECONDS:
                self._call(child, name, "runs", str(run), time_budget=_BUDGET)

    def _start_again(self) -> None:
        """Later processes with a search's record, by turns with ones that have a list's."""
        name, count = self._names[0], 1 if self._options.quick else _LATER_PROCESSES
        pair = [(name, "list"), (name, f"{name}-0")]
        first, *later = self._start_problems([pair[0], *pair * count])
        self._call(first, name, "first", listed=True)
        for turn, (listed, searched) in enumerate(zip(later[::2], later[1::2], strict=True)):
            self._call(listed, name, "later", "list", str(turn), listed=True)
            self._call(searched, name, "later", "space", str(turn), time_budget=_BUDGET)

    def _picks(self, name: str) -> list[Data]:
        """With the exhaustive tuning's fastest, since its own pick may have won by a tie."""
        found = find(self._results.data, "search", name) or {}
        picks = [call["pick"] for call in found.get("runs", {}).values()]
        return picks + (find(found, "exhaustive", "fastest") or [])

    def _judge(self) -> None:
        """The huge space is too large to try whole. It contains the large matmul's, so its
        picks are held against that one's, and against each other."""
        children = self._start_problems([(name, "judging") for name in self._names])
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
        if not self._names:
            return self._results.fail(("search",), f"--kernel names none of {', '.join(PROBLEMS)}")
        runs, step = range(1 if self._options.quick else RUNS), _MOST_PROCESSES // len(self._names)
        try:
            for first in runs[::step]:
                if self._seconds_left() > _SETUP_SECONDS + SECONDS + _JUDGING_SECONDS:
                    self._search(runs[first : first + step])
                if not first:
                    self._start_again()
            self._judge()
        finally:
            self.close()
