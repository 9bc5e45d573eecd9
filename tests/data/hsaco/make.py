"""Writes the hsaco files beside this script, and prints the README's table. Needs no GPU."""

import re
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(x, y, out, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def matmul(a, b, c, n):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, n, 32):
        k = start + tl.arange(0, 32)
        left, right = tl.load(a + rows * n + k[None, :]), tl.load(b + k[:, None] * n + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total.to(tl.float16))


@triton.jit
def scalars(out, flag, byte, short, word, long, single, double):
    tl.store(out, flag)
    tl.store(out + 1, byte)
    tl.store(out + 2, short)
    tl.store(out + 3, word)
    tl.store(out + 4, long)
    tl.store(out + 5, single)
    tl.store(out + 6, double)


@triton.jit
def spill(x, n):
    at = tl.arange(0, 8192)
    values = tl.load(x + at)
    for _ in range(n):
        values *= tl.sum(values)
    tl.store(x + at, values)


KERNELS = [
    (add, "gfx942", ["*fp32"] * 3 + ["i32"], {}),
    (add, "gfx1100", ["*fp32"] * 3 + ["i32"], {}),
    (matmul, "gfx942", ["*fp16"] * 3 + ["i32"], {}),
    (scalars, "gfx90a", ["*fp64", "i1", "i8", "i16", "i32", "i64", "fp32", "fp64"], {}),
    (spill, "gfx942", ["*fp32", "i32"], {"num_warps": 1, "waves_per_eu": 8}),
]
FIELDS = [
    "kernarg_segment_size",
    "wavefront_size",
    "max_flat_workgroup_size",
    "vgpr_count",
    "vgpr_spill_count",
    "sgpr_spill_count",
    "private_segment_fixed_size",
]


def main() -> None:
    triton.knobs.compilation.disable_line_info = True  # it would hold this file's path
    for kernel, arch, types, options in KERNELS:
        source = ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)))
        target = GPUTarget("hip", arch, 32 if arch == "gfx1100" else 64)
        compiled = triton.compile(source, target, options)
        path = Path(__file__).with_name(f"{compiled.name}_{arch}.hsaco")
        path.write_bytes(compiled.asm["hsaco"])
        facts = dict(re.findall(r"\.(\w+): +(\d+)", compiled.asm["amdgcn"]))
        said = (
            compiled.name,
            ", ".join(types),
            compiled.metadata.num_warps,
            compiled.metadata.shared,
        )
        print("", path.name, *said, *(facts[name] for name in FIELDS), "", sep=" | ")


if __name__ == "__main__":
    main()
