"""Buckets and tuning in the background for triton_call, whose kernels run here as C."""

import jax
import numpy as np
import pytest
import triton
import triton.language as tl

import tritune
import tritune.jax as tj
from lowered import SM90, site, winner

pytestmark = pytest.mark.usefixtures("on_the_cpu")

CONFIGS = [triton.Config({"BLOCK": block}) for block in (1, 2)]


@triton.jit
def add_kernel(x, out, n, BLOCK: tl.constexpr):
    for i in tl.static_range(BLOCK):
        at = tl.program_id(0) * BLOCK + i
        tl.store(out + at, tl.load(x + at) + n)


@triton.jit
def add_constant_kernel(x, out, n: tl.constexpr, BLOCK: tl.constexpr):
    for i in tl.static_range(BLOCK):
        at = tl.program_id(0) * BLOCK + i
        tl.store(out + at, tl.load(x + at) + n)


def add_size(kernel):
    def run(x):
        options = {"kernel": kernel, "out_type": jax.typeof(x), **SM90}
        return tj.triton_call(x, n=x.size, grid=lambda meta: x.size // meta["BLOCK"], **options)

    return run


def run_sizes(kernel, *sizes, dtype="float32"):
    for n in sizes:
        x = np.arange(n, dtype=dtype)
        np.testing.assert_array_equal(add_size(kernel)(x), x + n)


@pytest.mark.parametrize("function", [add_kernel, add_constant_kernel])
def test_the_sizes_of_a_range_share_one_tuning(function, choices):
    run_sizes(tritune.autotune(CONFIGS, ["n"], buckets={"n": "pow2"})(function), 10, 16, 18)
    made = [(c["key"]["arguments"].split(",")[0], c["choice"]) for c in choices()]
    assert made == [("n=9..16", "tuned"), ("n=9..16", "stored"), ("n=17..32", "tuned")]


def test_other_types_and_a_batch_are_other_problems(choices):
    tj.configure(buckets={"n": [100]})
    kernel = triton.autotune(CONFIGS, ["n"])(add_kernel)
    run_sizes(kernel, 10, 12)
    run_sizes(kernel, 10, dtype="int32")
    x = np.arange(30, dtype="float32").reshape(3, 10)
    np.testing.assert_array_equal(jax.vmap(add_size(kernel))(x), x + 10)
    assert [c["choice"] for c in choices()] == ["tuned", "stored", "tuned", "tuned"]


def test_without_a_bucket_of_its_own_a_call_has_no_key():
    kernel, x = triton.autotune(CONFIGS, ["n"])(add_kernel), np.zeros(10, "float32")
    plain = site(add_size(kernel), x)
    tj.configure(buckets={"M": "pow2", "other:n": "pow2"})
    jax.clear_caches()
    other = site(add_size(kernel), x)
    assert other.call.to_bytes() == plain.call.to_bytes() and not other.attributes


def test_a_new_range_borrows_and_is_tuned_in_the_background(choices):
    kernel = tritune.autotune(CONFIGS, ["n"], buckets={"n": "pow2"}, background=True)(add_kernel)
    run_sizes(kernel, 10)
    assert tritune.wait(60)
    run_sizes(kernel, 18)
    assert tritune.wait(60)
    assert [c["choice"] for c in choices()] == ["interim", "tuned", "borrowed", "tuned"]
    assert winner(choices()[2]) == winner(choices()[1])
