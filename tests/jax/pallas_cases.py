"""Pallas kernels. A case takes a `pallas_call`, its arrays, and further keywords."""

import functools
from unittest import mock

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl

from tritune.bench.pallas import matmul as tiled_matmul
from tritune.jax import pallas as plt


def add_kernel(x, y, out):
    out[...] = x[...] + y[...]


def add(pallas_call, x, y, **more):
    block = pl.BlockSpec((256,), lambda i: (i,))
    more = {"compiler_params": plt.CompilerParams(), **more}
    specs = {"grid": (x.size // 256,), "in_specs": [block, block], "out_specs": block}
    return pallas_call(add_kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), **specs, **more)(x, y)


def add_in_place(pallas_call, x, y, **more):
    return add(pallas_call, x, y, input_output_aliases={1: 0}, **more)


def add_batched(pallas_call, x, y, **more):
    return jax.vmap(functools.partial(add, pallas_call, **more), (1, None))(x, y)


def matmul(pallas_call, a, b, **more):
    return tiled_matmul(pallas_call, a, b, **more)


def softmax(pallas_call, x, **more):
    def kernel(row, out):
        weights = jnp.exp(row[...] - jnp.max(row[...]))
        out[...] = weights / jnp.sum(weights)

    row = pl.BlockSpec((None, x.shape[1]), lambda i: (i, 0))
    specs = {"grid": x.shape[:1], "in_specs": [row], "out_specs": row}
    return pallas_call(kernel, x, compiler_params=plt.CompilerParams(8), **specs, **more)(x)


def jaxs_kernels(name):
    reason = "JAX 0.12 removed its kernels for the Triton backend"
    return pytest.importorskip(f"jax.experimental.pallas.ops.gpu.{name}", reason=reason)


def attention(pallas_call, q, k, v, **more):
    """JAX's own kernel. Its jit would remember the first pallas_call that it met."""
    mha = jaxs_kernels("attention").mha
    jax.clear_caches()
    with mock.patch.object(pl, "pallas_call", functools.partial(pallas_call, **more)):
        return mha(q, k, v, None, sm_scale=0.125, causal=True)


CASES = {
    "add": (add, [(1024,)] * 2, "float32"),
    "add_in_place": (add_in_place, [(1024,)] * 2, "float32"),
    "add_batched": (add_batched, [(1024, 3), (1024,)], "float32"),
    "matmul": (matmul, [(256, 256)] * 2, "float16"),
    "softmax": (softmax, [(16, 512)], "float32"),
    "attention": (attention, [(1, 256, 2, 64)] * 3, "float16"),
}
