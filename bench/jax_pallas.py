"""Times a Pallas matmul under JAX's own backend, under tritune, and tuned. Prints JSON."""

import functools
import json
import statistics
import time

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton as plt

import tritune.jax

DEFAULT = {"bm": 128, "bn": 128, "bk": 32, "num_warps": 4, "num_stages": 3}
CONFIGS = [DEFAULT] + [
    {"bm": 128, "bn": bn, "bk": 64, "num_warps": warps, "num_stages": stages}
    for bn, warps in ((64, 4), (128, 4), (128, 8), (256, 8))
    for stages in (3, 4)
]


def kernel(a, b, out, *, bk):
    def step(k, total):
        return total + plt.dot(a[:, pl.ds(k * bk, bk)], b[pl.ds(k * bk, bk), :])

    total = jax.lax.fori_loop(0, a.shape[1] // bk, step, jnp.zeros(out.shape, jnp.float32))
    out[...] = total.astype(out.dtype)


def matmul(pallas_call, a, b, **more):
    (m, k), n = a.shape, b.shape[1]
    specs = {
        "grid": lambda c: (m // c["bm"], n // c["bn"]),
        "in_specs": lambda c: [
            pl.BlockSpec((c["bm"], k), lambda i, j: (i, 0)),
            pl.BlockSpec((k, c["bn"]), lambda i, j: (0, j)),
        ],
        "out_specs": lambda c: pl.BlockSpec((c["bm"], c["bn"]), lambda i, j: (i, j)),
    }
    out = jax.ShapeDtypeStruct((m, n), a.dtype)
    if "configs" in more:
        return pallas_call(kernel, out, **specs, **more)(a, b)
    fixed = {name: spec(DEFAULT) for name, spec in specs.items()}
    body = functools.partial(kernel, bk=DEFAULT["bk"])
    return pallas_call(body, out, compiler_params=plt.CompilerParams(), **fixed, **more)(a, b)


def main() -> None:
    a, b = jax.random.normal(jax.random.key(0), (2, 4096, 4096), jnp.float16)
    ours = functools.partial(matmul, tritune.jax.pallas_call)
    functions = {
        "JAX, default config": jax.jit(functools.partial(matmul, pl.pallas_call)),
        "tritune, default config": jax.jit(ours),
        "tritune, tuned": jax.jit(functools.partial(ours, configs=CONFIGS)),
    }
    first, *others = (function(a, b) for function in functions.values())
    assert all(jnp.allclose(first, other, atol=0.25, rtol=1e-2) for other in others)
    times = {name: [] for name in functions}
    for _ in range(11):
        for name, function in functions.items():
            start = time.perf_counter()
            jax.block_until_ready([function(a, b) for _ in range(30)])
            times[name].append((time.perf_counter() - start) / 30 * 1e6)
    print(json.dumps({name: statistics.median(each) for name, each in times.items()}))


if __name__ == "__main__":
    main()
