"""The order of the section's measurements. Each decorator has a process with empty caches."""

from ..turns import Turns, Wanted
from .scores import CASES

_CASE_SECONDS = 600


class CompiledSteps(Turns):
    section = "compile"

    def run(self) -> None:
        try:
            for name in ("tritune", *["triton"] * self._options.peers):
                wanted = Wanted(name, "compiling.child.Step", name, {"contender": name})
                (child,) = self._start([wanted])
                for case in CASES:
                    if found := self._ask(child, [name, case], "measure", _CASE_SECONDS, case=case):
                        self._results.put(("compile", name, case), found)
                        self._results.say(f"compile, {name}, {case}: done")
        finally:
            self.close()
