"""matmul=: its attribute with no GPU, and cuBLASLt inside XLA on one."""

import functools

import jax
import numpy as np
import pytest
import triton

import host_kernels
import tritune
import tritune.jax as tj
from lowered import SM90, site
from matmul_kernels import TILES, product
from tritune.bench.pallas import matmul as tiled_matmul

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
PRODUCT = {"matmul": "c = a @ b"}
BLOCKS = [{"bm": 32, "bn": 32, "bk": 32}]


def operands(*shapes, seed=0):
    """Small integers, so that every product is exact."""
    random = np.random.default_rng(seed)
    return [random.integers(-1, 2, shape).astype("float16") for shape in shapes]


def expected(a, b):
    return a.astype("f") @ b.astype("f")


def multiply(a, b, configs=TILES[:1], bug=False, **more):
    (m, k), n = a.shape, b.shape[1]
    return tj.triton_call(
        *(a, b, m, n, k, k, 1, n, 1),
        kernel=triton.autotune(configs, [])(product),
        out_type=jax.ShapeDtypeStruct((m, n), a.dtype),
        grid=lambda meta: (triton.cdiv(m, meta["TILE"]), triton.cdiv(n, meta["TILE"])),
        BUG=bug,
        **more,
    )


def multiply_in_pallas(a, b, **more):
    return tiled_matmul(tj.pallas_call, a, b, configs=BLOCKS, matmul="out = a @ b", **more)


def test_parameters_become_the_numbers_of_xlas_buffers():
    a, b = operands((32, 64), (64, 32))
    found = site(functools.partial(multiply, matmul="c = b.T @ a.T, tf32", **SM90), a, b)
    assert found.attributes == {"matmul": b"2 = 1.T @ 0.T, tf32"}
    with pytest.raises(tritune.InvalidError, match="names 'k', which is none of a, b, c"):
        multiply(a, b, matmul="c = a @ k")


def test_vmap_puts_a_pallas_matmuls_batch_first():
    batched = jax.vmap(functools.partial(multiply_in_pallas, **SM90), (1, None))
    found = site(batched, *operands((32, 3, 64), (64, 32)))
    assert found.attributes == {"matmul": b"2 = 0 @ 1"}
    assert found.operands == ["tensor<3x32x64xf16>", "tensor<64x32xf16>"]


def test_the_handler_reads_the_attribute(choices):
    (x,) = operands((8, 8))
    candidates = [host_kernels.candidate(64, host_kernels.RIGHT, block) for block in (16, 32)]
    opaque = tritune.Call("scale", candidates).to_bytes()
    double = functools.partial(
        jax.ffi.ffi_call(tj.TARGET, x.astype("f")), x.astype("f"), opaque=opaque
    )
    np.testing.assert_array_equal(double(matmul="1=0@0"), 2 * x)
    (choice,) = choices()
    assert choice["key"]["arguments"].endswith("; 1 = 0 @ 0")
    assert "tuning without backend cuBLASLt" in choice["notes"][0]
    with pytest.raises(jax.errors.JaxRuntimeError, match="cannot be read from character 2"):
        double(matmul="1?")


def check_runs(function, *shapes):
    """XLA runs a function uncaptured, then captures it, then replays the graph."""
    for seed in range(4):
        a, b = operands(*shapes, seed=seed)
        np.testing.assert_array_equal(function(a, b), expected(a, b))


def verdicts(choice, backend):
    print(choice)
    return {each["verdict"] for each in choice["candidates"] if each["backend"] == backend}


@pytest.mark.gpu
def test_the_library_wins_and_runs_in_a_command_buffer(choices):
    check_runs(jax.jit(functools.partial(multiply, **PRODUCT)), (16, 16384), (16384, 64))
    (choice,) = choices()
    assert verdicts(choice, "call") == verdicts(choice, "cuBLASLt") == {"passed"}
    assert choice["candidates"][choice["winner"]]["backend"] == "cuBLASLt"


@pytest.mark.gpu
def test_a_bug_that_all_configs_share_is_caught(choices):
    buggy = functools.partial(multiply, configs=TILES, bug=True, **PRODUCT)
    check_runs(jax.jit(buggy), (64, 112), (112, 64))
    assert verdicts(choices()[0], "call") == {"wrong result"}


@pytest.mark.gpu
def test_a_batched_pallas_kernel_agrees_with_the_library(choices):
    check_runs(jax.jit(jax.vmap(multiply_in_pallas, (0, None))), (3, 64, 128), (128, 64))
    (choice,) = choices()
    assert verdicts(choice, "call") == verdicts(choice, "cuBLASLt") == {"passed"}
