"""The base of a section whose processes work one at a time."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .children import Child, Failure, environment, together
from .options import Options
from .results import Data, Results


class Wanted(NamedTuple):
    """A process."""

    name: str
    kind: str
    caches: str
    """Its folder, which it shares with the others that name it."""
    arguments: Data


class Turns:
    section: str

    def __init__(self, options: Options, results: Results, directory: Path) -> None:
        self._options, self._results, self._directory = options, results, directory
        self._children: list[Child] = []

    def close(self) -> None:
        together(child.close for child in self._children)
        self._children = []

    def _seconds_left(self) -> float:
        return self._options.seconds - self._results.elapsed

    def _ask(
        self, child: Child, where: Sequence[str], method: str, limit: float = 0, /, **arguments: Any
    ) -> Any:
        """None after a failure, which is recorded."""
        seconds = min(limit or self._options.child_seconds, self._seconds_left())
        try:
            return child.ask(method, max(seconds, 0), **arguments)
        except Failure as failure:
            self._results.fail((self.section, *where), str(failure))
            return None

    def _start(self, wanted: Sequence[Wanted]) -> list[Child]:
        """The earlier processes end."""
        self.close()
        jobs = []
        for name, kind, caches, arguments in wanted:
            (place := self._directory / caches).mkdir(parents=True, exist_ok=True)
            env = environment(place, self._directory) | {"FLA_DISABLE_BACKEND_DISPATCH": "1"}
            self._children.append(child := Child(kind, place / "log", env))
            given = arguments | {"small": self._options.quick}
            jobs.append(
                functools.partial(self._ask, child, (name, "setting up"), "__init__", **given)
            )
        together(jobs)
        return self._children
