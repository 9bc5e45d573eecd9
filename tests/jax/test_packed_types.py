"""Arrays whose elements take less than a byte."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl

import tritune.jax as tj
from lowered import verdicts
from on_host import host_call

BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}


def copy(size):
    return f"for (int i = 0; i < {size}; i++) y[i] = x[i]"


@pytest.mark.parametrize("name", BITS)
def test_the_size_is_exact_and_the_checks_are_on(name, choices):
    x = (np.arange(35).reshape(5, 7) % 3 > 0).astype(getattr(jnp, name))
    size = -(-x.size * BITS[name] // 8)
    bodies = [copy(size - 1), copy(size) + f"; y[{size}] = 1", copy(size), copy(size) + ";"]
    call = host_call("const char *x, char *y", *bodies)
    assert (np.asarray(tj.call(call, x, out_type=x)) == x).all()
    (choice,) = choices()
    assert choice["key"]["arguments"] == f"bytes[{size}], bytes[{size}]"
    assert verdicts(choice) == ["wrong result", "wrote out of bounds", "passed", "passed"]


@pytest.mark.gpu
def test_a_dropped_tail_is_found_beside_int4_weights(choices):
    def row_sum(w, out, *, block):
        def add(i, total):
            return total + w[:, pl.ds(i * block, block)].astype(jnp.int32)

        start = jnp.zeros((2, block), jnp.int32)
        out[...] = jax.lax.fori_loop(0, 768 // block, add, start).sum(1)

    def run(w, **options):
        return tj.pallas_call(
            row_sum,
            jax.ShapeDtypeStruct((64,), jnp.int32),
            configs=[{"block": block} for block in (128, 256, 512)],
            grid=(32,),
            in_specs=[pl.BlockSpec((2, 768), lambda i: (i, 0))],
            out_specs=pl.BlockSpec((2,), lambda i: (i,)),
            **options,
        )(w)

    w = np.random.default_rng(0).integers(-8, 8, (64, 768))
    for options in ({}, {"reference": lambda w: w.astype(jnp.int32).sum(1)}):
        np.testing.assert_array_equal(run(w.astype(jnp.int4), **options), w.sum(1))
        assert verdicts(choices()[-1]) == ["passed", "passed", "wrong result"]
