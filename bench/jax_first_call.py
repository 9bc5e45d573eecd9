"""Times one workload's first call in this process, and prints the result as JSON.

    jax_first_call.py {tritune,jax-triton} WORKLOAD

Imports, the arrays and XLA's own first compile come before the clock starts, for both alike.
"""

import json
import sys
import time

import jax
import numpy as np
import triton

import tritune.jax
from jax_peer import import_jax_triton
from tritune.bench.workloads import WORKLOADS


def main() -> None:
    module = tritune.jax if sys.argv[1] == "tritune" else import_jax_triton()
    workload, random = WORKLOADS[sys.argv[2]], np.random.default_rng(0)
    arrays = [random.standard_normal(shape, "f").astype("float16") for shape in workload.inputs]
    inputs = jax.block_until_ready(jax.jit(lambda *each: [-x for x in each])(*arrays))

    def function(*inputs):
        return module.triton_call(
            *inputs,
            kernel=triton.autotune(workload.configs, [])(workload.kernel),
            out_type=jax.ShapeDtypeStruct(workload.output, "float16"),
            grid=workload.grid,
            **workload.constants,
        )

    start = time.perf_counter()
    lowered = jax.jit(function).lower(*inputs)
    after_lowering = time.perf_counter()
    compiled = lowered.compile()
    after_xla = time.perf_counter()
    output = compiled(*inputs).block_until_ready()
    end = time.perf_counter()

    x, other = (-each.astype("f") for each in arrays)
    x = x[-16:]
    scale = (np.mean(x * x, 1, keepdims=True) + 1e-6) ** -0.5
    expected = x @ other if other.ndim == 2 else x * scale * other
    np.testing.assert_allclose(np.asarray(output)[-16:], expected, atol=0.1, rtol=1e-2)
    parts = {"lowering": after_lowering - start, "xla": after_xla - after_lowering}
    print(json.dumps({"seconds": end - start, **parts, "first run": end - after_xla}))


if __name__ == "__main__":
    main()
