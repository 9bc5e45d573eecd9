"""Random Pallas kernels. Their floats hold small integers, so their results are exact."""

import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl

from tritune.jax import pallas as plt

INTEGERS = ["int32", "uint32", "int8", "uint8", "int16"]
FLOATS = ["float32", "float16", "bfloat16"]
BINARY = [jnp.add, jnp.subtract, jnp.multiply, jnp.maximum, jnp.minimum]
BITWISE = [jnp.bitwise_xor, jnp.bitwise_and, lax.shift_left, lax.shift_right_logical]
BITWISE += [lax.shift_right_arithmetic, lambda x, y: x // (y & 7 | 1), lambda x, y: x % (y & 7 | 1)]


def fitted(x, shape):
    """An int32 array of that shape which depends on every element."""
    x, size = x.astype("int32"), int(np.prod(shape))
    if x.size > size:
        return (
            (x.reshape(-1, size) * (2 * jnp.arange(x.size // size)[:, None] + 1))
            .sum(0)
            .reshape(shape)
        )
    return jnp.broadcast_to(x.reshape(1, -1), (size // x.size, x.size)).reshape(shape)


def small(x, dtype):
    return (x % 7 - 3).astype(dtype)


class Program:
    """Each step adds a value, which it computes from earlier ones or reads from the Ref."""

    def __init__(self, seed, ref, values, depth=0):
        self.random, self.ref, self.values, self.depth = random.Random(seed), ref, values, depth

    def run(self, steps, shape):
        kinds = [self.arithmetic, self.select, self.rearrange, self.reduce, self.read, self.product]
        kinds += [self.loop, self.branch] * (self.depth < 2)
        for _ in range(steps):
            self.values = [*self.values, self.random.choice(kinds)().astype("int32")]
        return sum(fitted(x, shape) * (2 * n + 1) for n, x in enumerate(self.values[-steps:]))

    def pick(self, shape=None):
        x = self.random.choice(self.values)
        return x if shape is None else fitted(x, shape)

    def below(self, end):
        return self.pick(()) % end

    def arithmetic(self):
        x, dtype = self.pick(), self.random.choice(INTEGERS + FLOATS)
        y = self.random.choice([self.pick(x.shape), jnp.int32(self.random.randrange(-3, 40))])
        if dtype in FLOATS:
            return self.random.choice(BINARY)(small(x, dtype), small(y, dtype))
        return self.random.choice(BINARY + BITWISE)(x.astype(dtype), y.astype(dtype))

    def select(self):
        x, dtype = self.pick(), self.random.choice(INTEGERS)
        compare = self.random.choice([jnp.less, jnp.greater_equal, jnp.not_equal])
        return jnp.where(
            compare(x.astype(dtype), self.pick(x.shape).astype(dtype)), x, self.pick(())
        )

    def rearrange(self):
        x = self.pick([self.random.choice([1, 2, 4]) for _ in range(self.random.randint(1, 3))])
        x, axis = (
            x.transpose(self.random.sample(range(x.ndim), x.ndim)),
            self.random.randrange(x.ndim),
        )
        parts = jnp.split(x, self.random.choice([1, x.shape[axis]]), axis)
        self.random.shuffle(parts)
        return self.random.choice([jnp.concatenate, jnp.stack])(parts, axis)

    def reduce(self):
        x = jnp.atleast_1d(self.pick()).astype(self.random.choice(INTEGERS))
        function = self.random.choice([jnp.sum, jnp.max, jnp.min, jnp.argmax, jnp.cumsum])
        return function(x, self.random.randrange(x.ndim))

    def read(self):
        def index(size):
            length = self.random.choice([n for n in (1, 2, 4, 8) if n <= size])
            start = self.random.randrange(size - length + 1)
            moving = pl.ds(self.below(size - length + 1), length)
            return self.random.choice([self.below(size), pl.ds(start, length), moving])

        if self.random.random() < 0.3:
            return self.ref[tuple(self.pick((4,)) % size for size in self.ref.shape)]
        view = self.ref.at[tuple(map(index, self.ref.shape))]
        if self.random.random() < 0.5:
            return plt.load(view, mask=self.pick(view.shape) % 2 == 0, other=self.pick(()))
        return view[...]

    def product(self):
        inner, dtype = self.random.choice([4, 16, 32]), self.random.choice([*FLOATS, "int8"])
        a, b = (small(self.pick((16, inner)) + jnp.arange(inner), dtype) for _ in range(2))
        return plt.dot(a, b, trans_b=True)

    def inner(self, shape):
        """A function with steps of its own. JAX may trace it several times."""
        seed, outer = self.random.random(), self.values
        return lambda *more: Program(seed, self.ref, [*outer[-2:], *more], self.depth + 1).run(
            2, shape
        )

    def loop(self):
        x = self.pick()
        body, end = self.inner(x.shape), self.random.choice([3, self.below(4)])
        starts = x, self.random.choice([x, self.pick(x.shape)])
        if self.random.random() < 0.6:
            return sum(lax.fori_loop(1, end, lambda i, c: (c[1], body(i, *c)), starts))
        states = lax.while_loop(
            lambda c: c[0] > 0, lambda c: (c[0] - 2, c[2], body(*c)), (end, *starts)
        )
        return sum(states)

    def branch(self):
        x, count = self.pick(), self.random.randint(2, 3)
        return lax.switch(self.below(count), [self.inner(x.shape) for _ in range(count)], x)


def case(seed):
    """A function like those of pallas_kernels.CASES."""
    choose = random.Random(seed)
    grid = tuple(choose.randint(1, 2) for _ in range(choose.randint(1, 3)))
    order = choose.sample(range(len(grid)), len(grid))
    blocks = [[choose.choice([None, 1, 2, 4, 8]) for _ in grid] for _ in range(2)]
    shapes = [[grid[axis] * (n or 1) for axis, n in zip(order, b, strict=True)] for b in blocks]
    source, target = (pl.BlockSpec(b, lambda *at: tuple(at[a] for a in order)) for b in blocks)
    array = np.random.default_rng(seed).integers(-300, 300, shapes[0], "int32")

    def kernel(x, out):
        out[...] = Program(seed, x, [x[...], pl.program_id(0), jnp.arange(8)]).run(5, out.shape)

    out = jax.ShapeDtypeStruct(shapes[1], "int32")
    specs = {"grid": grid, "in_specs": [source], "out_specs": target}
    return lambda pallas_call: pallas_call(kernel, out, **specs)(array)
