"""A first call's time and memory, for a number of candidates and a size of the buffers."""

import time

import torch
import triton
import triton.language as tl

from .. import autotune
from .memory import watch_memory
from .results import Data
from .tunings import profile
from .workloads import space


@triton.jit
def add(
    x: tl.tensor, y: tl.tensor, out: tl.tensor, SHIFT: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """SHIFT makes any number of configs with code of their own."""
    at = (tl.program_id(0) + SHIFT) % tl.num_programs(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + tl.load(y + at))


class Scaling:
    def __init__(self, candidates: int, buffer_bytes: int) -> None:
        self._size = {"candidates": candidates, "buffer bytes": buffer_bytes}
        self._x, self._y = (torch.rand(buffer_bytes // 4, device="cuda") for _ in "xy")
        # This starts the worker, whose context would hide what grows.
        self._tune(space(["BLOCK", "SHIFT"], (128,), (1, 2), (4,), (1,)), 1 << 12)

    def _tune(self, configs: list[triton.Config], length: int) -> Data:
        x, y = self._x[:length], self._y[:length]
        out = torch.zeros_like(x)
        torch.cuda.synchronize()
        with watch_memory() as growth:
            start = time.perf_counter()
            kernel = autotune(configs, [])(add)
            kernel[lambda meta: (length // meta["BLOCK"],)](x, y, out)
            torch.cuda.synchronize()
            seconds = time.perf_counter() - start
        if not torch.equal(out, x + y):
            raise AssertionError("the result is wrong")
        assert kernel.report
        return profile(kernel.report, "tuned", seconds) | growth

    def first_call(self) -> Data:
        count = self._size["candidates"]
        shifts, blocks = tuple(range(1, count + 1)), (512, 1024, 2048, 4096)
        configs = space(["SHIFT", "BLOCK"], shifts, blocks, (1, 2, 4, 8), (1,))[:count]
        return self._size | self._tune(configs, len(self._x))
