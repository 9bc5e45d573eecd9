"""The processes that run a workload, one class for each contender.

A tuning is known by its kernel's name and its place among that kernel's tunings, and a config by
its text, so that one process can use another's picks.
"""

import copy
import functools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton
import triton.testing
from triton.runtime.autotuner import Autotuner

from ... import Report, _triton, autotune, patch_triton, summary
from ..._compiled import compile_one
from ..._tuner import Tuner
from ..evidence.case import Inputs, Named
from ..evidence.subjects import Subject
from ..evidence.timing import time_configs
from ..results import Data
from . import workloads
from .scores import MOST_DISTANCE, REJECTIONS
from .sketches import Sketches, farthest, sketch
from .slots import run_in_slots

_NEVER_MS = 1e9


@contextmanager
def _observed(owner: Any, name: str, see: Callable[..., Any]) -> Iterator[None]:
    """`see` takes the function and its arguments, and calls it."""
    inner = getattr(owner, name)
    with mock.patch.object(owner, name, lambda *args, **kwargs: see(inner, *args, **kwargs)):
        yield


class _Contender:
    def __init__(self, workload: str, small: bool) -> None:
        self._counts: Counter[str] = Counter()
        data = Inputs("cuda", small)
        square = data.normal(64, 64)
        # Starting CUDA and cuBLAS is no part of a step, nor are autograd's imports.
        torch.autograd.grad(square @ square.requires_grad_(), square, square.detach())
        self._step: workloads.Step = getattr(workloads, workload)(data)

    def _name_tuning(self, kernel: Any) -> str:
        name = kernel.base_fn.__name__
        self._counts[name] += 1
        return f"{name} {self._counts[name]}"

    def _timed_step(self) -> tuple[float, Sketches]:
        torch.cuda.synchronize()
        start = time.perf_counter()
        results = self._step()
        torch.cuda.synchronize()
        return time.perf_counter() - start, {name: sketch(each) for name, each in results.items()}

    def _two_steps(self) -> Data:
        """Some libraries launch in another way from the second call on."""
        (seconds, first), (next_seconds, second) = self._timed_step(), self._timed_step()
        results = {**first, **{f"{name}, second step": each for name, each in second.items()}}
        return {"seconds": seconds, "next seconds": next_seconds, "results": results}


class Stock(_Contender):
    def first_step(self) -> Data:
        tunings: Data = {}

        def prune(inner: Any, kernel: Any, kwargs: Named) -> Any:
            configs = inner(kernel, kwargs)
            tunings[self._name_tuning(kernel)] = {"configs": len(configs)}
            return configs

        with _observed(Autotuner, "prune_configs", prune):
            return self._two_steps() | {"tunings": tunings}


class Single(Stock):
    """Triton compiles one config in each tuning, and times none."""

    def first_step_with(self, picks: dict[str, str]) -> Data:
        def bench(kernel: Any, *_: object, config: Any, **__: object) -> list[float]:
            name = kernel.base_fn.__name__
            return [
                1 if str(config) == picks.get(f"{name} {self._counts[name]}") else _NEVER_MS
            ] * 3

        with mock.patch.object(Autotuner, "_bench", bench):
            return self.first_step()


@dataclass(frozen=True)
class _Tuning:
    kernel: Any
    configs: list[Any]
    pick: Any
    report: Report
    seconds: float


