"""One workload under tritune.autotune or triton.autotune, on PyTorch's tensors."""

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.testing

from .. import autotune
from .results import Data
from .tunings import ImagesOnly, load_workload, profile
from .yardstick import Yardstick


class _Problem:
    def __init__(self, name: str, quick: bool) -> None:
        self._workload = workload = load_workload(name, quick)
        arrays = workload.make_inputs()
        self._check_array = workload.make_check(arrays)
        self._output = torch.empty(workload.output, dtype=torch.float16, device="cuda")
        self._tensors = [*(torch.from_numpy(each).to("cuda") for each in arrays), self._output]
        self._clear()

    def _clear(self) -> None:
        self._output.fill_(0 if self._workload.zeroed else float("nan"))
        torch.cuda.synchronize()

    def _check(self) -> None:
        self._check_array(self._output.cpu().numpy())

    def _call(self, decorator: Any, **keywords: object) -> tuple[Any, float]:
        """Decorates the kernel and launches it once. Returns it, and the time until it is done."""
        workload = self._workload
        zeroed = [workload.zeroed] if workload.zeroed else None
        self._clear()
        start = time.perf_counter()
        decorate = decorator(
            workload.configs, list(workload.constants), reset_to_zero=zeroed, **keywords
        )
        kernel = decorate(workload.kernel)
        kernel[workload.grid](*self._tensors, **workload.constants)
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        self._check()
        return kernel, seconds


class Triton(_Problem):
    def first_call(self, stored: bool) -> Data:
        measured = []

        def do_bench(launch: Callable[[], None], quantiles: object) -> Any:
            """Triton's own, whose first launch would compile."""
            launch()
            torch.cuda.synchronize()
            start = time.perf_counter()
            timings = triton.testing.do_bench(launch, quantiles=quantiles)
            measured.append(time.perf_counter() - start)
            return timings

        kernel, seconds = self._call(triton.autotune, do_bench=do_bench, cache_results=True)
        if bool(measured) == stored:
            raise AssertionError(f"Triton timed {len(measured)} configs, with {stored=}")
        pick = list(map(str, kernel.configs)).index(str(kernel.best_config))
        return {"seconds": seconds, "measure": sum(measured), "pick": pick}


class Tritune(_Problem):
    def first_call(self, stored: bool) -> Data:
        kernel, seconds = self._call(autotune)
        self._outcomes = kernel.report.outcomes
        return profile(kernel.report, "stored" if stored else "tuned", seconds)

    @functools.cached_property
    def _images(self) -> ImagesOnly:
        return ImagesOnly()

    def tune_again(self, **settings: str) -> Data:
        kernel, seconds = self._call(autotune, cache_dir=self._images.reset(), **settings)
        columns = ("time_us", "spread_us", "samples")
        each = {name: [getattr(o, name) for o in kernel.report.outcomes] for name in columns}
        return profile(kernel.report, "tuned", seconds) | each

    def configs(self) -> list[str]:
        return [outcome.description for outcome in self._outcomes]

    @functools.cached_property
    def _yardstick(self) -> Yardstick:
        workload, launches = self._workload, {}
        for index, config in enumerate(workload.configs):
            if self._outcomes[index].verdict == "does not fit the device":
                continue
            alone = autotune([config], [])(workload.kernel)[workload.grid(config.kwargs)]
            launches[index] = functools.partial(alone, *self._tensors, **workload.constants)
            self._clear()
            launches[index]()
            self._check()
        return Yardstick(launches, len(workload.configs))

    def measure_long(self, l2: str, seconds: float) -> Data:
        return self._yardstick.measure(l2, seconds)
