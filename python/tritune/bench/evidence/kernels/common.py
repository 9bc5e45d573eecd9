"""What many kernels share: masks and additions that can have a bug, and lists of configs."""

import triton
import triton.language as tl

from ..case import Grid, space

# For a program that takes one block of a flat array.
FLAT = space(
    "BLOCK",
    (512, 4, 1),
    (1024, 4, 1),
    (1024, 8, 1),
    (2048, 4, 1),
    (4096, 8, 1),
    (8192, 16, 1),
    spare=(256, 2, 1),
)
# For a program that loops over one row.
ROW = space(
    "BLOCK",
    (512, 2, 2),
    (512, 4, 3),
    (1024, 4, 2),
    (1024, 8, 1),
    (2048, 8, 2),
    (4096, 16, 1),
    spare=(256, 2, 2),
)
# For a program that takes one tile of a matrix.
TILES = space(
    "BM BN",
    (16, 256, 4, 1),
    (32, 128, 4, 1),
    (32, 64, 2, 1),
    (64, 64, 4, 1),
    (64, 64, 8, 1),
    (128, 128, 8, 1),
    spare=(8, 32, 1, 1),
)
# For a program that takes some whole rows.
ROWS = space(
    "BM", (4, 1, 1), (8, 2, 1), (16, 4, 1), (16, 8, 1), (32, 4, 1), (64, 8, 1), spare=(2, 1, 1)
)


def blocks(length: int, name: str = "BLOCK") -> Grid:
    return lambda meta: (triton.cdiv(length, meta[name]),)


def tiles(rows: int, columns: int) -> Grid:
    return lambda meta: (triton.cdiv(rows, meta["BM"]), triton.cdiv(columns, meta["BN"]))


@triton.jit
def inside(at: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr, BUG: tl.constexpr) -> tl.tensor:
    """`at < n`, unless the bug is one that a mask can have."""
    if BUG == "dropped tail":
        mask = at < n // BLOCK * BLOCK
    elif BUG == "skipped tile":
        mask = (at < n) & (at // BLOCK != 1)
    elif BUG == "wrong mask":
        mask = at < n - 1
    elif BUG == "stray write":
        mask = at <= n
    else:
        mask = at < n
    return mask


@triton.jit
def add_to(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor, BUG: tl.constexpr) -> tl.tensor:
    """Adds, and returns the old values. That is atomic unless the bug is a race."""
    if BUG == "race":
        old = tl.load(pointers, mask)
        tl.store(pointers, old + values, mask)
    else:
        old = tl.atomic_add(pointers, values, mask, sem="relaxed")
    return old