class Tritune(_Contender):
    def __init__(self, workload: str, small: bool) -> None:
        patch_triton()
        super().__init__(workload, small)
        self._tunings: dict[str, _Tuning] = {}
        self._results: Sketches = {}

    def first_step(self) -> Data:
        def tune(inner: Any, tuner: Any, tuning: Any, launch: Any) -> Any:
            start = time.perf_counter()
            found = pick, _, result = inner(tuner, tuning, launch)
            seconds = time.perf_counter() - start + launch.seconds
            record = _Tuning(tuner._kernel, list(launch.configs), pick, result.report, seconds)
            self._tunings[self._name_tuning(tuner._kernel)] = record
            return found

        timer = mock.patch.object(triton.testing, "do_bench", wraps=triton.testing.do_bench)
        with _observed(Tuner, "_tune", tune), timer as tritons_timer:
            answer = self._two_steps()
        self._results = answer["results"]
        return answer | {
            "tunings": {name: self._describe(each) for name, each in self._tunings.items()},
            "timed by Triton": tritons_timer.call_count,
            "summary": summary(),
        }

    def _describe(self, tuning: _Tuning) -> Data:
        report = tuning.report
        return {
            "configs": len(tuning.configs),
            "pick": str(tuning.pick),
            "seconds": round(tuning.seconds, 3),
            "compile": round(report.compile_seconds, 3),
            "measure": round(report.measure_seconds, 3),
            "verdicts": Counter(outcome.verdict for outcome in report.outcomes),
            "rejected": {
                str(config): f"{outcome.verdict}: {outcome.message}"
                for config, outcome in zip(tuning.configs, report.outcomes, strict=True)
                if outcome.verdict in REJECTIONS
            },
            "notes": report.notes,
        }

    def find_wrong(self) -> dict[str, list[str]]:
        """The rejected configs that do change the step's results, when they are made the picks."""
        wrong: dict[str, list[str]] = {}
        for name, tuning in self._tunings.items():
            for config, outcome in zip(tuning.configs, tuning.report.outcomes, strict=True):
                if outcome.verdict == "wrong result" and self._changes_results(tuning, config):
                    wrong.setdefault(name, []).append(str(config))
        return wrong

    def _changes_results(self, tuning: _Tuning, config: Any) -> bool:
        cache = tuning.kernel.cache
        if not isinstance(cache, dict):  # the library remembers its picks in its own way
            return False
        with mock.patch.dict(cache, {key: config for key in cache if cache[key] is tuning.pick}):
            results = self._timed_step()[1]
        return farthest(results, {name: self._results[name] for name in results})[0] > MOST_DISTANCE


def _copied(arguments: Named) -> Named:
    """Keeps the views' strides, and which of them share a storage."""

    def detached(value: Any) -> Any:
        if _triton.is_descriptor(value):
            value = copy.copy(value)
            value.base = value.base.detach()
            return value
        return value.detach()

    memory = {k: v for k, v in arguments.items() if torch.is_tensor(v) or _triton.is_descriptor(v)}
    return arguments | copy.deepcopy({name: detached(value) for name, value in memory.items()})


class _Launch(Subject):
    """Its arguments may be descriptors."""

    def copy_arguments(self) -> Named:
        return _copied(self.arguments)


class Uncut(_Contender):
    """It keeps each tuning's arguments, to tune again with them once all configs are compiled."""

    def __init__(self, workload: str, small: bool) -> None:
        patch_triton(first_config=True)  # its own step only has to get to each kernel
        super().__init__(workload, small)
        self._launches: dict[str, _Launch] = {}
        self._sources: dict[str, list[Any]] = {}

    def record(self) -> None:
        def tune(inner: Any, tuner: Any, tuning: Any, launch: Any) -> Any:
            kernel, given = tuner._kernel, launch.named()
            grid, _ = given.pop("grid"), given.pop("warmup")
            options: Named = {
                option: [name for name in getattr(kernel, option) if given.get(name) is not None]
                for option in ("reset_to_zero", "restore_value")
            }
            name = self._name_tuning(kernel)
            self._launches[name] = _Launch(
                "library", kernel.fn, list(launch.configs), grid, _copied(given), options
            )
            self._sources[name] = [config.source for config in tuning.request.configs]
            return inner(tuner, tuning, launch)

        with _observed(Tuner, "_tune", tune):
            self._step()

    def compile(self, folder: str, slots: int, seconds: float) -> list[str]:
        """The tunings whose configs were all compiled in that time. It leaves the GPU alone."""
        done: list[str] = []

        def compile_config(name: str, source: Any) -> None:
            with suppress(Exception):  # the tuning gives it its verdict
                compile_one(source, {})
            done.append(name)

        jobs = [
            functools.partial(compile_config, name, source)
            for name, sources in self._sources.items()
            for source in sources
        ]
        run_in_slots(jobs, Path(folder), slots, seconds)
        return [name for name, sources in self._sources.items() if done.count(name) == len(sources)]

    def compare(self, name: str, pick: str) -> Data:
        """The times of tritune's pick and of an exhaustive tuning's, by a separate measurement."""
        launch = self._launches.pop(name)
        # Under a key that is not the library's, no earlier result answers.
        key = [name for name, value in launch.arguments.items() if isinstance(value, int | float)]
        key += [name for name, value in launch.arguments.items() if torch.is_tensor(value)]
        kernel = autotune(launch.configs, key, effort="exhaustive", **launch.options)(
            launch.function
        )
        kernel[launch.grid](**launch.copy_arguments())
        texts = list(map(str, launch.configs))
        ours, uncut = texts.index(pick), texts.index(str(kernel.best_config))
        times = time_configs(launch, sorted({ours, uncut}), ours)
        return {
            "pick": texts[uncut],
            "tritune_us": times["time_us"][ours],
            "uncut_us": times["time_us"][uncut] or times["survey_us"][uncut],
        }
