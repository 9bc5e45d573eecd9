"""Times the bundles at every size, beside the same kernel tuned for that size alone.

    python compare.py DIRECTORY [STEP]

All sizes take some minutes, and with a STEP only every so many are timed.
Each launch is a CUDA graph, so that Python's time is left out, and starts with a cold L2 cache.
"""

import statistics
import sys
from pathlib import Path

import export
import torch
import triton

import tritune

KERNELS = {
    "matmul": (export.matmul, export.matmul_arguments, export.matmul_grid),
    "norm": (export.norm, export.norm_arguments, export.norm_grid),
}


def recorded(launch):
    launch()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    return graph.replay


def ratio_at(bundle, name, rows):
    """The bundle's time over that of the kernel that is tuned alone."""
    kernel, arguments, grid = KERNELS[name]
    named = arguments(rows)
    values = [(named | {"rows": rows})[param.name] for param in bundle.kernels[name]]
    alone = tritune.autotune(kernel.configs, key=[], cache=False)(kernel.fn)
    replays = [
        recorded(lambda: bundle.launch(name, *values)),
        recorded(lambda: alone[lambda meta: grid(meta | {"rows": rows})](**named)),
    ]
    times = [triton.testing.do_bench(each, 1, 10, return_mode="median") for each in replays * 2]
    return (times[0] + times[2]) / (times[1] + times[3])


if __name__ == "__main__":
    sizes = export.SIZES["rows"][:: int(sys.argv[2]) if sys.argv[2:] else 1]
    for name in KERNELS:
        bundle = tritune.Bundle.load(Path(sys.argv[1]) / f"{name}.bundle")
        ratios = {rows: ratio_at(bundle, name, rows) for rows in sizes}
        mean, worst = statistics.mean(ratios.values()), max(ratios, key=ratios.get)
        print(f"{name}: {mean:.3f} times as long on average; {ratios[worst]:.3f} at {worst} rows")
