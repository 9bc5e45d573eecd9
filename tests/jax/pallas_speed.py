"""Times JAX 0.11's own Pallas kernels on a GPU: `python pallas_speed.py [NAME...]`.

Each runs on JAX's backend, and through tritune with JAX's lowering, with tritune's, and with
tritune's and a choice of warps and stages. The exit status is 1 if tritune's lowering is more than
3% slower than JAX's backend.
"""

import functools
import statistics
import sys
import time
from unittest import mock

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas.ops.gpu import (
    attention,
    decode_attention,
    layer_norm,
    paged_attention,
    rms_norm,
    softmax,
)

import tritune.jax as tj

CONFIGS = [{}] + [{"num_warps": w, "num_stages": s} for w in (2, 4, 8) for s in (1, 2, 3, 4)]
ROUNDS, LAUNCHES = 15, 20


def gradient(function):
    return jax.grad(lambda *arrays: function(*arrays).astype("float32").sum(), (0, 1, 2))


def causal(q, k, v):
    return attention.mha(q, k, v, None, sm_scale=0.125, causal=True)


def paged(q, k, v):
    tables = jnp.arange(32 * 128).reshape(32, 128)
    return paged_attention.paged_attention(q, k, v, tables, jnp.full(32, 2048))


KERNELS = {
    "attention": (causal, [(4, 2048, 16, 64)] * 3),
    "attention_gradient": (gradient(causal), [(4, 2048, 16, 64)] * 3),
    "decode_attention": (decode_attention.gqa, [(32, 32, 128), *[(32, 4096, 8, 128)] * 2]),
    "paged_attention": (paged, [(32, 32, 128), *[(8, 4096, 16, 128)] * 2]),
    "layer_norm": (layer_norm.layer_norm, [(8, 4096, 4096), (4096,), (4096,)]),
    "rms_norm": (rms_norm.rms_norm, [(8, 4096, 4096), (4096,), (4096,)]),
    "softmax": (softmax.softmax, [(32768, 4096)]),
}
WAYS = {
    "JAX's backend": (pl.pallas_call, False),
    "JAX's lowering": (tj.pallas_call, False),
    "own lowering": (tj.pallas_call, True),
    "tuned": (functools.partial(tj.pallas_call, configs=CONFIGS), True),
}


def prepare(function, arrays, pallas_call, own_lowering):
    tj.configure(own_pallas_lowering=own_lowering)
    jax.clear_caches()
    with mock.patch.object(pl, "pallas_call", pallas_call):
        return functools.partial(jax.jit(function).lower(*arrays).compile(), *arrays)


def seconds(run):
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        result = run()
    jax.block_until_ready(result)
    return (time.perf_counter() - start) / LAUNCHES


def compare(name):
    """Prints the times, and returns that of tritune's lowering over that of JAX's backend."""
    function, shapes = KERNELS[name]
    arrays = [jax.random.normal(jax.random.key(n), s, "float16") for n, s in enumerate(shapes)]
    runs = [prepare(function, arrays, *way) for way in WAYS.values()]
    expected, *others = (jax.tree.leaves(run()) for run in runs)
    for results in others:
        for result, answer in zip(results, expected, strict=True):
            assert jax.numpy.allclose(result.astype("f"), answer.astype("f"), 2e-2, 2e-2), name
    rounds = [list(map(seconds, runs)) for _ in range(ROUNDS)]
    medians = dict(zip(WAYS, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(name, *(f"{way} {1e6 * each:.1f} us" for way, each in medians.items()), sep=", ")
    return medians["own lowering"] / medians["JAX's backend"]


if __name__ == "__main__":
    sys.exit(int(max(map(compare, sys.argv[1:] or KERNELS)) > 1.03))
