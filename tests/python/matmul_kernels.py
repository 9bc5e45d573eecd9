"""A matmul for any shapes and strides, with a bug to be switched on."""

import triton
import triton.language as tl

TILES = [triton.Config({"TILE": tile}) for tile in (16, 32, 64)]


@triton.jit
def product(
    a, b, m, n, k, a_row, a_column, b_row, b_column, c, TILE: tl.constexpr, BUG: tl.constexpr
):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k // 32 * 32 if BUG else k, 32):  # the bug drops the last, short step
        depth = start + tl.arange(0, 32)
        across, down = depth[None, :], depth[:, None]
        left = tl.load(a + rows * a_row + across * a_column, (rows < m) & (across < k), 0)
        right = tl.load(b + down * b_row + columns * b_column, (down < k) & (columns < n), 0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def multiply(kernel, a, b, c, bug=False):
    (m, k), n = a.shape, b.shape[1]

    def grid(meta):
        return triton.cdiv(m, meta["TILE"]), triton.cdiv(n, meta["TILE"])

    kernel[grid](a, b, m, n, k, *a.stride(), *b.stride(), c=c, BUG=bug)
    return c
