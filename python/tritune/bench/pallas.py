"""A Pallas matmul, for JAX's own pallas_call and for tritune's."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

from ..jax import pallas as plt

DEFAULT = {"bm": 128, "bn": 128, "bk": 32, "num_warps": 4, "num_stages": 3}
CONFIGS = [DEFAULT] + [
    {"bm": 128, "bn": bn, "bk": 64, "num_warps": warps, "num_stages": stages}
    for bn, warps in ((64, 4), (128, 4), (128, 8), (256, 8))
    for stages in (3, 4)
]


def kernel(a: Any, b: Any, out: Any, *, bk: int) -> None:
    def step(k: Any, total: Any) -> Any:
        return total + plt.dot(a[:, pl.ds(k * bk, bk)], b[pl.ds(k * bk, bk), :])

    total = jax.lax.fori_loop(0, a.shape[1] // bk, step, jnp.zeros(out.shape, jnp.float32))
    out[...] = total.astype(out.dtype)


def matmul(pallas_call: Any, a: Any, b: Any, **more: Any) -> Any:
    (m, k), n = a.shape, b.shape[1]
    specs: dict[str, Any] = {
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
