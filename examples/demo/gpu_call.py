"""Writes matmul.call, the demo's call for a GPU: a 2048x2048 f16 matmul over tile sizes.

Needs `pip install triton==3.6.0`, and no GPU. The PTX is for sm_80, so later GPUs run it too.
"""

import os
import zlib
from pathlib import Path
from typing import NamedTuple

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

N = 2048
CAPABILITY = 80
PTX_VERSION = 78  # old enough for every CUDA 12 driver's own compiler


@triton.jit  # type: ignore[untyped-decorator]
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    N: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    steps = tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, DEPTH, BK):
        left = tl.load(a + rows * N + (k + steps)[None, :])
        right = tl.load(b + (k + steps)[:, None] * N + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows.to(tl.int64) * STRIDE + columns, total.to(tl.float16))


class Candidate(NamedTuple):
    bm: int
    bn: int
    bk: int
    warps: int
    stages: int
    depth: int = N
    stride: int = N
    remark: str = ""


CANDIDATES = [
    Candidate(32, 32, 32, 2, 2),
    Candidate(32, 64, 32, 4, 2),
    Candidate(64, 64, 32, 4, 2),
    Candidate(64, 64, 64, 4, 3),
    Candidate(128, 64, 32, 4, 3, depth=N // 4, remark=" (bug: stops early)"),
    Candidate(64, 128, 32, 4, 4),
    Candidate(64, 64, 32, 4, 3, stride=2**36, remark=" (bug: wild stride)"),
    Candidate(128, 128, 32, 4, 4),
    Candidate(128, 128, 64, 8, 3),
    Candidate(128, 256, 32, 8, 4),
]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    """One protobuf field of jaxlib's TritonAnyKernelCall or its parts."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def config(candidate: Candidate) -> bytes:
    bm, bn, bk, warps, stages, depth, stride, remark = candidate
    constants = {"N": N, "BM": bm, "BN": bn, "BK": bk, "DEPTH": depth, "STRIDE": stride}
    source = triton.compiler.ASTSource(
        matmul,
        signature=dict.fromkeys("abc", "*fp16") | dict.fromkeys(constants, "constexpr"),
        constexprs=constants,
        attrs={(index,): [["tt.divisibility", 16]] for index in range(3)},
    )
    compiled = triton.compile(
        source,
        target=GPUTarget("cuda", CAPABILITY, 32),
        options={"num_warps": warps, "num_stages": stages, "ptx_version": PTX_VERSION},
    )
    kernel = field(1, compiled.name) + field(2, warps) + field(3, compiled.metadata.shared)
    kernel += field(4, compiled.asm["ptx"]) + field(6, CAPABILITY)
    grid = field(2, N // bm) + field(3, N // bn) + field(4, 1)
    aligned_array = field(5, field(1, field(2, 16)))
    description = f"{bm}x{bn}x{bk} warps={warps} stages={stages}{remark}"
    return field(1, field(1, kernel) + grid + 3 * aligned_array) + field(2, description)


def main() -> None:
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"  # keeps this file's path out of the PTX
    configs = b"".join(field(2, config(candidate)) for candidate in CANDIDATES)
    call = field(2, field(1, "matmul") + configs) + field(4, "matmul")
    Path(__file__).with_name("matmul.call").write_bytes(zlib.compress(call, 9))


if __name__ == "__main__":
    main()
