"""Triton kernels of every kind, written for jax-triton's interface.

A case takes a module with `triton_call` and `TensorDescriptor`, its arrays, and further keywords.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import triton
import triton.language as tl

from tritune.bench.workloads import matmul

CASES = {}
VECTOR, TILES, SQUARE = ((4096,), "float32"), ((64, 128), "float32"), ((256, 256), "float16")


class Case(NamedTuple):
    function: Callable
    inputs: tuple
    expected: Callable
    tolerance: float

    def arrays(self, seed=0):
        random = np.random.default_rng(seed)
        return [
            (random.integers(0, 16, shape) if "int" in kind else random.normal(size=shape)).astype(
                kind
            )
            for shape, kind in self.inputs
        ]


def case(expected, *inputs, tolerance=0):
    def register(function):
        CASES[function.__name__] = Case(function, inputs, expected, tolerance)
        return function

    return register


def blocks(*sizes):
    return triton.autotune([triton.Config({"BLOCK": size}) for size in sizes], key=[])


def over(x):
    return lambda meta: (triton.cdiv(x.size, meta["BLOCK"]),)


@triton.jit
def add_kernel(x, n, y, out, BLOCK: tl.constexpr = 128):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@case(np.add, ((1000,), "float32"), ((1000,), "float32"))
def add(jt, x, y, **more):
    more = {"name": "add", "serialized_metadata": b'{"layer": 3}', **more}
    return jt.triton_call(x, x.size, y, kernel=add_kernel, out_type=x, grid=over(x), **more)


# jax-triton never says that an integer is a multiple of 16, and these cases are compared with its.
@triton.jit(do_not_specialize_on_alignment=["b", "c", "d"])
def scalars_kernel(flag, a, b, c, d, e, f, one, out):
    tl.store(out, flag.to(tl.float32))
    tl.store(out + 1, a.to(tl.float32))
    tl.store(out + 2, b.to(tl.float32))
    tl.store(out + 3, c.to(tl.float32))
    tl.store(out + 4, d.to(tl.float32))
    tl.store(out + 5, e)
    tl.store(out + 6, (f > e).to(tl.float32))
    tl.store(out + 7, one)


@case(lambda: np.array([0, -7, 2**31, -(2**40), 2**62, 0.5, 1, 1], "float32"))
def scalars(jt, **more):
    values = (False, -7, 2**31, -(2**40), 2**62, 0.5, 1e300, 1)
    out = jax.ShapeDtypeStruct((8,), jnp.float32)
    with jax.enable_x64(True):  # without which jax-triton refuses large integers
        return jt.triton_call(*values, kernel=scalars_kernel, out_type=out, grid=1, **more)


@blocks(128, 256)
@triton.jit
def histogram_kernel(x, counts, BLOCK: tl.constexpr):
    tl.atomic_add(counts + tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)), 1)


@case(lambda x: np.bincount(x, minlength=16), ((4096,), "int32"))
def zeroed_histogram(jt, x, **more):
    out = jax.ShapeDtypeStruct((16,), jnp.int32)
    more |= {"kernel": histogram_kernel, "zeroed_outputs": (0,)}
    return jt.triton_call(x, out_type=out, grid=over(x), **more)


def product(a, b):
    return a.astype("float32") @ b.astype("float32")


def run_matmul(jt, a, b, kernel=matmul, **more):
    def grid(meta):
        return (256 // meta["BM"] * (256 // meta["BN"]),)

    return jt.triton_call(a, b, kernel=kernel, out_type=a, grid=grid, M=256, N=256, K=256, **more)


@case(product, SQUARE, SQUARE, tolerance=2e-2)
def matmul_large_smem(jt, a, b, **more):
    return run_matmul(jt, a, b, BM=128, BN=128, BK=64, num_stages=4, **more)


@case(product, SQUARE, SQUARE, tolerance=2e-2)
def matmul_cluster(jt, a, b, **more):
    return run_matmul(jt, a, b, BM=128, BN=128, BK=64, num_ctas=2, **more)


# The last needs 320 KiB of shared memory.
tuned_matmul = triton.autotune(
    [
        triton.Config({"BM": m, "BN": m, "BK": k}, num_stages=stages)
        for m, k, stages in ((32, 32, 2), (64, 64, 3), (128, 128, 5))
    ],
    key=[],
)(matmul)


@case(product, SQUARE, SQUARE, tolerance=2e-2)
def matmul_autotuned(jt, a, b, **more):
    return run_matmul(jt, a, b, tuned_matmul, **more)


@triton.jit
def device_tma_kernel(x, out):
    source = tl.make_tensor_descriptor(x, [64, 128], [128, 1], [32, 32])
    target = tl.make_tensor_descriptor(out, [64, 128], [128, 1], [32, 32])
    row, column = tl.program_id(0) * 32, tl.program_id(1) * 32
    target.store([row, column], source.load([row, column]) * 2)


@case(lambda x: 2 * x, TILES)
def device_tma(jt, x, **more):
    return jt.triton_call(x, kernel=device_tma_kernel, out_type=x, grid=(2, 4), **more)


@triton.jit
def host_tma_kernel(source, out):
    row, column = tl.program_id(0) * 32, tl.program_id(1) * 32
    at = (row + tl.arange(0, 32))[:, None] * 128 + column + tl.arange(0, 32)[None, :]
    tl.store(out + at, source.load([row, column]) + 1)


@case(lambda x: x + 1, TILES)
def host_tma(jt, x, **more):
    source = jt.TensorDescriptor.from_array(x, (32, 32))
    return jt.triton_call(source, kernel=host_tma_kernel, out_type=x, grid=(2, 4), **more)


@blocks(128, 256)
@triton.jit
def accumulate_kernel(first, second, INTO_FIRST: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store((first if INTO_FIRST else second) + at, tl.load(first + at) + tl.load(second + at))


@case(np.add, VECTOR, VECTOR)
def in_place_first(jt, y, x, **more):
    more |= {"kernel": accumulate_kernel, "input_output_aliases": {0: 0}}
    return jt.triton_call(y, x, out_type=y, grid=over(x), INTO_FIRST=True, **more)


@case(np.add, VECTOR, VECTOR)
def in_place_second(jt, x, y, **more):
    y = jax.new_ref(y)
    jt.triton_call(x, y, False, kernel=accumulate_kernel, out_type=(), grid=over(x), **more)
    return y[...]


@blocks(128, 512)
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit(do_not_specialize_on_alignment=["n"])
def trees_kernel(pair, n, low, high, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at >= 0 if EVEN else at < n
    x, y = tl.load(pair[0] + at, inside), tl.load(pair[1][0] + at, inside) * pair[1][1]
    tl.store(low + at, tl.minimum(x, y), inside)
    tl.store(high + at, tl.maximum(x, y), inside)


@case(lambda x, y: np.sort([x, 2 * y], 0), ((640,), "float32"), ((640,), "float32"))
def trees_and_heuristics(jt, x, y, **more):
    more |= {"kernel": trees_kernel, "out_type": {"a": x, "b": [x]}, "grid": over(x)}
    out = jt.triton_call(n=x.size, pair=(x, (y, 2.0)), **more)
    return jnp.stack([out["a"], *out["b"]])


@triton.jit
def shuffled_kernel(early, x, y, late):
    at = tl.arange(0, 128)
    tl.store(early + at, tl.load(x + at) * 2)
    tl.store(late + at, tl.load(x + at) * 4)
    tl.store(y + at, tl.load(y + at) + 1)


def shuffled(jt, x, y, **more):
    """An output before the inputs, and an aliased output before the others."""
    more |= {"kernel": shuffled_kernel, "input_output_aliases": {1: 0}}
    return jt.triton_call(x=x, y=y, out_type=(y, x, x), grid=1, **more)
