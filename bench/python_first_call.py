"""Times one workload's first call in this process, and prints the result as JSON.

    python_first_call.py {tritune,triton} WORKLOAD

Imports, the CUDA context and the tensors come before the clock starts, for both tuners alike.
"""

import json
import sys
import time

import torch
import triton

import tritune
from tritune.bench.workloads import WORKLOADS


def main() -> None:
    tuner, workload = sys.argv[1], WORKLOADS[sys.argv[2]]
    autotune = tritune.autotune if tuner == "tritune" else triton.autotune
    inputs = [torch.randn(shape, dtype=torch.float16, device="cuda") for shape in workload.inputs]
    output = torch.empty(workload.output, dtype=torch.float16, device="cuda")
    torch.cuda.synchronize()

    start = time.perf_counter()
    kernel = autotune(workload.configs, list(workload.constants), cache_results=True)(
        workload.kernel
    )
    decorated = time.perf_counter()
    kernel[workload.grid](*inputs, output, **workload.constants)
    torch.cuda.synchronize()
    end = time.perf_counter()

    x, other = (each.float() for each in inputs)
    expected = x @ other if other.dim() == 2 else torch.rms_norm(x, other.shape, other, 1e-6)
    torch.testing.assert_close(output.float(), expected, atol=0.1, rtol=1e-2)
    result = {"seconds": end - start, "decorating": decorated - start}
    result["winner"] = str(kernel.best_config)
    if tuner == "tritune":
        facts = ("choice", "compiled", "compile_seconds", "measure_seconds")
        result |= {name: getattr(kernel.report, name) for name in facts}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
