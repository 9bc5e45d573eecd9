"""The section's processes."""

import functools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import triton

from ... import autotune, summary
from ..serving.child import ragged_matmul
from ..workloads import space


@contextmanager
def _on_the_last_core() -> Iterator[None]:
    """The host decides the time of a small step, and its cores may differ in speed or load."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


class Step:
    def __init__(self, contender: str, small: bool, device: str = "cuda") -> None:
        torch.manual_seed(0)
        self._small, width = small, 64 if small else 4096
        tiles = [(16, 32), (32,), (32,)] if small else [(16, 64, 128), (64, 128), (64,)]
        options = [(4,), (2,)] if small else [(4, 8), (3, 4)]
        tune = triton.autotune if contender == "triton" else autotune
        configs = space(["BM", "BN", "BK"], *tiles, *options)
        self._kernel = tune(configs, ["M", "N", "K"])(ragged_matmul)
        self._runs: dict[str, Callable[[], object]] = {}
        self._weight = (torch.randn(width, width, device=device) / width**0.5).half()
        torch._dynamo.mark_static_address(self._weight)  # or a CUDA graph copies it at each step

    def _step(self) -> Callable[[Any], Any]:
        kernel, weight, width = self._kernel, self._weight, len(self._weight)

        def layer(a: Any) -> Any:
            c, m = torch.empty_like(a), a.shape[0]
            kernel[lambda meta: (triton.cdiv(m, meta["BM"]), width // meta["BN"])](
                a, weight, c, m, width, width
            )
            return c.relu()

        return lambda a: layer(layer(a))

    def prepare(self, case: str) -> dict[str, bool]:
        """Whether each batch size gives the right result. Inductor tunes a dynamic graph at the
        first, which is the middle one."""
        is_dynamic = case == "dynamic"
        sizes = (256, 16, 64, 1024, 4096) if is_dynamic else (16, 1024)
        torch.compiler.reset()
        mode = case if case == "reduce-overhead" else None
        step = torch.compile(
            self._step(), mode=mode, fullgraph=True, dynamic=None if is_dynamic else False
        )
        self._runs, found = {}, {}
        for m in sizes[: 2 if self._small else None]:
            a = self._weight.new_empty(m, len(self._weight)).normal_()
            if is_dynamic:
                torch._dynamo.mark_dynamic(a, 0)
            right = ((a @ self._weight).relu() @ self._weight).relu()
            self._runs[str(m)] = functools.partial(step, a)
            for _ in range(3):  # PyTorch compiles, warms up and captures
                with torch.no_grad():
                    found[str(m)] = torch.allclose(step(a), right, rtol=0.02, atol=0.02)
        if "left to Inductor" in summary():
            raise RuntimeError(f"the step has not run through tritune:\n{summary()}")
        return found

    def burst(self, size: str) -> float:
        """Microseconds for a step. The first one, which brings the GPU back from the other
        process, is not timed."""
        run, steps = self._runs[size], 2 if self._small else 100
        with torch.no_grad(), _on_the_last_core():
            run()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(steps):
                run()
            torch.cuda.synchronize()
            return 1e6 * (time.perf_counter() - start) / steps
