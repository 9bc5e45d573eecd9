"""Kernels that between them use every rule of the lowering. Each case is a function that takes a
`pallas_call`, and returns its results."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl

from tritune.jax import pallas as plt

CASES = {}
RANDOM = np.random.default_rng(0)
FLOATS = RANDOM.normal(size=(16, 16)).astype("float32")
SMALL = RANDOM.integers(-4, 5, (16, 32)).astype("int32")
INTEGERS = np.array([0, 1, -1, 7, -7, 2**31 - 1, -(2**31), 0x12345678], "int32")
EDGES = np.array([0.0, -0.0, 0.5, -2.5, 3e9, -3e9, np.inf, np.nan], "float32")


def case(function):
    CASES[function.__name__] = function
    return function


def like(shape, dtype="int32"):
    return jax.ShapeDtypeStruct(shape, dtype)


def on_values(*arrays):
    """Makes a case of a function from arrays to a list of arrays."""

    def decorate(function):
        def kernel(*refs):
            results = function(*(ref[...] for ref in refs[: len(arrays)]))
            for ref, result in zip(refs[len(arrays) :], results, strict=True):
                ref[...] = result

        CASES[function.__name__] = lambda pallas_call: pallas_call(
            kernel, jax.eval_shape(function, *arrays)
        )(*arrays)

    return decorate


@on_values(FLOATS[0], abs(FLOATS[1]) + 1)
def functions(x, positive):
    of_any = "exp exp2 expm1 sin cos tan atan sinh cosh tanh asinh erf erfc cbrt logistic square"
    of_positive = "log log1p sqrt rsqrt acosh lgamma floor ceil"
    return [
        *(getattr(lax, name)(x) for name in of_any.split()),
        *(getattr(lax, name)(positive) for name in of_positive.split()),
        *(f(x / 4) for f in (lax.asin, lax.acos, lax.atanh, lax.erf_inv, jnp.log2, lax.neg)),
        *(f(positive, x) for f in (lax.pow, lax.atan2, lax.rem, lax.nextafter, lax.max, lax.min)),
        *(x**power for power in (0, 1, 5, -2)),
        lax.pow(x, jnp.full(x.shape, 3)),
        lax.clamp(-0.5, x, positive - 1),
        jax.grad(lambda x: (jnp.arcsin(x / 4) * x).sum())(x),
    ]


@on_values(EDGES)
def special_floats(x):
    to_bits = functools.partial(lax.bitcast_convert_type, new_dtype=jnp.int32)
    signed = jnp.where(x == x, x, 1)
    return [
        *(x.astype(dtype) for dtype in ("int32", "uint32", "int8", "uint16", "bool")),
        *(to_bits(f(signed)) for f in (lax.neg, lax.abs, lax.sign, lax.round, jnp.round)),
        to_bits(jnp.where(x > 1, -0.0, -np.inf)),
        lax.is_finite(x),
        x != x,
    ]


@on_values(FLOATS[0].astype("float16"), FLOATS[1].astype(jnp.bfloat16))
def narrow_floats(half, brain):
    def arithmetic(x):
        return [x * 3 - 1, x / 4, jnp.maximum(x, 0.25), jnp.exp(x), x.max(keepdims=True), x > 0.5]

    small = (brain * jnp.bfloat16(1e-9)).astype("float32") * 1e9
    eight = half.astype(jnp.float8_e5m2)
    others = [small, half.astype(brain.dtype), eight.astype("float32"), eight.astype("int32")]
    return arithmetic(half) + arithmetic(brain) + others


@on_values(INTEGERS, np.array([3, -2, 5, 31, 32, 40, 1, -1], "int32"))
def integers(x, y):
    shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
    results = []
    for dtype in ("int32", "uint32", "int8"):
        a, b = x.astype(dtype), y.astype(dtype)
        results += [f(a, b) for f in (*shifts, lax.div, lax.rem, lax.mul, lax.max, lax.lt)]
        results += [f(a) for f in (lax.population_count, lax.clz, lax.sign, lax.neg, jnp.invert)]
    chosen = lax.select_n(abs(y) % 3, x, y, x ^ y)
    return [*results, x >> 3, x // y, x % 5, chosen, (x > 0) & ~(y >= 3) | (x <= y) ^ (x == 1)]


@on_values(SMALL[:4, :8])
def layouts(x):
    parts = jnp.split(x, [4, 6], 1)
    return [
        x.T.reshape(2, 16),
        lax.reshape(x, (32,), (1, 0)),
        jnp.concatenate(parts[::-1], 1),
        jnp.stack(jnp.unstack(x)[::-1], 1),
        jnp.stack(jnp.unstack(x[1, 2:4])[::-1]),
        lax.broadcast_in_dim(x[2], (2, 8, 4), (1,)) + lax.broadcasted_iota("int32", (2, 8, 4), 2),
        x[3:, 5:6].reshape(()),
    ]


@on_values(SMALL[:4, :8], FLOATS[:4, :8])
def reductions(x, y):
    of_integers = lax.reduce_sum, lax.reduce_prod, lax.reduce_and, lax.reduce_or, lax.reduce_xor
    return [
        *(f(x, (0,)) for f in of_integers),
        *(f(y, 1) for f in (jnp.max, jnp.min, jnp.argmax, jnp.mean)),
        *(f(x, 1, True) for f in (lax.cumsum, lax.cumprod, lax.cummax, lax.cummin)),
        lax.cumsum(y, 0),
        x.argmin(1),
        lax.reduce_sum((x * 30).astype("int8"), (0, 1)),
        (x > 0).any(0),
    ]


@on_values(SMALL, SMALL[::-1].T.copy())
def products(a, b):
    """The integers are small, so every precision gives the exact product."""
    x, y = a.astype("float32"), b.astype("float32")
    return [
        x @ y,
        plt.dot(y.astype("float16"), x.astype("float16"), trans_a=True, trans_b=True),
        plt.dot(a.astype("int8"), b.astype("int8")),
        jnp.dot(x.astype(jnp.bfloat16), y.astype(jnp.bfloat16), preferred_element_type="float32"),
        jnp.einsum("bik,kbj->bij", x.reshape(2, 16, 16), y.reshape(16, 2, 16)),
        x[:4, :4] @ y[:4, 0],
        a[:2] @ b[:, :2],
    ]


@on_values(FLOATS[:, :4], FLOATS[:4])
def short_sums(a, b):
    return [jnp.dot(a, b, precision="highest"), (a[:, :, None] * b[None]).sum(1)]


@on_values(np.int32(-3))
def negative_ranges(start):
    at = jnp.arange(256)
    return [lax.div(at - 8, 4), lax.rem(at - 8, 4), (at + 4 * start) // -4, lax.div(at, -4)]


@on_values(SMALL[0, :8])
def loops(x):
    count = x.sum() % 3 + 4

    def fibonacci(_, pair):
        return pair[1], pair[0] + pair[1]

    def halve(state):
        return state[0] + 1, state[1] // 2

    def nested(i, total):
        return lax.fori_loop(i, count, lambda j, inner: inner * 3 + i * j, total)

    return [
        *lax.fori_loop(0, 5, fibonacci, (x, x)),
        *lax.while_loop(lambda state: state[1].max() > 0, halve, (0, abs(x) * 9)),
        *lax.while_loop(lambda state: state[0] < 2, halve, (count, x)),
        *lax.while_loop(lambda state: state[0] < state[1], halve, (0, count * 50)),
        lax.fori_loop(2, 6, nested, x, unroll=2),
        lax.scan(lambda total, _: (total * 2 + 1, None), x, length=3)[0],
    ]


@case
def branches(pallas_call):
    def kernel(x, out):
        i, row = pl.program_id(0), x[...]
        choices = [lambda: (row, 1), lambda: (-row, i), lambda: (jnp.zeros_like(row), 5)]
        chosen, added = lax.switch(i, choices)
        out[...] = jax.checkpoint(jax.nn.relu)(chosen) + added
        pl.when(i == 3)(lambda: out.set(row * pl.num_programs(0)))

    spec = pl.BlockSpec((None, 32), lambda i: (i, 0))
    return pallas_call(kernel, like((4, 32)), grid=4, in_specs=[spec], out_specs=spec)(SMALL)


@case
def blocks_past_the_edge(pallas_call):
    def kernel(x, window, out):
        out[...] = x[...] + window[1:2, :]

    block = pl.BlockSpec((4, 8), lambda i, j: (i, j))
    window = pl.BlockSpec((pl.Element(2, (1, 0)), pl.Element(8)), lambda i, j: (i, 3 * j))
    specs = {"grid": (3, 2), "in_specs": [block, window], "out_specs": block}
    return pallas_call(kernel, like((10, 13)), **specs)(SMALL[:10, :13], SMALL)


@case
def indexing(pallas_call):
    def kernel(x, start, _, sliced, gathered, apart, scattered):
        at, rows = start[()], jnp.arange(4) * 3 % 4
        view = x.at[pl.ds(at, 2), 1].at[:, pl.ds(pl.multiple_of(at * 4, 4), 8)]
        sliced[...] = view[...] + x[2:, at, ::2] + x[-1, at, 2]
        gathered[...] = x[:, rows[:, None], rows[None, :2] + 5]
        apart[...] = x[rows, :, plt.max_contiguous(jnp.arange(4), 4)]
        scattered[rows, 4:] = x[0, :, :4]
        before = jax.ref.swap(scattered, np.s_[2, :4], x[1, 1, :4])
        jax.ref.addupdate(scattered, np.s_[1, :4], before)

    shapes = [like(shape) for shape in ((2, 8), (4, 4, 2), (4, 4), (4, 8))]
    call = pallas_call(kernel, shapes, input_output_aliases={2: 3})
    return call(SMALL[:8].reshape(4, 4, 16), np.int32(1), SMALL[8:12, :8])


@case
def masks_and_aliases(pallas_call):
    def kernel(x, wanted, _, out, flags):
        inside = jnp.arange(8) < 5
        hints = {"eviction_policy": "evict_first", "volatile": False}
        row = plt.load(x.at[pl.ds(pl.program_id(0) * 5, 8)], mask=inside, other=-9, **hints)
        plt.store(out, row * 2, mask=wanted[...], eviction_policy="evict_last")
        flags[...] = ~wanted[...]

    row = pl.BlockSpec((None, 8), lambda i: (i, 0))
    specs = {"grid": 2, "in_specs": [pl.no_block_spec, row, row], "out_specs": [row, row]}
    call = pallas_call(
        kernel, [like((2, 8)), like((2, 8), bool)], input_output_aliases={2: 0}, **specs
    )
    return call(SMALL[0, :10], SMALL[:2, :8] > -3, SMALL[2:4, :8])


@case
def packed_integers(pallas_call):
    def kernel(signed, unsigned, start, rows, shifted):
        rows[...] = signed[2:, 8:].astype("int32")
        shifted[...] = signed[1, pl.ds(start[()], 4)].astype("int32") * unsigned[1:5].astype(
            "int32"
        )

    signed, unsigned = (SMALL[:4, :16] * 2).astype(jnp.int4), abs(SMALL[0, :8]).astype(jnp.uint2)
    return pallas_call(kernel, [like((2, 8)), like((4,))])(signed, unsigned, np.int32(3))


@case
def atomics(pallas_call):
    def kernel(x, _total, _extremes, _lock, total, extremes, lock):
        plt.atomic_add(total, jnp.arange(8) ^ 1, x[...])
        plt.atomic_max(extremes, pl.ds(0, 8), x[...].astype("float32"))
        plt.atomic_min(extremes, pl.ds(8, 8), x[...].astype("float32"))
        plt.atomic_cas(lock, 0, 7)

    starts = SMALL[5, :8], np.zeros(16, "float32"), np.int32(0)
    specs = [pl.BlockSpec((None, 8), lambda i: (i, 0)), *[pl.no_block_spec] * 3]
    aliases = {1: 0, 2: 1, 3: 2}
    call = pallas_call(kernel, starts, grid=4, in_specs=specs, input_output_aliases=aliases)
    return call(SMALL[:4, :8], *starts)


@case
def grid_under_vmap(pallas_call):
    def kernel(x, y, out):
        out[...] = x[...] * y[...] + 100 * pl.program_id(0) + 10 * pl.program_id(1)

    block = pl.BlockSpec((None, 2), lambda i, j: (i, j))
    specs = {"grid": (2, 3), "in_specs": [block] * 2, "out_specs": block}
    call = jax.vmap(jax.vmap(pallas_call(kernel, like((2, 6)), **specs), (1, None)), (None, 0))
    return call(SMALL[:6, :6].reshape(2, 3, 6), SMALL[6:10, :6].reshape(2, 2, 6))


@case
def forward_derivative(pallas_call):
    def kernel(x, scale, out):
        out[...] = jnp.sin(x[...]) * scale[...]

    call = pallas_call(kernel, FLOATS[0])
    return jax.jvp(call, tuple(FLOATS[:2]), tuple(FLOATS[2:4]))


def assert_alike(results, expected):
    """Floats may differ by a few roundings."""
    pairs = zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True)
    for number, (result, answer) in enumerate(pairs):
        assert (result.shape, result.dtype) == (answer.shape, answer.dtype)
        if jnp.issubdtype(answer.dtype, jnp.floating):
            error = float(jnp.finfo(answer.dtype).eps) * (16 if answer.dtype.itemsize > 2 else 2)
            result, answer = np.float64(result), np.float64(answer)
            np.testing.assert_allclose(result, answer, error, error, err_msg=f"result {number}")
        else:
            np.testing.assert_array_equal(result, answer, f"result {number}")


def in_pallas_interpreter(case):
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.jit(lambda: case(functools.partial(pl.pallas_call, interpret=True)))()
