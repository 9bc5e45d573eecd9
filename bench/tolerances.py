"""Measures how far right configs of real kernels differ, in the terms of the tuner's comparison.

For each case it prints the least tolerance at which the config passes, and beside it the largest
that still rejects an output that is 5% off. Needs a GPU, PyTorch and Triton.
"""

import torch
import triton
import triton.language as tl

SIZE, DEPTH = 2048, 8192


@triton.jit
def matmul(
    a,
    b,
    c,
    N: tl.constexpr,
    K: tl.constexpr,
    BK: tl.constexpr,
    SPLITS: tl.constexpr,
    PRECISION: tl.constexpr,
):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    cols = tl.program_id(1) * 64 + tl.arange(0, 64)
    wide: tl.constexpr = tl.float64 if a.dtype.element_ty == tl.float64 else tl.float32
    total = tl.zeros((64, 64), wide)
    for start in range(tl.program_id(2) * BK, K, SPLITS * BK):
        depth = start + tl.arange(0, BK)
        left = tl.load(a + rows[:, None] * K + depth[None, :])
        right = tl.load(b + depth[:, None] * N + cols[None, :])
        total = tl.dot(left, right, total, input_precision=PRECISION, out_dtype=wide)
    tl.atomic_add(c + rows[:, None] * N + cols[None, :], total.to(c.dtype.element_ty))


def product(
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.dtype,
    depth: int,
    splits: int,
    precision: str = "tf32",
) -> torch.Tensor:
    c = torch.zeros(SIZE, SIZE, dtype=out, device="cuda")
    matmul[SIZE // 64, SIZE // 64, splits](a, b, c, SIZE, DEPTH, depth, splits, precision)
    return c


def needed_tolerance(got: torch.Tensor, kept: torch.Tensor) -> float:
    a, b = got.double().reshape(-1, 64), kept.double().reshape(-1, 64)
    typical = b.abs().flatten()[:: b.numel() // 1024 + 1].unique().median()
    floor = (1.25 * b.abs().mean(1, keepdim=True)).clamp(
        min=max(float(typical), torch.finfo(kept.dtype).tiny)
    )
    error = (a - b).abs() / torch.maximum(torch.maximum(a.abs(), b.abs()), floor)
    return max(float(error.square().mean(1).sqrt().max()), float(error.max()) / 4)


def show(case: str, got: torch.Tensor, kept: torch.Tensor) -> None:
    off = (kept.double() * 1.05).to(kept.dtype)
    right, wrong = needed_tolerance(got, kept), needed_tolerance(off, kept)
    print(f"{case:44} right: {right:<8.3g}   5% off: {wrong:.4f}")


def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    a, b = torch.randn(SIZE, DEPTH, device="cuda"), torch.randn(DEPTH, SIZE, device="cuda")
    for dtype in (torch.float16, torch.bfloat16):
        for scale, size in ((1.0, ""), (1e-3, ", near 1e-4")):
            x, y = (a * scale).to(dtype), (b * scale).to(dtype)
            plain = product(x, y, dtype, 64, 1)
            show(f"{dtype} tile 32 against 64{size}", product(x, y, dtype, 32, 1), plain)
            for splits in (4, 16):
                show(f"{dtype} split-K {splits}{size}", product(x, y, dtype, 64, splits), plain)
        show(
            f"{dtype} split-K 16 against 8",
            product(x, y, dtype, 64, 16),
            product(x, y, dtype, 64, 8),
        )
    exact = product(a, b, torch.float32, 32, 1, "ieee")
    split = product(a, b, torch.float32, 32, 16, "ieee")
    show("float32 split-K 16", split, exact)
    rough = product(a, b, torch.float32, 32, 1)
    show("float32 TF32 against IEEE", rough, exact)
    show(
        "float32 from bfloat16 operands",
        product(a.bfloat16(), b.bfloat16(), torch.float32, 64, 1),
        exact,
    )
    x, y = a.double() / 3, b.double() / 3
    double = product(x, y, torch.float64, 32, 1, "ieee")
    show("float64 split-K 16", product(x, y, torch.float64, 32, 16, "ieee"), double)
    show("float64 rounded to float32", double.float().double(), double)
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        show(f"{dtype} from split-K 16", (split / 8).to(dtype), (exact / 8).to(dtype))
        show(f"{dtype} from TF32", (rough / 8).to(dtype), (exact / 8).to(dtype))


if __name__ == "__main__":
    main()
