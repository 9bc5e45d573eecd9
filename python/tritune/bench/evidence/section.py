"""The order of the section: list the kernels, compile them on every core, then measure each."""

import functools
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..children import Child, Failure, environment, together
from ..options import Options
from ..results import Data, Results
from .scores import MEMORY_CONDITIONS

_BIG_CACHE = "big_cache"
_QUICK_KERNELS = ("transpose", _BIG_CACHE)
_MOST_COMPILERS = 16
# The processes that stay after compiling: one measures, and the others replace it after a fault.
_KEPT = 4

Place = tuple[str, ...]


class _TimeLimitError(Exception):
    pass


class Evidence:
    """`directory` takes the children's logs and the caches that they share."""

    def __init__(self, options: Options, results: Results, directory: Path) -> None:
        self._options, self._results, self._directory = options, results, directory
        self._patterns = options.kernels or (_QUICK_KERNELS if options.quick else ("*",))
        self._children: list[Child] = []
        self._closed = False

    def run(self) -> None:
        try:
            cores = min(len(os.sched_getaffinity(0)), _MOST_COMPILERS)
            together([self._try_to_start] * (1 if self._options.quick else cores))
            kernels = self._timed("listing", self._list_kernels)
            self._timed("compiling", lambda: self._compile(kernels))
            together(child.close for child in self._living()[_KEPT:])
            self._timed("right configs", lambda: self._measure_kernels(kernels))
            self._timed("planted bugs", lambda: self._measure_plants(kernels))
            self._timed("big cache", self._measure_big_cache)
            self._results.put(("evidence", "finished"), True)
        except _TimeLimitError:
            self._results.fail(("evidence",), "the benchmark's time limit had passed")
        finally:
            self.close()

    def close(self) -> None:
        self._closed = True
        together(child.close for child in self._living())

    def _timed(self, stage: str, job: Callable[[], Any]) -> Any:
        start = self._results.elapsed
        answer = job()
        self._results.put(("evidence", "spent", stage), round(self._results.elapsed - start, 1))
        self._results.say(f"evidence, {stage}: done")
        return answer

    # The children.

    def _step_seconds(self) -> float:
        left = self._options.seconds - self._results.elapsed
        if left <= 0:
            raise _TimeLimitError
        return min(self._options.child_seconds, left)

    def _start(self) -> Child:
        if self._closed:
            raise Failure("the benchmark was interrupted")
        self._directory.mkdir(exist_ok=True)
        env = environment(self._directory, self._directory) | {"OMP_NUM_THREADS": "1"}
        env["FLA_DISABLE_BACKEND_DISPATCH"] = "1"  # its Triton kernels, whatever else is installed
        log = self._directory / f"{os.urandom(4).hex()}.log"
        child = Child("evidence.child.Kernels", log, env)
        self._children.append(child)
        try:
            child.ask("__init__", self._step_seconds(), small=self._options.quick)
        except Failure:
            child.close()
            raise
        return child

    def _try_to_start(self) -> None:
        """Fewer children only make the compiling slower. With none, the next start raises."""
        with suppress(Failure):
            self._start()

    def _living(self) -> list[Child]:
        return [child for child in self._children if not child.closed]

    def _first_child(self) -> Child:
        return next(iter(self._living()), None) or self._start()

    def _ask(self, child: Child, where: Place, method: str, **arguments: object) -> Any:
        """None after a failure, which is recorded. A child that can do no more is closed."""
        try:
            return child.ask(method, self._step_seconds(), **arguments)
        except Failure as failure:
            self._results.fail(("evidence", *where), str(failure))
        try:
            child.ask("check_device", self._step_seconds())
        except Failure:
            child.close()
        return None

    def _share(self, jobs: Iterable[Callable[[Child], object]]) -> None:
        """Each child takes the next job when it is free."""
        queue = deque(jobs)

        def work(child: Child) -> None:
            while not child.closed:
                try:
                    job = queue.popleft()
                except IndexError:
                    return
                job(child)

        while queue:
            children = self._living() or [self._start()]
            together(functools.partial(work, child) for child in children)

    def _measure(self, where: Place, method: str, **arguments: object) -> None:
        answer = self._ask(self._first_child(), where, method, **arguments)
        if answer is not None:
            self._results.put(("evidence", *where), answer)

    # The stages.

    def _is_selected(self, name: str) -> bool:
        """A library's kernel is also selected by the name of its call."""
        names = (name, name.partition("/")[0])
        return any(fnmatchcase(each, pattern) for each in names for pattern in self._patterns)

    def _list_kernels(self) -> Data:
        """The numbers of configs and of plants of each kernel in the selected sources."""
        sources = self._first_child().ask("sources", self._step_seconds())
        prefixes = [pattern.partition("/")[0] for pattern in self._patterns]
        found: dict[str, Data] = {
            s: {} for s in sources if any(fnmatchcase(s, p) for p in prefixes)
        }

        def describe(source: str, child: Child) -> None:
            found[source] = self._ask(child, (source,), "describe", source=source) or {}

        self._share(functools.partial(describe, source) for source in found)
        kernels = {name: counts for each in found.values() for name, counts in each.items()}
        for pattern in self._options.kernels:
            if not any(fnmatchcase(name, pattern) for name in (*sources, *kernels, _BIG_CACHE)):
                known = ", ".join(dict.fromkeys([*sources, *kernels, _BIG_CACHE]))
                self._results.fail(("evidence",), f"no kernel matches {pattern!r} among {known}")
        return kernels

    def _compile(self, kernels: Data) -> None:
        """A kernel that is not selected needs one config, to make the next kernel's inputs."""

        def compile(name: str, index: int, child: Child) -> None:
            self._ask(child, (name, f"compiling {index}"), "compile", name=name, index=index)

        self._share(
            functools.partial(compile, name, index)
            for name, counts in kernels.items()
            for index in range(sum(counts.values()) if self._is_selected(name) else 1)
        )

    def _measure_kernels(self, kernels: Data) -> None:
        for name, counts in kernels.items():
            if self._is_selected(name) and counts["configs"] > 1:
                self._measure(("kernels", name), "measure", name=name)
                self._results.say(f"evidence, {name}")

    def _measure_plants(self, kernels: Data) -> None:
        """The positions are scattered, since the order of a list can settle a tie."""
        for name, counts in kernels.items():
            for index in range(counts["plants"]):
                position = zlib.crc32(f"{name} {index}".encode()) % (counts["configs"] + 1)
                where = ("plants", name, str(index))
                self._measure(where, "plant", name=name, index=index, position=position)

    def _measure_big_cache(self) -> None:
        if not self._is_selected(_BIG_CACHE):
            return
        # A process that has tuned nothing yet holds no memory that could hide the growth.
        if len(self._living()) > 1:
            self._first_child().close()
        for condition, little_free in MEMORY_CONDITIONS.items():
            self._measure(("big cache", condition), "big_cache", little_free=little_free)
