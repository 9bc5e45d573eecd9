"""Times the host's side of a warm launch of a 4-argument kernel, and prints microseconds as JSON.

Each figure is the median over interleaved rounds of back-to-back launches, few enough that the
device's queue never fills.
"""

import ctypes
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

import tritune

LAUNCHES, ROUNDS, N = 500, 61, 1024

BARE_LOOP = """
typedef int launch_fn(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                      void *, void **, void **);
int loop(launch_fn *launch, void *function, void *x, void *y, void *out, int n, int count) {
  void *none = 0, *params[] = {&x, &y, &out, &n, &none, &none};
  int failed = 0;
  while (count--) failed |= launch(function, 1, 1, 1, 128, 1, 1, 0, 0, params, 0);
  return failed;
}
"""


def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


def bare(function: int, tensors: list[torch.Tensor]) -> Callable[[], None]:
    """cuLaunchKernel in a C loop."""
    with tempfile.TemporaryDirectory() as directory:
        library = Path(directory, "loop.so")
        command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", str(library)]
        subprocess.run(command, input=BARE_LOOP, text=True, check=True)
        loop = ctypes.CDLL(str(library)).loop
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
    pointers = [ctypes.c_void_p(each) for each in (function, *(t.data_ptr() for t in tensors))]

    def run() -> None:
        if loop(launch, *pointers, N, LAUNCHES):
            raise RuntimeError("cuLaunchKernel failed")

    return run


def repeated(kernel: Any, grid: object, tensors: list[torch.Tensor]) -> Callable[[], None]:
    x, y, out = tensors

    def run() -> None:
        for _ in range(LAUNCHES):
            kernel[grid](x, y, out, N)

    return run


def repeated_jit(kernel: Any, tensors: list[torch.Tensor]) -> Callable[[], None]:
    x, y, out = tensors

    def run() -> None:
        for _ in range(LAUNCHES):
            kernel[(1,)](x, y, out, N, BLOCK=N)

    return run


def main() -> None:
    tensors = [torch.rand(N, device="cuda") for _ in range(3)]
    configs = [triton.Config({"BLOCK": block}) for block in (N, 2 * N)]
    grids = {
        "tuple grid": (1,),
        "grid function": lambda meta: (triton.cdiv(N, meta["BLOCK"]),),
        "grid function without triton.cdiv": lambda meta: (-(-N // meta["BLOCK"]),),
    }
    compiled = triton.jit(add)[(1,)](*tensors, N, BLOCK=N)
    runs = {"cuLaunchKernel": bare(compiled.function, tensors)}
    for library in (triton, tritune):
        kernel = library.autotune(configs, ["n"])(triton.jit(add))
        for name, grid in grids.items():
            runs[f"{library.__name__}.autotune, {name}"] = repeated(kernel, grid, tensors)
        runs[f"{library.__name__}.jit"] = repeated_jit(library.jit(add), tensors)

    samples: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            run()
            samples[name].append((time.perf_counter() - start) / LAUNCHES * 1e6)
    print(json.dumps({name: statistics.median(times) for name, times in samples.items()}))


if __name__ == "__main__":
    main()
