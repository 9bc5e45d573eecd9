"""A block of a model and its gradient, made of ten tuned kernels, for either front end."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from .workloads import TILES, space


@triton.jit
def product(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    FORM: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    cols = (tl.program_id(1) * BN + tl.arange(0, BN))[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = k[None, :] * M + rows if FORM == "a.T @ b" else rows * K + k[None, :]
        right = cols * K + k[:, None] if FORM == "a @ b.T" else k[:, None] * N + cols
        total = tl.dot(tl.load(a + left), tl.load(b + right), total)
    tl.store(c + rows * N + cols, total.to(tl.bfloat16))


@triton.jit
def row_function(
    x: tl.tensor,
    gradient: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    KIND: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """RMS norm or SiLU or, with a gradient, that function's backward pass."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    at = rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    values = tl.load(x + at).to(tl.float32)
    if KIND == "norm":
        factor = tl.rsqrt(tl.sum(values * values, 1) / WIDTH + 1e-6)[:, None]
    else:
        factor = tl.sigmoid(values)
    result = values * factor
    if gradient is not None:
        given = tl.load(gradient + at).to(tl.float32)
        if KIND == "norm":
            result = factor * (given - result * (tl.sum(given * result, 1) / WIDTH)[:, None])
        else:
            result = given * (factor + result * (1 - factor))
    tl.store(out + at, result.to(tl.bfloat16))


@triton.jit
def row_forward(
    x: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr, KIND: tl.constexpr, ROWS: tl.constexpr
) -> None:
    row_function(x, None, out, WIDTH, KIND, ROWS)


_PRODUCT_CONFIGS = space(TILES, (64, 128), (64, 128), (64,), (4, 8), (3,))
_ROW_CONFIGS = space(["ROWS"], (1, 2, 4), (4, 8), (1,))


def plain_block(x: Any, up: Any, down: Any) -> Any:
    wide = x.astype("float32")
    normed = wide * jax.lax.rsqrt(jnp.mean(wide * wide, 1, keepdims=True) + 1e-6)
    return jax.nn.silu(normed.astype(x.dtype) @ up) @ down


def make_block(triton_call: Callable[..., Any], configs: int | None) -> Callable[..., Any]:
    """Computes what `plain_block` does. Each kernel has at most so many configs."""

    def multiply(a: Any, b: Any, form: str) -> Any:
        m, k = a.shape[::-1] if form == "a.T @ b" else a.shape
        n = b.shape[0 if form == "a @ b.T" else 1]
        return triton_call(
            a,
            b,
            kernel=triton.autotune(_PRODUCT_CONFIGS[:configs], [])(product),
            out_type=jax.ShapeDtypeStruct((m, n), a.dtype),
            grid=lambda meta: (m // meta["BM"], n // meta["BN"]),
            M=m,
            N=n,
            K=k,
            FORM=form,
        )

    def on_rows(kind: str, x: Any, *gradient: Any) -> Any:
        kernel = row_function if gradient else row_forward
        return triton_call(
            x,
            *gradient,
            kernel=triton.autotune(_ROW_CONFIGS[:configs], [])(kernel),
            out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
            grid=lambda meta: (len(x) // meta["ROWS"],),
            WIDTH=x.shape[1],
            KIND=kind,
        )

    def forward(x: Any, up: Any, down: Any) -> Any:
        normed = on_rows("norm", x)
        hidden = multiply(normed, up, "a @ b")
        active = on_rows("silu", hidden)
        return multiply(active, down, "a @ b"), (x, up, down, normed, hidden, active)

    def backward(saved: Any, gradient: Any) -> Any:
        x, up, down, normed, hidden, active = saved
        of_hidden = on_rows("silu", hidden, multiply(gradient, down, "a @ b.T"))
        of_x = on_rows("norm", x, multiply(of_hidden, up, "a @ b.T"))
        return of_x, multiply(normed, of_hidden, "a.T @ b"), multiply(active, gradient, "a.T @ b")

    block = jax.custom_vjp(lambda *arrays: forward(*arrays)[0])
    block.defvjp(forward, backward)
    return block  # type: ignore[no-any-return]
