"""The order of the section's measurements. Each decorator has a process with empty caches."""

import statistics

from ..children import Child
from ..turns import Turns, Wanted
from .scores import CASES

_CASE_SECONDS, _ROUNDS = 600, 40


class CompiledSteps(Turns):
    section = "compile"

    def _measure(self, children: dict[str, Child], case: str) -> None:
        """The bursts go by turns, since a GPU's clock follows its recent load."""
        rights = {
            name: found
            for name, child in children.items()
            if (found := self._ask(child, [name, case], "prepare", _CASE_SECONDS, case=case))
        }
        for size in next(iter(rights.values()), ()):
            times: dict[str, list[float]] = {name: [] for name in rights}
            for turn in range(2 if self._options.quick else _ROUNDS):
                for name in list(rights)[:: -1 if turn % 2 else 1]:
                    if not (us := self._ask(children[name], [name, case], "burst", size=size)):
                        return
                    times[name].append(us)
            for name, each in times.items():
                row = {"us": statistics.median(each), "is right": rights[name][size]}
                self._results.put(("compile", name, case, size), row)
        self._results.say(f"compile, {case}: done")

    def run(self) -> None:
        names = ("tritune", *["triton"] * self._options.peers)
        try:
            wanted = [
                Wanted(name, "compiling.child.Step", name, {"contender": name}) for name in names
            ]
            children = dict(zip(names, self._start(wanted), strict=True))
            for case in CASES:
                self._measure(children, case)
        finally:
            self.close()
