"""Many problems, tuned in one go."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from . import _native
from ._library.arrays import Arrays
from ._library.call import Call
from ._library.errors import Error
from ._library.exiting import stops_at_exit
from ._library.kernel import File
from ._library.output import progress
from ._library.report import Report, parse_report
from ._library.settings import Settings, Value

if TYPE_CHECKING:  # it imports Triton
    from ._tuning import Tuning


class Batch:
    """Problems to tune ahead of their use. Equal ones are tuned once, and ranks that are connected
    divide them. The keywords are settings for captures; other problems have their own."""

    def __init__(self, **settings: Value) -> None:
        self._settings = Settings(settings)
        self._clear()

    def _clear(self) -> None:
        self._handle = _native.batch_create(self._settings.handle)
        self._calls: list[tuple[Call, Arrays]] = []
        self._tunings: list[tuple[Tuning, Callable[[], object]]] = []

    def add(self, problem: Any, /, *args: Any, **kwargs: Any) -> None:
        """Adds `add(kernel, *args, grid=grid, **kwargs)` for a kernel under tritune.autotune, or
        `add(call, *arrays, stream=None)`. The arguments are held until the batch is tuned."""
        if isinstance(problem, Call):
            arrays = Arrays(problem.driver, args, kwargs.pop("stream", None))
            if kwargs:
                raise TypeError(f"a call takes no keyword {next(iter(kwargs))!r}")
            with arrays.on_their_device():
                _native.batch_add(self._handle, problem._handle, arrays.stream, arrays.buffers)
            self._calls.append((problem, arrays))
            return
        from ._autotuner import make_tuning

        tuning, finish = make_tuning(problem, args, kwargs)
        _native.batch_add(self._handle, tuning.call, tuning.request.stream, tuning.buffers)
        self._tunings.append((tuning, finish))

    def add_captures(self, directory: File, device_index: int = 0) -> None:
        """Adds the problems that the `capture` setting wrote to a directory."""
        _native.batch_add_captures(self._handle, os.fsencode(directory), device_index)

    def tune(self, filter: str | None = None) -> list[Report]:
        """Tunes the problems whose name matches the shell pattern, and empties the batch.

        Returns a report for each distinct problem. One failure does not stop the others; the first
        is raised at the end, and an Error has those reports in `reports`.
        """
        lines: list[str] = []
        with ExitStack() as stack:
            for call, arrays in self._calls:
                stack.enter_context(call._use(arrays))
            for tuning, _ in self._tunings:
                stack.enter_context(tuning)
            stack.callback(self._clear)  # the library's batch goes before its calls do
            failures = self._run(filter, lines)
        # A problem that could not be read has an empty report.
        reports = [parse_report(line) for line in lines if line != "{}"]
        if not failures:
            return reports
        if isinstance(failures[0], Error):
            failures[0].reports = reports
        try:
            raise failures[0]
        finally:
            failures.clear()  # a cycle through the traceback would hold the tensors

    def _run(self, filter: str | None, lines: list[str]) -> list[Exception]:
        failures: list[Exception] = []
        try:
            with stops_at_exit(), progress():
                _native.batch_tune(self._handle, filter, lines.append)
        except Exception as error:
            failures.append(error)
        for tuning, finish in self._tunings:
            try:
                if tuning.has_winner():
                    finish()
            except Exception as error:
                failures.append(error)
        return failures
