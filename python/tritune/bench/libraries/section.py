"""The order of the section: tritune's runs, Triton's, and then the comparison of picks.

Each of tritune's runs, and each comparison, has the machine to itself. So has each of Triton's
runs, unless the options let them overlap: each then has one core, and the configs that tritune did
not wait for compile on the others.
"""

import functools
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..children import Child, Failure, environment, together
from ..options import Options
from ..results import Data, Results, find
from .runs import Run, select
from .slots import run_in_slots

_QUICK_RUNS = ("random_matmul",)
# What a time limit keeps back for comparing the picks.
_SECONDS_A_COMPARISON, _MOST_KEPT_BACK = 0.7, 0.3
_MOST_SECONDS, _SECONDS_TO_ANSWER = 3600.0, 3.0

Job = Callable[[], object]


class Libraries:
    """`directory` takes the children's logs and caches."""

    def __init__(self, options: Options, results: Results, directory: Path) -> None:
        self._options, self._results, self._directory = options, results, directory
        self._runs = select(options.runs or (_QUICK_RUNS if options.quick else ("*",)))
        self._overlap = options.overlap or options.quick
        # Two of the system's processors may share a core, and would then slow each other.
        self._slots = max(1, len(os.sched_getaffinity(0)) // 2)
        self._children: dict[Run, Child] = {}
        self._compiled: dict[Run, list[str]] = {}
        self._kept_back = 0.0
        self._closed = False

    def run(self) -> None:
        try:
            ours = self._of("tritune")
            self._set_up(ours)
            for run in ours:
                self._run_tritune(run)
            others = [run for run in self._of("stock", "single", "uncut") if self._can_start(run)]
            self._set_up(others)
            self._run_others(others)
            for run in others:
                for name in self._compiled.get(run, ()):
                    self._compare(run, name)
        finally:
            self.close()

    def close(self) -> None:
        self._closed = True
        together(child.close for child in self._children.values())

    def _of(self, *contenders: str) -> list[Run]:
        return [run for each in contenders for run in self._runs if run.contender == each]

    def _picks(self, run: Run) -> dict[str, str]:
        tunings = find(self._results.data, "libraries", run.workload, "tritune", "tunings")
        return {name: tuning["pick"] for name, tuning in (tunings or {}).items()}

    def _can_start(self, run: Run) -> bool:
        if run.contender == "stock" or self._picks(run):
            return True
        problem = f"it needs the picks of {run.workload}:tritune, from this run or from --merge"
        self._results.fail(("libraries", *run), problem)
        return False

    # The children.

    def _seconds_left(self) -> float:
        return min(self._options.seconds - self._kept_back - self._results.elapsed, _MOST_SECONDS)

    def _start(self, run: Run) -> None:
        place = self._directory.joinpath(*run)
        place.mkdir(parents=True)
        env = environment(place, self._directory) | {
            "FLAGGEMS_CACHE_DIR": str(place / "flag_gems"),
            "FLA_DISABLE_BACKEND_DISPATCH": "1",  # its Triton kernels, whatever else is installed
            "OMP_NUM_THREADS": "1",
        }
        if run.contender == "uncut":  # it need not compile what tritune's run did
            env["TRITUNE_CACHE_DIR"] = str(place.with_name("tritune") / "store")
        kind = f"libraries.contenders.{run.contender.capitalize()}"
        self._children[run] = Child(kind, place / "log", env)

    def _set_up(self, runs: list[Run]) -> None:
        for run in runs:
            if self._closed:
                raise Failure("the benchmark was interrupted")
            self._start(run)
        small = self._options.quick
        together(
            functools.partial(self._ask, run, "__init__", workload=run.workload, small=small)
            for run in runs
        )
        if runs:
            self._results.say(f"libraries: {len(runs)} processes are set up")

    def _request(self, run: Run, method: str, /, **arguments: object) -> Any:
        """Compiling without a cut takes minutes, so the limit on a step does not apply to that."""
        seconds = self._seconds_left()
        if method != "compile" and (run.contender, method) != ("stock", "first_step"):
            seconds = min(seconds, self._options.child_seconds)
        if seconds <= 0:
            raise Failure("the benchmark's time limit had passed")
        return self._children[run].ask(method, seconds, **arguments)

    def _give_up(self, run: Run, failure: Failure) -> None:
        self._children[run].close()
        self._results.fail(("libraries", *run), str(failure))

    def _ask(self, run: Run, method: str, /, **arguments: object) -> Any:
        """None after a failure, which is recorded once and ends the run."""
        if self._children[run].closed:
            return None
        try:
            return self._request(run, method, **arguments)
        except Failure as failure:
            self._give_up(run, failure)
            return None

    def _put(self, run: Run, answer: Data) -> None:
        shares = self._overlap and run.contender != "tritune"
        self._results.put(("libraries", *run), answer | {"overlapped": shares})
        over = "over " * ("results" not in answer)
        self._results.say(f"libraries, {', '.join(run)}: {over}{answer['seconds']:.2f} s")

    # The runs.

    def _run_tritune(self, run: Run) -> None:
        if answer := self._ask(run, "first_step"):
            self._results.put(("libraries", run.workload, "uncut"), {})  # of earlier picks
            self._put(run, answer)
            if wrong := self._ask(run, "find_wrong"):
                self._results.put(("libraries", *run, "wrong"), wrong)
        self._children[run].close()

    def _run_triton(self, run: Run) -> None:
        """A step that the time limit ends is known to take at least that long."""
        if self._children[run].closed:
            return
        start, allowed = time.monotonic(), self._seconds_left()
        try:
            if run.contender == "stock":
                self._put(run, self._request(run, "first_step"))
            else:
                self._put(run, self._request(run, "first_step_with", picks=self._picks(run)))
        except Failure as failure:
            if 0 < allowed <= time.monotonic() - start:
                self._put(run, {"seconds": allowed})
            else:
                self._give_up(run, failure)
        self._children[run].close()

    def _compile_all(self, run: Run) -> None:
        self._ask(run, "record")
        place = {"folder": str(self._directory), "slots": self._slots}
        seconds = max(0, self._seconds_left() - _SECONDS_TO_ANSWER)
        if names := self._ask(run, "compile", **place, seconds=seconds):
            self._compiled[run] = names
            self._results.say(f"libraries, {', '.join(run)}: {len(names)} tunings are compiled")

    def _run_others(self, runs: list[Run]) -> None:
        def jobs(work: Callable[[Run], None], chosen: Iterable[Run]) -> list[Job]:
            return [functools.partial(work, run) for run in chosen]

        uncut = [run for run in runs if run.contender == "uncut"]
        tritons = jobs(self._run_triton, (run for run in runs if run not in uncut))
        compiles = jobs(self._compile_all, uncut)
        wanted = _SECONDS_A_COMPARISON * sum(len(self._picks(run)) for run in uncut)
        self._kept_back = min(wanted, _MOST_KEPT_BACK * max(0, self._seconds_left()))
        if runs and self._overlap:
            together([lambda: run_in_slots(tritons, self._directory, self._slots), *compiles])
        else:
            for job in (*tritons, *compiles):
                job()
        self._kept_back = 0

    def _compare(self, run: Run, name: str) -> None:
        pick, where = self._picks(run).get(name), ("libraries", *run, "tunings", name)
        if not pick or self._children[run].closed or self._seconds_left() <= 0:
            return
        try:
            self._results.put(where, self._request(run, "compare", name=name, pick=pick))
        except Failure as failure:
            self._results.fail(where, str(failure))
