"""Many problems, tuned in one go."""

import fnmatch
import os
from contextlib import ExitStack
from typing import Any

from . import _native
from ._arrays import Arrays
from ._call import Call
from ._kernel import File
from ._output import progress
from ._report import Report, parse_report
from ._settings import Settings, Value


class Batch:
    """Problems to tune ahead of their use. Equal ones are tuned once, and ranks that are connected
    divide them. The keywords are settings for captures; other problems have their own."""

    def __init__(self, **settings: Value) -> None:
        self._settings = Settings(settings)
        self._clear()

    def _clear(self) -> None:
        self._handle = _native.batch_create(self._settings.handle)
        self._calls: list[tuple[Call, Arrays]] = []
        self._problems: list[Any] = []

    def add(self, problem: Any, /, *args: Any, **kwargs: Any) -> None:
        """Adds `add(kernel, *args, grid=grid, **kwargs)` for a kernel under tritune.autotune, or
        `add(call, *arrays, stream=None)`. The arguments are held until the batch is tuned."""
        if isinstance(problem, Call):
            arrays = Arrays(problem.driver, args, kwargs.pop("stream", None))
            if kwargs:
                raise TypeError(f"a call takes no keyword {next(iter(kwargs))!r}")
            _native.batch_add(self._handle, problem._handle, arrays.stream, arrays.buffers)
            self._calls.append((problem, arrays))
            return
        from ._autotuner import pose_problem

        posed = pose_problem(problem, args, kwargs)
        _native.batch_add(self._handle, posed.call, posed.stream, posed.buffers)
        self._problems.append(posed)

    def add_captures(self, directory: File, device_index: int = 0) -> None:
        """Adds the problems that the `capture` setting wrote to a directory."""
        _native.batch_add_captures(self._handle, os.fsencode(directory), device_index)

    def tune(self, filter: str | None = None) -> list[Report]:
        """Tunes the problems whose name matches the shell pattern, and empties the batch.

        Returns a report for each distinct problem. One failure does not stop the others; the first
        is raised at the end.
        """
        lines: list[str] = []
        with ExitStack() as stack:
            for call, arrays in self._calls:
                stack.enter_context(call._use(arrays))
            for problem in self._problems:
                stack.enter_context(problem)
            stack.callback(self._clear)  # the library's batch goes before its calls do
            with progress():
                _native.batch_tune(self._handle, filter, lines.append)
            for problem in self._problems:
                if fnmatch.fnmatchcase(problem.name, filter or "*"):
                    problem.solve()
        return [parse_report(line) for line in lines]
