"""The section's processes. Each has one problem."""

import functools
import json
import time
from typing import Any

import torch
import triton

from ... import Search, autotune
from ..._library.space import OPTIONS
from ..results import Data
from ..yardstick import Yardstick
from .problems import make

_LISTED, _FASTEST = 16, 4


def _config(values: Data) -> Any:
    options = {name: value for name, value in values.items() if name in OPTIONS}
    return triton.Config({k: v for k, v in values.items() if k not in options}, **options)


class Searcher:
    def __init__(self, name: str, small: bool) -> None:
        torch.manual_seed(0)
        self._problem, self._small = make(name, small), small
        self._right = self._problem.reference().float()
        torch.cuda.synchronize()

    def _check(self) -> None:
        slack = 0.01 * (self._right.abs() + self._right.square().mean().sqrt())
        if not ((self._problem.output.float() - self._right).abs() <= slack).all():
            raise AssertionError("the pick's output is wrong")

    def first_call(self, listed: bool = False, **settings: Any) -> Data:
        """From the decorator until the GPU is done. A list is the search's opening."""
        problem = self._problem
        configs: Any = problem.space
        if listed:
            asked = iter(Search(problem.space).ask, None)
            configs = [_config(values) for values, _ in zip(asked, range(_LISTED), strict=False)]
        start = time.perf_counter()
        kernel = autotune(configs, [], **settings)(problem.kernel)
        kernel[problem.grid](*problem.arguments)
        torch.cuda.synchronize()
        seconds, report = time.perf_counter() - start, kernel.report
        assert report
        self._check()
        search, timings = json.loads(report.json).get("search", {}), kernel.configs_timings
        pick, *fastest = (
            {name: config.all_kwargs()[name] for name in problem.space.parameters}
            for config in [kernel.best_config, *sorted(timings, key=timings.get)[:_FASTEST]]
        )
        return {
            "seconds": seconds,
            "choice": report.choice,
            "pick": pick,
            "fastest": fastest,
            "trail": search.get("trail", []),
            "thinking": search.get("thinking_seconds", 0),
            "measure": report.measure_seconds,
            "wrong": sum(outcome.verdict == "wrong result" for outcome in report.outcomes),
            "notes": report.notes,
        }

    def time_configs(self, configs: list[Data]) -> list[float]:
        """By the long measurement, with a cold L2 cache."""
        problem = self._problem
        kernels = [autotune([_config(values)], [])(problem.kernel) for values in configs]
        launches = [functools.partial(each[problem.grid], *problem.arguments) for each in kernels]
        for launch in launches:
            launch()
        yardstick = Yardstick(dict(enumerate(launches)), len(launches))
        return list(yardstick.measure("cold", 0.01 if self._small else 1)["time_us"])
